"""Integrals of exp(sum_t p_t l_t) in closed form, when each l_t is taken to be quadratic.

    log Z = sum_t p_t c_t + b' P^-1 b / 2 - log det(P / (2 pi)) / 2,

where b and P are the same sums of the slopes and of the precisions. It is Laplace's approximation
at the powers that the terms were expanded for, and a guide elsewhere.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.cubature.peaks import Expansion, lower_roots

_NUMBERS = 2**16  # worked on at once
_FAR = 1e30


@attrs.frozen(eq=False)
class Quadratics:
    """The terms in z, where x = centre + root z."""

    centre: Array
    root: Array
    values: Array
    #: For each term, its precision with its slopes as a last row and column.
    bordered: Array

    @classmethod
    def of(cls, centre: Array, root: Array, terms: Expansion) -> Quadratics:
        """`terms` has a row for each term. The first has the power 1 always."""
        values, slopes, precisions = (np.nan_to_num(x).clip(-1e100, 1e100) for x in terms)
        curvatures, axes = np.linalg.eigh(precisions)
        curvatures = np.maximum(curvatures, 0)
        curvatures[0] = np.maximum(curvatures[0], 1e-11 * curvatures.max())
        bordered = np.zeros((len(values), len(centre) + 1, len(centre) + 1))
        bordered[:, :-1, :-1] = axes * curvatures[:, None] @ axes.mT
        bordered[:, -1, :-1] = bordered[:, :-1, -1] = slopes
        bordered[0, -1, -1] = _FAR
        return cls(centre, root, values, bordered)

    def _factors(self, powers: Array) -> Array:
        sums = powers @ self.bordered.reshape(len(self.values), -1)
        return np.linalg.cholesky(sums.reshape(-1, *self.bordered.shape[1:]))

    def log_totals(self, powers: Array) -> Array:
        """Log Z at each row of powers."""
        totals = powers @ self.values + np.log(np.diag(self.root) * np.sqrt(2 * np.pi)).sum()
        step = max(_NUMBERS // self.bordered[0].size, 1)
        for start in range(0, len(powers), step):
            factors = self._factors(powers[start : start + step])
            scores, pivots = factors[:, -1, :-1], np.diagonal(factors, 0, 1, 2)[:, :-1]
            totals[start : start + step] += np.vecdot(scores, scores) / 2 - np.log(pivots).sum(
                axis=1
            )
        return np.asarray(totals)

    def moments(self, powers: Array) -> tuple[Array, Array]:
        """Each coordinate's mean and SD at each row of powers."""
        blocks = np.array_split(powers, len(powers) * self.bordered[0].size // _NUMBERS + 1)
        pairs = [(c, np.linalg.norm(roots, axis=2)) for c, roots in map(self._gaussians, blocks)]
        return np.vstack([means for means, _ in pairs]), np.vstack([sds for _, sds in pairs])

    def gaussians(self, powers: Array) -> tuple[Array, Array]:
        """The centre and the lower root at each row of powers."""
        centres, roots = self._gaussians(powers)
        return centres, lower_roots(roots)

    def _gaussians(self, powers: Array) -> tuple[Array, Array]:
        factors = self._factors(powers)
        roots = self.root @ np.linalg.inv(factors[:, :-1, :-1]).mT
        return self.centre + np.vecdot(roots, factors[:, None, -1, :-1]), roots
