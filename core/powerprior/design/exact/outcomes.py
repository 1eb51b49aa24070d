"""The outcomes of each arm that count in a batch of scenarios, and their probabilities.

    P(y) = p(y | theta) at a true value, or its mean over a design prior for theta.

Only the outcomes in a window count. It leaves out a set probability on each side.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.design.arm import Arm
from powerprior.design.exact.regions import Intervals, outcome_mesh, width_in_sds
from powerprior.design.scenarios import TrueValues
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, ToleranceError
from powerprior.numerics.mesh import Mesh

#: The limits on the outcomes that one scenario needs.
MOST_OUTCOMES = 50_000
MOST_PAIRS = 10**8
MOST_SDS = 300

_MOST_TOGETHER = 256
_CHEAP_WIDTH = 400  # outcomes
_AVERAGE_ACCURACY = 1e-6  # of one panel, as a share of the function's range
_LATTICE_STEPS = 48  # across a window, which is 12 SDs wide


class TooManyOutcomesError(InputError):
    """The outcomes are too many, or spread too far, to go through."""


@attrs.frozen(eq=False, slots=False)
class ArmOutcomes:
    """One arm's outcomes under each of a batch of scenarios."""

    arm: Arm
    truth: TrueValues
    #: The lowest and highest outcome that counts in each scenario.
    windows: Array

    def take(self, scenarios: Array) -> ArmOutcomes:
        return ArmOutcomes(self.arm, self.truth.take(scenarios), self.windows[scenarios])

    @functools.cached_property
    def window(self) -> Array:
        return np.array([self.windows.min(), self.windows.max()])

    @functools.cached_property
    def outcomes(self) -> Array:
        """All of a discrete arm's outcomes in the window."""
        return np.arange(self.window[0], self.window[1] + 1)

    @functools.cached_property
    def masses(self) -> Array:
        """The probability of each of `outcomes`, and 0 outside the scenario's own window."""
        inside = (self.windows[:, :1] <= self.outcomes) & (self.outcomes <= self.windows[:, 1:])
        return np.asarray(self._distribution.pdf(self.outcomes) * inside)

    @functools.cached_property
    def held(self) -> Array:
        """The probability of the outcomes that count."""
        whole = Intervals(np.zeros(1, int), self.window[:1], self.window[1:])
        return self.within(whole, 1)[:, 0]

    def densities(self, places: Array) -> Array:
        """A continuous outcome's density, on its axis."""
        outcomes = self.arm.outcome_axis.inverse(places)
        slopes = self.arm.outcome_axis.stretch(outcomes) * np.ones(
            (len(self.windows), len(outcomes))
        )
        return np.asarray(self._distribution.pdf(outcomes) * slopes)

    def within(self, intervals: Intervals, rows: int) -> Array:
        """The probability of each row's intervals, with shape (scenarios, rows)."""
        if self.arm.discrete:
            below = np.pad(self.masses.cumsum(axis=1), [(0, 0), (1, 0)])
            first, last = (np.array(intervals[1:]) - self.window[0]).astype(int)
            parts = below[:, last + 1] - below[:, first]
        else:
            parts = self._distribution.cdf(intervals.highs) - self._distribution.cdf(intervals.lows)
        totals = np.zeros((len(self.windows), rows))
        np.add.at(totals.T, intervals.rows, np.atleast_2d(parts).T)
        return totals

    def rule(self, function: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Outcomes that average `function`, each scenario's weights, and its rows at them."""

        def rough(mesh: Mesh, values: Array) -> Array:
            known = np.nan_to_num(values)
            masses = mesh.integrals(mesh.rule.panelled(self.densities(mesh.nodes.ravel()))).max(
                axis=0
            )
            ranges, sizes = np.ptp(known, axis=(1, 2)), np.abs(known).max(axis=(1, 2))
            allowed = _AVERAGE_ACCURACY * ranges + 1e-11 * sizes
            return np.asarray((mesh.errors(known) * masses > allowed[:, None]).any(axis=0))

        if self.arm.discrete:
            outcomes, weights, values = self.outcomes, self.masses, function(self.outcomes)
        else:
            at = self.arm.outcome_axis.inverse
            mesh = outcome_mesh(self.arm, self.window)
            mesh, values = mesh.resolve(lambda places: function(at(places)), rough)
            outcomes, values = at(mesh.nodes.ravel()), values.reshape(len(values), -1)
            weights = self.densities(mesh.nodes.ravel()) * mesh.weights.ravel()
        return outcomes, weights / weights.sum(axis=1, keepdims=True), values

    def lattice(self) -> tuple[Array, Array]:
        """A few evenly spaced outcomes, and weights that average a smooth function over them.

        The trapezoid rule converges so fast that four points to an SD leave no error to see.
        """
        if self.arm.discrete:
            narrowest = np.ptp(self.windows, axis=1).min()
            ends = np.take_along_axis(self.masses, (self.windows - self.window[0]).astype(int), 1)
            # That needs the probabilities to die away at both ends, which a skewed count's do not.
            step = max(1, int(narrowest // _LATTICE_STEPS)) if ends.max() < 1e-6 else 1
            every = slice(None, None, step)
            outcomes, weights = self.outcomes[every], self.masses[:, every]
        else:
            ends = self.arm.outcome_axis.place(self.windows)
            steps = math.ceil(_LATTICE_STEPS * np.ptp(ends) / np.ptp(ends, axis=1).min())
            places = np.linspace(ends.min(), ends.max(), steps + 1)
            outcomes, weights = self.arm.outcome_axis.inverse(places), self.densities(places)
        return outcomes, weights / weights.sum(axis=1, keepdims=True)

    @functools.cached_property
    def _distribution(self) -> Distribution:
        return self.truth.outcomes(self.arm)


def average(weights: Array, values: Array) -> Array:
    """Each scenario's mean. An undefined value spoils only the scenarios that can reach it."""
    return np.asarray(np.where(weights > 0, weights * values, 0).sum(axis=-1))


def beside(values: Array, place: int) -> tuple[float, float]:
    """The neighbours of one of `values`, between which to look closer."""
    return values[max(place - 1, 0)], values[min(place + 1, len(values) - 1)]


def batches(
    arms: Sequence[Arm], truths: Sequence[TrueValues]
) -> Iterator[tuple[Array, list[ArmOutcomes]]]:
    """The scenarios, in groups whose outcomes overlap enough to share their verdicts.

    The groups depend only on the scenarios, so the results do not depend on who computes them.
    """
    sides = [
        ArmOutcomes(arm, truth, truth.windows(arm)) for arm, truth in zip(arms, truths, strict=True)
    ]
    check_limits(sides)
    ends = np.array([_places(side) for side in sides])
    lows, highs = ends[..., 0].T, ends[..., 1].T
    cheap = [_CHEAP_WIDTH * arm.discrete for arm in arms]
    waiting = np.lexsort(lows.T[::-1])
    while len(waiting):
        first = waiting[0]
        room = np.maximum(highs[first] - lows[first], cheap)
        near = (lows[waiting] >= lows[first] - room / 2) & (highs[waiting] <= highs[first] + room)
        chosen = np.flatnonzero(near.all(axis=1))[:_MOST_TOGETHER]
        yield waiting[chosen], [side.take(waiting[chosen]) for side in sides]
        waiting = np.delete(waiting, chosen)


def _places(side: ArmOutcomes) -> Array:
    return side.windows if side.arm.discrete else side.arm.outcome_axis.place(side.windows)


def check_limits(sides: Sequence[ArmOutcomes]) -> None:
    """Refuse a scenario whose outcomes are too many to go through."""

    def refuse(what: str, limit: float) -> TooManyOutcomesError:
        return TooManyOutcomesError(
            f"a scenario spans {what}, and the limit of the exact method is {limit:,}. "
            "Use method='simulation'"
        )

    pairs = np.ones(len(sides[0].windows))
    for side in sides:
        name, ends = side.arm.name, _places(side)
        if not np.isfinite(ends).all():
            raise TooManyOutcomesError(f"a true value makes the {name} arm's outcome unbounded")
        widths = np.ptp(ends, axis=1)
        if side.arm.discrete:
            pairs *= widths + 1
            if widths.max(initial=0) >= MOST_OUTCOMES:
                raise refuse(f"{widths.max() + 1:,.0f} outcomes of the {name} arm", MOST_OUTCOMES)
        elif len(widths):
            if (widths < 1e9 * np.spacing(np.abs(ends).max(axis=1))).any():
                raise ToleranceError(
                    f"the {name} arm's outcome varies too little beside its true value for "
                    "floating-point numbers; subtract a constant from all values"
                )
            if (sds := width_in_sds(side.arm, side.windows[widths.argmax()])) > MOST_SDS:
                raise refuse(f"{sds:,.0f} SDs of the {name} arm's outcome", MOST_SDS)
    if pairs.max(initial=0) > MOST_PAIRS:
        raise refuse(f"{pairs.max():,.0f} pairs of outcomes", MOST_PAIRS)
