"""A numerical model's true values, which may be left out or be stated as a ratio or an effect."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis
from powerprior.basics.text import number
from powerprior.design.arm import Arm
from powerprior.errors import InputError

_INFORMED = 0.5  # the history's spread over the baseline's, below which it determines a parameter
_HALVINGS, _REACH = 60, 30.0


def from_history(arm: Arm, name: str) -> float:
    """A parameter's median under the whole history at full weight, to the digits that it has."""
    full, none = (arm.prior.problem.at(discount).marginal(name) for discount in (1.0, 0.0))
    axis = Axis(*full.support())
    widths = [np.ptp(axis.link(np.array(each.interval(0.5)))) for each in (full, none)]
    if not widths[0] < _INFORMED * widths[1]:
        raise InputError(
            f"the history does not determine {name}, so give its true value: "
            f"{arm.name}={{{name!r}: ..., ...}}"
        )
    return float(number(full.figures.median, full.figures.spread / 100))


def completed(arm: Arm, truth: Mapping[str, Values]) -> dict[str, Array]:
    """The parameters, and the functions of them that the rule is about."""
    names = arm.model.parameters
    own = dict(zip(names, np.broadcast_arrays(*(truth[name] for name in names)), strict=True))
    with np.errstate(all="ignore"):
        return own | {name: np.asarray(arm.quantity(name).function(own)) for name in arm.derived}


def moved_by(arm: Arm, name: str) -> str:
    """The parameter that sets `name`: itself, a ratio's term, or else theta."""
    model = arm.model
    return name if name in model.parameters else model.ratio_term(name) or model.parameters[0]


def solved_for(arm: Arm, truth: Mapping[str, Values], name: str, values: Array) -> dict[str, Array]:
    """The values of that parameter which give `name` these."""
    moved = moved_by(arm, name)
    if moved == name or arm.model.ratio_term(name):
        with np.errstate(divide="ignore"):
            return {moved: values if moved == name else np.log(values)}
    axis, function = Axis(*arm.support(moved)), arm.quantity(name).function
    shape = np.broadcast_shapes(np.shape(values), *map(np.shape, truth.values()))
    others = {key: np.broadcast_to(each, shape) for key, each in truth.items()}
    low, high = np.full(shape, -_REACH), np.full(shape, _REACH)

    def exceeds(places: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(function(others | {moved: axis.inverse(places)}) > values)

    for place in np.flatnonzero((rising := exceeds(high)) == exceeds(low)):
        value = np.broadcast_to(values, shape).flat[place]
        raise InputError(f"no value of {moved} makes {name} {value:g}")
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_past = exceeds(middle) == rising
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return {moved: axis.inverse(np.round((low + high) / 2, 12) + 0.0)}


def filled(arm: Arm, given: Mapping[str, Array]) -> dict[str, Array]:
    """All the true values, from those that were given and else from the history."""
    names = arm.model.parameters
    try:
        np.broadcast_shapes(*map(np.shape, given.values()))
    except ValueError:
        raise InputError("the true values do not broadcast against each other") from None
    truth = {name: given[name] for name in names if name in given}
    # A scenario that comes back has them all, and what followed from them.
    is_whole = len(truth) == len(names) and given.keys() - truth.keys() == set(arm.derived)
    derived = {} if is_whole else {k: v for k, v in given.items() if k not in names}
    moved = [moved_by(arm, name) for name in derived]
    for name in {name for name in moved if name in truth or moved.count(name) > 1}:
        raise InputError(f"the true values set {name} twice; give it, or a ratio or effect of it")
    truth |= {k: np.array(from_history(arm, k)) for k in names if k not in (*truth, *moved)}
    for name in sorted(derived, key=lambda name: not arm.model.ratio_term(name)):
        truth |= solved_for(arm, truth, name, derived[name])
    for name in (name for name in truth if not np.isfinite(truth[name]).all()):
        raise InputError(f"the true ratio of {name} must be above 0")
    return completed(arm, truth)
