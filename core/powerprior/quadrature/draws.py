"""Joint draws of the discounts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from powerprior.arrays import Array, log_sum
from powerprior.distributions.base import Distribution
from powerprior.quadrature.prior import FLOOR, DiscountPrior
from powerprior.quadrature.proposal import Proposal, sample_all

_CHAINS = 5_000
_POOL = 4
_MOVES = 40


def draw_discounts(
    priors: tuple[DiscountPrior, ...],
    log_value: Callable[[Array, Array], Array],
    marginals: tuple[Distribution, ...],
    size: int,
    rng: np.random.Generator,
) -> Array:
    """Draws with shape (size, discounts). One discount is drawn by inverting its distribution.

    Several are proposed from their marginals and resampled by importance. Each draw then takes
    its own Metropolis steps, which part the repeats and keep the joint distribution.
    """
    if len(priors) == 1:
        return np.asarray(np.maximum(marginals[0].rvs(size, rng), FLOOR)[:, None])
    proposals = [Proposal.like(*pair, 1e-3) for pair in zip(priors, marginals, strict=True)]
    blocks = [min(_CHAINS, size - done) for done in range(0, size, _CHAINS)]
    return np.concatenate([_chains(proposals, log_value, block, rng) for block in blocks])


def _chains(
    proposals: list[Proposal],
    log_value: Callable[[Array, Array], Array],
    size: int,
    rng: np.random.Generator,
) -> Array:
    def propose(count: int) -> tuple[Array, Array]:
        return sample_all(proposals, rng.random((len(proposals), count)))[1:]

    def log_weight(a: Array, log_ratios: Array) -> Array:
        return np.asarray(log_value(a.T, 1 - a.T) + log_ratios.sum(axis=0))

    a, ratios = propose(_POOL * _CHAINS)
    weights = log_weight(a, ratios)
    shares = np.exp(weights - log_sum(weights))
    chosen = rng.choice(len(weights), size, p=shares / shares.sum())
    a, ratios, weights = a[:, chosen], ratios[:, chosen], weights[chosen]
    moved = np.zeros(size)
    for move in range(_MOVES):
        # Bold moves part the repeats at once where they can; timid ones are accepted where not.
        renewed = rng.random(a.shape) < (1, 0.5, 1, 2 / (len(a) + 1))[move % 4]
        fresh, fresh_ratios = propose(size)
        fresh, fresh_ratios = np.where(renewed, fresh, a), np.where(renewed, fresh_ratios, ratios)
        fresh_weights = log_weight(fresh, fresh_ratios)
        accepted = fresh_weights - weights > -rng.exponential(size=size)
        a, ratios = np.where(accepted, fresh, a), np.where(accepted, fresh_ratios, ratios)
        weights = np.where(accepted, fresh_weights, weights)
        moved += accepted * renewed.mean(axis=0)
        if moved.mean() > 6:
            break
    return np.asarray(a.T)
