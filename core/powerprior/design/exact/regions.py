"""The outcomes that meet a rule. They need not lie on one side of one boundary.

R(y_C) = {y_T : P(claim | y_C, y_T) > probability, for every criterion}.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.scales import DIFFERENCE, Scale
from powerprior.design.arm import Arm
from powerprior.design.exact.posteriors import OutcomePosteriors, chance_below
from powerprior.design.exact.reweighting import BLOCK, block_of, blocks_of
from powerprior.effects.success import Criterion, Success
from powerprior.errors import ToleranceError
from powerprior.numerics.mesh import LOBATTO, Mesh

#: A probability within this many of its errors of the threshold goes to the real fits.
_SAFETY = 4
_LEAST_DOUBT = 2e-9  # covers the error of `Success.evaluate` itself
_MOST_CLOSE_CALLS = 5000
_ACCURACY = 1e-10
_PANEL_IN_SDS = 4
_KINK_HALVINGS = 20


class Intervals(NamedTuple):
    """Ranges of the last arm's outcome, ends included, each for one row of the other arm's."""

    rows: Array
    lows: Array
    highs: Array


_NOWHERE = Intervals(np.zeros(0, int), np.zeros(0), np.zeros(0))


class Region(NamedTuple):
    met: Intervals
    #: Where the numerical error leaves the verdict open.
    doubtful: Intervals = _NOWHERE


def region(arms: Sequence[Arm], success: Success, rows: Array, window: Array) -> Region:
    """Where in `window` the last arm meets the rule, for each of the control's outcomes `rows`.

    A design with one arm has one row, whose value is not used.
    """
    find = _enumerated if arms[-1].discrete else _bracketed
    starts = range(0, len(rows), BLOCK)
    parts = [find(arms, success, rows[start : start + BLOCK], window) for start in starts]

    def joined(blocks: Sequence[Intervals]) -> Intervals:
        shifted = [(each.rows + at, *each[1:]) for at, each in zip(starts, blocks, strict=True)]
        return Intervals(*map(np.concatenate, zip(*shifted, strict=True)))

    return Region(*map(joined, zip(*parts, strict=True)))


def outcome_mesh(arm: Arm, window: Array) -> Mesh:
    """Panels over a continuous outcome's window, in the coordinate of its axis."""
    first, last = arm.outcome_axis.place(window)
    panels = math.ceil(width_in_sds(arm, window) / _PANEL_IN_SDS)
    edges = np.linspace(first, last, panels + 1)
    if arm.prior.historical and not arm.prior.discount.is_prior:
        scan = np.linspace(first, last, 4 * panels + 1).tolist()
        edges = np.union1d(edges, [at for pair in pairwise(scan) for at in _kinks(arm, *pair)])
    return Mesh(edges, LOBATTO)


def _kinks(arm: Arm, low: float, high: float, halvings: int = _KINK_HALVINGS) -> list[float]:
    """Where a discount that the data choose meets 0 or 1.

    Halving the panels would find these too, but at 48 fits a step in place of one.
    """

    def held(place: float) -> list[tuple[bool, bool]]:
        means = [each.mean() for each in arm.fit(float(arm.outcome_axis.inverse(place))).discounts]
        return [(mean == 0, mean == 1) for mean in means]

    middle = (low + high) / 2
    if held(low) == held(high):
        return []
    if not halvings:
        return [middle]
    return _kinks(arm, low, middle, halvings - 1) + _kinks(arm, middle, high, halvings - 1)


def width_in_sds(arm: Arm, window: Array) -> float:
    """The width of a continuous outcome's window."""
    spreads = np.array([*map(arm.spread, window.tolist())]) / arm.outcome_axis.stretch(window)
    return float(np.ptp(arm.outcome_axis.place(window)) / spreads.min())


def _surpluses(
    control: OutcomePosteriors | None,
    blocks: Sequence[OutcomePosteriors],
    criteria: Sequence[Criterion],
) -> Array:
    """Probabilities less their thresholds, and errors: shape (2, criteria, rows, outcomes)."""
    known: dict[tuple[Scale, float], Array] = {}
    results = []
    for each in criteria:
        scale = each.scale or DIFFERENCE
        shift = math.log(each.margin) if scale.is_ratio else each.margin
        if (scale, shift) not in known:
            parts = [chance_below(control, block, scale, shift) for block in blocks]
            known[scale, shift] = np.concatenate(parts, axis=-1)
        below, errors = known[scale, shift]
        results.append([(below if each.side == "below" else 1 - below) - each.probability, errors])
    return np.array(results).swapaxes(0, 1)


def _enumerated(arms: Sequence[Arm], success: Success, rows: Array, window: Array) -> Region:
    control = block_of(arms[0], rows) if len(arms) == 2 else None
    outcomes = np.arange(window[0], window[1] + 1)
    met = np.zeros((len(rows), len(outcomes) + 2), bool)
    for start in range(0, len(outcomes), BLOCK):
        columns = outcomes[start : start + BLOCK]
        surpluses, errors = _surpluses(control, [block_of(arms[-1], columns)], success.criteria)
        doubt = _SAFETY * errors + _LEAST_DOUBT
        sure = (surpluses > doubt).all(axis=0)
        close = np.argwhere(~sure & ~(surpluses < -doubt).any(axis=0))
        if len(close) > _MOST_CLOSE_CALLS:
            raise ToleranceError(
                f"{len(close)} outcomes come within the numerical error of the rule {success}, "
                f"and the limit is {_MOST_CLOSE_CALLS}"
            )
        for row, column in close.tolist():
            pair = (float(rows[row]), float(columns[column]))[-len(arms) :]
            fits = {arm.name: arm.fit(outcome) for arm, outcome in zip(arms, pair, strict=True)}
            sure[row, column] = success.evaluate(**fits).met
        met[:, 1 + start : 1 + start + len(columns)] = sure
    owners, changes = np.nonzero(met[:, 1:] != met[:, :-1])
    return Region(Intervals(owners[::2], outcomes[changes[::2]], outcomes[changes[1::2] - 1]))


def _bracketed(arms: Sequence[Arm], success: Success, rows: Array, window: Array) -> Region:
    control = block_of(arms[0], rows) if len(arms) == 2 else None
    arm, axis = arms[-1], arms[-1].outcome_axis

    def surpluses(places: Array) -> Array:
        return _surpluses(control, blocks_of(arm, axis.inverse(places)), success.criteria)

    def rough(mesh: Mesh, values: Array) -> Array:
        own, inherited = mesh.errors(values[0]), np.median(values[1], axis=-1)
        near = mesh.may_vanish(mesh.series(values[0]), 30 * own)
        # The fits' errors are cautious, and one arm has no other rows to average a kink away.
        allowed = _ACCURACY + inherited / (1 if control else 100)
        return np.asarray((near & (own > allowed)).any(axis=(0, 1)))

    mesh, values = outcome_mesh(arm, window).resolve(surpluses, rough)
    series, errors = mesh.series(values[0]), mesh.errors(values[0])[..., None] + values[1]
    found = map(mesh.roots, series, errors)
    owners, roots, moves = map(np.concatenate, zip(*found, strict=True))
    doubtful = Intervals(owners, axis.inverse(roots - moves), axis.inverse(roots + moves))

    # No verdict changes between neighbouring roots and edges, so test the middle of each stretch.
    owners = np.append(owners, np.arange(len(rows)).repeat(len(mesh.edges)))
    breaks = np.append(roots, np.tile(mesh.edges, len(rows)))
    order = np.lexsort([breaks, owners])
    owners, breaks = owners[order], breaks[order]
    middles = mesh.evaluate_each(series, owners[1:], (breaks[:-1] + breaks[1:]) / 2)
    met = (middles > 0).all(axis=0) & (owners[:-1] == owners[1:])
    changes = np.flatnonzero(np.diff(met, prepend=False, append=False))
    ends = axis.inverse(breaks)
    ends[breaks == mesh.edges[0]], ends[breaks == mesh.edges[-1]] = window
    return Region(
        Intervals(owners[changes[::2]], ends[changes[::2]], ends[changes[1::2]]), doubtful
    )
