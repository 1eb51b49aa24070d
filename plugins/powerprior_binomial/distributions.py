"""The binomial and beta-binomial distributions, accurate at any size."""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy.special import betainc, betaincc

from powerprior.plugin import Array, Beta, Distribution, Values, special

_LONGEST_SUM, _MOST_TERMS = 20_000, 10_000_000


def log_binomial(events: Values, n: Values, p: Values, q: Values) -> Values:
    """The binomial log probability, where q is 1 - p with its own digits."""
    rest, remainder = np.subtract(n, events), special.log_factorial_remainder
    whole, *parts = remainder(np.array([n + 0 * rest, events + 0 * rest, rest]))
    return whole - sum(parts) - special.deviance(events, n * p) - special.deviance(rest, n * q)


def log_beta_ratio(
    alpha: Values, beta: Values, p: Values, q: Values, added: tuple[Values, Values]
) -> Values:
    """log of Beta(alpha, beta)'s density over the updated one's, at the latter's mean (p, q)."""
    total, more_alpha, more_beta = alpha + beta, alpha + added[0], beta + added[1]
    shapes = more_alpha, more_beta, total, alpha, beta, more_alpha + more_beta
    terms = special.log_gamma_remainder(np.array(np.broadcast_arrays(*shapes)))
    misfit = special.deviance(alpha, total * p) + special.deviance(beta, total * q)
    return terms[:3].sum(axis=0) - terms[3:].sum(axis=0) - misfit


def log_weighted_evidence(
    alpha: Values, beta: Values, events: Values, n: Values, weight: Values
) -> Values:
    """Log of the mean of binomial probability ** weight under Beta(alpha, beta)."""
    # Evidence = likelihood * prior / posterior at any point. At the posterior mean none is large.
    added = weight * events, weight * (n - events)
    total = alpha + beta + weight * n
    p, q = (alpha + added[0]) / total, (beta + added[1]) / total
    return weight * log_binomial(events, n, p, q) + log_beta_ratio(alpha, beta, p, q, added)


@attrs.frozen(eq=False, repr=False)
class Binomial(Distribution):
    """Events among n patients who each have probability p."""

    discrete = True

    n: int
    p: Values

    def support(self) -> tuple[float, float]:
        return 0.0, float(self.n)

    def _logpdf(self, x: Values) -> Values:
        return log_binomial(x, self.n, self.p, 1 - self.p)

    def _cdf(self, x: Values) -> Values:
        return np.where(x < self.n, betaincc(x + 1, self.n - x, self.p), 1.0)

    def _sf(self, x: Values) -> Values:
        return np.where(x < self.n, betainc(x + 1, self.n - x, self.p), 0.0)

    def _mean(self) -> Values:
        return self.n * self.p

    def _var(self) -> Values:
        return self.n * self.p * (1 - self.p)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.binomial(self.n, self.p, shape)


@attrs.frozen(eq=False, repr=False)
class BetaBinomialCounts(Distribution):
    """Events among n patients whose shared probability is Beta(alpha, beta)."""

    discrete = True

    n: int
    alpha: Values
    beta: Values

    def support(self) -> tuple[float, float]:
        return 0.0, float(self.n)

    def _logpdf(self, x: Values) -> Values:
        return log_weighted_evidence(self.alpha, self.beta, x, self.n, 1.0)

    def _cdf(self, x: Values) -> Values:
        return self._tail_of(x, upper=False)

    def _sf(self, x: Values) -> Values:
        return self._tail_of(x, upper=True)

    def _tail_of(self, x: Array, *, upper: bool) -> Values:
        batch = np.broadcast(self.alpha, self.beta).shape
        if self.n > _LONGEST_SUM or self.n * np.prod(batch) > _MOST_TERMS:
            # At most x of n uniforms lie below a probability if the next in order lies above it.
            shared, next_in_order = Beta(self.alpha, self.beta), Beta(x + 1, self.n - x)
            first, second = (next_in_order, shared) if upper else (shared, next_in_order)
            return np.where(x < self.n, first.chance_below(second), float(not upper))
        last = (self.n - 1 - x if upper else x).astype(int)
        return np.where(
            last < 0, 0.0, self._sums[(int(upper), last, *np.indices(batch, sparse=True))]
        )

    @functools.cached_property
    def _sums(self) -> Array:
        """The running totals of the probabilities, from below and from above."""
        # Each probability follows from the one before it by a ratio.
        batch = np.broadcast(self.alpha, self.beta).shape
        k = np.arange(self.n).reshape(-1, *[1] * len(batch))
        ratios = (self.n - k) / (k + 1) * ((self.alpha + k) / (self.beta + (self.n - k - 1)))
        logs = np.concatenate([np.zeros((1, *batch)), np.log(ratios).cumsum(axis=0)])
        terms = np.exp(logs - logs.max(axis=0))
        return np.asarray(np.cumsum([terms, terms[::-1]], axis=1) / terms.sum(axis=0))

    def _mean(self) -> Values:
        return self.n * self.alpha / (self.alpha + self.beta)

    def _var(self) -> Values:
        total = self.alpha + self.beta
        return self._mean() * self.beta / total * (total + self.n) / (total + 1)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return rng.binomial(self.n, rng.beta(self.alpha, self.beta, shape))
