"""Chebyshev interpolation in the fourth root of a weight or discount.

    f(a) = sum_k c_k T_k(2 a ** (1/4) - 1).

A surface has a second series, in the place, which is summed by the recurrence of Clenshaw (1955).
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.chebyshev import PanelRule, basis
from powerprior.quadrature.gauss import ROOT
from powerprior.quadrature.marginal import LogTilt

_CURVE_SIZE = 32


@functools.cache
def _rule(size: int) -> tuple[Array, Array]:
    """Points in (0, 1), and the matrix that takes values there to a series."""
    rule = PanelRule(np.polynomial.chebyshev.chebpts1(size))
    return (1 + rule.points) / 2, rule.to_series.T


def _terms(shares: Array, size: int) -> Array:
    """The polynomials at each share, one to a row."""
    return basis(2 * shares ** (1 / ROOT) - 1, size).T


def cheaper(log_tilt: LogTilt, tolerance: float) -> LogTilt:
    """A series for a dear function of a discount, if a short one is within `tolerance`."""
    points, to_series = _rule(_CURVE_SIZE)
    series = to_series @ log_tilt(points**ROOT, 1 - points**ROOT)
    return functools.partial(_curve, series) if np.abs(series[-4:]).max() <= tolerance else log_tilt


def _curve(series: Array, a: Array, complement: Array) -> Array:
    return np.asarray(series @ _terms(a, len(series)))


@attrs.frozen(eq=False)
class Surface:
    """A function of a total weight in [0, `most`] and a place in [`low`, `high`]."""

    most: float
    low: float
    high: float
    series: Array

    @classmethod
    def fit(
        cls,
        function: Callable[[Array, Array], Array],
        most: float,
        low: float,
        high: float,
        shape: tuple[int, int],
    ) -> Surface:
        roots, by_total = _rule(shape[0])
        shares, by_place = _rule(shape[1] if high > low else 1)
        values = function(most * roots**ROOT, low + (high - low) * shares)
        return cls(most, low, high, by_total @ values @ by_place.T)

    def __call__(self, totals: Array, places: Array) -> Array:
        """At totals with shape (n,) and places with shape (n, m)."""
        rows = self.series.T @ _terms(totals / self.most, len(self.series))
        twice = ((places.T - self.low) * (4 / ((self.high - self.low) or 1)) - 2).copy()
        # Clenshaw's recurrence, in place: this loop is most of the rule's time.
        last, before, scratch = np.zeros((3, *twice.shape))
        for row in rows[:0:-1]:
            np.multiply(twice, last, out=scratch)
            scratch -= before
            scratch += row
            last, before, scratch = scratch, last, before
        return np.asarray(twice / 2 * last - before + rows[0]).T
