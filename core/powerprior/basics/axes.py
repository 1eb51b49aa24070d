"""The coordinate that stretches a range over the whole line: a logit, a log or no change."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values


@attrs.frozen
class Axis:
    """log(x - low) - log(high - x), without the term of an infinite end. With neither it is x."""

    low: float
    high: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def is_plain(self) -> bool:
        return self.low == -math.inf and self.high == math.inf

    def link(self, value: Values) -> Values:
        """The coordinate of a value in the range."""
        low, high = self.low, self.high
        if low == -math.inf:
            return np.positive(value) if high == math.inf else -np.log(high - value)
        above = value - low if low else value
        if high == math.inf:
            return np.log(above)
        return special.logit(above if high - low == 1 else above / (high - low))

    def place(self, value: Values) -> Array:
        """The coordinate of any value. It is infinite at the ends of the range and beyond them."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.link(np.minimum(np.maximum(value, self.low), self.high)))

    def inverse(self, place: Values) -> Values:
        """The value at a coordinate."""
        low, high = self.low, self.high
        if low == -math.inf:
            return np.positive(place) if high == math.inf else high - np.exp(-place)
        above = np.exp(place) if high == math.inf else _expit(place)
        above = above if high - low in (1, math.inf) else (high - low) * above
        return low + above if low else above

    def stretch(self, value: Values) -> Values:
        """The change in the value for a unit of the coordinate. It broadcasts with `value`."""
        low, high = self.low, self.high
        if low == -math.inf:
            return 1.0 if high == math.inf else high - value
        above = np.subtract(value, low) if low else np.positive(value)
        if high == math.inf:
            return above
        return above * (high - value if high - low == 1 else (high - value) / (high - low))

    def log_stretch(self, place: Values) -> Values:
        """Log of `stretch` at a coordinate, with its digits where the value has rounded."""
        if math.isfinite(span := self.high - self.low):
            return math.log(span) + special.log_expit(place) + special.log_expit(-place)
        return place * (math.isfinite(self.low) - math.isfinite(self.high))

    def change(self, value: float, steps: Array) -> Array:
        """How far a value moves when its coordinate does, with the digits of a small move."""
        if self.is_plain:
            return steps
        moved = self.inverse(self.link(value) + steps) - value
        sign = 1 if math.isfinite(self.low) else -1
        grown = np.expm1(sign * steps.clip(-1, 1))
        share = (value - self.low) / (self.high - self.low) if sign > 0 else 0
        near = sign * self.stretch(value) * grown / (1 + share * grown)
        return np.asarray(np.where(np.abs(steps) < 1, near, moved))

    def reach(self) -> Array:
        """The coordinates between which floats still tell a value from the range's ends."""
        ends = np.clip(self.ends, -1e140, 1e140)
        return self.place(ends + np.maximum(np.abs(ends) * 1e-13, 1e-250) * [1, -1])


class Zoom(NamedTuple):
    """u = centre + width * sinh(w): even steps near the centre, and geometric ones far out."""

    centre: float
    width: float

    def inward(self, u: Values) -> Array:
        return np.asarray(np.arcsinh((u - self.centre) / self.width))

    def outward(self, w: Values) -> Array:
        return np.asarray(self.centre + self.width * np.sinh(w))

    def log_slope(self, w: Values) -> Array:
        return np.asarray(np.log(self.width * np.cosh(w)))

    def stretched(self, log_density: Callable[[Array], Array], w: Array) -> Array:
        """The log density of w, from that of u."""
        return np.asarray(np.maximum(log_density(self.outward(w)) + self.log_slope(w), -1e300))


def _expit(logit: Values) -> Values:
    if (
        getattr(logit, "size", 1) < 1000
    ):  # SciPy's is the quicker to start, and the slower on long arrays
        return special.expit(logit)
    return np.exp(np.minimum(logit, 0)) / (1 + np.exp(-np.abs(logit)))
