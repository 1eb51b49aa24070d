"""The rule for two discounts whose posterior lies along a narrow ridge.

    Z = integral of p_1(a_1) [integral of f(a_1, a_2) p_2(a_2) da_2] da_1.

The integral is taken in both orders, and their difference counts in the error.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError
from powerprior.quadrature.gauss import discount_rule, sizes
from powerprior.quadrature.interface import Integral, Integrand, Quadrature, refine
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import DiscountPrior


@attrs.frozen
class Nested(Quadrature):
    """Integrates one discount adaptively, afresh at each value of the other.

    Two large studies on opposite sides of a large current one fix the ratio of their discounts,
    which no product of rules can follow.
    """

    name = "nested"
    most_discounts = 2

    def check(self, integrand: Integrand) -> None:
        if len(integrand.priors) != 2:
            raise InputError("the quadrature rule 'nested' takes exactly 2 learned discounts")

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        pairs = itertools.pairwise(_ever_finer(integrand, tolerance))
        return refine(integrand, ((fine, coarse) for coarse, fine in pairs), tolerance)


@attrs.frozen(eq=False)
class _Inner:
    """The discount on `axis`, given the other."""

    log_value: Callable[[Array, Array], Array]
    prior: DiscountPrior
    axis: int
    tolerance: float

    def given(self, other: float) -> Discount:
        return Discount.fit(self.prior, functools.partial(self._log_tilt, other), self.tolerance)

    def _log_tilt(self, other: float, a: Array, complement: Array) -> Array:
        return self.log_value(self.beside(other, a), self.beside(1 - other, complement))

    def beside(self, other: float, own: Array) -> Array:
        nodes = np.full((len(own), 2), other)
        nodes[:, self.axis] = own
        return nodes

    def log_totals(self, others: Array, complements: Array) -> Array:
        return np.array([self.given(other).panels.log_total for other in others])


def _ever_finer(integrand: Integrand, tolerance: float) -> Iterator[Integral]:
    priors = integrand.priors
    inners = [_Inner(integrand.log_value, priors[k], k, tolerance / 1000) for k in (0, 1)]
    marginals = tuple(
        Discount.fit(priors[k], inners[1 - k].log_totals, tolerance / 30) for k in (0, 1)
    )
    # Each marginal took the integral in its own order.
    disagreement = abs(marginals[0].panels.log_total - marginals[1].panels.log_total)
    error = max(disagreement, *(marginal.error for marginal in marginals))
    for size in sizes(16, 400):
        nodes, log_weights = [], []
        for outer, log_weight in zip(*discount_rule(marginals[0], size), strict=True):
            own, own_log_weights = discount_rule(inners[1].given(outer), size)
            nodes.append(inners[1].beside(outer, own))
            log_weights.append(log_weight + own_log_weights)
        points = np.vstack(nodes)
        logs = np.concatenate(log_weights) + integrand.log_value(points, 1 - points)
        yield attrs.evolve(Integral.from_log_weights(points, logs, marginals), error=error)
