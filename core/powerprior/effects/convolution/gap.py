"""Tail probabilities, densities and quantiles of link(treatment) - link(control).

P(link(T) - link(C) <= g) = integral of F_T(inverse(link(c) + g)) p_C(c) dc.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array
from powerprior.basics.scales import DIFFERENCE, Scale
from powerprior.effects.convolution.curve import Curve
from powerprior.effects.convolution.lattice import Lattices
from powerprior.effects.convolution.unbounded import Unbounded
from powerprior.errors import ToleranceError
from powerprior.numerics.roots import continuous_quantiles

_ROUGH = 1e-5  # the relative error of a density that only steers a search
_LOG_TINIEST = -746.0  # its exponential rounds to 0


@attrs.frozen(eq=False, slots=False)
class Gap:
    """Each point is tried on the lattices, and integrated along its curve if they fall short."""

    treatment: Unbounded
    control: Unbounded
    scale: Scale
    tolerance: float

    @property
    def arms(self) -> tuple[Unbounded, Unbounded]:
        return self.treatment, self.control

    @functools.cached_property
    def _ladder(self) -> Lattices:
        return Lattices.of(self.treatment, self.control, self.scale, self.tolerance)

    @functools.cached_property
    def _rough_place(self) -> tuple[float, float]:
        """A centre and a width, from the moments if they exist."""
        centres = [arm.moments[0] for arm in self.arms]
        widths = [arm.width(self.scale) for arm in self.arms]
        if not math.isfinite(sum(widths)):
            centres = [arm.distribution.median() for arm in self.arms]
            widths = [arm.zoom.width for arm in self.arms]
        return float(np.subtract(*self.scale.link(centres))), math.hypot(*widths)

    def tail(self, gaps: Array, *, upper: bool) -> Array:
        return self._tails(gaps, upper, None)[0]

    def quantiles(self, tails: Array, support: tuple[float, float], *, upper: bool) -> Array:
        """The gaps at which the lower, or `upper`, tail has these probabilities."""
        centre, width = self._rough_place
        start = centre + (-width if upper else width) * special.ndtri(tails)
        inside = np.nextafter(support, support[::-1])
        last = np.full((3, len(tails)), np.nan)

        def tail_and_density(gaps: Array) -> tuple[Array, Array]:
            gaps = gaps.clip(*inside)
            moved = gaps != last[0]  # the search goes on asking for the points that have settled
            found, densities = self._tails(gaps[moved], upper, _ROUGH)
            for place in np.isnan(densities).nonzero()[0]:
                densities[place] = np.exp(self._curve(gaps[moved][place])[0].log_density()[0])
            last[:, moved] = gaps[moved], np.minimum(found, 1), densities
            return last[1].copy(), last[2].copy()

        gaps = continuous_quantiles(tail_and_density, tails, start, support, upper=upper)
        # Arms that pile up at one end give a pole at 0, and a last step near it can go astray.
        if self.scale is DIFFERENCE and self.treatment.axis.is_ratio:
            for place in (np.abs(gaps) < 1e-4 * width).nonzero()[0]:
                if abs(self.tail(gaps[place], upper=upper) - tails[place]) > self.tolerance:
                    gaps[place] = self._quantile_near_zero(tails[place], support, upper)
        return gaps

    def _quantile_near_zero(self, tail: float, support: tuple[float, float], upper: bool) -> float:
        from scipy.optimize import brentq

        def gap(place: float) -> float:
            return math.copysign(math.exp(abs(place) + _LOG_TINIEST), place)

        def miss(place: float) -> float:
            return float(self.tail(np.array(gap(place)), upper=upper) - tail)

        below, above = np.log(np.minimum(np.abs(support), 1e100)) - 1e-12 - _LOG_TINIEST
        return gap(brentq(miss, -below, above, xtol=1e-10))

    def log_density(self, gaps: Array) -> Array:
        points, logs = gaps.ravel(), np.empty(gaps.size)
        above = points > self._rough_place[0]
        for upper in set(above.tolist()):  # the smaller tail has the smaller error
            side = above == upper
            logs[side] = np.log(self._ladder.evaluate(points[side], upper, 100 * self.tolerance)[1])
        for place in np.isnan(logs).nonzero()[0]:
            logs[place], error = self._curve(gaps.flat[place])[0].log_density()
            # A log far below 0 has that much less precision.
            self._require(error / 100 / max(1, abs(logs[place])))
        return np.asarray(logs.reshape(gaps.shape))

    def _tails(self, gaps: Array, upper: bool, density_error: float | None) -> tuple[Array, Array]:
        tails, densities = self._ladder.evaluate(gaps.ravel(), upper, density_error)
        for place in np.isnan(tails).nonzero()[0]:
            curve, swapped = self._curve(gaps.flat[place])
            tails[place], error = curve.tail(upper=upper != swapped)
            self._require(error)
        return tails.reshape(gaps.shape), densities.reshape(gaps.shape)

    def _curve(self, gap: float) -> tuple[Curve, bool]:
        if self.treatment.components > self.control.components:
            return Curve(self.treatment, self.control, self.scale, -float(gap)), True
        return Curve(self.control, self.treatment, self.scale, float(gap)), False

    def _require(self, error: float) -> None:
        if error > self.tolerance or math.isnan(error):
            raise ToleranceError(
                f"the tolerance {self.tolerance:g} cannot be met: the {self.scale.name} of these "
                f"arms reached {error:.1e}. Give pp.contrast a larger tolerance."
            )
