"""The Beta distribution function for many components with very large shapes.

SciPy's continued fraction takes about sqrt(shape) steps near the centre. There the Edgeworth series
of the logit, to the terms in shape ** -1.5, is within 1e-12 and many times faster.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from powerprior.arrays import Array, Values

LARGE = 4e5
_CENTRAL = 4.0  # SDs. Further out the series loses relative accuracy, and SciPy is quick.


def large_beta_cdf(alpha: Values, beta: Values, x: Values) -> Array:
    """The regularized incomplete beta function."""
    a, b, p, q = 1 / alpha, 1 / beta, alpha / (alpha + beta), beta / (alpha + beta)
    gap = np.where(p < q, x - p, q - (1 - x))
    # The cumulants of the logit are polygamma functions, here by their series.
    mean, sd = (b - a) / 2 + (b * b - a * a) / 12, np.sqrt(a + b + (a * a + b * b) / 2)
    third = (b * b * (1 + b) - a * a * (1 + a)) / sd**3
    fourth, fifth = 2 * (a**3 + b**3) / sd**4, 6 * (b**4 - a**4) / sd**5
    z = (np.log1p(gap / p) - np.log1p(-gap / q) - mean) / sd
    hermite = [1.0, z]
    for order in range(1, 8):
        hermite.append(z * hermite[-1] - order * hermite[-2])
    series = third / 6 * hermite[2] + fourth / 24 * hermite[3] + third**2 / 72 * hermite[5]
    series += fifth / 120 * hermite[4] + third * fourth / 144 * hermite[6]
    series += third**3 / 1296 * hermite[8]
    cdf = special.ndtr(z) - np.exp(z * z / -2) / np.sqrt(2 * np.pi) * series
    exact = ~((np.abs(z) < _CENTRAL) & (np.minimum(alpha, beta) > LARGE))
    cdf[exact] = special.betainc(*(each[exact] for each in np.broadcast_arrays(alpha, beta, x)))
    return np.asarray(cdf)
