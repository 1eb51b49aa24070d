"""A density's last stretch before an end of its range, where floats run out.

Beta(1e-4, 250) has 93% of its mass below the smallest float. That close to an end each component
is a power of the distance to it, so its mass falls exponentially along the log or the logit.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.scales import Scale

_STEEP = 3.0  # stands for a rate whose mass has underflowed: enough for a finite variance


@attrs.frozen(eq=False)
class End:
    """Each component's mass beyond `edge`, and the rate at which it falls from there."""

    #: -1 for the lower end, 1 for the upper.
    side: int
    edge: float
    weights: Array
    masses: Array
    rates: Array
    #: False if the rates still change at the edge, so that only the masses can be trusted.
    is_exact: bool

    @classmethod
    def of(cls, distribution: Distribution, axis: Scale, side: int) -> End:
        parts, weights = distribution, np.ones(1)
        if isinstance(distribution, Mixture):
            parts, weights = distribution.components, distribution.weights
        distances = np.reshape([1.0, 2.0], (2, *[1] * max(len(parts._shape()), 1)))
        if side < 0:
            x = distances * 1e-100
        else:
            x = 1 - distances * 2.0**-50 if axis.domain[1] == 1 else 1e100 / distances
        masses = (parts.cdf if side < 0 else parts.sf)(x)
        rates = np.exp(parts.logpdf(x) + np.log(axis.stretch(x)) - np.log(masses))
        rates = np.where(masses[0] > 1e-290, rates, _STEEP)
        is_exact = bool(((np.abs(rates[1] / rates[0] - 1) < 1e-6) | (rates[0] > _STEEP)).all())
        return cls(side, float(axis.link(x.flat[0])), weights, masses[0], rates[0], is_exact)

    def passes(self, u: Array) -> Array:
        return self.side * (u - self.edge) > 0

    def log_mass(self, u: Array) -> Array:
        """Log of the probability beyond `u`, which is past the edge."""
        return self._log_sum(u, self.masses)

    def log_density(self, u: Array) -> Array:
        return self._log_sum(u, self.masses * self.rates)

    def _log_sum(self, u: Array, at_edge: Array) -> Array:
        logs = np.log(at_edge) - np.abs(u - self.edge)[:, None] * self.rates
        peak = np.maximum(logs.max(axis=1), -1e300)
        return np.asarray(peak + np.log(np.maximum(np.exp(logs - peak[:, None]) @ self.weights, 0)))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Draws from beyond the edge."""
        shares = np.maximum(self.weights * self.masses, 0)
        rates = rng.choice(self.rates, size, p=shares / shares.sum())
        return np.asarray(self.edge + self.side * rng.standard_exponential(size) / rates)
