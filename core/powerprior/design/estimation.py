"""How well the posterior estimates the effect: bias, mean squared error, coverage and width.

The estimate is the posterior mean, and the interval has equal tails. A ratio is taken as its log.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from powerprior.arrays import Array
from powerprior.design.arm import Arm
from powerprior.design.exact import success_probability
from powerprior.design.mesh import LOBATTO, Mesh
from powerprior.design.posteriors import Posteriors, chance_below
from powerprior.design.sides import Side, average
from powerprior.design.truths import TAIL
from powerprior.distributions.base import LEVELS
from powerprior.scales import DIFFERENCE, Scale
from powerprior.success import Success

_TAIL = float(LEVELS[0])
_NORMAL_WIDTH = 3.92
_WIDTH_ACCURACY = 1e-8
_MOST_LEFT_OUT = 1e-3  # of a moment


def linked_effect(scale: Scale | None, values: Sequence[Array]) -> Array:
    """The true effect from each arm's true value, as its log for a ratio. NaN if infinite."""
    with np.errstate(all="ignore"):
        effect = values[0] if scale is None else scale.link(values[1]) - scale.link(values[0])
    return np.where(np.isfinite(effect), effect, np.nan)


def estimation(sides: Sequence[Side], scale: Scale | None, effects: Array) -> dict[str, Array]:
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


def _over_outcomes(side: Side, outcomes: Array, weights: Array, moments: Array) -> list[Array]:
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
    return np.hstack([block.moments(scale) for block in arm.posteriors(outcomes)])


def _coverage(sides: Sequence[Side], scale: Scale | None, effect: float) -> float:
    """The interval holds the truth just when the posterior leaves enough on each side of it."""
    truth = np.exp(effect) if scale and scale.is_ratio else effect
    above, below = (
        {side: truth, "probability": _TAIL, "scale": scale} for side in ("above", "below")
    )
    return float(success_probability(sides, Success.read([above, below]))[0, 0])


def _width(sides: Sequence[Side], scale: Scale, spreads: Sequence[tuple[Array, Array]]) -> float:
    """The mean width. `spreads` has each arm's weights and posterior variances at every outcome.

    Quantiles are dear, so they are found on a lattice. That would blur a kink, as under empirical
    Bayes, so the width of a normal interval, which shares the kink, corrects for it.
    """
    lattices = [side.lattice() for side in sides]
    blocks = [side.arm.block(outcomes) for side, (outcomes, _) in zip(sides, lattices, strict=True)]
    weights = [each[0] for _, each in lattices]
    coarse = [(each, block.moments(scale)[1]) for each, block in zip(weights, blocks, strict=True)]
    correction = _NORMAL_WIDTH * (_mean_sd(spreads) - _mean_sd(coarse))
    pairs = functools.reduce(np.outer, weights).ravel()
    return float(pairs @ _widths(blocks, scale, pairs) + np.nan_to_num(correction))


def _mean_sd(arms: Sequence[tuple[Array, Array]]) -> float:
    *control, treatment = [(weights[weights > 0], each[weights > 0]) for weights, each in arms]
    rows = zip(*control[0], strict=True) if control else [(1.0, 0.0)]
    return float(sum(weight * (treatment[0] @ np.sqrt(treatment[1] + own)) for weight, own in rows))


def _widths(blocks: Sequence[Posteriors], scale: Scale, weights: Array) -> Array:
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
