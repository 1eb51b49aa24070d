"""The global maximum of a log evidence over discounts, each in [0, 1]."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from powerprior.basics.arrays import EPSILON, Array

Objective = Callable[[Array], Array]

# The evidence changes over at least a unit of log a, so a line's peaks all show on this grid.
_LINE = np.append(0, np.exp(np.r_[np.arange(-120, -30, 1.0), np.arange(-30, 0.1, 0.25)]))
_STARTS = 8
_STEP = 0.02  # in log a, for derivatives


def maximize(objective: Objective, size: int, *, on_chains: bool) -> tuple[Array, Array]:
    """The best point, and a step from it as large as its uncertainty.

    With a two-dimensional statistic and studies sorted by their means (`on_chains`), the search is
    exhaustive. The evidence has no stationary point in the statistic, since the posterior would
    have to equal the prior. So its maximum is on the edge of the reachable sums, where the studies
    at one end count in full, one counts in part, and the rest not at all.
    """
    if on_chains or size == 1:
        ranks = np.arange(size)
        lines = [(ranks < k, k) for k in range(size)]
        lines += [(ranks > k, k) for k in range(size) if size > 1]
        points = [_along(objective, full.astype(float), k) for full, k in lines]
        movable = [ranks == k for _, k in lines]
    else:
        points = [_climb(objective, start) for start in _starts(objective, size)]
        movable = [np.ones(size, bool)] * len(points)
    values = objective(np.array(points))
    close = np.flatnonzero(values >= values.max() - 1e-3)
    best = close[np.argsort(-values[close])][:_STARTS]
    polished = [polish(objective, points[i], movable[i]) for i in best]
    return polished[int(objective(np.array([point for point, _ in polished])).argmax())]


def _along(objective: Objective, point: Array, axis: int) -> Array:
    """The best point on the line through `point` along one axis."""

    def values_at(grid: Array) -> Array:
        points = point[None].repeat(len(grid), axis=0)
        points[:, axis] = grid
        return objective(points)

    grid, values = _LINE, values_at(_LINE)
    best = int(values.argmax())
    if values[0] >= values[best] - _noise(values[best]):
        best = 0
    elif best > 1:
        grid = np.geomspace(grid[best - 1], grid[min(best + 1, len(grid) - 1)], 129)
        best = int(values_at(grid).argmax())
    return np.where(np.arange(len(point)) == axis, grid[best], point)


def _starts(objective: Objective, size: int) -> Array:
    """The best of many corners and scattered points, at several overall scales."""
    rng = np.random.default_rng(0)
    corners = np.vstack(
        [np.ones(size), np.eye(size), rng.random((1000, size)) < rng.random((1000, 1))]
    )
    scattered = corners * rng.random(corners.shape) ** 4
    points = np.unique(np.vstack([corners, scattered]), axis=0)
    starts = []
    for scale, count in ((1, _STARTS), (1e-2, 2), (1e-4, 2), (1e-7, 1)):
        starts.append(scale * points[np.argsort(-objective(scale * points))[:count]])
    return np.vstack(starts)


def _climb(objective: Objective, point: Array) -> Array:
    """Alternate exact searches along each axis with Newton's method across them."""
    value = -np.inf
    for _ in range(30):
        for axis in range(len(point)):
            point = _along(objective, point, axis)
        point = polish(objective, point)[0]
        value, before = objective(point[None])[0], value
        if value <= before + max(1e-9, _noise(value)):
            break
    return point


def polish(objective: Objective, point: Array, movable: Array | bool = True) -> tuple[Array, Array]:
    """Newton's method in log a on the discounts that are not held at an end."""
    point, doubt = point.copy(), np.zeros(len(point))
    for _ in range(60):
        free = np.flatnonzero((point > 0) & movable)
        value, slope, slope_error = _slopes(objective, point, free)
        inside = (point[free] < 1) | (slope < 0)
        free, slope, slope_error = free[inside], slope[inside], slope_error[inside]
        doubt[:] = 0
        if not len(free):
            break
        # Absolute curvatures make every step an ascent, at a saddle too.
        curvatures, axes = np.linalg.eigh(_curvature(objective, point, free))
        inverse = (axes / np.maximum(np.abs(curvatures), _noise(value) / _STEP**2)) @ axes.T
        step, unsure = inverse @ slope, np.abs(inverse) @ slope_error
        doubt[free] = point[free] * np.minimum(unsure + np.abs(step), 1)
        if (np.abs(step) <= unsure).all():
            break
        # Straight lines in a, because a ridge of the evidence is one, and may end at a = 0.
        lengths = 2.0 ** np.r_[0, np.arange(-12, 6)] / max(1, np.abs(step).max())
        trials = point[None].repeat(len(lengths), axis=0)
        trials[:, free] = (point[free] * (1 + lengths[:, None] * step)).clip(0, 1)
        values = objective(trials)
        best = int(np.argmax(values >= values.max() - _noise(value)))
        if values[best] < value - _noise(value):
            break
        point = trials[best]
    return point, doubt


def _slopes(objective: Objective, point: Array, free: Array) -> tuple[float, Array, Array]:
    """The value, and the slopes in log a with their errors, by Richardson extrapolation."""
    moves = _STEP * np.array([1, 2, 4, -1, -2, -4])[:, None, None] * np.eye(len(point))[free]
    values = objective(np.vstack([point, (point * np.exp(moves)).reshape(-1, len(point))]))
    ahead, behind = values[1:].reshape(2, 3, len(free))
    central = (ahead - behind) / (2 * _STEP * np.array([[1], [2], [4]]))
    fine, coarse = (4 * central[:2] - central[1:]) / 3
    correction = (fine - coarse) / 15
    return values[0], fine + correction, np.abs(correction) / 30 + _noise(values[0]) / _STEP


def _curvature(objective: Objective, point: Array, free: Array) -> Array:
    unit = _STEP * np.eye(len(point))[free]
    plus, minus = unit[:, None] + unit, unit[:, None] - unit
    moves = np.array([plus, -plus, minus, -minus]).reshape(-1, len(point))
    values = objective(point * (1 + moves)).reshape(4, len(free), len(free))
    return np.asarray((values[0] + values[1] - values[2] - values[3]) / (4 * _STEP**2))


def _noise(value: float) -> float:
    """The rounding error of a log evidence of this size."""
    return 2e-13 + 4 * EPSILON * abs(value)
