"""One axis of a grid that is fine around each of a few places, and ever coarser away from them.

    w(x) = sum_j weight_j asinh((x - centre_j) / width_j),

with nodes at even steps of w. The trapezoid rule's error is the Fourier transform of the masses at
the sampling frequency. That of interpolating them is the transform from half that frequency on.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Zoom
from powerprior.distributions.base import LEVELS
from powerprior.errors import ToleranceError

_FREQUENCY = 0.9 * math.pi
_MINOR = 0.55  # the weight of each zoom but the first


@attrs.frozen(slots=False)
class Side:
    """The multiples of `step` from `first` to `last`."""

    zooms: tuple[Zoom, ...]
    step: float
    first: int
    last: int

    @classmethod
    def spanning(cls, zooms: tuple[Zoom, ...], step: float, low: float, high: float) -> Side:
        first, last = cls(zooms, step, 0, 0).inward(np.array([low, high]))[0] / step
        if not last - first < 1e4:
            raise ToleranceError("the contour rule cannot find where the posterior ends")
        more = max(8 - math.ceil(last) + math.floor(first), 0) / 2
        return cls(zooms, step, math.floor(first - more), math.ceil(last + more))

    def finer(self, ratio: float) -> Side:
        return Side.spanning(self.zooms, self.step / ratio, *self.places[[0, -1]])

    def inward(self, places: Array) -> tuple[Array, Array]:
        """w, and its derivative."""
        w, pace = np.zeros((2, *places.shape))
        for weight, zoom in zip([1, _MINOR, _MINOR], self.zooms, strict=False):
            w += weight * zoom.inward(places)
            pace += weight / np.hypot(zoom.width, places - zoom.centre)
        return w, pace

    def outward(self, w: Array) -> Array:
        """The places at these w."""
        if len(self.zooms) == 1:
            return self.zooms[0].outward(w)
        table = np.sort([zoom.outward(np.arange(-400, 400) / 10) for zoom in self.zooms], axis=None)
        places = np.interp(w, self.inward(table)[0], table)
        for _ in range(3):
            found, pace = self.inward(places)
            places = places + (w - found) / pace
        return np.asarray(places)

    @property
    def w(self) -> Array:
        return np.arange(self.first, self.last + 1) * self.step

    @functools.cached_property
    def places(self) -> Array:
        return self.outward(self.w)

    @functools.cached_property
    def log_cells(self) -> Array:
        """The log of each node's weight."""
        return np.asarray(np.log(self.step / self.inward(self.places)[1]))

    def misses(self, masses: Array, quantiles: Array) -> Array:
        """The error of the probability below each, by the sinc interpolant (Stenger, 1981)."""
        gaps = (self.inward(quantiles)[0][:, None] - self.w) / self.step
        below = (0.5 + special.sici(math.pi * gaps)[0] / math.pi) @ masses
        roughness = abs(masses @ np.exp(1j * _FREQUENCY * np.arange(len(masses))))
        return np.asarray(2 * np.abs(below - LEVELS) + roughness / 20)
