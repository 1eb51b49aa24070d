"""The default rule for many studies whose weighted statistic has two dimensions.

The integrand then depends only on the running sums (total weight, mean place), so the studies can
be integrated out one at a time, at a cost linear in their number.

The backward pass tabulates the log of the integrand averaged over all the later discounts. That
makes the running sums a Markov chain under the posterior. The forward pass follows the chain, and
after each study replaces its many states by a small grid with the same moments.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from powerprior.arrays import Array, log_sum
from powerprior.errors import InputError
from powerprior.quadrature.chebyshev import Curve, Surface
from powerprior.quadrature.gauss import ROOT, discount_rule, lagrange_rule
from powerprior.quadrature.interface import Integral, Integrand, Plane, Quadrature, refine
from powerprior.quadrature.marginal import Discount, LogTilt, no_tilt

#: Takes total weights with shape (n,) and mean places with shape (n, m).
LogFuture = Callable[[Array, Array], Array]
Rule = tuple[Array, Array]

OPT = dict(
    order=1, last=0.3, tu=1.6, tv=0.9, fu=0.8, fv=1.2, a=0.85, first=12, work=3e8, growth=1.35
)


@attrs.frozen
class Table(Quadrature):
    """Integrates the studies out one at a time, by interpolation in their sufficient statistic."""

    name = "table"
    aim = 1e-6

    def check(self, integrand: Integrand) -> None:
        if integrand.plane is None:
            raise InputError(
                "the quadrature rule 'table' needs several independent, normalized discounts and a "
                "model with an additive_statistic"
            )

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        pairs = itertools.pairwise(_ever_finer(integrand, tolerance))
        return refine(integrand, ((fine, coarse) for coarse, fine in pairs), tolerance)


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
    log_future: LogFuture

    def move(self, totals: Array, places: Array, a: Array) -> tuple[Array, Array]:
        """The sums after this study: totals (n * discounts,) and places (n * discounts, m)."""
        after = totals[:, None] + a * self.weight
        kept = (totals[:, None] / after).reshape(-1, 1)
        return after.ravel(), self.place + kept * (places - self.place)

    def log_values(self, totals: Array, places: Array, a: Array) -> Array:
        """With shape (totals, discounts, places)."""
        return self.log_future(*self.move(totals, places, a)).reshape(len(totals), len(a), -1)

    def log_terms(self, totals: Array, places: Array, rule: Rule) -> Array:
        return np.asarray(self.log_values(totals, places, rule[0]) + rule[1][:, None])

    def log_average(self, rule: Rule, totals: Array, places: Array) -> Array:
        return np.asarray(log_sum(self.log_terms(totals, places, rule).swapaxes(1, 2)))

    def log_tilt(self, states: _States, log_norms: Array, a: Array, complement: Array) -> Array:
        """The log of this discount's posterior density over its prior's."""
        logs = self.log_values(states.totals, states.places, a) - log_norms[:, None, :]
        logs += np.log(np.abs(states.weights) + 1e-300)[:, None, :]
        peak = logs.max(axis=(0, 2))
        sums = np.einsum("iaj,ij->a", np.exp(logs - peak[:, None]), np.sign(states.weights))
        return np.asarray(peak + np.log(np.maximum(sums, 1e-30)))


def _ever_finer(integrand: Integrand, tolerance: float) -> Iterator[Integral]:
    plane = integrand.plane
    assert plane is not None
    discounts = [Discount(prior, no_tilt, prior.panels) for prior in integrand.priors]
    size = OPT["first"]
    while len(discounts) * size**4 <= OPT["work"]:
        rules = [discount_rule(discount, round(size * OPT["a"])) for discount in discounts]
        integral, tilts = _passes(plane, rules, size, tolerance)
        discounts = [
            Discount.fit(prior, tilt, max(tolerance / 1000, 1e-14))
            for prior, tilt in zip(integrand.priors, tilts, strict=True)
        ]
        OPT["size"] = size
        yield attrs.evolve(integral, marginals=tuple(discounts))
        size *= OPT["growth"]


def _passes(
    plane: Plane, rules: list[Rule], size: float, tolerance: float
) -> tuple[Integral, list[LogTilt]]:
    # Small studies go first: each table then has to resolve only the scale of the next study.
    order = np.lexsort((plane.places, plane.weights))[:: OPT["order"]]
    weights, places = plane.weights[order], plane.places[order]
    boxes = weights.cumsum(), np.minimum.accumulate(places), np.maximum.accumulate(places)

    steps: list[_Step] = []
    future: LogFuture = functools.partial(_on_rows, plane.log_value)
    for stage in reversed(range(len(order))):
        steps.insert(0, _Step(weights[stage], places[stage], future))
        if stage:
            average = functools.partial(steps[0].log_average, rules[order[stage]])
            box = (bound[stage - 1] for bound in boxes)
            future = Surface.fit(average, *box, (round(size * OPT["tu"]), round(size * OPT["tv"])))

    states, tilts = _States(np.zeros(1), places[:1], np.ones((1, 1))), {}
    for study, step in zip(order, steps, strict=True):
        terms = step.log_terms(states.totals, states.places, rules[study])
        log_norms = log_sum(terms.swapaxes(1, 2))
        if study == order[0]:
            log_value = float(log_norms[0, 0])
        exact = functools.partial(step.log_tilt, states, log_norms)
        tilts[study] = Curve.fit(exact, round(2 * size), tolerance / 30) or exact
        masses = np.exp(terms - log_norms[:, None, :]) * states.weights[:, None, :]
        totals, means = step.move(states.totals, states.places, rules[study][0])
        masses = masses.reshape(means.shape)
        if study == order[-1] and weights[-1] > OPT["last"] * boxes[0][-1]:
            break
        states = _compressed(
            totals, means, masses, (round(size * OPT["fu"]), round(size * OPT["fv"]))
        )
    else:
        totals, means, masses = states.totals, states.places, states.weights
    totals, means = np.broadcast_arrays(totals[:, None], means)
    kept = masses != 0
    integral = Integral(
        log_value, plane.nodes(totals[kept], means[kept]), masses[kept] / masses.sum()
    )
    return integral, [tilts[study] for study in range(len(order))]


def _compressed(totals: Array, places: Array, masses: Array, shape: tuple[int, int]) -> _States:
    """A grid of Gauss nodes on each axis, weighted to keep every mixed moment that it can."""
    new_places, by_place = lagrange_rule(places, masses, shape[1])
    row_masses = np.abs(by_place).sum(axis=1, keepdims=True) + 1e-300
    roots, by_total = lagrange_rule(totals[:, None] ** (1 / ROOT), row_masses, shape[0])
    return _States(roots**ROOT, new_places, (by_total / row_masses).T @ by_place)


def _on_rows(log_value: Callable[[Array, Array], Array], totals: Array, places: Array) -> Array:
    return log_value(totals[:, None], places)
