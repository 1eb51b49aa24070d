"""The default rule for one discount.

    Z = integral of f(a) p(a) da = sum_i w_i f(a_i),

on panels of the rule of Clenshaw and Curtis (1960), in the prior's coordinate. The same sum on
every other node is the check.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.panels import MOST_PANELS
from powerprior.quadrature.interface import Integral, Integrand, Quadrature, refine
from powerprior.quadrature.marginal import Discount, one_column
from powerprior.quadrature.prior import FLOOR


@attrs.frozen
class Adaptive(Quadrature):
    """Clenshaw-Curtis panels that split where the integrand needs them."""

    name = "adaptive"
    most_discounts = 1

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        return refine(integrand, _ever_finer(integrand, tolerance), tolerance)


def _ever_finer(integrand: Integrand, tolerance: float) -> Iterator[tuple[Integral, Integral]]:
    (prior,), edges = integrand.priors, None
    log_tilt = functools.partial(one_column, integrand.log_value)
    while edges is None or len(edges) < MOST_PANELS / 2:
        discount = Discount.fit(prior, log_tilt, tolerance / 1000, edges, tolerance / 30)
        panels, nodes = discount.panels, np.maximum(discount.nodes, FLOOR)
        estimate = _integral(panels.log_total, nodes, panels.weights)
        check = _integral(panels.log_total, nodes[:, ::2], panels.coarse_weights)
        yield attrs.evolve(estimate, marginals=(discount,), error=discount.error), check
        if panels.error > tolerance and len(panels.nodes) > 16:
            return  # the integrand's own rounding is the limit
        edges = panels.mesh.halved().edges


def _integral(log_scale: float, nodes: Array, weights: Array) -> Integral:
    total, kept = weights.sum(), weights > 0
    return Integral(log_scale + math.log(total), nodes[kept][:, None], weights[kept] / total)
