"""Where to evaluate a curve so that straight lines between the points are true to it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture

_COMPONENTS = 4096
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
    values, gaps = function(x), np.column_stack([np.arange(len(x) - 1), np.arange(1, len(x))])
    straight = np.empty((0, 3), int)  # each row holds the places of a left, middle and right point
    for _ in range(_ROUNDS):
        middles = x[gaps].mean(axis=1)
        spans = np.r_[straight, np.insert(gaps, 1, len(x) + np.arange(len(gaps)), axis=1)]
        x, values = np.r_[x, middles], np.concatenate([values, function(middles)], axis=-1)
        order = x.argsort()
        # New points can change the scale, so spans that passed before are judged again.
        with np.errstate(all="ignore"):
            y = np.atleast_2d(heights(x[order], values[..., order]))[:, order.argsort()]
        bent = (np.abs(y.clip(-0.5, 1.5)[:, spans] @ [0.5, -1, 0.5]) > _TOLERANCE).any(axis=0)
        straight, gaps = spans[~bent], np.r_[spans[bent, :2], spans[bent, 1:]]
        if not 0 < len(gaps) < _MOST_POINTS - len(x):
            break
    return x[order], values[..., order]


def thinned(distribution: Distribution) -> Distribution:
    """A huge sampled mixture, cut to as many components as a drawing can tell apart."""
    if not isinstance(distribution, Mixture):
        return distribution
    weights = distribution.weights
    if len(weights) < 2 * _COMPONENTS or weights.min() < 0:
        return distribution
    return distribution.thinned(_COMPONENTS)


def log_peak(x: Array, logs: Array, clear: Array) -> float:
    """The log of the height to show: that of the highest mode, or point `clear` of any pole.

    A thin spike that would flatten a quarter of the probability is left to run off the top.
    """
    mode = np.r_[False, (logs[1:-1] > logs[:-2] + 1e-9) & (logs[1:-1] >= logs[2:]), False]
    finite = np.isfinite(logs)
    chosen = (mode | clear) & finite
    if not chosen.any():
        return float(logs[finite].min(initial=0.0))
    widths, logs = np.gradient(x)[chosen], logs[chosen]
    top, rising = logs.max(), np.argsort(logs)
    masses = (widths * np.exp(logs - top))[rising].cumsum()
    low = logs[rising][masses.searchsorted(masses[-1] / 4)]
    is_thin = widths[logs > top - 1].sum() < 0.01 * np.ptp(x)
    if is_thin and top > low + 2.5:
        return float(logs[(logs < low + 1.5) & mode[chosen]].max(initial=low + 0.5))
    return float(top)


def clear_of_poles(distribution: Distribution, width: float) -> Callable[[Array], Array]:
    """Tells the points that are not right beside an end at which the density is infinite."""
    ends = np.array(distribution.support())
    poles = ends[np.isposinf(distribution.logpdf(ends))]
    reach = min(0.02 * width, 0.1 * distribution.figures.spread) if poles.size else 0.0
    return lambda x: np.asarray((np.abs(x[:, None] - poles) >= reach).all(axis=1))
