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

from powerprior.arrays import Array
from powerprior.convolution.unbounded import Unbounded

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
        cls, arm: Unbounded, level: int, tolerance: float, fineness: float = 1.0
    ) -> Lattice | None:
        """Nodes for an integrand `fineness` times narrower than the arm, if they suffice."""
        half = REACHES[level] / _STEP * 2**level * fineness
        (mean, sd), axis = arm.moments, arm.axis
        if not (half < _MOST_NODES / 2 and 1e10 * math.ulp(mean) < sd < math.inf):
            return None
        width = arm.width(axis)
        steps, probes = _pattern(level, math.ceil(half))
        nodes = axis.inverse(axis.link(mean) + width * steps)
        low, high = arm.distribution.support()
        inside = (nodes > low) & (nodes < high)
        nodes = nodes[inside]
        weights = np.exp(arm.distribution._logpdf(nodes)) * (width * axis.stretch(nodes))
        probes = probes[inside] * weights[:, None]
        if not abs(probes[:, 0].sum() - 1) < tolerance / 10:
            return None
        counted = probes[:, 0] > NEGLIGIBLE / 100
        return cls(nodes[counted], probes[counted])

    def average(self, values: Array) -> tuple[Array, Array]:
        """The mean of a function from its `values` at the nodes, and the error of that."""
        total, real, imaginary = (values @ self.probes).T
        return total, np.hypot(real, imaginary)


@functools.lru_cache(maxsize=256)
def _pattern(level: int, half: int) -> tuple[Array, Array]:
    places = np.arange(-half, half + 1)
    step = REACHES[level] / half
    waves = [np.ones(len(places)), np.cos(_FREQUENCY * places), np.sin(_FREQUENCY * places)]
    even = places * (step / _EVEN)
    return _EVEN * np.sinh(even), (step * np.cosh(even) * waves).T
