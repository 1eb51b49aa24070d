"""The gamma distribution, accurate at any shape, for plugins to build on.

    p(x) = rate ** shape x ** (shape - 1) exp(-rate x) / Gamma(shape),

in the saddle-point form of Loader (2000). Far below a large shape the tail is from Temme (1979).
"""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, ndtr, xlogy

from powerprior.basics.arrays import Values
from powerprior.distributions.base import Distribution
from powerprior.numerics.special import deviance, log_gamma_remainder


def _gamma_tail(shape: Values, x: Values, *, upper: bool) -> Values:
    """The regularized incomplete gamma function."""
    tail = gammaincc(shape, x) if upper else gammainc(shape, x)
    # Far below a large shape SciPy cuts its series short, and is wrong by up to a factor of four.
    far = (shape > 1e5) & (x < shape - 4 * np.sqrt(shape)) & (x > 0)
    if not np.asarray(far).any():
        return tail
    # Temme's expansion (DLMF 8.12.4), to the term in 1 / shape.
    score = -np.sqrt(2 * deviance(shape, x))
    correction = np.sqrt(shape) / (x - shape) - 1 / score - shape**-1.5 / 540
    lower = ndtr(score) - np.exp(-score * score / 2) / np.sqrt(2 * np.pi) * correction
    return np.where(far, 1 - lower if upper else lower, tail)


@attrs.frozen(eq=False, repr=False, slots=False)
class Gamma(Distribution):
    """The gamma distribution. Arrays of parameters, which are not checked, give a batch.

    Args:
        shape: The shape, above 0.
        rate: The rate, above 0. The mean is `shape / rate`.

    Examples:
        >>> from powerprior.plugin import Gamma
        >>> [round(end, 3) for end in Gamma(90, 200).interval()]
        [0.362, 0.548]
    """

    shape: Values
    rate: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @functools.cached_property
    def _log_constant(self) -> Values:
        return -log_gamma_remainder(self.shape)

    def _logpdf(self, x: Values) -> Values:
        shape, scaled = self.shape, self.rate * x
        logs = self._log_constant - deviance(shape, scaled) - np.log(x)
        tiny = scaled < 1e-280
        if not np.asarray(tiny).any():
            return logs
        return np.where(
            tiny, xlogy(shape - 1, x) + shape * np.log(self.rate) - gammaln(shape), logs
        )

    def _cdf(self, x: Values) -> Values:
        return _gamma_tail(self.shape, self.rate * x, upper=False)

    def _sf(self, x: Values) -> Values:
        return _gamma_tail(self.shape, self.rate * x, upper=True)

    def _mean(self) -> Values:
        return np.divide(self.shape, self.rate)

    def _var(self) -> Values:
        return self._mean() / self.rate

    def _reciprocal_moments(self, end: float) -> tuple[Values, Values]:
        less, less_two = (np.maximum(np.subtract(self.shape, k), 0) for k in (1, 2))
        return self.rate / less, (self.rate / less) ** 2 / less_two

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.gamma(self.shape, 1 / self.rate, shape)
