"""Chebyshev interpolation in the fourth root of a weight or discount."""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.quadrature.gauss import ROOT
from powerprior.quadrature.marginal import LogTilt

_CURVE_SIZE = 32


@functools.cache
def _rule(size: int) -> tuple[Array, Array]:
    """Points in (0, 1), and the matrix that takes values there to a series."""
    angles = np.pi * (np.arange(size) + 0.5) / size
    to_series = np.cos(np.arange(size)[:, None] * angles) * (2 / size)
    to_series[0] /= 2
    return (1 + np.cos(angles)) / 2, to_series


def _basis(shares: Array, size: int) -> Array:
    """The polynomials at each share, one to a row. Doubling costs a tenth of np.cos."""
    rows, known = np.ones((2 * size, len(shares))), 1
    rows[1] = np.minimum(2 * shares ** (1 / ROOT) - 1, 1)
    while known < size - 1:
        rows[known + 1 : 2 * known + 1] = 2 * rows[known] * rows[1 : known + 1] - rows[:known][::-1]
        known *= 2
    return rows[:size]


def cheaper(log_tilt: LogTilt, tolerance: float) -> LogTilt:
    """A series for a dear function of a discount, if a short one is within `tolerance`."""
    points, to_series = _rule(_CURVE_SIZE)
    series = to_series @ log_tilt(points**ROOT, 1 - points**ROOT)
    return functools.partial(_curve, series) if np.abs(series[-4:]).max() <= tolerance else log_tilt


def _curve(series: Array, a: Array, complement: Array) -> Array:
    return np.asarray(series @ _basis(a, len(series)))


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
        rows = self.series.T @ _basis(totals / self.most, len(self.series))
        twice = ((places.T - self.low) * (4 / ((self.high - self.low) or 1)) - 2).copy()
        # Clenshaw's recurrence, in place: this loop is most of the rule's time.
        last, before, scratch = np.zeros((3, *twice.shape))
        for row in rows[:0:-1]:
            np.multiply(twice, last, out=scratch)
            scratch -= before
            scratch += row
            last, before, scratch = scratch, last, before
        return np.asarray(twice / 2 * last - before + rows[0]).T
