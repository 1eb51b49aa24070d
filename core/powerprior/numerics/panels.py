"""Adaptive integration of exp(f) on an interval, by Chebyshev panels (Clenshaw-Curtis).

Each panel has a node at both ends, so a jump or a kink cannot hide between two panels. Every
other node forms a coarser rule, which gives a check at no further cost.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import EPSILON, Array
from powerprior.errors import ToleranceError

DEGREE = 32
MOST_PANELS = 600

_ORDERS = np.arange(DEGREE + 2)
_POINTS = -np.cos(np.pi * _ORDERS[:-1] / DEGREE)


def _chebyshev(points: Array, terms: int) -> Array:
    return np.asarray(np.cos(np.arccos(points)[..., None] * _ORDERS[:terms]))


def _matrices(points: Array) -> tuple[Array, Array]:
    """The maps from values at `points` to the series of the function and of its integral."""
    size = len(points)
    halved = np.r_[0.5, np.ones(size - 2), 0.5]
    to_series = _chebyshev(points, size) * np.outer(halved, halved) * 2 / (size - 1)
    padded = np.c_[2 * to_series[:, 0], to_series[:, 1:], np.zeros((size, 2))]
    integral = (padded[:, :-2] - padded[:, 2:]) / (2 * _ORDERS[1 : size + 1])
    return to_series, np.c_[-integral @ (-1.0) ** _ORDERS[1 : size + 1], integral]


_TO_SERIES, _TO_INTEGRAL = _matrices(_POINTS)
_TO_TAIL = np.ascontiguousarray(_TO_SERIES[:, -4:])
_TO_CUMULATIVE = _TO_INTEGRAL @ _chebyshev(_POINTS, DEGREE + 2).T
_WEIGHTS = _TO_INTEGRAL.sum(axis=1)
_COARSE_WEIGHTS = _matrices(_POINTS[::2])[1].sum(axis=1)
_TO_COARSE_ERROR = _WEIGHTS - np.kron(_COARSE_WEIGHTS, [1, 0])[:-1]


@attrs.frozen(eq=False, slots=False)
class Panels:
    """exp(f), normalized to a density. Arrays have one row for each panel, in order."""

    nodes: Array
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

        `values` are those of the function at `nodes_between(edges)`, if the caller has them.
        `coarse_tolerance` is for the rule on every other node.
        """
        nodes = nodes_between(edges)
        values = (log_function(nodes.ravel()) if values is None else values).reshape(nodes.shape)
        before = math.inf
        while True:
            peak = values.max()
            if not math.isfinite(peak):
                raise ToleranceError(f"cannot integrate a function whose log reaches {peak}")
            widths = nodes[:, -1] - nodes[:, 0]
            masses = np.exp(values - peak) * (widths[:, None] / 2)
            total = (masses @ _WEIGHTS).sum()
            masses /= total
            errors = np.abs(masses @ _TO_TAIL).sum(axis=1) / 8
            # Splitting cannot remove the rounding of f itself.
            noise = EPSILON * abs(peak) * masses.max(axis=1)
            rough = errors > np.maximum(tolerance, noise)
            rough |= np.abs(masses @ _TO_COARSE_ERROR) > np.maximum(coarse_tolerance, noise)
            # Nor that of a careless formula, which shows as a small error everywhere that stays.
            rough &= not (rough.sum() > 12 and 0.7 * before < errors.sum() < 1e-4)
            before = errors.sum()
            rough |= _may_hide_a_peak(values, peak)
            if not rough.any() or len(nodes) > MOST_PANELS or widths[rough].min() < 1e-13:
                return cls(nodes, values, masses, peak + math.log(total), float(errors.sum()))
            left, middle, right = nodes[rough, 0], nodes[rough, DEGREE // 2], nodes[rough, -1]
            added = _nodes(np.concatenate([left, middle]), np.concatenate([middle, right]))
            added_values = log_function(added.ravel()).reshape(added.shape)
            nodes = np.concatenate([nodes[~rough], added])
            order = nodes[:, 0].argsort()
            nodes, values = nodes[order], np.concatenate([values[~rough], added_values])[order]

    @functools.cached_property
    def weights(self) -> Array:
        """The weight of each node. They total 1."""
        return np.asarray(self.masses * _WEIGHTS)

    @property
    def coarse_weights(self) -> Array:
        """The weights of `nodes[:, ::2]`. Their total differs from 1 by that rule's error."""
        return np.asarray(self.masses[:, ::2] * _COARSE_WEIGHTS)

    @property
    def halved_edges(self) -> Array:
        return np.append(self.nodes[:, [0, DEGREE // 2]], self.nodes[-1, -1])

    @functools.cached_property
    def _mass_before(self) -> Array:
        totals = self.weights.sum(axis=1)
        return np.asarray(totals.cumsum() - totals)

    @property
    def cumulative(self) -> Array:
        """The share of the integral below each node."""
        return np.asarray(self.masses @ _TO_CUMULATIVE + self._mass_before[:, None])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The cumulative distribution and the density at `points`."""
        left, right = self.nodes[:, 0], self.nodes[:, -1]
        panel = left[1:].searchsorted(points, side="right")
        half = ((right - left) / 2)[panel]
        local = np.minimum(np.maximum((points - left[panel]) / half - 1, -1), 1)
        basis = _chebyshev(local, DEGREE + 2)
        below = np.vecdot((self.masses @ _TO_INTEGRAL)[panel], basis) + self._mass_before[panel]
        return below, np.vecdot((self.masses @ _TO_SERIES)[panel], basis[..., :-1]) / half


def nodes_between(edges: Array) -> Array:
    return _nodes(edges[:-1], edges[1:])


def _nodes(left: Array, right: Array) -> Array:
    return np.asarray(left[:, None] + (right - left)[:, None] * ((1 + _POINTS) / 2))


def _may_hide_a_peak(values: Array, peak: float) -> Array:
    """Panels where a sharp local maximum of f could rise, between nodes, high enough to count."""
    floored = np.maximum(values, peak - 1e12)
    steps = floored[:, 1:] - floored[:, :-1]
    rise, fall = steps[:, :-1], -steps[:, 1:]
    sharpness = (rise + fall) * (np.minimum(rise, fall) > 0)
    return np.asarray(((sharpness > 8) & (floored[:, 1:-1] + sharpness > peak - 30)).any(axis=1))
