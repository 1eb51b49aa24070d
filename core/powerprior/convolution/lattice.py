"""The fast method: the trapezoid rule over one arm, on nodes that every point can share.

It converges exponentially on a smooth integrand. Its error is the integrand's Fourier transform
at the sampling frequency, so the transform at under half that frequency is a cautious bound. It
also shows a kink, a jump, a cut-off tail or rounding noise, and then the result is not used.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from powerprior.arrays import Array, Values
from powerprior.convolution.unbounded import Unbounded
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture

#: How far the nodes reach at each level, before they are spread out. Each level halves the step.
REACHES = (9.5, 13.0, 18.0, 26.0)
#: The weight of the nodes that are left out.
NEGLIGIBLE = 1e-19
_STEP = 0.33  # in SDs of the integrand
_EVEN = 5.0  # the SDs within which the nodes are about evenly spaced
_FREQUENCY = 0.9 * math.pi
_MOST_NODES = 3000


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
        return part._blockwise(lambda x: np.exp(part.components._logpdf(x)) @ part.weights, nodes)
    return np.exp(part._logpdf(nodes))


@functools.lru_cache(maxsize=256)
def _pattern(level: int, half: int) -> tuple[Array, Array]:
    places = np.arange(-half, half + 1)
    step = REACHES[level] / half
    waves = [np.ones(len(places)), np.cos(_FREQUENCY * places), np.sin(_FREQUENCY * places)]
    even = places * (step / _EVEN)
    return _EVEN * np.sinh(even), (step * np.cosh(even) * waves).T
