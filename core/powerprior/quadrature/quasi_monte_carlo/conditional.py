"""One discount's smooth distribution, with the others averaged out by quasi-random points.

    p(a_k | D) is proportional to p_k(a_k) sum_i w_i f(a_k, b_i),

where b_i are points for the other discounts, and w_i is their prior over their proposal.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.numerics.replicates import REPLICATES, errors_of
from powerprior.quadrature.interface import LEAST_ERROR, Integrand, figure_gaps
from powerprior.quadrature.interpolation import cheaper
from powerprior.quadrature.marginal import Discount, LogTilt, one_column
from powerprior.quadrature.product import averaged_tilt
from powerprior.quadrature.quasi_monte_carlo.proposal import Proposal

_FEWEST, _MOST = 2**8, 2**14  # points in each replicate
_USUAL_WORK = 2**14  # the same times the discounts, past which ten times an aim will do


def error_of(gaps: Sequence[Array]) -> float:
    """From each replicate's differences to the pooled estimate, for the worst figure."""
    return max(float(errors_of(gaps).max()), LEAST_ERROR)


def conditional_marginal(
    integrand: Integrand, axis: int, tolerance: float, seed: int
) -> tuple[Discount, float]:
    """The distribution of the discount on `axis`, and its error.

    Every point informs the density at every discount, so this needs far fewer than a histogram.
    """
    if len(integrand.priors) == 1:
        alone = functools.partial(one_column, integrand.log_value)
        exact_fit = Discount.fit(integrand.priors[0], alone, tolerance / 1000)
        return exact_fit, exact_fit.error
    rng = np.random.default_rng(seed)
    others, prior = Proposal.adapted(integrand, rng).without(axis), integrand.priors[axis]
    points = _FEWEST
    while True:
        tilts = []
        for _ in range(REPLICATES):
            samples = list(others.scramble(points, rng))
            nodes = np.vstack([sample.nodes for sample in samples])
            log_weights = np.concatenate([sample.log_weights for sample in samples])
            exact = functools.partial(averaged_tilt, integrand.log_value, axis, nodes, log_weights)
            tilts.append(cheaper(exact, tolerance / 20))
        estimate = Discount.fit(prior, functools.partial(_pooled, tilts), tolerance / 1000)
        parts = [Discount.fit(prior, tilt, tolerance / 1000) for tilt in tilts]
        error = error_of([figure_gaps(estimate, part, in_sds=False) for part in parts])
        is_dear = points * len(integrand.priors) > _USUAL_WORK and not integrand.is_required
        if error <= tolerance * (10 if is_dear else 1) or points >= _MOST:
            return estimate, error
        points *= 4


def _pooled(tilts: list[LogTilt], a: Array, complement: Array) -> Array:
    logs = np.array([tilt(a, complement) for tilt in tilts])
    return np.asarray(log_sum(logs, axis=0) - np.log(len(tilts)))
