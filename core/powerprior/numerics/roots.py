"""Quantiles of a distribution that has no formula for them.

Newton's method solves probit(F(x)) = probit(q), with the step

    dx = (probit(q) - z) phi(z) / p(x),   z = probit(F(x)).

Bisection guards it, and alone finds the quantiles of whole numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from powerprior.basics.arrays import EPSILON, Array
from powerprior.basics.axes import Axis

_NEWTON_STEPS = 40
_BISECTIONS = 66
# Newton's method squares the error, so a step from this close lands within about 1e-12.
_CLOSE = 2e-6


def continuous_quantiles(
    tail_and_density: Callable[[Array], tuple[Array, Array]],
    tail: Array,
    start: Array,
    support: tuple[float, float],
    *,
    upper: bool = False,
) -> Array:
    """Where the lower (or `upper`) tail probability equals `tail`, which is inside (0, 1).

    Newton's method on the probit of the tail, against the log or logit of a bounded variable:
    there most distributions are nearly straight. Bisection takes over when a step goes astray.
    """
    sign = -1.0 if upper else 1.0
    target = sign * special.ndtri(tail)
    low, high = np.full(start.shape, support[0]), np.full(start.shape, support[1])
    inside = (start > low) & (start < high)
    x = start if inside.all() else np.where(inside, start, _midpoint(low, high))
    settled = np.zeros(start.shape, bool)
    previous = None
    # A detour through either end would round a value near 0.
    axis = Axis(-math.inf, math.inf) if support[0] < 0 < support[1] else Axis(*support)
    for attempt in range(_NEWTON_STEPS + _BISECTIONS):
        probability, density = tail_and_density(x)
        score = sign * special.ndtri(probability)
        miss = target - score
        slope = np.exp(score * score / -2) / (density * math.sqrt(2 * math.pi))
        step = miss * slope
        if previous is not None:
            bend, trusted = _bend(x, miss, slope, *previous)
            if trusted.all() and ((x + step + bend > low) & (x + step + bend < high)).all():
                return np.asarray(x + (step + bend))
        previous = x, miss, slope
        moved = np.asarray(axis.inverse(axis.link(x) + step / axis.stretch(x)))
        close = (np.abs(miss) < _CLOSE) & np.isfinite(moved)
        if close.all():
            return moved
        low, high = np.where(miss > 0, x, low), np.where(miss > 0, high, x)
        usable = close | ((moved > low) & (moved < high) & (attempt < _NEWTON_STEPS))
        if not usable.all():
            middle = _midpoint(low, high)
            rounded = (np.abs(step) <= EPSILON * np.abs(x)) & (np.abs(miss) < 1)
            exhausted = (middle == low) | (middle == high)
            moved = np.where(usable, moved, np.where(rounded, x, np.where(exhausted, high, middle)))
            close |= ~usable & (rounded | exhausted)
        x = np.where(settled, x, moved)
        settled |= close
        if settled.all():
            break
    return x


def whole_number_quantiles(
    reached: Callable[[Array], Array], shape: tuple[int, ...], support: tuple[float, float]
) -> Array:
    """The smallest whole number in `support` at which `reached` holds."""
    low, high = np.full(shape, support[0] - 1), np.full(shape, min(support[1], 2.0**53))
    while (high - low > 1).any():
        # Square the reach while the bracket is wide: its far end is rarely near the answer.
        reach = np.minimum((high - low) // 2, (np.abs(low) + 2) ** 2)
        middle = np.where(reach > 0, low + reach, high)
        done = reached(middle)
        low, high = np.where(done | (reach == 0), low, middle), np.where(done, middle, high)
    return np.where(high < 2.0**53, high, np.inf)


def _bend(
    x: Array, miss: Array, slope: Array, last_x: Array, last_miss: Array, last_slope: Array
) -> tuple[Array, Array]:
    """What the cubic through the last two points adds to a Newton step, and whether to trust it.

    It usually saves the last of three evaluations.
    """
    span = last_miss - miss
    chord = (x - last_x) / span
    second, third = (slope - chord) / span, (slope + last_slope - 2 * chord) / (span * span)
    square = miss * miss
    # The cubic's own term bounds what it leaves out.
    doubt = square * (np.abs(third * span / slope) + np.abs(miss) + span**4)
    return square * (second + third * last_miss), doubt < 1e-10


def _midpoint(low: Array, high: Array) -> Array:
    """The float halfway between two in their order, so 64 bisections reach any float."""

    def rank(x: Array) -> Array:
        return np.asarray(np.where(x < 0, -1, 1) * np.asarray(np.abs(x)).view(np.int64))

    first, last = rank(low), rank(high)
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.asarray(np.sign(middle) * np.asarray(np.abs(middle)).view(np.float64))
