"""A mixture's components in groups of like width, so that each group needs few nodes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from powerprior.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture

_EVEN = 4.0  # widths within this ratio need no bands
_MOST_DOUBLINGS = 16


class Band(NamedTuple):
    """A part of a distribution. Its density integrates to `mass`."""

    part: Distribution
    mass: float
    mean: float
    sd: float


def bands_of(distribution: Distribution, mean: float, sd: float) -> list[Band]:
    """The parts of a distribution with this mean and SD."""
    whole = [Band(distribution, 1.0, mean, sd)]
    if not isinstance(distribution, Mixture) or not 0 < sd < math.inf:
        return whole
    variances = distribution.components._var()
    if not variances.max() > _EVEN**2 * variances.min() > 0:
        return whole
    offsets = distribution.components._mean() - mean
    doublings = np.floor(np.log2(variances / variances.min()) / 2).clip(0, _MOST_DOUBLINGS)
    bands = []
    for doubling in np.unique(doublings[distribution.weights != 0]):
        chosen = np.flatnonzero(doublings == doubling)
        weights = distribution.weights[chosen]
        average = functools.partial(np.average, weights=np.abs(weights))
        shift = average(offsets[chosen])
        variance = average(variances[chosen] + (offsets[chosen] - shift) ** 2)
        part = Mixture(functools.partial(_among, distribution, chosen), weights)
        bands.append(Band(part, weights.sum(), mean + shift, math.sqrt(variance)))
    return bands


def _among(mixture: Mixture, chosen: Array, indices: Array | slice) -> Distribution:
    return mixture.select(chosen[indices])
