"""Sums over a study's rows, as functions of the linear predictor eta = design' b.

Each log likelihood here is linear in b, less such a sum. The rows are centred, so single precision
serves a rough value, and taken in tiles that stay in the cache.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterator

import attrs
import numpy as np
from scipy import special

from powerprior.plugin import Array

_TILE, _WIDTH = 2**15, 1024
_TOPS = {4: 60, 8: 300}  # the largest exponents that leave room for sums, by the bytes of a float
_POISSON = 1e-15  # a smaller dispersion changes nothing, and mu / r would underflow
_ROUGHEST = 100.0  # single precision serves rows that weigh less


def merged(matrix: Array, amounts: Array) -> tuple[Array, Array]:
    """The distinct rows of `matrix`, and the sums of the rows of `amounts` that go with each."""
    keys = np.vecdot(matrix, np.sqrt(np.arange(matrix.shape[1]) + np.pi))
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    if 2 * len(firsts) > len(matrix) or (matrix[firsts][places] != matrix).any():
        return matrix, amounts
    return matrix[firsts], np.column_stack([np.bincount(places, each) for each in amounts.T])


@attrs.frozen(eq=False, slots=False)
class RowSums(abc.ABC):
    """log L = constant + statistic @ b - (a sum over the rows), where b = mapping @ parameters.

    b holds the slopes and then the levels, which `mapping` moves to the mean row.
    """

    #: A row for each slope, and a column for each row of data.
    design: Array
    #: What each row of data weighs at each level.
    amounts: Array
    statistic: Array
    constant: float
    mapping: Array

    @classmethod
    def of(
        cls,
        matrix: Array,
        amounts: Array,
        events: Array,
        constant: float,
        picking: Array,
        *more: Array,
    ) -> RowSums:
        """`events` is like `amounts`. `picking` takes the parameters to slopes and levels."""
        slopes, centre = matrix.shape[1], matrix.mean(axis=0)
        centred, mapping = matrix - centre, picking.copy()
        mapping[slopes:] += centre @ picking[:slopes]
        statistic = np.append(events.sum(axis=1) @ centred, events.sum(axis=0))
        if not more:
            centred, amounts = merged(centred, amounts)
        return cls(np.ascontiguousarray(centred.T), amounts, statistic, constant, mapping, *more)

    @functools.cached_property
    def _single(self) -> tuple[Array, Array]:
        return self.design.astype(np.float32), self.amounts.astype(np.float32)

    @functools.cached_property
    def _is_light(self) -> bool:
        """Whether few events go with each row, so that single precision keeps 0.001."""
        return bool(self.statistic[len(self.design) :].sum() < _ROUGHEST * len(self.amounts))

    def _tiles(self, b: Array, rough: bool) -> Iterator[tuple[slice, slice, Array, Array]]:
        """The points, the rows, their eta without the level, and their amounts."""
        design, amounts = self._single if rough and self._is_light else (self.design, self.amounts)
        slopes = b[:, : len(design)].astype(design.dtype)
        width = max(_WIDTH, _TILE // len(b))
        height = _TILE // min(width, len(amounts) or 1)
        for left in range(0, len(amounts), width):
            rows = slice(left, left + width)
            for top in range(0, len(b), height):
                points = slice(top, top + height)
                yield points, rows, slopes[points] @ design[:, rows], amounts[rows]

    @abc.abstractmethod
    def _sum(self, b: Array, values: Array, rough: bool) -> Array: ...

    @abc.abstractmethod
    def _slopes(self, eta: Array, values: Array) -> tuple[Array, Array]:
        """The sum's first and second derivatives in each eta, of shape (points, rows, levels)."""

    def log_likelihood(self, values: Array, rough: bool = False) -> Array:
        """At rows of parameters."""
        b = values @ self.mapping.T
        return np.asarray(self.constant + b @ self.statistic - self._sum(b, values, rough))

    def _eta(self, values: Array) -> Array:
        b, slopes = values @ self.mapping.T, len(self.design)
        return np.asarray((b[:, :slopes] @ self.design)[..., None] + b[:, None, slopes:])

    def _total(self, each: Array) -> Array:
        """A derivative in each eta as one in b."""
        return np.hstack([each.sum(axis=2) @ self.design.T, each.sum(axis=1)])

    def derivatives(self, values: Array) -> tuple[Array, Array]:
        first, second = self._slopes(self._eta(values), values)
        slopes, size = len(self.design), len(self.statistic)
        hessian = np.zeros((len(values), size, size))
        hessian[:, :slopes, :slopes] = self.design * second.sum(axis=2)[:, None] @ self.design.T
        hessian[:, :slopes, slopes:] = self.design @ second
        hessian[:, slopes:, :slopes] = hessian[:, :slopes, slopes:].mT
        hessian[:, range(slopes, size), range(slopes, size)] = second.sum(axis=1)
        gradient = (self.statistic - self._total(first)) @ self.mapping
        return gradient, -self.mapping.T @ hessian @ self.mapping


def _exp(eta: Array) -> Array:
    """In place, and short of overflowing."""
    return np.asarray(np.exp(np.minimum(eta, _TOPS[eta.itemsize], out=eta), out=eta))


class BinomialSums(RowSums):
    """sum_i n_i log(1 + exp(eta_i))."""

    @functools.cached_property
    def _is_light(self) -> bool:
        return bool(self.amounts.max() < _ROUGHEST)

    @functools.cached_property
    def _is_even(self) -> bool:
        return bool((self.amounts == 1).all())

    def _sum(self, b: Array, values: Array, rough: bool) -> Array:
        total = np.zeros(len(b))
        for points, _, eta, amounts in self._tiles(b, rough):
            eta += b[points, -1:].astype(eta.dtype)
            if (top := eta.max()) > _TOPS[eta.itemsize]:  # the term is eta itself there
                total[points] += np.maximum(eta - _TOPS[eta.itemsize], 0) @ amounts[:, 0]
                np.minimum(eta, _TOPS[eta.itemsize], out=eta)
            np.exp(eta, out=eta)
            eta += 1
            if self._is_even and top * 4 < _TOPS[eta.itemsize]:  # one log then serves four rows
                quarter = len(amounts) // 4
                total[points] += np.log(eta[:, 4 * quarter :]).sum(axis=1)
                eta = eta[:, : 2 * quarter] * eta[:, 2 * quarter : 4 * quarter]
                eta, amounts = eta[:, :quarter] * eta[:, quarter:], amounts[:quarter]
            total[points] += np.log(eta, out=eta) @ amounts[:, 0]
        return total

    def _slopes(self, eta: Array, values: Array) -> tuple[Array, Array]:
        tail = np.exp(-np.abs(eta))
        share = 1 / (1 + tail)
        return self.amounts * np.where(eta > 0, share, tail * share), self.amounts * tail * share**2


class PoissonSums(RowSums):
    """sum_ij exposure_ij exp(eta_i + level_j)."""

    def _sum(self, b: Array, values: Array, rough: bool) -> Array:
        levels = b[:, len(self.design) :]
        by_level, rest = np.zeros(levels.shape), np.zeros(len(b))
        for points, _, eta, amounts in self._tiles(b, rough):
            if eta.max() > _TOPS[eta.itemsize]:  # a low level may make up for it
                far = eta.max(axis=1) > _TOPS[eta.itemsize]
                whole = _exp(eta[far, :, None] + levels[points][far, None])
                rest[points][far] += np.sum(whole * amounts, axis=(1, 2))
                eta[far] = -np.inf
            by_level[points] += np.exp(eta, out=eta) @ amounts
        return np.asarray(rest + np.vecdot(by_level, _exp(levels.copy())))

    def _slopes(self, eta: Array, values: Array) -> tuple[Array, Array]:
        means = self.amounts * _exp(eta)
        return means, means


@attrs.frozen(eq=False, slots=False)
class NegativeBinomialSums(RowSums):
    """sum_i w_i ((y_i + r) log(1 + mu_i / r) - log(Gamma(y_i + r) / (Gamma(r) r^y_i))).

    mu is the mean, and r is 1 over the dispersion, which is the last parameter.
    """

    counts: Array
    log_exposures: Array

    @functools.cached_property
    def _distinct(self) -> tuple[Array, Array]:
        counts, places = np.unique(self.counts, return_inverse=True)
        return counts[counts > 0], np.bincount(places, self.amounts[:, 0])[counts > 0]

    def _sum(self, b: Array, values: Array, rough: bool) -> Array:
        (counts, weights), size = self._distinct, 1 / np.maximum(values[:, -1:], _POISSON)
        rising = special.gammaln(counts) - special.betaln(counts, size) - counts * np.log(size)
        total, levels = -rising @ weights, b[:, -1:] - np.log(size)
        # r multiplies the rounding of log(1 + mu / r), which the slower log1p spares.
        for points, rows, eta, amounts in self._tiles(b, rough):
            eta += levels[points].astype(eta.dtype)
            eta += self.log_exposures[rows].astype(eta.dtype)
            beyond = np.maximum(eta - _TOPS[eta.itemsize], 0) if eta.max() > _TOPS[4] else 0
            terms, large = _exp(eta), size[points, 0] > _ROUGHEST
            logs = np.log(1 + terms)
            logs[large] = np.log1p(terms[large])
            logs += beyond
            total[points] += logs @ (amounts[:, 0] * self.counts[rows]).astype(eta.dtype)
            total[points] += logs @ amounts[:, 0] * size[points, 0]
        return np.asarray(total)

    def _slopes(self, eta: Array, values: Array) -> tuple[Array, Array]:
        dispersion = values[:, -1, None, None]
        means = _exp(eta + self.log_exposures[:, None])
        spread = 1 + dispersion * means
        first = self.amounts * (1 + dispersion * self.counts[:, None]) * means / spread
        return first, first / spread

    def derivatives(self, values: Array) -> tuple[Array, Array]:
        # The closed forms in the dispersion cancel as it goes to 0, and differences do not.
        gradient, hessian = super().derivatives(values)
        step = 0.002 * values[:, -1]
        moved = [values + sign * step[:, None] * np.eye(values.shape[1])[-1] for sign in (1, -1)]
        ahead, behind, here = map(self.log_likelihood, [*moved, values])
        eta = self._eta(values)
        crossed = self._total(
            self._slopes(eta.copy(), moved[1])[0] - self._slopes(eta, moved[0])[0]
        )
        hessian[:, -1] = hessian[:, :, -1] = crossed @ self.mapping / (2 * step[:, None])
        gradient[:, -1], hessian[:, -1, -1] = (
            (ahead - behind) / (2 * step),
            (ahead + behind - 2 * here) / step**2,
        )
        return gradient, hessian
