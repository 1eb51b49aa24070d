"""A first look at where one parameter's posterior lies, by the saddle-point approximation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Zoom
from powerprior.errors import ToleranceError
from powerprior.numerics.charts import Chart
from powerprior.quadrature.contour.line_saddle import LineSaddle
from powerprior.quadrature.contour.prior_density import unnormalized
from powerprior.quadrature.contour.tilts import Tilts
from powerprior.quadrature.interface import Factors

_LADDER = np.sinh(np.linspace(-3.6, 3.6, 19))
_OUTWARD = np.linspace(1.1, 2.2, 8)  # times the logarithm of the distance reached
_EVEN = 2.5  # the SDs within which the mesh is about even
_PANEL = 1.5


class Outline(NamedTuple):
    zoom: Zoom
    edges: Array
    #: Some rising places, and how far from each its path crosses the axis.
    places: Array
    crossings: Array


def outline(tilts: Tilts, chart: Chart, tolerance: float) -> Outline:
    """Panels that hold all but a negligible part of the posterior, and of its finite moments."""
    factors = tilts.factors
    new, known = _first_places(factors, chart), np.empty((4, 0))
    for _ in range(12):
        new = np.setdiff1d(new.clip(*chart.reach), known[0])
        if not len(new):
            break
        known = np.hstack([known, _sketch(tilts, chart, new)])
        places, logs, crossings, least_sds = known = known[:, known[0].argsort()]
        best = int(logs.argmax())
        logs, near = logs - logs[best], slice(max(best - 1, 0), best + 2)
        centre, sd = places[best], np.trapezoid(np.exp(logs), places) / 2.5
        if not 0 < sd < math.inf:
            break
        moves = chart.axis.change(chart.origin, np.append(places, [centre, centre + sd]))
        distances = np.abs((moves[:-2] - moves[-2]) / (moves[-1] - moves[-2]))
        # A little mass counts for more in theta's moments, and in the SD of a small discount.
        pulls = factors.limits[0].count(None) * np.log1p(np.nan_to_num(distances, posinf=0))
        pulls = np.maximum(pulls, -math.log(min(10 * least_sds[best] + 1e-6, 1)))
        reached = logs + pulls + np.log(np.hypot(1, (places - centre) / sd))
        first, last = np.flatnonzero(reached > math.log(tolerance) - 7)[[0, -1]] + [-1, 1]
        ends = np.arcsinh((places[[0, -1]] - centre) / sd)[[first < 0, last == len(places)]]
        wanted = [centre + sd * np.sinh(np.copysign(max(abs(w), 2), w) * _OUTWARD) for w in ends]
        if logs[near].min() < -3:
            wanted.append(np.linspace(places[near][0], places[near][-1], 14)[1:-1])
        if not wanted:
            zoom = Zoom(centre, _EVEN * sd)
            return Outline(zoom, _edges(*zoom.inward(places[[first, last]])), places, crossings)
        new = np.concatenate(wanted)
    raise ToleranceError("the contour rule cannot find where the posterior ends")


def _first_places(factors: Factors, chart: Chart) -> Array:
    """Agreement puts the posterior near the pooled data, and conflict near the current data."""
    alone = (factors.baseline + factors.current)[:, None] + chart.padding
    pooled = alone + factors.studies.sum(axis=1, keepdims=True) / 2
    guides = np.hstack([pooled, alone]) if alone[1, 0] > 0 else pooled
    centres = chart.peak(guides)
    widths = chart.curvature(guides, centres) ** -0.5
    return np.ravel(centres[:, None] + widths[:, None] * _LADDER)


def _sketch(tilts: Tilts, chart: Chart, places: Array) -> Array:
    """For each place: it, the rough log posterior, the crossing, the least SD of a discount."""
    features = chart.features(places)
    if tilts.factors.constants is None:
        saddle = LineSaddle.find(tilts, chart, places)
        logs, crossings, variances = saddle.log_densities(), saddle.crossings, saddle.tilted[2]
    else:
        found = unnormalized(tilts, features)
        logs, crossings, variances = found.logs, places, found.terms.moments[2]
    logs = logs + tilts.factors.current @ features
    return np.array([places, logs, crossings, np.abs(variances).min(axis=0) ** 0.5])


def _edges(low: float, high: float) -> Array:
    """Even near the peak, and ever wider in a long tail."""
    reach = np.arcsinh(np.array([low, high]) / 3) * 3 / _PANEL
    below, above = (np.linspace(0, end, max(round(abs(end)), 1) + 1) for end in reach)
    return np.asarray(3 * np.sinh(np.append(below[:0:-1], above) * _PANEL / 3))
