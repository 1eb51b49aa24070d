"""The peaks of a log density, and the Gaussian that fits each: Laplace's approximation.

Newton's method works in the coordinates z of x = centre + root z, which each step whitens anew.
So it needs no scale from the caller, and finite differences are in units of the density's own SDs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from powerprior.basics.arrays import Array

_STEP = 0.1
_LENGTHS = np.array([1, 2, 4, 16, 0.5, 0.2, 0.03, 0.002])
_MOST_STEPS = 80
_SETTLED = 1e-3  # the squared length of Newton's step, in SDs
_NEGLIGIBLE = 25.0  # the log of a peak's mass, below the largest


class Expansion(NamedTuple):
    """A function's values at some centres, with its slopes and minus its curvatures in z."""

    values: Array
    slopes: Array
    precisions: Array

    @classmethod
    def flat(cls, roots: Array) -> Expansion:
        """That of 0."""
        return cls(*(np.zeros(roots.shape[:axes]) for axes in (1, 2, 3)))


class Expandable(Protocol):
    def __call__(self, points: Array) -> Array:
        """The log density at each row."""

    def expansion(self, centres: Array, roots: Array) -> Expansion: ...


class Peaks(NamedTuple):
    """One row for each peak. `roots` are lower triangles, whose squares are the covariances."""

    centres: Array
    roots: Array
    heights: Array
    settled: Array

    @property
    def log_masses(self) -> Array:
        return np.asarray(self.heights + np.log(np.diagonal(self.roots, 0, 1, 2)).sum(axis=1))

    def take(self, rows: Array | list[int]) -> Peaks:
        return Peaks(*(field[rows] for field in self))

    def squares(self, points: Array) -> Array:
        """Each point's squared distance from each peak, in its SDs, with a row for each peak."""
        scores = np.linalg.solve(self.roots, (points - self.centres[:, None]).mT)
        return np.asarray(np.square(scores).sum(axis=1))


@functools.cache
def _stencil(dimension: int) -> tuple[Array, Array, Array]:
    first, second = np.triu_indices(dimension, 1)
    unit = np.eye(dimension)
    return np.vstack([unit, unit[first] + unit[second]]), first, second


def by_differences(function: Callable[[Array], Array], centres: Array, roots: Array) -> Expansion:
    """The expansion from d * (d + 1) further values around each centre."""
    count, dimension = centres.shape
    (moves, first, second), values = _stencil(dimension), function(centres)
    # Far below the peak a value is so large that its rounding would swamp a short step.
    steps = np.clip(1e-5 * np.sqrt(np.abs(values)), _STEP, 1e12)[:, None]
    offsets = moves @ roots.mT * steps[..., None]
    points = centres[:, None] + np.stack([offsets, -offsets])
    ahead, behind = function(points.reshape(-1, dimension)).reshape(2, count, -1)
    bends = (2 * values[:, None] - ahead - behind) / steps**2
    precisions = bends[:, :dimension, None] * np.eye(dimension)
    crossed = (bends[:, dimension:] - bends[:, first] - bends[:, second]) / 2
    precisions[:, first, second] = precisions[:, second, first] = crossed
    return Expansion(values, (ahead - behind)[:, :dimension] / (2 * steps), precisions)


def lower_roots(roots: Array) -> Array:
    """Lower triangles with the same squares, and positive diagonals."""
    triangles = np.asarray(np.linalg.qr(roots.mT, mode="r")).mT
    return np.asarray(triangles * np.sign(np.diagonal(triangles, 0, -2, -1))[..., None, :])


def newton_steps(found: Expansion, roots: Array) -> tuple[Array, Array, Array]:
    """Uphill steps in z of new roots that whiten the curvature, those roots, and the curvatures."""
    curvatures, axes = np.linalg.eigh(found.precisions)
    whitening = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-3))[:, None]
    steps = np.vecdot(whitening.mT, found.slopes[:, None])
    # A saddle has no slope to leave it by.
    steps += np.copysign(curvatures < -0.01, steps)
    return steps, roots @ whitening, curvatures


def climb(density: Expandable, centres: Array, roots: Array) -> Peaks:
    """The peak above each start."""
    centres, roots = centres.copy(), roots.copy()
    heights, settled = np.full(len(centres), -np.inf), np.zeros(len(centres), bool)
    active = np.ones(len(centres), bool)
    for _ in range(_MOST_STEPS):
        if not len(rows := np.flatnonzero(active)):
            break
        found = density.expansion(centres[rows], roots[rows])
        heights[rows], active[rows] = found.values, found.values > -1e290
        bends = np.nan_to_num(np.abs(found.precisions).max(axis=2), nan=np.inf)
        is_wide = (bends > 1e6).any(axis=1) | ~np.isfinite(found.slopes).all(axis=1)
        if is_wide.any():  # the differences span too much to say where to go
            own = np.nan_to_num(np.abs(np.diagonal(found.precisions, 0, 1, 2)), nan=np.inf)
            roots[rows[is_wide]] *= np.clip(own[is_wide] ** -0.5, 0.01, 0.7)[:, None]
            rows, found = rows[~is_wide], Expansion(*(field[~is_wide] for field in found))
        steps, roots[rows], curvatures = newton_steps(found, roots[rows])
        moves, lengths = np.vecdot(roots[rows], steps[:, None]), np.vecdot(steps, steps)
        is_white = np.abs(np.log(np.maximum(curvatures, 1e-9))).max(axis=1) < 0.7
        near = lengths < np.where(is_white, 0.25, _SETTLED)
        centres[rows[near]] += moves[near]
        heights[rows[near]] += lengths[near] / 2
        done = rows[is_white & (lengths < _SETTLED)]
        if len(far := rows[~near]):
            trials = centres[far, None] + _LENGTHS[:, None] * moves[~near, None]
            values = density(trials.reshape(-1, trials.shape[-1])).reshape(len(far), -1)
            values = np.nan_to_num(values, nan=-np.inf)
            rises = values.max(axis=1) > heights[far]
            centres[far[rises]] = trials[rises, values.argmax(axis=1)[rises]]
            done = np.append(done, far[~rises & is_white[~near]])
        settled[done], active[done] = True, False
    return Peaks(centres, lower_roots(roots), heights, settled)


def distinct(peaks: Peaks) -> Peaks:
    """Those that differ and hold some of the mass, the heaviest first."""
    is_usable = peaks.settled & np.isfinite(peaks.log_masses)
    if not is_usable.any():
        return peaks.take([int(np.nan_to_num(peaks.heights, nan=-np.inf).argmax())])
    peaks = peaks.take(is_usable)
    masses, squares = peaks.log_masses, peaks.squares(peaks.centres)
    kept: list[int] = []
    for row in np.argsort(-masses):
        if masses[row] > masses.max() - _NEGLIGIBLE and (squares[kept, row] > 0.5).all():
            kept.append(int(row))
    return peaks.take(kept)
