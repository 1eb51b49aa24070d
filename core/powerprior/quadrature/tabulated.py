"""A discount's distribution from a table of its cumulative probabilities."""

from __future__ import annotations

import functools
from typing import Any

import attrs
import numpy as np

from powerprior.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.distributions.roots import continuous_quantiles
from powerprior.quadrature.prior import DiscountPrior

_LOWER_LEVELS = np.r_[0, 1e-5, 1e-4, 3e-4, 1e-3, 0.003, 0.007, 0.014, np.arange(1, 20) / 40]
_SAMPLE_LEVELS = np.r_[_LOWER_LEVELS, 0.5, 1 - _LOWER_LEVELS[::-1]]


@attrs.frozen(eq=False, repr=False, slots=False)
class Tabulated(Distribution):
    """A monotone cubic through `cumulative` at the increasing coordinates `knots`."""

    prior: DiscountPrior
    knots: Array
    cumulative: Array
    moments: tuple[float, float]  # the mean and variance

    @classmethod
    def of_sample(cls, prior: DiscountPrior, discounts: Array, weights: Array) -> Tabulated:
        """From weighted points."""
        order = discounts.argsort()
        reached = weights[order].cumsum() - weights[order] / 2
        t = prior.coordinate(np.interp(_SAMPLE_LEVELS, reached, discounts[order]))
        knots, last = np.unique(
            t.clip(prior.edges[0], prior.edges[-1] - 1e-9)[::-1], return_index=True
        )
        cumulative = _SAMPLE_LEVELS[::-1][last]
        cumulative[0] = 0
        if len(knots) == 1:
            knots, cumulative = np.append(knots, prior.edges[-1]), np.array([0.0, 1.0])
        mean = float(weights @ discounts)
        return cls(prior, knots, cumulative, (mean, float(weights @ (discounts - mean) ** 2)))

    @functools.cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import PchipInterpolator

        with np.errstate(all="ignore"):
            return PchipInterpolator(self.knots, self.cumulative)

    def _evaluate(self, t: Array) -> tuple[Array, Array]:
        t = np.clip(t, self.knots[0], self.knots[-1])
        return self._spline(t).clip(0, 1), np.maximum(self._spline(t, 1), 0)

    def support(self) -> tuple[float, float]:
        return self.prior.range

    def _mean(self) -> Values:
        return self.moments[0]

    def _var(self) -> Values:
        return self.moments[1]

    def _logpdf(self, x: Values) -> Values:
        # The table cannot resolve the very ends, so read the density where it still can.
        ends = np.interp([1e-4, 1 - 1e-4], self.cumulative, self.knots)
        t = self.prior.coordinate(x)
        held = np.clip(t, *ends)
        beyond = self.prior.distribution.logpdf(x)
        tilt = np.log(self._evaluate(held)[1]) - self.prior.log_density(held) - self.prior.log_mass
        inner = np.log(self._evaluate(t)[1] / self.prior.slope(t))
        return np.where(np.isfinite(t), inner, beyond + tilt)

    def _cdf(self, x: Values) -> Values:
        return self._evaluate(self.prior.coordinate(x))[0]

    def _ppf(self, q: Values) -> Values:
        start = np.asarray(np.interp(q, self.cumulative, self.knots))
        t = continuous_quantiles(self._evaluate, q, start, (-np.inf, np.inf))
        return self.prior.discounts(t)

    def _isf(self, q: Values) -> Values:
        return self._ppf(1 - np.maximum(q, 1e-15))
