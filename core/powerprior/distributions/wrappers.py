"""Distributions made from others: a SciPy family, or a monotone transform.

If Y = g(X) and h is the inverse of g, then p_Y(y) = p_X(h(y)) |h'(y)|. The moments of Y are
integrals over the quantiles of X, by the tanh-sinh rule of Takahasi and Mori (1974).
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, ArrayLike, Values
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution

_NEWER_NAMES = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf", "var": "variance"}


class DistributionLike(Protocol):
    """One of our distributions, or one of SciPy's."""

    def cdf(self, x: Any, /) -> Any: ...
    def support(self) -> Any: ...


def is_continuous(distribution: Any) -> bool:
    """Whether one of our distributions, or one of SciPy's of either kind, has a density."""
    if isinstance(distribution, Distribution):
        return not (distribution.discrete or isinstance(distribution, Atoms))
    # SciPy's newer objects all have both pdf and pmf, and do not export their base classes.
    is_discrete = any(cls.__name__ == "DiscreteDistribution" for cls in type(distribution).__mro__)
    return hasattr(distribution, "logpdf") and not is_discrete


@attrs.frozen(eq=False, repr=False, init=False)
class ScipyDistribution(Distribution):
    """A `scipy.stats` distribution, behind the `Distribution` interface.

    Args:
        family: A family such as `stats.gamma`. A frozen distribution, or one of the newer kind such
            as `stats.Normal(mu=1)`, comes without further arguments.
        *args: The family's shapes.
        **keywords: Its other parameters, such as `loc` and `scale`.

    Examples:
        >>> from scipy import stats
        >>> from powerprior.plugin import ScipyDistribution
        >>> round(ScipyDistribution(stats.t, 24, loc=1.2, scale=0.5).sf(0), 3)
        0.988
    """

    family: Any
    args: tuple[Values, ...]
    keywords: Mapping[str, Values]

    def __init__(self, family: object, *args: ArrayLike, **keywords: ArrayLike) -> None:
        self.__attrs_init__(family, args, keywords)

    def _call(self, method: str, *points: Values) -> Values:
        name = method if hasattr(self.family, method) else _NEWER_NAMES[method]
        return getattr(self.family, name)(*points, *self.args, **self.keywords)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return not is_continuous(self.family)

    def support(self) -> tuple[float, float]:
        low, high = self._call("support")
        return float(np.min(low)), float(np.max(high))

    def _logpdf(self, x: Values) -> Values:
        return self._call("logpmf" if self.discrete else "logpdf", x)

    def _cdf(self, x: Values) -> Values:
        return self._call("cdf", x)

    def _sf(self, x: Values) -> Values:
        return self._call("sf", x)

    def _ppf(self, q: Values) -> Values:
        return self._inverse("ppf", q)

    def _isf(self, q: Values) -> Values:
        return self._inverse("isf", q)

    def _inverse(self, method: str, q: Values) -> Values:
        with warnings.catch_warnings():
            if np.min(q, initial=1) < 1e-30:  # SciPy's search gives up there, where no mass is
                warnings.simplefilter("ignore", RuntimeWarning)
            return self._call(method, q)

    def _mean(self) -> Values:
        return self._call("mean")

    def _var(self) -> Values:
        return self._call("var")

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        if not hasattr(self.family, "rvs"):
            return self.family.sample(shape[: len(shape) - len(self._shape())], rng=rng)
        return self.family.rvs(*self.args, **self.keywords, size=shape, random_state=rng)


@attrs.frozen(eq=False, repr=False, slots=False)
class Transformed(Distribution):
    """The distribution of `forward(X)`. Its moments are integrated over the quantiles of X.

    Use named functions, not lambdas, so that results pickle.

    Args:
        base: The distribution of X, which is continuous.
        forward: A rising or falling function of arrays.
        inverse: Its inverse.
        log_slope: Takes y, and gives the log of the absolute derivative of `inverse` there.

    Examples:
        >>> import numpy as np
        >>> from powerprior.plugin import Gamma, Transformed
        >>> log_rate = Transformed(Gamma(90, 200), np.log, np.exp, log_slope=np.positive)
        >>> round(log_rate.mean(), 3)
        -0.804
    """

    base: Distribution
    forward: Callable[[Values], Values]
    inverse: Callable[[Values], Values]
    log_slope: Callable[[Values], Values]

    @functools.cached_property
    def _ends(self) -> Array:
        with np.errstate(all="ignore"):
            return np.array([np.ravel(self.forward(np.float64(x)))[0] for x in self.base.support()])

    @property
    def _increasing(self) -> bool:
        return bool(self._ends[0] < self._ends[1])

    def support(self) -> tuple[float, float]:
        return float(self._ends.min()), float(self._ends.max())

    def _logpdf(self, x: Values) -> Values:
        logs = self.base.logpdf(self.inverse(x)) + self.log_slope(x)
        return np.where(np.isnan(logs), -np.inf, logs)

    def _cdf(self, x: Values) -> Values:
        return (self.base.cdf if self._increasing else self.base.sf)(self.inverse(x))

    def _sf(self, x: Values) -> Values:
        return (self.base.sf if self._increasing else self.base.cdf)(self.inverse(x))

    def _ppf(self, q: Values) -> Values:
        return self.forward(
            (self.base.unchecked.ppf if self._increasing else self.base.unchecked.isf)(q)
        )

    def _isf(self, q: Values) -> Values:
        return self.forward(
            (self.base.unchecked.isf if self._increasing else self.base.unchecked.ppf)(q)
        )

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self.forward(self.base.unchecked.rvs(shape, rng))

    def _shape(self) -> tuple[int, ...]:
        return tuple(self.base.unchecked.shape())

    @functools.cached_property
    def _moments(self) -> tuple[Values, Values]:
        # Tanh-sinh over the probability, with each half taken from its own tail.
        steps = (np.arange(80) + 0.5).reshape(-1, *[1] * len(self._shape())) / 16
        tails = special.expit(-np.pi * np.sinh(steps))
        weights = np.pi / 16 * np.cosh(steps) * tails * (1 - tails)
        values = np.stack([self._ppf(tails), self._isf(tails)])
        # Where `base` rounds to its own end the transform is infinite. Stop short of there.
        finite = np.isfinite(values)
        outermost = finite & ~np.concatenate([finite[:, 1:], np.zeros_like(finite[:, :1])], axis=1)

        def expectation(terms: Array) -> Values:
            terms = np.where(finite, terms * weights, 0)
            ends = np.where(outermost, terms, 0).sum(axis=1)
            diverges = ~(np.abs(ends) <= 1e-9 * np.abs(terms).sum(axis=(0, 1)))
            return terms.sum(axis=(0, 1)) + np.where(diverges, np.sign(ends) * np.inf, 0).sum(
                axis=0
            )

        mean = expectation(values)
        return mean, np.where(np.isfinite(mean), expectation((values - mean) ** 2), np.inf)

    def _mean(self) -> Values:
        return self._moments[0]

    def _var(self) -> Values:
        return self._moments[1]
