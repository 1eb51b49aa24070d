"""A first look at where the posterior lies, by the saddle-point approximation (Daniels, 1954)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Zoom
from powerprior.errors import ToleranceError
from powerprior.quadrature.contour.saddle import Tilts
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


def outline(tilts: Tilts, tolerance: float) -> Outline:
    """Panels that hold all but a negligible part of the posterior, and of its finite moments."""
    factors, chart = tilts.factors, tilts.factors.chart
    new, known = _first_places(factors), np.empty((4, 0))
    for _ in range(12):
        new = np.setdiff1d(new.clip(*chart.reach), known[0])
        if not len(new):
            break
        known = np.hstack([known, _sketch(tilts, new)])
        places, logs, crossings, least_sds = known = known[:, known[0].argsort()]
        best = int(logs.argmax())
        logs, near = logs - logs[best], slice(max(best - 1, 0), best + 2)
        centre, sd = places[best], np.trapezoid(np.exp(logs), places) / 2.5
        if not 0 < sd < math.inf:
            break
        moves = chart.axis.change(chart.origin, np.append(places, [centre, centre + sd]))
        distances = np.abs((moves[:-2] - moves[-2]) / (moves[-1] - moves[-2]))
        # A little mass counts for more in theta's moments, and in the SD of a small discount.
        pulls = factors.limits.count(None) * np.log1p(np.nan_to_num(distances, posinf=0))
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


def _first_places(factors: Factors) -> Array:
    """Agreement puts the posterior near the pooled data, and conflict near the current data."""
    chart = factors.chart
    alone = (factors.baseline + factors.current)[:, None] + chart.padding
    pooled = alone + factors.studies.sum(axis=1, keepdims=True) / 2
    guides = np.hstack([pooled, alone]) if alone[1, 0] > 0 else pooled
    centres = chart.peak(guides)
    widths = chart.curvature(guides, centres) ** -0.5
    return np.ravel(centres[:, None] + widths[:, None] * _LADDER)


def _sketch(tilts: Tilts, places: Array) -> Array:
    """For each place: it, the rough log posterior, the crossing, the least SD of a discount."""
    factors, features = tilts.factors, tilts.factors.chart.features(places)
    logs = factors.current @ features
    if factors.constants is not None:
        log_moments, _, variances = tilts.real(features)
        logs += factors.baseline @ features + log_moments.sum(axis=0)
        return np.array([places, logs, places, np.abs(variances).min(axis=0) ** 0.5])
    saddle = tilts.saddle(places)
    logs += saddle.log_heights + np.log(saddle.fronts * saddle.widths)
    return np.array([places, logs, saddle.crossings, saddle.tilted[1].min(axis=0)])


def _edges(low: float, high: float) -> Array:
    """Even near the peak, and ever wider in a long tail."""
    reach = np.arcsinh(np.array([low, high]) / 3) * 3 / _PANEL
    below, above = (np.linspace(0, end, max(round(abs(end)), 1) + 1) for end in reach)
    return np.asarray(3 * np.sinh(np.append(below[:0:-1], above) * _PANEL / 3))
