"""Special functions that keep their digits when their arguments reach 1e9 and beyond.

A difference of log gamma functions loses about log10(n) digits. Split each into the part that
cancels by algebra and a small remainder, as in Loader (2000), "Fast and accurate computation of
binomial probabilities".
"""

from __future__ import annotations

import numpy as np
from scipy import special

from powerprior.arrays import EPSILON, Values

_SERIES_FROM = 200.0


def log_gamma_remainder(z: Values) -> Values:
    """log Gamma(z) - z log z + z, for z > 0."""
    large = np.maximum(z, _SERIES_FROM)
    series = 0.5 * np.log(2 * np.pi / large) + (1 / 12 - 1 / 360 / large / large) / large
    return np.where(z < _SERIES_FROM, special.gammaln(z) - z * (np.log(z) - 1), series)


def log_factorial_remainder(k: Values) -> Values:
    """log k! - k log k + k, for a whole number k >= 0."""
    at_least_one = np.maximum(k, 1.0)
    return (log_gamma_remainder(at_least_one) + np.log(at_least_one)) * (k > 0)


def deviance(observed: Values, expected: Values) -> Values:
    """observed log(observed / expected) - (observed - expected), for arguments >= 0."""
    excess = np.subtract(observed, expected)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return observed * np.log1p(np.fmax(excess / expected, EPSILON - 1)) - excess
