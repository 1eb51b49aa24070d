"""Joint draws of several discounts."""

from __future__ import annotations

import numpy as np

from powerprior.arrays import Array, log_sum
from powerprior.errors import ToleranceError
from powerprior.quadrature.interface import Integrand
from powerprior.quadrature.proposal import Proposal

_BATCH = 20_000
#: The share of the posterior that may lie above the envelope, and so be drawn too rarely.
_ABOVE_ENVELOPE = 1e-4
_LEAST_ACCEPTANCE = 2e-4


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
