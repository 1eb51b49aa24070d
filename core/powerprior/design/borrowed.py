"""How much an arm borrows over its outcomes: the discounts, and the effective sample size."""

from __future__ import annotations

import functools

import numpy as np

from powerprior.arrays import Array
from powerprior.borrowing import borrowing
from powerprior.design.arm import Arm
from powerprior.design.sides import Side, average, beside
from powerprior.power_prior import Fit

#: The largest effective sample size is taken over all outcomes but this share on each side.
IMPLAUSIBLE = 0.0005
_ZOOM = 9


def borrowed_by(fit: Fit, parameter: str | None) -> list[float]:
    """The size that the history added, the same by the variance ratio, and each mean discount."""
    found = borrowing(fit, parameter)
    sizes = [np.nan if each is None else each for each in (found.borrowed, found.by_variance_ratio)]
    return [*sizes, *(each.mean() for each in fit.discounts)]


def borrowed(side: Side) -> Array:
    """For each scenario: the largest effective sample size, then the means of `borrowed_by`."""
    arm = side.arm
    function = functools.partial(_at, arm)
    if arm.prior.discount.is_prior:
        outcomes, weights = side.lattice()
        values = function(outcomes)
    else:
        outcomes, weights, values = side.rule(function)
    plausible = side.truth.windows(arm, IMPLAUSIBLE)
    largest = [_largest(arm, outcomes, values[0], *ends) for ends in plausible]
    return np.array([largest, *(average(weights, row) for row in values)])


def _at(arm: Arm, outcomes: Array) -> Array:
    return np.array([borrowed_by(arm.quick_fit(each), None) for each in outcomes.tolist()]).T


def _largest(arm: Arm, outcomes: Array, sizes: Array, low: float, high: float) -> float:
    inside = (low < outcomes) & (outcomes < high)
    first, last = _at(arm, np.array([low, high]))[0]
    outcomes, sizes = np.r_[low, outcomes[inside], high], np.r_[first, sizes[inside], last]
    for _ in range(3):
        best = int(sizes.argmax())
        outcomes = np.linspace(*beside(outcomes, best), _ZOOM)
        outcomes = np.unique(outcomes.round()) if arm.discrete else outcomes
        largest, sizes = sizes[best], _at(arm, outcomes)[0]
    return float(np.maximum(largest, sizes.max()))
