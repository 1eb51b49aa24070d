"""A design's operating characteristics, in tables that fit a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from powerprior.design import Design
from powerprior.design.simulation import share
from powerprior.reports.blocks import Block, Grid, Missing, Text, heading
from powerprior.reports.scenarios import Scenarios, Truths
from powerprior.result_table import Cell, ResultTable
from powerprior.text import number

_GROUPS = {
    "Power and type I error": ("power", "type_one_error"),
    "Estimation": ("bias", "mse", "coverage", "width"),
    "Effective sample size and discount": ("ess_mean", "ess_max", "discount"),
}
_LEVELS = {"planned": None, "none": 0, "full": 1}
_MOST_TRUTH_COLUMNS = 2


def characteristics(table: ResultTable) -> Iterator[Block]:
    """One grid for each group of figures. A simulated figure has its standard error beside it."""
    truths = table.columns[: table.columns.index("borrowing")]
    headings, labels = _labels(truths, table.rows)
    for caption, figures in _GROUPS.items():
        arms = "", "control_", "treatment_"
        names = [arm + name for arm in arms for name in figures if arm + name in table.columns]
        names = [name for name in names if name not in truths]
        rows = [
            [*label, str(row["borrowing"]), *(_figure(row, name) for name in names)]
            for label, row in zip(labels, table, strict=True)
        ]
        if names:
            every = [*headings, "Borrowing", *map(heading, names)]
            yield Grid(every, rows, len(headings) + 1, caption)
    undefined = [
        heading(name) for name in table.columns if name not in table.hidden and None in table[name]
    ]
    yield Text(" ".join(table.notes), "note")
    if undefined:
        yield Missing(
            f"{', '.join(undefined)} in some rows",
            "the figure does not exist there, as when a variance is infinite, an arm's size is "
            "unknown, or the margin leaves the parameter's range",
        )


def simulated_type_one(design: Design, scenarios: Scenarios, values: np.ndarray) -> Iterator[Block]:
    """Type I error at each of `values`, which a simulated table of characteristics lacks."""
    margin = design.success.criteria[0].margin
    truths = scenarios.at(values if len(design.arms) == 2 else margin, margin)
    columns = _flat(truths)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    headings, labels = _labels(list(columns), rows)
    levels, left = at_each_level(design), len(headings)
    for each in levels.values():
        for label, chance in zip(labels, each.power(**truths), strict=True):
            hits = np.arange(each.simulations) < round(chance * each.simulations)
            label.append(f"{number(chance)} ({share(hits)[1]:.2g})")
    caption = f"Type I error, from {design.simulations} trials at the margin (standard error)"
    yield Grid([*headings, *(f"Borrowing: {kind}" for kind in levels)], labels, left, caption)


def at_each_level(design: Design) -> dict[str, Design]:
    """The design as planned and, if it borrows, with none and with all of the history."""
    borrows = any(arm.prior.historical for arm in design.arms)
    return {
        kind: design if discount is None else design.given(discount)
        for kind, discount in _LEVELS.items()
        if borrows or discount is None
    }


def _flat(truths: Truths) -> dict[str, list[float]]:
    named = {
        f"{arm}_{name}" if len(truth) > 1 else arm: values
        for arm, truth in truths.items()
        for name, values in truth.items()
    }
    return dict(zip(named, np.array(np.broadcast_arrays(*named.values())).tolist(), strict=True))


def _labels(
    truths: Sequence[str], rows: Sequence[Mapping[str, Cell]]
) -> tuple[list[str], list[list[str]]]:
    """The headings and cells that say what is true in each row. Many values share one cell."""
    cells = [[f"{row[name]:.6g}" for name in truths] for row in rows]
    names = [name.replace("_", " ", 1) for name in truths]
    if len(truths) <= _MOST_TRUTH_COLUMNS:
        return [f"True {name}" for name in names], cells
    return ["True values"], [[", ".join(map("{}={}".format, names, row))] for row in cells]


def _figure(row: Mapping[str, Cell], name: str) -> str:
    value, error = row[name], row.get(f"{name}_se")
    if value is None:
        return "undefined"
    return number(float(value)) + ("" if error is None else f" ({error:.2g})")
