"""Each discount's posterior, from the terms of the contour integral.

Putting exp(a t_k) for M_k(t_k), and a for its mean, in every term gives the factor that turns
discount k's prior into its posterior. It is a sum of exponentials, which is tabulated on octaves.
"""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np
from numpy.polynomial.polynomial import polyval

from powerprior.basics.arrays import EPSILON, Array, Values
from powerprior.distributions.density import Density
from powerprior.errors import ToleranceError
from powerprior.numerics.chebyshev import basis
from powerprior.quadrature.contour.generating import panel_weights
from powerprior.quadrature.contour.octaves import groups, panel_rule, sweep
from powerprior.quadrature.contour.prior_density import Terms
from powerprior.quadrature.contour.tilts import Tilts
from powerprior.quadrature.interface import LEAST_ERROR, Factors, Integral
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


@attrs.define(eq=False)
class Exponentials:
    """The sums of exponentials so far: a table for each discount, and for its mirror image."""

    tilts: Tilts
    tolerance: float
    _tables: dict[int, dict[bool, Array]] = attrs.field(factory=dict, init=False)
    _sds: dict[int, float] = attrs.field(factory=dict, init=False)
    _total: float = attrs.field(default=0.0, init=False)

    def add(self, terms: Terms, weights: Array, probes: Array, share: float = 1.0) -> None:
        """The terms of this `share` of all the thetas, of which the heaviest come first.

        Each theta has a weight, and a probe whose sum estimates the error of theta's mesh.
        """
        self._total += weights.sum()
        columns = np.array([weights, probes, weights]).take(terms.owners, axis=1)
        columns[2] *= terms.doubts
        for k, bounds in enumerate(terms.bounds):
            sizes = columns[0] * bounds
            self._sds.setdefault(k, abs(terms.moments[2, k, sizes.argmax()]) ** 0.5)
            kept = np.flatnonzero(sizes > 15 * self._tolerance(k) * share / len(sizes))
            self._add(k, terms, kept, columns.take(kept, axis=1))

    def _tolerance(self, k: int) -> float:
        # The SD of a small discount is moved by a little mass at a large one.
        return self.tolerance * min(10 * self._sds[k] + 1e-4, 1)

    def _add(self, k: int, terms: Terms, kept: Array, columns: Array) -> None:
        t, log_units, loads = terms.powers[k, kept], terms.log_units[k, kept], terms.loads[k, kept]
        totals, means, variances = terms.moments[:, k].take(kept, axis=1)
        # The factor in front, as a polynomial in this discount.
        powers = [terms.factors[kept] - loads * means, loads]
        if square := self.tilts.factors.squares[k]:
            bend = square * terms.squares[kept]
            powers = [powers[0] + bend * (means**2 - variances), loads - 2 * bend * means, bend]
        parts = np.conj(np.array(powers) * (terms.rests[kept] / totals))
        tables, size, sums = self._tables.setdefault(k, {}), self.tilts.size, 3 * len(powers)
        for chosen, own, mirror, level in groups(t, size, sums):
            unit = np.exp(-own.conj() - log_units[chosen]) if mirror else np.exp(-log_units[chosen])
            right = (parts.take(chosen, axis=1) * unit)[:, None] * columns.take(chosen, axis=1)
            # Only the real part counts, and this product of real matrices gives it.
            right, table = right.reshape(sums, -1).view(float).T, np.zeros((level + 1, size, sums))
            for row, exponentials in zip(table[::-1], sweep(own, level, size), strict=False):
                np.matmul(exponentials.view(float), right, out=row)
            tables[mirror] = _added(tables[mirror], table) if mirror in tables else table

    def discounts(self) -> tuple[tuple[Discount, ...], Array]:
        """The discounts, and their largest errors from theta's mesh, the paths and the octaves."""
        found = [
            _discount(prior, self._tables[k], self._total, self._tolerance(k))
            for k, prior in enumerate(self.tilts.factors.priors)
        ]
        return tuple(each for each, _ in found), np.max([each for _, each in found], axis=0)


def answer(
    factors: Factors,
    log_total: float,
    discounts: tuple[Discount, ...],
    densities: tuple[Density, ...],
    error: float,
) -> Integral:
    """The rule's answer. `log_total` leaves out the current data's constant."""
    rounding = EPSILON * (abs(log_total) + abs(factors.log_constant))
    error = float(error + max(rounding, LEAST_ERROR)) if math.isfinite(error) else math.inf
    means, log_value = (
        np.array([[a.unchecked.mean() for a in discounts]]),
        log_total + factors.log_constant,
    )
    return Integral(float(log_value), means, np.ones(1), discounts, error, densities=densities)


def _discount(
    prior: DiscountPrior, tables: dict[bool, Array], total: float, tolerance: float
) -> tuple[Discount, Array]:
    if not tables:
        raise ToleranceError("the contour rule lost a discount's terms")
    series, rough = {}, 0.0
    for mirror, table in tables.items():
        rows, size, _ = table.shape
        shares, powers = _nodes(rows - 1, size), table.transpose(2, 0, 1).reshape(-1, 3, rows, size)
        values = polyval(1 - shares if mirror else shares, powers / total, tensor=False)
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
