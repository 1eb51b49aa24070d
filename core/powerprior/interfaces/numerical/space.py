"""A numerical model's parameters as one point, and its log densities there.

    log f(x) = log p0(x) + sum_k a_k log L_k(x) + log L(x).

The terms stand in that order, and `powers` weigh them. Each parameter is on the axis that stretches
its range over the whole line. The historical studies' own parameters follow the shared ones.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis
from powerprior.cubature.peaks import Expansion, Peaks, by_differences, climb, distinct
from powerprior.cubature.points import normal_points
from powerprior.cubature.quadratics import Quadratics
from powerprior.errors import ImproperError, InputError, PluginError
from powerprior.interfaces.bound import DensityAt
from powerprior.interfaces.numerical.definition import MOST_PARAMETERS, MOST_ROWS, Numerical
from powerprior.interfaces.study import Study

T = TypeVar("T")

_CELLS = 2**22  # points times rows that a model gets at once
_OVERHEAD = 300  # the work of one point beside its likelihood, in rows
_HEAVY = 1e4  # a weight beside which the baseline is nothing, and yet keeps the peak finite
_FAR_GAIN = 20.0  # in log likelihood, from a point to the peak
_SCATTERED, _STARTS = 64, 12


def remembered(memory: dict[Any, Any], key: Any, make: Callable[[], T], most: int) -> T:
    """What `make` gives, which depends on the key alone. The latest `most` are kept."""
    found: T | None = memory.pop(key, None)
    memory[key] = found = make() if found is None else found
    for old in list(memory)[:-most]:
        memory.pop(old, None)
    return found


def check_size(model: Numerical, historical: Sequence[Study], current: Sequence[Study]) -> None:
    """Refuse a fit that is past the limits."""
    count = len(model.parameters) + len(model.own_parameters) * len(historical)
    if count > MOST_PARAMETERS:
        own = ", counting each study's own" * bool(model.own_parameters)
        raise InputError(f"the model has {count} parameters{own}; the limit is {MOST_PARAMETERS}")
    if (rows := sum(map(model.rows, [*historical, *current]))) > MOST_ROWS:
        raise InputError(f"the studies have {rows:,} rows in all; the limit is {MOST_ROWS:,}")


@attrs.frozen(eq=False, slots=False)
class Space:
    model: Numerical
    historical: tuple[Study, ...]
    current: tuple[Study | DensityAt, ...]
    #: Peaks and clouds that have been found.
    memory: dict[Any, Any] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, model: Numerical, historical: Sequence[Study], current: Sequence[Any]) -> Space:
        key = tuple(map(id, historical)), tuple(map(id, current))
        make = functools.partial(cls, model, tuple(historical), tuple(current))
        return remembered(model._spaces, key, make, 12)

    def __attrs_post_init__(self) -> None:
        check_size(self.model, self.historical, self.studies)

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.model, self.historical, self.current)

    @functools.cached_property
    def studies(self) -> tuple[Study, ...]:
        """The current ones that hold data."""
        return tuple(s for s in self.current if isinstance(s, Study) and self.model.size(s) != 0)

    @functools.cached_property
    def _has_derivatives(self) -> bool:
        return self.model.supports("derivatives")

    @functools.cached_property
    def _own(self) -> list[int]:
        return [self.model.parameters.index(name) for name in self.model.own_parameters]

    @functools.cached_property
    def axes(self) -> tuple[Axis, ...]:
        shared = [Axis(*map(float, ends)) for ends in self.model.ranges.values()]
        return (*shared, *[shared[index] for index in self._own] * len(self.historical))

    def _columns(self, study: int | None) -> Array:
        """Where a historical study's parameters stand in a point, or else the current ones'."""
        columns, own = np.arange(len(self.model.parameters)), self._own
        if study is not None:
            columns[own] = len(columns) + study * len(own) + np.arange(len(own))
        return columns

    def parameters(self, points: Array, study: int | None = None) -> dict[str, Array]:
        """The values at rows of points. A point that is too short gives only the first."""
        pairs = zip(self.model.parameters, self._columns(study)[: points.shape[1]], strict=False)
        return {name: self.axes[column].inverse(points[:, column]) for name, column in pairs}

    def powers(self, discounts: Array) -> Array:
        """The terms' powers at rows of discounts."""
        ones = np.ones((*discounts.shape[:-1], 1))
        return np.concatenate([ones, discounts, ones * bool(self.current)], axis=-1)

    def cost(self, powers: Array) -> float:
        """The work of one point, in rows."""
        rows = [0, *map(self.model.rows, self.historical), sum(map(self.model.rows, self.studies))]
        return _OVERHEAD + float(np.dot(rows, powers > 0))

    # The terms

    def _log_prior(self, points: Array) -> Values:
        total = self.model.log_prior(self.parameters(points))
        for study in range(len(self.historical) if self._own else 0):
            total = total + self.model.log_own_prior(self.parameters(points, study))
        for column, axis in enumerate(self.axes):
            total = total if axis.is_plain else total + axis.log_stretch(points[:, column])
        return total

    def log_likelihood(
        self, study: Study | DensityAt, place: int | None, points: Array, rough: bool = False
    ) -> Array:
        """Of the historical study at `place`, or else of a current one."""
        model = self.model
        if isinstance(study, DensityAt):
            values = model.named(study.name, self.patients).function(self.parameters(points))
            return study.log_kernel(values)
        if model.size(study) == 0:
            return np.zeros(len(points))
        function = model.rough_log_likelihood if rough else model.log_likelihood
        logs, step = np.empty(len(points)), max(_CELLS // model.rows(study), 8)
        for start in range(0, len(points), step):
            block = points[start : start + step]
            logs[start : start + step] = self._checked(
                function(study, self.parameters(block, place)), len(block), "log_likelihood"
            )
        return logs

    def _checked(self, values: Values, count: int, method: str) -> Values:
        if np.shape(values) != (count,):
            raise PluginError(
                f"{method} of {self.model.name!r} gave the shape {np.shape(values)} for arrays of "
                f"{count} parameter values; it must give one number for each"
            )
        return values

    def _parts(self, term: int) -> list[tuple[Study | DensityAt, int | None]]:
        if term <= len(self.historical):
            return [(self.historical[term - 1], term - 1)]
        return [(study, None) for study in self.current]

    def term(self, term: int, points: Array, rough: bool = False) -> Array:
        """One term at rows of points. It is at least -1e300, or NaN where it is undefined."""
        with np.errstate(all="ignore"):
            if term == 0:
                logs = self._checked(self._log_prior(points), len(points), "log_prior")
            else:
                parts = (self.log_likelihood(*part, points, rough) for part in self._parts(term))
                logs = sum(parts, np.zeros(len(points)))
        return np.where(logs == np.inf, np.nan, np.maximum(logs, -1e300))

    def log_density(self, powers: Array, points: Array, rough: bool = False) -> Array:
        """`powers` is one row for all the points, or a row for each."""
        used = np.flatnonzero(np.atleast_2d(powers).any(axis=0)).tolist()
        with np.errstate(over="ignore"):
            terms = (powers[..., t] * self.term(t, points, rough) for t in used)
            return sum(terms, np.zeros(len(points)))

    def term_expansion(self, term: int, centres: Array, roots: Array) -> Expansion:
        with np.errstate(all="ignore"):
            if term == 0:
                return by_differences(functools.partial(self.term, 0), centres, roots)
            parts = [self.study_expansion(*part, centres, roots) for part in self._parts(term)]
            return _summed([(1.0, part) for part in parts], roots)

    def study_expansion(
        self,
        study: Study | DensityAt,
        place: int | None,
        centres: Array,
        roots: Array,
        *,
        with_values: bool = True,
    ) -> Expansion:
        values = functools.partial(self.log_likelihood, study, place)
        model, columns = self.model, self._columns(place)
        if not (isinstance(study, Study) and self._has_derivatives and model.size(study)):
            return by_differences(values, centres, roots)
        if len(centres) > 1 and len(centres) * model.rows(study) * len(columns) > _CELLS:
            halves = zip(np.array_split(centres, 2), np.array_split(roots, 2), strict=True)
            parts = (self.study_expansion(study, place, *half) for half in halves)
            return Expansion(*map(np.concatenate, zip(*parts, strict=True)))
        slopes, curvatures = model.derivatives(study, self.parameters(centres, place))
        stretches, bends = np.ones(slopes.shape), np.zeros(slopes.shape)
        for own, column in enumerate(columns):
            if not (axis := self.axes[column]).is_plain:
                here, beside = (axis.log_stretch(centres[:, column] + step) for step in (0, 1e-6))
                stretches[:, own], bends[:, own] = np.exp(here), (beside - here) / 1e-6
        moves = stretches[..., None] * roots[:, columns]
        curvatures = curvatures + (slopes * bends / stretches)[..., None] * np.eye(len(columns))
        return Expansion(
            values(centres) if with_values else slopes[:, 0],
            np.vecdot(moves.mT, slopes[:, None]),
            -moves.mT @ curvatures @ moves,
        )

    def is_extreme(self, points: Array) -> Array:
        """Whether a value is about to round to an end of its range."""
        found = np.zeros(points.shape[:-1], bool)
        for column, axis in enumerate(self.axes):
            if not axis.is_plain:
                low, high = axis.reach()
                found |= (points[..., column] < low) | (points[..., column] > high)
        return found

    # Peaks

    @functools.cached_property
    def baseline(self) -> Peaks:
        """The baseline's Gaussians, from which every search starts."""
        if self.current:
            return Space.of(self.model, self.historical, ()).baseline
        count = len(self.axes)
        origin = Peaks(np.zeros((1, count)), np.eye(count)[None], np.zeros(1), np.ones(1, bool))
        found = self._search(np.eye(len(self.historical) + 2)[0], origin)
        if not found.settled.all():
            raise ImproperError(
                f"the baseline of {self.model.name!r} has no peak that can be found: a model that "
                "is integrated numerically needs a proper one"
            )
        return found

    def peaks(self, powers: Array, near: tuple[Array, Array] | None = None) -> Peaks:
        """The peaks at these powers. `near` is a centre and a root to start from."""
        if near is not None:
            return self._search(powers, Peaks(near[0][None], near[1][None], *self.baseline[2:]))
        search = functools.partial(self._search, powers, self.baseline)
        return remembered(self.memory, powers.tobytes(), search, 256)

    def searched(self, powers: Array) -> Peaks:
        """The peaks that many starts find, whatever the model claims."""
        return self._search(powers, self.baseline, is_thorough=True)

    def _search(self, powers: Array, start: Peaks, *, is_thorough: bool = False) -> Peaks:
        target = Target(self, powers)
        with np.errstate(all="ignore"):
            found = climb(target, start.centres, start.roots)
            if self.model.has_one_peak and found.settled.all() and not is_thorough:
                return distinct(found)
            # Further starts: the best and the first of some points that cover the baseline.
            wide = self.baseline if powers[1:].any() else found
            scores = normal_points(len(self.axes), _SCATTERED, 0)[0][0]
            points = (wide.centres[:, None] + 1.5 * scores @ wide.roots.mT).reshape(
                -1, len(self.axes)
            )
            best = np.argsort(-np.nan_to_num(target(points), nan=-np.inf))
            chosen = np.union1d(best[:4], np.arange(_STARTS))
            more = climb(target, points[chosen], found.roots[[0] * len(chosen)])
            return distinct(Peaks(*map(np.concatenate, zip(found, more, strict=True))))

    def quadratics(self, powers: Array) -> Quadratics:
        """Every term, expanded at the highest peak for these powers."""
        centres, roots = self.peaks(powers).take([0])[:2]
        terms = [self.term_expansion(term, centres, roots) for term in range(len(powers))]
        for term in range(1, len(self.historical) + 1):
            terms[term] = self._no_higher(term, terms[term])
        joined = Expansion(*map(np.concatenate, zip(*terms, strict=True)))
        return Quadratics.of(centres[0], roots[0], joined)

    def _no_higher(self, term: int, expansion: Expansion) -> Expansion:
        """Bent along its slope to peak no higher than the term, as it would from far away."""
        (value,), (slope,), (precision,) = expansion
        if not np.isfinite(precision).all():
            return expansion
        curvatures, axes = np.linalg.eigh(precision)
        promised = np.square(slope @ axes) @ (1 / np.maximum(curvatures, 1e-12)) / 2
        if not promised > _FAR_GAIN:
            return expansion
        gain = max(self.most_likely([term])[0] - value, _FAR_GAIN)
        bend = max(1 / gain - 1 / promised, 0) / 2 * np.outer(slope, slope)
        return expansion._replace(precisions=expansion.precisions + bend)

    def most_likely(self, terms: Sequence[int]) -> tuple[float, float]:
        """The largest sum of these terms, and how many parameters they determine."""
        powers = self._heavy(terms)
        centres, roots = self.peaks(powers).take([0])[:2]
        prior = self.term_expansion(0, centres, roots).precisions[0]
        value = sum(self.term(term, centres)[0] for term in terms)
        return float(value), len(self.axes) - float(np.trace(prior))

    def _heavy(self, terms: Sequence[int]) -> Array:
        powers: Array = np.eye(len(self.historical) + 2)[0]
        powers[list(terms)] = _HEAVY
        return powers

    def estimate(self) -> tuple[dict[str, float], Array]:
        """The parameters at the peak of the current likelihood, and whether it determines each."""
        peaks = self.peaks(self._heavy([len(self.historical) + 1]))
        variances, wide = (np.square(each.roots[0]).sum(axis=1) for each in (peaks, self.baseline))
        values = {name: float(each[0]) for name, each in self.parameters(peaks.centres).items()}
        return values, variances < wide / math.sqrt(_HEAVY) / 3

    @property
    def patients(self) -> tuple[Study, ...]:
        """The studies that a quantity averages over."""
        return self.studies or self.historical


@attrs.frozen(eq=False)
class Target:
    """The density at one row of powers."""

    space: Space
    powers: Array

    @property
    def cost(self) -> float:
        return self.space.cost(self.powers)

    def __call__(self, points: Array, rough: bool = False) -> Array:
        return self.space.log_density(self.powers, points, rough)

    def expansion(self, centres: Array, roots: Array) -> Expansion:
        expand, used = self.space.term_expansion, np.flatnonzero(self.powers).tolist()
        return _summed([(self.powers[t], expand(t, centres, roots)) for t in used], roots)

    def is_extreme(self, points: Array) -> Array:
        return self.space.is_extreme(points)


def _summed(parts: Sequence[tuple[float, Expansion]], roots: Array) -> Expansion:
    zeros = Expansion.flat(roots)
    return Expansion(*(sum((p * part[k] for p, part in parts), z) for k, z in enumerate(zeros)))
