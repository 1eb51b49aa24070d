"""The distributions of a normal model's means and SDs, accurate at any size and offset."""

from __future__ import annotations

import abc
import functools

import attrs
import numpy as np
from scipy import special as sp

from powerprior.plugin import Beta, Distribution, Gamma, Values, special

# This many scales out a heavy tail is a pure power. A little further, squares overflow.
_FAR = 1e75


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
        if np.abs(score).max(initial=0) < _FAR:
            return sp.stdtr(self.df, score)
        near, beyond = _split(np.abs(score), _FAR)
        tail = sp.stdtr(self.df, -near) * np.exp(-self.df * beyond)
        return np.where(score < 0, tail, 1 - tail)

    def _standard_ppf(self, q: Values) -> Values:
        tail, at_far = np.minimum(q, 1 - q), sp.stdtr(self.df, -_FAR)
        far = np.sign(q - 0.5) * _FAR * (at_far / tail) ** (1 / self.df)
        return np.where(tail < at_far, far, sp.stdtrit(self.df, q))

    @functools.cached_property
    def _log_constant(self) -> Values:
        return _log_half_step(self.df / 2) - np.log(self.scale * np.sqrt(2 * np.pi))

    def _logpdf(self, x: Values) -> Values:
        near, beyond = _split(np.abs(self._score(x)), _FAR)
        return self._log_constant - (self.df + 1) * (np.log1p(near * near / self.df) / 2 + beyond)

    def _mean_minus(self, reference: float) -> Values:
        return np.where(self.df > 1, super()._mean_minus(reference), np.nan)

    def _var(self) -> Values:
        return np.where(self.df > 2, super()._var() * self.df / (self.df - 2), np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self._at(rng.standard_t(self.df, shape))


@attrs.frozen(eq=False, repr=False, slots=False)
class _Spread(Distribution):
    """An SD under an inverse gamma variance. Its upper tail falls like x ** (-2 shape)."""

    shape: Values
    scale: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @abc.abstractmethod
    def _near_logpdf(self, x: Values) -> Values: ...

    @abc.abstractmethod
    def _near_tail(self, x: Values, *, upper: bool) -> Values: ...

    def _logpdf(self, x: Values) -> Values:
        near, beyond = _split(x, _FAR * np.sqrt(self.scale))
        return self._near_logpdf(near) - (2 * self.shape + 1) * beyond

    def _cdf(self, x: Values) -> Values:
        near, beyond = _split(x, _FAR * np.sqrt(self.scale))
        below = self._near_tail(near, upper=False)
        return below - (1 - below) * np.expm1(-2 * self.shape * beyond)

    def _sf(self, x: Values) -> Values:
        near, beyond = _split(x, _FAR * np.sqrt(self.scale))
        return self._near_tail(near, upper=True) * np.exp(-2 * self.shape * beyond)


@attrs.frozen(eq=False, repr=False, slots=False)
class InverseRootGamma(_Spread):
    """An SD whose square is inverse gamma with this shape and scale."""

    @functools.cached_property
    def _precision(self) -> Gamma:
        return Gamma(self.shape, self.scale)

    def _near_logpdf(self, x: Values) -> Values:
        logs = self._precision.unchecked.logpdf(1 / (x * x)) + np.log(2) - 3 * np.log(x)
        return np.where(np.isnan(logs), -np.inf, logs)

    def _near_tail(self, x: Values, *, upper: bool) -> Values:
        return (self._precision.unchecked.cdf if upper else self._precision.unchecked.sf)(
            1 / (x * x)
        )

    def _mean(self) -> Values:
        less = np.subtract(self.shape, 0.5)
        return np.where(
            less > 0, np.sqrt(self.scale / less) * np.exp(-_log_half_step(less)), np.inf
        )

    def _var(self) -> Values:
        less = np.subtract(self.shape, 1)
        return np.where(less > 0, self.scale / less * -np.expm1(2 * _log_half_step(less)), np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self._precision.unchecked.rvs(shape, rng) ** -0.5


@attrs.frozen(eq=False, repr=False, slots=False)
class SampleSD(_Spread):
    """A sample's SD on `df` degrees of freedom, when the variance is inverse gamma."""

    df: float

    def _odds(self, x: Values) -> Values:
        return self.df * x * x / (2 * self.scale)

    def _near_logpdf(self, x: Values) -> Values:
        half, odds = self.df / 2, self._odds(np.maximum(x, 1e-140 * np.sqrt(self.scale)))
        total, remainder = half + self.shape, special.log_gamma_remainder
        misfit = special.deviance(half, total * odds / (1 + odds))
        misfit = misfit + special.deviance(self.shape, total / (1 + odds))
        log_x = np.log(odds * 2 * self.scale / self.df) / 2
        return (
            remainder(total) - remainder(half) - remainder(self.shape) - misfit + np.log(2) - log_x
        )

    def _near_tail(self, x: Values, *, upper: bool) -> Values:
        # Pass whichever share is the smaller: the other has lost its digits.
        odds, share, rest = (
            self._odds(x),
            Beta(self.df / 2, self.shape),
            Beta(self.shape, self.df / 2),
        )
        by_share = (share.unchecked.sf if upper else share.unchecked.cdf)(odds / (1 + odds))
        return np.where(
            odds < 1, by_share, (rest.unchecked.cdf if upper else rest.unchecked.sf)(1 / (1 + odds))
        )

    def _mean(self) -> Values:
        return InverseRootGamma(self.shape, self.scale).unchecked.mean() * np.exp(
            _log_half_step(self.df / 2)
        )

    def _var(self) -> Values:
        less = np.subtract(self.shape, 1)
        shortfall = -np.expm1(2 * (_log_half_step(less) + _log_half_step(self.df / 2)))
        return np.where(less > 0, self.scale / less * shortfall, np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        sd = InverseRootGamma(self.shape, self.scale).unchecked.rvs(shape, rng)
        return sd * np.sqrt(rng.chisquare(self.df, shape) / self.df)


def _split(x: Values, far: Values) -> tuple[Values, Values]:
    """x up to `far`, and the log of the factor by which it lies beyond."""
    return np.minimum(x, far), np.log(np.maximum(x, far)) - np.log(far)


def _log_half_step(z: Values) -> Values:
    """log(Gamma(z + 1/2) / (Gamma(z) sqrt(z))), which is about -1 / (8 z)."""
    inverse = 1 / np.maximum(z, 60.0)
    square = inverse * inverse
    series = inverse * (-1 / 8 + square * (1 / 192 - square / 640))
    return np.where(z < 60, sp.gammaln(z + 0.5) - sp.gammaln(z) - np.log(z) / 2, series)
