"""The two contours for a mean and an SD, and where they cross the real plane.

In r = 1 / sd and z = mean / sd (Olsen, 1978) a kernel's log is concave:

    A log r ** 2 - B r ** 2 + S r z - N z ** 2 / 2.

With both made complex, 1 / C = N (A - 1/2) / (2 pi ** 2) times the integral of the kernel's
reciprocal over their imaginary parts. No kernel's reciprocal grows away from the real plane.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.charts import SpreadChart, combined
from powerprior.quadrature.contour.path_grid import PathGrid
from powerprior.quadrature.contour.tilts import Saddle, Tilts

_CLOSE = 3e-3  # in widths of the saddle: the first look takes the integrand's height for smooth
_MOST_STEPS = 80


@attrs.frozen(eq=False)
class PlaneSaddle(Saddle):
    #: The columns (a, b, c) of [[a, 0], [b, c]], which takes offsets to changes in r and z.
    widths: Array

    grid = PathGrid(axes=2, step=0.3, scale=3.6, bands=(5, 8, 12, 18))

    @classmethod
    def find(cls, tilts: Tilts, points: Array) -> PlaneSaddle:
        """By Newton's method with step halving. `points` has the rows r and z."""
        factors, own = tilts.factors, SpreadChart.features(points)

        def height(rows: Array, crossings: Array) -> tuple[Array, Array]:
            gaps = own[:, rows] - SpreadChart.features(crossings)
            tilted = tilts.real(gaps)
            return combined(factors.baseline, gaps) + tilted[0].sum(axis=0), tilted

        # Among the studies the saddle is near theta, and far from them it is near their mean.
        rows, count = np.arange(points.shape[1]), points.shape[1]
        pooled = SpreadChart.peak(factors.baseline + factors.studies.sum(axis=1) / 2)
        starts = np.hstack([points, pooled[:, None].repeat(count, axis=1)])
        heights, tilted = height(np.tile(rows, 2), starts)
        better = rows + count * ~(heights[:count] < heights[count:])
        crossings, heights, tilted = starts[:, better], heights[better], tilted[..., better]
        paces = np.ones(count)
        for _ in range(_MOST_STEPS):
            steps, sizes, _ = _newton(tilts, crossings[:, rows], tilted[..., rows])
            moving = (sizes > _CLOSE**2) & (paces[rows] > 1e-6)
            rows, steps = rows[moving], steps[:, moving]
            if not len(rows):
                break
            trial = crossings[:, rows] + steps * paces[rows]
            found, moments = height(rows, trial)
            lower = (found <= heights[rows]) & (trial[0] > 0)
            moved = rows[lower]
            crossings[:, moved], tilted[..., moved] = trial[:, lower], moments[..., lower]
            heights[moved] = found[lower]
            paces[rows] = np.where(lower, np.minimum(paces[rows] * 3, 1), paces[rows] / 4)
        gaps = own - SpreadChart.features(crossings)
        return cls(tilts, crossings, gaps, tilted, _newton(tilts, crossings, tilted)[2])

    def take(self, rows: Array) -> PlaneSaddle:
        parts = self.crossings, self.gaps, self.tilted, self.widths
        return PlaneSaddle(self.tilts, *(each.take(rows, axis=-1) for each in parts))

    def path(self, owners: Array, offsets: Array) -> tuple[Array, Array]:
        (r, z), (first, cross, second) = (x.take(owners, 1) for x in (self.crossings, self.widths))
        up, along = first * offsets[0], cross * offsets[0] + second * offsets[1]
        moves = np.empty((4, len(owners)), complex)
        moves.real = np.log1p((up / r) ** 2), up * up, -up * along, along * along / 2
        moves.imag = 2 * np.arctan(up / r), -2 * r * up, r * along + z * up, -z * along
        # The density is of log sd, which is half the log of the precision.
        return moves, first * second / math.pi**2

    def front(self, measure: Array, moments: Array) -> tuple[Array, Array]:
        factors = self.tilts.factors
        halves, sizes = factors.studies[[0, 3], :, None]
        shape = factors.baseline[0] - 0.5 + (halves * moments[1]).sum(axis=0)
        size = factors.baseline[3] + (sizes * moments[1]).sum(axis=0)
        whole = shape * size + (halves * sizes * moments[2]).sum(axis=0)
        return whole * measure, (halves * size + sizes * shape) * measure


def _newton(tilts: Tilts, crossings: Array, tilted: Array) -> tuple[Array, Array, Array]:
    """Newton's step, its squared length in widths of the saddle, and those widths."""
    factors, (r, z), (_, means, variances) = tilts.factors, crossings, tilted
    a, b, s, n = factors.studies[..., None]
    by_r, by_z = 2 * a / r - 2 * b * r + s * z, s * r - n * z
    a, b, s, n = factors.baseline[:, None] + combined(factors.studies.T, means)
    pull_r, pull_z = 2 * a / r - 2 * b * r + s * z, s * r - n * z
    rr = 2 * a / r**2 + 2 * b + (variances * by_r * by_r).sum(axis=0)
    rz, zz = (variances * by_r * by_z).sum(axis=0) - s, n + (variances * by_z * by_z).sum(axis=0)
    first, second = (rr - rz * rz / zz) ** -0.5, zz**-0.5
    cross = -rz / zz * first
    x, y = first * pull_r + cross * pull_z, second * pull_z
    return (
        np.array([first * x, cross * x + second * y]),
        x * x + y * y,
        np.array([first, cross, second]),
    )
