"""Scrambled points of Sobol (1967) that stand for a standard normal vector.

They are spread wider than that, z = s sinh(k u) / k for normal scores u, and weighted back. So they
reach a tail that is heavier than expected. The first coordinate carries theta, and is the widest.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy import special

from powerprior.basics.arrays import Array
from powerprior.numerics.replicates import REPLICATES

_KEPT = 4096  # points of each replicate, from which short runs are cut


def _scores(dimension: int, seed: tuple[int, ...], count: int) -> Array:
    from scipy.stats import qmc

    uniforms = qmc.Sobol(dimension, rng=np.random.default_rng(seed)).random(count)
    return np.asarray(special.ndtri(uniforms + 2.0**-31))


@functools.lru_cache(64)
def _kept(dimension: int, seed: int, replicate: int) -> tuple[Array, Array]:
    return widened(_scores(dimension, (seed, replicate), _KEPT))


def one_replicate(
    dimension: int, count: int, seed: int, replicate: int, run: int = 0
) -> tuple[Array, Array]:
    """`count` points, which is a power of 2, and their weights, which total 1.

    Different runs come from one sequence, so their errors tend to cancel.
    """
    if count > _KEPT:
        points, weights = widened(_scores(dimension, (seed, replicate, run), count))
    else:
        start = run * count % _KEPT
        points, weights = (x[start : start + count] for x in _kept(dimension, seed, replicate))
    return points, weights / weights.sum()


def normal_points(dimension: int, count: int, seed: int, run: int = 0) -> tuple[Array, Array]:
    """The same with a row for each replicate."""
    each = [one_replicate(dimension, count, seed, own, run) for own in range(REPLICATES)]
    return np.array([points for points, _ in each]), np.array([weights for _, weights in each])


def widened(scores: Array) -> tuple[Array, Array]:
    """Points from normal scores, and their weights up to a factor."""
    dimension = scores.shape[-1]
    scale = np.r_[1.25, np.full(dimension - 1, 1 + 0.2 / dimension**0.5)]
    bend = np.r_[0.3, np.full(dimension - 1, 0.35 / dimension**0.25)]
    grown = np.exp(bend * scores)
    points = (grown - 1 / grown) * (scale / bend / 2)
    logs = (np.vecdot(scores, scores) - np.vecdot(points, points)) / 2
    return points, np.exp(logs) * ((grown + 1 / grown) / 2).prod(axis=-1)


def stretched(points: Array, weights: Array, factor: float) -> tuple[Array, Array]:
    """Replicates spread further by this factor, and weighted back."""
    weights = weights * np.exp((1 - factor**2) * np.vecdot(points, points) / 2)
    return points * factor, weights / weights.sum(axis=1, keepdims=True)
