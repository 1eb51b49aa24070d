"""The rule for any number of discounts and any model.

    Z = mean over i of f(a_i) p(a_i) / q(a_i),

where the a_i are scrambled points of Sobol (1967) mapped to the proposal q. The spread between
independent scrambles gives the error.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.distributions.base import Distribution
from powerprior.numerics.replicates import REPLICATES
from powerprior.quadrature.interface import Integral, Integrand, Quadrature
from powerprior.quadrature.quasi_monte_carlo.conditional import (
    conditional_marginal,
    error_of,
)
from powerprior.quadrature.quasi_monte_carlo.proposal import Proposal
from powerprior.quadrature.tabulated import Histogram

_FEWEST, _MOST = 2**10, 2**19  # points in each replicate
#: Points times discounts in each replicate, for a tolerance that was asked for and for an aim.
_MOST_WORK, _USUAL_WORK = 2**26, 2**22
_MOST_KEPT = 2**22  # numbers that each replicate keeps


@attrs.frozen
class QuasiMonteCarlo(Quadrature):
    """Scrambled Sobol points under an adapted proposal. Independent scrambles give the error."""

    name = "quasi-monte-carlo"
    aim = 1e-3

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        rng = np.random.default_rng(seed)
        proposal = Proposal.adapted(integrand, rng)
        kept = _condensed(integrand, np.full((1, len(integrand.priors)), 0.5)).size
        work = _MOST_WORK if integrand.is_required else _USUAL_WORK
        room = min(_MOST, work / len(integrand.priors), _MOST_KEPT / max(kept, 1))
        points, most = _FEWEST, max(_FEWEST, 2 ** int(math.log2(room)))
        result = _replicated(proposal, points, rng)
        if result.error > 12 * tolerance:
            proposal = proposal.retrained(rng)
        while result.error > tolerance and points < most:
            # The error falls about as fast as points ** -0.7, and no faster than points ** -1.5.
            if points > _FEWEST and result.error * (points / most) ** 1.5 > 10 * tolerance:
                break
            doublings = math.ceil(math.log2(min(result.error / tolerance, 8) * 1.05) / 0.75)
            points = min(points * 2**doublings, most)
            del result  # its memory is needed
            result = _replicated(proposal, points, rng)
        return attrs.evolve(result, converged=result.error <= tolerance)


def _replicated(proposal: Proposal, points: int, rng: np.random.Generator) -> Integral:
    # Points are not kept: with hundreds of studies they would not fit in memory.
    integrand, pilot = proposal.integrand, next(proposal.scramble(4 * _FEWEST, rng))
    log_scale = log_sum(pilot.log_weights)
    shares = np.exp(pilot.log_weights - log_scale)
    axes = range(len(integrand.priors) if integrand.wants_marginals else 0)
    blank = [Histogram.around(integrand.priors[k], pilot.nodes[:, k], shares) for k in axes]
    bare = Integrand(integrand.priors, integrand.log_value, sizes=integrand.sizes)
    parts = []
    for _ in range(REPLICATES):
        histograms, nodes, log_weights = blank, [], []
        for sample in proposal.scramble(points, rng):
            weights = np.exp(np.clip(sample.log_weights - log_scale, -600, 600))
            histograms = [histograms[k].with_points(sample.nodes[:, k], weights) for k in axes]
            nodes.append(_condensed(integrand, sample.nodes))
            log_weights.append(sample.log_weights)
        parts.append((histograms, np.concatenate(nodes), np.concatenate(log_weights)))

    def integral(chosen: list[tuple[list[Histogram], Array, Array]]) -> Integral:
        histograms, nodes, log_weights = zip(*chosen, strict=True)
        marginals = tuple(
            Histogram.pooled(each, functools.partial(_smooth, bare, axis))
            for axis, each in enumerate(zip(*histograms, strict=True))
        )
        logs = np.concatenate(log_weights) - math.log(len(chosen))
        result = Integral.from_log_weights(np.concatenate(nodes), logs, marginals)
        return attrs.evolve(result, condensed=integrand.condense is not None)

    estimate = integral(parts)
    gaps = [integrand.gaps(estimate, integral([part])) for part in parts]
    return attrs.evolve(estimate, error=error_of(gaps))


def _smooth(integrand: Integrand, axis: int) -> Distribution:
    return conditional_marginal(integrand, axis, QuasiMonteCarlo.aim, 0)[0]


def _condensed(integrand: Integrand, nodes: Array) -> Array:
    return nodes if integrand.condense is None else integrand.condense(nodes)
