"""The posteriors of many outcomes on one mesh, and the probability of a claim under each.

    P(contrast < margin | y_C, y_T) = integral of F_T(threshold(c, margin) | y_T) p_C(c | y_C) dc.

On shared nodes, that is one product of matrices for all pairs of outcomes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Axis
from powerprior.basics.scales import Scale
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.numerics.chebyshev import times
from powerprior.numerics.mesh import GAUSS, Mesh

#: The error in a probability that one panel may add.
_ACCURACY = 1e-10
#: The probability that a mesh leaves beyond each end, where floats reach that far.
LEFT_OUT = 1e-13
_PANEL_IN_SDS = 5


@attrs.frozen(eq=False, slots=False)
class OutcomePosteriors:
    """One distribution of theta in each row, as the density of its place on `axis`."""

    axis: Axis
    mesh: Mesh
    densities: Array
    #: The exact probabilities below the mesh and above it, with shape (rows, 2). A baseline such
    #: as Beta(1e-4, 1e-4) can leave most of a posterior beyond the smallest float.
    ends: Array
    #: The largest error in any probability of the row.
    errors: Array

    @classmethod
    def resolved(
        cls,
        axis: Axis,
        mesh: Mesh,
        log_densities: Callable[[Array], Array],
        ends: Array,
        errors: Array,
        logs: Array | None = None,
    ) -> tuple[OutcomePosteriors, Array]:
        """Refine `mesh` for unnormalized densities of the place. Also gives their log totals."""

        def rough(mesh: Mesh, logs: Array) -> Array:
            densities = normalized(mesh, logs, ends)[0]
            theta = axis.inverse(mesh.nodes)
            # Halving a panel cannot undo the rounding of theta itself.
            rounding = (np.spacing(np.abs(theta)) / axis.stretch(theta)).max(axis=-1)
            allowed = _ACCURACY + errors.min() / 100 + rounding * densities.max(axis=(0, 2))
            return np.asarray(_mass_errors(mesh, densities).max(axis=0) > allowed)

        mesh, logs = mesh.resolve(log_densities, rough, logs)
        densities, log_totals = normalized(mesh, logs, ends)
        errors = errors + _mass_errors(mesh, densities).sum(axis=1)
        return cls(axis, mesh, densities, ends, errors), log_totals

    @functools.cached_property
    def _cumulative(self) -> Array:
        series = self.mesh.running_integral(self.densities)
        series[..., 0] += self.ends[:, :1]
        return series

    @functools.cached_property
    def series(self) -> Array:
        return self.mesh.series(self.densities)

    @functools.cached_property
    def edges(self) -> Array:
        return np.asarray(self.axis.inverse(self.mesh.edges))

    def cdf(self, theta: Array) -> Array:
        """Each row's distribution function at rising values."""
        values = self.mesh.evaluate(self._cumulative, self.axis.place(theta))
        values[:, theta <= self.axis.low], values[:, theta >= self.axis.high] = 0, 1
        return values

    def beyond(self, theta: Array) -> Array:
        """Whether each value lies between the mesh and the range's lower end, or its upper end."""
        first, last = self.edges[[0, -1]]
        low, high = self.axis.low, self.axis.high
        return np.array([(low < theta) & (theta < first), (last < theta) & (theta < high)])

    def moments(self, scale: Scale) -> Array:
        """The mean and variance of the scale's link. NaN if they hang on what the mesh misses."""
        points = scale.link(np.append(self.axis.inverse(self.mesh.nodes), self.edges[[0, -1]]))
        inside = (self.densities * self.mesh.weights).reshape(len(self.ends), -1)
        weights = np.hstack([inside, self.ends])
        means = weights @ points
        deviations = points - means[:, None]
        variances = np.vecdot(weights, deviations**2)
        with np.errstate(divide="ignore"):
            unbounded = np.isinf(scale.link(np.array([self.axis.low, self.axis.high])))
        missed = (self.ends * np.abs(deviations[:, -2:])) @ unbounded > 1e-3 * np.sqrt(variances)
        return np.where(missed, np.nan, [means, variances])

    def extent(self, tail: float) -> Array:
        """Two values that leave no row more than `tail` beyond each, or else the mesh's ends."""
        theta = np.r_[self.edges[0], self.axis.inverse(self.mesh.nodes).ravel(), self.edges[-1]]
        below = self.cdf(theta)
        first, last = (below.max(axis=0) <= tail).sum() - 1, (below.min(axis=0) < 1 - tail).sum()
        return np.asarray(theta[np.clip([first, last], 0, len(theta) - 1)])


def chance_below(
    control: OutcomePosteriors | None, treatment: OutcomePosteriors, scale: Scale, shift: float
) -> tuple[Array, Array]:
    """P(link(treatment) - link(control) < shift) for every pair of rows, and its error.

    With no control it is P(link(treatment) < shift), in one row.
    """
    if control is None:
        theta = np.array([scale.inverse(shift)])
        unknown = treatment.ends @ treatment.beyond(theta)
        return treatment.cdf(theta).T, unknown.T + treatment.errors

    def moved(theta: Array, by: float) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(scale.inverse(scale.link(theta) + by))

    def both(places: Array) -> Array:
        densities = control.mesh.evaluate(control.series, places)
        return np.vstack([densities, treatment.cdf(moved(axis.inverse(places), shift))])

    def rough(mesh: Mesh, values: Array) -> Array:
        masses = mesh.integrals(values[:rows]).max(axis=0)
        return np.asarray(masses * mesh.errors(values[rows:]).max(axis=0) > 10 * _ACCURACY)

    axis, own, rows = control.axis, control.mesh.edges, len(control.ends)
    others = axis.place(moved(treatment.edges, -shift)).clip(own[0], own[-1])
    mesh, values = Mesh(np.union1d(own, others), GAUSS).resolve(both, rough)
    weights = (values[:rows] * mesh.weights).reshape(rows, -1)
    outermost = moved(np.array([axis.low, *control.edges[[0, -1]], axis.high]), shift)
    at_ends = treatment.cdf(outermost)
    chances = times(weights, values[rows:].reshape(len(treatment.ends), -1).T)
    chances += times(control.ends, at_ends[:, 1:3].T)

    # Where either arm lies beyond its mesh, only the total there is known.
    beyond = treatment.beyond(moved(axis.inverse(mesh.nodes.ravel()), shift))
    exposed = (
        weights @ beyond.T + control.ends @ treatment.beyond(outermost).reshape(2, 2, 2).any(2).T
    )
    spans = at_ends[:, 1::2] - at_ends[:, ::2]
    by_row = np.hstack([mesh.integrals(values[:rows]), control.ends, exposed])
    by_column = np.hstack([mesh.errors(values[rows:]) / 8, np.abs(spans), treatment.ends])
    return chances, times(by_row, by_column.T) + control.errors[:, None] + treatment.errors


def normalized(mesh: Mesh, logs: Array, ends: Array) -> tuple[Array, Array]:
    """Densities that total 1 with `ends`, and the logs of what they totalled before."""
    peaks = np.maximum(logs.max(axis=(1, 2)), -1e300)
    densities = np.exp(np.maximum(logs - peaks[:, None, None], -200))  # subnormals are slow
    totals = mesh.integrals(densities).sum(axis=1)
    densities *= ((1 - ends.sum(axis=1)) / totals)[:, None, None]
    return densities, peaks + np.log(totals)


def log_densities_of(distributions: Sequence[Distribution], axis: Axis, places: Array) -> Array:
    """The log density of the place under each distribution."""
    theta = axis.inverse(places)
    return np.asarray([each.logpdf(theta) for each in distributions] + np.log(axis.stretch(theta)))


def first_mesh(distributions: Sequence[Distribution], axis: Axis) -> tuple[Mesh, Array]:
    """Panels that no part of any distribution can slip through, and the mass beyond each end."""
    means, sds = np.hstack([_landmarks(each) for each in distributions])
    lowest, highest = axis.reach()
    centres = axis.place(means).clip(lowest, highest)
    spreads = np.maximum(
        sds / axis.stretch(axis.inverse(centres)), 64 * np.spacing(np.abs(centres))
    )
    spreads = spreads if axis.is_plain else np.minimum(spreads, 1)

    def end(start: float, sign: int) -> float:
        steps = spreads.max() * 1.4 ** np.arange(4, 90 if axis.is_plain else 40)
        places = np.unique((start + sign * steps).clip(lowest, highest))[::sign]
        logs = log_densities_of(distributions, axis, places).max(axis=0)
        heavy = np.flatnonzero(logs + np.log(steps[: len(places)]) > math.log(LEFT_OUT))
        return float(places[min(heavy.max(initial=-1) + 1, len(places) - 1)])

    edges, last = [end(centres.min(), -1)], end(centres.max(), 1)
    while edges[-1] < last:
        step = np.maximum(_PANEL_IN_SDS * spreads, 0.7 * np.abs(centres - edges[-1])).min()
        edges.append(edges[-1] + step if edges[-1] + 1.2 * step < last else last)
    below = np.array([each.cdf(axis.inverse(np.array([edges[0], last]))) for each in distributions])
    return Mesh(np.array(edges), GAUSS), np.abs(below - [0, 1])


def posteriors_of(
    distributions: Sequence[Distribution], axis: Axis, errors: Array
) -> OutcomePosteriors:
    """Each of `distributions`, whose own `errors` are known, as a row."""
    mesh, ends = first_mesh(distributions, axis)
    function = functools.partial(log_densities_of, distributions, axis)
    result, log_totals = OutcomePosteriors.resolved(axis, mesh, function, ends, errors)
    return attrs.evolve(result, errors=result.errors + missing_mass(log_totals, ends))


def missing_mass(log_totals: Array, ends: Array) -> Array:
    """How far normalized densities fell short of 1, which shows any peak that the mesh missed."""
    return np.asarray(np.abs(np.exp(log_totals) + ends.sum(axis=1) - 1))


def _landmarks(distribution: Distribution) -> Array:
    """The centre and spread of a distribution, and of the narrowest spikes in a mixture."""
    figures = distribution.figures
    marks = np.array([[figures.mean if math.isfinite(figures.mean) else figures.median]])
    marks = np.vstack([marks, [figures.spread]])
    if not isinstance(distribution, Mixture):
        return marks
    with np.errstate(all="ignore"):
        own = distribution.components.unchecked
        parts = np.array([own.mean(), own.var() ** 0.5])
    narrowest = parts[:, parts[1].argsort()[:8]]
    return np.hstack([marks, narrowest[:, narrowest[1] < figures.spread / 2]])


def _mass_errors(mesh: Mesh, densities: Array) -> Array:
    # A high Chebyshev term mostly cancels in an integral.
    return np.asarray(mesh.errors(densities) * (mesh.halves / 8))
