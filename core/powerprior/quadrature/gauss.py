"""Gauss rules for a discrete measure, by the Lanczos process (Golub and Welsch, 1969)."""

from __future__ import annotations

import math

import numpy as np

from powerprior.arrays import Array
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import FLOOR

#: Integrands are far closer to polynomials in a ** (1 / ROOT) than in a, which has a singularity
#: just below 0, or in log a, whose range has no end.
ROOT = 4


def gauss_rule(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """At most `size` nodes and weights that have the measure's first 2 * size moments."""
    total = weights.sum()
    mean = points @ weights / total
    centred = points - mean
    basis = np.empty((size, len(points)))
    basis[0] = np.sqrt(weights / total)
    least = 1e-13 * abs(mean)
    for row in range(1, size):
        known = basis[:row]
        vector = centred * known[-1]
        vector -= (known @ vector) @ known
        vector -= (known @ vector) @ known  # once is not enough in floating point
        length = math.sqrt(vector @ vector)
        if length <= least:
            basis = known
            break
        basis[row] = vector / length
    nodes, vectors = np.linalg.eigh((basis * centred) @ basis.T)
    return nodes + mean, total * vectors[0] ** 2


def discount_rule(discount: Discount, size: int) -> tuple[Array, Array]:
    """Discounts and log weights that integrate against the prior, placed for the posterior."""
    panels = discount.panels
    # The rule is for the panels' nodes, so those must be the finer of the two.
    for _ in range(max(0, math.ceil(math.log2(size / 24)))):
        discount = Discount.fit(discount.prior, discount.log_tilt, 1.0, panels.halved_edges)
        panels = discount.panels
    kept = panels.weights > 1e-30
    roots, weights = gauss_rule(discount.nodes[kept] ** (1 / ROOT), panels.weights[kept], size)
    low, high = discount.support()
    nodes = np.clip(roots[weights > 0] ** ROOT, max(low, FLOOR), high)
    log_weights = np.log(weights[weights > 0]) + panels.log_total
    return nodes, log_weights - discount.log_tilt(nodes, 1 - nodes)


def sizes(first: int, last: float) -> list[int]:
    """Rule sizes that grow by two fifths at each step, up to `last`."""
    steps = int(math.log(last / first) / math.log(1.4)) + 1
    return [round(first * 1.4**step) for step in range(steps)]
