"""The fixed discounts at which a verdict flips."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate, optimize, special

from powerprior.belief import Belief, Printable
from powerprior.borrowing import at_one_discount
from powerprior.contrasts import Arm, marginal_of
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.success import Criterion, Success

# A posterior moves smoothly in the log of the discount, over a scale of about 1.
_STEP = 1 / 3
_UNMOVED = 1e-4  # in SDs: below such a discount the posterior is linear in it
_TIED = 1e-10  # a score this near 0 has no sign that can be trusted


class TippingPoints(Printable, tuple[float, ...]):
    """The discounts at which the verdict flips, in rising order."""

    _met_at_full: bool

    def __new__(cls, flips: Iterable[float], met_at_full: bool = False) -> TippingPoints:
        points = super().__new__(cls, flips)
        points._met_at_full = met_at_full
        return points

    @property
    def met(self) -> tuple[tuple[float, float], ...]:
        """The ranges of discounts in which the rule is met."""
        ranges = tuple(itertools.pairwise((0.0, *self, 1.0)))
        return ranges[(len(ranges) + self._met_at_full) % 2 :: 2]

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain lists."""
        return {"flips": list(self), "met": [list(ends) for ends in self.met]}

    def __str__(self) -> str:
        if not self:
            return f"The rule is met at {'every' if self.met else 'no'} fixed discount."
        ranges = " and ".join(f"from {low:.6g} to {high:.6g}" for low, high in self.met)
        return f"The rule is met at fixed discounts {ranges}."


def tipping_point(
    rule: Success, *, treatment: Arm | None = None, control: Arm | None = None
) -> TippingPoints:
    """Every fixed discount in [0, 1] at which the verdict of `rule` flips.

    One discount is given to every historical study, in both arms. The fits' own discounts play no
    part. The result is a sorted tuple, which is empty if the verdict never changes.
    """
    rule = Success.read(rule)
    scores, flips = [], []
    for criterion in rule.criteria:
        criterion.quantity(treatment=treatment, control=control)  # refuses what does not fit
        borrowers = [a for a in (treatment, control) if isinstance(a, Belief) and a.historical]
        if not borrowers:
            raise InputError("a tipping point needs an arm with historical studies")
        score = functools.cache(functools.partial(_score, criterion, treatment, control))
        ranges = [_range(arm, criterion.parameter) for arm in borrowers]
        # Once one arm has spread beyond all measure, the other no longer matters.
        spread_out = [each.floor for each in ranges if each.spreads]
        floor = max(spread_out) if spread_out else min(each.floor for each in ranges)
        flips += _roots(score, floor, all(each.reaches_zero for each in ranges))
        scores.append(score)
    # One criterion's flip is no flip of the rule while another criterion fails.
    flips = sorted(set(flips))
    between = [(low + high) / 2 for low, high in itertools.pairwise([0.0, *flips])]
    met = [all(score(discount) > _TIED for score in scores) for discount in [*between, 1.0]]
    changes = [before != after for before, after in itertools.pairwise(met)]
    return TippingPoints(itertools.compress(flips, changes), met[-1])


def _posterior(arm: Arm | None, discount: float, parameter: str | None) -> Distribution | None:
    if not isinstance(arm, Belief) or not arm.historical:
        return None if arm is None else marginal_of(arm, parameter)
    posterior = at_one_discount(arm.problem, discount, arm.model.parameter(parameter))
    if posterior is None:
        raise arm.problem.improper(f"the fit at the discount {discount:g} needs a proper baseline")
    return posterior


def _score(
    criterion: Criterion, treatment: Arm | None, control: Arm | None, discount: float
) -> float:
    """Above 0 where the criterion is met. Unlike a probability it does not level off."""
    quantity = criterion.quantity(
        treatment=_posterior(treatment, discount, criterion.parameter),
        control=_posterior(control, discount, criterion.parameter),
    )
    needed, sign = criterion.probability, 1 if criterion.side == "above" else -1
    with np.errstate(all="ignore"):
        sds = sign * (quantity._mean() - criterion.margin) / np.sqrt(quantity._var())
    # Far from the margin Cantelli's inequality settles the verdict.
    if not 1 / min(needed, 1 - needed) < sds * sds < math.inf:
        sds = special.ndtri(np.clip(criterion.chance(quantity), 1e-300, 1 - 1e-16))
    return float(sds - special.ndtri(needed))


class _Range(NamedTuple):
    #: The discount below which nothing more happens.
    floor: float
    #: Whether the fit at 0 is proper and, if not, whether it grows ever wider on the way there.
    reaches_zero: bool
    spreads: bool


def _range(arm: Belief, parameter: str | None) -> _Range:
    posterior = functools.partial(
        at_one_discount, arm.problem, parameter=arm.model.parameter(parameter)
    )
    alone, floor = posterior(0.0), 1.0
    full = last = _posterior(arm, floor, parameter)
    assert full is not None
    assert last is not None
    while floor > 1e-290 and (lower := posterior(floor / 10)) is not None:
        # With no limit at 0 to approach, the posterior may collapse or spread without end.
        if (
            alone is None
            and not 1e-6 < (growth := lower.figures.spread / full.figures.spread) < 1e30
        ):
            return _Range(min(floor, 0.1), False, not growth < 1)
        floor /= 10
        limit, last = (alone or last).figures, lower
        if limit.distance(lower.figures) < _UNMOVED * limit.spread:
            break
    return _Range(min(floor, 0.1), alone is not None, False)


def _roots(score: Callable[[float], float], floor: float, reaches_zero: bool) -> list[float]:
    """Every root of `score` in [floor, 1], and in [0, floor] if it reaches that far."""
    logs = np.linspace(math.log(floor), 0, math.ceil(-math.log(floor) / _STEP) + 1)
    values = np.array([score(math.exp(log)) for log in logs])
    # Two roots between the same samples show as a turn towards 0, and three in the spline.
    guesses = interpolate.CubicSpline(logs, values).roots(extrapolate=False)
    extra = [(low + high) / 2 for low, high in itertools.pairwise(guesses[~np.isnan(guesses)])]
    for place, value in enumerate(values):
        around = slice(max(place - 1, 0), place + 2)
        heights = np.sign(value) * values[around]
        if _TIED < abs(value) == heights.min() < 4 * np.ptp(heights):
            turn = optimize.minimize_scalar(
                lambda log, sign: sign * score(math.exp(log)),
                bounds=(logs[around][0], logs[around][-1]),
                args=(np.sign(value),),
                options={"xatol": 1e-7},
            )
            extra.append(turn.x)
    discounts = sorted([0.0] * reaches_zero + [math.exp(log) for log in [*logs, *extra]])
    decided = [discount for discount in discounts if abs(score(discount)) > _TIED]
    return [
        optimize.brentq(score, low, high, xtol=1e-12 * high)
        for low, high in itertools.pairwise(decided)
        if (score(low) > 0) != (score(high) > 0)
    ]
