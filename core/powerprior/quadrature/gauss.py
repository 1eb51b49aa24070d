"""Gauss rules for a discrete measure, by the Lanczos process (Golub and Welsch, 1969).

The Jacobi matrix J holds the three-term recurrence of the measure's orthonormal polynomials. With
J = V diag(x) V', the nodes are x_i and the weights are V[0, i] ** 2 times the total mass.
"""

from __future__ import annotations

import math

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import FLOOR

#: Integrands are far closer to polynomials in a ** (1 / ROOT) than in a, which has a singularity
#: just below 0, or in log a, whose range has no end.
ROOT = 4

#: Discounts, and the logs of their weights under the prior.
Rule = tuple[Array, Array]


def lagrange_rule(points: Array, masses: Array, guide: Array, size: int) -> tuple[Array, Array]:
    """At most `size` Gauss nodes for the positive `guide` at `points`, and weights for `masses`.

    All have shape (rows, m). Each row gets weights with the first `size` moments of its masses.
    """
    vector = np.sqrt(guide / guide.sum())
    signed = masses / vector
    mean = np.vdot(vector, vector * points)
    centred, before, length = points - mean, 0.0, 0.0
    jacobi, moments = np.zeros((size, size)), np.empty((size, len(points)))
    for row in range(size):
        moments[row] = np.vecdot(vector, signed)
        following = centred * vector - length * before
        jacobi[row, row] = diagonal = np.vdot(following, vector)
        following -= diagonal * vector
        length = math.sqrt(np.vdot(following, following))
        if row + 1 == size or length <= 1e-9 * jacobi[1, 0] + 1e-14 * abs(mean):
            break
        jacobi[row + 1, row] = length
        vector, before = following / length, vector
    nodes, vectors = np.linalg.eigh(jacobi[: row + 1, : row + 1])
    nodes = np.minimum(np.maximum(nodes + mean, points.min()), points.max())
    return nodes, moments[: row + 1].T @ (vectors * vectors[0])


def gauss_rule(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """Nodes and weights that have the first 2 * size moments of a positive measure."""
    nodes, by_row = lagrange_rule(points[None], weights[None], weights[None], size)
    return nodes, by_row[0]


def discount_rule(discount: Discount, size: int) -> Rule:
    """Discounts and log weights that integrate against the prior, placed for the posterior."""
    panels = discount.panels
    # The rule is for the panels' nodes, so those must be the finer of the two.
    for _ in range(max(0, math.ceil(math.log2(size / 24)))):
        discount = Discount.fit(discount.prior, discount.log_tilt, 1.0, panels.mesh.halved().edges)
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
