"""A discount's moment generating function, M(t) = E[exp(a t)], at complex t.

Here a is the discount's share of the way through its prior's range. A uniform prior has
M(t) = (exp(t) - 1) / t. Any other has weights that integrate polynomials on each of the octaves.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.chebyshev import basis
from powerprior.numerics.mesh import GAUSS, Mesh
from powerprior.quadrature.contour.octaves import groups, panel_rule, sweep
from powerprior.quadrature.prior import DiscountPrior

_SERIES_BELOW = 0.05


def moments(prior: DiscountPrior, t: Array, log_unit: Array, size: int) -> Array:
    """M(t) over exp(`log_unit`), and the mean and variance of a under the prior times exp(a t).

    `size` is the number of nodes on each octave.
    """
    if prior.is_uniform:
        return _uniform(t, log_unit)
    flat, units = t.ravel(), log_unit.ravel()
    found = np.empty((3, len(flat)), t.dtype)
    for chosen, own, mirror, level in groups(flat, size, 3):
        sums = np.zeros((3, own.view(float).size))
        for weights, terms in zip(
            panel_weights(prior, mirror, level, size), sweep(own, level, size), strict=False
        ):
            sums += weights @ terms.view(float)
        total, first, second = sums.view(t.dtype)
        mean = first / total
        variance = second / total - mean * mean
        unit = np.exp(-own - units[chosen]) if mirror else np.exp(-units[chosen])
        found[:, chosen] = total * unit, 1 - mean if mirror else mean, variance
    return found.reshape(3, *t.shape)


def _uniform(t: Array, log_unit: Array) -> Array:
    found = np.empty((3, *t.shape), t.dtype)
    top, bottom = np.exp(t - log_unit), np.exp(-log_unit)
    inverse, rise = np.reciprocal(t), top - bottom
    np.multiply(rise, inverse, out=found[0])
    top *= np.reciprocal(rise, out=rise)
    np.subtract(top, inverse, out=found[1])
    np.subtract(inverse * inverse, top * rise * bottom, out=found[2])
    small = np.flatnonzero(np.abs(t) < _SERIES_BELOW)
    if len(small):
        near = t.ravel()[small]
        square = near * near
        even = 1 + square * (1 / 24 + square * (1 / 1920 + square / 322560))
        found.reshape(3, -1)[:, small] = (
            np.exp(near / 2 - log_unit.ravel()[small]) * even,
            0.5 + near * (1 / 12 - square * (1 / 720 - square / 30240)),
            1 / 12 - square * (1 / 240 - square / 6048),
        )
    return found


@functools.lru_cache(maxsize=1024)
def panel_weights(prior: DiscountPrior, mirror: bool, level: int, size: int) -> Array:
    """For each panel of `sweep`: the weights of its nodes, times 1, a and a ** 2."""
    octaves = (_panel(prior, mirror, top, size, False) for top in range(level - 1, -1, -1))
    return np.array([_panel(prior, mirror, level, size, True), *octaves])


@functools.lru_cache(maxsize=4096)
def _panel(prior: DiscountPrior, mirror: bool, top: int, size: int, from_zero: bool) -> Array:
    """The weights, times 1, a and a ** 2, on the panel that ends at 2 ** -top."""
    high, sign = 2.0**-top, -1 if mirror else 1
    low = 0.0 if from_zero else high / 2
    # Cuts between which both the prior and a polynomial in a are smooth in the prior's coordinate.
    near_ends = 2.0 ** -(2.0 ** np.arange(2, 7))
    cuts = np.r_[np.linspace(0, 1, math.ceil(size / 6) + 1), near_ends, 1 - near_ends]
    own = prior.panels.mesh.edges
    cuts = prior.coordinate_of_share(low + (high - low) * cuts, sign).clip(own[0], own[-1])
    mesh = Mesh(np.union1d(cuts, own[(own > cuts.min()) & (own < cuts.max())]), GAUSS)
    t, rule = mesh.nodes.ravel(), panel_rule(size)
    masses = mesh.weights.ravel() * np.exp(prior.log_density(t))
    local = (prior.share(t, sign) - low) / (high - low) * 2 - 1
    nodes = low + (high - low) * (1 + rule.points) / 2
    return np.asarray(
        rule.to_series @ (masses @ basis(local, size)) * nodes ** np.arange(3)[:, None]
    )
