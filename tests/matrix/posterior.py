"""A power prior or its posterior, by brute force over the nodes of the discounts' prior."""

import functools
import math

import attrs
import numpy as np
from scipy import special

from matrix.priors import Best, Independent


@attrs.frozen(slots=False)
class Mixture:
    parts: object
    weights: np.ndarray

    def cdf(self, x):
        return self.parts.cdf(np.asarray(x)[..., None]) @ self.weights

    def pdf(self, x):
        return self.parts.pdf(np.asarray(x)[..., None]) @ self.weights

    def moment(self, k):
        return self.parts.moment(k) @ self.weights

    def odds_moment(self, k):
        return self.parts.odds_moment(k) @ self.weights

    @functools.cached_property
    def mean(self):
        return self.moment(1)

    @functools.cached_property
    def var(self):
        return self.moment(2) - self.mean**2

    @property
    def sd(self):
        return math.sqrt(self.var)

    def quantile(self, share, near):
        """One step of Newton's method. Its error is the square of the distance from `near`."""
        return near - (self.cdf(near) - share) / self.pdf(near)

    def grid(self, level):
        """Points and steps to integrate over the support: a trapezoid rule, stretched."""
        step, mean = (1 / 8, 1 / 6)[level], self.mean
        t = np.arange(-4.6, 4.6, step)
        z, dz = self.sd * np.sinh(t), self.sd * np.cosh(t) * step
        if self.parts.support == (0, 1):
            x = special.expit(special.logit(mean) + (z / mean / (1 - mean)).clip(-30, 30))
            return x, dz * x * (1 - x) / mean / (1 - mean)
        if self.parts.support == (0, math.inf):
            return mean * np.exp(z / mean), dz * np.exp(z / mean)
        return mean + z, dz


@attrs.frozen(slots=False)
class Belief:
    """With no `current` study this is the power prior."""

    family: object
    history: list
    rule: object
    current: dict | None
    level: int

    def but(self, **changes):
        return attrs.evolve(self, **changes)

    def at(self, discount):
        return self.but(rule=Independent([discount] * len(self.history)))

    def without(self, study):
        if len(self.history) == 1:
            return self.at(0.0)
        history = self.history[:study] + self.history[study + 1 :]
        return self.but(history=history, rule=self.rule.without(study))

    @functools.cached_property
    def prior(self):
        return self.but(current=None)

    @functools.cached_property
    def _statistics(self):
        return np.transpose([self.family.statistic(study) for study in self.history])

    def _before(self, discounts):
        return np.c_[self.family.start] + self._statistics @ discounts.T

    def _after(self, discounts):
        added = np.c_[self.family.statistic(self.current)] if self.current else 0
        return self._before(discounts) + added

    def log_marginal(self, discounts):
        total = self.family.log_total
        return total(self._after(discounts)) - total(self._before(discounts))

    def _masses(self, discounts, weights):
        """The nodes' masses before the current data and after, up to one constant."""
        if not getattr(self.rule, "normalized", True):
            weights = weights * np.exp(self.family.log_total(self._before(discounts)))
        return weights, weights * np.exp(self.log_marginal(discounts))

    @functools.cached_property
    def _nodes(self):
        if isinstance(self.rule, Best):
            return self.rule.search(self.log_marginal, self.level)
        return self.rule.nodes(self.level)

    @property
    def discounts(self):
        return self._nodes[0]

    @functools.cached_property
    def _mass(self):
        return self._masses(*self._nodes)

    @functools.cached_property
    def weights(self):
        return np.ones(1) if len(self.discounts) == 1 else self._mass[1] / self._mass[1].sum()

    @property
    def log_evidence(self):
        return math.log(self._mass[1].sum() / self._mass[0].sum())

    @functools.cached_property
    def state(self):
        return self._after(self.discounts)

    def parameter(self, index):
        return Mixture(self.family.marginal(self.state, index), self.weights)

    @functools.cached_property
    def theta(self):
        return self.parameter(0)

    @property
    def discount_means(self):
        return self.weights @ self.discounts

    @property
    def discount_sds(self):
        return np.sqrt(self.weights @ (self.discounts - self.discount_means) ** 2)

    def discount_quantile(self, study, share, near):
        below, above = (
            self._masses(*self.rule.nodes(self.level, (study, x)))[1].sum() / self._mass[1].sum()
            for x in (near, near * (1 + 1e-5))
        )
        return near - (below - share) * near * 1e-5 / (above - below)

    @property
    def by_variance_ratio(self):
        return self.family.size(self.current) * (self.at(0.0).theta.var / self.theta.var - 1)

    @property
    def borrowed(self):
        size = self.family.moment_size
        if not size:
            return self.by_variance_ratio
        added = size(self) - size(self.at(0.0))
        if "follow_up" not in getattr(self.family, "constants", ()):
            return added
        # Sizes count patients followed as planned, so they are scaled to the history's own.
        sizes = [self.family.size(study) for study in self.history]
        if len(self.weights) == 1:
            return self.discounts[0] @ sizes
        return added * sum(sizes) / (size(self.at(1.0)) - size(self.at(0.0)))

    @property
    def elir(self):
        x, steps = self.theta.grid(self.level)
        parts = self.theta.parts.pdf(x[:, None]) * self.weights + 1e-300
        slope, bend = self.theta.parts.slopes(x[:, None])
        mean = (parts * slope).sum(axis=1, keepdims=True) / parts.sum(axis=1, keepdims=True)
        curvature = -(parts * (bend + (slope - mean) ** 2)).sum(axis=1)
        return steps @ (curvature / self.family.information(x))
