"""A design's operating characteristics, in tables that fit a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from powerprior.design import Design
from powerprior.design.simulation import share
from powerprior.reports.blocks import Block, Grid, Missing, Text, heading
from powerprior.reports.scenarios import Truths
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
    headings, labels, key = _labels(truths, table.rows)
    yield from key
    for caption, figures in _GROUPS.items():
        arms = "", "control_", "treatment_"
        names = [arm + name for arm in arms for name in figures if arm + name in table.columns]
        names = [name for name in names if name not in truths]
        rows = [
            [*label, str(row["borrowing"]), *(_figure(row, name) for name in names)]
            for label, row in zip(labels, table, strict=True)
        ]
        caption = "Power" if names == ["power"] else caption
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


def simulated_type_one(design: Design, truths: Truths) -> Iterator[Block]:
    """Type I error, which a simulated table lacks. `truths` are at the margin."""
    columns = _flat(truths)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    headings, labels, key = _labels(list(columns), rows)
    yield from key
    levels, left = at_each_level(design), len(headings)
    trials, beyond_chance = np.arange(design.simulations), []
    for kind, each in levels.items():
        for label, chance in zip(labels, each.power(**truths), strict=True):
            error = share(trials < round(chance * len(trials)))[1]
            label.append(f"{number(chance)} ({error:.2g})")
            if kind == "planned" and chance - 2 * error > _nominal(design):
                beyond_chance.append(chance)
    caption = f"Type I error, from {design.simulations} trials at the margin (standard error)"
    yield Grid([*headings, *(f"Borrowing: {kind}" for kind in levels)], labels, left, caption)
    yield from inflation(design, beyond_chance)


def inflation(design: Design, errors: Sequence[float]) -> Iterator[Block]:
    """A caution, if any of these type I errors is above the rule's nominal level."""
    worst, nominal = max(errors, default=0), _nominal(design)
    if worst > nominal * (1 + 1e-4):
        yield Text(
            f"Type I error reaches {number(worst)} in the tabulated scenarios, which is above "
            f"{nominal:.10g}, one minus the rule's threshold.",
            "caution",
        )


def _nominal(design: Design) -> float:
    return 1 - design.success.criteria[0].probability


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
) -> tuple[list[str], list[list[str]], list[Block]]:
    """Headings and cells for what is true in each row. Many values get a number, and a key."""
    cells = [[f"{row[name]:.6g}" for name in truths] for row in rows]
    names = [name.replace("_", " ", 1) for name in truths]
    if len(truths) <= _MOST_TRUTH_COLUMNS:
        return [f"True {name}" for name in names], cells, []
    texts = [", ".join(map("{}={}".format, names, row)) for row in cells]
    numbers = {text: str(place) for place, text in enumerate(dict.fromkeys(texts), 1)}
    key = Grid(["Scenario", "True values"], [[n, text] for text, n in numbers.items()], 2)
    return ["Scenario"], [[numbers[text]] for text in texts], [key]


def _figure(row: Mapping[str, Cell], name: str) -> str:
    value, error = row[name], row.get(f"{name}_se")
    if value is None:
        return "undefined"
    return number(float(value)) + ("" if error is None else f" ({error:.2g})")
