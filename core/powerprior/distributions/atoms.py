"""A distribution on a few points, such as a fixed discount.

P(X <= x) = the sum of p_i over the values v_i <= x.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array, ArrayLike, Values
from powerprior.distributions.base import Distribution, _plain, _points
from powerprior.errors import UnsupportedError


@attrs.frozen(eq=False, repr=False)
class Atoms(Distribution):
    """Point masses at increasing `values`. `pdf` and `pmf` give the probability of a value."""

    values: Array
    probabilities: Array

    @classmethod
    def at(cls, value: float) -> Atoms:
        return cls(np.array([value], float), np.ones(1))

    @classmethod
    def of(cls, values: Array, probabilities: Array) -> Atoms:
        """From values in any order, with repeats."""
        distinct, place = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(place, probabilities))

    def support(self) -> tuple[float, float]:
        return float(self.values[0]), float(self.values[-1])

    def pmf(self, x: ArrayLike) -> Values:
        return self.pdf(x)

    def _logpdf(self, x: Values) -> Values:
        return np.log((x[..., None] == self.values) @ self.probabilities)

    def _cdf(self, x: Values) -> Values:
        return (x[..., None] >= self.values) @ self.probabilities

    def _sf(self, x: Values) -> Values:
        return (x[..., None] < self.values) @ self.probabilities

    def _tail(self, x: Values, *, upper: bool) -> Values:
        return _plain(np.minimum(self._sf(_points(x)) if upper else self._cdf(_points(x)), 1))

    def _ppf(self, q: Values) -> Values:
        return self.values[self.probabilities.cumsum()[:-1].searchsorted(q)]

    def _isf(self, q: Values) -> Values:
        return self._ppf(1 - q)

    def _mean(self) -> Values:
        return self.probabilities @ self.values

    def _var(self) -> Values:
        return self.probabilities @ (self.values - self._mean()) ** 2

    def _shortest(self, level: float) -> tuple[float, float]:
        held = self._cdf(self.values) - (self._cdf(self.values) - self.probabilities)[:, None]
        widths = self.values - self.values[:, None]
        widths = np.where((held >= level - 1e-15) & (widths >= 0), widths, np.inf)
        first, last = np.unravel_index(widths.argmin(), widths.shape)
        return float(self.values[first]), float(self.values[last])


@attrs.frozen(eq=False, repr=False)
class Simulated(Atoms):
    """The distribution of `size` simulated values."""

    size: int = 1

    @classmethod
    def among(cls, values: Values) -> Simulated:
        distinct, counts = np.unique(np.asarray(values, float), return_counts=True)
        return cls(distinct, counts / counts.sum(), int(counts.sum()))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool((self.values % 1 == 0).all())

    def _logpdf(self, x: Values) -> Values:
        if not self.discrete:
            raise UnsupportedError("simulated values give no density; use cdf, or ppf")
        return super()._logpdf(x)

    def _shortest(self, level: float) -> tuple[float, float]:
        return Distribution._shortest(self, level)  # the search over all pairs would be too long

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, from {self.size:,} simulations>"
