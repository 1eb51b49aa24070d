"""An importance sampler for many discounts, adapted to the integrand.

The proposal is a mixture whose components are the prior times exp(-rates @ a). Conflict acts
mostly through the history's total weight, so rates proportional to the studies' sizes, on a ladder
of scales, reach every place where the posterior can sit. Expectation-maximization does the rest.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np
from scipy import special

from powerprior.arrays import Array, log_sum
from powerprior.quadrature.interface import Integrand
from powerprior.quadrature.prior import FLOOR, DiscountPrior

_KNOTS = 700
_RUNG = 5.0  # the ratio between scales on the ladder
_PILOT = 4096
_ROUNDS = 12
_DEFENCE = 0.05  # the share of points that stay on the ladder


@attrs.frozen(eq=False, slots=False)
class _Axis:
    """One discount's prior on knots, between which a component's log density is straight."""

    prior: DiscountPrior

    @functools.cached_property
    def table(self) -> tuple[Array, Array, Array]:
        panels = self.prior.panels.nodes
        knots = np.union1d(panels, np.linspace(panels[0, 0], panels[-1, -1], _KNOTS))
        return knots, self.prior.discounts(knots), np.maximum(self.prior.log_density(knots), -1e12)

    def tilted(self, rates: Array) -> tuple[Array, Array, Array]:
        """For each rate: the log density at the knots, the mass between them, and log E[tilt]."""
        knots, a, log_prior = self.table
        logs = log_prior - rates[:, None] * a
        peak = logs.max(axis=1, keepdims=True)
        logs = np.maximum(logs - peak, -600)
        higher = np.exp(np.maximum(logs[:, 1:], logs[:, :-1]))
        masses = np.diff(knots) * higher * special.exprel(-np.abs(np.diff(logs)))
        total = masses.sum(axis=1, keepdims=True)
        return logs - np.log(total), masses / total, (peak + np.log(total))[:, 0]

    @functools.cached_property
    def _rate_by_mean(self) -> tuple[Array, Array]:
        """The logit of the mean, rising, and the arcsinh of the rate that gives it."""
        scores, a = np.linspace(45, -25, 400), self.table[1]
        means = self.tilted(np.sinh(scores))[1] @ ((a[1:] + a[:-1]) / 2)
        return np.maximum.accumulate(_logit(means)), scores

    def rates_for(self, means: Array) -> Array:
        return np.asarray(np.sinh(np.interp(_logit(means), *self._rate_by_mean)))

    def means_for(self, rates: Array) -> Array:
        logits, scores = self._rate_by_mean
        return np.asarray(special.expit(np.interp(-np.arcsinh(rates), -scores, logits)))

    def sample(self, rates: Array, component: Array, uniforms: Array) -> tuple[Array, Array, Array]:
        """Coordinates, the log of prior over component there, and each component's log E[tilt]."""
        knots = self.table[0]
        logs, masses, log_totals = self.tilted(rates)
        above = masses.cumsum(axis=1)
        cell = np.empty(len(uniforms), int)
        bounds = component.searchsorted(np.arange(len(rates) + 1))
        for row, (start, stop) in enumerate(zip(bounds[:-1], bounds[1:], strict=True)):  # noqa: RUF007
            cell[start:stop] = above[row, :-1].searchsorted(uniforms[start:stop])
        at = component, cell
        share = 1 - (above[at] - uniforms) / masses[at]
        rise = np.diff(logs)[at]
        rise[np.abs(rise) < 1e-12] = 1e-12
        place = np.minimum(np.log1p(share.clip(0, 1 - 1e-16) * np.expm1(rise)) / rise, 1)
        t = knots[cell] + place * np.diff(knots)[cell]
        return t, self.prior.log_density(t) - logs[at] - place * rise, log_totals


@attrs.frozen(eq=False)
class Sample:
    """Points, one to a row, whose weights sum to an unbiased estimate of the integral."""

    nodes: Array
    log_weights: Array
    #: The log probability of each component at each point.
    log_shares: Array


@attrs.frozen(eq=False)
class Proposal:
    """A mixture with one row of `rates` and one of `shares` for each component."""

    integrand: Integrand
    axes: tuple[_Axis, ...]
    rates: Array
    shares: Array

    @classmethod
    def adapted(cls, integrand: Integrand, rng: np.random.Generator) -> Proposal:
        axes = {prior: _Axis(prior) for prior in integrand.priors}
        sizes = np.ones(len(integrand.priors)) if integrand.sizes is None else integrand.sizes
        sizes = sizes / sizes.max()
        rungs = math.ceil(math.log(1e9 / max(sizes.min(), 1e-6)) / math.log(_RUNG))
        ladder = np.append(0, _RUNG ** np.arange(rungs))[:, None] * sizes
        own = tuple(axes[prior] for prior in integrand.priors)
        ladder = np.vstack([_modes(integrand, own, ladder), ladder])
        proposal = cls(integrand, own, ladder, np.full(len(ladder), 1 / len(ladder)))
        best = 0.0
        for attempt in range(_ROUNDS):
            counts = np.ceil(proposal.shares * _PILOT).astype(int)
            sample = proposal.sample(counts, rng.random((counts.sum(), len(sizes))))
            effective = _effective(sample.log_weights)
            proposal = proposal._improved(sample, ladder)
            if attempt >= 2 and _PILOT / 20 < effective < best * 1.1:
                break
            best = max(best, effective)
        return proposal

    def sample(self, counts: Array, uniforms: Array, start: int = 0) -> Sample:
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
        return Sample(
            nodes, log_weights + self.integrand.log_value(nodes, complements.T), log_shares
        )

    def _improved(self, sample: Sample, ladder: Array) -> Proposal:
        log_weights = sample.log_weights
        if self.integrand.influence is not None:
            shares = np.exp(log_weights - log_sum(log_weights))
            log_weights = log_weights + np.log(self.integrand.influence(sample.nodes, shares))
        # While a few points hold all the weight, flatten it, so that the search does not collapse.
        while _effective(log_weights) < 60 < np.isfinite(log_weights).sum() / 2:
            log_weights = log_weights * 0.7
        weights = np.exp(sample.log_shares + (log_weights - log_sum(log_weights))[:, None])
        shares = weights.sum(axis=0)
        kept = np.argsort(-shares)[:10]
        kept = kept[shares[kept] > 2e-3]
        weights = weights[:, kept] / shares[kept]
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
        shares = np.append(shares[kept] / shares[kept].sum() * (1 - _DEFENCE), defence)
        return attrs.evolve(self, rates=np.vstack([rates, ladder]), shares=shares)


def _modes(integrand: Integrand, axes: tuple[_Axis, ...], rates: Array) -> Array:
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


def _logit(means: Array) -> Array:
    return np.asarray(special.logit(means.clip(1e-300, 1 - 1e-15)))


def _effective(log_weights: Array) -> float:
    """The number of equally weighted points that would be as precise."""
    return float(np.exp(2 * log_sum(log_weights) - log_sum(2 * log_weights)))
