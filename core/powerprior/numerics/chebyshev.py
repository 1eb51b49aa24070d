"""Chebyshev series on [-1, 1]: f(x) = sum of c[k] T_k(x), where T_k(cos t) = cos(k t).

See Trefethen (2013), "Approximation Theory and Approximation Practice", chapters 3, 4 and 19.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev

from powerprior.basics.arrays import Array

_PIECE, _PIECE_COLUMNS = 2**18, 32  # multiplications, and columns of the result


def basis(points: Array, terms: int) -> Array:
    """The first polynomials at each of `points`, along a new last axis. They level off past ±1."""
    points = np.minimum(np.maximum(points, -1), 1)
    if points.size < 64:
        return np.asarray(np.cos(np.arccos(points)[..., None] * np.arange(terms)))
    # T(k + j) = 2 T(k) T(j) - T(k - j) doubles the known terms, at a tenth of the cost of np.cos.
    rows, known = np.empty((terms + 1, *points.shape)), 1
    rows[0], rows[1] = 1, points
    while known < terms - 1:
        more = min(known, terms - 1 - known)
        added = np.multiply(2 * rows[known], rows[1 : more + 1], out=rows[known + 1 :][:more])
        added -= rows[known - more : known][::-1]
        known += more
    return rows[:terms].transpose(*range(1, rows.ndim), 0)


class PanelRule:
    """Rising points in [-1, 1], and the maps from values there to series and to an integral."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self.to_series = np.linalg.inv(basis(points, len(points))).T
        self.to_integral = chebyshev.chebint(self.to_series, lbnd=-1, axis=1)
        self.weights = self.to_integral.sum(axis=1)

    def panelled(self, values: Array) -> Array:
        """Values at the points of many panels, with their last axis split by panel."""
        return values.reshape(*values.shape[:-1], -1, len(self.points))


def times(values: Array, matrix: Array) -> Array:
    """`values @ matrix`, in pieces so small that BLAS keeps each on one thread.

    Its threads gain nothing at these sizes, and beside other workers they cost a factor of five.
    """
    (inner, columns), flat = matrix.shape, values.reshape(-1, len(matrix))
    width = min(columns, _PIECE_COLUMNS)
    height = max(1, _PIECE // (inner * width))
    product = np.empty((len(flat), columns))
    for row in range(0, len(flat), height):
        for column in range(0, columns, width):
            down, across = slice(row, row + height), slice(column, column + width)
            np.matmul(flat[down], matrix[:, across], out=product[down, across])
    return product.reshape(*values.shape[:-1], columns)
