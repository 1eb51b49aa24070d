"""Moments of a mixture that diverge as the discounts go to 0, where a finite sum cannot see it."""

from __future__ import annotations

import math

import numpy as np

from powerprior.arrays import Array
from powerprior.discounts.weighted import Limits
from powerprior.distributions.base import Distribution

#: A finite moment with more than this share below the floor is not given.
_MOST_LOST = 1e-4


def divergence(
    parts: Distribution, step: float, decay: float, floor: float
) -> tuple[Limits, float]:
    """The limits of the mean and variance, and the share of a finite one that lies below `floor`.

    A limit is infinite, NaN if the moment cannot be had, or else None. `parts` are the components
    at two small discounts, `step` apart in log. The weight below x falls like x ** decay.
    """
    rounding = 1e-6 if floor < 1e-20 else 1e-3

    def limit(moment: Array, infinite: float) -> tuple[float | None, float]:
        growth = np.log(moment[1] / moment[0]) / step
        if not np.isfinite(moment).all() or decay - growth < rounding < growth:
            return infinite, 0.0
        lost = float(floor ** (decay - growth)) if growth > rounding else 0.0
        return (None, lost) if lost <= _MOST_LOST else (math.nan, 0.0)

    low, high = parts.support()
    one_sided = math.inf if math.isfinite(low) else -math.inf if math.isfinite(high) else None
    with np.errstate(all="ignore"):
        means, variances = parts._mean(), parts._var()
        spread = np.where(np.isfinite(variances), np.sqrt(variances), 0)
        reach = np.abs(means) + (spread if one_sided is None else 0) + 1e-300
        mean, variance = limit(reach, one_sided or math.nan), limit(variances, math.inf)
    return (mean[0], variance[0]), max(mean[1], variance[1])
