"""The mean of a prior's curvature, -(log p)'', over the Fisher information.

That is the expected local information ratio of Neuenschwander et al. (2020), "Predictively
consistent prior effective sample sizes". Near a finite end of the range nearly all of it can lie
closer to the end than a float reaches, so that part comes from each component's power law.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.arrays import Array, Values
from powerprior.distributions.mixture import Mixture
from powerprior.errors import ToleranceError, UndefinedError

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_GROWTH = 4.0 ** np.arange(240)
_AIM = 1e-9
_MOST_SPLITS = 8
#: The most densities, points times components, in one round of panels. That is a few seconds.
_MOST_WORK = 3e8
#: A power of the distance to an end that is this close to 0 cannot be told from 0.
_FLAT = 1e-9


@attrs.frozen(eq=False)
class Curvature:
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
            ends = sum(self._beyond(end, cut) for end, cut in pairs if math.isfinite(end))
            (inner, mass), error = self._between(edges)
        held = self.prior.cdf(edges[-1]) - self.prior.cdf(edges[0])
        return float(ends + inner * held / mass), float(error + abs(inner * (held / mass - 1)))

    def _edges(self) -> Array:
        """Panels that widen away from the sharpest component and from each finite end."""
        prior, (low, high) = self.prior, self.prior.support()
        quantiles = prior.ppf(np.array([0.1, 0.3, 0.5, 0.7, 0.9]))
        sharpest = prior.select(np.argmin(prior.components._var(), keepdims=True))
        centre, scale = sharpest._mean()[0], np.sqrt(sharpest._var()[0])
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
        left, right = edges[:-1], edges[1:]
        whole = self._panels(left, right)
        size, total, error = np.abs(whole).sum(axis=0), np.zeros(2), 0.0
        before = np.full(len(left), np.inf)
        for splits in range(_MOST_SPLITS, 0, -1):
            middle = (left + right) / 2
            left, right = np.r_[left, middle], np.r_[middle, right]
            halves = self._panels(left, right).reshape(2, -1, 2)
            gaps = np.abs(halves.sum(axis=0) - whole)
            # A gap that grew with the last split is rounding, which splitting makes worse.
            rough = (gaps > _AIM * size).any(axis=1) & (gaps[:, 0] < 2 * before) & (splits > 1)
            total, error = total + halves[:, ~rough].sum(axis=(0, 1)), error + gaps[~rough, 0].sum()
            if not rough.any():
                break
            again = np.tile(rough, 2)
            left, right, whole = left[again], right[again], halves.reshape(-1, 2)[again]
            before = np.tile(gaps[rough, 0], 2)
        return total, error

    def _panels(self, left: Array, right: Array) -> Array:
        half = (right - left)[:, None] / 2
        nodes = left[:, None] + half * (1 + _POINTS)
        if nodes.size * len(self.prior.bulk.weights) > _MOST_WORK:
            raise ToleranceError(
                f"a prior of {len(self.prior.weights):,} components is too detailed to integrate"
            )
        logs = self.prior.bulk.logpdf(nodes)
        masses = np.exp(logs) * half * _WEIGHTS
        derivative = _differentiation((nodes - left[:, None]) / half)
        bend = (derivative @ (derivative @ (logs - logs[:, :1])[..., None]))[..., 0]
        ratios = -bend / half / (half * self.information(nodes))
        terms = np.where(np.isfinite(ratios), ratios * masses, 0)
        return np.stack([terms.sum(axis=1), masses.sum(axis=1)], axis=1)

    def _beyond(self, end: float, cut: float) -> float:
        """The integral from `cut` to `end`, where each density is a power of the distance."""
        distance, points = abs(cut - end), end + (cut - end) * np.array([[1.0], [2.0], [4.0]])
        parts, weights = self.prior.components, self.prior.weights
        information = self.information(points)
        # One over (distance * information) is this power of the distance.
        slack = round(-float(_power(np.log(information))[0]) - 1, 6)
        powers = _power(parts._logpdf(points))
        lowest = np.r_[powers, _power(self.weakest.components._logpdf(points))]
        if slack < 1 and ((lowest != 0) & (lowest + slack <= 0)).any():
            raise UndefinedError(
                f"its integral diverges, because the prior's density is too steep at {end:g}"
            )
        shares = parts._cdf(points[0]) if cut > end else parts._sf(points[0])
        live = shares > 0
        if not live.any():
            return 0.0
        shares, powers, flat = (weights * shares)[live], powers[live], powers[live] == 0
        rates = np.maximum(powers + slack, 0)
        own = np.where(flat, 0, powers * (1 if slack == 1 else (powers + 1) / rates))
        if slack == 0 and flat.any() and (lowest > 0).any():
            own[flat] = self.rounded(weights[live][flat].sum())
        # Mixing takes away the variance of the components' slopes. `depth` is -log distance.
        spread = 0.0
        for depth in np.exp(np.arange(-25, 30, 0.25)):
            densities = shares * (powers + 1) * np.exp(-rates * depth)
            if densities.sum() > 0:
                deviations = powers - densities @ powers / densities.sum()
                spread += 0.25 * depth * (densities @ deviations**2)
        return float((shares @ own - spread) / distance / (distance * information[0, 0]))


def _power(logs: Array) -> Array:
    """s, from c + s log d + k d at three distances d, each twice the one before."""
    powers = (3 * logs[1] - 2 * logs[0] - logs[2]) / math.log(2)
    return np.where(np.abs(powers) < _FLAT, 0, np.nan_to_num(powers, nan=1e9))


def _differentiation(nodes: Array) -> Array:
    """For each row of nodes, the matrix that differentiates the polynomial through them."""
    identity = np.eye(nodes.shape[-1])
    gaps = nodes[:, :, None] - nodes[:, None, :] + identity
    products = gaps.prod(axis=-1)
    matrix = products[:, :, None] / products[:, None, :] / gaps
    return np.asarray(matrix - identity * matrix.sum(axis=-1, keepdims=True))
