"""Where each theta's path crosses the real axis: at the least of the integrand on it.

    F(u) = t_0 + sum_k log M_k(t_k),   t_k = log L_k(theta) - log L_k(u).

F is convex in the place of u. At its least, u is the studies' mean under the tilted discounts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.charts import combined
from powerprior.quadrature.contour.generating import moments
from powerprior.quadrature.interface import Factors

_CLOSE = 0.4  # in widths of the saddle
_MOST_STEPS = 60


class Saddle(NamedTuple):
    """One entry, or column, for each theta."""

    crossings: Array
    #: The features at theta, less those at the crossing.
    gaps: Array
    #: log M_k there and the tilted discount's SD, each with a row for each discount.
    tilted: Array
    #: The log integrand there, and the change in v over which it falls like a Gaussian's SD.
    log_heights: Array
    widths: Array
    #: The factor in front of the integrand there.
    fronts: Array


@attrs.frozen(eq=False)
class Tilts:
    """The discounts' generating functions, at `size` nodes for each octave."""

    factors: Factors
    size: int

    def powers(self, gaps: Array) -> Array:
        """t_k for each discount and each column of `gaps`."""
        factors = self.factors
        t = combined(factors.studies, gaps)
        return t if factors.constants is None else t + factors.constants[1:, None]

    def moments(self, t: Array, log_units: Array) -> Array:
        """As `generating.moments`, with a row for each discount."""
        priors = self.factors.priors
        distinct = dict.fromkeys(priors)
        if len(distinct) == 1:
            return moments(priors[0], t, log_units, self.size)
        found = np.empty((3, *t.shape), t.dtype)
        for prior in distinct:
            rows = [k for k, own in enumerate(priors) if own is prior]
            found[:, rows] = moments(prior, t[rows], log_units[rows], self.size)
        return found

    def real(self, gaps: Array) -> tuple[Array, Array, Array]:
        """log M_k, and each discount's tilted mean and variance."""
        t = self.powers(gaps)
        log_units = np.maximum(t, 0)
        totals, means, variances = self.moments(t, log_units)
        return np.log(totals) + log_units, means, variances

    def saddle(self, places: Array, starts: Array | None = None) -> Saddle:
        """By Newton's method inside a bracket, from `starts` or the nearest mean that can be."""
        factors, chart = self.factors, self.factors.chart
        base, studies = factors.baseline[:, None] + chart.padding, factors.studies
        if starts is None:
            peaks = chart.peak(np.hstack([base, base + studies]))
            starts = places.clip(np.nanmin(peaks), np.nanmax(peaks))
        own, crossings = chart.features(places), starts
        low, high = np.full(len(places), -math.inf), np.full(len(places), math.inf)
        last = np.full(len(places), math.inf)
        for _ in range(_MOST_STEPS):
            gaps = own - chart.features(crossings)
            logs, means, variances = self.real(gaps)
            exponents, slopes = base + studies @ means, chart.slopes(crossings)
            bend = chart.curvature(exponents, crossings)
            second = bend + (variances * (studies.T @ slopes) ** 2).sum(axis=0)
            pull = (exponents * slopes).sum(axis=0)
            moving = ~(pull * pull < _CLOSE**2 * second)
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
            crossings = np.where(moving, crossings + step, crossings)
        log_heights = factors.baseline @ gaps + logs.sum(axis=0)
        widths = chart.pace(crossings) / np.sqrt(second)
        tilted = np.array([logs, np.sqrt(np.abs(variances))])
        measure = chart.path(crossings, np.zeros(len(places)))[1].real
        fronts = ((factors.baseline[:, None] + studies @ means) * measure).sum(axis=0)
        return Saddle(crossings, gaps, tilted, log_heights, widths, fronts)
