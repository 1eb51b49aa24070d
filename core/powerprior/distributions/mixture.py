"""A weighted mixture of one family's distributions.

p(x) = sum_i w_i p_i(x),   mean = sum_i w_i m_i,   var = sum_i w_i (v_i + (m_i - mean) ** 2).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution

#: A mean and a variance to report in place of a finite sum's, where they diverge.
Limits = tuple[float | None, float | None]

_BLOCK = 500_000  # points times components evaluated at once
_SKETCH = 400  # components that give a large mixture's quantiles their start
_THINNING = 24  # sampled components for each whose own distribution function is taken
_NEGLIGIBLE = 1e-12  # the total weight that a central quantile may ignore
_EVEN = 4.0  # widths within this ratio need no bands
_MOST_DOUBLINGS = 16


@attrs.frozen(eq=False, repr=False, slots=False)
class Mixture(Distribution):
    """`select(indices)` gives those components as one batch. The weights total 1.

    An interpolating quadrature rule may give some components a small negative weight.
    `limits` replaces a mean or variance that the finite sum would hide the divergence of.
    `is_sampled` says that the components are a random sample, whose error hides a little more.
    """

    select: Callable[[Array | slice], Distribution]
    weights: Array
    limits: Limits = (None, None)
    is_sampled: bool = False

    @functools.cached_property
    def components(self) -> Distribution:
        return self.select(slice(None))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.components.discrete

    def support(self) -> tuple[float, float]:
        return self.components.support()

    @functools.cached_property
    def _spread(self) -> tuple[float, Values, Values]:
        """A rounded mean, the components' offsets from it, and their variances."""
        parts = self.components.unchecked
        mean = float((self.weights * parts.mean()).sum())
        return mean, parts.mean_minus(mean) if math.isfinite(mean) else np.inf, parts.var()

    @functools.cached_property
    def _moments(self) -> tuple[float, float]:
        mean, offsets, variances = self._spread
        shift = (self.weights * offsets).sum()
        variance = (self.weights * (variances + (offsets - shift) ** 2)).sum()
        if np.isinf(mean):
            shift, variance = 0, np.inf
        mean_limit, variance_limit = self.limits
        return (
            float(mean + shift) if mean_limit is None else mean_limit,
            float(variance) if variance_limit is None else variance_limit,
        )

    def _mean(self) -> Values:
        return np.float64(self._moments[0])

    def _var(self) -> Values:
        return np.float64(self._moments[1])

    def in_blocks(self, function: Callable[[Array], Array], x: Array) -> Array:
        if x.size * len(self.weights) <= _BLOCK:
            return function(x[..., None])
        blocks = np.array_split(x.ravel(), min(x.size, x.size * len(self.weights) // _BLOCK + 1))
        return np.concatenate([function(block[:, None]) for block in blocks]).reshape(x.shape)

    def _cdf(self, x: Values) -> Values:
        return self.in_blocks(lambda x: self.components.unchecked.cdf(x) @ self.weights, x)

    def _sf(self, x: Values) -> Values:
        return self.in_blocks(lambda x: self.components.unchecked.sf(x) @ self.weights, x)

    def _logpdf(self, x: Values) -> Values:
        def block(x: Array) -> Array:
            logs = self.components.unchecked.logpdf(x)
            peak = logs.max(axis=-1)
            mixed = np.log(np.maximum(np.exp(logs - peak[..., None]) @ self.weights, 0))
            return np.asarray(np.where(np.isfinite(peak), peak + mixed, peak))

        return self.in_blocks(block, x)

    def _tail_and_density(self, x: Array, upper: bool) -> tuple[Array, Array]:
        tail = np.minimum(np.maximum(self._sf(x) if upper else self._cdf(x), 0), 1)
        return tail, self.in_blocks(
            lambda x: np.exp(self.components.unchecked.logpdf(x)) @ self.weights, x
        )

    @functools.cached_property
    def bulk(self) -> Mixture:
        """The same mixture without what is too slight to move a central quantile."""
        if (
            self.is_sampled
            and len(self.weights) > 8 * _SKETCH
            and np.isfinite(self._spread[2]).all()
        ):
            few = self.thinned(max(len(self.weights) // _THINNING, 2 * _SKETCH))
            return _Corrected(few.select, few.weights, whole=self)
        heavy = np.flatnonzero(np.abs(self.weights) > _NEGLIGIBLE / len(self.weights))
        return Mixture(functools.partial(_within, self.select, heavy), self.weights[heavy])

    def _ppf(self, q: Values) -> Values:
        central = (np.abs(q - 0.5) < 0.495).all()
        return (self.bulk if central else self)._solve(q, upper=False)

    def _guess(self, score: Array) -> Array:
        if len(self.weights) > 8 * _SKETCH:
            return np.asarray(self.thinned(_SKETCH).unchecked.ppf(_level(score)))
        # Components that lie to one side skew the mixture (Cornish and Fisher).
        _, offsets, variances = self._spread
        third = (self.weights * offsets * (offsets * offsets + 3 * variances)).sum()
        skew = min(max(third / self._var() ** 1.5, -1), 1)
        guess = super()._guess(score + skew / 6 * (score * score - 1))
        low, high = self.support()
        usable = (guess > low) & (guess < high)
        if usable.all():
            return guess
        heaviest = self.select(self.weights.argmax(axis=0, keepdims=True))
        return np.where(usable, guess, heaviest.unchecked.ppf(_level(score)[..., None])[..., 0])

    def thinned(self, size: int) -> Mixture:
        """Equally weighted components, at even steps through the weight by spread and location."""
        with np.errstate(all="ignore"):
            parts = self.components.unchecked
            means, bands = parts.mean(), np.floor(np.log(parts.var()) * size**0.25)
            order = np.argsort(bands + (means - means.min()) / (np.ptp(means) * 1.01 + 1e-300))
        reached = np.maximum.accumulate(self.weights[order].cumsum())
        chosen = order[reached.searchsorted((np.arange(size) + 0.5) / size)]
        select = functools.partial(_within, self.select, chosen)
        return Mixture(select, np.full(size, 1 / size), self.limits)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        if self.weights.min() >= 0:
            chosen = rng.choice(len(self.weights), int(np.prod(shape)), p=self.weights)
            return np.reshape(self.select(chosen).unchecked.rvs(chosen.shape, rng), shape)
        from scipy.interpolate import PchipInterpolator

        # A negative weight cannot be drawn, so invert a table of the distribution function.
        if self.discrete:
            return self.ppf(rng.random(shape))
        gross = np.abs(self.weights)
        spread = Mixture(self.select, gross / gross.sum()).unchecked.rvs((200_000,), rng)
        knots = np.unique(np.quantile(spread, special.ndtr(np.linspace(-4.5, 4.5, 181))))
        below = np.maximum.accumulate(self.bulk.unchecked.cdf(knots).clip(1e-7, 1 - 1e-7))
        scores, first = np.unique(special.ndtri(below), return_index=True)
        wanted = rng.standard_normal(shape).clip(scores[0], scores[-1])
        return PchipInterpolator(scores, knots[first])(wanted)


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class _Corrected(Mixture):
    """A few components, and what Gaussian stand-ins say that they miss of the `whole`."""

    whole: Mixture

    def _cdf(self, x: Values) -> Values:
        return super()._cdf(x) + _gaussian_cdf(self.whole, x) - _gaussian_cdf(self, x)

    def _sf(self, x: Values) -> Values:
        return 1 - self._cdf(x)

    def _mean(self) -> Values:
        return self.whole.unchecked.mean()

    def _var(self) -> Values:
        return self.whole.unchecked.var()


def _gaussian_cdf(mixture: Mixture, x: Array) -> Array:
    mean, offsets, variances = mixture._spread
    sds = np.sqrt(variances)
    return mixture.in_blocks(
        lambda x: special.ndtr((x - mean - offsets) / sds) @ mixture.weights, x
    )


def _within(
    select: Callable[[Array | slice], Distribution], kept: Array, indices: Array | slice
) -> Distribution:
    return select(kept[indices])


class Band(NamedTuple):
    """A part of a distribution. Its density integrates to `mass`."""

    part: Distribution
    mass: float
    mean: float
    sd: float


def bands_of(distribution: Distribution, mean: float, sd: float) -> list[Band]:
    """The parts of a distribution with this mean and SD."""
    whole = [Band(distribution, 1.0, mean, sd)]
    if not isinstance(distribution, Mixture) or not 0 < sd < math.inf:
        return whole
    variances = distribution.components.unchecked.var()
    if not variances.max() > _EVEN**2 * variances.min() > 0:
        return whole
    offsets = distribution.components.unchecked.mean() - mean
    doublings = np.floor(np.log2(variances / variances.min()) / 2).clip(0, _MOST_DOUBLINGS)
    bands = []
    for doubling in np.unique(doublings[distribution.weights != 0]):
        chosen = np.flatnonzero(doublings == doubling)
        weights = distribution.weights[chosen]
        average = functools.partial(np.average, weights=np.abs(weights))
        shift = average(offsets[chosen])
        variance = average(variances[chosen] + (offsets[chosen] - shift) ** 2)
        part = Mixture(functools.partial(_within, distribution.select, chosen), weights)
        bands.append(Band(part, weights.sum(), mean + shift, math.sqrt(variance)))
    return bands


def _level(score: Array) -> Array:
    return np.asarray(special.ndtr(score).clip(1e-300, 1 - 1e-15))
