"""Nested lattices for the trapezoid rule on half a line or half a plane, stretched as they go out.

The integrand's other half is its mirror image. Each level has twice the points of the one before.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array

_STRETCH = 5.5  # the radius beyond which points spread faster than exponentially


class Level(NamedTuple):
    """The points that a level adds, from the centre out."""

    #: The whole number of first steps from the centre, rounded down.
    shells: Array
    #: With a row for each axis, in widths of the saddle.
    offsets: Array
    weights: Array
    #: At the first level, how many coarser ones hold the point too: 0, 1 or 2.
    depths: Array


@attrs.frozen
class PathGrid:
    """Points are about evenly spaced up to `scale` widths of the saddle."""

    axes: int
    step: float
    scale: float
    #: The shells that every path gets at first, and further ones while it has not died away.
    bands: tuple[int, ...]

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def level(self, number: int, shells: int) -> Level:
        """The points in so many shells. Their weights are those that they have at the first."""
        spacing = 0.5 ** (number / self.axes)
        reach = int(shells / spacing)
        if self.axes == 1:
            whole = np.arange(reach + 1)[None]
            depths = (whole[0] % 2 == 0).astype(int) + (whole[0] % 4 == 0)
            points = whole * spacing
        else:
            whole = np.mgrid[-reach : reach + 1, : reach + 1].reshape(2, -1)
            whole = whole[:, (whole[1] > 0) | (whole[0] >= 0)]
            depths = (whole.sum(axis=0) % 2 == 0).astype(int) + (whole % 2 == 0).all(axis=0)
            # Every other level is the one before with the centre of each square.
            turn = np.array([[1, 1], [1, -1]]) * 0.5**0.5 if number % 2 else np.eye(2)
            points = turn @ whole * spacing
        radii = np.sqrt((points * points).sum(axis=0))
        chosen = np.flatnonzero((radii < shells - 1e-9) & ((depths == 0) | (number == 0)))
        chosen = chosen[radii[chosen].argsort(kind="stable")]
        radii = np.maximum(radii[chosen] * self.step, 1e-100)
        square = (radii / _STRETCH) ** 2
        ratios = self.scale * np.sinh(radii * (1 + square)) / radii
        weights = self.scale * np.cosh(radii * (1 + square)) * (1 + 3 * square)
        weights *= ratios ** (self.axes - 1) * self.step**self.axes * np.where(radii > 1e-100, 2, 1)
        offsets = points[:, chosen] * self.step * ratios
        return Level((radii / self.step + 1e-9).astype(int), offsets, weights, depths[chosen])
