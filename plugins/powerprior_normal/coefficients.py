"""The normal-inverse-gamma distribution of regression coefficients and their residual SD."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from powerprior.plugin import Array, Values
from powerprior_normal.distributions import StudentT
from powerprior_normal.triangle import Triangle, divide, merge, smallest_entries, variance
from powerprior_normal.unknown_variance import log_variance_ratio


class Coefficients(NamedTuple):
    """Weighted sums of squares and products, whose unit triangle is `unit @ basis`.

    The basis is the latest study's own triangle. It holds any large offset, so that what varies
    with the discounts keeps its digits. The last pivot is the residual sum of squares.
    """

    basis: Array
    unit: Array
    pivots: Array
    reach: Array
    shape: Values

    @classmethod
    def independent(cls, mean: Array, kappa: Array, shape: float, scale: float) -> Coefficients:
        size = len(mean) + 1
        basis = np.eye(size)
        basis[:-1, -1] = mean
        return cls(basis, np.eye(size), np.append(kappa, 2 * scale), np.zeros(size), shape)

    @property
    def scale(self) -> Values:
        return self.pivots[..., -1] / 2

    def step(self, study: Triangle, n: Values) -> tuple[Coefficients, Array]:
        """After a study that counts as `n` observations, and the gain in each pivot."""
        unit = self.unit + self.unit @ divide(self.basis - study.unit, study.unit)
        reach = np.maximum(self.reach, study.reach)
        added = np.multiply.outer(n, study.pivots)
        rows = np.eye(len(study.unit)) + divide(study.rest, study.unit)
        gain, unit = merge(self.pivots, unit, added, rows, smallest_entries(study, reach))
        return Coefficients(study.unit, unit, self.pivots + gain, reach, self.shape + n / 2), gain

    def log_evidence(self, study: Triangle, n: Values) -> Values:
        after, gain = self.step(study, n)
        # A flat direction would add the same infinite constant at every discount. Leave it out.
        before, after_logs = (np.log(np.where(p > 0, p, 1)) for p in (self.pivots, after.pivots))
        volume = (before - after_logs)[..., :-1].sum(axis=-1) / 2
        return volume + log_variance_ratio(self.shape, self.scale, n / 2, gain[..., -1] / 2)

    def _scores(self, row: Array) -> tuple[Array, Array]:
        """A combination of coefficients at the latest study's fit, and in orthogonal terms."""
        scores = divide(row, self.basis)
        origin = -scores[..., 0, -1]
        scores[..., -1] = 0.0
        return origin, divide(scores, self.unit)[..., 0, :]

    def flat_part(self, row: Array) -> Array:
        """What must be taken from a combination to leave one that this distribution knows."""
        return np.where(self.pivots == 0, self._scores(row)[1], 0.0)[..., None, :]

    def combination(self, row: Array, noise: Values = 0.0, shift: Values = 0.0) -> StudentT:
        """A combination of the coefficients, plus `shift` and an error of `noise` variances."""
        origin, scores = self._scores(row)
        factor = variance(scores, self.pivots, self.reach) + noise
        scale = np.sqrt(self.scale / self.shape) * np.sqrt(factor)
        return StudentT(origin, shift - scores[..., -1], scale, 2 * self.shape)

    def draw_given(self, sd: Values, rng: np.random.Generator) -> Array:
        # The means and the errors stay apart, since at a tiny discount an SD can be infinite.
        values = np.zeros((2, *self.pivots.shape))
        values[1] = rng.standard_normal(self.pivots.shape) / np.sqrt(self.pivots)
        values[0, ..., -1], values[1, ..., -1] = -1.0, 0.0
        for triangle in self.unit, self.basis:
            for k in reversed(range(values.shape[-1] - 1)):
                values[..., k] -= (triangle[..., k, k + 1 :] * values[..., k + 1 :]).sum(axis=-1)
        means, errors = values[..., :-1]
        with np.errstate(over="ignore"):
            return np.asarray(means + errors * np.expand_dims(sd, -1))

    def log_density_given(self, sd: Values, vector: Array) -> Values:
        """Of the coefficients, where `vector` is those and then -1."""
        errors = (self.unit @ (self.basis @ vector[..., None]))[..., :-1, 0]
        precisions = self.pivots[..., :-1] / np.expand_dims(sd, -1) ** 2
        return (np.log(precisions / (2 * np.pi)) - precisions * errors**2).sum(axis=-1) / 2
