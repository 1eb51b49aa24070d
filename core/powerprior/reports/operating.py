"""A design's operating characteristics, in tables that fit a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from powerprior.basics.content import Block, Missing, Text, TextTable
from powerprior.basics.result_table import Cell, ResultTable, heading
from powerprior.basics.text import number
from powerprior.design import Design

_GROUPS = {
    "Power and type I error": ("power", "type_one_error"),
    "Estimation": ("bias", "mse", "coverage", "width"),
    "Effective sample size and discount": ("ess_mean", "ess_max", "discount"),
}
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
        if names:
            every = [*headings, "Borrowing", *map(heading, names)]
            yield TextTable(every, rows, len(headings) + 1, caption)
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


def legend(design: Design) -> Text:
    """What the tables' words mean. A row's type I error is not at the row's own true values."""
    claim, *others = design.success.criteria
    moved = "the truth is moved"
    if claim.scale:
        moved = "the control arm stays as in the row and the treatment arm is moved"
    text = (
        "Power is the probability of success at a row's true values, whether or not the claim "
        f"holds there. For type I error {moved} to the margin, where {claim.subject} is "
        f"{claim.margin:.12g}."
    )
    text += " The margins of the rule's other criteria are not examined." * bool(others)
    if any(arm.prior.historical for arm in design.arms):
        text += " Borrowing “none” and “full” fix every discount at 0 and at 1."
    return Text(text + " Standard errors are in brackets." * (design.method == "simulation"))


def inflation(design: Design, errors: Sequence[tuple[float, float]]) -> Iterator[Block]:
    """A caution, if a type I error is more than two standard errors above the nominal level."""
    nominal = 1 - design.success.criteria[0].probability
    if above := [chance for chance, error in errors if chance - 2 * error > nominal * (1 + 1e-4)]:
        yield Text(
            f"Type I error reaches {number(max(above))} in the tabulated scenarios, which is above "
            f"{nominal:.10g}, one minus the rule's threshold.",
            "caution",
        )


def _labels(
    truths: Sequence[str], rows: Sequence[Mapping[str, Cell]]
) -> tuple[list[str], list[list[str]], list[Block]]:
    """Headings and cells for what is true in each row. Many values get a number, and a key."""
    values = [[float(f"{row[name]:.13g}") for name in truths] for row in rows]
    gap = np.diff(np.unique(values)).min(initial=np.inf)  # values at a large offset must differ
    cells = [
        [f"{float(number(v, min(gap / 10, abs(v) / 1e4))):.15g}" for v in row] for row in values
    ]
    names = [name.replace("_", " ", 1) for name in truths]
    if len(truths) <= _MOST_TRUTH_COLUMNS:
        return [f"True {name}" for name in names], cells, []
    texts = [", ".join(map("{}={}".format, names, row)) for row in cells]
    numbers = {text: str(place) for place, text in enumerate(dict.fromkeys(texts), 1)}
    key = TextTable(["Scenario", "True values"], [[n, text] for text, n in numbers.items()], 2)
    return ["Scenario"], [[numbers[text]] for text in texts], [key]


def _figure(row: Mapping[str, Cell], name: str) -> str:
    value, error = row[name], row.get(f"{name}_se")
    if value is None:
        return "undefined"
    return number(float(value)) + ("" if error is None else f" ({error:.2g})")
