"""Poisson counts, at a known rate or a gamma one, accurate at any size."""

from __future__ import annotations

import attrs
import numpy as np
from scipy.special import betainc, betaincc

from powerprior.plugin import Distribution, Gamma, Values, special

_LEAST_SHARE = 1e-200


def log_poisson(events: Values, expected: Values) -> Values:
    return -special.log_factorial_remainder(events) - special.deviance(events, expected)


def log_gamma_ratio(shape: Values, rate: Values, more_shape: Values, mean: Values) -> Values:
    """log of Gamma(shape, rate)'s density over the updated one's, at the latter's `mean`."""
    gain = special.log_gamma_remainder(more_shape) - special.log_gamma_remainder(shape)
    return gain - special.deviance(shape, rate * mean)


@attrs.frozen(eq=False, repr=False)
class PoissonCounts(Distribution):
    """A Poisson count."""

    discrete = True

    expected: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _logpdf(self, x: Values) -> Values:
        return log_poisson(x, self.expected)

    def _cdf(self, x: Values) -> Values:
        return Gamma(x + 1, 1.0).unchecked.sf(self.expected)

    def _sf(self, x: Values) -> Values:
        return Gamma(x + 1, 1.0).unchecked.cdf(self.expected)

    def _mean(self) -> Values:
        return self.expected

    def _var(self) -> Values:
        return self.expected

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.poisson(np.minimum(self.expected, 1e18), shape)


@attrs.frozen(eq=False, repr=False)
class GammaPoissonCounts(Distribution):
    """The events in `exposure` when their rate is Gamma(shape, rate)."""

    discrete = True

    shape: Values
    rate: Values
    exposure: float

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _logpdf(self, x: Values) -> Values:
        mean = (self.shape + x) / (self.rate + self.exposure)
        ratio = log_gamma_ratio(self.shape, self.rate, self.shape + x, mean)
        return log_poisson(x, self.exposure * mean) + ratio

    def _cdf(self, x: Values) -> Values:
        return self._tail_of(x, upper=False)

    def _sf(self, x: Values) -> Values:
        return self._tail_of(x, upper=True)

    def _tail_of(self, x: Values, *, upper: bool) -> Values:
        # Pass whichever share is the smaller: the other has lost its digits.
        total = self.rate + self.exposure
        share = np.maximum(self.rate / total, _LEAST_SHARE)
        by_rate = (betaincc if upper else betainc)(self.shape, x + 1, share)
        if np.any(share == _LEAST_SHARE):
            # Below there the share may underflow, but the cdf is proportional to share ** shape.
            fall = self.shape * np.minimum(np.log(self.rate / _LEAST_SHARE) - np.log(total), 0)
            by_rate = by_rate - (1 - by_rate) * np.expm1(fall) if upper else by_rate * np.exp(fall)
        by_exposure = (betainc if upper else betaincc)(x + 1, self.shape, self.exposure / total)
        return np.where(self.rate < self.exposure, by_rate, by_exposure)

    def _mean(self) -> Values:
        return np.divide(self.shape * self.exposure, self.rate)

    def _var(self) -> Values:
        return self._mean() * (1 + self.exposure / self.rate)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        expected = rng.gamma(self.shape, self.exposure / self.rate, shape)
        return PoissonCounts(expected).unchecked.rvs(shape, rng)


@attrs.frozen(eq=False, repr=False)
class ExposureUntil(Distribution):
    """The exposure that it takes to see `events` events when their rate is Gamma(shape, rate)."""

    events: int
    shape: Values
    rate: Values

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _within(self, exposure: Values) -> Distribution:
        return GammaPoissonCounts(self.shape, self.rate, exposure)

    def _logpdf(self, x: Values) -> Values:
        x = np.maximum(x, 1e-140 * self.rate)
        return self._within(x).unchecked.logpdf(self.events) + np.log(self.events) - np.log(x)

    def _cdf(self, x: Values) -> Values:
        return self._within(x).unchecked.sf(self.events - 1)

    def _sf(self, x: Values) -> Values:
        return self._within(x).unchecked.cdf(self.events - 1)

    def _mean(self) -> Values:
        less = np.subtract(self.shape, 1)
        return np.where(less > 0, self.events * self.rate / less, np.inf)

    def _var(self) -> Values:
        less = np.subtract(self.shape, 2)
        relative = (self.events + self.shape - 1) / less / self.events
        return np.where(less > 0, self._mean() ** 2 * relative, np.inf)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.gamma(self.events, 1, shape) / Gamma(self.shape, self.rate).unchecked.rvs(
            shape, rng
        )
