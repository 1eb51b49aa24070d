"""The seam for a numerical model, with clouds of points for each row of discounts.

    C(a) = Z0(a) / Z0(0),    m(D | a) = Z1(a) / Z0(a),

where Z0 integrates the baseline times the discounted history, and Z1 that times the current
likelihood. A rule that asks at very many rows goes through an `Atlas`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis
from powerprior.cubature.cloud import Cloud
from powerprior.cubature.draws import draw
from powerprior.cubature.pool import Pools
from powerprior.distributions.mixture import Limits
from powerprior.distributions.smoothed import Smoothed
from powerprior.errors import UnsupportedError
from powerprior.interfaces.bound import BoundModel, Posteriors
from powerprior.interfaces.numerical.definition import Numerical
from powerprior.interfaces.numerical.space import Space, Target, remembered
from powerprior.interfaces.study import Study
from powerprior.numerics.replicates import REPLICATES, errors_of, with_spare_margin

AIM = 3e-3
#: The misfit at which the first points as a rule reach that aim.
_MISFIT = 1e-3
#: Points times rows for one integral, and the points of each replicate: by default and if required.
_MOST_WORK, _MOST_POINTS = (1e9, 3e10), (2**14, 2**17)
_LEAST_POINTS = 4e5  # so that a long history costs time, and not accuracy
_BASE_POINTS, _BASE_WORK = 4096, 2e7


@attrs.frozen(eq=False)
class NumericalBound(BoundModel):
    model: Numerical
    historical: tuple[Study, ...]
    aim: float = AIM
    seed: int = 0
    is_required: bool = False

    def tuned(self, tolerance: float | None, seed: int, is_required: bool) -> Self:
        return attrs.evolve(self, aim=tolerance or AIM, seed=seed, is_required=is_required)

    def space(self, current: Sequence[Any] = ()) -> Space:
        return Space.of(self.model, self.historical, current)

    @property
    def misfit(self) -> float:
        return _MISFIT * min(self.aim / AIM, 3) ** 2

    @property
    def most_work(self) -> float:
        rows = sum(map(self.model.rows, self.historical))
        return max(_MOST_WORK[self.is_required], _LEAST_POINTS * rows)

    def can_refine(self, cloud: Cloud) -> bool:
        is_cheap = cloud.evaluations * cloud.density.cost < self.most_work / 3
        return is_cheap and cloud.count < _MOST_POINTS[self.is_required]

    def cloud(
        self, row: Array, current: Sequence[Any], *, of_theta: bool, share: float = 1.0
    ) -> tuple[Cloud, Smoothed | None]:
        """The points at one row, within this share of the aim, and theta if that is to be too."""
        space = self.space(current)
        key = row.tobytes(), of_theta, share, self.aim, self.seed, self.is_required
        make = functools.partial(self._refined, space, row, of_theta, share * self.aim)
        return remembered(space.memory, key, make, 256)

    def _refined(
        self, space: Space, row: Array, of_theta: bool, aim: float
    ) -> tuple[Cloud, Smoothed | None]:
        powers, theta = space.powers(row), None
        misfit = self.misfit * (1 if of_theta else 4)
        run = int(not space.current)
        cloud = Cloud.around(
            Target(space, powers), space.peaks(powers), 128, misfit, self.seed, run
        )
        while True:
            error = noise = 1.5 * cloud.error
            if of_theta:
                pool = Pools.of([cloud], np.ones((REPLICATES, 1)), aim)
                theta = marginal(pool, space, self.model.parameters[0])
                error, noise = max(error, theta.numerical_error), max(noise, theta.noise)
            if error <= aim or noise < error / 4 or not self.can_refine(cloud):
                return cloud, theta
            cloud = cloud.finer(2 if error < 1.3 * aim else 4)

    def at(self, discounts: Array, current: Sequence[Study] = ()) -> RowPosteriors:
        return RowPosteriors(self, np.asarray(discounts, float), tuple(current))

    def log_totals(self, discounts: Array, current: Sequence[Any]) -> Array:
        """Log Z1 at rows of discounts, or log Z0 with no current data."""
        clouds, places = self.at(discounts, current).clouds(of_theta=bool(current))
        return np.array([cloud.log_total for cloud in clouds])[places]

    def log_evidence(self, discounts: Array, current: Sequence[Study]) -> Values:
        if not current:
            return np.zeros(discounts.shape[:-1])
        return self.log_totals(discounts, current) - self.log_totals(discounts, ())

    def log_normalizer(self, discounts: Array) -> Values:
        return self.log_totals(discounts, ()) - self.log_totals(np.zeros(len(self.historical)), ())

    def disagreement(
        self, groups: Sequence[Sequence[int]], current: Sequence[Study] = ()
    ) -> tuple[float, int]:
        space, last = self.space(current), [len(self.historical) + 1] * bool(current)
        parts = [[index + 1 for index in group] for group in groups] + [last] * bool(current)
        apart = np.sum([space.most_likely(part) for part in parts], axis=0)
        gain, degrees = apart - space.most_likely([term for part in parts for term in part])
        return max(2 * gain, 0.0), round(degrees)


def marginal(pools: Pools, space: Space, name: str) -> Smoothed:
    """The distribution of a parameter, a ratio or a quantity."""
    model = space.model
    quantity, term = model.named(name, space.patients), model.ratio_term(name) or name
    axis = Axis(*map(float, quantity.range))
    count = min(_BASE_POINTS, _BASE_WORK / quantity.rows) * max(AIM / pools.aim, 1)
    count = 0 if term == model.parameters[0] else int(np.clip(count, 256, 2**16))
    if term in model.ranges:
        return pools.distribution(model.parameters.index(term), axis, count)

    def place(points: Array) -> Array:
        blocks = np.array_split(points, len(points) * quantity.rows // 2**22 + 1)
        values = np.concatenate([quantity.function(space.parameters(block)) for block in blocks])
        return np.asarray(axis.place(values).clip(*axis.reach()))

    return pools.distribution(place, axis, count)


@attrs.frozen(eq=False, slots=False)
class RowPosteriors(Posteriors):
    """The posteriors at one row of discounts, or at a few. Each is integrated when it is asked."""

    bound: NumericalBound
    discounts: Array
    current: tuple[Any, ...]
    _pools: dict[bytes, Pools] = attrs.field(factory=dict, init=False)

    def __getitem__(self, rows: int | slice | Array) -> Self:
        return attrs.evolve(self, discounts=self.discounts[rows])

    @property
    def space(self) -> Space:
        return self.bound.space(self.current)

    @functools.cached_property
    def _distinct(self) -> tuple[Array, Array]:
        *shape, studies = self.discounts.shape
        flat = self.discounts.reshape(math.prod(shape), studies)
        if not studies or len(flat) == 1:
            return flat[:1], np.zeros(shape, int)
        rows, places = np.unique(flat, axis=0, return_inverse=True)
        return rows, places.reshape(shape)

    @property
    def _is_one_row(self) -> bool:
        return len(self._distinct[0]) == 1

    def _found(self, of_theta: bool) -> list[tuple[Cloud, Smoothed | None]]:
        rows = self._distinct[0]
        share = 0.4 if len(rows) == 2 else 1.0  # a mixture's quantiles magnify its parts' errors
        return [self.bound.cloud(row, self.current, of_theta=of_theta, share=share) for row in rows]

    def clouds(self, *, of_theta: bool = True) -> tuple[list[Cloud], Array]:
        """One for each distinct row, and each row's place among them."""
        return [cloud for cloud, _ in self._found(of_theta)], self._distinct[1]

    @functools.cached_property
    def _evidence_gaps(self) -> tuple[Array, Array]:
        """Each replicate's gap in each distinct row's log evidence, and what all may have lost."""
        sides = [self.clouds()[0]]
        sides += [self.bound.at(self.discounts).clouds(of_theta=False)[0]] * bool(self.current)
        gaps = np.array([[cloud.gaps for cloud in side] for side in sides])
        return (gaps[0] - gaps[-1]).T, np.sum([[c.lost for c in side] for side in sides], axis=0)

    def pools(self, weights: Array) -> Pools:
        """The clouds, when the rows have these probabilities."""
        clouds, places = self.clouds()
        shares = np.bincount(places.ravel(), weights, len(clouds)) * np.ones((REPLICATES, 1))
        shares *= 1 + self._evidence_gaps[0] if len(clouds) > 1 else 1
        return Pools.of(clouds, shares / shares.sum(axis=1, keepdims=True), self.bound.aim)

    def mixed(self, weights: Array, parameter: str, limits: Limits = (None, None)) -> Smoothed:
        if parameter == self.bound.model.parameters[0] and self._is_one_row:
            return self._found(True)[0][1]  # type: ignore[return-value]
        pool = remembered(self._pools, weights.tobytes(), functools.partial(self.pools, weights), 2)
        return marginal(pool, self.space, parameter)

    def mixed_error(self, weights: Array) -> float:
        gaps, lost = self._evidence_gaps
        theta = self.mixed(weights, self.bound.model.parameters[0])
        shares = np.bincount(self._distinct[1].ravel(), weights, len(lost))
        error = max(theta.numerical_error, float(errors_of(gaps) @ shares)) + float(lost @ shares)
        return with_spare_margin(error, self.bound.aim)

    def marginal(self, parameter: str) -> Smoothed:
        if len(rows := self._distinct[0]) > 1:
            raise UnsupportedError("a numerical model gives a marginal at one row of discounts")
        return self.bound.at(rows, self.current).mixed(np.ones(1), parameter)

    def given(self, studies: Sequence[Study]) -> Posteriors:
        return self.bound.at(self.discounts, (*self.current, *studies))

    def log_evidence(self, studies: Sequence[Study], weight: float = 1.0) -> Values:
        if weight != 1:
            raise UnsupportedError("a numerical model gives the evidence of whole studies only")
        after = self.bound.log_totals(self.discounts, (*self.current, *studies))
        return after - self.bound.log_totals(self.discounts, self.current)

    def log_joint(self, parameters: Mapping[str, Values]) -> Values:
        model = self.bound.model
        if model.own_parameters:
            raise UnsupportedError("there is no joint density with the studies' own parameters out")
        logs = model.log_prior(parameters) - self.bound.log_totals(self.discounts, self.current)
        powers = [*np.moveaxis(self.discounts, -1, 0), *[1.0] * len(self.current)]
        for study, power in zip((*self.bound.historical, *self.current), powers, strict=True):
            logs = logs + np.where(power > 0, power * model.log_likelihood(study, parameters), 0)
        return logs

    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        (clouds, places), dimension = self.clouds(), len(self.space.axes)
        same = np.zeros((places.size, dimension)), np.tile(np.eye(dimension), (places.size, 1, 1))
        return self._drawn(clouds, places.ravel(), same, rng)

    def _drawn(
        self, clouds: Sequence[Cloud], places: Array, maps: tuple[Array, Array], rng: Any
    ) -> dict[str, Values]:
        """A draw for each row, by way of the cloud at its place."""
        space, points = self.space, np.empty(maps[0].shape)
        powers = space.powers(self.discounts).reshape(len(points), -1)
        for place in np.unique(places):
            rows = np.flatnonzero(places == place)
            density = functools.partial(_log_density, space, powers[rows])
            with np.errstate(all="ignore"):
                points[rows] = draw(clouds[place], density, (maps[0][rows], maps[1][rows]), rng)
        shape = self.discounts.shape[:-1]
        return {name: each.reshape(shape) for name, each in space.parameters(points).items()}


def _log_density(space: Space, powers: Array, points: Array, rows: Array) -> Array:
    return space.log_density(powers[rows], points, rough=True)
