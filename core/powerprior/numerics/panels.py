"""The integral of exp(f) on an interval, by adaptive Clenshaw-Curtis (1960) panels.

    log Z = peak + log(sum over panels of half sum_i w_i exp(f(x_i) - peak)).

Each panel has a node at both ends, so a jump or a kink cannot hide between two panels. Every
other node forms a coarser rule, which gives a check at no further cost.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from powerprior.basics.arrays import EPSILON, Array
from powerprior.errors import ToleranceError
from powerprior.numerics.chebyshev import PanelRule, basis
from powerprior.numerics.mesh import Mesh
from powerprior.numerics.roots import continuous_quantiles

MOST_PANELS = 600
RULE = PanelRule(chebyshev.chebpts2(33))

_TO_TAIL = np.ascontiguousarray(RULE.to_series[:, -4:])
_TO_CUMULATIVE = RULE.to_integral @ basis(RULE.points, 34).T
_COARSE_WEIGHTS = PanelRule(RULE.points[::2]).weights
_TO_COARSE_ERROR = RULE.weights - np.kron(_COARSE_WEIGHTS, [1, 0])[:-1]


@attrs.frozen(eq=False, slots=False)
class Panels:
    """exp(f), normalized to a density. Arrays have one row for each panel, in order."""

    mesh: Mesh
    log_values: Array
    masses: Array  # the density times the panel's half width
    log_total: float
    error: float  # of the cumulative distribution, anywhere

    @classmethod
    def fit(
        cls,
        log_function: Callable[[Array], Array],
        edges: Array,
        tolerance: float,
        values: Array | None = None,
        coarse_tolerance: float = math.inf,
    ) -> Panels:
        """Split the panels between `edges` until the relative error is within `tolerance`.

        `values` are those of the function at the nodes of `Mesh(edges, RULE)`, if they are known.
        `coarse_tolerance` is for the rule on every other node.
        """
        rounds: list[Panels] = []

        def rough(mesh: Mesh, values: Array) -> Array:
            peak = values.max()
            if not math.isfinite(peak):
                raise ToleranceError(f"cannot integrate a function whose log reaches {peak}")
            masses = np.exp(values - peak) * mesh.halves[:, None]
            total = (masses @ RULE.weights).sum()
            masses /= total
            errors = np.abs(masses @ _TO_TAIL).sum(axis=1) / 8
            before, error = rounds[-1].error if rounds else math.inf, float(errors.sum())
            rounds[:] = [cls(mesh, values, masses, peak + math.log(total), error)]
            # Splitting cannot remove the rounding of f itself.
            noise = EPSILON * abs(peak) * masses.max(axis=1)
            marked = errors > np.maximum(tolerance, noise)
            marked |= np.abs(masses @ _TO_COARSE_ERROR) > np.maximum(coarse_tolerance, noise)
            # Nor that of a careless formula, which shows as a small error everywhere that stays.
            marked &= not (0.7 * before < error < 1e-4 and marked.sum() > 12)
            return np.asarray(marked | _may_hide_a_peak(values, peak))

        Mesh(edges, RULE).resolve(log_function, rough, values, MOST_PANELS)
        return rounds[-1]

    @property
    def nodes(self) -> Array:
        return self.mesh.nodes

    @functools.cached_property
    def weights(self) -> Array:
        """The weight of each node. They total 1."""
        return np.asarray(self.masses * RULE.weights)

    @property
    def coarse_weights(self) -> Array:
        """The weights of `nodes[:, ::2]`. Their total differs from 1 by that rule's error."""
        return np.asarray(self.masses[:, ::2] * _COARSE_WEIGHTS)

    @functools.cached_property
    def _mass_before(self) -> Array:
        totals = self.weights.sum(axis=1)
        return np.asarray(totals.cumsum() - totals)

    @functools.cached_property
    def _cumulative(self) -> Array:
        """The share of the integral below each node, in one row."""
        below = self.masses @ _TO_CUMULATIVE + self._mass_before[:, None]
        return np.maximum.accumulate(below.ravel())

    def sensitivities(self, values: Array, levels: Array) -> Array:
        """How fast each quantile of `values`, given at the nodes, moves with its level."""
        below, flat = self._cumulative, values.ravel()
        after = below.searchsorted(levels)
        return np.asarray((flat[after] - flat[after - 1]) / (below[after] - below[after - 1]))

    def quantiles(self, shares: Array) -> Array:
        """The points below which these shares of the integral lie."""

        def evaluate(points: Array) -> tuple[Array, Array]:
            below, density = self.evaluate(points)
            return np.minimum(np.maximum(below, 0), 1), density

        scores = special.ndtri(np.minimum(np.maximum(self._cumulative, 1e-300), 1 - 1e-16))
        start = np.interp(special.ndtri(shares), scores, self.nodes.ravel())
        return continuous_quantiles(evaluate, shares, start, (-np.inf, np.inf))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The cumulative distribution and the density at `points`."""
        panel, local = self.mesh.locate(points)
        terms = basis(local, len(RULE.points) + 1)
        below = np.vecdot((self.masses @ RULE.to_integral)[panel], terms) + self._mass_before[panel]
        density = np.vecdot((self.masses @ RULE.to_series)[panel], terms[..., :-1])
        return below, density / self.mesh.halves[panel]


def _may_hide_a_peak(values: Array, peak: float) -> Array:
    """Panels where a sharp local maximum of f could rise, between nodes, high enough to count."""
    floored = np.maximum(values, peak - 1e12)
    steps = floored[:, 1:] - floored[:, :-1]
    rise, fall = steps[:, :-1], -steps[:, 1:]
    sharpness = (rise + fall) * (np.minimum(rise, fall) > 0)
    return np.asarray(((sharpness > 8) & (floored[:, 1:-1] + sharpness > peak - 30)).any(axis=1))
