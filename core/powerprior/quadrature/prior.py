"""The prior of one discount, and the coordinate in which it is integrated.

    a = low + (high - low) expit(centre + width sinh(t)).

A density that is a power of the distance to an end then falls double-exponentially in t, as in the
tanh-sinh rule of Takahasi and Mori (1974).
"""

from __future__ import annotations

import functools
import math
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values, read_only
from powerprior.basics.axes import Axis, Zoom
from powerprior.distributions.beta import Beta
from powerprior.errors import InputError
from powerprior.numerics.mesh import Mesh
from powerprior.numerics.panels import RULE, Panels
from powerprior.numerics.special import deviance, log_gamma_remainder

#: The model never sees a learned discount below this: zero could make the prior improper.
FLOOR = 1e-140

_PANEL_WIDTH = 1.75


@attrs.frozen(eq=False, slots=False)
class DiscountPrior:
    """A Beta or SciPy distribution, truncated at `upper`.

    Rules work in the coordinate t, where the logit of a's place in its range is
    `centre + width * sinh(t)`. That reaches a = 1e-140 and 1 - a = 1e-140 within a few units, and
    no density is singular there.
    """

    distribution: Any
    upper: float = 1.0

    @functools.cached_property
    def range(self) -> tuple[float, float]:
        low, high = self.distribution.support()
        return max(float(low), 0.0), min(float(high), self.upper)

    @property
    def is_plain_beta(self) -> bool:
        return isinstance(self.distribution, Beta) and self.upper == 1

    @functools.cached_property
    def is_uniform(self) -> bool:
        own = self.distribution
        return isinstance(own, Beta) and own.alpha == own.beta == 1

    @functools.cached_property
    def end_shapes(self) -> tuple[float, float]:
        """The powers s for which the density is like distance ** (s - 1) at each end."""
        if isinstance(self.distribution, Beta):
            return self.distribution.alpha, self.distribution.beta if self.upper == 1 else 1.0
        (low, high), shapes = self.range, []
        for end, near in zip((low, high), self._nearest, strict=True):
            with np.errstate(all="ignore"):
                logs = self.distribution.logpdf(np.array([near, end + 2 * (near - end)]))
                shape = 1 + (logs[1] - logs[0]) / math.log(2)
            shapes.append(float(shape) if shape > 0 else 1e3)
        return shapes[0], shapes[1]

    @functools.cached_property
    def _nearest(self) -> tuple[float, float]:
        """The points nearest the ends at which SciPy's density can be trusted."""
        low, high = self.range
        return low + max(low * 2.0**-42, 2.0**-200), high - high * 2.0**-42

    @functools.cached_property
    def _zoom(self) -> Zoom:
        if self.is_plain_beta:
            alpha, beta = max(self.distribution.alpha, 1), max(self.distribution.beta, 1)
            return Zoom(math.log(alpha / beta), min(2.0, 2 * math.sqrt(1 / alpha + 1 / beta)))
        low, high = self.range
        inverse = getattr(self.distribution, "ppf", None) or self.distribution.icdf
        places = (inverse(np.array([0.16, 0.5, 0.84])) - low) / (high - low)
        left, middle, right = special.logit(places.clip(1e-12, 1 - 1e-12))
        return Zoom(float(middle), float(right - left)) if 0 < right - left < 2 else Zoom(0.0, 2.0)

    @functools.cached_property
    def edges(self) -> Array:
        """Panels in t that span every discount that can carry weight."""
        (centre, width), (first, last) = self._zoom, self.end_shapes
        start = math.asinh((min(math.log(FLOOR), -45 / first) - centre) / width)
        stop = math.asinh((25 + 40 / min(last, 1) + max(centre, 0) - centre) / width)
        inner = np.arange(math.ceil(start / _PANEL_WIDTH + 0.7), stop / _PANEL_WIDTH - 0.3)
        return np.concatenate([[start], inner * _PANEL_WIDTH, [stop]])

    def coordinate(self, discounts: Values) -> Array:
        """t at discounts in the range."""
        return self._zoom.inward(self._axis.place(discounts))

    def coordinate_of_share(self, shares: Values, sign: int) -> Array:
        """t at shares of the way through the range, from its top if `sign` is -1."""
        return self._zoom.inward(sign * special.logit(shares))

    def share(self, t: Values, sign: int) -> Array:
        """The inverse of `coordinate_of_share`."""
        return np.asarray(special.expit(sign * self._logit(t)))

    @functools.cached_property
    def _axis(self) -> Axis:
        return Axis(*self.range)

    def _logit(self, t: Values) -> Values:
        return self._zoom.outward(t)

    def discounts(self, t: Values) -> Array:
        """a at t."""
        return np.asarray(self._axis.inverse(self._logit(t)))

    def complements(self, t: Values) -> Array:
        """1 - a at t, with its own digits."""
        low, high = self.range
        return np.asarray(Axis(1 - high, 1 - low).inverse(-self._logit(t)))

    def slope(self, t: Values) -> Array:
        """da / dt."""
        stretch = np.exp(self._axis.log_stretch(self._logit(t)))
        return np.asarray(stretch * self._zoom.width * np.cosh(t))

    def sampled(self, t: Array) -> tuple[Array, Array, Array]:
        """a (no lower than the floor), 1 - a and the log density at t."""
        return np.maximum(self.discounts(t), FLOOR), self.complements(t), self.log_density(t)

    @functools.cached_property
    def first_sample(self) -> tuple[Array, Array, Array]:
        """`sampled` where every integration starts."""
        a, complements, log_density = map(
            read_only, self.sampled(Mesh(self.edges, RULE).nodes.ravel())
        )
        return a, complements, log_density

    def log_density(self, t: Values) -> Array:
        """The log density of t."""
        return np.asarray(self._log_untruncated(t) - self.log_mass)

    @functools.cached_property
    def log_mass(self) -> float:
        """Log of the probability that truncation keeps."""
        if self.is_plain_beta:
            return 0.0
        log_total = self._untruncated_panels.log_total
        if self.upper == 1 and abs(log_total) > 1e-6:
            raise InputError(
                f"the discount's prior must have a density that totals 1 on [0, 1], and this one "
                f"gives {math.exp(log_total):.7g}"
            )
        return log_total

    @functools.cached_property
    def panels(self) -> Panels:
        """`log_density`, resolved. It totals 1, however little the truncation keeps."""
        whole = self._untruncated_panels
        logs, log_total = whole.log_values - self.log_mass, whole.log_total - self.log_mass
        return attrs.evolve(whole, log_values=logs, log_total=log_total)

    @functools.cached_property
    def _untruncated_panels(self) -> Panels:
        return Panels.fit(self._log_untruncated, self.edges, 1e-12)

    def _log_untruncated(self, t: Values) -> Array:
        (low, high), logit = self.range, self._logit(t)
        shared = np.log1p(np.exp(-np.abs(logit)))
        log_below, log_above = np.minimum(logit, 0) - shared, np.minimum(-logit, 0) - shared
        log_stretch = self._zoom.log_slope(t)
        if isinstance(self.distribution, Beta):
            log_a = log_below + math.log(high)
            log_rest = log_above if high == 1 else np.log(self.complements(t))
            return np.asarray(
                self._log_beta(log_a, log_rest) + (log_above - log_rest) + log_stretch
            )
        # SciPy takes a alone, which rounds near an end. Follow the end's power law from there.
        rounded = self.discounts(t).clip(*self._nearest)
        log_span, (first, last) = math.log(high - low), self.end_shapes
        with np.errstate(all="ignore"):
            log_pdf = self.distribution.logpdf(rounded)
        log_pdf = log_pdf + (first - 1) * (log_span + log_below - np.log(rounded - low))
        log_pdf = log_pdf + (last - 1) * (log_span + log_above - np.log(high - rounded))
        return np.asarray(log_pdf + log_span + log_below + log_above + log_stretch)

    def _log_beta(self, log_a: Values, log_rest: Values) -> Values:
        """Log of a ** alpha (1 - a) ** beta / B(alpha, beta)."""
        alpha, beta = self.distribution.alpha, self.distribution.beta
        total = alpha + beta
        if total < 1e4:
            return alpha * log_a + beta * log_rest - special.betaln(alpha, beta)

        def part(shape: float, log_share: Array) -> Values:
            held = np.maximum(log_share, -600)
            kernel = shape * (log_share - held) - deviance(shape, total * np.exp(held))
            return kernel - log_gamma_remainder(shape)

        return log_gamma_remainder(total) + part(alpha, log_a) + part(beta, log_rest)


@functools.lru_cache(maxsize=256)
def beta_prior(alpha: float, beta: float, upper: float = 1.0) -> DiscountPrior:
    """A Beta prior. Equal ones are one object, so studies and fits share its tables."""
    return DiscountPrior(Beta(alpha, beta), upper)
