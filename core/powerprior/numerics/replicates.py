"""The error of a randomized rule, from the spread between its independent replicates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from powerprior.basics.arrays import Array

REPLICATES = 8
#: The stated error in standard errors. With 8 replicates it fails for 1 figure in 200.
_MARGIN = 4.0
_LEVELS = np.array([0.025, 0.5, 0.975])
_AROUND = np.array([0.006, 0.05, 0.006])


def errors_of(gaps: Sequence[Array] | Array) -> Array:
    """Each figure's error, from each replicate's differences to the pooled estimate."""
    variances = np.square(gaps).sum(axis=0) / (len(gaps) * (len(gaps) - 1))
    return np.asarray(_MARGIN * np.sqrt(variances))


def with_spare_margin(error: float, aim: float) -> float:
    """Thrice the error, as far as the aim has room. A low estimate is the likeliest too low."""
    return max(error, min(3 * error, aim))


def figure_slopes(values: Array, masses: Array) -> tuple[Array, float]:
    """How mass added at each value moves the mean, the SD and three quantiles; and the SD.

    The masses total 1. A column's mean under them is 0, so a change need not keep that total.
    """
    offsets, order = values - masses @ values, np.argsort(values)
    sd, below = math.sqrt(masses @ offsets**2) or 1e-150, np.empty(len(values))
    below[order] = ranks = masses[order].cumsum() - masses[order] / 2
    lower, upper = (np.interp(_LEVELS + sign * _AROUND, ranks, values[order]) for sign in (-1, 1))
    steps = (below[:, None] < _LEVELS) * (lower - upper) / (2 * _AROUND)
    slopes = np.column_stack([offsets, offsets**2 / (2 * sd), steps])
    return slopes - masses @ slopes, sd
