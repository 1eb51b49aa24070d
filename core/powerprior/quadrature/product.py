"""The default rule for two or three discounts.

    Z = sum over i, j, ... of w_1i w_2j ... f(a_1i, a_2j, ...).

Each axis has a Gauss rule for its discount's marginal posterior. The rules grow until two agree.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.quadrature.gauss import Rule, discount_rule, sizes
from powerprior.quadrature.interface import Integral, Integrand, Quadrature, refine
from powerprior.quadrature.interpolation import cheaper
from powerprior.quadrature.marginal import Discount, no_tilt

_MOST_NODES = 300_000
_BLOCK = 20_000


@attrs.frozen
class Product(Quadrature):
    """A product of Gauss rules, each built for its own discount's posterior."""

    name = "product"
    most_discounts = 3

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        pairs = itertools.pairwise(_ever_finer(integrand, tolerance))
        return refine(integrand, ((fine, coarse) for coarse, fine in pairs), tolerance)


@attrs.frozen
class BriefProduct(Product):
    """Its first two sizes, which serve a mild pair of studies faster than any other rule."""

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        coarse, fine = itertools.islice(_ever_finer(integrand, tolerance), 2)
        if abs(fine.log_value - coarse.log_value) <= tolerance:
            fine = refine(integrand, [(fine, coarse)], tolerance)
            if fine.converged:
                return fine
        return attrs.evolve(fine, error=math.inf, converged=False)


def _ever_finer(integrand: Integrand, tolerance: float) -> Iterator[Integral]:
    priors, log_value = integrand.priors, integrand.log_value

    def marginal(axis: int, rules: Sequence[Rule], accuracy: float) -> Discount:
        others = _crossed([*rules[:axis], *rules[axis + 1 :]])
        tilt = cheaper(functools.partial(averaged_tilt, log_value, axis, *others), accuracy * 30)
        return Discount.fit(priors[axis], tilt, accuracy)

    def marginals(
        rules: Sequence[Rule], accuracy: float = tolerance / 1000
    ) -> tuple[Discount, ...]:
        return tuple(marginal(axis, rules, accuracy) for axis in range(len(priors)))

    discounts = marginals([discount_rule(Discount(p, no_tilt, p.panels), 6) for p in priors], 1e-6)
    # Past a modest size the table, where it can take over, is the better use of time.
    most = _MOST_NODES / 6 if integrand.plane and len(priors) > 2 else _MOST_NODES
    for size in sizes(12, min(most ** (1 / len(priors)), 400)):
        rules = [discount_rule(discount, size) for discount in discounts]
        nodes, log_weights = _crossed(rules)
        discounts = marginals(rules)
        integral = Integral.from_log_weights(nodes, log_weights + log_value(nodes, 1 - nodes))
        error = max(discount.panels.error for discount in discounts)
        yield attrs.evolve(integral, marginals=discounts, error=error)


def _crossed(rules: Sequence[Rule]) -> Rule:
    """Every combination of the rules' nodes."""
    nodes, log_weights = np.empty((1, 0)), np.zeros(1)
    for axis_nodes, axis_weights in rules:
        repeated = nodes.repeat(len(axis_nodes), axis=0)
        nodes = np.column_stack([repeated, np.tile(axis_nodes, len(nodes))])
        log_weights = (log_weights[:, None] + axis_weights).ravel()
    return nodes, log_weights


def averaged_tilt(
    log_value: Callable[[Array, Array], Array],
    axis: int,
    others: Array,
    log_weights: Array,
    a: Array,
    complement: Array,
) -> Array:
    """The log integrand at each `a` on one axis, averaged over the other axes."""

    def joined(own: Array, rest: Array) -> Array:
        nodes = np.empty((rest.shape[1] + 1, len(own), len(rest)))
        nodes[axis] = own[:, None]
        nodes[np.arange(len(nodes)) != axis] = rest.T[:, None, :]
        return nodes.reshape(len(nodes), -1).T

    logs, step = np.empty(len(a)), max(1, _BLOCK // len(others))
    for start in range(0, len(a), step):
        part = slice(start, start + step)
        values = log_value(joined(a[part], others), joined(complement[part], 1 - others))
        logs[part] = log_sum(values.reshape(-1, len(others)) + log_weights)
    return logs
