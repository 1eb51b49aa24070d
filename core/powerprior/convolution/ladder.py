"""Tails and densities of a contrast from ever finer lattices, as far as those are accurate."""

from __future__ import annotations

import math

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.convolution.lattice import NEGLIGIBLE, REACHES, Lattice
from powerprior.convolution.unbounded import Unbounded
from powerprior.scales import Scale

_BLOCK = 256  # points at once
_MANY = 20  # components, from which a table of the tail pays
_TAIL_COST = 60.0  # of a tail at a few points, in densities
_SMALL_TAIL = 1e-2  # below this the tolerance shrinks with the tail, which keeps its digits
_LARGEST_LOG = 12.0  # past this a ratio can move the lattice to where floats run out


@attrs.frozen(eq=False)
class Ladder:
    """Averages the inner arm's tail over lattices on the outer arm."""

    outer: Unbounded
    inner: Unbounded
    #: 1 if the inner arm is the treatment, and -1 if it is the control.
    sign: int
    scale: Scale
    tolerance: float
    _lattices: dict[int, Lattice | None] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, treatment: Unbounded, control: Unbounded, scale: Scale, tolerance: float) -> Ladder:
        """With the arms in whichever roles cost less."""
        usual = cls(control, treatment, 1, scale, tolerance)
        swapped = cls(treatment, control, -1, scale, tolerance)
        return swapped if swapped._cost < usual._cost else usual

    @property
    def _sharpness(self) -> float:
        return float(np.divide(self.outer.width(self.scale), self.inner.width(self.scale)))

    @property
    def _fineness(self) -> float:
        return math.hypot(1, self._sharpness)

    @property
    def _cost(self) -> float:
        return self._fineness * (self.outer.components + _TAIL_COST * self.inner.components)

    def evaluate(
        self, gaps: Array, upper: bool, density_error: float | None, level: int = 0
    ) -> tuple[Array, Array]:
        """Tails, and densities if a relative error is given. NaN where no level suffices."""
        if len(gaps) > _BLOCK:
            blocks = np.array_split(gaps, len(gaps) // _BLOCK + 1)
            tails, densities = np.hstack([self.evaluate(b, upper, density_error) for b in blocks])
            return tails, densities
        if level == len(REACHES):
            return np.full(len(gaps), np.nan), np.full(len(gaps), np.nan)
        if level not in self._lattices:
            self._lattices[level] = Lattice.over(self.outer, level, self.tolerance, self._sharpness)
        lattice, scale = self._lattices[level], self.scale
        if lattice is None:
            return self.evaluate(gaps, upper, density_error, level + 1)
        thresholds = scale.inverse(scale.link(lattice.nodes) + self.sign * gaps[:, None])
        tails, errors = self._average_tail(lattice, thresholds, upper != (self.sign < 0))
        if scale.is_ratio:
            errors[np.abs(gaps) > _LARGEST_LOG] = np.inf
        densities = np.zeros(len(gaps))
        if density_error:
            values = self.inner.distribution.pdf(thresholds) * scale.stretch(thresholds)
            densities, slips = lattice.average(values)
            # A narrow component between two nodes shows only in the tail, as a jump.
            slips += 4 * errors * self._fineness / self.outer.width(scale)
            densities[~(slips < density_error * densities)] = np.nan
        tails[~(errors + NEGLIGIBLE < self._allowed(tails))] = np.nan
        missing = np.isnan(tails + densities)
        if missing.any():
            finer = self.evaluate(gaps[missing], upper, density_error, level + 1)
            for coarse, fine in zip((tails, densities), finer, strict=True):
                coarse[missing] = np.where(np.isnan(fine), coarse[missing], fine)
        return tails, densities

    def _average_tail(
        self, lattice: Lattice, thresholds: Array, upper: bool
    ) -> tuple[Array, Array]:
        exact = self.inner.distribution.sf if upper else self.inner.distribution.cdf
        if self.inner.components < _MANY:
            return lattice.average(exact(thresholds))
        values, slack = self.inner.tabulated_tail(thresholds, upper=upper)
        tails, errors = lattice.average(values)
        # Where only the table's error is in the way, as for a small tail, sum the components.
        again = np.abs(errors - self._allowed(tails)) <= slack
        errors += slack
        if again.any():
            tails[again], errors[again] = lattice.average(exact(thresholds[again]))
        return tails, errors

    def _allowed(self, tails: Array) -> Array:
        return np.asarray(self.tolerance * np.minimum(tails / _SMALL_TAIL, 1))
