"""Sums of squares and products as U' diag(pivots) U, with U unit upper triangular.

The last column is the response. This form keeps the digits that raw sums lose, treats every column
in its own unit, and has a pivot of exactly 0 for each direction that the data say nothing of.
Rotations without square roots are due to Gentleman (1973).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from powerprior.plugin import Array, Values

#: What is left of a column after projection is rounding if it is below this share of its reach.
_ROUNDING = 1e-13


class Triangle(NamedTuple):
    """One study's rows. Pivots are means over the observations."""

    pivots: Array
    unit: Array
    #: The size of the numbers that each column's projection has added and subtracted.
    reach: Array

    @classmethod
    def of(cls, rows: Array, shares: Array) -> Triangle:
        """By Gram-Schmidt, from rows and their shares of the observations."""
        columns = np.array(rows.T, order="C")
        pivots, unit = np.zeros(len(columns)), np.eye(len(columns))
        reach = np.sqrt(np.square(columns) @ shares)
        for k, column in enumerate(columns):
            weighted = column * shares
            pivot = (weighted * column).sum()
            if np.sqrt(pivot) <= _ROUNDING * reach[k]:
                continue
            pivots[k], later = pivot, columns[k + 1 :]
            for _ in range(2):  # the second pass takes out the rounding of the first
                slopes = later @ weighted / pivot
                later -= np.outer(slopes, column)
                unit[k, k + 1 :] += slopes
            reach[k + 1 :] = np.hypot(reach[k + 1 :], unit[k, k + 1 :] * reach[k])
        return cls(pivots, unit, reach)

    def estimate(self, combinations: Array) -> tuple[Array, Array]:
        """Each row's least-squares estimate, and its variance over sd ** 2 / n."""
        scores = divide(combinations, self.unit)
        return 0.0 - scores[..., -1], variance(scores, self.pivots, self.reach)


def divide(rows: Array, unit: Array) -> Array:
    """rows @ inverse(unit)."""
    result = rows + np.zeros((*unit.shape[:-2], 1, 1))
    for k in range(unit.shape[-1] - 1):
        result[..., k + 1 :] -= result[..., k, None] * unit[..., None, k, k + 1 :]
    return result


def merge(pivots: Array, unit: Array, added: Array, smallest: Array) -> tuple[Array, Array]:
    """The gain in the pivots, and the new unit triangle, after adding diag(added).

    Row i opens the empty direction k only if its entry there is above `smallest[i, k]`.
    """
    size = unit.shape[-1]
    shape = np.broadcast_shapes(pivots.shape, added.shape, unit.shape[:-1])
    gain, added = np.zeros(shape), added + np.zeros(shape)
    unit = unit + np.zeros((*shape, 1))
    rows = np.eye(size) + np.zeros_like(unit)
    # Row i meets the triangle's row i + step, for all i at once.
    for step in range(size):
        rows, added = rows[..., : size - step, :], added[..., : size - step]
        old, before = unit[..., step:, :], pivots[..., step:] + gain[..., step:]
        lead = rows.diagonal(step, -2, -1)
        if step:
            noise = (before == 0) & (np.abs(lead) <= smallest.diagonal(step, -2, -1))
            rows = rows - np.where(noise, lead, 0)[..., None] * np.eye(size - step, size, step)
            lead = rows.diagonal(step, -2, -1)
        more = added * lead * lead
        after = np.where(more > 0, before + more, 1.0)
        kept, taken = np.where(more > 0, before / after, 1.0), added * lead / after
        residual = rows - lead[..., None] * old
        old[...] = kept[..., None] * old + taken[..., None] * rows
        np.einsum("...ii->...i", unit)[...] = 1.0
        gain[..., step:] += more
        rows, added = residual, added * kept
    return gain, unit


def smallest_entries(study: Triangle, reach: Array) -> Array:
    """For `merge`: below these, an entry in a row of the study is only rounding."""
    spread = np.sqrt(np.where(study.pivots > 0, study.pivots, np.inf))
    return np.asarray(_ROUNDING * reach[..., None, :] / spread[:, None])


def variance(scores: Array, pivots: Array, reach: Array) -> Values:
    """The variance, over sd ** 2, of the combination with these scores. `inf` if it is unknown."""
    scores, pivots, reach = scores[..., :-1], pivots[..., :-1], reach[..., :-1]
    known = np.square(scores / np.sqrt(np.where(pivots > 0, pivots, np.inf))).sum(axis=-1)
    observations = (pivots / np.where(reach > 0, reach, np.inf) ** 2).max(axis=-1)
    rounding = _ROUNDING * reach * (np.sqrt(known) * np.sqrt(observations))[..., None]
    return np.where(((pivots == 0) & (np.abs(scores) > rounding)).any(axis=-1), np.inf, known)
