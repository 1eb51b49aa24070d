"""An arm's distribution along an axis with no ends: its value, its log or its logit.

With u = link(x) the density is p(x) dx/du. Past the edge where floats run out, each component's
mass beyond u is taken as its mass at the edge times exp(-rate |u - edge|).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Zoom
from powerprior.basics.scales import Scale
from powerprior.distributions.base import Distribution
from powerprior.distributions.density import Density
from powerprior.distributions.mixture import Band, Mixture, bands_of
from powerprior.errors import ToleranceError
from powerprior.numerics.panels import MOST_PANELS, Panels

_STEEP = 3.0  # stands for a rate whose mass has underflowed: enough for a finite variance
AIM = 1e-11  # for each panel, relative to the whole integral
_FIRST_EDGES = np.array([1.5, 3, 5, 9, 18, 50, 130])


@attrs.frozen(eq=False)
class End:
    """Each component's mass beyond `edge`, where floats run out, and the rate at which it falls.

    Beta(1e-4, 250) has 93% of its mass below the smallest float. That close to an end a component
    is a power of the distance to it, so its mass falls exponentially along the log or the logit.
    """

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
        distribution = distribution.whole() if isinstance(distribution, Density) else distribution
        parts, weights = distribution, np.ones(1)
        if isinstance(distribution, Density) and distribution.axis.ends == axis.ends:
            return cls._of_density(distribution, axis, side)
        if isinstance(distribution, Mixture):
            parts, weights = distribution.components, distribution.weights
        distances = np.reshape([1.0, 2.0], (2, *[1] * max(len(parts.unchecked.shape()), 1)))
        if side < 0:
            x = distances * 1e-100
        else:
            x = 1 - distances * 2.0**-50 if axis.ends[1] == 1 else 1e100 / distances
        masses = (parts.cdf if side < 0 else parts.sf)(x)
        rates = np.exp(parts.logpdf(x) + np.log(axis.stretch(x)) - np.log(masses))
        rates = np.where(masses[0] > 1e-290, rates, _STEEP)
        is_exact = bool(((np.abs(rates[1] / rates[0] - 1) < 1e-6) | (rates[0] > _STEEP)).all())
        return cls(side, float(axis.link(x.flat[0])), weights, masses[0], rates[0], is_exact)

    @classmethod
    def _of_density(cls, density: Density, axis: Scale, side: int) -> End:
        """Its rate settles only far beyond the floats, and it can be asked there."""
        x = 1e-100 if side < 0 else 1 - 2.0**-50 if axis.ends[1] == 1 else 1e100
        mass = density.tail(density.place(np.array([x])), side > 0)
        far = side * np.array([1e11, 2e11]) if x < 1e100 else np.array([100.0, 150.0])
        rate = -np.diff(density.log_density(far)) / abs(far[1] - far[0])
        return cls(side, float(axis.link(x)), np.ones(1), mass, rate, True)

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


def integrate(zoom: Zoom, log_function: Callable[[Array], Array], edges: Array) -> Panels:
    """Panels in the zoom's w, for a function and edges that are given in u."""
    stretched = functools.partial(zoom.stretched, log_function)
    return Panels.fit(stretched, np.unique(zoom.inward(edges)), AIM)


@attrs.frozen(eq=False, slots=False)
class Unbounded:
    """The distribution of u = axis.link(x) - origin, with all its digits at any u."""

    distribution: Distribution
    #: The scale whose link maps the parameter's range onto the whole line.
    axis: Scale

    @property
    def components(self) -> int:
        return len(self.distribution.weights) if isinstance(self.distribution, Mixture) else 1

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and SD of x."""
        own = self.distribution.unchecked
        return float(own.mean()), float(np.sqrt(own.var()))

    @functools.cached_property
    def bands(self) -> list[Band]:
        return bands_of(self.distribution, *self.moments)

    def width(self, scale: Scale) -> float:
        """Roughly, the SD of the scale's link. It is infinite or NaN if the moments are."""
        mean, sd = self.moments
        return float(np.divide(sd, scale.stretch(mean)))

    @functools.cached_property
    def ends(self) -> tuple[End, ...]:
        sides = (-1, 1) if self.axis.is_ratio else ()
        return tuple(End.of(self.distribution, self.axis, side) for side in sides)

    @functools.cached_property
    def _quartiles(self) -> Array:
        quartiles = self.axis.link(self.distribution.ppf([0.25, 0.5, 0.75]))
        limits = [end.edge for end in self.ends] or [-np.inf, np.inf]
        return np.asarray(quartiles.clip(*limits))

    @property
    def origin(self) -> float:
        return 0.0 if self.ends else float(self._quartiles[1])

    @functools.cached_property
    def zoom(self) -> Zoom:
        lower, median, upper = self._quartiles.tolist()
        width = (upper - lower) / 2
        if self.ends:
            return Zoom(median, min(width or 1.0, 1.0))
        if not 0 < width < 1e140:
            raise ToleranceError(f"floats cannot resolve an arm with quartiles {lower} and {upper}")
        return Zoom(0.0, width)

    @property
    def rounding_error(self) -> float:
        """What interpolation between neighbouring floats leaves in a probability."""
        return min(math.ulp(self.origin) / self.zoom.width, 1.0) ** 3 / 16

    @property
    def reach(self) -> tuple[float, float]:
        """The range of u in which the density is known."""
        if not self.ends:
            farthest = min(1e150 * self.zoom.width, 1e300)
            return -farthest, farthest
        low, high = (end.side * 1e13 if end.is_exact else end.edge for end in self.ends)
        return low, high

    @functools.cached_property
    def density(self) -> Density | None:
        """The arm, if it is known along this axis, and so beyond the floats."""
        own = self.distribution
        if isinstance(own, Density) and own.axis.ends == self.axis.ends and own.table.is_whole:
            return own
        return None

    def _places(self, density: Density, u: Array) -> Array:
        return np.asarray(u + (self.origin - self.axis.link(density.origin)))

    def log_density(self, u: Array) -> Array:
        if self.density:
            return self.density.log_density(self._places(self.density, u))

        def inside(x: Array) -> Values:
            return self.distribution.logpdf(x) + np.log(self.axis.stretch(x))

        return self._read(u, inside, End.log_density)

    def log_tail(self, u: Array, *, upper: bool) -> Array:
        if self.density:
            return np.asarray(np.log(self.density.tail(self._places(self.density, u), upper)))

        def beyond(end: End, u: Array) -> Values:
            logs = np.minimum(end.log_mass(u), 0)
            return logs if upper == (end.side > 0) else np.log(-np.expm1(logs))

        tail = self.distribution.sf if upper else self.distribution.cdf
        return self._read(u, lambda x: np.log(tail(x)), beyond)

    @functools.cached_property
    def _known_tails(self) -> dict[float, Array]:
        return {}

    def masses(self, edges: Array) -> Array:
        """The probability below the first edge, between each two, and above the last."""
        # Most edges are this arm's own, which every point asks for, and a mixture's tails are dear.
        known = self._known_tails
        new = np.array([u for u in edges.tolist() if u not in known])
        logs = np.transpose([self.log_tail(new, upper=upper) for upper in (False, True)])
        tails = known | dict(zip(new.tolist(), np.exp(logs), strict=True))
        if len(known) < 4 * MOST_PANELS:
            known.update(tails)
        below, above = np.transpose([tails[u] for u in edges.tolist()])
        between = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))
        return np.concatenate([below[:1], np.maximum(between, 0), above[-1:]])

    @functools.cached_property
    def _panels(self) -> Panels:
        zoom = self.zoom
        steps = zoom.outward(np.concatenate([-_FIRST_EDGES, [0], _FIRST_EDGES]))
        edges = np.unique(np.append(steps.clip(*self.reach), self.reach))
        while True:
            panels = integrate(zoom, self.log_density, edges)
            edges = zoom.outward(panels.mesh.edges)
            # A narrow component can hide between nodes, but not from the distribution function.
            found = panels.weights.sum(axis=1) * np.exp(panels.log_total)
            hidden = self.masses(edges)[1:-1] - found > AIM + 10 * panels.error
            hidden &= panels.nodes[:, -1] - panels.nodes[:, 0] > 1e-12
            if not hidden.any() or len(edges) > MOST_PANELS:
                return panels
            edges = np.append(edges, zoom.outward(panels.mesh.halved().edges[1::2][hidden]))

    @functools.cached_property
    def edges(self) -> Array:
        """Cuts of the axis, between which the density is smooth."""
        return self.zoom.outward(self._panels.mesh.edges)

    def tabulated_tail(self, x: Array, *, upper: bool) -> tuple[Array, float]:
        """A tail at a cost that does not grow with the components, and its absolute error."""
        panels, u = self._panels, self.axis.link(x.clip(*self.axis.ends)) - self.origin
        below = panels.evaluate(self.zoom.inward(u))[0]
        return 1 - below if upper else below, panels.error + abs(panels.log_total)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draws of axis.link(x)."""
        if self.density:
            places = self.density.quantile_places(rng.random(shape), False)
            return np.asarray(places + self.axis.link(self.density.origin))
        u = np.array(self.axis.link(self.distribution.unchecked.rvs(shape, rng)))
        for end in self.ends:
            beyond = end.passes(u)
            if beyond.any():
                u[beyond] = end.draw(beyond.sum(), rng)
        return u

    def linked(self, u: Values, scale: Scale) -> Values:
        """The link of a ratio scale, at a place on the axis."""
        return u if scale is self.axis else special.log_expit(u)

    def _read(
        self, u: Array, inside: Callable[[Array], Values], beyond: Callable[[End, Array], Values]
    ) -> Array:
        logs, within = np.empty(u.shape), np.ones(u.shape, bool)
        for end in self.ends:
            past = end.passes(u)
            if past.any():
                logs[past], within[past] = beyond(end, u[past]), False
        if within.any():
            logs[within] = self._between_floats(inside, u[within])
        return logs

    def _between_floats(self, log_function: Callable[[Array], Values], u: Array) -> Array:
        """Where floats lie far apart (near 1, or at a large offset), a parabola through three."""
        axis, origin = self.axis, self.origin
        x = axis.inverse(u + origin)
        logs, steps = np.array(log_function(x)), np.spacing(np.abs(x))
        coarse = steps / axis.stretch(x) > 1e-13 * np.maximum(self.zoom.width, np.abs(u) / 10)
        if coarse.any():
            around = x[coarse] + steps[coarse] * np.array([[-1], [1]])
            gaps = axis.link(around) - axis.link(x[coarse])
            before, after = (log_function(around) - logs[coarse]) / gaps
            miss = u[coarse] - (axis.link(x[coarse]) - origin)
            change = miss * (after + (after - before) * (miss - gaps[1]) / (gaps[1] - gaps[0]))
            logs[coarse] += np.where(np.isfinite(change), change, 0)
        return logs
