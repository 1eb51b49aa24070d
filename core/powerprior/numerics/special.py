"""Special functions that keep their digits when their arguments reach 1e9 and beyond.

A difference of log gamma functions loses about log10(n) digits. Split each into the part that
cancels by algebra and a small remainder, as in Loader (2000), "Fast and accurate computation of
binomial probabilities".
"""

from __future__ import annotations

import numpy as np
from scipy import special

from powerprior.basics.arrays import EPSILON, Values

_SERIES_FROM = 30.0


def log_gamma_remainder(z: Values) -> Values:
    """log Gamma(z) - z log z + z.

    Args:
        z: Numbers above 0.

    Returns:
        The remainder, which is about -log(z) / 2.
    """
    z = np.asarray(z, float)
    inverse = 1 / np.maximum(z, _SERIES_FROM)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    result = np.asarray(0.5 * np.log(2 * np.pi * inverse) + series)
    below = z < _SERIES_FROM
    small = z[below]
    result[below] = special.gammaln(small) - small * (np.log(small) - 1)
    return result[()]


def log_factorial_remainder(k: Values) -> Values:
    """log k! - k log k + k.

    Args:
        k: Numbers that are not negative, whole or not.

    Returns:
        The remainder, which is 0 at 0.
    """
    positive = np.where(k > 0, k, 1.0)
    return (log_gamma_remainder(positive) + np.log(positive)) * (k > 0)


def deviance(observed: Values, expected: Values) -> Values:
    """observed log(observed / expected) - (observed - expected).

    Args:
        observed: Numbers that are not negative.
        expected: The same.

    Returns:
        Half the Poisson deviance.
    """
    excess = np.subtract(observed, expected)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return observed * np.log1p(np.fmax(excess / expected, EPSILON - 1)) - excess
