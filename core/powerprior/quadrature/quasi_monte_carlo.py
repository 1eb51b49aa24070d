"""The rule for any number of discounts and any model."""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.arrays import Array, log_sum
from powerprior.quadrature.interface import LEAST_ERROR, Integral, Integrand, Quadrature
from powerprior.quadrature.proposal import Proposal, Sample
from powerprior.quadrature.tabulated import Histogram

_REPLICATES = 8
#: The stated error in standard errors. With 8 replicates it fails for 1 figure in 200.
_MARGIN = 4.0
_FEWEST, _MOST = 2**10, 2**19  # points in each replicate
_MOST_WORK = 2**26  # points times discounts, in each replicate
_MOST_KEPT = 2**22  # numbers that each replicate keeps
_BLOCK = 2**21  # numbers worked on at once


@attrs.frozen
class QuasiMonteCarlo(Quadrature):
    """Scrambled Sobol points under an adapted proposal. Independent scrambles give the error."""

    name = "quasi-monte-carlo"
    aim = 1e-3

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        rng = np.random.default_rng(seed)
        proposal = Proposal.adapted(integrand, rng)
        pilot = next(_samples(proposal, 4 * _FEWEST, rng))
        kept = _condensed(integrand, pilot.nodes[:1]).size
        room = min(_MOST, _MOST_WORK / len(integrand.priors), _MOST_KEPT / kept)
        points, most = _FEWEST, max(_FEWEST, 2 ** int(math.log2(room)))
        while True:
            result = _replicated(integrand, proposal, pilot, points, rng)
            # The error falls about as fast as points ** -0.7, and no faster than points ** -1.5.
            hopeless = points > _FEWEST and result.error * (points / most) ** 1.5 > 10 * tolerance
            if result.error <= tolerance or points >= most or hopeless:
                return attrs.evolve(result, converged=result.error <= tolerance)
            doublings = math.ceil(math.log2(min(result.error / tolerance, 8) * 1.1) / 0.7)
            points = min(points * 2**doublings, most)


def _samples(proposal: Proposal, points: int, rng: np.random.Generator) -> Iterator[Sample]:
    """One scramble of about so many points, in blocks."""
    from scipy.stats import qmc

    # Each component takes an aligned run of 2 ** m points, which is evenly spread by itself.
    counts = 2 ** np.maximum(np.round(np.log2(proposal.shares * points)), 1).astype(int)
    order = np.argsort(-counts, kind="stable")
    proposal, counts = attrs.evolve(proposal, rates=proposal.rates[order]), counts[order]
    sobol, total = qmc.Sobol(len(proposal.axes), rng=rng), int(counts.sum())
    block = max(2 ** int(math.log2(_BLOCK / len(proposal.axes))), 8 * _FEWEST)
    block = min(block, 2 ** math.ceil(math.log2(total)))
    for start in range(0, total, block):
        uniforms = sobol.random(block)[: total - start] + 2.0**-31
        yield proposal.sample(counts, uniforms, start)


def _replicated(
    integrand: Integrand, proposal: Proposal, pilot: Sample, points: int, rng: np.random.Generator
) -> Integral:
    # Points are not kept: with hundreds of studies they would not fit in memory.
    log_scale = log_sum(pilot.log_weights)
    priors = integrand.priors if integrand.derived is None else integrand.derived.priors
    columns = zip(priors, _reported(integrand, pilot.nodes).T, strict=True)
    blank = [
        Histogram.around(prior, a, np.exp(pilot.log_weights - log_scale)) for prior, a in columns
    ]
    parts = []
    for _ in range(_REPLICATES):
        histograms, nodes, log_weights = blank, [], []
        for sample in _samples(proposal, points, rng):
            weights = np.exp(np.clip(sample.log_weights - log_scale, -600, 600))
            pairs = zip(histograms, _reported(integrand, sample.nodes).T, strict=True)
            histograms = [histogram.with_points(a, weights) for histogram, a in pairs]
            nodes.append(_condensed(integrand, sample.nodes))
            log_weights.append(sample.log_weights)
        parts.append((histograms, np.concatenate(nodes), np.concatenate(log_weights)))

    def integral(chosen: list[tuple[list[Histogram], Array, Array]]) -> Integral:
        histograms, nodes, log_weights = zip(*chosen, strict=True)
        marginals = tuple(Histogram.pooled(each) for each in zip(*histograms, strict=True))
        logs = np.concatenate(log_weights) - math.log(len(chosen))
        result = Integral.from_log_weights(np.concatenate(nodes), logs, marginals)
        return attrs.evolve(result, condensed=integrand.condense is not None)

    estimate = integral(parts)
    gaps = [integrand.gaps(estimate, integral([part])) for part in parts]
    variances = np.square(gaps).sum(axis=0) / (_REPLICATES * (_REPLICATES - 1))
    return attrs.evolve(estimate, error=max(_MARGIN * math.sqrt(variances.max()), LEAST_ERROR))


def _reported(integrand: Integrand, nodes: Array) -> Array:
    return nodes if integrand.derived is None else integrand.derived.values(nodes)


def _condensed(integrand: Integrand, nodes: Array) -> Array:
    return nodes if integrand.condense is None else integrand.condense(nodes)
