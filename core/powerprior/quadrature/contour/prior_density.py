"""The power prior's density, with every discount integrated out.

One over the normalizer is an integral along a path u (see `charts`), and under that integral the
discounts separate. With m_k = M_k' / M_k, and exponents e_0 for the baseline and e_k for study k,

    p(theta) = integral of exp(t_0) prod_k M_k(t_k) (e_0 + sum_k m_k e_k) @ measure.

The trapezoid rule converges exponentially on it, in a stretched height. The path's lower half is
the mirror image of its upper half. Without the normalizer only the product remains.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import EPSILON, Array
from powerprior.errors import ToleranceError
from powerprior.numerics.charts import combined
from powerprior.quadrature.contour.saddle import Saddle, Tilts

_STEP, _FIRST_POINTS, _MOST_POINTS = 0.3, 12, 28
_SCALE = 2.4  # in widths of the saddle, up to which the points are about evenly spaced
_STRETCH = 5.5  # beyond which they spread faster than exponentially
_MOST_TERMS = 3_000_000  # points times discounts, in one call


class Terms(NamedTuple):
    """Points of the paths, one to a column. Their values sum to 1 for each theta."""

    #: Which theta each point serves.
    owners: Array
    powers: Array
    #: Each discount's M over exp(`log_units`), its mean and its variance.
    moments: Array
    log_units: Array
    #: How large the term can be when one discount is held to a part of its range.
    bounds: Array
    #: What a unit of each discount adds to the factor, the factor, and the rest of the term.
    loads: Array
    factors: Array
    rests: Array
    #: What turns the terms into an estimate of their error.
    doubts: Array

    @classmethod
    def joined(cls, parts: list[Terms]) -> Terms:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


@attrs.frozen(eq=False)
class Densities:
    """The log density at some places, its error, and the terms that it is the sum of."""

    logs: Array
    errors: Array
    terms: Terms

    def discount_means(self) -> Array:
        """E[a_k | theta], with a row for each discount."""
        terms = self.terms
        _, means, variances = terms.moments
        parts = (terms.rests * (means * terms.factors + variances * terms.loads)).real
        return np.array([np.bincount(terms.owners, row, len(self.logs)) for row in parts])


def densities(
    tilts: Tilts, places: Array, tolerance: float, starts: Array | None = None
) -> Densities:
    """The prior's density of each place, to a relative `tolerance`."""
    if tilts.factors.constants is not None:
        return _unnormalized(tilts, places)
    saddle, count = tilts.saddle(places, starts), len(places)
    first, numbers = _first_terms(tilts, saddle, tolerance)
    first.rests[numbers == 0] /= 2
    values, sizes = np.zeros((2, count, _MOST_POINTS))
    values[first.owners, numbers] = (first.rests * first.factors).real
    sizes[first.owners, numbers] = first.bounds.max(axis=0)
    sums, coarse, coarser = (step * values[:, ::step].sum(axis=1) for step in (1, 2, 4))
    # Finer steps go only as far as the terms count.
    reaches = _MOST_POINTS - (sizes > tolerance / 5)[:, ::-1].argmax(axis=1)
    left_out = np.vecdot(sizes, np.arange(_MOST_POINTS) >= reaches[:, None])
    left_out += sizes[:, -1] + 50 * EPSILON * sizes.sum(axis=1)
    changes = np.abs(1 - coarse / sums)
    gains = _gains(changes, np.abs(1 - coarser / sums))
    parts, halvings = [(first, numbers % 2 - 1)], 0
    levels, active, spent = np.zeros(count, int), np.arange(count), 0
    while len(active := active[~(changes[active] * gains[active] < tolerance)]):
        points = reaches[active] << halvings
        spent += points.sum() * len(first.powers)
        if spent > _MOST_TERMS or not np.isfinite(sums).all():
            raise ToleranceError("the studies are too far apart for the contour rule")
        starts, halvings = points.cumsum() - points, halvings + 1
        heights = (2 * (np.arange(points.sum()) - starts.repeat(points)) + 1) * _STEP / 2**halvings
        more = _terms(tilts, saddle, active.repeat(points), heights)
        added = np.add.reduceat((more.rests * more.factors).real, starts) / 2**halvings
        finer = sums[active] / 2 + added
        change = np.abs(1 - sums[active] / finer)
        gains[active] = _gains(change, changes[active])
        sums[active], changes[active], levels[active] = finer, change, halvings
        parts.append((more, np.full(len(heights), halvings)))
    terms = Terms.joined([part for part, _ in parts])
    weights = (0.5**levels / sums)[terms.owners]
    terms.rests[:] *= weights
    terms.bounds[:] *= weights
    is_latest = np.concatenate([level for _, level in parts]) == levels[terms.owners]
    terms.doubts[:] = np.where(is_latest, 1, -1) * gains[terms.owners]
    logs = saddle.log_heights + np.log(2 * _STEP * _SCALE * saddle.widths * saddle.fronts * sums)
    return Densities(logs, changes * gains + left_out / sums, terms)


def _first_terms(tilts: Tilts, saddle: Saddle, tolerance: float) -> tuple[Terms, Array]:
    """Points one step apart, and their numbers. Paths that have not died away get more."""
    count = len(saddle.widths)
    owners, numbers = np.divmod(np.arange(count * _FIRST_POINTS), _FIRST_POINTS)
    near = _terms(tilts, saddle, owners, numbers * _STEP)
    last = near.bounds[:, _FIRST_POINTS - 1 :: _FIRST_POINTS].max(axis=0)
    if not len(alive := np.flatnonzero(last > tolerance / 5)):
        return near, numbers
    further = np.tile(np.arange(_FIRST_POINTS, _MOST_POINTS), len(alive))
    far = _terms(tilts, saddle, alive.repeat(_MOST_POINTS - _FIRST_POINTS), further * _STEP)
    return Terms.joined([near, far]), np.append(numbers, further)


def _gains(change: Array, before: Array) -> Array:
    """The error over the last change. A halving should square the error; this expects less."""
    return np.asarray(np.minimum(np.fmax(change / before, 5 * np.sqrt(change)), 1))


def _terms(tilts: Tilts, saddle: Saddle, owners: Array, heights: Array) -> Terms:
    factors, square = tilts.factors, (heights / _STRETCH) ** 2
    grown = np.exp(heights * (1 + square))
    v = (grown - 1 / grown) * (_SCALE / 2) * saddle.widths[owners]
    moves, measure = factors.chart.path(saddle.crossings[owners], v)
    powers = tilts.powers(saddle.gaps.take(owners, axis=1) - moves)
    log_units, sds = saddle.tilted.take(owners, axis=-1)
    moments = tilts.moments(powers, log_units)
    measure /= saddle.fronts[owners]
    measure *= (grown + 1 / grown) * (0.5 + 1.5 * square)
    loads = combined(factors.studies, measure)
    whole = combined(factors.baseline, measure) + (loads * moments[1]).sum(axis=0)
    rests = moments[0].prod(axis=0) * np.exp(combined(-factors.baseline, moves))
    bounds = np.abs(moments[0]) * (1 + np.abs(combined(factors.studies, moves)) * sds / 3)
    bounds = np.abs(rests * whole) / np.minimum(bounds, 1)
    # Far along the path a generating function can underflow, and its mean is then 0 / 0.
    if (lost := ~np.isfinite(bounds.sum(axis=0))).any():
        moments[..., lost], bounds[:, lost], whole[lost], rests[lost] = 0, 0, 0, 0
    doubts = np.zeros(len(owners))
    return Terms(owners, powers, moments, log_units, bounds, loads, whole, rests, doubts)


def _unnormalized(tilts: Tilts, places: Array) -> Densities:
    factors, (ones, zeros) = tilts.factors, np.full((len(places), 2), [1.0, 0.0]).T
    assert factors.constants is not None
    gaps = factors.chart.features(places)
    logs, means, variances = tilts.real(gaps)
    powers, units = tilts.powers(gaps).astype(complex), np.ones(logs.shape)
    moments, owners = np.array([units, means, variances]), np.arange(len(places))
    terms = Terms(owners, powers, moments, logs, units, 0 * powers, ones, ones, zeros)
    return Densities(
        factors.constants[0] + factors.baseline @ gaps + logs.sum(axis=0), zeros, terms
    )
