"""Where one parameter's path crosses the real axis: at the least of the integrand on it.

    F(u) = t_0 + sum_k log M_k(t_k),   t_k = log L_k(theta) - log L_k(u).

F is convex in the place of u. At its least, u is the studies' mean under the tilted discounts.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.charts import Chart, combined
from powerprior.quadrature.contour.path_grid import PathGrid
from powerprior.quadrature.contour.tilts import Saddle, Tilts

_CLOSE = 0.4  # in widths of the saddle
_MOST_STEPS = 60


@attrs.frozen(eq=False)
class LineSaddle(Saddle):
    chart: Chart
    #: The change in the path's v over which the integrand falls as a Gaussian does in one SD.
    widths: Array

    grid = PathGrid(axes=1, step=0.3, scale=2.4, bands=(12, 28))

    @classmethod
    def find(
        cls, tilts: Tilts, chart: Chart, places: Array, starts: Array | None = None
    ) -> LineSaddle:
        """By Newton's method inside a bracket, from `starts` or the nearest mean that can be."""
        base, studies = tilts.factors.baseline[:, None] + chart.padding, tilts.factors.studies
        if starts is None:
            peaks = chart.peak(np.hstack([base, base + studies]))
            starts = places.clip(np.nanmin(peaks), np.nanmax(peaks))
        own, following = chart.features(places), starts
        low, high = np.full(len(places), -math.inf), np.full(len(places), math.inf)
        last = np.full(len(places), math.inf)
        for _ in range(_MOST_STEPS):
            crossings = following
            gaps = own - chart.features(crossings)
            tilted = tilts.real(gaps)
            exponents, slopes = base + studies @ tilted[1], chart.slopes(crossings)
            bend = chart.curvature(exponents, crossings)
            second = bend + (tilted[2] * (studies.T @ slopes) ** 2).sum(axis=0)
            pull = (exponents * slopes).sum(axis=0)
            moving = pull * pull > _CLOSE**2 * second
            if not moving.any():
                break
            low, high = np.where(pull > 0, crossings, low), np.where(pull > 0, high, crossings)
            # Scaled so that, where the discounts do not respond, one step reaches the mean.
            target = chart.peak(exponents)
            step = (target - crossings) * np.fmin(bend / second, 1)
            # A step that has not shrunk is creeping out of a wall, or is lost.
            trusted = (crossings + step > low) & (crossings + step < high) & (np.abs(step) < last)
            far = np.where(np.isfinite(high - low), np.where(pull > 0, high, low), target)
            last = np.where(trusted, np.abs(step) * 0.9, math.inf)
            step = np.where(trusted, step, (far - crossings) / 2)
            following = np.where(moving, crossings + step, crossings)
        return cls(tilts, crossings, gaps, tilted, chart, chart.pace(crossings) / np.sqrt(second))

    def path(self, owners: Array, offsets: Array) -> tuple[Array, Array]:
        widths = self.widths[owners]
        moves, measure = self.chart.path(self.crossings[owners], offsets[0] * widths)
        return moves, measure * widths

    def front(self, measure: Array, moments: Array) -> tuple[Array, Array]:
        factors = self.tilts.factors
        loads = combined(factors.studies, measure)
        return combined(factors.baseline, measure) + (loads * moments[1]).sum(axis=0), loads
