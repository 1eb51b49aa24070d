"""A cheap, exactly invertible stand-in for a discount's distribution."""

from __future__ import annotations

import attrs
import numpy as np
from scipy import special

from powerprior.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.quadrature.prior import FLOOR, DiscountPrior

_SCORES = np.linspace(-3.5, 3.5, 29)


@attrs.frozen(eq=False)
class Proposal:
    """A density of the prior's coordinate whose log is straight between knots.

    It is continuous, so importance weights are too, which quasi-random points need.
    """

    prior: DiscountPrior
    knots: Array
    log_density: Array
    cumulative: Array

    @classmethod
    def through(cls, prior: DiscountPrior, knots: Array, log_density: Array) -> Proposal:
        log_density = np.maximum(log_density - log_density.max(), -600)
        higher = np.maximum(log_density[1:], log_density[:-1])
        masses = np.diff(knots) * np.exp(higher) * special.exprel(-np.abs(np.diff(log_density)))
        cumulative = np.append(0, masses.cumsum())
        return cls(prior, knots, log_density - np.log(cumulative[-1]), cumulative / cumulative[-1])

    @classmethod
    def like(cls, prior: DiscountPrior, marginal: Distribution, prior_share: float) -> Proposal:
        """Close to `marginal`, mixed with the prior so that it reaches wherever that does."""
        knots = np.unique(prior.panels.nodes)
        points = prior.coordinate(marginal.ppf(special.ndtr(_SCORES)))
        points = np.unique(points[(points > knots[0]) & (points < knots[-1])])
        if len(points) < 3:
            return cls.through(prior, knots, prior.log_density(knots))
        # The tilt is smooth even where the prior is not, so that is what to interpolate.
        masses = np.maximum(np.diff(marginal.cdf(prior.discounts(points))), 1e-300)
        middles = (points[1:] + points[:-1]) / 2
        log_tilt = np.log(masses / np.diff(points)) - np.maximum(prior.log_density(middles), -1e9)
        knots = np.union1d(knots, middles)
        log_prior = prior.log_density(knots)
        own = np.interp(knots, middles, log_tilt) + log_prior
        # Past the outer quantiles the tilt is unknown. Never let the density grow there.
        edge = np.interp(knots, middles, np.log(masses / np.diff(points)))
        beyond = np.maximum(middles[0] - knots, 0) + np.maximum(knots - middles[-1], 0)
        own = np.where(beyond > 0, np.minimum(own, edge - beyond / np.ptp(points) * 7), own)
        return cls.through(prior, knots, np.logaddexp(own, log_prior + np.log(prior_share)))

    def sample(self, uniforms: Array) -> tuple[Array, Array]:
        """The coordinates at these probabilities, and the log of prior over proposal there."""
        cell = self.cumulative[1:-1].searchsorted(uniforms, side="right")
        start, rise = self.cumulative[cell], np.diff(self.log_density)[cell]
        share = (uniforms - start) / np.diff(self.cumulative)[cell]
        rise = np.where(np.abs(rise) < 1e-12, 1e-12, rise)
        place = np.minimum(np.log1p(np.minimum(share, 1 - 1e-16) * np.expm1(rise)) / rise, 1)
        t = self.knots[cell] + place * np.diff(self.knots)[cell]
        return t, self.prior.log_density(t) - self.log_density[cell] - place * rise


def sample_all(proposals: list[Proposal], uniforms: Array) -> tuple[Array, Array, Array]:
    """Coordinates, discounts and log importance ratios, with one row for each proposal."""
    t, a, log_ratios = np.empty((3, *uniforms.shape))
    for row, proposal in enumerate(proposals):
        t[row], log_ratios[row] = proposal.sample(uniforms[row])
        a[row] = np.maximum(proposal.prior.discounts(t[row]), FLOOR)
    return t, a, log_ratios
