"""The fast method: the trapezoid rule over one arm, on nodes that every point can share.

    E[f(X)] = h sum_i f(x(i h)) p(x(i h)) x'(i h);   see Trefethen and Weideman (2014).

It converges exponentially on a smooth integrand. Its error is the integrand's Fourier transform
at the sampling frequency, so the transform at under half that frequency is a cautious bound. It
also shows a kink, a jump, a cut-off tail or rounding noise, and then the result is not used.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.scales import Scale
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.effects.convolution.unbounded import Unbounded

#: How far the nodes reach at each level, before they are spread out. Each level halves the step.
REACHES = (9.5, 13.0, 18.0, 26.0)
#: The weight of the nodes that are left out.
NEGLIGIBLE = 1e-19
_STEP = 0.33  # in SDs of the integrand
_EVEN = 5.0  # the SDs within which the nodes are about evenly spaced
_FREQUENCY = 0.9 * math.pi
_MOST_NODES = 3000
_BLOCK = 256  # points at once
_MANY = 20  # components, from which a table of the tail pays
_TAIL_COST = 60.0  # of a tail at a few points, in densities
_SMALL_TAIL = 1e-2  # below this the tolerance shrinks with the tail, which keeps its digits
_LARGEST_LOG = 12.0  # past this a ratio can move the lattice to where floats run out


@attrs.frozen(eq=False)
class Lattice:
    """Values of an arm's parameter, and their weights."""

    nodes: Array
    #: The weights times 1, a cosine and a sine.
    probes: Array

    @classmethod
    def over(
        cls, arm: Unbounded, level: int, tolerance: float, sharpness: float = 0.0
    ) -> Lattice | None:
        """Nodes for a function `sharpness` times as steep as the arm, if they suffice."""
        axis, (low, high) = arm.axis, arm.distribution.support()
        every, miss = [], 0.0
        for part, mass, mean, sd in arm.bands:
            if not 1e10 * math.ulp(mean) < sd < math.inf:
                return None
            fineness = math.hypot(1, sharpness * sd / arm.moments[1])
            half = REACHES[level] / _STEP * 2**level * fineness
            if not half < _MOST_NODES / 2:
                return None
            width = np.divide(sd, axis.stretch(mean))
            steps, probes = _pattern(level, math.ceil(half))
            nodes = axis.inverse(axis.link(mean) + width * steps)
            inside = (nodes > low) & (nodes < high)
            nodes = nodes[inside]
            weights = _density(part, nodes) * (width * axis.stretch(nodes))
            probes = probes[inside] * weights[:, None]
            miss += abs(probes[:, 0].sum() - mass)
            if not miss < tolerance / 10:
                return None
            counted = np.abs(probes[:, 0]) > NEGLIGIBLE / 100
            every.append((nodes[counted], probes[counted]))
        return cls(*map(np.concatenate, zip(*every, strict=True)))

    def average(self, values: Array) -> tuple[Array, Array]:
        """The mean of a function from its `values` at the nodes, and the error of that."""
        total, real, imaginary = (values @ self.probes).T
        return total, np.hypot(real, imaginary)


def _density(part: Distribution, nodes: Array) -> Values:
    """A band's weights can be negative, and then so can its density."""
    if isinstance(part, Mixture):
        return part.in_blocks(
            lambda x: np.exp(part.components.unchecked.logpdf(x)) @ part.weights, nodes
        )
    return np.exp(part.unchecked.logpdf(nodes))


@functools.lru_cache(maxsize=256)
def _pattern(level: int, half: int) -> tuple[Array, Array]:
    places = np.arange(-half, half + 1)
    step = REACHES[level] / half
    waves = [np.ones(len(places)), np.cos(_FREQUENCY * places), np.sin(_FREQUENCY * places)]
    even = places * (step / _EVEN)
    return _EVEN * np.sinh(even), (step * np.cosh(even) * waves).T


@attrs.frozen(eq=False)
class Lattices:
    """Averages the inner arm's tail over lattices on the outer arm."""

    outer: Unbounded
    inner: Unbounded
    #: 1 if the inner arm is the treatment, and -1 if it is the control.
    sign: int
    scale: Scale
    tolerance: float
    _lattices: dict[int, Lattice | None] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(
        cls, treatment: Unbounded, control: Unbounded, scale: Scale, tolerance: float
    ) -> Lattices:
        """With the arms in whichever roles cost less."""
        usual = cls(control, treatment, 1, scale, tolerance)
        swapped = cls(treatment, control, -1, scale, tolerance)
        return swapped if swapped._cost < usual._cost else usual

    @functools.cached_property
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
