"""Moments of a mixture that diverge as the discounts go to 0, where a finite sum cannot see it."""

from __future__ import annotations

import math

import numpy as np

from powerprior.arrays import Array
from powerprior.discounts.weighted import Limits
from powerprior.distributions.base import Distribution


def divergence(parts: Distribution, step: float, decay: float, floor: float) -> Limits:
    """The limits of the mean and variance: infinite, NaN if they cannot be had, or else None.

    `parts` are the components at two small discounts, `step` apart in log. The weight of the
    discounts below x falls like x ** decay, and none below `floor` is resolved.
    """
    # With less margin than this, too much of a finite moment lies below the floor.
    needed = math.log(1e-10) / math.log(floor)
    rounding = 1e-6 if floor < 1e-20 else 1e-3

    def limit(moment: Array, infinite: float) -> float | None:
        growth = np.log(moment[1] / moment[0]) / step
        if not np.isfinite(moment).all() or decay - growth < rounding < growth:
            return infinite
        return math.nan if decay - growth < needed and growth > needed / 10 else None

    low, high = parts.support()
    one_sided = math.inf if math.isfinite(low) else -math.inf if math.isfinite(high) else None
    with np.errstate(all="ignore"):
        means, variances = parts._mean(), parts._var()
        spread = np.where(np.isfinite(variances), np.sqrt(variances), 0)
        reach = np.abs(means) + (spread if one_sided is None else 0) + 1e-300
        return limit(reach, one_sided or math.nan), limit(variances, math.inf)
