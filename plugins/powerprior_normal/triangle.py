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
    #: What rounding left out of `unit`. At a large offset it matters beside the spread.
    rest: Array
    #: The size of the numbers that each column's projection has added and subtracted.
    reach: Array

    @classmethod
    def of(cls, rows: Array, shares: Array) -> Triangle:
        """By Gram-Schmidt, from rows and their shares of the observations."""
        columns = np.array(rows.T, order="C")
        pivots, unit = np.zeros(len(columns)), np.eye(len(columns))
        rest, reach = np.zeros_like(unit), np.sqrt(np.square(columns) @ shares)
        for k, column in enumerate(columns):
            weighted = column * shares
            pivot = (weighted * column).sum()
            if np.sqrt(pivot) <= _ROUNDING * reach[k]:
                continue
            pivots[k], later = pivot, columns[k + 1 :]
            for _ in range(2):  # the second pass takes out the rounding of the first
                slopes = later @ weighted / pivot
                later -= np.outer(slopes, column)
                total = unit[k, k + 1 :] + slopes
                unit[k, k + 1 :], rest[k, k + 1 :] = total, slopes - (total - unit[k, k + 1 :])
            reach[k + 1 :] = np.hypot(reach[k + 1 :], unit[k, k + 1 :] * reach[k])
        return cls(pivots, unit, rest, reach)

    def estimate(self, combinations: Array) -> tuple[Array, Array]:
        """Each row's least-squares estimate, and its variance over sd ** 2 / n."""
        scores = divide(combinations, self.unit)
        return 0.0 - scores[..., -1], variance(scores, self.pivots, self.reach)


def divide(rows: Array, unit: Array) -> Array:
    """rows @ inverse(unit)."""
    result = rows + np.zeros((*unit.shape[:-2], 1, 1))
    for k in range(1, unit.shape[-1]):
        result[..., k] -= np.einsum("...ij,...j->...i", result[..., :k], unit[..., :k, k])
    return result


def merge(
    pivots: Array, unit: Array, added: Array, rows: Array, smallest: Array
) -> tuple[Array, Array]:
    """The gain in the pivots, and the new unit triangle, after adding `rows` at weights `added`.

    Row i opens the empty direction k only if its entry there is above `smallest[i, k]`.
    """
    size = unit.shape[-1]
    batch = np.broadcast_shapes(pivots.shape[:-1], added.shape[:-1], unit.shape[:-2])

    def nodes_last(values: Array, *shape: int) -> Array:
        # NumPy is several times faster with the long axis innermost.
        flat = np.broadcast_to(values, (*batch, *shape)).reshape(-1, *shape)
        return np.moveaxis(flat, 0, -1)

    pivots, added = nodes_last(pivots, size), nodes_last(added, size).copy()
    unit, smallest = nodes_last(unit, size, size).copy(), nodes_last(smallest, size, size)
    gain, rows, index = np.zeros_like(added), nodes_last(rows, size, size).copy(), np.arange(size)
    # Row i meets the triangle's row i + step, for all i at once.
    for step in range(size):
        count = size - step
        leads = index[:count], index[step:]
        lead, before = rows[leads], pivots[step:] + gain[step:]
        if step:
            lead[(before == 0) & (np.abs(lead) <= smallest[leads])] = 0.0
        more = added[:count] * lead * lead
        after = np.where(more > 0, before + more, 1.0)
        kept, taken = np.where(more > 0, before / after, 1.0), added[:count] * lead / after
        new, old = rows[:count, step + 1 :], unit[step:, step + 1 :]
        projection = lead[:, None] * old
        old *= kept[:, None]
        old += taken[:, None] * new
        new -= projection
        rows[leads], unit[index, index] = 0.0, 1.0
        gain[step:] += more
        added[:count] *= kept
    return gain.T.reshape(*batch, size), np.moveaxis(unit, -1, 0).reshape(*batch, size, size)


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
