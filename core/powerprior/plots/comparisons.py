"""Analyses of one question, side by side."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from powerprior.comparing.rows import CLOSE
from powerprior.comparing.table import Comparison
from powerprior.plots import rows
from powerprior.plots.canvas import MARGIN, ORANGE, PALE_GREY, finish, note, ratio_scale, require
from powerprior.plots.labels import SEPARATOR
from powerprior.plots.rows import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = {
    None: ("Posterior", rows.CIRCLE),
    True: ("Rule met", rows.CIRCLE),
    False: ("Rule not met", rows.marker("s", ORANGE, hollow=True)),
}
_UNFAIR, _CLOSE = "†", "‡"


def comparison(table: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each row's posterior mean and 95% interval, with its verdict.

    A row that failed keeps its place, and one whose conversion is not fair is marked.

    Args:
        table: The result of `sensitivity`, `compare` or `leave_one_out`, with at most 200 rows.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: `table` is another kind of table, or has too many rows.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> ax = pp.plots.comparison(pp.compare([fit.given(0), fit.given(1)]))
    """
    require("table", table, Comparison, "the result of sensitivity, compare or leave_one_out")
    rows.check_rows(len(table))
    entries: list[dict[str, Any]] = list(table)
    choices = table.columns[: table.columns.index("estimate")]
    choices = tuple(name for name in choices if len(set(table[name])) > 1) or choices
    names = [SEPARATOR.join(str(row[name]) for name in choices) for row in entries]
    intervals = [_interval(row) for row in entries]
    subject, margins = _subject_and_margins(table)
    low, high = rows.limits(intervals, margins)

    ax = rows.row_canvas(ax, names, SEPARATOR.join(choices).replace("_", " ").capitalize())
    scale = ratio_scale(ax.set_xscale, ax.xaxis, low, high) if " / " in subject else ""
    rows.set_range(ax, low, high)
    if len(choices) > 1:
        groups = itertools.groupby(range(len(table)), lambda y: entries[y][choices[0]])
        for first, *rest in [list(group) for _, group in groups][1::2]:
            ax.axhspan(first - 0.5, first + len(rest) + 0.5, color=PALE_GREY, lw=0, zorder=0)
    for verdict, (label, look) in _KINDS.items():
        placed = [(y, intervals[y]) for y, row in enumerate(entries) if row["verdict"] == verdict]
        rows.draw_intervals(ax, placed, label, look)
    for margin in margins:
        ax.axvline(margin, label=f"Margin {margin:.12g}", zorder=1, **MARGIN)

    columns = {rows.FIGURES: list(map(_figures, entries, rows.column(intervals)))}
    if table.success:
        columns["P(claim)"] = [
            "" if row["reason"] else table.shown("probability", row) + _CLOSE * _is_close(row)
            for row in entries
        ]
    rows.draw_columns(ax, columns)
    if False in table["fair"]:
        note(ax, f"{_UNFAIR} the conversion is not fair for these data")
    if any(map(_is_close, entries)):
        note(ax, f"{_CLOSE} {CLOSE}")
    return finish(ax, subject + scale)


def _subject_and_margins(table: Comparison) -> tuple[str, list[float]]:
    """What the rows estimate, and the margins of the criteria that are about that quantity."""
    subject = table.subject
    criteria = table.success.criteria if table.success else ()
    unnamed = criteria and criteria[0].scale is None and criteria[0].parameter is None
    about = "theta" if unnamed else subject
    return subject, sorted({each.margin for each in criteria if each.subject == about})


def _interval(row: Mapping[str, Any]) -> Interval:
    cells = (row[name] for name in ("estimate", "lower", "median", "upper"))
    return Interval(*(math.nan if cell is None else cell for cell in cells))


def _figures(row: Mapping[str, Any], text: str) -> str:
    return "not computed" if row["reason"] else text + _UNFAIR * (row["fair"] is False)


def _is_close(row: Mapping[str, Any]) -> bool:
    return CLOSE in (row["caution"] or "")
