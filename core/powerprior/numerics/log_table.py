"""A dear function on the whole line, tabulated piece by piece as it is asked for.

The pieces are fixed beforehand, and each is resolved by itself, so no value depends on which were
asked for first. If the function is a log density, `share` gives its tails with their own digits.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import EPSILON, Array
from powerprior.errors import ToleranceError
from powerprior.numerics.chebyshev import basis
from powerprior.numerics.mesh import GAUSS, Mesh
from powerprior.numerics.panels import RULE
from powerprior.numerics.roots import continuous_quantiles

_BEYOND = np.array([1.0, 2, 3.5, 5.5, 8.5, 13, 20, 30, 45, 70, 110])
_LEAST = 3e-9  # a finer tolerance would chase the function's own noise
_UNDERFLOW = 760.0
_FALL = 7.0  # of the log across one panel of a tail
_MOST_PANELS = 24  # in one piece


@attrs.frozen(eq=False, slots=False)
class LogTable:
    """`function` gives a value, or a column of them, at each point."""

    function: Callable[[Array], Array]
    tolerance: float
    #: The pieces in the middle, and perhaps the values at their nodes.
    middle: Array
    known: Array | None = None
    #: Beyond these points the function is not asked, and the table keeps its last value.
    reach: tuple[float, float] = (-math.inf, math.inf)
    _pieces: dict[int, tuple[Mesh, Array] | None] = attrs.field(factory=dict, init=False)

    @functools.cached_property
    def _edges(self) -> Array:
        outer = np.append(self.middle[0] - _BEYOND, self.middle[-1] + _BEYOND)
        return np.union1d(self.middle, outer.clip(*self.reach))

    @property
    def error(self) -> float:
        """The largest in any value, beyond its rounding."""
        return 3 * max(self.tolerance, _LEAST)

    @property
    def ends(self) -> Array:
        return self._edges[[0, -1]]

    def _piece(self, index: int) -> tuple[Mesh, Array]:
        """Its panels, and their series."""

        def rough(mesh: Mesh, values: Array) -> Array:
            allowed = self.error + 200 * EPSILON * np.abs(values).max(axis=-1)
            return np.asarray((mesh.errors(values) > allowed).reshape(-1, len(mesh.halves)).any(0))

        if index not in self._pieces:
            mesh, row = Mesh(self._edges[index : index + 2], RULE), index - self._first
            start = (
                self.known[row] if self.known is not None and 0 <= row < len(self.known) else None
            )
            with np.errstate(all="ignore"), contextlib.suppress(ToleranceError):
                mesh, values = mesh.resolve(self.function, rough, start, _MOST_PANELS)
                if (np.abs(values) < 1e299).all() and len(mesh.halves) <= _MOST_PANELS:
                    self._pieces[index] = mesh, mesh.series(values)
        if (piece := self._pieces.setdefault(index, None)) is None:
            raise ToleranceError("the density cannot be tabulated so far into its tail")
        return piece

    @functools.cached_property
    def _first(self) -> int:
        return int(self._edges.searchsorted(self.middle[0]))

    @property
    def is_whole(self) -> bool:
        """Whether every piece can be had. Asking for one that cannot raises `ToleranceError`."""
        try:
            self._joined(range(len(self._edges) - 1))
        except ToleranceError:
            return False
        return True

    def edges_between(self, low: float, high: float) -> Array:
        """The edges of the table's panels between two points, and those points."""
        first, last = self._edges[1:-1].searchsorted([low, high]).tolist()
        return np.unique(
            np.r_[self._joined(range(first, last + 1))[0].edges, low, high].clip(low, high)
        )

    def _joined(self, indices: range) -> tuple[Mesh, Array]:
        meshes, series = zip(*map(self._piece, indices), strict=True)
        edges = np.concatenate([meshes[0].edges[:1], *(mesh.edges[1:] for mesh in meshes)])
        return Mesh(edges, RULE), np.concatenate(series, axis=-2)

    def __call__(self, points: Array) -> Array:
        ends = [points.min(), points.max()] if points.size else self.middle[[1, 1]]
        first, last = self._edges[1:-1].searchsorted(ends).tolist()
        mesh, series = self._joined(range(first, last + 1))
        panels, local = mesh.locate(points)
        return np.asarray(np.vecdot(series[..., panels, :], basis(local, series.shape[-1])))

    @functools.cached_property
    def _peak(self) -> float:
        return float(self(Mesh(self.middle, RULE).nodes).max())

    @functools.cached_property
    def _live(self) -> range:
        def is_live(index: int, end: int) -> bool:
            series = self._piece(index)[1][end]
            return bool(
                np.polynomial.chebyshev.chebval(-2 * end - 1, series) > self._peak - _UNDERFLOW
            )

        first, last = self._first, self._first + len(self.middle) - 2
        while first and is_live(first, 0):
            first -= 1
        while last < len(self._edges) - 2 and is_live(last, -1):
            last += 1
        return range(first, last + 1)

    @functools.cached_property
    def _tails(self) -> tuple[Mesh, Array, Array]:
        """Panels on which exp(function) is a polynomial, its share below and above, and itself."""
        peak = self._peak

        def rough(mesh: Mesh, logs: Array) -> Array:
            live = logs.max(axis=-1) > peak - _UNDERFLOW
            masses = np.exp(logs - logs.max(axis=-1, keepdims=True))
            return np.asarray(
                live & ((np.ptp(logs, axis=-1) > _FALL) | (mesh.errors(masses) > 1e-11))
            )

        mesh, logs = Mesh(self.extent, GAUSS).resolve(self, rough, most_panels=5000)
        values = np.exp(logs - peak)
        values /= mesh.integrals(values).sum()
        mirrored = Mesh(-mesh.edges[::-1], GAUSS).running_integral(values[::-1, ::-1])
        above = mirrored[::-1] * (-1.0) ** np.arange(mirrored.shape[-1])
        return mesh, np.array([mesh.running_integral(values), above]), mesh.series(values)

    @property
    def extent(self) -> Array:
        """The edges of the table's panels, as far as exp(function) does not underflow."""
        return self._joined(self._live)[0].edges

    def _tail_and_density(self, upper: bool, points: Array) -> tuple[Array, Array]:
        mesh, tails, densities = self._tails
        panels, local = mesh.locate(points)
        terms = basis(local, tails.shape[-1])
        shares = np.vecdot(tails[int(upper), panels], terms)
        return np.minimum(np.maximum(shares, 0), 1), np.vecdot(densities[panels], terms[..., :-1])

    def share(self, points: Array, upper: bool) -> Array:
        """The share of the integral of exp(function) below, or above, each point."""
        return self._tail_and_density(upper, points)[0]

    def quantiles(self, shares: Array, upper: bool) -> Array:
        """The inverse of `share`, for shares up to a half."""
        edges = self._tails[0].edges[:: -1 if upper else 1]
        scores = special.ndtri(np.maximum.accumulate(self.share(edges, upper)).clip(1e-320, 0.99))
        start = np.interp(special.ndtri(shares), scores, edges)
        tail = functools.partial(self._tail_and_density, upper)
        return continuous_quantiles(tail, shares, start, (-math.inf, math.inf), upper=upper)
