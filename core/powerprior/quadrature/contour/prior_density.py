"""The power prior's density, with every discount integrated out.

One over the normalizer is an integral along a path u (see `charts`), and under that integral the
discounts separate. With m_k = M_k' / M_k, and exponents e_0 for the baseline and e_k for study k,

    p(theta) = integral of exp(t_0) prod_k M_k(t_k) (e_0 + sum_k m_k e_k) @ measure.

The trapezoid rule converges exponentially on it. A mean and an SD take two paths and a quadratic
factor (see `plane_saddle`). Without the normalizer only the product remains.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import EPSILON, Array
from powerprior.errors import ToleranceError
from powerprior.numerics.charts import combined
from powerprior.quadrature.contour.path_grid import Level
from powerprior.quadrature.contour.tilts import Saddle, Tilts
from powerprior.quadrature.interface import Factors

_MOST_TERMS = 4_000_000  # points times discounts, in one call
_BLOCK = 12_000  # the same at once, to stay in the processor's cache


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
    #: The factor in front: its slope in each discount, the multiple of a discount's square that it
    #: has for each unit of `Factors.squares`, and its mean. Then the rest of the term.
    loads: Array
    squares: Array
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
        """E[a_k | theta] for one parameter, with a row for each discount."""
        terms = self.terms
        _, means, variances = terms.moments
        parts = (terms.rests * (means * terms.factors + variances * terms.loads)).real
        return np.array([np.bincount(terms.owners, row, len(self.logs)) for row in parts])


def densities(saddle: Saddle, tolerance: float | Array) -> Densities:
    """The prior's density at each theta of `saddle`, to a relative `tolerance`."""
    grid, count = saddle.grid, saddle.gaps.shape[1]
    tolerances, log_guesses = np.broadcast_to(tolerance, count), saddle.log_densities()
    units = np.exp(saddle.log_heights - log_guesses)  # which bring each sum near 1
    parts, points, sizes = _first_terms(saddle, units, tolerances)
    level = grid.level(0, grid.bands[-1])
    values, depths = _values(parts), level.depths[points]
    owners = np.concatenate([part.owners for part in parts])
    sums, coarse, coarser = (2**k * np.bincount(owners, values * (depths >= k)) for k in range(3))
    # Finer steps go only as far as the terms count.
    shells = np.arange(1, sizes.shape[1] + 1)
    reaches = (shells * (sizes > tolerances[:, None] / 5)).max(axis=1, initial=1)
    left_out = np.vecdot(sizes, shells > reaches[:, None]) + sizes[:, -1]
    changes = np.abs(1 - coarse / sums)
    gains = _gains(changes, np.abs(1 - coarser / sums))
    most = budget(saddle.tilts.factors)
    born, number = [-depths], 0
    levels, active, spent = np.zeros(count, int), np.arange(count), 0
    while len(active := active[~(changes * gains < tolerances)[active]]):
        number += 1
        spent += (reaches[active] ** grid.axes).sum() * saddle.tilted.shape[1] * 2 ** (number - 1)
        if spent > most or not np.isfinite(sums).all():
            raise ToleranceError("the studies are too far apart for the contour rule")
        level = grid.level(number, int(reaches[active].max()))
        counts = level.shells.searchsorted(reaches[active])
        starts = counts.cumsum() - counts
        points = np.arange(counts.sum()) - starts.repeat(counts)
        more = _terms(saddle, units, active.repeat(counts), level, points)
        added = np.add.reduceat(_values(more), starts) / 2**number
        finer = sums[active] / 2 + added
        change = np.abs(1 - sums[active] / finer)
        gains[active] = _gains(change, changes[active])
        sums[active], changes[active], levels[active] = finer, change, number
        parts += more
        born.append(np.full(len(points), number))
    terms = Terms.joined(parts)
    weights = (0.5**levels / sums)[terms.owners]
    terms.rests[:] *= weights
    terms.bounds[:] *= weights
    is_latest = np.concatenate(born) == levels[terms.owners]
    terms.doubts[:] = np.where(is_latest, 1, -1) * gains[terms.owners]
    errors = changes * gains + (left_out + 50 * EPSILON * sizes.sum(axis=1)) / sums
    return Densities(log_guesses + np.log(sums), errors, terms)


def budget(factors: Factors) -> float:
    """Less where each term is dear, and where the product rule could do the work."""
    is_dear = not all(prior.is_uniform for prior in factors.priors)
    is_few = len(factors.priors) <= 3 and len(factors.baseline) == 2
    return _MOST_TERMS / (1 + 3 * is_dear) / (1 + 7 * is_few)


def _first_terms(
    saddle: Saddle, units: Array, tolerances: Array
) -> tuple[list[Terms], Array, Array]:
    """The first level's terms as far as each path lives, their points, and each shell's size."""
    bands = saddle.grid.bands
    level, alive = saddle.grid.level(0, bands[-1]), np.arange(len(units))
    parts, numbers, sizes = [], [], np.zeros((len(units), bands[-1]))
    for inner, outer in itertools.pairwise((0, *bands)):
        starts = level.shells.searchsorted(np.arange(inner, outer + 1))
        band = np.arange(starts[0], starts[-1])
        numbers.append(np.tile(band, len(alive)))
        more = _terms(saddle, units, alive.repeat(len(band)), level, numbers[-1])
        parts += more
        bounds = np.concatenate([part.bounds.max(axis=0) for part in more]).reshape(len(alive), -1)
        sizes[alive, inner:outer] = np.add.reduceat(bounds, starts[:-1] - starts[0], axis=1)
        if not len(alive := alive[sizes[alive, outer - 1] > tolerances[alive] / 5]):
            break
    return parts, np.concatenate(numbers), sizes


def _gains(change: Array, before: Array) -> Array:
    """The error over the last change. A level should square the error; this expects less."""
    return np.asarray(np.minimum(np.fmax(change / before, 5 * np.sqrt(change)), 1))


def _terms(saddle: Saddle, units: Array, owners: Array, level: Level, points: Array) -> list[Terms]:
    step = max(_BLOCK // saddle.tilted.shape[1], 500)
    blocks = (slice(start, start + step) for start in range(0, len(owners), step))
    return [_block(saddle, units, owners[at], level, points[at]) for at in blocks]


def _values(parts: list[Terms]) -> Array:
    return np.concatenate([(part.rests * part.factors).real for part in parts])


def _block(saddle: Saddle, units: Array, owners: Array, level: Level, points: Array) -> Terms:
    tilts, factors = saddle.tilts, saddle.tilts.factors
    moves, measure = saddle.path(owners, level.offsets.take(points, axis=1))
    powers = tilts.powers(saddle.gaps.take(owners, axis=1) - moves)
    log_units = saddle.tilted[0].take(owners, axis=1)
    moments = tilts.moments(powers, log_units)
    whole, loads = saddle.front(measure, moments)
    rests = moments[0].prod(axis=0) * np.exp(combined(-factors.baseline, moves))
    rests *= level.weights[points] * units[owners]
    sds = (np.abs(saddle.tilted[2]) ** 0.5 / 3).take(owners, axis=1)
    bounds = np.abs(moments[0]) * (1 + np.abs(combined(factors.studies, moves)) * sds)
    bounds = np.abs(rests * whole) / np.minimum(bounds, 1)
    # Far along the path a generating function can underflow, and its mean is then 0 / 0.
    if (lost := ~np.isfinite(bounds.sum(axis=0))).any():
        for each in moments, bounds, loads, whole, rests:
            each[..., lost] = 0
    squares = measure if measure.ndim == 1 else np.zeros(len(owners))
    doubts = np.zeros(len(owners))
    return Terms(owners, powers, moments, log_units, bounds, loads, squares, whole, rests, doubts)


def unnormalized(tilts: Tilts, features: Array) -> Densities:
    """The density where 1 / C(a) is left out, at thetas with these features."""
    factors, count = tilts.factors, features.shape[1]
    assert factors.constants is not None
    (logs, means, variances), powers = tilts.real(features), tilts.powers(features).astype(complex)
    ones, zeros, units = np.ones(count), np.zeros(count), np.ones(logs.shape)
    moments = np.array([units, means, variances])
    terms = Terms(
        np.arange(count), powers, moments, logs, units, 0 * powers, zeros, ones, ones, zeros
    )
    logs = factors.constants[0] + combined(factors.baseline, features) + logs.sum(axis=0)
    return Densities(logs, zeros, terms)
