"""The contour rule's integral over one parameter, on adaptive panels."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Zoom
from powerprior.distributions.density import Density
from powerprior.errors import ToleranceError
from powerprior.numerics.charts import Chart
from powerprior.numerics.log_table import LogTable
from powerprior.numerics.panels import RULE, Panels
from powerprior.quadrature.contour.discounts import Exponentials, answer
from powerprior.quadrature.contour.line_saddle import LineSaddle
from powerprior.quadrature.contour.outline import Outline, outline
from powerprior.quadrature.contour.prior_density import (
    Densities,
    Terms,
    budget,
    densities,
    unnormalized,
)
from powerprior.quadrature.contour.tilts import Tilts
from powerprior.quadrature.interface import Integral

_MOST_NODES = 1500  # in one round
_FEW_TERMS = 7000
#: Takes a panel's values to the part of its integral that its last terms stand for.
_PROBE = RULE.to_series[:, -2:].sum(axis=1) / 64


def ever_finer(tilts: Tilts, chart: Chart, aim: float) -> Iterator[tuple[Integral, bool]]:
    """Answers, each finer where the last fell short, and whether the next would be dear."""
    sketch, posterior = outline(tilts, chart, aim), _Posterior(tilts, chart, aim / 30)
    for _ in range(4):
        found, errors, terms = _solve(posterior, sketch)
        mesh, size = found.densities[0].panels.mesh, posterior.tilts.size
        yield found, terms > _FEW_TERMS
        in_theta, _, on_octaves = errors > aim / 3
        sketch = sketch._replace(edges=(mesh.halved() if in_theta else mesh).edges)
        finer = Tilts(tilts.factors, size * (1 + int(on_octaves)))
        posterior = _Posterior(finer, chart, max(posterior.tolerance / 30, 1e-14))


@attrs.frozen(eq=False)
class _Posterior:
    """The log posterior of the place, before it is normalized."""

    tilts: Tilts
    chart: Chart
    tolerance: float

    def __call__(self, places: Array) -> Array:
        return np.asarray(self.likelihood(places) + self.prior(places).logs)

    def prior(self, places: Array, starts: Array | None = None) -> Densities:
        if self.tilts.factors.constants is not None:
            return unnormalized(self.tilts, self.chart.features(places))
        return densities(LineSaddle.find(self.tilts, self.chart, places, starts), self.tolerance)

    def likelihood(self, places: Array) -> Array:
        return np.asarray(self.tilts.factors.current @ self.chart.features(places))

    def discount_means(self, zoom: Zoom, w: Array) -> Array:
        low, high = np.transpose([prior.range for prior in self.tilts.factors.priors])[..., None]
        return np.asarray(low + (high - low) * self.prior(zoom.outward(w)).discount_means())


def _solve(posterior: _Posterior, sketch: Outline) -> tuple[Integral, Array, int]:
    """The answer; its errors from theta's mesh, the paths and the octaves; its number of terms."""
    tilts, chart, accuracy, zoom = (
        posterior.tilts,
        posterior.chart,
        posterior.tolerance,
        sketch.zoom,
    )
    batches: list[tuple[Array, Densities]] = []

    def log_function(w: Array) -> Array:
        spent = sum(each.terms.powers.size for _, each in batches)
        if len(w) > _MOST_NODES or spent > 2 * budget(tilts.factors):
            raise ToleranceError("the posterior has too much detail for the contour rule")
        places = zoom.outward(w)
        prior = posterior.prior(places, np.interp(places, sketch.places, sketch.crossings))
        batches.append((w, prior))
        return np.asarray(prior.logs + posterior.likelihood(places) + zoom.log_slope(w))

    panels = Panels.fit(log_function, sketch.edges, accuracy / 3)
    terms, path_errors = _surviving(batches, panels)
    weights, probes = panels.weights.ravel(), (panels.masses * _PROBE).ravel()
    # Only the octaves need to be finer, if the terms came from a closed form.
    for factor in (1, 2, 4) if all(prior.is_uniform for prior in tilts.factors.priors) else (1,):
        sums = Exponentials(Tilts(tilts.factors, tilts.size * factor), accuracy)
        sums.add(terms, weights, probes)
        discounts, errors = sums.discounts()
        if errors[2] < 10 * accuracy:
            break
    limits = tilts.factors.limits[0]
    theta = Density(
        chart.axis, chart.origin, zoom, panels, posterior, accuracy, limits, chart.reach
    )
    own = max(theta.sensitivities.max(), 1) * np.array([2 * panels.error, weights @ path_errors, 0])
    errors, means = np.maximum(errors, own), functools.partial(posterior.discount_means, zoom)
    table = LogTable(means, 30 * accuracy, panels.mesh.edges, reach=theta.table.reach)
    found = answer(tilts.factors, panels.log_total, discounts, (theta,), errors.sum())
    return (
        attrs.evolve(found, means=functools.partial(_at_places, table, zoom)),
        errors,
        len(terms.owners),
    )


def _at_places(table: LogTable, zoom: Zoom, places: Array) -> Array:
    return table(zoom.inward(places))


def _surviving(batches: list[tuple[Array, Densities]], panels: Panels) -> tuple[Terms, Array]:
    """The terms of the panels that were not split, owned by their nodes, and each node's error."""
    size = len(RULE.points)
    final = {row.tobytes(): index for index, row in enumerate(panels.nodes)}
    parts, errors = [], np.empty(panels.nodes.size)
    for w, found in batches:
        rows = np.array([final.get(row.tobytes(), -1) for row in w.reshape(-1, size)])
        own = (rows[:, None] * size + np.arange(size)).ravel()
        errors[own[own >= 0]] = found.errors[own >= 0]
        owners = own[found.terms.owners]
        kept = slice(None) if rows.min() >= 0 else np.flatnonzero(owners >= 0)
        parts.append(Terms(*(each[..., kept] for each in found.terms._replace(owners=owners))))
    return Terms.joined(parts), errors
