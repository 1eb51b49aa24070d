"""Adaptive panels: many functions at once as polynomials, with their integrals and roots.

    f(x) = sum_k c_k T_k((x - middle) / half) on each panel.

A panel is halved until the last terms of its Chebyshev series are negligible (Pachón, Platte and
Trefethen, 2010). Every adaptive integral in the package is refined by `Mesh.resolve`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np
from numpy.polynomial import chebyshev, legendre

from powerprior.basics.arrays import Array
from powerprior.numerics.chebyshev import PanelRule, basis, times

_SIZE = 24
_MOST_ROUNDS = 44
#: These integrate the product of two resolved functions exactly.
GAUSS = PanelRule(legendre.leggauss(_SIZE)[0])
#: These include both ends, so that a kink cannot hide between two panels.
LOBATTO = PanelRule(chebyshev.chebpts2(_SIZE))

_DENSE = np.ascontiguousarray(basis(chebyshev.chebpts2(8 * _SIZE), _SIZE).T)
# How far each term can rise between two of those points.
_OVERSHOOT = (np.arange(_SIZE) * np.pi / (8 * _SIZE - 1)) ** 2 / 8


@attrs.frozen(eq=False, slots=False)
class Mesh:
    """Panels between `edges`. A function's values, or series, end in the axes (panel, node)."""

    edges: Array
    rule: PanelRule

    @functools.cached_property
    def halves(self) -> Array:
        return np.asarray((self.edges[1:] - self.edges[:-1]) / 2)

    @functools.cached_property
    def nodes(self) -> Array:
        return np.asarray(self.edges[:-1, None] + self.halves[:, None] * (1 + self.rule.points))

    @functools.cached_property
    def weights(self) -> Array:
        return np.asarray(self.halves[:, None] * self.rule.weights)

    def halved(self, panels: Array | slice = slice(None)) -> Mesh:
        """The mesh with these panels split in two."""
        middles = (self.edges[:-1] + self.halves)[panels]
        return Mesh(np.sort(np.concatenate([self.edges, middles])), self.rule)

    def resolve(
        self,
        function: Callable[[Array], Array],
        rough: Callable[[Mesh, Array], Array],
        values: Array | None = None,
        most_panels: int = 1000,
    ) -> tuple[Mesh, Array]:
        """Halve the panels that `rough` marks, until none is. `function` gets rising points."""
        mesh, panelled = self, self.rule.panelled
        values = panelled(function(mesh.nodes.ravel()) if values is None else values)
        for _ in range(_MOST_ROUNDS):
            split = rough(mesh, values)
            if split.any():
                split = split & (mesh.halves > 64 * np.spacing(np.abs(mesh.edges[:-1])))
            if not split.any() or len(split) > most_panels:
                break
            mesh, copies = mesh.halved(split), 1 + split
            fresh, values = split.repeat(copies), values.repeat(copies, axis=-2)
            values[..., fresh, :] = panelled(function(mesh.nodes[fresh].ravel()))
        return mesh, values

    def series(self, values: Array) -> Array:
        return times(values, self.rule.to_series)

    def errors(self, values: Array) -> Array:
        """How far each panel's polynomial may be from its function."""
        last = np.abs(times(values, self.rule.to_series[:, -2:]))
        return np.asarray(last[..., 0] + last[..., 1])

    def integrals(self, values: Array) -> Array:
        """Each panel's integral."""
        return np.asarray(times(values, self.rule.weights[:, None])[..., 0] * self.halves)

    def running_integral(self, values: Array) -> Array:
        """The series of the integral from the first edge."""
        series, totals = times(values, self.rule.to_integral), self.integrals(values)
        series *= self.halves[:, None]
        series[..., 0] += totals.cumsum(axis=-1) - totals
        return series

    def evaluate(self, series: Array, points: Array) -> Array:
        """Every row of `series` at rising `points`. Beyond the mesh it keeps its last value."""
        panels, local = self.locate(np.maximum.accumulate(points))
        terms = basis(local, series.shape[-1]).T
        values = np.empty((len(series), len(points)))
        stops = panels.searchsorted(np.arange(len(self.edges))).tolist()
        for panel in np.unique(panels).tolist():
            part = slice(stops[panel], stops[panel + 1])
            values[:, part] = times(series[:, panel], terms[:, part])
        return values

    def evaluate_each(self, series: Array, rows: Array, points: Array) -> Array:
        """The series of each of `rows` at its own point."""
        panels, local = self.locate(points)
        return np.asarray(np.vecdot(series[..., rows, panels, :], basis(local, _SIZE)))

    def may_vanish(self, series: Array, errors: Array) -> Array:
        """The panels on which a function within `errors` of the series could be 0."""
        sizes = np.abs(series)
        near = 2 * sizes[..., 0] <= sizes.sum(axis=-1) + errors
        dense, slack = times(series[near], _DENSE), sizes[near] @ _OVERSHOOT + errors[near]
        near[near] = (dense.min(axis=-1) <= slack) & (dense.max(axis=-1) >= -slack)
        return np.asarray(near)

    def roots(self, series: Array, errors: Array) -> tuple[Array, Array, Array]:
        """Every root of every row: its row, its place, and how far the nodes' `errors` move it."""
        rows, panels = np.nonzero(self.may_vanish(series, errors.max(axis=-1)))
        terms = series[rows, panels]
        # The roots are the eigenvalues of the colleague matrix (Good, 1961).
        matrices = np.tile(_COLLEAGUE, (len(terms), 1, 1))
        least = 1e-11 * np.abs(terms).max(axis=-1, keepdims=True) + 1e-300
        leading = np.copysign(np.maximum(np.abs(terms[:, -1:]), least), terms[:, -1:])
        matrices[:, -1] -= terms[:, :-1] / (2 * leading)
        found = np.linalg.eigvals(matrices)
        which, order = np.nonzero((np.abs(found.imag) < 1e-4) & (np.abs(found.real) < 1 + 1e-4))
        local = found.real[which, order]
        local, slopes = _newton(terms[which], local, local - 1e-4, local + 1e-4)
        rows, panels = rows[which], panels[which]
        after = self.rule.points[1:-1].searchsorted(local) + 1
        nearby = np.maximum(errors[rows, panels, after - 1], errors[rows, panels, after])
        moves = np.minimum(nearby / slopes, 2) * self.halves[panels]
        return rows, self.edges[panels] + self.halves[panels] * (1 + local), moves

    def crossings(self, values: Array) -> Array:
        """Where each row of `values`, a rising function, passes 0."""
        flat = values.reshape(len(values), -1)
        panels, after = np.divmod((flat < 0).sum(axis=1).clip(1, flat.shape[1] - 1), _SIZE)
        low, high = self.rule.points[np.maximum(after - 1, 0)], self.rule.points[after]
        terms = self.series(values[np.arange(len(values)), panels])
        local, _ = _newton(terms, (low + high) / 2, low, high)
        return np.asarray(self.edges[panels] + self.halves[panels] * (1 + local))

    def locate(self, points: Array) -> tuple[Array, Array]:
        """Each point's panel, and its place in [-1, 1] there."""
        panels = self.edges[1:-1].searchsorted(points)
        return panels, (points - self.edges[panels]) / self.halves[panels] - 1


_COLLEAGUE = (np.eye(_SIZE - 1, k=1) + np.eye(_SIZE - 1, k=-1)) / 2
_COLLEAGUE[0, 1] = 1


def _newton(terms: Array, local: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Each series' root from a close start within its bounds, and the size of its slope there."""
    terms = np.ascontiguousarray(terms.T)
    derivatives = chebyshev.chebder(terms)
    for _ in range(4):
        slopes = chebyshev.chebval(local, derivatives, tensor=False)
        slopes = np.copysign(np.maximum(np.abs(slopes), 1e-100), slopes)
        local = (local - chebyshev.chebval(local, terms, tensor=False) / slopes).clip(low, high)
    return local.clip(-1, 1), np.abs(slopes)
