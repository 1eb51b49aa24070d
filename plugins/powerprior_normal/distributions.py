"""The distributions of a normal model's means and SDs, accurate at any size and offset."""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy import special as sp

from powerprior.plugin import Beta, Distribution, Gamma, Values, special


@attrs.frozen(eq=False, repr=False, slots=False)
class Gaussian(Distribution):
    """Centred on origin + offset. The two stay apart, so that a large origin costs no digits."""

    origin: Values
    offset: Values
    scale: Values

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def _score(self, x: Values) -> Values:
        return (x - self.origin - self.offset) / self.scale

    def _at(self, score: Values) -> Values:
        return self.origin + (self.offset + self.scale * score)

    def _standard_cdf(self, score: Values) -> Values:
        return sp.ndtr(score)

    def _standard_ppf(self, q: Values) -> Values:
        return sp.ndtri(q)

    def _logpdf(self, x: Values) -> Values:
        return self._score(x) ** 2 / -2 - np.log(self.scale * np.sqrt(2 * np.pi))

    def _cdf(self, x: Values) -> Values:
        return self._standard_cdf(self._score(x))

    def _sf(self, x: Values) -> Values:
        return self._standard_cdf(-self._score(x))

    def _ppf(self, q: Values) -> Values:
        return self._at(self._standard_ppf(q))

    def _isf(self, q: Values) -> Values:
        return self._at(-self._standard_ppf(q))

    def _mean(self) -> Values:
        return self._mean_minus(0.0)

    def _mean_minus(self, reference: float) -> Values:
        return (self.origin - reference) + self.offset + np.zeros_like(self.scale)

    def _var(self) -> Values:
        return np.square(self.scale) + np.zeros_like(self.offset)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self._at(rng.standard_normal(shape))


@attrs.frozen(eq=False, repr=False, slots=False)
class StudentT(Gaussian):
    """Student's t with `df` degrees of freedom."""

    df: Values

    def _standard_cdf(self, score: Values) -> Values:
        return sp.stdtr(self.df, score)

    def _standard_ppf(self, q: Values) -> Values:
        return sp.stdtrit(self.df, q)

    @functools.cached_property
    def _log_constant(self) -> Values:
        return _log_half_step(self.df / 2) - np.log(self.scale * np.sqrt(2 * np.pi))

    def _logpdf(self, x: Values) -> Values:
        return self._log_constant - (self.df + 1) / 2 * np.log1p(self._score(x) ** 2 / self.df)

    def _mean_minus(self, reference: float) -> Values:
        return np.where(self.df > 1, super()._mean_minus(reference), np.nan)

    def _var(self) -> Values:
        return np.where(self.df > 2, super()._var() * self.df / (self.df - 2), np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self._at(rng.standard_t(self.df, shape))


@attrs.frozen(eq=False, repr=False, slots=False)
class InverseRootGamma(Distribution):
    """An SD whose square is inverse gamma with this shape and scale."""

    shape: Values
    scale: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @functools.cached_property
    def _precision(self) -> Gamma:
        return Gamma(self.shape, self.scale)

    def _logpdf(self, x: Values) -> Values:
        logs = self._precision._logpdf(1 / (x * x)) + np.log(2) - 3 * np.log(x)
        return np.where(np.isnan(logs), -np.inf, logs)

    def _cdf(self, x: Values) -> Values:
        return self._precision._sf(1 / (x * x))

    def _sf(self, x: Values) -> Values:
        return self._precision._cdf(1 / (x * x))

    def _mean(self) -> Values:
        less = np.subtract(self.shape, 0.5)
        return np.where(
            less > 0, np.sqrt(self.scale / less) * np.exp(-_log_half_step(less)), np.inf
        )

    def _var(self) -> Values:
        less = np.subtract(self.shape, 1)
        return np.where(less > 0, self.scale / less * -np.expm1(2 * _log_half_step(less)), np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self._precision._rvs(shape, rng) ** -0.5


@attrs.frozen(eq=False, repr=False)
class SampleSD(Distribution):
    """A sample's SD on `df` degrees of freedom, when the variance is inverse gamma."""

    df: float
    shape: Values
    scale: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _odds(self, x: Values) -> Values:
        return self.df * x * x / (2 * self.scale)

    def _logpdf(self, x: Values) -> Values:
        half, odds = self.df / 2, self._odds(np.maximum(x, 1e-140 * np.sqrt(self.scale)))
        total, remainder = half + self.shape, special.log_gamma_remainder
        misfit = special.deviance(half, total * odds / (1 + odds))
        misfit = misfit + special.deviance(self.shape, total / (1 + odds))
        log_x = np.log(odds * 2 * self.scale / self.df) / 2
        return (
            remainder(total) - remainder(half) - remainder(self.shape) - misfit + np.log(2) - log_x
        )

    def _cdf(self, x: Values) -> Values:
        odds = self._odds(x)
        below = Beta(self.df / 2, self.shape)._cdf(odds / (1 + odds))
        return np.where(odds < 1, below, Beta(self.shape, self.df / 2)._sf(1 / (1 + odds)))

    def _sf(self, x: Values) -> Values:
        odds = self._odds(x)
        above = Beta(self.df / 2, self.shape)._sf(odds / (1 + odds))
        return np.where(odds < 1, above, Beta(self.shape, self.df / 2)._cdf(1 / (1 + odds)))

    def _mean(self) -> Values:
        return InverseRootGamma(self.shape, self.scale)._mean() * np.exp(
            _log_half_step(self.df / 2)
        )

    def _var(self) -> Values:
        less = np.subtract(self.shape, 1)
        shortfall = -np.expm1(2 * (_log_half_step(less) + _log_half_step(self.df / 2)))
        return np.where(less > 0, self.scale / less * shortfall, np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        sd = InverseRootGamma(self.shape, self.scale)._rvs(shape, rng)
        return sd * np.sqrt(rng.chisquare(self.df, shape) / self.df)


def _log_half_step(z: Values) -> Values:
    """log(Gamma(z + 1/2) / (Gamma(z) sqrt(z))), which is about -1 / (8 z)."""
    large = np.maximum(z, 60.0) ** -2
    series = np.sqrt(large) * (-1 / 8 + large * (1 / 192 - large / 640))
    return np.where(z < 60, sp.gammaln(z + 0.5) - sp.gammaln(z) - np.log(z) / 2, series)
