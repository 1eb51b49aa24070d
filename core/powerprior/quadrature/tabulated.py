"""A discount's distribution from a table of its cumulative probabilities.

    P(a <= x) = s(t(x)),

where t is the prior's coordinate and s is the monotone cubic of Fritsch and Butland (1984).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.numerics.roots import continuous_quantiles
from powerprior.quadrature.prior import DiscountPrior

_LOWER_LEVELS = np.r_[np.geomspace(1e-4, 0.04, 24), np.arange(4, 40) / 80]
_KNOT_LEVELS = np.r_[_LOWER_LEVELS, 0.5, 1 - _LOWER_LEVELS[::-1]]


@attrs.frozen(eq=False, repr=False, slots=False)
class Tabulated(Distribution):
    """A monotone cubic through `cumulative` at the increasing coordinates `knots`."""

    prior: DiscountPrior
    knots: Array
    cumulative: Array
    moments: tuple[float, float]  # the mean and variance
    #: Builds the distribution that gives the density. A table's own slope is too rough for that.
    smooth: Callable[[], Distribution]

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

    @functools.cached_property
    def _smooth(self) -> Distribution:
        return self.smooth()

    def _logpdf(self, x: Values) -> Values:
        return self._smooth.unchecked.logpdf(x)

    def _cdf(self, x: Values) -> Values:
        return self._evaluate(self.prior.coordinate(x))[0]

    def _tail_and_density(self, x: Array, upper: bool) -> tuple[Array, Array]:
        # The error estimate divides by this density, so smooth out a sample's noise.
        below = self._cdf(x)
        window = np.clip(below + np.array([[-0.01], [0.01]]), 1e-6, 1 - 1e-6)
        left, right = self.prior.discounts(np.interp(window, self.cumulative, self.knots))
        return 1 - below if upper else below, (window[1] - window[0]) / (right - left)

    def _ppf(self, q: Values) -> Values:
        start = np.asarray(np.interp(q, self.cumulative, self.knots))
        t = continuous_quantiles(self._evaluate, q, start, (-np.inf, np.inf))
        return self.prior.discounts(t)

    def _isf(self, q: Values) -> Values:
        return self._ppf(1 - np.maximum(q, 1e-15))


@attrs.frozen(eq=False)
class Histogram:
    """Running totals of weighted points, from which a `Tabulated` follows."""

    prior: DiscountPrior
    knots: Array
    centre: float
    #: The weight between each two knots, then the first two moments about the centre.
    totals: Array

    @classmethod
    def around(cls, prior: DiscountPrior, discounts: Array, weights: Array) -> Histogram:
        """An empty one, with knots at the quantiles of a pilot sample whose weights total 1."""
        order = discounts.argsort()
        reached = weights[order].cumsum() - weights[order] / 2
        inner = prior.coordinate(np.interp(_KNOT_LEVELS, reached, discounts[order]))
        # Even knots carry the table on to the ends of the range.
        even = np.linspace(prior.edges[0], prior.edges[-1], 60)
        outer = even[(even < inner[0]) | (even > inner[-1])]
        knots = np.unique(np.r_[inner.clip(even[0], even[-1]), outer, even[[0, -1]]])
        return cls(prior, knots, float(weights @ discounts), np.zeros(len(knots) + 1))

    def with_points(self, discounts: Array, weights: Array) -> Histogram:
        cells = self.prior.discounts(self.knots[1:-1]).searchsorted(discounts)
        deviations = discounts - self.centre
        moments = weights @ deviations, weights @ deviations**2
        added = np.append(np.bincount(cells, weights, len(self.knots) - 1), moments)
        return attrs.evolve(self, totals=self.totals + added)

    @staticmethod
    def pooled(parts: Sequence[Histogram], smooth: Callable[[], Distribution]) -> Tabulated:
        first, totals = parts[0], np.sum([part.totals for part in parts], axis=0)
        cumulative = np.append(0, totals[:-2].cumsum())
        shift, square = totals[-2:] / cumulative[-1]
        moments = first.centre + shift, max(square - shift**2, 0)
        return Tabulated(first.prior, first.knots, cumulative / cumulative[-1], moments, smooth)
