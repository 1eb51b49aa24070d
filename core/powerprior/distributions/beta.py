"""The Beta distribution: the discount's usual prior, and open to plugins.

    p(x) = x ** (alpha - 1) (1 - x) ** (beta - 1) / B(alpha, beta).

At large shapes the density takes the saddle-point form of Loader (2000).
"""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.numerics.special import deviance, log_gamma_remainder

LARGE = 4e5
_CENTRAL = 4.0  # SDs. Further out the series loses relative accuracy, and SciPy is quick.
# Below this total the textbook density keeps eleven digits, and is several times faster.
_MODEST = 1e4
_STEP = 1 / 12


def large_beta_cdf(alpha: Values, beta: Values, x: Values) -> Array:
    """The regularized incomplete beta function, for many components with very large shapes.

    SciPy's continued fraction takes about sqrt(shape) steps near the centre. There the Edgeworth
    series of the logit, to the terms in shape ** -1.5, is within 1e-12 and many times faster.
    """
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


@attrs.frozen(eq=False, repr=False, slots=False)
class Beta(Distribution):
    """The Beta distribution. Arrays of shapes, which are not checked, give a batch.

    Args:
        alpha: The first shape, above 0.
        beta: The second shape, above 0.

    Examples:
        >>> from powerprior.plugin import Beta
        >>> round(Beta(13, 29).sf(0.25), 3)
        0.794
    """

    alpha: Values
    beta: Values

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @functools.cached_property
    def _log_beta(self) -> Values:
        a, b = self.alpha, self.beta
        return special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)

    @functools.cached_property
    def _largest_total(self) -> float:
        return float(np.asarray(self.alpha + self.beta).max())

    def _logpdf(self, x: Values) -> Values:
        a, b = self.alpha, self.beta
        inside = (x > 1e-280) & (x < 1)
        if self._largest_total < _MODEST and np.asarray(inside).all():
            return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - self._log_beta
        total = a + b
        constant = log_gamma_remainder(total) - log_gamma_remainder(a) - log_gamma_remainder(b)
        kernel = deviance(a, total * x) + deviance(b, total * (1 - x)) + np.log(x) + np.log1p(-x)
        at_edge = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        return np.where(inside & (total * x > 1e-280), constant - kernel, at_edge)

    def _cdf(self, x: Values) -> Values:
        if self._largest_total > 2 * LARGE and np.size(self.alpha) > 50:
            with np.errstate(all="ignore"):
                return large_beta_cdf(self.alpha, self.beta, x)
        return special.betainc(self.alpha, self.beta, x)

    def _sf(self, x: Values) -> Values:
        if self._largest_total < 1e6 and np.asarray(x > 1e-3).all():
            return special.betainc(self.beta, self.alpha, 1 - x)  # five times as fast
        return special.betaincc(self.alpha, self.beta, x)

    def _ppf(self, q: Values) -> Values:
        return self._verified(special.betaincinv(self.alpha, self.beta, q), q, upper=False)

    def _isf(self, q: Values) -> Values:
        return self._verified(special.betainccinv(self.alpha, self.beta, q), q, upper=True)

    def _verified(self, x: Values, q: Values, *, upper: bool) -> Values:
        # SciPy's inverse can miss badly at extreme shapes.
        tail = self._sf(x) if upper else self._cdf(x)
        return x if (np.abs(tail - q) <= 1e-11 * q).all() else self._solve(q, upper=upper)

    def _mean(self) -> Values:
        return np.divide(self.alpha, self.alpha + self.beta)

    def _mean_minus(self, reference: float) -> Values:
        if reference > 0.5:
            return (1 - reference) - self.beta / (self.alpha + self.beta)
        return self._mean() - reference

    def _var(self) -> Values:
        total = self.alpha + self.beta
        return self._mean() * (self.beta / total) / (total + 1)

    def _reciprocal_moments(self, end: float) -> tuple[Values, Values]:
        near, far = (self.beta, self.alpha) if end else (self.alpha, self.beta)
        less, less_two = (np.maximum(np.subtract(near, k), 0) for k in (1, 2))
        mean = 1 + far / less
        return mean, mean * far / (less * less_two)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.beta(self.alpha, self.beta, shape)

    def chance_below(self, other: Beta) -> Values:
        """The chance that this variable, X, is below an independent one, Y.

        Args:
            other: The distribution of Y. One of the two must have shapes of 1 or more.

        Returns:
            P(X < Y), in the shape that the parameters broadcast to.
        """
        a, b, c, d = np.broadcast_arrays(self.alpha, self.beta, other.alpha, other.beta)
        # The rarer order is worked out, and the other follows from it.
        usual = a / b < c / d
        a, b, c, d = np.where(usual, [c, d, a, b], [a, b, c, d])
        # X < Y is 1 - Y < 1 - X, so Y can be made the narrower, and X's cdf averaged over it.
        wider = special.polygamma(1, c) + special.polygamma(1, d) > special.polygamma(
            1, a
        ) + special.polygamma(1, b)
        a, b, c, d = np.where(wider, [d, c, b, a], [a, b, c, d])
        # In the logit, the terms peak where the product of the two densities does.
        centre, width = np.log((a + c) / (b + d)), 3 * np.sqrt(1 / (a + c) + 1 / (b + d))
        remainder = log_gamma_remainder
        constant, total = remainder(c + d) - remainder(c) - remainder(d), np.zeros(a.shape)
        for step in np.arange(-4, 4.01, _STEP):
            p, q = (special.expit(sign * (centre + width * np.sinh(step))) for sign in (1, -1))
            misfit = deviance(c, (c + d) * p) + deviance(d, (c + d) * q)
            cdf = special.betainc(a, b, p, out=np.zeros(a.shape), where=p <= q)
            cdf = special.betaincc(b, a, q, out=cdf, where=p > q)
            total += np.exp(constant - misfit) * cdf * width * np.cosh(step) * _STEP
        return np.where(usual, 1 - total, total)
