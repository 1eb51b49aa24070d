"""One run of the table rule, at one resolution.

    g_K = f,   g_(k-1)(s) = integral of g_k(s + a x_k) p_k(a) da,   Z = g_0(0),

where x_k is study k's statistic and s is the weighted sum of those before it.

The backward pass tabulates the log of the integrand averaged over all the later discounts. That
makes the running sums (total weight, mean place) a Markov chain under the posterior. The forward
pass follows the chain, and after each study replaces its many states by a small grid with the same
moments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.quadrature.gauss import ROOT, Rule, lagrange_rule
from powerprior.quadrature.interface import Integral, Plane
from powerprior.quadrature.interpolation import Surface
from powerprior.quadrature.marginal import LogTilt

#: Takes total weights with shape (n,) and mean places with shape (n, m).
LogFuture = Callable[[Array, Array], Array]

_BLOCK = 30_000  # values worked on at once, to stay in the processor's cache
_TRACE, _TINY = 1e-9, 1e-250


class Resolution(NamedTuple):
    """The number of nodes along each axis."""

    table_totals: int
    table_places: int
    state_totals: int
    state_places: int
    discounts: int
    #: For the largest study, whose discount often has the most to resolve.
    last_discount: int


@attrs.frozen(eq=False)
class _States:
    """A measure on a grid of running sums. It interpolates, so a weight may be negative."""

    totals: Array
    places: Array
    weights: Array  # with shape (totals, places)


@attrs.frozen(eq=False)
class _Step:
    """One study, and the log of the integrand averaged over the studies after it."""

    weight: float
    place: float
    slope: float
    rule: Rule
    log_future: LogFuture

    def move(self, totals: Array, places: Array, a: Array) -> tuple[Array, Array]:
        """The sums after this study: totals (n * discounts,) and places (n * discounts, m)."""
        after = totals[:, None] + a * self.weight
        kept = (totals[:, None] / after).reshape(-1, 1)
        return after.ravel(), self.place + kept * (places - self.place)

    def log_values(self, totals: Array, places: Array, a: Array) -> Array:
        """With shape (totals, discounts, places)."""
        logs = np.empty((len(totals), len(a), len(places)))
        rows = max(1, _BLOCK // logs[0].size)
        for start in range(0, len(totals), rows):
            block = self.log_future(*self.move(totals[start : start + rows], places, a))
            logs[start : start + rows] = block.reshape(-1, *logs.shape[1:])
        return logs + self.slope * a[:, None] if self.slope else logs

    def log_terms(self, totals: Array, places: Array) -> Array:
        return np.asarray(self.log_values(totals, places, self.rule[0]) + self.rule[1][:, None])

    def log_average(self, totals: Array, places: Array) -> Array:
        return np.asarray(log_sum(self.log_terms(totals, places), axis=1))

    def log_tilt(self, states: _States, log_norms: Array, a: Array, complement: Array) -> Array:
        """The log of this discount's posterior density over its prior's."""
        if len(a) > 100:
            parts = np.array_split(a, len(a) // 100 + 1)
            return np.concatenate([self.log_tilt(states, log_norms, x, 1 - x) for x in parts])
        logs = self.log_values(states.totals, states.places, a)
        logs += (np.log(np.abs(states.weights) + 1e-300) - log_norms)[:, None, :]
        logs = logs.swapaxes(0, 1).reshape(len(a), -1)
        peak = logs.max(axis=1)
        sums = np.exp(logs - peak[:, None]) @ np.sign(states.weights).ravel()
        return np.asarray(peak + np.log(np.maximum(sums, 1e-30)))


def order_of(plane: Plane) -> Array:
    """Small studies go first: each table then has to resolve only the scale of the next study."""
    return np.lexsort((plane.places, plane.weights))


def keeps_last_step(plane: Plane) -> bool:
    """Whether one study so dominates that the final states lie along a curve, not on a grid."""
    return bool(plane.weights.max() > 0.3 * plane.weights.sum())


def run(plane: Plane, rules: list[Rule], sizes: Resolution) -> tuple[Integral, list[LogTilt]]:
    """The integral without marginals, and each discount's tilt. `rules` integrate the priors."""
    order = order_of(plane)
    steps = _backward(plane, order, rules, sizes)
    states, tilts = _States(np.zeros(1), plane.places[order[:1]], np.ones((1, 1))), {}
    log_value = float(steps[0].log_average(states.totals, states.places)[0, 0])
    for study, step in zip(order, steps, strict=True):
        terms = step.log_terms(states.totals, states.places)
        log_norms = log_sum(terms, axis=1)
        tilts[study] = functools.partial(step.log_tilt, states, log_norms)
        totals, places = step.move(states.totals, states.places, step.rule[0])
        masses = np.exp(terms - log_norms[:, None, :]) * states.weights[:, None, :]
        masses = masses.reshape(places.shape)
        if step is not steps[-1]:
            states = _compressed(
                totals, places, masses, states, (sizes.state_totals, sizes.state_places)
            )
        elif not keeps_last_step(plane):
            # No later study smooths what is computed from these states, so they need more nodes.
            shape = sizes.state_totals * 4 // 3, sizes.state_places * 2
            totals, places, masses = attrs.astuple(
                _compressed(totals, places, masses, states, shape)
            )
    totals, places = np.broadcast_arrays(totals[:, None], places)
    kept = np.abs(masses) > 1e-25
    nodes = plane.nodes(totals[kept], places[kept])
    return Integral(log_value, nodes, masses[kept] / masses.sum()), [
        tilts[k] for k in sorted(tilts)
    ]


def _backward(plane: Plane, order: Array, rules: list[Rule], sizes: Resolution) -> list[_Step]:
    weights, places = plane.weights[order], plane.places[order]
    reach = weights.cumsum(), np.minimum.accumulate(places), np.maximum.accumulate(places)
    steps: list[_Step] = []
    future: LogFuture = functools.partial(_on_rows, plane.log_value)
    for stage in reversed(range(len(order))):
        study = order[stage]
        slope = 0.0 if plane.slopes is None else plane.slopes[study]
        steps.append(_Step(weights[stage], places[stage], slope, rules[study], future))
        if stage:
            most, low, high = (bound[stage - 1] for bound in reach)
            shape = sizes.table_totals, sizes.table_places
            future = Surface.fit(steps[-1].log_average, most, low, high, shape)
    return steps[::-1]


def _compressed(
    totals: Array, places: Array, masses: Array, before: _States, shape: tuple[int, int]
) -> _States:
    """A grid of Gauss nodes on each axis, weighted to keep every mixed moment that it can."""
    # Net mass places the nodes: weights that cancel would spread them wider at every study.
    # A trace of the gross mass keeps every point within reach of the nodes.
    net_share = np.abs(before.weights.sum(axis=0)) / (np.abs(before.weights).sum(axis=0) + _TINY)
    guide = np.abs(masses) * (net_share + _TRACE) + _TINY
    new_places, by_place = lagrange_rule(places, masses, guide, shape[1])
    guide = np.abs(by_place.sum(axis=1)) + _TRACE * np.abs(by_place).sum(axis=1) + _TINY
    ones = np.ones((len(totals), 1))
    roots, by_total = lagrange_rule(totals[:, None] ** (1 / ROOT), ones, guide[:, None], shape[0])
    return _States(roots**ROOT, new_places, by_total.T @ by_place)


def _on_rows(log_value: Callable[[Array, Array], Array], totals: Array, places: Array) -> Array:
    return log_value(totals[:, None], places)
