"""The mean and variance of a ratio of independent arms, which often diverge.

    E[(T / C) ** k] = E[T ** k] E[C ** -k], and the same with odds in place of T and C.

If a density is like distance ** (rate - 1) at an end, the moment E[distance ** -k] has the factor
1 / (rate - k). The history adds to the rate in proportion to its discounts. So where the rate is
exactly k without borrowing, as for a control with no events under a uniform baseline, the moment
exists just if the chance of discounts below x falls faster than x.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.scales import RATIO, Scale
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.effects.convolution.lattice import REACHES, Lattice
from powerprior.effects.convolution.unbounded import End, Unbounded, integrate
from powerprior.fitting.joint import JointDistribution
from powerprior.interfaces.bound import Posteriors

_ROUNDING = 1e-9  # in a rate of decay
_TOO_CLOSE = 1e-5  # a moment that converges more slowly than this is beyond the panels
_STEEP = 0.5  # one that converges more slowly than this is too steep in a for the fit's own nodes
_MOST_LOST = 1e-6  # the share of a moment that may lie where discounts round to 0
_QUICK = 1.9  # a tail that falls by this power ends within a density's table
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(96)
_NOISE = 1e-12  # in a rate that is read off a density and its tail


class LearnedArm(NamedTuple):
    """An arm with continuous discounts, which reach closer to 0 than its mixture's nodes do."""

    joint: JointDistribution
    parameter: str

    def at(self, shares: Array) -> Distribution:
        """With each discount at this share of the way from its least value to its greatest."""
        low, high = np.transpose([each.support() for each in self.joint.weighted.discounts])
        discounts = np.maximum(low + (high - low) * shares, 1e-100)
        return self.joint.problem.posteriors(discounts).marginal(self.parameter)


def product_moments(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """From the mean and variance of two independent, positive factors."""
    (mean, variance), (other_mean, other_variance) = first, second
    terms = [variance * other_variance, variance * other_mean * other_mean]
    terms.append(other_variance * mean * mean)
    product = math.inf if math.inf in (mean, other_mean) else mean * other_mean
    return product, math.inf if math.inf in (*first, *second) else sum(terms)


def factor_moments(
    arm: Unbounded, learned: LearnedArm | None, scale: Scale, sign: int, tolerance: float
) -> tuple[float, float]:
    """The mean and variance of exp(sign * link(x)), or NaN where they cannot be found."""
    if scale is RATIO and sign > 0:
        return arm.moments[0], arm.moments[1] ** 2
    widest = [learned.at(np.zeros(1))] if learned else []
    ends = [End.of(each, arm.axis, sign) for each in (arm.distribution, *widest)]
    slowest = float(min(end.rates.min() for end in ends))
    each = functools.partial(_of_components, arm.axis, scale, sign)

    def moment(power: int, mean: float = 0.0) -> float:
        """E[(factor - mean) ** power], where the panels cannot be trusted with it."""

        def term(parts: Distribution) -> Values:
            means, variances = each(parts)
            return means if power == 1 else variances + (means - mean) ** 2

        if not ends[0].is_exact:
            return math.nan
        if slowest < power - _ROUNDING or math.isinf(mean):
            return math.inf
        if arm.density and (decay := _decay(arm, sign, power)) < _QUICK:
            if not learned:
                return math.inf if decay < 1.001 and slowest < power + _ROUNDING else math.nan
        elif arm.density:
            found = _on_panels(arm, scale, sign, power, max(tolerance, _MOST_LOST))[power - 1]
            if not (math.isnan(found) and learned):
                return found
        if learned:
            return _over_discounts(learned, term, arm.axis, sign, slowest < power + _ROUNDING)
        whole = arm.distribution
        if isinstance(whole, Mixture):
            return float(whole.weights @ term(whole.components))
        return float(term(whole))

    margin = _STEEP if learned and ends[0].is_exact else _TOO_CLOSE
    if slowest < 2 + margin:
        mean = moment(1) if slowest < 1 + margin else _on_panels(arm, scale, sign, 1, tolerance)[0]
        return mean, moment(2, mean)
    for level in range(len(REACHES)):
        if lattice := Lattice.over(arm, level, tolerance):
            values = np.exp(sign * scale.link(lattice.nodes))
            mean = lattice.average(values)[0] / lattice.probes[:, 0].sum()
            variance, error = lattice.average((values - mean) ** 2)
            # Near divergence the variance can lie wholly beyond the nodes.
            if error < tolerance * variance and slowest >= 3:
                return float(mean), float(variance)
    return _on_panels(arm, scale, sign, 2, tolerance)


def _decay(arm: Unbounded, sign: int, power: int) -> float:
    """d, if far out the density times the factor to this power falls like the place ** -d."""
    far = np.array([1e6, 1e7])
    return float(-np.diff(arm.log_density(sign * far) + power * far)[0] / math.log(10))


def _over_discounts(
    arm: LearnedArm, term: Callable[[Distribution], Values], axis: Scale, sign: int, on_edge: bool
) -> float:
    """The mean of `term` over the discounts. `on_edge` says that it is infinite at their least."""
    weighted, decay = arm.joint.weighted, math.inf
    assert weighted.decay is not None
    if on_edge:
        shares = np.vstack([np.zeros(len(weighted.discounts)), np.eye(len(weighted.discounts))])
        least, *alone = (End.of(arm.at(row), axis, sign).rates[0] for row in shares)
        decay = weighted.decay(np.array(alone) > least + _ROUNDING)
        if decay < 1 + _ROUNDING:
            return math.inf

    def levelled_at(ceiling: float) -> tuple[float, float]:
        def log_term(posteriors: Posteriors) -> Values:
            return -np.log(1 / term(posteriors.marginal(arm.parameter)) + 1 / ceiling)

        log, error = arm.joint.log_average(log_term)
        return math.exp(log), error

    if not on_edge:
        return levelled_at(math.inf)[0]
    # The smallest discounts round to the edge itself, so the term levels off before that.
    terms = term(arm.at(10.0 ** -np.arange(40)[:, None]))
    terms = terms[np.isfinite(terms)]
    if (100 * terms[0] / terms.max()) ** (decay - 1) < _MOST_LOST:
        return levelled_at(terms.max() / 100)[0]
    # What a ceiling c takes away falls like c ** (1 - decay), once the term is a pure power.
    ceiling = terms[np.abs(terms[1:] / terms[:-1] / 10 - 1).clip(1e-5).argmin() + 1]
    (low, _), (high, error) = levelled_at(ceiling), levelled_at(100 * ceiling)
    gain = 1 / (100 ** (decay - 1) - 1)
    is_known = (error + 1e-6) * gain < arm.joint.problem.settings.allowed
    return high + (high - low) * gain if is_known else math.nan


def _of_components(
    axis: Scale, scale: Scale, sign: int, parts: Distribution
) -> tuple[Values, Values]:
    """The factor's mean and variance under each of a batch of distributions."""
    if closed := parts.unchecked.reciprocal_moments(float(sign > 0)):
        return closed[0] - (scale is not RATIO), closed[1]
    # Gauss-Legendre from the median to where floats end, and the power law from there.
    shape = parts.unchecked.shape()
    column = (-1, *[1] * len(shape))
    lower, centre, upper = axis.link(parts.ppf(np.reshape([0.25, 0.5, 0.75], column)))
    width, totals = np.minimum(upper - lower, 1), np.zeros((2, *shape))
    for side in -1, 1:
        end = End.of(parts, axis, side)
        reach = np.arcsinh((end.edge - centre) / width)
        for point, weight in zip((1 + _POINTS) / 2, _WEIGHTS / 2, strict=True):
            x = axis.inverse(centre + width * np.sinh(point * reach))
            slope = axis.stretch(x) * width * np.cosh(point * reach) * np.abs(reach)
            logs = parts.logpdf(x) + np.log(weight * slope)
            totals += np.exp(logs + np.reshape([1, 2], column) * sign * scale.link(x))
        if side == sign:
            masses, rates = (each.reshape(shape) for each in (end.masses, end.rates))
            powers = np.reshape([1, 2], column)
            beyond = masses * np.exp(powers * abs(end.edge)) * rates / (rates - powers)
            totals += np.where(rates - powers > _NOISE, beyond, np.inf)
    return totals[0], totals[1] - np.where(np.isinf(totals[1]), 0, totals[0] ** 2)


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
    panels = integrate(zoom, lambda u: arm.log_density(u) + log_envelope(u), arm.edges)
    at_ends = max(panels.log_values[0, 0], panels.log_values[-1, -1]) - panels.log_total
    if panels.error + np.exp(at_ends) > tolerance:
        return math.nan, math.nan
    u, weights = zoom.outward(panels.nodes.ravel()), panels.weights.ravel()
    logs, envelope = log_factor(u) - typical, log_envelope(u)
    total = weights @ np.exp(-envelope)
    mean = weights @ np.exp(logs - envelope) / total
    variance = weights @ (np.exp(logs - envelope / 2) - mean * np.exp(-envelope / 2)) ** 2 / total
    return float(mean * np.exp(typical)), float(variance * np.exp(2 * typical))
