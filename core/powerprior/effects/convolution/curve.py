"""The general method: adaptive integration along the curve on which the contrast is constant.

    P(gap <= g) = integral of F_T(t(v)) p_C(c(v)) c'(v) dv,   link(t(v)) - link(c(v)) = g.

The curve is followed by a variable v that runs over the whole line. A point where one arm leaves
its range is then infinitely far away, so the integrand has no kink and no singularity.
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
from powerprior.basics.axes import Zoom
from powerprior.basics.scales import DIFFERENCE, ODDS_RATIO, RATIO, Scale
from powerprior.effects.convolution.unbounded import AIM, Unbounded, integrate
from powerprior.numerics.panels import Panels


class Track(NamedTuple):
    """An arm's place on its axis. It follows v, but stops at `knee` if it cannot go on."""

    shift: float = 0.0
    #: 1 if it stops on the way down, -1 on the way up.
    sign: int = 1
    knee: float = -math.inf

    def at(self, v: Array) -> Array:
        return np.asarray(self.shift + self.sign * np.logaddexp(self.sign * v, self.knee))

    def log_slope(self, v: Array) -> Values:
        return special.log_expit(self.sign * v - self.knee)

    def reaching(self, u: Values) -> Array:
        """The inverse of `at`. It is infinite past the knee."""
        free = self.sign * (np.asarray(u) - self.shift)
        return np.asarray(self.sign * (free + np.log(-np.expm1(np.minimum(self.knee - free, 0)))))


def _tracks(axis: Scale, scale: Scale, gap: float) -> tuple[Track, Track]:
    """The tracks of two arms, of which the second exceeds the first by `gap` on the scale."""
    if scale is axis or gap == 0:
        return Track(), Track(gap)
    if gap < 0:
        return _tracks(axis, scale, -gap)[::-1]
    if axis is RATIO:
        return Track(), Track(0.0, 1, math.log(gap))
    if scale is RATIO:
        return Track(-gap, -1, math.log(-math.expm1(-gap))), Track()
    return Track(math.log1p(-gap), -1, math.log(gap)), Track(-math.log1p(-gap), 1, math.log(gap))


def _log_slope(axis: Scale, scale: Scale, u: Array) -> Values:
    """Log of the derivative of the scale's link along the axis."""
    if scale is axis:
        return 0.0
    if axis is not ODDS_RATIO:
        return u
    return special.log_expit(-u) + (special.log_expit(u) if scale is DIFFERENCE else 0)


@attrs.frozen(eq=False, slots=False)
class Curve:
    """The points at which link(inner) - link(outer) is `gap`."""

    outer: Unbounded
    inner: Unbounded
    scale: Scale
    gap: float

    @functools.cached_property
    def _tracks(self) -> tuple[Track, Track]:
        gap = self.gap - (self.inner.origin - self.outer.origin)
        return _tracks(self.outer.axis, self.scale, gap)

    @functools.cached_property
    def _reach(self) -> Array:
        """The range of v in which both densities are known."""
        outer, inner = self._tracks
        lows, highs = np.transpose(
            [outer.reaching(self.outer.reach), inner.reaching(self.inner.reach)]
        )
        return np.array([lows.max(), highs.min()])

    def _integrate(self, log_function: Callable[[Array], Array], span: Array) -> Panels:
        outer, inner = self._tracks
        cuts = [span, outer.reaching(self.outer.edges), inner.reaching(self.inner.edges)]
        zoom = Zoom(0.0, 1.0)
        if self.outer.axis is DIFFERENCE:
            zoom = Zoom(0.0, self.outer.zoom.width)
            if self.inner.zoom.width < zoom.width:
                zoom = Zoom(-inner.shift, self.inner.zoom.width)
        return integrate(zoom, log_function, np.concatenate(cuts).clip(*span))

    def _log_outer(self, v: Array) -> Array:
        return self.outer.log_density(self._tracks[0].at(v))

    def _log_inner(self, v: Array) -> Values:
        """The inner arm's density on the scale, times the outer track's slope."""
        outer, inner = self._tracks
        u = inner.at(v)
        slopes = outer.log_slope(v) - _log_slope(self.outer.axis, self.scale, u)
        return self.inner.log_density(u) + slopes

    def tail(self, *, upper: bool) -> tuple[float, float]:
        """The probability above, or at most, `gap`, and its error."""
        outer, inner = self._tracks

        def log_tail(v: Array) -> Array:
            return self.inner.log_tail(inner.at(v), upper=upper)

        # The inner tail is monotone, so its values at the outer arm's edges bound each part.
        (low, high), edges = self._reach, outer.reaching(self.outer.edges)
        inside = (edges > low) & (edges < high)
        ends = np.array([-np.inf, low, max(low, high), np.inf])
        masses = self.outer.masses(np.insert(outer.at(ends), 2, self.outer.edges[inside]))
        edges = np.insert(ends, 2, edges[inside])
        tails = np.exp(log_tail(edges))
        beyond = masses[0] * tails[0] + masses[-1] * tails[-1]
        parts = masses[1:-1] * np.minimum(tails[1:], tails[:-1])
        doubts = masses[1:-1] * np.abs(np.diff(tails))
        wanted = np.flatnonzero(doubts[1:-1] > AIM * (beyond + parts.sum())) + 1
        if len(wanted):
            first, last = wanted[0], wanted[-1] + 1
            panels = self._integrate(
                lambda v: self._log_outer(v) + outer.log_slope(v) + log_tail(v),
                edges[[first, last]],
            )
            parts[first:last] = doubts[first:last] = 0
            parts[first] = math.exp(panels.log_total)
            doubts[first] = parts[first] * panels.error
        error = doubts.sum() + self.outer.rounding_error + self.inner.rounding_error
        return float(beyond + parts.sum()), float(error)

    def log_density(self) -> tuple[float, float]:
        """The log density at `gap`, and its error."""
        if self._reach[0] >= self._reach[1]:
            return -math.inf, 0.0
        panels = self._integrate(lambda v: self._log_outer(v) + self._log_inner(v), self._reach)
        at_ends = max(panels.log_values[0, 0], panels.log_values[-1, -1]) - panels.log_total
        if panels.log_total < -1e299:
            return -math.inf, 0.0
        if at_ends > -1 and self.gap == 0 and self.scale is not self.outer.axis:
            return math.inf, 0.0  # both arms pile up at one end
        return panels.log_total, panels.error + math.exp(min(at_ends, 0))
