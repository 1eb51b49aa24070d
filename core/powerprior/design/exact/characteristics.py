"""How well the posterior estimates the effect: bias, mean squared error, coverage and width.

    bias = E[estimate] - effect,   mse = var(estimate) + bias ** 2,

over the outcomes at the true values.

The estimate is the posterior mean, and the interval has equal tails. A ratio is taken as its log.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.scales import DIFFERENCE, Scale
from powerprior.design.arm import Arm
from powerprior.design.exact.outcomes import ArmOutcomes, average, beside
from powerprior.design.exact.posteriors import OutcomePosteriors, chance_below
from powerprior.design.exact.power import success_probability
from powerprior.design.exact.reweighting import block_of, blocks_of
from powerprior.design.scenarios import TAIL
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import LEVELS
from powerprior.effects.success import Success
from powerprior.errors import ToleranceError
from powerprior.fitting.borrowing import Borrowing, borrowing, borrowing_of
from powerprior.fitting.power_prior import Fit
from powerprior.interfaces.tabulated import DensityPosteriors
from powerprior.numerics.chebyshev import times
from powerprior.numerics.mesh import LOBATTO, Mesh

_TAIL = float(LEVELS[0])
_NORMAL_WIDTH = 3.92
_WIDTH_ACCURACY = 1e-8
_MOST_LEFT_OUT = 1e-3  # of a moment
#: The largest effective sample size is taken over all outcomes but this share on each side.
IMPLAUSIBLE = 0.0005
_ZOOM = 9
_MOST_BEYOND = 1e-7  # of a posterior, beyond the floats, where the discounts' table does not reach


def linked_effect(scale: Scale | None, values: Sequence[Array]) -> Array:
    """The true effect from each arm's true value, as its log for a ratio. NaN if infinite."""
    with np.errstate(all="ignore"):
        effect = values[0] if scale is None else scale.link(values[1]) - scale.link(values[0])
    return np.where(np.isfinite(effect), effect, np.nan)


def estimation(
    sides: Sequence[ArmOutcomes], scale: Scale | None, effects: Array
) -> dict[str, Array]:
    """Each figure for each scenario, whose true linked `effects` are given. NaN if undefined."""
    linked = scale or DIFFERENCE
    rules = [side.rule(functools.partial(_moments, side.arm, linked)) for side in sides]
    bias, variance = -effects, np.zeros(len(effects))
    for sign, side, rule in zip((-1, 1)[-len(sides) :], sides, rules, strict=True):
        mean, spread = _over_outcomes(side, *rule)
        bias, variance = bias + sign * mean, variance + spread

    coverage, width = np.full((2, len(effects)), np.nan)
    for at in np.flatnonzero(np.isfinite(effects)):
        alone = [side.take(np.array([at])) for side in sides]
        coverage[at] = _coverage(alone, scale, effects[at])
        if scale is None or not scale.is_ratio or np.isfinite(bias[at]):
            spreads = [(weights[at], variances) for _, weights, (_, variances) in rules]
            width[at] = _width(alone, linked, spreads)
    return {"bias": bias, "mse": variance + bias**2, "coverage": coverage, "width": width}


def _over_outcomes(
    side: ArmOutcomes, outcomes: Array, weights: Array, moments: Array
) -> list[Array]:
    """The mean and variance of the posterior mean. NaN if the outcomes left out would change them.

    A rate estimated from one waiting time, for one, has no finite mean.
    """
    mean = average(weights, moments[0])
    deviations = np.abs(moments[0] - mean[:, None])
    sizes = np.array([average(weights, deviations**power) for power in (1, 2)])
    if side.arm.discrete:
        return [mean, sizes[1]]
    edge = np.abs(np.interp(side.windows, outcomes, moments[0]) - mean[:, None]).max(axis=1)
    unsettled = TAIL * np.array([edge, edge**2]) > _MOST_LEFT_OUT * sizes
    return list(np.where(unsettled, np.nan, [mean, sizes[1]]))


def _moments(arm: Arm, scale: Scale, outcomes: Array) -> Array:
    return np.hstack([block.moments(scale) for block in blocks_of(arm, outcomes)])


def _coverage(sides: Sequence[ArmOutcomes], scale: Scale | None, effect: float) -> float:
    """The interval holds the truth just when the posterior leaves enough on each side of it."""
    truth = np.exp(effect) if scale and scale.is_ratio else effect
    above, below = (
        {side: truth, "probability": _TAIL, "scale": scale} for side in ("above", "below")
    )
    return float(success_probability(sides, Success.read([above, below]))[0, 0])


def _width(
    sides: Sequence[ArmOutcomes], scale: Scale, spreads: Sequence[tuple[Array, Array]]
) -> float:
    """The mean width. `spreads` has each arm's weights and posterior variances at every outcome.

    Quantiles are dear, so they are found on a lattice. That would blur a kink, as under empirical
    Bayes, so the width of a normal interval, which shares the kink, corrects for it.
    """
    lattices = [side.lattice() for side in sides]
    blocks = [
        block_of(side.arm, outcomes) for side, (outcomes, _) in zip(sides, lattices, strict=True)
    ]
    weights = [each[0] for _, each in lattices]
    coarse = [(each, block.moments(scale)[1]) for each, block in zip(weights, blocks, strict=True)]
    correction = _NORMAL_WIDTH * (_mean_sd(spreads) - _mean_sd(coarse))
    pairs = functools.reduce(np.outer, weights).ravel()
    return float(pairs @ _widths(blocks, scale, pairs) + np.nan_to_num(correction))


def _mean_sd(arms: Sequence[tuple[Array, Array]]) -> float:
    *control, treatment = [(weights[weights > 0], each[weights > 0]) for weights, each in arms]
    rows = zip(*control[0], strict=True) if control else [(1.0, 0.0)]
    return float(sum(weight * (treatment[0] @ np.sqrt(treatment[1] + own)) for weight, own in rows))


def _widths(blocks: Sequence[OutcomePosteriors], scale: Scale, weights: Array) -> Array:
    """The interval's width for every pair of rows."""
    control, treatment = blocks[0] if len(blocks) == 2 else None, blocks[-1]
    ends = scale.link(treatment.extent(_TAIL / 2))
    if control:
        ends = ends - scale.link(control.extent(_TAIL / 2))[::-1]

    def chances(shifts: Array) -> Array:
        columns = [chance_below(control, treatment, scale, shift)[0].ravel() for shift in shifts]
        return np.stack(columns, axis=-1)

    def rough(mesh: Mesh, values: Array) -> Array:
        first, last = values[..., 0], values[..., -1]
        holds = ((first <= _TAIL) & (last >= _TAIL)) | ((first <= 1 - _TAIL) & (last >= 1 - _TAIL))
        shares = mesh.halves / np.ptp(ends)
        return np.asarray(weights @ (mesh.errors(values) * holds) * shares > _WIDTH_ACCURACY)

    mesh, values = Mesh(np.linspace(ends[0], ends[1], 4), LOBATTO).resolve(chances, rough)
    return np.asarray(mesh.crossings(values - (1 - _TAIL)) - mesh.crossings(values - _TAIL))


def borrowed_by(fit: Fit, parameter: str | None) -> list[float]:
    """The size that the history added, the same by the variance ratio, and each mean discount."""
    return [*_sizes(borrowing(fit, parameter)), *(each.mean() for each in fit.discounts)]


def _sizes(found: Borrowing) -> list[float]:
    return [np.nan if each is None else each for each in (found.borrowed, found.by_variance_ratio)]


def borrowed(side: ArmOutcomes) -> Array:
    """For each scenario: the largest effective sample size, then the means of `borrowed_by`."""
    arm = side.arm
    function = functools.partial(_at, arm)
    if arm.prior.discount.is_prior:
        outcomes, weights = side.lattice()
        values = function(outcomes)
    else:
        outcomes, weights, values = side.rule(function)
    plausible = side.truth.windows(arm, IMPLAUSIBLE)
    largest = [_largest(arm, outcomes, values[0], *ends) for ends in plausible]
    return np.array([largest, *(average(weights, row) for row in values)])


def _at(arm: Arm, outcomes: Array) -> Array:
    """`borrowed_by` for each of the rising outcomes, as columns."""
    with contextlib.suppress(ToleranceError):  # the table does not reach these outcomes
        if arm.table and arm.planned:
            return _from_table(arm, arm.table, outcomes)
    return np.array([borrowed_by(arm.quick_fit(each), None) for each in outcomes.tolist()]).T


def _from_table(arm: Arm, table: DensityPosteriors, outcomes: Array) -> Array:
    assert table.discount_means is not None  # a design is exact only with one parameter
    block, prior, name = block_of(arm, outcomes), arm.prior, arm.model.parameters[0]
    places, shift = block.mesh.nodes.ravel(), arm.axis.link(table.densities[0].origin)
    weights = (block.densities * block.mesh.weights).reshape(len(outcomes), -1)
    means, columns = times(weights, table.discount_means(places - shift).T), []
    theta = arm.axis.inverse(places)
    for outcome, row, own, ends in zip(outcomes.tolist(), weights, means, block.ends, strict=True):
        if ends.sum() > _MOST_BEYOND:
            columns.append(borrowed_by(arm.fit(outcome), None))
            continue
        problem = attrs.evolve(prior.problem, current=arm.seen + arm.studies(outcome))
        found = borrowing_of(problem, name, Atoms(theta, row), None, prior.weighted.discounts)
        columns.append([*_sizes(found), *own])
    return np.array(columns).T


def _largest(arm: Arm, outcomes: Array, sizes: Array, low: float, high: float) -> float:
    inside = (low < outcomes) & (outcomes < high)
    first, last = _at(arm, np.array([low, high]))[0]
    outcomes, sizes = np.r_[low, outcomes[inside], high], np.r_[first, sizes[inside], last]
    for _ in range(3):
        best = int(sizes.argmax())
        outcomes = np.linspace(*beside(outcomes, best), _ZOOM)
        outcomes = np.unique(outcomes.round()) if arm.discrete else outcomes
        largest, sizes = sizes[best], _at(arm, outcomes)[0]
    return float(np.maximum(largest, sizes.max()))
