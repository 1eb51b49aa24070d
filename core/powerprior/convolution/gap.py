"""Tail probabilities, densities and quantiles of link(treatment) - link(control)."""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np
from scipy import special

from powerprior.arrays import Array
from powerprior.convolution.curve import Curve
from powerprior.convolution.lattice import NEGLIGIBLE, REACHES, Lattice
from powerprior.convolution.unbounded import Unbounded
from powerprior.distributions.roots import continuous_quantiles
from powerprior.errors import ToleranceError
from powerprior.scales import Scale

_BLOCK = 256  # points at once
_MANY = 20  # components, from which a table of the tail pays
_TAIL_COST = 60.0  # of a tail at a few points, in densities
_SMALL_TAIL = 1e-2  # below this the tolerance shrinks with the tail, which keeps its digits
_ROUGH = 1e-4  # the relative error of a density that only steers a search
_LARGEST_LOG = 12.0  # past this a ratio can move the lattice to where floats run out


@attrs.frozen(eq=False, slots=False)
class Gap:
    """Tries the lattice at each level, and then the curve."""

    treatment: Unbounded
    control: Unbounded
    scale: Scale
    tolerance: float

    @property
    def arms(self) -> tuple[Unbounded, Unbounded]:
        return self.treatment, self.control

    @functools.cached_property
    def _widths(self) -> tuple[float, float]:
        """Roughly, the SDs of link(treatment) and link(control). Infinite or NaN if unknown."""
        first, second = (
            float(np.divide(arm.moments[1], self.scale.stretch(arm.moments[0])))
            for arm in self.arms
        )
        return first, second

    @functools.cached_property
    def _centre(self) -> float:
        known = math.isfinite(sum(self._widths))
        centres = [arm.moments[0] if known else arm.distribution.median() for arm in self.arms]
        return float(np.subtract(*self.scale.link(centres)))

    @functools.cached_property
    def _roles(self) -> tuple[Unbounded, Unbounded, int, float]:
        """The arm whose density is used, the other, the sign of their gap, and the fineness."""
        treatment, control, ratio = self.treatment, self.control, np.divide(*self._widths)
        over_control, over_treatment = np.hypot(1, 1 / ratio), np.hypot(1, ratio)
        if over_treatment * (treatment.components + _TAIL_COST * control.components) < (
            over_control * (control.components + _TAIL_COST * treatment.components)
        ):
            return treatment, control, -1, over_treatment
        return control, treatment, 1, over_control

    @functools.cached_property
    def _lattices(self) -> dict[int, Lattice | None]:
        return {}

    def tail(self, gaps: Array, *, upper: bool) -> Array:
        return self._tails(gaps, upper, None)[0]

    def quantiles(self, tails: Array, support: tuple[float, float], *, upper: bool) -> Array:
        """The gaps at which the lower, or `upper`, tail has these probabilities."""
        widths = self._widths
        if not math.isfinite(sum(widths)):
            widths = self.treatment.zoom.width, self.control.zoom.width
        start = self._centre + math.hypot(*widths) * special.ndtri(tails) * (-1 if upper else 1)
        last = np.full((3, len(tails)), np.nan)

        def tail_and_density(gaps: Array) -> tuple[Array, Array]:
            moved = gaps != last[0]  # the search goes on asking for the points that have settled
            found, densities = self._tails(gaps[moved], upper, _ROUGH)
            for place in np.isnan(densities).nonzero()[0]:
                densities[place] = np.exp(self._curve(gaps[moved][place])[0].log_density()[0])
            last[:, moved] = gaps[moved], np.minimum(found, 1), densities
            return last[1].copy(), last[2].copy()

        return continuous_quantiles(tail_and_density, tails, start, support, upper=upper)

    def log_density(self, gaps: Array) -> Array:
        logs, above = np.empty(gaps.size), gaps.ravel() > self._centre
        for upper in set(above.tolist()):  # the smaller tail has the smaller error
            side = above == upper
            logs[side] = np.log(
                self._on_lattices(gaps.ravel()[side], upper, 100 * self.tolerance)[1]
            )
        for place in np.isnan(logs).nonzero()[0]:
            logs[place], error = self._curve(gaps.flat[place])[0].log_density()
            # A log far below 0 has that much less precision.
            self._require(error / 100 / max(1, abs(logs[place])))
        return np.asarray(logs.reshape(gaps.shape))

    def _tails(self, gaps: Array, upper: bool, density: float | None) -> tuple[Array, Array]:
        tails, densities = self._on_lattices(gaps.ravel(), upper, density)
        for place in np.isnan(tails).nonzero()[0]:
            curve, swapped = self._curve(gaps.flat[place])
            tails[place], error = curve.tail(upper=upper != swapped)
            self._require(error)
        return tails.reshape(gaps.shape), densities.reshape(gaps.shape)

    def _on_lattices(
        self, gaps: Array, upper: bool, density: float | None, level: int = 0
    ) -> tuple[Array, Array]:
        """Tails, and densities to the relative error `density`. NaN where no level suffices."""
        if len(gaps) > _BLOCK:
            blocks = np.array_split(gaps, len(gaps) // _BLOCK + 1)
            tails, densities = np.hstack([self._on_lattices(b, upper, density) for b in blocks])
            return tails, densities
        if level == len(REACHES):
            return np.full(len(gaps), np.nan), np.full(len(gaps), np.nan)
        outer, inner, sign, fineness = self._roles
        if level not in self._lattices:
            self._lattices[level] = Lattice.over(outer, level, self.tolerance, fineness)
        lattice, scale, other = self._lattices[level], self.scale, inner.distribution
        if lattice is None:
            return self._on_lattices(gaps, upper, density, level + 1)
        thresholds = scale.inverse(scale.link(lattice.nodes) + sign * gaps[:, None])
        tails, errors = self._average_tail(lattice, inner, thresholds, upper != (sign < 0))
        if scale.is_ratio:
            errors[np.abs(gaps) > _LARGEST_LOG] = np.inf
        done = errors + NEGLIGIBLE < self._allowed(tails)
        densities = np.zeros(len(gaps))
        if density:
            values = other.pdf(thresholds) * scale.stretch(thresholds)
            densities, slips = lattice.average(values)
            # A narrow component between two nodes shows only in the tail, as a jump.
            slips += 4 * errors / min(self._widths)
            densities[~(slips < density * densities)] = np.nan
        missing = ~done | np.isnan(densities)
        if missing.any():
            tails[~done] = np.nan
            finer = self._on_lattices(gaps[missing], upper, density, level + 1)
            for coarse, fine in zip((tails, densities), finer, strict=True):
                coarse[missing] = np.where(np.isnan(fine), coarse[missing], fine)
        return tails, densities

    def _average_tail(
        self, lattice: Lattice, inner: Unbounded, thresholds: Array, upper: bool
    ) -> tuple[Array, Array]:
        if inner.components < _MANY:
            return lattice.average(inner.distribution._tail(thresholds, upper=upper))
        values, slack = inner.tabulated_tail(thresholds, upper=upper)
        tails, errors = lattice.average(values)
        # Where only the table's error is in the way, as for a small tail, sum the components.
        again = (errors + slack >= self._allowed(tails)) & (errors < self._allowed(tails) + slack)
        errors += slack
        if again.any():
            exact = inner.distribution._tail(thresholds[again], upper=upper)
            tails[again], errors[again] = lattice.average(exact)
        return tails, errors

    def _allowed(self, tails: Array) -> Array:
        return np.asarray(self.tolerance * np.minimum(tails / _SMALL_TAIL, 1))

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
