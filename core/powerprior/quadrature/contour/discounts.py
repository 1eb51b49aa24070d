"""Each discount's posterior, from the terms of the contour integral.

Putting exp(a t_k) for M_k(t_k), and a for its mean, in every term gives the factor that turns
discount k's prior into its posterior. It is a sum of exponentials, which is tabulated on octaves.
"""

from __future__ import annotations

import functools

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.numerics.chebyshev import basis
from powerprior.quadrature.contour.generating import panel_weights
from powerprior.quadrature.contour.octaves import groups, panel_rule, sweep
from powerprior.quadrature.contour.prior_density import Terms
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import DiscountPrior


@attrs.frozen(eq=False)
class OctaveTilt:
    """A sum of series on octaves, counted from the prior's lower end and perhaps from its upper."""

    ends: tuple[float, float]
    #: By whether it is mirrored: a row for each octave from the top, and a last one down to 0. Each
    #: has the series of the factor, and of two estimates of its error.
    series: dict[bool, Array]

    def __call__(self, a: Array, complement: Array) -> Array:
        # Where the factor is below its error it can come out negative.
        return np.asarray(np.log(np.abs(self.values(a, complement, 0)) + 1e-300))

    def values(self, a: Array, complement: Array, which: int | slice) -> Values:
        (low, high), total = self.ends, 0.0
        for mirror, series in self.series.items():
            share = (complement - (1 - high) if mirror else a - low) / (high - low)
            last = series.shape[1] - 1
            rows = np.minimum(np.maximum(-np.frexp(share + 1e-300)[1], 0), last)
            local = np.ldexp(share, rows + 1) - 1
            local = np.where(rows < last, 2 * local - 1, local)
            total = total + np.vecdot(series[which, rows], basis(local, series.shape[-1]))
        return total


def discount_of(
    prior: DiscountPrior, terms: Terms, k: int, weights: Array, size: int, tolerance: float
) -> tuple[Discount, Array]:
    """Discount k, and its errors from the mesh in theta, from the paths and from the octaves.

    `weights` has a column for each term: that of its theta, and two that estimate an error.
    """
    sizes = weights[0] * terms.bounds[k]
    # The SD of a small discount is moved by a little mass at a large one.
    tolerance *= min(10 * abs(terms.moments[2, k, sizes.argmax()]) ** 0.5 + 1e-4, 1)
    kept = np.flatnonzero(sizes > 15 * tolerance / len(sizes))
    t, log_units, loads = terms.powers[k, kept], terms.log_units[k, kept], terms.loads[k, kept]
    rests = terms.rests[kept] / terms.moments[0, k, kept]
    parts = np.array([terms.factors[kept] - loads * terms.moments[1, k, kept], loads]) * rests
    parts = (parts[:, None] * weights[:, kept]).reshape(6, -1)
    tables: dict[bool, Array] = {}
    for chosen, own, mirror, level in groups(t, size):
        unit = np.exp(-own - log_units[chosen]) if mirror else np.exp(-log_units[chosen])
        # Only the real part counts, and this product of real matrices gives it.
        right = np.conj(parts.take(chosen, axis=1) * unit).view(float).T
        table = np.zeros((level + 1, size, 6))
        for row, exponentials in zip(table[::-1], sweep(own, level, size), strict=False):
            np.matmul(exponentials.view(float), right, out=row)
        tables[mirror] = _added(tables[mirror], table) if mirror in tables else table
    series, rough = {}, 0.0
    for mirror, table in tables.items():
        shares, table = _nodes(len(table) - 1, size), table.transpose(2, 0, 1)
        values = table[:3] + table[3:] * (1 - shares if mirror else shares)
        series[mirror] = values @ panel_rule(size).to_series
        masses = panel_weights(prior, mirror, len(shares) - 1, size)[::-1, 0].sum(axis=1)
        rough += np.abs(series[mirror][0, :, -2:]).sum(axis=1) @ masses / (2 * size)
    tilt = OctaveTilt(prior.range, series)
    discount = Discount.fit(prior, tilt, tolerance)
    panels, a = discount.panels, discount.nodes.ravel()
    values = tilt.values(a, 1 - a, slice(None))
    misses = values[1:] * (panels.weights.ravel() / (np.abs(values[0]) + 1e-300))
    sd, stretch = discount.unchecked.var() ** 0.5, discount.stretch
    pulls = (a - discount.unchecked.mean()) ** 2 / (2 * sd)
    # Such mass can lie in a peak of theta that is too slight for the mesh to have resolved.
    in_sd = np.abs(misses @ pulls) * [16, 1]
    in_theta, on_paths = np.fmax(np.abs(misses.cumsum(axis=1)).max(axis=1) * stretch, in_sd)
    on_paths += (abs(panels.log_total) + panels.error) * stretch
    on_paths += 3 * (panels.weights.ravel() * (values[0] < 0)) @ pulls
    return discount, np.array([in_theta, on_paths, rough * stretch])


@functools.cache
def _nodes(level: int, size: int) -> Array:
    shares = (1 + panel_rule(size).points) / 2
    return np.vstack([np.outer(0.5 ** np.arange(1, level + 1), 1 + shares), shares * 0.5**level])


@functools.lru_cache(maxsize=256)
def _to_finer(levels: int, size: int) -> Array:
    """Takes a polynomial's values on a panel from 0 to those on its own octaves."""
    return np.asarray(basis(2 * _nodes(levels, size) - 1, size) @ panel_rule(size).to_series.T)


def _added(first: Array, second: Array) -> Array:
    short, long = sorted((first, second), key=len)
    long[: len(short) - 1] += short[:-1]
    long[len(short) - 1 :] += _to_finer(len(long) - len(short), short.shape[1]) @ short[-1]
    return long
