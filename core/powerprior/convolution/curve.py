"""The general method: adaptive integration along the curve on which the contrast is constant.

The curve is followed by a variable v that runs over the whole line. A point where one arm leaves
its range is then infinitely far away, so the integrand has no kink and no singularity.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.arrays import Array, Values
from powerprior.convolution.unbounded import AIM, Unbounded, Zoom
from powerprior.scales import DIFFERENCE, ODDS_RATIO, RATIO, Scale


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


def log_slope(axis: Scale, scale: Scale, u: Array) -> Values:
    """Log of the derivative of the scale's link along the axis."""
    if scale is axis:
        return 0.0
    if axis is not ODDS_RATIO:
        return u
    return special.log_expit(-u) + (special.log_expit(u) if scale is DIFFERENCE else 0)


@attrs.frozen(eq=False, slots=False)
class Curve:
    """The points at which link(inner) - link(outer) is `gap`. Results come with their errors."""

    outer: Unbounded
    inner: Unbounded
    scale: Scale
    gap: float

    @functools.cached_property
    def _tracks(self) -> tuple[Track, Track]:
        gap = self.gap - (self.inner.origin - self.outer.origin)
        return _tracks(self.outer.axis, self.scale, gap)

    @functools.cached_property
    def _edges(self) -> Array:
        pairs = list(zip(self._tracks, (self.outer, self.inner), strict=True))
        reaches = np.array([track.reaching(arm.reach) for track, arm in pairs])
        low, high = reaches[:, 0].max(), reaches[:, 1].min()
        edges = [track.reaching(arm.edges) for track, arm in pairs]
        knees = [track.sign * (track.knee + np.array([-36, -8, 0])) for track in self._tracks]
        cuts = np.concatenate(edges + knees).clip(low, high)
        return np.unique(cuts[np.isfinite(cuts)])

    @functools.cached_property
    def _zoom(self) -> Zoom:
        if self.outer.axis is DIFFERENCE:
            arm, track = min(
                zip((self.outer, self.inner), self._tracks, strict=True),
                key=lambda pair: pair[0].zoom.width,
            )
            return Zoom(-track.shift, arm.zoom.width)
        return Zoom(0.0, 1.0)

    def _log_outer(self, v: Array) -> Array:
        return self.outer.log_density(self._tracks[0].at(v))

    def tail(self, *, upper: bool) -> tuple[float, float]:
        """The probability of a difference of links above, or at most, `gap`."""
        outer, inner = self._tracks

        def log_tail(v: Array) -> Array:
            return self.inner.log_tail(inner.at(v), upper=upper)

        # The inner tail is monotone, so its values at the edges bound each panel's part.
        edges = np.concatenate([[-np.inf], self._edges, [np.inf]])
        masses, tails = self.outer.masses(outer.at(edges)), np.exp(log_tail(edges))
        ends = masses[0] * tails[0] + masses[-1] * tails[-1]
        parts = masses[1:-1] * np.minimum(tails[1:], tails[:-1])
        doubts = masses[1:-1] * np.abs(np.diff(tails))
        wanted = np.flatnonzero(doubts[1:-1] > AIM / 100 * (ends + parts.sum())) + 1
        if len(wanted):
            first, last = wanted[0], wanted[-1] + 1
            panels = self._zoom.integrate(
                lambda v: self._log_outer(v) + outer.log_slope(v) + log_tail(v),
                edges[first : last + 1],
            )
            parts[first:last] = doubts[first:last] = 0
            parts[first] = math.exp(panels.log_total)
            doubts[first] = parts[first] * panels.error
        error = doubts.sum() + self.outer.rounding_error + self.inner.rounding_error
        return float(ends + parts.sum()), float(error)

    def log_density(self) -> tuple[float, float]:
        """The log density at `gap`."""
        outer, inner = self._tracks

        def log_function(v: Array) -> Values:
            u = inner.at(v)
            stretch = outer.log_slope(v) - log_slope(self.outer.axis, self.scale, u)
            return self._log_outer(v) + self.inner.log_density(u) + stretch

        if len(self._edges) < 2:
            return -math.inf, 0.0
        panels = self._zoom.integrate(log_function, self._edges)
        at_ends = max(panels.log_values[0, 0], panels.log_values[-1, -1]) - panels.log_total
        if panels.log_total < -1e299:
            return -math.inf, 0.0
        if at_ends > -1 and self.gap == 0 and self.scale is not self.outer.axis:
            return math.inf, 0.0  # both arms pile up at one end
        return panels.log_total, panels.error + math.exp(min(at_ends, 0))
