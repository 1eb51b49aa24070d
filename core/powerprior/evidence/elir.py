"""The mean of a prior's curvature, -(log p)'', over the Fisher information.

    ELIR = integral of p(theta) (-(log p)''(theta)) / i(theta).

That is the expected local information ratio of Neuenschwander et al. (2020), "Predictively
consistent prior effective sample sizes". It is integrated by parts, because a second derivative
magnifies rounding. Near a finite end of the range nearly all of it can lie closer to the end than
a float reaches, so that part comes from each component's power law.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.mixture import Mixture
from powerprior.errors import ToleranceError, UndefinedError
from powerprior.numerics.mesh import GAUSS, Mesh

_GROWTH = 4.0 ** np.arange(240)
_AIM = 1e-9
_MOST_SPLITS = 8
#: The most densities, points times components, in one round of panels. That is a few seconds.
_MOST_WORK = 3e8
#: A power of the distance to an end that is this close to 0 cannot be told from 0.
_FLAT = 1e-9


@attrs.frozen(eq=False)
class Elir:
    """A prior, and the Fisher information in one unit of data."""

    prior: Mixture
    information: Callable[[Values], Values]
    #: The prior at the lowest discounts, which the mixture's nodes need not reach.
    weakest: Mixture
    #: The weight of components that borrow, but so little that they round to the baseline.
    #: It takes the weight of those that are flat at an end.
    rounded: Callable[[float], float]

    def mean(self) -> tuple[float, float]:
        """The expected ratio, and an estimate of its absolute error."""
        with np.errstate(all="ignore"):
            edges = self._edges()
            pairs = zip(self.prior.support(), edges[[0, -1]], strict=True)
            parts = [self._beyond(end, cut) for end, cut in pairs if math.isfinite(end)]
            ends, doubt = np.reshape(parts, (-1, 2)).sum(axis=0)
            (inner, mass), error = self._between(edges)
            missed = (self.prior.cdf(edges[-1]) - self.prior.cdf(edges[0])) / mass - 1
        value = ends + inner * (1 + missed)
        return float(value), float(error + doubt + abs(inner * missed) + _AIM * abs(value))

    def _edges(self) -> Array:
        """Panels that widen away from the sharpest component and from each finite end."""
        prior, (low, high) = self.prior, self.prior.support()
        quantiles = prior.ppf(np.array([0.1, 0.3, 0.5, 0.7, 0.9]))
        sharpest = prior.select(np.argmin(prior.components.unchecked.var(), keepdims=True))
        centre, scale = sharpest.unchecked.mean()[0], np.sqrt(sharpest.unchecked.var()[0])
        if not math.isfinite(scale):
            centre, scale = quantiles[2], quantiles[3] - quantiles[1]
        around = centre + scale * np.r_[-_GROWTH[::-1], _GROWTH]
        points, cuts = [quantiles, around], []
        for end, inward, tail in ((low, 1, prior.cdf), (high, -1, prior.sf)):
            if math.isfinite(end):
                nearest = 2.0 ** math.floor(math.log2(max(scale * 1e-8, abs(end) * 1e-12)))
                points.append(end + inward * nearest * _GROWTH)
                cuts.append(points[-1][0])
            else:
                outward = centre - inward * scale * _GROWTH
                cuts.append(outward[np.argmax(np.r_[tail(outward[:-1]) < 1e-14, True])])
        edges = np.unique(np.clip(np.concatenate(points), *cuts))
        # Differences across a sliver of a panel would be all rounding.
        reach = np.minimum(np.minimum(edges - low, high - edges), np.abs(edges - centre) + scale)
        kept = np.r_[True, np.diff(edges)[:-1] > reach[1:-1] / 4, True]
        kept[1:-1] &= edges[-1] - edges[1:-1] > reach[1:-1] / 4
        return np.asarray(edges[kept])

    def _between(self, edges: Array) -> tuple[Array, float]:
        """The integrals of the ratio and of the density, and the error of the first."""
        rounds: list[tuple[Mesh, Array, Array]] = []

        def rough(mesh: Mesh, values: Array) -> Array:
            integrals, errors = _by_parts(mesh, *values)
            # The panels can nearly cancel.
            size = np.maximum(np.abs(integrals.sum(axis=1)), 1e-3 * np.abs(integrals).sum(axis=1))
            marked = (errors > _AIM * size[:, None]).any(axis=0)
            for coarser, _, before in rounds[-1:]:
                parents = coarser.locate(mesh.nodes[:, 0])[0]
                # An error that grew with the last split is rounding, which splitting makes worse.
                marked &= (mesh.halves < coarser.halves[parents]) & (
                    errors[0] < 2 * before[parents]
                )
            rounds.append((mesh, integrals, errors[0]))
            return np.asarray(marked & (len(rounds) <= _MOST_SPLITS))

        Mesh(edges, GAUSS).resolve(self._at, rough)
        _, integrals, errors = rounds[-1]
        return integrals.sum(axis=1), errors.sum()

    def _at(self, nodes: Array) -> Array:
        """The log density and the information."""
        if len(nodes) * len(self.prior.bulk.weights) > _MOST_WORK:
            raise ToleranceError(
                f"a prior of {len(self.prior.weights):,} components is too detailed to integrate"
            )
        if not (np.diff(nodes) > 0).all():
            raise ToleranceError("the prior is too narrow for floats to show its shape")
        return np.array(np.broadcast_arrays(self.prior.bulk.logpdf(nodes), self.information(nodes)))

    def _beyond(self, end: float, cut: float) -> tuple[float, float]:
        """The integral from `cut` to `end` with the term that the parts leave, and their error.

        Each density there is a power of the distance, but for a slight exponential tilt.
        """
        distance, points = abs(cut - end), end + (cut - end) * np.array([[1.0], [2.0], [4.0]])
        parts, weights = self.prior.components, self.prior.weights
        information = self.information(points)
        slack, lowest = end_powers(self.weakest, information, points)
        logs = parts.unchecked.logpdf(points)
        powers = _power(logs)
        lowest = np.r_[powers, lowest]
        require_convergence(lowest, slack, end)
        shares = parts.unchecked.cdf(points[0]) if cut > end else parts.unchecked.sf(points[0])
        live = shares > 0
        if not live.any():
            return 0.0, 0.0
        tilts, at_cut = (logs[2] - 2 * logs[1] + logs[0])[live], (weights * np.exp(logs[0]))[live]
        shares, powers, flat = (weights * shares)[live], powers[live], powers[live] == 0
        rates = np.maximum(powers + slack, 0)
        own = np.where(flat, 0, powers * (1 if slack == 1 else (powers + 1) / rates))
        if slack == 0 and flat.any() and (lowest > 0).any():
            own[flat] = self.rounded(weights[live][flat].sum())
        own *= 1 + tilts * (1 / (powers + 2) - 1 / (rates + 1))
        # Mixing takes away the variance of the components' slopes. `depth` is -log distance.
        spread = 0.0
        for depth in np.exp(np.arange(-25, 30, 0.25)):
            densities = shares * (powers + 1) * np.exp(-rates * depth)
            if densities.sum() > 0:
                deviations = powers - densities @ powers / densities.sum()
                spread += 0.25 * depth * (densities @ deviations**2)
        left_over = distance * at_cut @ (powers + tilts)
        doubt = np.abs(shares * own) @ tilts**2 + spread * np.abs(tilts).max()
        unit = distance * (distance * information[0, 0])
        return float((shares @ own - spread + left_over) / unit), float(doubt / unit)


def end_powers(weakest: Mixture, information: Array, points: Array) -> tuple[float, Array]:
    """The powers of the distance to an end that 1 / (distance * information) and each density are.

    `points` are at three distances from it, each twice the one before.
    """
    slack = round(-float(_power(np.log(information))[0]) - 1, 6)
    return slack, _power(weakest.components.unchecked.logpdf(points))


def require_convergence(powers: Array, slack: float, end: float) -> None:
    if slack < 1 and ((powers != 0) & (powers + slack <= 0)).any():
        raise UndefinedError(
            f"its integral diverges, because the prior's density is too steep at {end:g}"
        )


def _by_parts(mesh: Mesh, logs: Array, information: Array) -> tuple[Array, Array]:
    """Each panel's integrals of the ratio and of the density, and their errors."""
    half = mesh.halves[:, None]
    weights, derivative = _rule((mesh.nodes - mesh.edges[:-1, None]) / half - 1)
    masses, variances = np.exp(logs) * half, 1 / (half * information) / half
    score, growth = (np.vecdot(derivative, (y - y[:, :1])[:, None]) for y in (logs, variances))
    ratios = score * (score * variances + growth)
    terms = np.array([np.where(np.isfinite(ratios), ratios * masses, 0), masses])
    sums = (terms[..., None, :] @ weights)[..., 0, :]
    return sums[..., 0], np.abs(sums[..., 1:]).sum(axis=-1) / 8


def _power(logs: Array) -> Array:
    """s, from c + s log d + k d at three distances d, each twice the one before."""
    powers = (3 * logs[1] - 2 * logs[0] - logs[2]) / math.log(2)
    return np.where(np.abs(powers) < _FLAT, 0, np.nan_to_num(powers, nan=1e9))


def _rule(nodes: Array) -> tuple[Array, Array]:
    """For each row of nodes in [-1, 1], the weights and the matrix that derives.

    The weights give the integral and the last two terms of the Legendre series. They are those of
    the nodes as they were rounded, which matters close to 1 or at a large offset.
    """
    identity = np.eye(nodes.shape[-1])
    basis = np.polynomial.legendre.legvander(nodes, len(identity) - 1)
    gaps = nodes[:, :, None] - nodes[:, None, :] + identity
    products = gaps.prod(axis=-1)
    matrix = products[:, :, None] / products[:, None, :] / gaps
    derivative = matrix - identity * matrix.sum(axis=-1, keepdims=True)
    return np.linalg.solve(basis.mT, 2 * identity[:, [0, -2, -1]]), derivative
