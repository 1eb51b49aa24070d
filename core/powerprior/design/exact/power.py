"""The probability of success, summed or integrated over the outcomes.

    power = sum over y_C of P(y_C) P(y_T is in R(y_C)),

where R(y_C) is the region that meets the rule. For a continuous outcome the sum is an integral.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.design.exact.outcomes import ArmOutcomes
from powerprior.design.exact.regions import Intervals, outcome_mesh, region
from powerprior.effects.success import Success
from powerprior.errors import ToleranceError
from powerprior.numerics.mesh import Mesh

_ACCURACY = 1e-9  # of one panel's integral
_ROUNDING = 1e-10


def success_probability(sides: Sequence[ArmOutcomes], success: Success) -> Array:
    """For each scenario: the probability of success, a bound on its error, and its grain.

    The grain is how much it would change if the boundary of a discrete outcome moved one step.
    """
    arms, outer, inner = [side.arm for side in sides], sides[0], sides[-1]

    def given(rows: Array) -> Array:
        met, doubtful = region(arms, success, rows, inner.window)
        parts = [inner.within(each, len(rows)) for each in (met, doubtful)]
        return np.array([*parts, _grain(inner, met, len(rows))])

    def weighted(places: Array) -> Array:
        return np.asarray(given(outer.arm.outcome_axis.inverse(places)) * outer.densities(places))

    def rough(mesh: Mesh, values: Array) -> Array:
        allowed = _ACCURACY + mesh.integrals(values[1])
        return np.asarray((mesh.errors(values[0]) * mesh.halves > allowed).any(axis=0))

    if len(sides) == 1:
        totals = given(np.zeros(1))[..., 0]
    elif outer.arm.discrete:
        totals = (given(outer.outcomes) * outer.masses).sum(axis=-1)
    else:
        mesh, values = outcome_mesh(outer.arm, outer.window).resolve(weighted, rough)
        totals = mesh.integrals(values).sum(axis=-1)
        totals[1] += mesh.errors(values[0]) @ mesh.halves
    held = np.prod([side.held for side in sides], axis=0)
    _check_error(sides, float(totals[1].max()))
    errors = totals[1] + np.abs(1 - held) + _ROUNDING
    return np.array([(totals[0] / held).clip(0, 1), errors, totals[2]])


def _grain(side: ArmOutcomes, met: Intervals, rows: int) -> Array:
    if not side.arm.discrete:
        return np.zeros((len(side.windows), rows))
    first, last = side.window
    owners, inside = np.tile(met.rows, 2), np.append(met.lows, met.highs)
    outside = np.append(met.lows - 1, met.highs + 1)
    real = (first <= outside) & (outside <= last)
    steps = [Intervals(owners[real], at[real], at[real]) for at in (inside, outside)]
    return np.asarray(np.maximum(*(side.within(step, rows) for step in steps)))


def _check_error(sides: Sequence[ArmOutcomes], error: float) -> None:
    """Refuse an error above 1e-7, beyond what comes from the fits' own."""
    if not (error <= 1e-7 or error <= 1e-7 + 1000 * max(map(_own_error, sides))):
        raise ToleranceError(f"the probability of success is known only to {error:.1e}")


def _own_error(side: ArmOutcomes) -> float:
    if side.arm.table and side.arm.table.densities[0].table.is_whole:
        return side.arm.table.table_error
    return max(side.arm.fit(outcome).numerical_error for outcome in _probes(side))


def _probes(side: ArmOutcomes) -> list[float]:
    if side.arm.discrete:
        return [*side.window.tolist(), float(round(side.window.mean()))]
    # Empirical Bayes is least sure just to one side of a kink, and each kink is an edge.
    beside = outcome_mesh(side.arm, side.window).nodes[:, [1, -2]]
    return list(side.arm.outcome_axis.inverse(beside).ravel().tolist())
