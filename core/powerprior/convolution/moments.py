"""The mean and variance of a ratio of independent arms, which often diverge."""

from __future__ import annotations

import math

import numpy as np

from powerprior.arrays import Array, Values
from powerprior.convolution.ends import End
from powerprior.convolution.lattice import REACHES, Lattice
from powerprior.convolution.unbounded import Unbounded
from powerprior.distributions.base import Distribution
from powerprior.scales import RATIO, Scale

_ROUNDING = 1e-9  # in a rate of decay
_TOO_CLOSE = 1e-5  # a moment that converges more slowly than this is refused


def product_moments(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """From the mean and variance of two independent, positive factors."""
    (mean, variance), (other_mean, other_variance) = first, second
    terms = [variance * other_variance, variance * other_mean * other_mean]
    terms.append(other_variance * mean * mean)
    product = math.inf if math.inf in (mean, other_mean) else mean * other_mean
    return product, math.inf if math.inf in (*first, *second) else sum(terms)


def factor_moments(
    arm: Unbounded, widest: Distribution | None, scale: Scale, sign: int, tolerance: float
) -> tuple[float, float]:
    """The mean and variance of exp(sign * link(x)), or NaN where they cannot be found.

    `widest` is the limit of a mixture's components, which its finite sum may not come near.
    """
    if scale is RATIO and sign > 0:
        return arm.moments[0], arm.moments[1] ** 2
    ends = [End.of(each, arm.axis, sign) for each in (arm.distribution, widest) if each is not None]
    mean_limit, variance_limit = (_divergence(ends, power) for power in (1, 2))
    if mean_limit is not None:
        return mean_limit, variance_limit or math.nan
    if variance_limit is not None:
        return _on_panels(arm, scale, sign, 1, tolerance)[0], variance_limit
    for level in range(len(REACHES)):
        if lattice := Lattice.over(arm, level, tolerance):
            values = np.exp(sign * scale.link(lattice.nodes))
            mean = lattice.average(values)[0] / lattice.probes[:, 0].sum()
            variance, error = lattice.average((values - mean) ** 2)
            # Near divergence the variance can lie wholly beyond the nodes.
            if error < tolerance * variance and min(end.rates.min() for end in ends) >= 3:
                return float(mean), float(variance)
    return _on_panels(arm, scale, sign, 2, tolerance)


def _divergence(ends: list[End], power: int) -> float | None:
    """Infinity if this moment diverges, NaN if it cannot be told, and None if it is finite."""
    slowest = min(end.rates.min() for end in ends) - power
    if slowest > _TOO_CLOSE:
        return None
    on_the_edge = ends[0].weights[ends[0].rates - power < _ROUNDING].sum()
    diverges = slowest < -_ROUNDING or on_the_edge > 1e-5
    return math.inf if diverges and ends[0].is_exact else math.nan


def _on_panels(
    arm: Unbounded, scale: Scale, sign: int, power: int, tolerance: float
) -> tuple[float, float]:
    def log_factor(u: Values) -> Values:
        return sign * arm.linked(u, scale)

    zoom = arm.zoom
    typical = log_factor(zoom.centre)

    def log_envelope(u: Array) -> Values:
        return np.logaddexp(0, power * (log_factor(u) - typical))

    # One set of nodes serves every power up to this one, so their errors cancel in the variance.
    panels = zoom.integrate(lambda u: arm.log_density(u) + log_envelope(u), arm.edges)
    at_ends = max(panels.log_values[0, 0], panels.log_values[-1, -1]) - panels.log_total
    if panels.error + np.exp(at_ends) > tolerance:
        return math.nan, math.nan
    u, weights = zoom.outward(panels.nodes.ravel()), panels.weights.ravel()
    logs, envelope = log_factor(u) - typical, log_envelope(u)
    total = weights @ np.exp(-envelope)
    mean = weights @ np.exp(logs - envelope) / total
    variance = weights @ (np.exp(logs - envelope / 2) - mean * np.exp(-envelope / 2)) ** 2 / total
    return float(mean * np.exp(typical)), float(variance * np.exp(2 * typical))
