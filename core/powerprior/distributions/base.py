"""The distribution interface: a few primitives, and everything that follows from them."""

from __future__ import annotations

import abc
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, ArrayLike, Seed, Values
from powerprior.basics.fields import refuse_times
from powerprior.errors import InputError, UndefinedError
from powerprior.numerics.roots import continuous_quantiles, whole_number_quantiles

_FAR_TAIL = 1e-3
LEVELS = np.array([0.025, 0.5, 0.975])


class Figures(NamedTuple):
    """What a summary shows of a distribution. An undefined moment is NaN.

    Attributes:
        mean: The mean.
        sd: The standard deviation.
        lower: The 2.5% point.
        median: The 50% point.
        upper: The 97.5% point.
    """

    mean: float
    sd: float
    lower: float
    median: float
    upper: float

    @property
    def spread(self) -> float:
        """The unit of a numerical error: the SD, or a quarter of the interval if that diverges."""
        return max(self.sd if math.isfinite(self.sd) else (self.upper - self.lower) / 4, 1e-150)

    def distance(self, other: Figures) -> float:
        """How far these figures are from others.

        Args:
            other: Those of another distribution.

        Returns:
            The largest difference in a finite figure, beyond the rounding of that figure.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(theta.figures.distance(theta.figures._replace(mean=0.4)), 3)
            0.03
        """
        pairs = [(x, y) for x, y in zip(self, other, strict=True) if math.isfinite(x)]
        return max(0.0, *(abs(x - y) - 16 * math.ulp(x) for x, y in pairs))


def _hook(path: str) -> Any:
    return property(operator.attrgetter(path))


class Unchecked:
    """A distribution's primitives, for algorithms whose arguments need no check.

    Points must lie in the support, and probabilities inside (0, 1). An undefined moment is NaN and
    raises nothing. The caller silences NumPy's warnings.
    """

    __slots__ = ("_of",)

    def __init__(self, of: Distribution) -> None:
        self._of = of

    logpdf, cdf, sf = _hook("_of._logpdf"), _hook("_of._cdf"), _hook("_of._sf")
    ppf, isf, rvs = _hook("_of._ppf"), _hook("_of._isf"), _hook("_of._rvs")
    mean, var, shape = _hook("_of._mean"), _hook("_of._var"), _hook("_of._shape")
    mean_minus, reciprocal_moments = _hook("_of._mean_minus"), _hook("_of._reciprocal_moments")
    tail_and_density = _hook("_of._tail_and_density")


class Distribution(abc.ABC):
    """A distribution with SciPy's method names. Its parameters and arguments broadcast.

    A subclass defines `support`, `_logpdf`, `_cdf`, `_mean` and `_var`. It may define `_sf`,
    `_ppf`, `_isf` and `_rvs` where it has closed forms. The primitives see only points in the
    support and probabilities inside (0, 1). A moment is `inf` where it diverges, and NaN where it
    is undefined, which the public method turns into an error.

    Attributes:
        discrete: True for a distribution on whole numbers. `pdf` is then the probability of each.
    """

    discrete: ClassVar[bool] = False

    @abc.abstractmethod
    def support(self) -> tuple[float, float]:
        """The lowest and highest possible values."""

    @abc.abstractmethod
    def _logpdf(self, x: Values) -> Values: ...

    @abc.abstractmethod
    def _cdf(self, x: Values) -> Values: ...

    @abc.abstractmethod
    def _mean(self) -> Values: ...

    @abc.abstractmethod
    def _var(self) -> Values: ...

    def _sf(self, x: Values) -> Values:
        return 1 - self._cdf(x)

    def _ppf(self, q: Values) -> Values:
        return self._solve(q, upper=False)

    def _isf(self, q: Values) -> Values:
        return self._solve(q, upper=True)

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        return self.ppf(rng.random(shape))

    def _shape(self) -> tuple[int, ...]:
        """The shape of the parameters. Override where the mean is dear."""
        return np.shape(self._mean())

    def _mean_minus(self, reference: float) -> Values:
        """Override where the mean can be far larger than the SD, to keep the digits."""
        return self._mean() - reference

    def _reciprocal_moments(self, end: float) -> tuple[Values, Values] | None:
        """The mean and variance of 1 / |X - end| for an end of the support, if in closed form."""
        return None

    def _tail_and_density(self, x: Array, upper: bool) -> tuple[Array, Array]:
        return self._sf(x) if upper else self._cdf(x), np.exp(self._logpdf(x))

    def _guess(self, score: Array) -> Array:
        """A start for the quantile at a normal score, from the first two moments."""
        (low, high), mean, spread = self.support(), self._mean(), np.sqrt(self._var())
        if math.isinf(low):
            return np.asarray(mean + spread * score)
        # The cube root of a skewed positive variable is nearly normal.
        edge = low if math.isinf(high) else np.where(mean - low < high - mean, low, high)
        skew = spread / (mean - edge) / 3 * (1 - np.abs(mean - edge) / (high - low) * 2)
        return np.asarray(mean + spread * (score + skew * (score * score - 1)))

    def _solve(self, tail: Array, *, upper: bool) -> Array:
        if self.discrete:
            shape = np.broadcast_shapes(tail.shape, self._shape())
            return whole_number_quantiles(
                lambda k: self._sf(k) <= tail if upper else self._cdf(k) >= tail,
                shape,
                self.support(),
            )
        # A probability near 1 has lost its digits, so solve for the other tail there.
        near_one = tail > 1 - _FAR_TAIL
        if near_one.any() and not self._shape():
            x = np.empty(tail.shape)
            x[near_one] = self._solve(1 - tail[near_one], upper=not upper)
            x[~near_one] = self._solve(tail[~near_one], upper=upper) if not near_one.all() else 0
            return x
        if near_one.any():
            other = self._solve(np.where(near_one, 1 - tail, 0.5), upper=not upper)
            return np.where(
                near_one, other, self._solve(np.where(near_one, 0.5, tail), upper=upper)
            )
        start = self._guess(-special.ndtri(tail) if upper else special.ndtri(tail))
        return continuous_quantiles(
            lambda x: self._tail_and_density(x, upper), tail, start, self.support(), upper=upper
        )

    @property
    def unchecked(self) -> Unchecked:
        """The primitives without their checks, for building on another distribution."""
        return Unchecked(self)

    def mean(self) -> Values:
        """The mean. It is `inf` where it diverges; an undefined mean raises."""
        return _moment("mean", self._mean)

    def var(self) -> Values:
        """The variance. It is `inf` where it diverges."""
        return _moment("variance", self._var)

    def std(self) -> Values:
        """The standard deviation. It is `inf` where it diverges."""
        return self.var() ** 0.5

    def median(self) -> Values:
        """The median."""
        return self.ppf(0.5)

    def logpdf(self, x: ArrayLike) -> Values:
        """The log density, or the log probability for a discrete distribution.

        Args:
            x: A value or an array.

        Returns:
            A float, or an array in the shape of `x`. It is `-inf` outside the support.

        Raises:
            InputError: `x` is NaN or not a number.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(theta.logpdf(0.3), 3)
            1.245
        """
        x = _points(x)
        low, high = self.support()
        outside = (x < low) | (x > high) | np.isinf(x)
        if self.discrete:
            outside |= x != np.floor(x)
        return _evaluate(self._logpdf, x, outside, -np.inf, self._inner_point())

    def pdf(self, x: ArrayLike) -> Values:
        """The density, or the probability for a discrete distribution.

        Args:
            x: A value or an array.

        Returns:
            A float, or an array in the shape of `x`. It is 0 outside the support.

        Raises:
            InputError: `x` is NaN or not a number.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> theta.pdf([0.2, 0.3, 0.4]).round(3)
            array([0.766, 3.475, 3.928])
        """
        with np.errstate(over="ignore"):
            return _plain(np.exp(self.logpdf(x)))

    def pmf(self, x: ArrayLike) -> Values:
        """The probability of a value of a discrete distribution.

        Args:
            x: A value or an array.

        Returns:
            P(X = x), as a float or in the shape of `x`.

        Raises:
            UndefinedError: The distribution is continuous.
            InputError: `x` is NaN or not a number.

        Examples:
            >>> fit = pp.fit("beta-binomial", current={"events": 9, "n": 25})
            >>> round(fit.predictive(n=10).pmf(4), 3)
            0.21
        """
        if not self.discrete:
            raise UndefinedError("this distribution is not on whole numbers; use pdf")
        return self.pdf(x)

    def cdf(self, x: ArrayLike) -> Values:
        """The lower tail.

        Args:
            x: A value or an array.

        Returns:
            P(X <= x), as a float or in the shape of `x`.

        Raises:
            InputError: `x` is NaN or not a number.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(theta.cdf(0.5), 3)
            0.916
        """
        return self._tail(x, upper=False)

    def sf(self, x: ArrayLike) -> Values:
        """The upper tail. Prefer it to `1 - cdf(x)`, which loses the digits of a small one.

        Args:
            x: A value or an array.

        Returns:
            P(X > x), as a float or in the shape of `x`.

        Raises:
            InputError: `x` is NaN or not a number.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(theta.sf(0.25), 3)
            0.909
        """
        return self._tail(x, upper=True)

    def ppf(self, q: ArrayLike) -> Values:
        """The quantile function, the inverse of `cdf`.

        Args:
            q: A probability or an array of them.

        Returns:
            The least x with P(X <= x) >= q, as a float or in the shape of `q`.

        Raises:
            InputError: `q` is outside [0, 1].

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> theta.ppf([0.025, 0.5, 0.975]).round(3)
            array([0.202, 0.367, 0.557])
        """
        return self._quantile(q, self._ppf, self.support())

    def isf(self, q: ArrayLike) -> Values:
        """The upper quantile function, the inverse of `sf`.

        Args:
            q: A probability or an array of them.

        Returns:
            The least x with P(X > x) <= q, as a float or in the shape of `q`.

        Raises:
            InputError: `q` is outside [0, 1].

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(theta.isf(0.025), 3)
            0.557
        """
        return self._quantile(q, self._isf, self.support()[::-1])

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Values, Values]:
        """The interval with equal tails.

        Args:
            confidence: The probability that it holds, or an array of them.

        Returns:
            Its lower and upper end.

        Raises:
            InputError: `confidence` is outside [0, 1].

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> [round(end, 3) for end in theta.interval(0.9)]
            [0.226, 0.526]
        """
        tail = (1 - _probabilities("confidence", confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def hpd(self, confidence: ArrayLike = 0.95) -> tuple[Values, Values]:
        """The shortest single interval. With one mode it is the region of highest density.

        Args:
            confidence: The probability that it holds, or an array of them.

        Returns:
            Its lower and upper end.

        Raises:
            InputError: `confidence` is outside (0, 1].

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> [round(end, 3) for end in theta.hpd(0.9)]
            [0.219, 0.519]
        """
        levels = _probabilities("confidence", confidence)
        if (levels == 0).any():
            raise InputError("confidence must be above 0, got 0")
        ends = np.array([self._shortest(level) for level in levels.ravel()]).T
        return _plain(ends[0].reshape(levels.shape)), _plain(ends[1].reshape(levels.shape))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Values:
        """Independent random draws.

        Args:
            size: Their number or shape. The default is one draw.
            random_state: A seed or a NumPy generator. Without it each call differs.

        Returns:
            A float, or an array of that shape.

        Raises:
            InputError: `size` or `random_state` is not valid.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(float(theta.rvs(4000, random_state=1).mean()), 2)
            0.37
        """
        with np.errstate(all="ignore"):
            try:
                shape = self._shape() if size is None else np.broadcast_shapes(size)
                rng = np.random.default_rng(random_state)
            except (TypeError, ValueError) as error:
                raise InputError(f"bad size {size!r} or random_state: {error}") from None
            return _plain(self._rvs(shape, rng))

    @functools.cached_property
    def figures(self) -> Figures:
        """The mean, SD, median and 95% interval."""
        with np.errstate(all="ignore"):
            # Quantiles below the smallest float can round out of order.
            quantiles = sorted(self._ppf(LEVELS).tolist())
            return Figures(float(self._mean()), float(np.sqrt(self._var())), *quantiles)

    def _shortest(self, level: float) -> tuple[float, float]:
        def ends(below: Values) -> Array:
            return np.asarray(self.ppf(np.minimum([below, below + level], 1)))

        def density_gap(below: float) -> float:
            low, high = self.logpdf(ends(below)).clip(-1e300, 1e300)
            return float(high - low)

        tails = np.linspace(0, 1 - level, 33)
        with np.errstate(invalid="ignore"):
            best = int(np.diff(ends(tails), axis=0).argmin())
        left, right = tails[max(best - 1, 0)], tails[min(best + 1, 32)]
        below = tails[best]
        if not self.discrete and density_gap(left) > 0 > density_gap(right):
            from scipy.optimize import brentq

            below = brentq(density_gap, left, right, xtol=1e-14)
        low, high = ends(below)
        return float(low), float(high)

    def _tail(self, x: Values, *, upper: bool) -> Values:
        x = np.floor(_points(x)) if self.discrete else _points(x)
        low, high = self.support()
        outside = (x < low if self.discrete else x <= low) | (x >= high)
        beyond = x < high if upper else x >= high
        method = self._sf if upper else self._cdf
        return _evaluate(
            lambda x: np.minimum(np.maximum(method(x), 0), 1),
            x,
            outside,
            beyond,
            self._inner_point(),
        )

    def _quantile(
        self, q: Values, method: Callable[[Array], Values], ends: tuple[float, ...]
    ) -> Values:
        q = _probabilities("a quantile's probability", q)
        at_zero = q == 0
        return _evaluate(method, q, at_zero | (q == 1), np.where(at_zero, *ends), 0.5)

    def _inner_point(self) -> float:
        low, high = self.support()
        if self.discrete and math.isfinite(low):
            return low
        return (low + high) / 2 if math.isfinite(high - low) else min(max(0, low + 1), high - 1)

    def __repr__(self) -> str:
        with np.errstate(all="ignore"):
            mean, sd = self._mean(), np.sqrt(self._var())
        if np.ndim(mean):
            return f"<{type(self).__name__}, a batch of shape {np.shape(mean)}>"
        return f"<{type(self).__name__}: mean {mean:.6g}, SD {sd:.6g}>".replace("nan", "undefined")


def _evaluate(
    method: Callable[[Array], Values], x: Array, special_case: Array, value: Values, filler: float
) -> Values:
    """`method(x)`, or `value` in the special cases, which the method never sees."""
    with np.errstate(all="ignore"):
        if special_case.any():
            return _plain(np.where(special_case, value, method(np.where(special_case, filler, x))))
        return _plain(method(x))


def _moment(name: str, method: Callable[[], Values]) -> Values:
    with np.errstate(all="ignore"):
        value = _plain(method())
    if math.isnan(value) if isinstance(value, float) else np.isnan(value).any():
        raise UndefinedError(
            f"the tails of this distribution are too heavy to give a {name}: it is undefined, or "
            "too close to diverging to compute"
        )
    return value


def _plain(value: Values) -> Values:
    return value if getattr(value, "ndim", 0) else float(value)


def _points(x: Values) -> Array:
    refuse_times("the argument", x)
    try:
        points = np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"expected a number or an array of numbers, got {x!r}") from None
    if np.isnan(points).any():
        raise InputError(f"expected a number or an array of numbers, got {x!r}")
    return points


def _probabilities(name: str, q: Values) -> Array:
    levels = _points(q)
    if ((levels < 0) | (levels > 1)).any():
        raise InputError(f"{name} must be in [0, 1], got {q}")
    return levels
