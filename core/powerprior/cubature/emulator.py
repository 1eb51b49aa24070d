"""Interpolation of a dear function of the discounts, from its values at a few rows of them.

    r(a) = k(a, known) (k(known, known) + noise)^-1 r(known).

The kernel is rational in each log a_k and in the log of their weighted sum, because an integral
over the parameters is analytic in those. Read as a Gaussian process, it also says how far an
average of r may be off (O'Hagan, 1991), on a scale that the known values show.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array

Kernel = Callable[[Array, Array], Array]

#: The stated error in SDs of the process, and the known rows at which a poor scale doubles that.
_MARGIN, _FEW = 3.0, 6
_LENGTH = 3.5  # in log a
_BENDING = 5.0  # beyond so many units of log a from the centre, the scale grows
_LEVEL = 3.0  # the variance of a constant
_UNGUIDED = 0.3  # how much of a distribution's change its sketched mean and SD may not explain
_JITTER = 1e-10
_NUMBERS = 2**15  # worked on at once
_SAMPLE = 512  # rows that stand for more, where every pair is needed


def features_of(rows: Array, centre: Array, sizes: Array) -> Array:
    """The coordinates of rows of discounts, about typical ones and for studies of these sizes."""
    held, centre = np.maximum(rows, 1e-140), np.maximum(centre, 1e-140)
    logs = np.log(np.column_stack([held @ sizes / (centre @ sizes), held / centre]))
    scales = np.append(1, np.full(len(sizes), (len(sizes) > 1) / len(sizes) ** 0.5))
    return np.asarray(np.arcsinh(logs / _BENDING) * (scales * _BENDING / _LENGTH))


def plain_kernel(first: Array, second: Array) -> Array:
    """Between two sets of features, with a row for each of the first."""
    apart = (
        (1 + np.vecdot(first, first))[:, None] + np.vecdot(second, second) - 2 * first @ second.T
    )
    return np.asarray(_LEVEL + 1 / apart + 1 / (1 + np.square(first[:, :1] - second[:, 0])))


def with_guides(features: Array, offsets: Array, sds: Array, weights: Array) -> Array:
    """Adds what tells one distribution from another: its place, its log SD and its mean square."""
    typical, squares = np.exp(weights @ np.log(sds)), offsets**2 + sds**2
    guides = offsets / np.hypot(sds, typical) / 3, np.log(sds) / 2
    return np.column_stack([features, *guides, np.minimum(squares / (weights @ squares), 1e4) / 10])


def guided_kernel(first: Array, second: Array) -> Array:
    apart = sum(np.square(first[:, column, None] - second[:, column]) for column in (-3, -2))
    alike = _LEVEL + 1 / (1 + apart) + np.outer(first[:, -1], second[:, -1])
    return np.asarray(alike + _UNGUIDED * plain_kernel(first[:, :-3], second[:, :-3]))


def sample_of(weights: Array) -> tuple[Array, Array]:
    """At most some hundreds of the rows, and the weights with which they stand for all."""
    if len(weights) <= _SAMPLE:
        return np.arange(len(weights)), weights
    steps = (np.arange(_SAMPLE) + 0.5) / _SAMPLE * weights.sum()
    chosen, counts = np.unique(weights.cumsum().searchsorted(steps), return_counts=True)
    return chosen, counts / _SAMPLE


@attrs.frozen(eq=False, slots=False)
class Emulator:
    kernel: Kernel
    known: Array
    #: The variance of each known value, over that of the process.
    noise: Array

    @classmethod
    def scaled_to(cls, known: Array, values: Array, variances: Array) -> tuple[Emulator, float]:
        """The plain one for values with these variances, and the SD of the process."""
        scales = 10.0 ** np.arange(-3.5, 2, 0.25)
        each = [cls(plain_kernel, known, variances / scale**2) for scale in scales]
        signs, logs = np.linalg.slogdet([one._matrix for one in each])
        squares = np.array([values @ one.solved(values) for one in each]) / scales**2
        misfits = logs + 2 * len(values) * np.log(scales) + squares
        # The largest that the values do not rule out.
        best = int(np.flatnonzero(misfits <= misfits[signs > 0].min() + 1)[-1])
        return each[best], float(scales[best])

    @functools.cached_property
    def _matrix(self) -> Array:
        matrix = self.kernel(self.known, self.known)
        return np.asarray(matrix + np.diag(self.noise + _JITTER * np.diag(matrix)))

    def solved(self, values: Array) -> Array:
        return np.linalg.solve(self._matrix, values)

    def _blocks(self, count: int) -> list[Array]:
        return np.array_split(np.arange(count), count * len(self.known) // _NUMBERS + 1)

    def at(self, features: Array, coefficients: Array) -> Array:
        """The interpolant, from the `solved` values or columns of them."""
        blocks = self._blocks(len(features))
        return np.concatenate([self.kernel(features[b], self.known) @ coefficients for b in blocks])

    def weights(self, features: Array, weights: Array) -> Array:
        """Weights on the known rows that stand for each column of weights on others."""
        blocks = self._blocks(len(features))
        return self.solved(sum(self.kernel(self.known, features[b]) @ weights[b] for b in blocks))  # type: ignore[arg-type]

    def doubts(self, features: Array, weights: Array) -> Array:
        """The error of each such column's sum, where the process has an SD of 1."""
        every = np.vstack([features, self.known])
        signed = np.vstack([weights, -self.weights(features, weights)])
        blocks = np.array_split(np.arange(len(every)), len(every) ** 2 // _NUMBERS + 1)
        variances = sum(
            np.vecdot(signed[b].T, signed.T @ self.kernel(every, every[b])) for b in blocks
        )
        return np.asarray(
            np.sqrt(np.maximum(variances, 0)) * _MARGIN * (1 + _FEW / len(self.known))
        )

    @property
    def probes(self) -> Array:
        """Rows of weights. The squares of their sums of a function's values total its variance."""
        inverse = np.linalg.inv(self._matrix)
        return np.asarray(inverse / np.sqrt(np.diag(inverse) * len(inverse))[:, None])


def next_rows(candidates: Array, weights: Array, known: Array, count: int) -> list[int]:
    """Up to `count` candidates, each of which most lowers the weighted variance at them all."""
    covariance, least = plain_kernel(candidates, candidates), 1e-7
    if len(known):
        crossed = plain_kernel(known, candidates)
        covariance -= crossed.T @ Emulator(plain_kernel, known, np.full(len(known), least)).solved(
            crossed
        )
    chosen: list[int] = []
    for _ in range(count):
        variances = np.diag(covariance) + least
        gains = np.einsum("ij,ij,j->i", covariance, covariance, weights) / variances
        gains[chosen] = 0
        if (
            not gains[best := int((gains * (variances > 2 * least)).argmax())] > 0
            or variances[best] <= 2 * least
        ):
            break
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
        chosen.append(best)
    return chosen
