"""How far apart two approximations of one distribution are, in the figures that get reported."""

from __future__ import annotations

import numpy as np

from powerprior.arrays import Array
from powerprior.distributions.base import LEVELS, Distribution
from powerprior.distributions.mixture import Mixture


def figure_gaps(estimate: Distribution, check: Distribution, *, in_sds: bool) -> Array:
    """The differences in mean, SD and three quantiles, beyond the rounding of each."""
    figures = np.array(estimate.figures)
    mean, sd = figures[:2]
    with np.errstate(all="ignore"):
        moments = [check._mean() - mean, np.sqrt(check._var()) - sd]
        bulk = check.bulk if isinstance(check, Mixture) else check
        # One Newton step gives the other quantiles as closely as an error estimate needs.
        below, density = bulk._tail_and_density(figures[2:], False)
        gaps = np.concatenate([moments, (LEVELS - below) / density])
        # A quantile that rounds to an end of the range has no step; a divergent moment no gap.
        low, high = estimate.support()
        settled = ~np.isfinite(figures)
        settled[2:] |= (figures[2:] - low < 1e-290) | (figures[2:] >= high)
        sizes = np.maximum(np.abs(gaps) - 4 * np.spacing(np.abs(figures)), 0)
        gaps = np.where(settled, 0, np.copysign(np.fmin(sizes, min(high - low, 1e150)), gaps))
    return gaps / estimate.figures.spread if in_sds else gaps
