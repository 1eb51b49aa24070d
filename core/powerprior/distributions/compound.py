"""A predictive distribution with no closed form: a sampling distribution averaged over theta.

    p(y) = integral of p(y | theta(z)) phi(z) dz,

where theta(z) is the quantile of theta at the normal score z.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.errors import ToleranceError
from powerprior.numerics.panels import Panels

# Normal scores of theta. The ends leave out a probability of 1e-200.
_SCORE_EDGES = np.array([-30.0, -15, -8, -4, 0, 4, 8, 15, 30])


@attrs.frozen(eq=False, repr=False, slots=False)
class Compound(Distribution):
    """The distribution of a draw from `given(theta)`, where theta is drawn from `theta`.

    Args:
        given: Takes an array of theta, and gives the batch of distributions at those values.
        theta: The continuous distribution to average over.

    Examples:
        >>> from scipy import stats
        >>> from powerprior.plugin import Compound, Gamma, ScipyDistribution
        >>> def count(rate):
        ...     return ScipyDistribution(stats.poisson, 20 * rate)
        >>> round(Compound(count, Gamma(90, 200)).cdf(5), 3)
        0.128
    """

    given: Callable[[Values], Distribution]
    theta: Distribution

    @functools.cached_property
    def _typical(self) -> Distribution:
        return self.given(self.theta.median())

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self._typical.discrete

    def support(self) -> tuple[float, float]:
        return self._typical.support()

    def _theta_at(self, scores: Array) -> Array:
        theta, lower = np.empty(scores.shape), scores < 0
        theta[lower] = self.theta.ppf(special.ndtr(scores[lower]))
        theta[~lower] = self.theta.isf(special.ndtr(-scores[~lower]))
        return theta.clip(-1e150, 1e150)

    @functools.cached_property
    def _known(self) -> dict[bytes, Array]:
        return {}

    def _panels(self, log_term: Callable[[Distribution], Array]) -> Panels:
        def log_function(scores: Array) -> Array:
            # Every call starts from the same nodes, and quantiles of a mixture are dear.
            key = scores.tobytes()
            if key not in self._known:
                if len(self._known) > 256:
                    self._known.clear()
                self._known[key] = self._theta_at(scores)
            terms = np.fmax(log_term(self.given(self._known[key])), -1e4)
            return np.asarray(terms - scores * scores / 2 - np.log(2 * np.pi) / 2)

        panels = Panels.fit(log_function, _SCORE_EDGES, 1e-10)
        if panels.error * min(np.exp(panels.log_total), 1) > 1e-6:
            raise ToleranceError("the predictive distribution could not be integrated")
        return panels

    def _log_average(self, log_term: Callable[[Distribution, float], Array], x: Array) -> Array:
        totals = [self._panels(lambda d, x=x: log_term(d, x)).log_total for x in x.ravel()]  # type: ignore[misc]
        return np.reshape(totals, x.shape)

    def _logpdf(self, x: Values) -> Values:
        return self._log_average(lambda d, x: d.logpdf(x), x)

    def _cdf(self, x: Values) -> Values:
        return np.exp(self._log_average(lambda d, x: np.log(np.maximum(d.cdf(x), 1e-300)), x))

    def _sf(self, x: Values) -> Values:
        return np.exp(self._log_average(lambda d, x: np.log(np.maximum(d.sf(x), 1e-300)), x))

    def _average(self, term: Callable[[Distribution], Array]) -> Values:
        panels = self._panels(lambda d: np.log(np.hypot(term(d), self._typical.std())))
        terms = term(self.given(self._theta_at(panels.nodes.ravel())))
        signs = terms / np.hypot(terms, self._typical.std())
        if panels.weights[[0, -1]].sum() > 1e-9:
            return np.nan  # the sum has not settled at the ends of the range
        return np.exp(panels.log_total) * (panels.weights.ravel() @ signs)

    def _mean(self) -> Values:
        if not np.isfinite(self.theta.unchecked.mean()):
            return self.theta.unchecked.mean()
        centre = self._typical.mean()
        return centre + self._average(lambda d: d.unchecked.mean() - centre)

    def _var(self) -> Values:
        if not np.isfinite(self.theta.unchecked.var()):
            return self.theta.unchecked.var()
        mean = self._mean()
        return self._average(lambda d: d.unchecked.var() + (d.unchecked.mean() - mean) ** 2)

    def _shape(self) -> tuple[int, ...]:
        return ()

    def _guess(self, score: Array) -> Array:
        return np.asarray(self._typical.ppf(special.ndtr(score)))

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self.given(self.theta.unchecked.rvs(shape, rng)).unchecked.rvs(shape, rng)
