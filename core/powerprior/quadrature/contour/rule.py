"""The default rule for many studies of a model that declares its kernel.

    m(D) = integral of L(theta; D) p(theta),

where the prior's density p(theta) comes from a contour integral, at a cost linear in the studies.
The answer is theta's density, and not a mixture over nodes.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import EPSILON, Array
from powerprior.basics.axes import Zoom
from powerprior.distributions.density import Density
from powerprior.errors import InputError, ToleranceError
from powerprior.numerics.log_table import LogTable
from powerprior.numerics.mesh import Mesh
from powerprior.numerics.panels import RULE, Panels
from powerprior.quadrature.contour.discounts import discount_of
from powerprior.quadrature.contour.outline import Outline, outline
from powerprior.quadrature.contour.prior_density import Densities, Terms, densities
from powerprior.quadrature.contour.saddle import Tilts
from powerprior.quadrature.interface import LEAST_ERROR, Factors, Integral, Integrand, Quadrature

_FIRST_SIZE = 16  # nodes on each octave of a discount
_MOST_NODES = 4000
#: So few discounts get the accuracy of one, as long as so few panels give it.
_FEW, _FEW_PANELS = 3, 5
#: Takes a panel's values to the part of its integral that its last terms stand for.
_PROBE = RULE.to_series[:, -2:].sum(axis=1) / 64


@attrs.frozen
class Contour(Quadrature):
    """Integrates each discount out by itself, under one integral in the complex plane."""

    name = "contour"
    aim = 1e-6

    def check(self, integrand: Integrand) -> None:
        if integrand.factors is None:
            raise InputError(
                "the quadrature rule 'contour' needs independent discounts and a model's kernel"
            )

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        self.check(integrand)
        assert integrand.factors is not None
        factors, aim = integrand.factors, max(tolerance, LEAST_ERROR)
        if len(factors.priors) <= _FEW and tolerance <= self.aim:
            aim = min(aim, Quadrature.aim)
        best = Integral(math.nan, np.full((1, len(factors.priors)), 0.5), np.ones(1), (), math.inf)
        # Work past the rule's limits ends the search, and an infinite error calls in another rule.
        with np.errstate(all="ignore"), contextlib.suppress(ToleranceError):
            for found, is_dear in _ever_finer(factors, aim):
                is_stuck = not found.error < best.error / 2
                best = found if found.error < best.error else best
                if is_stuck or best.error <= (max(aim, tolerance) if is_dear else aim):
                    break
        return attrs.evolve(best, converged=best.error <= tolerance)


def _ever_finer(factors: Factors, aim: float) -> Iterator[tuple[Integral, bool]]:
    """Answers, each finer where the last fell short, and whether the next would be dear."""
    tilts, accuracy = Tilts(factors, _FIRST_SIZE), aim / 30
    sketch = outline(tilts, aim)
    mesh = Mesh(sketch.edges, RULE)
    for _ in range(4):
        found, errors, mesh = _solve(tilts, sketch, mesh.edges, accuracy)
        yield found, len(mesh.halves) > _FEW_PANELS or tilts.size > _FIRST_SIZE
        in_theta, _, on_octaves = errors > aim / 3
        mesh, accuracy = mesh.halved() if in_theta else mesh, max(accuracy / 30, 1e-14)
        tilts = Tilts(factors, tilts.size * (1 + int(on_octaves)))


@attrs.frozen(eq=False)
class _Posterior:
    """The log posterior of the place, before it is normalized."""

    tilts: Tilts
    tolerance: float

    def __call__(self, places: Array) -> Array:
        return self.likelihood(places) + densities(self.tilts, places, self.tolerance).logs

    def likelihood(self, places: Array) -> Array:
        factors = self.tilts.factors
        return np.asarray(factors.current @ factors.chart.features(places))

    def discount_means(self, zoom: Zoom, w: Array) -> Array:
        shares = densities(self.tilts, zoom.outward(w), self.tolerance).discount_means()
        low, high = np.transpose([prior.range for prior in self.tilts.factors.priors])
        return np.asarray(low[:, None] + (high - low)[:, None] * shares)


def _solve(
    tilts: Tilts, sketch: Outline, edges: Array, accuracy: float
) -> tuple[Integral, Array, Mesh]:
    """The answer, and its errors from the mesh in theta, from the paths and from the octaves."""
    factors, zoom, posterior = tilts.factors, sketch.zoom, _Posterior(tilts, accuracy)
    batches: list[tuple[Array, Densities]] = []

    def log_function(w: Array) -> Array:
        if len(w) + sum(len(each) for each, _ in batches) > _MOST_NODES:
            raise ToleranceError("the posterior has too much detail for the contour rule")
        places = zoom.outward(w)
        starts = np.interp(places, sketch.places, sketch.crossings)
        batches.append((w, densities(tilts, places, accuracy, starts)))
        logs = batches[-1][1].logs + posterior.likelihood(places)
        return np.asarray(logs + zoom.log_slope(w))

    panels = Panels.fit(log_function, edges, accuracy / 3)
    terms, nodes, path_errors = _surviving(batches, panels)
    weights = panels.weights.ravel()
    probes = (panels.masses * _PROBE).ravel()
    by_term = np.array([weights[nodes], probes[nodes], weights[nodes] * terms.doubts])
    found = [
        discount_of(prior, terms, k, by_term, tilts.size, accuracy)
        for k, prior in enumerate(factors.priors)
    ]
    chart = factors.chart
    density = Density(
        chart.axis, chart.origin, zoom, panels, posterior, accuracy, factors.limits, chart.reach
    )
    own = density.sensitivity * np.array([2 * panels.error, weights @ path_errors, 0])
    errors = np.max([own, *(each for _, each in found)], axis=0)
    log_value = panels.log_total + factors.log_constant
    rounding = EPSILON * (abs(panels.log_total) + abs(factors.log_constant))
    error = float(errors.sum() + max(rounding, LEAST_ERROR))
    marginals = tuple(each for each, _ in found)
    means = np.array([[each.unchecked.mean() for each in marginals]])
    error = error if math.isfinite(error) else math.inf
    answer = Integral(log_value, means, np.ones(1), marginals, error)
    table = LogTable(
        functools.partial(posterior.discount_means, zoom),
        30 * accuracy,
        panels.mesh.edges,
        reach=density.table.reach,
    )
    return (
        attrs.evolve(answer, density=density, means=functools.partial(_at_places, table, zoom)),
        errors,
        panels.mesh,
    )


def _at_places(table: LogTable, zoom: Zoom, places: Array) -> Array:
    return table(zoom.inward(places))


def _surviving(
    batches: list[tuple[Array, Densities]], panels: Panels
) -> tuple[Terms, Array, Array]:
    """The terms of the panels that were not split, the node of each, and each node's error."""
    size = len(RULE.points)
    final = {row.tobytes(): index for index, row in enumerate(panels.nodes)}
    parts, nodes, errors = [], [], np.empty(panels.nodes.size)
    for w, found in batches:
        rows = np.array([final.get(row.tobytes(), -1) for row in w.reshape(-1, size)])
        own = (rows[:, None] * size + np.arange(size)).ravel()
        errors[own[own >= 0]] = found.errors[own >= 0]
        owners = own[found.terms.owners]
        kept = slice(None) if rows.min() >= 0 else np.flatnonzero(owners >= 0)
        parts.append(Terms(*(each[..., kept] for each in found.terms)))
        nodes.append(owners[kept])
    return Terms.joined(parts), np.concatenate(nodes), errors
