"""Where to evaluate a curve so that straight lines between the points are true to it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from powerprior.arrays import Array
from powerprior.distributions.base import Distribution

_ROUNDS = 30
_MOST_POINTS = 3000
_TOLERANCE = 0.002  # of the height of the axes


def trace(
    function: Callable[[Array], Array], seeds: Array, heights: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Points and values, from halving each gap between `seeds` until the curve is straight there.

    `heights(x, values)` gives the values as fractions of the height of the axes. The last axis of
    the values runs over the points. A feature with no seed in it can be missed.
    """
    x = np.unique(seeds)
    values, gaps = function(x), np.arange(len(x) - 1)
    for _ in range(_ROUNDS):
        middles = (x[gaps] + x[gaps + 1]) / 2
        x = np.insert(x, gaps + 1, middles)
        values = np.insert(values, gaps + 1, function(middles), axis=-1)
        added = gaps + 1 + np.arange(len(gaps))
        with np.errstate(all="ignore"):
            y = np.atleast_2d(heights(x, values)).clip(-0.5, 1.5)
        bent = (np.abs(y[:, added] - (y[:, added - 1] + y[:, added + 1]) / 2) > _TOLERANCE).any(0)
        gaps = np.union1d(added[bent] - 1, added[bent])
        if not 0 < len(gaps) < _MOST_POINTS - len(x):
            break
    return x, values


def log_peak(logs: Array, clear: Array) -> float:
    """The highest log density at a mode, or at a point that is `clear` of any pole."""
    mode = np.r_[False, (logs[1:-1] > logs[:-2] + 1e-9) & (logs[1:-1] >= logs[2:]), False]
    finite = np.isfinite(logs)
    chosen = logs[(mode | clear) & finite]
    return float(chosen.max() if chosen.size else logs[finite].min(initial=0.0))


def clear_of_poles(distribution: Distribution, width: float) -> Callable[[Array], Array]:
    """Tells the points that are not right beside an end at which the density is infinite."""
    ends = np.array(distribution.support())
    poles = ends[np.isposinf(distribution.logpdf(ends))]
    reach = min(0.02 * width, 0.1 * distribution.figures.spread) if poles.size else 0.0
    return lambda x: np.asarray((np.abs(x[:, None] - poles) >= reach).all(axis=1))
