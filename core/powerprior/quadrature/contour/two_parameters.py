"""The contour rule's integral over a mean and an SD, by the trapezoid rule on a stretched grid.

The saddle-point approximation chooses the grid, and stands in wherever the posterior is negligible.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.basics.axes import Zoom
from powerprior.distributions.base import LEVELS
from powerprior.distributions.density import Density
from powerprior.errors import ToleranceError
from powerprior.numerics.charts import SpreadChart, combined
from powerprior.numerics.panels import Panels
from powerprior.quadrature.contour.discounts import Exponentials, answer
from powerprior.quadrature.contour.plane_saddle import PlaneSaddle
from powerprior.quadrature.contour.prior_density import densities, unnormalized
from powerprior.quadrature.contour.sides import Side
from powerprior.quadrature.contour.tilts import Tilts
from powerprior.quadrature.interface import Integral

_EVEN = 2.5  # the SDs within which the grid is about even
_FIRST_STEP = 0.36
_MOST_WORK = 200_000  # nodes times discounts
_CHUNK = 1500  # the same at once


@attrs.frozen(eq=False, slots=False)
class Sketch:
    """The approximate posterior on a grid."""

    tilts: Tilts
    sides: tuple[Side, ...]

    @functools.cached_property
    def points(self) -> Array:
        first, second = (side.places for side in self.sides)
        if len(first) * len(second) * len(self.tilts.factors.priors) > _MOST_WORK:
            raise ToleranceError("the posterior has too much detail for the contour rule")
        return SpreadChart.points(
            np.array(np.meshgrid(first, second, indexing="ij")).reshape(2, -1)
        )

    @functools.cached_property
    def saddle(self) -> PlaneSaddle:
        return PlaneSaddle.find(self.tilts, self.points)

    @functools.cached_property
    def log_priors(self) -> Array:
        if self.tilts.factors.constants is None:
            return self.saddle.log_densities()
        return unnormalized(self.tilts, SpreadChart.features(self.points)).logs

    def log_masses(self, log_priors: Array) -> Array:
        """Each node's term of the integral, with an axis for each side."""
        first, second = (side.log_cells for side in self.sides)
        logs = log_priors + combined(self.tilts.factors.current, SpreadChart.features(self.points))
        if not np.isfinite(logs).all():
            raise ToleranceError("the contour rule cannot reach all of the posterior")
        return np.asarray(logs.reshape(len(first), -1) + first[:, None] + second)

    @functools.cached_property
    def log_total(self) -> float:
        return float(log_sum(self.log_masses(self.log_priors).ravel()))

    @functools.cached_property
    def masses(self) -> Array:
        return np.asarray(np.exp(self.log_masses(self.log_priors) - self.log_total))

    def pulls(self, axis: int) -> Array:
        """How much more than its mass each value counts for in the parameter's figures."""
        side, masses = self.sides[axis], self.masses.sum(axis=1 - axis)
        values = np.exp(side.places) if axis else side.places
        lower, median, upper = _quantiles(values, masses, [0.16, 0.5, 0.84])
        distances = np.abs(values - median) / ((upper - lower) / 2)
        power = max(self.tilts.factors.limits[axis].count(None), 1)
        return np.asarray(np.maximum(distances, 1) ** power)


def ever_finer(tilts: Tilts, aim: float) -> Iterator[tuple[Integral, bool]]:
    """Answers, each finer where the last fell short, and whether the next would be dear."""
    sketch, accuracy = _first_grid(tilts, aim), aim / 5
    for _ in range(4):
        found, errors = _solve(sketch, accuracy)
        yield found, True
        *in_theta, on_paths, on_octaves = errors > aim / 3
        sides = (
            side.finer(1.3) if rough else side
            for side, rough in zip(sketch.sides, in_theta, strict=True)
        )
        sketch = Sketch(
            Tilts(tilts.factors, sketch.tilts.size * (1 + int(on_octaves))), tuple(sides)
        )
        accuracy /= 4 if on_paths else 1.3


def _quantiles(values: Array, masses: Array, levels: list[float]) -> Array:
    return np.asarray(np.interp(levels, masses.cumsum() - masses / 2, values))


class _Guide(NamedTuple):
    """The posterior at some fixed discounts, and what the real one is like within a few SDs."""

    centre: Array
    sds: Array
    log_total: float
    is_peak: bool


def _guides(tilts: Tilts, aim: float) -> list[_Guide]:
    """Agreement puts the posterior near the pooled data, and conflict near the current data."""
    factors, guides = tilts.factors, []
    alone = factors.baseline + factors.current
    for exponents in alone + factors.studies.sum(axis=1) / 2, alone:
        r, z = SpreadChart.peak(exponents)
        centre, sds = np.array([z / r, -np.log(r)]), (exponents[[3, 0]] * [r * r, 4]) ** -0.5
        if np.isfinite(centre + sds).all() and sds[1] < 1:
            sides = tuple(
                Side((Zoom(*each),), 0.9, -2, 2) for each in zip(centre, 2 * sds, strict=True)
            )
            near = Sketch(tilts, sides)
            heights = np.log(near.masses) - sides[0].log_cells[:, None] - sides[1].log_cells
            is_peak = heights[1:-1, 1:-1].max() == heights.max()
            guides.append(_Guide(centre, sds, near.log_total, is_peak))
    if not guides:
        raise ToleranceError("the data are too few for the contour rule")
    # A posterior far wider than a guide, or to one side of it, has more mass than that shows.
    least = max(guide.log_total for guide in guides) + math.log(aim) - 5
    return [guide for guide in guides if guide.log_total > least]


def _first_grid(tilts: Tilts, aim: float) -> Sketch:
    """A grid that holds the approximate posterior, and resolves it."""
    guides, sides = _guides(tilts, aim), []
    for axis in 0, 1:
        zooms = tuple(Zoom(guide.centre[axis], _EVEN * guide.sds[axis]) for guide in guides)
        ends = [zoom.outward(np.array([-1.7, 1.7])) for zoom in zooms]
        sides.append(Side.spanning(zooms[::-1], 0.6, np.min(ends), np.max(ends)))
    for _ in range(18):
        sketch = Sketch(tilts, tuple(sides))
        least = sketch.log_total + math.log(aim / 1000)
        counted = [guide for guide in guides if guide.log_total > least]
        sides = [_improved(sketch, axis, counted, aim) for axis in (0, 1)]
        if tuple(sides) == sketch.sides:
            return sketch
    raise ToleranceError("the contour rule cannot resolve the posterior")


def _improved(sketch: Sketch, axis: int, counted: list[_Guide], aim: float) -> Side:
    """A side that is wider, or placed for the posterior, or finer; or the same if it will do."""
    side, masses = sketch.sides[axis], sketch.masses.sum(axis=1 - axis)
    first, last = np.flatnonzero(masses * sketch.pulls(axis) > aim / 100)[[0, -1]]
    is_cut = np.array([first == 0, last == len(masses) - 1])
    low, high = side.outward(side.w[[first, last]] + np.where(is_cut, 1.5, side.step) * [-1, 1])
    if is_cut.any():
        return Side.spanning(side.zooms, side.step, low, high)
    if side.step > _FIRST_STEP:
        lower, upper = _quantiles(side.places, masses, [0.01, 0.99])
        sd = (upper - lower) / 4.65
        narrow = [
            Zoom(g.centre[axis], _EVEN * g.sds[axis])
            for g in counted
            if g.sds[axis] < sd / (3 if g.is_peak else 12)
        ]
        return Side.spanning(
            (Zoom((lower + upper) / 2, _EVEN * sd), *narrow), _FIRST_STEP, low, high
        )
    if _marginal(sketch, np.log(sketch.masses + 1e-300), axis)[1] > aim / 1.6:
        return Side.spanning(side.zooms, side.step / 1.2, low, high)
    return side


def _solve(sketch: Sketch, accuracy: float) -> tuple[Integral, Array]:
    """The answer, and its errors from each side of the grid, from the paths and the octaves."""
    rough = (_marginal(sketch, np.log(sketch.masses + 1e-300), axis)[0] for axis in (0, 1))
    magnified = max(1, *(each.sensitivities.max() / 4 for each in rough))
    sums = Exponentials(sketch.tilts, accuracy / 2)
    logs, on_paths = _log_masses(sketch, sums, accuracy / math.sqrt(magnified))
    log_total = float(log_sum(logs.ravel()))
    discounts, errors = sums.discounts()
    (mean, in_mean), (sd, in_sd) = (_marginal(sketch, logs - log_total, axis) for axis in (0, 1))
    errors = np.maximum(errors[[0, 0, 1, 2]], [in_mean, in_sd, on_paths * magnified, 0])
    mean = attrs.evolve(mean, unit_variance=float(sd.unchecked.var() + sd.unchecked.mean() ** 2))
    # So coarse a grid can pass its checks by luck.
    error = max(math.hypot(errors[:2].max(), *errors[2:]), 2 * accuracy)
    return answer(sketch.tilts.factors, log_total, discounts, (mean, sd), error), errors


def _log_masses(sketch: Sketch, sums: Exponentials, accuracy: float) -> tuple[Array, float]:
    """`Sketch.log_masses` by the contour integrals, and their error. The terms go to `sums`."""
    tilts, masses, log_priors = sketch.tilts, sketch.masses.ravel(), sketch.log_priors.copy()
    sizes = (sketch.masses * sketch.pulls(0)[:, None] * sketch.pulls(1)).ravel()
    order = np.argsort(-sizes)
    light = sizes[order[::-1]].cumsum().searchsorted(accuracy / 5)
    rows = order[: len(order) - light]
    # A node that weighs little needs few digits.
    tolerances = np.minimum(accuracy * sizes.sum() / np.sqrt(sizes) / np.sqrt(sizes).sum(), 0.03)
    # The grids that are every other node of this one err by far more than it does.
    across, down = (-1.0) ** np.array(np.divmod(np.arange(len(sizes)), sketch.masses.shape[1]))
    probes, error = (across + down + across * down) / 96, accuracy / 20
    for chunk in np.array_split(rows, len(rows) * len(tilts.factors.priors) // _CHUNK + 1):
        if tilts.factors.constants is None:
            found = densities(sketch.saddle.take(chunk), tolerances[chunk])
        else:
            found = unnormalized(tilts, SpreadChart.features(sketch.points[:, chunk]))
        weights = masses[chunk] * np.exp(found.logs - log_priors[chunk])
        log_priors[chunk], error = found.logs, error + weights @ found.errors
        sums.add(found.terms, weights, weights * probes[chunk], len(chunk) / len(rows))
    return sketch.log_masses(log_priors), float(error)


def _marginal(sketch: Sketch, log_masses: Array, axis: int) -> tuple[Density, float]:
    """One parameter's density, by a spline through its log, and that spline's error in SDs."""
    from scipy.interpolate import make_interp_spline

    factors, side, logs = sketch.tilts.factors, sketch.sides[axis], log_sum(log_masses, 1 - axis)
    chart, w = factors.chart, side.w
    assert isinstance(chart, SpreadChart)
    unit, reach = chart.units[axis], (-300.0, 300.0) if axis else (-1e140, 1e140)
    spline = make_interp_spline(w, logs - math.log(side.step), 7)
    function = functools.partial(_interpolated, spline, side, unit, bool(axis))
    zoom = Zoom(side.zooms[-1].centre * unit, side.zooms[-1].width * unit)
    edges = zoom.inward(unit * side.outward(np.r_[w[0] - 2, w[:-1:4], w[-1], w[-1] + 2]))
    panels = Panels.fit(functools.partial(zoom.stretched, function), edges, 1e-7)
    origin, limits = chart.origins[axis], factors.limits[axis]
    density = Density(chart.axes[axis], origin, zoom, panels, function, 1e-9, limits, reach)
    misses = side.misses(np.exp(logs), density.quantile_places(LEVELS, False) / unit)
    # The moments hang on the tails, where the spline and the grid's own sum can part.
    values, masses = density.value(side.places * unit) - origin, np.exp(logs)
    mean, spread = masses @ values, density.figures.spread
    own = np.array([density.unchecked.mean_minus(origin), density.figures.sd])
    gaps = np.abs(own - [mean, np.sqrt(masses @ (values - mean) ** 2)]) / spread
    gaps = gaps[[limit is None for limit in limits]]
    return density, float(np.append(misses * density.sensitivities, 3 * gaps).max())


def _interpolated(spline: Any, side: Side, unit: float, is_log: bool, places: Array) -> Array:
    """The log density of the place. Beyond the grid it goes on as a power of the parameter."""

    def inside(x: Array) -> Array:
        w, pace = side.inward(x)
        return np.asarray(spline(w) + np.log(pace / unit))

    x, ends, within = places / unit, side.places[[0, -1]], side.places[[1, -2]]
    held, scale = x.clip(*ends), np.positive if is_log else side.zooms[0].inward
    slopes = np.minimum((inside(ends) - inside(within)) / np.abs(scale(ends) - scale(within)), -1.1)
    return np.asarray(
        inside(held) + np.abs(scale(x) - scale(held)) * slopes[(x > held).astype(int)]
    )
