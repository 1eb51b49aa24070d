"""Integrands over discounts whose integrals are known in closed form."""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy import integrate, special

from powerprior.arrays import Array
from powerprior.distributions.beta import Beta
from powerprior.quadrature.interface import Integral, Integrand, Plane
from powerprior.quadrature.prior import DiscountPrior

#: Each of the two terms falls at this rate in the total, and at that rate in total * place.
_RATES = np.array([[1.0, 1.0], [0.7, -0.3]])


@attrs.frozen(slots=False)
class Decay:
    """A sum of two exponentials in the discounts, each under a Beta prior of the same shapes.

    Each term is a product over the discounts, so its mean is a product of Kummer functions. The
    sum is no product, so the discounts depend on each other as they do in a fit.
    """

    sizes: tuple[float, ...]
    alpha: float = 1.0
    beta: float = 1.0
    #: Added to the log.
    offset: float = 0.0

    @functools.cached_property
    def _statistics(self) -> Array:
        """What each discount adds to the total, and to the total times the place."""
        return np.array([self.sizes, self.sizes * np.linspace(0, 1, len(self.sizes))])

    @functools.cached_property
    def _rates(self) -> Array:
        return np.asarray(_RATES @ self._statistics)

    @functools.cached_property
    def integrand(self) -> Integrand:
        count, sizes = len(self.sizes), self._statistics[0]
        plane = Plane(sizes, np.linspace(0, 1, count), self._on_plane, self._nodes)
        priors = (DiscountPrior(Beta(self.alpha, self.beta)),) * count
        return Integrand(priors, self._log_value, self._gaps, plane if count > 1 else None, sizes)

    def _log_value(self, a: Array, complement: Array) -> Array:
        return np.asarray(self.offset + np.logaddexp(*(-self._rates @ a.T)))

    def _on_plane(self, total: Array, place: Array) -> Array:
        return np.asarray(
            self.offset + np.logaddexp(*(-total * (r + s * place) for r, s in _RATES))
        )

    def _nodes(self, total: Array, place: Array) -> Array:
        nodes = np.zeros((len(total), len(self.sizes)))
        nodes[:, 0], nodes[:, -1] = total * (1 - place), total * place
        return nodes / self.sizes

    def _gaps(self, estimate: Integral, check: Integral) -> Array:
        return self.sums(check) - self.sums(estimate)

    def sums(self, integral: Integral) -> Array:
        """The mean of both sums over a rule's nodes, as shares of the largest total."""
        return np.asarray(self._statistics @ (integral.weights @ integral.nodes) / sum(self.sizes))

    def _moments(self, power: int) -> Array:
        """The prior mean of a ** power * exp(-rate * a), for each term and discount."""
        alpha, total = self.alpha, self.alpha + self.beta
        scale = special.poch(alpha, power) / special.poch(total, power)
        return np.asarray(scale * special.hyp1f1(alpha + power, total + power, -self._rates))

    @property
    def _terms(self) -> Array:
        return np.asarray(self._moments(0).prod(axis=1))

    @property
    def exact_log_value(self) -> float:
        return float(self.offset + np.log(self._terms.sum()))

    def exact_moment(self, power: int) -> Array:
        """The posterior mean of each discount to this power."""
        return np.asarray(
            self._terms @ (self._moments(power) / self._moments(0)) / self._terms.sum()
        )

    @property
    def exact_sums(self) -> Array:
        return np.asarray(self._statistics @ self.exact_moment(1) / sum(self.sizes))

    def exact_cdf(self, index: int, x: float) -> float:
        """The posterior probability that one discount is at most x, for x below 1."""
        factors = self._terms / self._moments(0)[:, index] / self._terms.sum()

        def smooth_part(a: float) -> float:
            return float(factors @ np.exp(-self._rates[:, index] * a) * (1 - a) ** (self.beta - 1))

        power = self.alpha - 1, 0
        area = integrate.quad(smooth_part, 0, x, weight="alg", wvar=power, epsrel=1e-11, epsabs=0)
        return float(area[0] / special.beta(self.alpha, self.beta))
