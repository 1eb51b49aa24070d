"""A fixed grid for one discount: a second opinion on the adaptive rule.

    Z = h sum_i f(a(t_i)) p(t_i),   t_i = t_0 + i h,

where p is the prior's density in its coordinate t, which is negligible at both ends.
"""

from __future__ import annotations

import functools

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, log_sum
from powerprior.errors import InputError
from powerprior.quadrature.interface import Integral, Integrand, Quadrature, refine
from powerprior.quadrature.marginal import Discount, one_column
from powerprior.quadrature.tabulated import Tabulated


@attrs.frozen
class Grid(Quadrature):
    """The trapezoid rule on `points` equal steps of the prior's coordinate. It never adapts.

    Its error is its distance from the grid with half as many points.

    Args:
        points: From 9 to 2,000,001.

    Raises:
        InputError: `points` is outside that range.

    Examples:
        >>> data = {"historical": {"events": 8, "n": 20}, "current": {"events": 4, "n": 10}}
        >>> fit = pp.fit("beta-binomial", **data, quadrature=pp.Grid(2001))
        >>> fit.numerical_error < 1e-5
        True
    """

    name = "grid"
    most_discounts = 1

    points: int = fields.count(8001)

    def __attrs_post_init__(self) -> None:
        if not 9 <= self.points <= 2_000_001:
            raise InputError(f"points must be from 9 to 2,000,001, got {self.points}")

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        (prior,) = integrand.priors
        t = np.linspace(prior.edges[0], prior.edges[-1], self.points)
        a, complements, log_prior = prior.sampled(t)
        a = a[:, None]
        logs = log_prior + integrand.log_value(a, complements[:, None])
        pair = _sum(integrand, t, a, logs), _sum(integrand, t[::2], a[::2], logs[::2])
        return refine(integrand, [pair], tolerance)


def _sum(integrand: Integrand, t: Array, a: Array, logs: Array) -> Integral:
    weights = np.exp(logs - log_sum(logs))
    # The trapezoid rule up to each point, with its first end correction.
    cumulative = weights.cumsum() - weights / 2 - np.gradient(weights) / 12
    mean = weights @ a[:, 0]
    moments = float(mean), float(weights @ (a[:, 0] - mean) ** 2)
    (prior,), log_tilt = integrand.priors, functools.partial(one_column, integrand.log_value)
    smooth = functools.partial(Discount.fit, prior, log_tilt, 1e-11)
    marginal = Tabulated(prior, t, np.maximum.accumulate(cumulative.clip(0, 1)), moments, smooth)
    return Integral.from_log_weights(a, logs + np.log(t[1] - t[0]), (marginal,))
