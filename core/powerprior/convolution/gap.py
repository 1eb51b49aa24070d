"""Tail probabilities and densities of link(treatment) - link(control)."""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.convolution.curve import Curve
from powerprior.convolution.lattice import NEGLIGIBLE, REACHES, Lattice
from powerprior.convolution.unbounded import Unbounded
from powerprior.errors import ToleranceError
from powerprior.scales import Scale

_BLOCK = 256  # points at once
_TAIL_COST = 60.0  # of a tail at a few points, in densities
_SMALL_TAIL = 1e-2  # below this the tolerance shrinks with the tail, which keeps its digits
_LARGEST_LOG = 12.0  # past this a ratio can move the lattice to where floats run out


@attrs.frozen(eq=False, slots=False)
class Gap:
    """Tries the lattice at each level, and then the curve."""

    treatment: Unbounded
    control: Unbounded
    scale: Scale
    tolerance: float

    @functools.cached_property
    def widths(self) -> tuple[float, float]:
        """Roughly, the SDs of link(treatment) and link(control). Infinite or NaN if unknown."""
        first, second = (
            float(np.divide(arm.moments[1], self.scale.stretch(arm.moments[0])))
            for arm in (self.treatment, self.control)
        )
        return first, second

    @functools.cached_property
    def _roles(self) -> tuple[Unbounded, Unbounded, int, float]:
        """The arm whose density is used, the other, the sign of their gap, and the fineness."""
        treatment, control, ratio = self.treatment, self.control, np.divide(*self.widths)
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
        return self._evaluate(gaps, upper, density=False)[0]

    def tail_and_density(self, gaps: Array, *, upper: bool) -> tuple[Array, Array]:
        """For Newton's method, to which the density's last digits do not matter."""
        return self._evaluate(gaps, upper, density=True)

    def log_density(self, gaps: Array) -> Array:
        logs = np.log(self._on_lattices(gaps.ravel(), None, True)[1])
        for place in np.flatnonzero(np.isnan(logs)):
            logs[place], error = self._curve(gaps.flat[place])[0].log_density()
            self._require(error / 100 / max(1, abs(logs[place])))
        return np.asarray(logs.reshape(gaps.shape))

    def _evaluate(self, gaps: Array, upper: bool, *, density: bool) -> tuple[Array, Array]:
        tails, densities = self._on_lattices(gaps.ravel(), upper, density)
        for place in np.isnan(tails).nonzero()[0]:
            curve, swapped = self._curve(gaps.flat[place])
            tails[place], error, densities[place] = curve.tail(upper=upper != swapped)
            self._require(error)
        return tails.reshape(gaps.shape), densities.reshape(gaps.shape)

    def _on_lattices(
        self, gaps: Array, upper: bool | None, density: bool, level: int = 0
    ) -> tuple[Array, Array]:
        """Tails and densities, or NaN where no level is accurate enough. None asks for no tail."""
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
        # The tail is needed even for a density: it shows a narrow component between two nodes.
        tails, errors = lattice.average(other._tail(thresholds, upper=bool(upper) != (sign < 0)))
        good = errors + NEGLIGIBLE < self.tolerance * np.minimum(tails / _SMALL_TAIL, 1)
        densities = np.zeros(len(gaps))
        if density:
            densities, errors = lattice.average(other.pdf(thresholds) * scale.stretch(thresholds))
            if upper is None:
                good &= errors < 10 * self.tolerance * densities
        if scale.is_ratio:
            good &= np.abs(gaps) < _LARGEST_LOG
        if not good.all():
            tails[~good], densities[~good] = self._on_lattices(
                gaps[~good], upper, density, level + 1
            )
        return tails, densities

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
