"""An importance sampler for many discounts, adapted to the integrand.

    q(a) = sum_j share_j p(a) exp(-rates_j @ a) / E[exp(-rates_j @ a)].

The proposal is a mixture whose components are the prior times exp(-rates @ a). Conflict acts
mostly through the history's total weight, so rates proportional to the studies' sizes, on a ladder
of scales, reach every place where the posterior can sit. Expectation-maximization does the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.errors import ToleranceError
from powerprior.quadrature.interface import Integrand
from powerprior.quadrature.marginal import no_tilt
from powerprior.quadrature.prior import FLOOR
from powerprior.quadrature.quasi_monte_carlo.tilted import TiltedPrior, axis_of

_RUNG = 5.0  # the ratio between scales on the ladder
_PILOT = 4096
_ROUNDS = 12
_MOST_COMPONENTS = 16
_ALIKE = 0.15
_BLOCK = 2**20  # numbers worked on at once
_DEFENCE = 0.05  # the share of points that stay on the ladder
_BATCH = 20_000
#: The share of the posterior that may lie above the envelope, and so be drawn too rarely.
_ABOVE_ENVELOPE = 1e-4
_LEAST_ACCEPTANCE = 2e-4


@attrs.frozen(eq=False)
class ImportanceSample:
    """Points, one to a row, whose weights sum to an unbiased estimate of the integral."""

    nodes: Array
    log_weights: Array
    #: The log probability of each component at each point.
    log_shares: Array


@attrs.frozen(eq=False)
class Proposal:
    """A mixture with one row of `rates` and one of `shares` for each component."""

    integrand: Integrand
    axes: tuple[TiltedPrior, ...]
    rates: Array
    shares: Array
    #: The rates that it started from. They stay in the mixture, as a defence.
    ladder: Array

    @classmethod
    def adapted(
        cls, integrand: Integrand, rng: np.random.Generator, points: int = _PILOT
    ) -> Proposal:
        sizes = np.ones(len(integrand.priors)) if integrand.sizes is None else integrand.sizes
        sizes = sizes / sizes.max()
        rungs = math.ceil(math.log(1e9 / max(sizes.min(), 1e-6)) / math.log(_RUNG))
        ladder = np.append(0, _RUNG ** np.arange(rungs))[:, None] * sizes
        axes = tuple(map(axis_of, integrand.priors))
        ladder = np.vstack([_modes(integrand, axes, ladder), ladder])
        even = np.full(len(ladder), 1 / len(ladder))
        return cls(integrand, axes, ladder, even, ladder)._trained(points, rng)

    def retrained(self, rng: np.random.Generator) -> Proposal:
        """A closer fit for a hard case, from more points.

        It also tries each discount on its own outside the main component's tilt: under conflict
        the posterior often has a mode for each small study that could still be borrowed.
        """
        main = self.rates[self.shares.argmax()]
        freed = (main * (1 - 0.9 * np.eye(len(main))))[np.argsort(np.abs(main))[:_MOST_COMPONENTS]]
        shares = np.append(self.shares * 0.7, np.full(len(freed), 0.3 / len(freed)))
        wider = attrs.evolve(self, rates=np.vstack([self.rates, freed]), shares=shares)
        return wider._trained(8 * _PILOT, rng)

    def _trained(self, points: int, rng: np.random.Generator) -> Proposal:
        proposal, best = self, 0.0
        for attempt in range(_ROUNDS):
            counts = np.ceil(proposal.shares * points).astype(int)
            sample = proposal.sample(counts, rng.random((counts.sum(), len(self.axes))))
            effective = _effective(sample.log_weights)
            proposal = proposal._improved(sample)
            if attempt >= 2 and points / 20 < effective < best * 1.03:
                break
            best = max(best, effective)
        return proposal

    def without(self, axis: int) -> Proposal:
        """The marginal proposal of the other discounts. Its samples integrate their priors."""
        kept = [k for k in range(len(self.axes)) if k != axis]
        flat = Integrand(tuple(self.integrand.priors[k] for k in kept), no_tilt)
        axes = tuple(self.axes[k] for k in kept)
        return Proposal(flat, axes, self.rates[:, kept], self.shares, self.ladder[:, kept])

    def scramble(self, points: int, rng: np.random.Generator) -> Iterator[ImportanceSample]:
        """About so many scrambled Sobol points, in blocks."""
        from scipy.stats import qmc

        # Each component takes an aligned run of 2 ** m points, which is evenly spread by itself.
        counts = 2 ** np.maximum(np.round(np.log2(self.shares * points)), 1).astype(int)
        order = np.argsort(-counts, kind="stable")
        ordered, counts = attrs.evolve(self, rates=self.rates[order]), counts[order]
        sobol, total = qmc.Sobol(len(self.axes), rng=rng), int(counts.sum())
        block = max(2 ** int(math.log2(_BLOCK / len(self.axes))), 2 * _PILOT)
        block = min(block, 2 ** math.ceil(math.log2(total)))
        for start in range(0, total, block):
            yield ordered.sample(counts, sobol.random(block)[: total - start] + 2.0**-31, start)

    def sample(self, counts: Array, uniforms: Array, start: int = 0) -> ImportanceSample:
        """Map points through the components, `counts` of them through each in turn.

        The rows of `uniforms` are those from number `start` on.
        """
        component = counts.cumsum().searchsorted(start + np.arange(len(uniforms)), side="right")
        a, complements = np.empty((2, len(self.axes), len(component)))
        log_weights, log_totals = -np.log(counts[component]), np.zeros(len(counts))
        for row, axis in enumerate(self.axes):
            t, log_ratio, log_total = axis.sample(self.rates[:, row], component, uniforms[:, row])
            a[row], complements[row] = axis.prior.discounts(t), axis.prior.complements(t)
            log_weights, log_totals = log_weights + log_ratio, log_totals + log_total
        nodes = np.maximum(a, FLOOR).T
        # Each component answers for its share of the integrand. The shares total 1 everywhere,
        # so the estimate has no bias even though they use the components' ideal densities.
        log_shares = np.log(counts) - log_totals - nodes @ self.rates.T
        log_shares -= log_sum(log_shares)[:, None]
        log_weights += log_shares[np.arange(len(component)), component]
        return ImportanceSample(
            nodes, log_weights + self.integrand.log_value(nodes, complements.T), log_shares
        )

    def _improved(self, sample: ImportanceSample) -> Proposal:
        log_weights = sample.log_weights
        if self.integrand.influence is not None:
            shares = np.exp(log_weights - log_sum(log_weights))
            log_weights = log_weights + np.log(self.integrand.influence(sample.nodes, shares))
        # While a few points hold all the weight, flatten it, so that the search does not collapse.
        while _effective(log_weights) < 60 < np.isfinite(log_weights).sum() / 2:
            log_weights = log_weights * 0.7
        weights = np.exp(sample.log_shares + (log_weights - log_sum(log_weights))[:, None])
        shares = weights.sum(axis=0)
        # A rung that holds next to nothing is no defence, and every component costs time.
        ladder = self.ladder[(shares[-len(self.ladder) :] > 1e-12) | ~self.ladder.any(axis=1)]
        kept, members = self._merged(shares)
        weights, shares = weights @ members, shares @ members
        weights /= shares
        means = weights.T @ sample.nodes
        # Move a rate only as far as the sample can tell its mean from the component's own.
        noise = (weights**2).T @ sample.nodes**2 - 2 * means * ((weights**2).T @ sample.nodes)
        noise += means**2 * (weights**2).sum(axis=0)[:, None]
        rates, doubt = self.rates[kept].copy(), 2 + 2 * math.log(len(self.axes))
        for row, axis in enumerate(self.axes):
            before = axis.means_for(self.rates[kept, row])
            change = (means[:, row] - before) ** 2
            trust = np.maximum(1 - doubt * np.abs(noise[:, row]) / (change + 1e-300), 0)
            moved = axis.rates_for(before + trust * (means[:, row] - before))
            rates[:, row] = np.where(trust > 0, moved, rates[:, row])
        defence = np.full(len(ladder), _DEFENCE / len(ladder))
        shares = np.append(shares / shares.sum() * (1 - _DEFENCE), defence)
        return attrs.evolve(self, rates=np.vstack([rates, ladder]), shares=shares, ladder=ladder)

    def _merged(self, shares: Array) -> tuple[list[int], Array]:
        """The heaviest components that differ, and which of them each component joins.

        Quasi-random points do better in one long run than in several short ones.
        """
        columns = zip(self.axes, self.rates.T, strict=True)
        means = np.column_stack([axis.means_for(rates) for axis, rates in columns])
        kept: list[int] = []
        members = np.zeros((len(shares), _MOST_COMPONENTS))
        for row in np.argsort(-shares)[: (shares > 2e-3).sum()]:
            # The symmetric Kullback-Leibler divergence within an exponential family.
            apart = np.vecdot(self.rates[kept] - self.rates[row], means[row] - means[kept])
            if kept and apart.min() < _ALIKE:
                members[row, apart.argmin()] = 1
            elif len(kept) < _MOST_COMPONENTS:
                members[row, len(kept)] = 1
                kept.append(int(row))
        return kept, members[:, : len(kept)]


def _modes(integrand: Integrand, axes: tuple[TiltedPrior, ...], rates: Array) -> Array:
    """Rates that match the log integrand's slopes at their own means, from each starting row.

    Sampling alone cannot find a posterior that is narrow in many directions at once.
    """
    shrunk = np.vstack([np.ones(len(axes)), 1 - 1e-3 * np.eye(len(axes))])
    for attempt in range(24):
        means = np.column_stack([axis.means_for(r) for axis, r in zip(axes, rates.T, strict=True)])
        points = np.maximum(means[:, None, :] * shrunk, FLOOR).reshape(-1, len(axes))
        logs = integrand.log_value(points, 1 - points).reshape(len(means), -1)
        slopes = (logs[:, 1:] - logs[:, :1]) / (1e-3 * means)
        pace = 0.5 if attempt < 16 else 0.2  # slower at the end, to calm a swing across a ridge
        rates = np.sinh((1 - pace) * np.arcsinh(rates) + pace * np.arcsinh(slopes))
        rates = rates[np.unique(np.arcsinh(rates).round(1), axis=0, return_index=True)[1]]
    return rates


def _effective(log_weights: Array) -> float:
    """The number of equally weighted points that would be as precise."""
    return float(np.exp(2 * log_sum(log_weights) - log_sum(2 * log_weights)))


def draw_discounts(integrand: Integrand, size: int, rng: np.random.Generator) -> Array:
    """Independent draws with shape (size, discounts), by rejection from the adapted proposal."""
    proposal = Proposal.adapted(integrand, rng)
    counts = np.ceil(proposal.shares * _BATCH).astype(int)
    accepted: list[Array] = []
    log_envelope = None
    while sum(map(len, accepted)) < size:
        sample = proposal.sample(counts, rng.random((counts.sum(), len(integrand.priors))))
        if log_envelope is None:
            log_envelope = _log_envelope(sample.log_weights)
        keep = sample.log_weights - log_envelope > -rng.exponential(size=counts.sum())
        accepted.append(sample.nodes[keep])
    return rng.permutation(np.concatenate(accepted))[:size]


def _log_envelope(log_weights: Array) -> float:
    log_total = log_sum(log_weights)
    weights = np.sort(np.exp(log_weights - log_total))[::-1]
    above = weights.cumsum() - weights * np.arange(1, len(weights) + 1)
    envelope = 1.25 * weights[above <= _ABOVE_ENVELOPE][-1]
    if envelope * len(weights) * _LEAST_ACCEPTANCE > 1:
        raise ToleranceError("the discounts depend on each other too strongly to be drawn jointly")
    return float(np.log(envelope) + log_total)
