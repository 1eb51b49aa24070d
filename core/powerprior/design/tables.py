"""A design's tables: its operating characteristics and its decision boundary."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.result_table import ResultTable
from powerprior.basics.scales import Scale
from powerprior.design.arm import Arm
from powerprior.design.evaluation import probabilities, simulation_of
from powerprior.design.exact.characteristics import IMPLAUSIBLE, borrowed, estimation, linked_effect
from powerprior.design.exact.outcomes import ArmOutcomes, batches, check_limits
from powerprior.design.exact.regions import region
from powerprior.design.running import run
from powerprior.design.scenarios import KnownValues, at_margin, columns_of
from powerprior.design.setup import Setup
from powerprior.design.simulation import share
from powerprior.errors import ImproperError, UnsupportedError
from powerprior.interfaces.study import study_names

Columns = dict[str, Array]
_COMPARED = {"none": 0.0, "full": 1.0}


def characteristics(
    design: Setup, truths: list[KnownValues], compare: bool, executor: Executor | None
) -> ResultTable:
    """One row for each scenario and kind of borrowing."""
    blocks, notes = {"planned": _columns(design, truths, executor)}, _notes(design)
    borrows = any(arm.prior.historical for arm in design.arms)
    for name, discount in _COMPARED.items() if compare and borrows else ():
        try:
            blocks[name] = _columns(design.given(discount), truths, executor)
        except ImproperError as error:
            notes.append(f"The rows at discount {discount:g} are left out: {error}.")
    sized = {"ess_method": _size_method(design)} if borrows else {}
    scenarios = columns_of(design.arms, truths)
    rows = [
        {name: values[at] for name, values in scenarios.items()}
        | {"borrowing": kind}
        | {name: None if np.isnan(values[at]) else values[at] for name, values in block.items()}
        | {"method": design.method}
        | sized
        for at in range(len(truths[0]))
        for kind, block in blocks.items()
    ]
    hidden = [
        name
        for name in rows[0]
        if name not in scenarios and (name.endswith(("_se", "_by_variance_ratio")) or "[" in name)
    ]
    hidden = [name for name in hidden if name != "power_se"] + ["method", "numerical_error"]
    hidden += ["ess_method"] * borrows
    if any(None in row.values() for row in rows):
        notes.append("A figure that is not shown is undefined, or beyond floating-point numbers.")
    title = f"Operating characteristics, by {design.method}"
    if design.method != "simulation":
        worst = max(block["numerical_error"].max() for block in blocks.values())
        notes.insert(0, f"Power is within {worst:.1e}, counting the outcomes left out.")
    return ResultTable.of("design", rows, title=title, notes=notes, hidden=hidden)


def _columns(design: Setup, truths: list[KnownValues], executor: Executor | None) -> Columns:
    if design.method == "simulation":
        return _simulated(design, truths, executor)
    power, errors, _ = probabilities(design, truths, executor)
    columns = {"power": power, "type_one_error": _type_one_errors(design, truths, executor)[0]}
    scale = design.success.criteria[0].scale
    effects = linked_effect(scale, [truth.first for truth in truths])
    groups = list(batches(design.arms, truths))
    tasks = [(sides, scale, effects[chosen]) for chosen, sides in groups]
    parts = run("estimating", _exact, tasks, executor)
    order = np.concatenate([chosen for chosen, _ in groups]).argsort()
    columns |= {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    return columns | {"numerical_error": errors}


def _type_one_errors(design: Setup, truths: list[KnownValues], executor: Executor | None) -> Array:
    """At each scenario's control value, with its error. NaN where the margin is out of range."""
    arm, nulls = design.arms[-1], at_margin(design.arms, design.success, truths[0])
    name = arm.model.parameter(design.success.criteria[0].parameter)
    (low, high), values = arm.support(name), nulls[-1].values[name]
    possible = np.flatnonzero((low <= values) & (values <= high))
    rows = np.column_stack(list(nulls[0].values.values()))[possible]
    _, distinct, places = np.unique(rows, return_index=True, return_inverse=True, axis=0)
    found = probabilities(design, [null.take(possible[distinct]) for null in nulls], executor)
    errors = np.full((2, len(values)), np.nan)
    errors[:, possible] = found[:2, places.ravel()]
    return errors


def _exact(sides: Sequence[ArmOutcomes], scale: Scale | None, effects: Array) -> Columns:
    columns, arms = estimation(sides, scale, effects), [side.arm for side in sides]
    for side in sides:
        if side.arm.prior.historical:
            columns |= _borrowed_columns(arms, side.arm, *borrowed(side))
    return columns


def _simulated(design: Setup, truths: list[KnownValues], executor: Executor | None) -> Columns:
    met, errors, covered, widths, *rest = simulation_of(design).each(truths, executor, full=True)
    columns = dict(zip(("power", "power_se"), share(met), strict=True))
    columns["type_one_error"], columns["type_one_error_se"] = _type_one_errors(
        design, truths, executor
    )
    figures = {"bias": errors, "mse": errors**2, "coverage": covered, "width": widths}
    for name, values in figures.items():
        columns[name] = values.mean(axis=1)
        columns[f"{name}_se"] = values.std(axis=1, ddof=1) / np.sqrt(design.simulations)
    for arm in design.arms:
        if count := len(arm.prior.historical):
            own, rest = np.array(rest[: count + 2]), rest[count + 2 :]
            columns |= _borrowed_columns(design.arms, arm, own[0].max(axis=1), *own.mean(axis=2))
    return columns


def _borrowed_columns(
    arms: Sequence[Arm], arm: Arm, largest: Array, mean: Array, by_ratio: Array, *discounts: Array
) -> Columns:
    columns = {"discount": np.mean(discounts, axis=0), "ess_mean": mean, "ess_max": largest}
    columns["ess_mean_by_variance_ratio"], names = by_ratio, study_names(arm.prior.historical)
    columns |= {f"discount[{name}]": each for name, each in zip(names, discounts, strict=True)}
    both = len(arms) == 2 and all(each.prior.historical for each in arms)
    return {f"{arm.name}_{name}" if both else name: values for name, values in columns.items()}


def _size_method(design: Setup) -> str:
    parameter = design.success.criteria[0].parameter
    methods = (arm.size_method(parameter) for arm in design.arms if arm.prior.historical)
    return " and ".join(dict.fromkeys(methods))


def _notes(design: Setup) -> list[str]:
    first, simulated = design.success.criteria[0], design.method == "simulation"
    model = design.arms[0].model
    is_ratio = (
        first.scale.is_ratio if first.scale else model.ratio_term(model.parameter(first.parameter))
    )
    subject = f"log({first.subject})" if is_ratio else first.subject
    notes = [f"Bias, MSE and the 95% interval's coverage and width are those of {subject}."]
    if simulated:
        notes.insert(0, f"Each row is {design.simulations} trials from seed {design.seed}.")
    if any(arm.prior.historical for arm in design.arms):
        over = "the trials" if simulated else f"the central {1 - 2 * IMPLAUSIBLE:.1%} of outcomes"
        notes += [
            "The discount is the expected posterior mean, averaged over the studies.",
            f"ESS is the {design.arms[0].model.size_unit} borrowed, by {_size_method(design)}; its "
            f"maximum is over {over}.",
        ]
    return notes


def boundary(design: Setup, truths: list[KnownValues]) -> ResultTable:
    """The ranges of the last arm's outcome that succeed, for each outcome of the control."""
    arms = design.arms
    if not all(arm.is_exact for arm in arms):
        raise UnsupportedError(
            f"a boundary needs a single outcome in each arm, and {arms[0].model.name!r} has none"
        )
    sides = [
        ArmOutcomes(arm, truth, truth.windows(arm)) for arm, truth in zip(arms, truths, strict=True)
    ]
    check_limits([ArmOutcomes(side.arm, side.truth, side.window[None]) for side in sides])
    outer, window = sides[0], sides[-1].window
    outcomes = np.zeros(1)
    if len(arms) == 2:
        outcomes = outer.outcomes if outer.arm.discrete else outer.lattice()[0]
    met = region(arms, design.success, outcomes, window).met
    names = [f"{arm.name}_{arm.model.outcome_fields[0]}" for arm in arms]

    def cell(arm: Arm, value: float) -> Any:
        return int(value) if arm.discrete else value

    rows = []
    for row, *ends in zip(*met, strict=True):
        given = {names[0]: cell(arms[0], outcomes[row])} if len(arms) == 2 else {}
        limits = zip(("from", "to"), ends, window, arms[-1].outcome_axis.ends, strict=True)
        rows.append(
            given
            | {
                f"{names[-1]}_{name}": None if end == edge != limit else cell(arms[-1], end)
                for name, end, edge, limit in limits
            }
        )
    examined = (
        f"{name.replace('_', ' ')} from {side.window[0]:.6g} to {side.window[1]:.6g}"
        for name, side in zip(names, sides, strict=True)
    )
    notes = [
        f"Examined: {' and '.join(examined)}.",
        "A range includes its ends. One with no end shown runs to the edge of what was examined.",
    ]
    return ResultTable.of("boundary", rows, title="Outcomes that succeed", notes=notes)
