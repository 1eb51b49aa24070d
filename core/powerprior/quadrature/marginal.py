"""The distribution of one learned discount.

    p(a | D) = p(a) t(a) / integral of p(a) t(a) da,

where the tilt t is the evidence m(D | a), averaged over the priors of any other discounts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import LEVELS, Distribution
from powerprior.numerics.panels import Panels
from powerprior.quadrature.prior import FLOOR, DiscountPrior

#: Takes a and 1 - a, and gives the log of the factor that turns the prior into the posterior.
LogTilt = Callable[[Array, Array], Array]

_BLOCK = 20_000


def no_tilt(discounts: Array, complements: Array) -> Array:
    return np.zeros(len(discounts))


def one_column(log_value: Callable[[Array, Array], Array], a: Array, complement: Array) -> Array:
    """An integrand of one discount, as a tilt."""
    return log_value(a[:, None], complement[:, None])


@attrs.frozen(eq=False, repr=False, slots=False)
class Discount(Distribution):
    """A discount's prior times exp(log_tilt), normalized, and resolved by panels.

    Attributes:
        prior: The discount's prior.
        log_tilt: Takes a and 1 - a, and gives the log of the factor.
        panels: The resolved density, in the prior's coordinate.
    """

    prior: DiscountPrior
    log_tilt: LogTilt
    panels: Panels

    @classmethod
    def fit(
        cls,
        prior: DiscountPrior,
        log_tilt: LogTilt,
        tolerance: float,
        edges: Array | None = None,
        coarse_tolerance: float = math.inf,
    ) -> Discount:
        """Resolve the tilted prior.

        Args:
            prior: The discount's prior.
            log_tilt: Takes a and 1 - a, and gives the log of the factor.
            tolerance: The error to aim for in any probability.
            edges: The first panels' edges. The default is the prior's own.
            coarse_tolerance: The same for the rule on every other node.

        Returns:
            The distribution.
        """

        def tilted(a: Array, complements: Array, log_prior: Array) -> Array:
            return np.asarray(log_prior + log_tilt(a, complements))

        first = tilted(*prior.first_sample) if edges is None else None
        edges = prior.edges if edges is None else edges
        panels = Panels.fit(
            lambda t: tilted(*prior.sampled(t)),
            edges,
            max(tolerance, 1e-14),
            first,
            max(coarse_tolerance, 1e-14),
        )
        return cls(prior, log_tilt, panels)

    def support(self) -> tuple[float, float]:
        return self.prior.range

    @functools.cached_property
    def nodes(self) -> Array:
        """The discounts at the panels' nodes."""
        return self.prior.discounts(self.panels.nodes)

    @property
    def error(self) -> float:
        """The effect of the panels' own error on the median and the 95% interval."""
        return min(self.panels.error * self.stretch, 1.0)

    @property
    def stretch(self) -> float:
        """The most that an error of 1 in a probability moves one of those."""
        return max(1.0, 2 * float(self.panels.sensitivities(self.nodes, LEVELS).max()))

    @functools.cached_property
    def _moments(self) -> tuple[Values, Values]:
        weights = self.panels.weights
        mean = np.vdot(weights, self.nodes)
        return mean, np.vdot(weights, (self.nodes - mean) ** 2)

    def _mean(self) -> Values:
        return self._moments[0]

    def _var(self) -> Values:
        return self._moments[1]

    def _logpdf(self, x: Values) -> Values:
        def log_density(a: Array) -> Array:
            tilt = self.log_tilt(a.ravel(), 1 - a.ravel()).reshape(a.shape)
            prior = self.prior.distribution.logpdf(a) - self.prior.log_mass
            return np.asarray(prior + tilt - self.panels.log_total)

        logs = log_density(np.maximum(x, FLOOR))
        if (x == 0).any():
            # The prior may be infinite where the evidence vanishes, so take the limit.
            near, nearer = log_density(np.array([FLOOR * 1e30, FLOOR]))
            limit = (
                nearer if not abs(nearer - near) > 1e-6 else math.copysign(np.inf, nearer - near)
            )
            logs = np.where(x == 0, limit, logs)
        return logs

    def _cdf(self, x: Values) -> Values:
        return _in_blocks(lambda x: self.panels.evaluate(self.prior.coordinate(x))[0], x)

    def _tail_and_density(self, x: Array, upper: bool) -> tuple[Array, Array]:
        t = self.prior.coordinate(x)
        below, density = self.panels.evaluate(t)
        return 1 - below if upper else below, density / self.prior.slope(t)

    def _ppf(self, q: Values) -> Values:
        return self.prior.discounts(_in_blocks(self.panels.quantiles, q))

    def _isf(self, q: Values) -> Values:
        return self._ppf(1 - np.maximum(q, 1e-15))


def prior_distribution(prior: DiscountPrior) -> Distribution:
    """The prior as a distribution."""
    if prior.is_plain_beta:
        distribution: Distribution = prior.distribution
        return distribution
    return Discount.fit(prior, no_tilt, 1e-12)


def _in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    if x.size <= _BLOCK:
        return function(x)
    blocks = np.array_split(x.ravel(), x.size // _BLOCK + 1)
    return np.concatenate([function(block) for block in blocks]).reshape(x.shape)
