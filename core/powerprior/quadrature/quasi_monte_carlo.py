"""The rule for any number of discounts and any model."""

from __future__ import annotations

import math

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.quadrature.interface import Integral, Integrand, Quadrature
from powerprior.quadrature.proposal import Proposal, Sample
from powerprior.quadrature.tabulated import Tabulated

_REPLICATES = 8
#: The stated error in standard errors. With 8 replicates it fails for 1 figure in 200.
_MARGIN = 4.0
_FEWEST, _MOST = 2**10, 2**18  # points in each replicate
_MOST_NUMBERS = 2**21  # points times discounts, in each replicate


@attrs.frozen
class QuasiMonteCarlo(Quadrature):
    """Scrambled Sobol points under an adapted proposal. Independent scrambles give the error."""

    name = "quasi-monte-carlo"
    aim = 1e-3

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        rng = np.random.default_rng(seed)
        proposal = Proposal.adapted(integrand, rng)
        most = min(_MOST, 2 ** int(math.log2(_MOST_NUMBERS / len(integrand.priors))))
        points = _FEWEST
        while True:
            result = _replicated(integrand, proposal, points, rng)
            if result.error <= tolerance or points >= most:
                return attrs.evolve(result, converged=result.error <= tolerance)
            # The error falls about as fast as points ** -0.7.
            doublings = math.ceil(math.log2(min(result.error / tolerance, 8) * 1.1) / 0.7)
            points = min(points * 2**doublings, most)


def _replicated(
    integrand: Integrand, proposal: Proposal, points: int, rng: np.random.Generator
) -> Integral:
    from scipy.stats import qmc

    # Each component takes an aligned run of 2 ** m points, which is evenly spread by itself.
    counts = 2 ** np.maximum(np.round(np.log2(proposal.shares * points)), 1).astype(int)
    order = np.argsort(-counts, kind="stable")
    proposal, counts = attrs.evolve(proposal, rates=proposal.rates[order]), counts[order]
    ends = np.cumsum([0] + [counts.sum()] * _REPLICATES)
    nodes, log_weights = np.empty((len(integrand.priors), ends[-1])).T, np.empty(ends[-1])
    parts = [slice(start, start + ends[1]) for start in ends[:-1]]
    for part in parts:
        sobol = qmc.Sobol(len(integrand.priors), rng=rng)
        uniforms = np.vstack([sobol.random(1), sobol.random(ends[1] - 1)]) + 2.0**-31
        sample: Sample = proposal.sample(counts, uniforms)
        nodes[part], log_weights[part] = sample.nodes, sample.log_weights
    estimate = _integral(integrand, nodes, log_weights - math.log(_REPLICATES))
    gaps = [
        integrand.gaps(estimate, _integral(integrand, nodes[part], log_weights[part]))
        for part in parts
    ]
    variances = np.square(gaps).sum(axis=0) / (_REPLICATES * (_REPLICATES - 1))
    return attrs.evolve(estimate, error=_MARGIN * math.sqrt(variances.max()))


def _integral(integrand: Integrand, nodes: Array, log_weights: Array) -> Integral:
    integral = Integral.from_log_weights(nodes, log_weights)
    if not integrand.wants_marginals:
        return integral
    columns = zip(integrand.priors, integral.nodes.T, strict=True)
    marginals = tuple(Tabulated.of_sample(prior, a, integral.weights) for prior, a in columns)
    return attrs.evolve(integral, marginals=marginals)
