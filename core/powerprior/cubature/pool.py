"""The distribution of a function of the parameters, under a weighted sum of clouds.

    E h = E_q h + sum_i s_i (f(x_i) / (Z q(x_i)) - 1) h(x_i).

The first term needs no value of f, so it takes many more points, or a grid if h is a function of
the first coordinate. The second is small.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Axis
from powerprior.cubature.cloud import POOR, Cloud
from powerprior.cubature.points import normal_points
from powerprior.distributions.smoothed import Bins, Smoothed, smoothed
from powerprior.numerics.replicates import REPLICATES

_GRID = np.linspace(-7.5, 7.5, 1001)
_GRID_WEIGHTS = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
_BASE = 2_000_003  # keeps the first term's points apart from the second's


class Mixing(NamedTuple):
    """A row of the clouds' weights for each replicate, and then for any rival estimates."""

    weights: Array
    #: Gaussians in one coordinate, with such rows of their own, that mend the weights' error.
    means: Array = np.zeros(0)
    sds: Array = np.zeros(0)
    shares: Array = np.zeros((1, 0))

    def mending(self, bins: Bins) -> Array:
        places, widths = bins.origin + bins.zoom.outward(bins.centres), bins.widths
        total = np.zeros((len(self.weights), len(places)))
        for part in np.array_split(np.arange(len(self.means)), len(self.means) // 16 + 1):
            scores = (places - self.means[part, None]) / self.sds[part, None]
            total += self.shares[:, part] / self.sds[part] @ np.exp(-np.minimum(scores**2, 80) / 2)
        return np.asarray(total * widths / math.sqrt(2 * math.pi))


def merged_gaussians(means: Array, sds: Array, weights: Array, cell: float) -> tuple[Array, ...]:
    """Those within about `cell` SDs of each other as one, with each column of weights summed."""
    bands, weight = np.round(np.log(sds) / cell * 6), weights.mean(axis=1) + 1e-300
    cells = bands + 1j * np.round((means - means[0]) / np.exp(bands * cell / 6) / cell)
    places = np.unique(cells, return_inverse=True)[1]
    share = weight / np.bincount(places, weight)[places]
    centres = np.bincount(places, share * means)
    variances = np.bincount(places, share * (sds**2 + (means - centres[places]) ** 2))
    return centres, np.sqrt(variances), np.array([np.bincount(places, each) for each in weights.T])


@attrs.frozen(eq=False)
class Pools:
    clouds: tuple[Cloud, ...]
    #: Takes the coordinate that a function leans on most.
    weigh: Callable[[int], Mixing]
    aim: float
    _mixings: dict[int, Mixing] = attrs.field(factory=dict, init=False)
    _bases: dict[int, list[tuple[Array, Array]]] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, clouds: Sequence[Cloud], weights: Array, aim: float) -> Pools:
        """With the same weights for every function."""
        return cls(tuple(clouds), functools.partial(_always, weights), aim)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pools, (self.clouds, self.weigh, self.aim)

    def mixing(self, column: int) -> Mixing:
        if column not in self._mixings:
            self._mixings[column] = self.weigh(column)
        return self._mixings[column]

    @property
    def shares(self) -> Array:
        """About how much each cloud counts."""
        sizes = np.abs(self.mixing(0).weights[0])
        return np.asarray(sizes / sizes.sum())

    def distribution(
        self, place: Callable[[Array], Array] | int, axis: Axis, count: int
    ) -> Smoothed:
        """`place` gives the function on its axis at rows of points, or is one of their columns.

        `count` is the first term's points in each replicate. It is 0 for the grid.
        """
        mixing = self.mixing(place if isinstance(place, int) else 0)
        parts = []
        for (index, own, masses), (points, weights) in zip(
            self._patches(), self._base(count), strict=True
        ):
            patch, shares = self.clouds[index].patches[own], masses.sum(axis=1, keepdims=True)
            base, seen, standing = _on(place, points), _on(place, patch.points), patch.weights
            if patch.misfit > POOR:
                taper = _taper(seen, masses)
                weights, standing = weights * taper(base), standing * taper(seen)
            parts.append((index, base, weights, shares))
            parts.append((index, seen, masses - shares * standing, np.ones((1, 1))))
        sizes = np.abs(mixing.weights[0])
        bins = Bins.around(
            np.concatenate([places[0] for _, places, _, _ in parts]),
            np.concatenate([sizes[k] * masses[0] * shares[0] for k, _, masses, shares in parts]),
        )
        rows = mixing.mending(bins) * isinstance(place, int)
        for index, places, masses, shares in parts:
            tallies, weights = bins.tally(places, masses) * shares, mixing.weights[:, index, None]
            rows[:REPLICATES] += weights[:REPLICATES] * tallies
            rows[REPLICATES:] += weights[REPLICATES:] * tallies.mean(axis=0)
        return smoothed(axis, bins, rows[:REPLICATES], rows[REPLICATES:], self.aim)

    def _patches(self) -> Iterator[tuple[int, int, Array]]:
        for index, cloud in enumerate(self.clouds):
            for own, masses in enumerate(cloud.masses):
                yield index, own, masses

    def _base(self, count: int) -> list[tuple[Array, Array]]:
        """Each patch's points and weights for the first term. All functions share them."""
        if count not in self._bases:
            found, sizes = [], self.shares
            for run, (index, own, masses) in enumerate(self._patches()):
                cloud = self.clouds[index]
                transport = cloud.patches[own].transport
                if not count:
                    found.append((transport.first(_GRID[:, None])[0][None], _GRID_WEIGHTS[None]))
                    continue
                wanted = max(count * sizes[index] * masses[0].sum(), 32)
                size, seed = 2 ** round(math.log2(wanted)), cloud.seed + _BASE
                z, weights = normal_points(len(transport.centre), size, seed, run)
                found.append((transport(z.reshape(-1, z.shape[-1]))[0].reshape(z.shape), weights))
            self._bases[count] = found
        return self._bases[count]


def _always(weights: Array, column: int) -> Mixing:
    return Mixing(weights)


def _taper(places: Array, masses: Array) -> Callable[[Array], Array]:
    """A factor for q in both terms. It fades where f has no mass, since q there is only noise."""
    order = np.argsort(places, axis=None)
    below = masses.ravel()[order].cumsum()
    levels = np.array([0.002, 0.5, 0.998]) * below[-1]
    low, middle, high = places.ravel()[order[below.searchsorted(levels)]]

    def taper(at: Array) -> Array:
        reach = np.where(at < middle, middle - low, high - middle) * 1.3 + 1e-300
        return np.asarray(1 / (1 + (np.minimum(np.abs(at - middle), 1e9 * reach) / reach) ** 8))

    return taper


def _on(place: Callable[[Array], Array] | int, points: Array) -> Array:
    if isinstance(place, int):
        return points[..., place]
    with np.errstate(all="ignore"):
        places = place(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return np.nan_to_num(places, posinf=1e300, neginf=-1e300)
