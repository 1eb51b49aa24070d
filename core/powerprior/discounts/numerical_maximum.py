"""The discounts at which a numerical model's evidence peaks.

An atlas of the whole range gives a first maximum. Stations around that mend it, until it stays.
Its last move, and the maxima under each replicate, give its error.
"""

from __future__ import annotations

import functools

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.focusing import Explorer, focused_atlas
from powerprior.discounts.problem import Problem
from powerprior.interfaces.numerical.atlas import Atlas, Nodes
from powerprior.numerics.maximum import maximize, polish
from powerprior.numerics.replicates import REPLICATES, errors_of
from powerprior.quadrature.prior import FLOOR, beta_prior

_NOTHING = 0.01  # weighted patients
_FIRST_TOLERANCE = 0.03
_MOST_ROUNDS = 8
_AROUND = 0.6, 1.6


def numerical_maximum(problem: Problem, upper: float) -> tuple[Array, Array]:
    """The best discounts as shares of `upper`, and a step from them as large as their error."""
    sizes = np.array([problem.model.size(study) or 1 for study in problem.historical], float)
    explorer = Explorer([beta_prior(1.0, 1.0, upper)] * len(sizes), np.asarray, sizes)
    loose = attrs.evolve(problem.settings, tolerance=_FIRST_TOLERANCE, strict=False)
    atlas = focused_atlas(attrs.evolve(problem, settings=loose), explorer, True, False)
    atlas = attrs.evolve(atlas, exact=problem.bound)  # type: ignore[arg-type]

    def discounts(points: Array) -> Array:
        return np.where(points * upper * sizes < _NOTHING, FLOOR, points * upper)

    def evidence(atlas: Atlas, replicate: int | None, points: Array) -> Array:
        rows = discounts(points)
        noise = 0 if replicate is None else atlas.deviations(rows)[:, replicate]
        return np.asarray(atlas.log_integrand(rows) + noise)

    best, count = np.full(len(sizes), np.nan), 128
    for _ in range(_MOST_ROUNDS):
        pooled, *each = (functools.partial(evidence, atlas, k) for k in (None, *range(REPLICATES)))
        before, best = best, maximize(pooled, len(sizes), on_chains=False)[0]
        best = best * (discounts(best / 1.5) > FLOOR)
        others = np.array([polish(objective, best)[0] for objective in each])
        doubt = errors_of(others - best) + np.nan_to_num(np.abs(best - before), nan=1)
        if doubt.max() < problem.allowed / 2 or atlas.work > atlas.exact.most_work:
            break
        # A weight may exceed 1, so a maximum at that end has stations on both sides too.
        row = np.maximum(best * upper, FLOOR)
        least, axes = np.where(row > FLOOR, row, 3 * _NOTHING / sizes), np.eye(len(row)) > 0
        rows = [row, *(np.where(axis, least * step, row) for axis in axes for step in _AROUND)]
        measures = atlas.top_mass - atlas.log_integrand(row[None]).repeat(len(rows))
        atlas = atlas.with_stations(Nodes(np.array(rows), measures), count)
        count = min(count * 4, 4096) if np.allclose(best, before, 0.2) else count
    return best, np.where(best < 0.5, 1, -1) * np.minimum(doubt, 0.5)
