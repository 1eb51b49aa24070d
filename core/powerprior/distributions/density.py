"""A distribution that is known by its log density, on the logit, log or plain axis of its range.

The place x is counted from an origin, and panels lie in w, where x = centre + width sinh(w). The
panels that were given hold the bulk. The tails are tabulated when they are first asked for, in the
log, so that they keep their relative accuracy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis, Zoom
from powerprior.distributions.base import LEVELS, Distribution
from powerprior.distributions.mixture import Limits
from powerprior.errors import ToleranceError
from powerprior.numerics.log_table import LogTable
from powerprior.numerics.panels import Panels

_CENTRAL = 0.499  # quantiles this near the median come from the bulk's panels


@attrs.frozen(eq=False, repr=False, slots=False)
class Density(Distribution):
    """`panels` resolve exp(`log_function`) of the place, as a density of w."""

    axis: Axis
    #: The value whose place is 0.
    origin: float
    zoom: Zoom
    panels: Panels
    log_function: Callable[[Array], Array]
    #: The error of `log_function`, which its table need not beat.
    tolerance: float
    limits: Limits = (None, None)
    #: The places between which `log_function` can be asked.
    reach: tuple[float, float] = (-1e12, 1e12)
    #: If this is a mean, the expected variance of one unit of data around it.
    unit_variance: float | None = None
    #: Gives the same distribution by a slower route, for where the table cannot be had.
    spare: Callable[[], Distribution] | None = None

    def support(self) -> tuple[float, float]:
        return self.axis.ends

    def value(self, places: Values) -> Values:
        """The value at a place."""
        return self.axis.inverse(self.axis.link(self.origin) + places)

    def place(self, values: Values) -> Values:
        """The place of a value."""
        return self.axis.place(values) - self.axis.link(self.origin)

    @functools.cached_property
    def table(self) -> LogTable:
        """The log density of w, not normalized."""
        function = functools.partial(self.zoom.stretched, self.log_function)
        low, high = self.zoom.inward(np.array(self.reach)).tolist()
        panels = self.panels
        return LogTable(function, self.tolerance, panels.mesh.edges, panels.log_values, (low, high))

    def log_density(self, places: Array) -> Array:
        """The log density of the place, at any places."""
        held = places.clip(*self.zoom.outward(self.table.ends))
        logs = np.array(self._tabulated(held))
        if (beyond := held != places).any():  # so far out that the log is a straight line
            edge = held[beyond]
            slopes = (logs[beyond] - self._tabulated(edge * 0.99)) / (edge * 0.01)
            logs[beyond] += slopes * (places[beyond] - edge)
        return logs

    def _tabulated(self, places: Array) -> Array:
        w = self.zoom.inward(places)
        return np.asarray(self.table(w) - self.zoom.log_slope(w) - self.panels.log_total)

    def tail(self, places: Array, upper: bool) -> Array:
        """The probability below, or above, any places."""
        return self.table.share(self.zoom.inward(places), upper)

    @functools.cached_property
    def _offsets(self) -> Array:
        """The values at the nodes, less the origin."""
        return self.axis.change(self.origin, self.zoom.outward(self.panels.nodes))

    @functools.cached_property
    def _moments(self) -> tuple[float, float]:
        shift = np.vdot(self.panels.weights, self._offsets)
        variance = np.vdot(self.panels.weights, (self._offsets - shift) ** 2)
        mean, spread = self.limits
        return float(shift if mean is None else mean), float(variance if spread is None else spread)

    def _mean(self) -> Values:
        return self._mean_minus(0.0)

    def _mean_minus(self, reference: float) -> Values:
        return np.float64(self.origin - reference) + self._moments[0]

    def _var(self) -> Values:
        return np.float64(self._moments[1])

    @property
    def sensitivities(self) -> Array:
        """How far an error of 1 in a probability moves each quantile of `figures`, in SDs."""
        return self.panels.sensitivities(self._offsets, LEVELS) / self.figures.spread

    def backed_by(self, spare: Callable[[], Distribution]) -> Density:
        """The same with a spare, and with the figures that are already known."""
        backed = attrs.evolve(self, spare=spare)
        vars(backed)["figures"] = self.figures
        return backed

    def whole(self) -> Distribution:
        """This, if `log_density` and `tail` work at every place, or else the spare."""
        return self.spare() if self.spare and not self.table.is_whole else self

    def _or_spare(self, name: str, x: Values, own: Callable[[], Values]) -> Values:
        try:
            return own()
        except ToleranceError:
            if not self.spare:
                raise
        return getattr(self.spare().unchecked, name)(x)

    def _log_value_density(self, places: Array) -> Array:
        logs = self.log_density(places - self.axis.link(self.origin))
        return np.asarray(logs - self.axis.log_stretch(places))

    def _logpdf(self, x: Values) -> Values:
        def own() -> Array:
            places = self.axis.place(x)
            if not (at_end := np.isinf(places)).any():
                return self._log_value_density(places)
            # At an end of the range the density is its limit there.
            near, nearer = (
                self._log_value_density(np.where(at_end, np.copysign(far, places), places))
                for far in (1e4, 2e4)
            )
            return np.where(np.abs(nearer - near) > 1e-5, (nearer - near) * np.inf, nearer)

        return self._or_spare("logpdf", x, own)

    def _cdf(self, x: Values) -> Values:
        return self._or_spare("cdf", x, lambda: self.tail(self.place(x), False))

    def _sf(self, x: Values) -> Values:
        return self._or_spare("sf", x, lambda: self.tail(self.place(x), True))

    def _solve(self, tail: Array, *, upper: bool) -> Array:
        name = "isf" if upper else "ppf"
        return np.asarray(
            self._or_spare(name, tail, lambda: self.value(self.quantile_places(tail, upper)))
        )

    def quantile_places(self, tail: Array, upper: bool) -> Array:
        """The places below, or above, which these probabilities lie."""
        w, below = np.empty(tail.shape), 1 - tail if upper else tail
        central = np.abs(tail - 0.5) < _CENTRAL
        w[central] = self.panels.quantiles(below[central])
        for is_upper in (False, True) if not central.all() else ():
            chosen = ~central & ((below > 0.5) == is_upper)
            if chosen.any():
                own = tail[chosen] if is_upper == upper else 1 - tail[chosen]
                w[chosen] = self.table.quantiles(own, is_upper)
        return self.zoom.outward(w)
