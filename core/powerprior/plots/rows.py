"""Plots with a row for each estimate: its name, its interval, and columns of figures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.plots.canvas import BLUE, INK, ORANGE, ROOMY, Style, canvas
from powerprior.plots.labels import fitted, keep_literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

MOST_ROWS = 200
FIGURES = "Mean (95% interval)"


@attrs.frozen
class Interval:
    """A mean and a 95% interval, or NaN. The median stands in for a mean that is not finite."""

    mean: float = math.nan
    lower: float = math.nan
    median: float = math.nan
    upper: float = math.nan

    @classmethod
    def of(cls, distribution: Distribution | None) -> Interval:
        return cls(distribution.figures.mean, *distribution.figures[2:]) if distribution else cls()

    @property
    def centre(self) -> float:
        return self.mean if math.isfinite(self.mean) else self.median

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def text(self, resolution: float = math.inf) -> str:
        """To two digits of the interval's half width, or of half of `resolution` if smaller."""
        if not self.width > 0:
            return f"{self.centre:.3g}"
        centre, lower, upper = (
            self._rounded(value, min(self.width, resolution))
            for value in (self.centre, self.lower, self.upper)
        )
        return f"{'' if math.isfinite(self.mean) else 'median '}{centre} ({lower}, {upper})"

    def _rounded(self, value: float, width: float) -> str:
        if abs(value) > 1e300:
            return f"{math.copysign(math.inf, value)}"
        if 0 < 3 * self.lower < self.upper < 0.002:
            return f"{value:.2g}"
        if 1e-4 < width < 1e6 and abs(value) < 1e15:
            decimals = max(0, 1 - math.floor(math.log10(width / 2)))
            if self.lower >= 0 and 0 < value < 0.5 * 10**-decimals:  # it must not pass for 0
                return f"<{10**-decimals:.{decimals}f}"
            return f"{value:z.{decimals}f}"
        leading = math.log10(abs(value) / width) if 0 < abs(value) / width < math.inf else 0
        return f"{value:.{min(15, max(2, 3 + math.floor(leading)))}g}"

    __str__ = text


def column(intervals: Sequence[Interval]) -> list[str]:
    """The intervals as text, with the same decimals where their widths allow."""
    widths = [each.width for each in intervals if each.width > 0]
    return [
        each.text(min((w for w in widths if w > each.width / 10), default=math.inf))
        for each in intervals
    ]


def marker(shape: str, colour: str = BLUE, *, hollow: bool = False) -> Style:
    face = "white" if hollow else colour
    return {"marker": shape, "color": colour, "markerfacecolor": face, "markersize": 5.5}


SQUARE, CIRCLE, DIAMOND = marker("s", INK), marker("o"), marker("D")
HOLLOW = marker("o", ORANGE, hollow=True)


def row_canvas(ax: Axes | None, names: Sequence[str], heading: str) -> Axes:
    """Axes with these rows from the top down, at y = 0, 1, 2 and so on."""
    ax = canvas(ax, len(names))
    ax.set_yticks(range(len(names)), fitted(names, len(names) <= ROOMY), linespacing=0.95)
    keep_literal(*ax.get_yticklabels())
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6)
    ax.spines["left"].set_visible(False)
    _cell(ax, heading, -1, 0, -6)
    return ax


def check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"a plot has room for {MOST_ROWS} rows, and this one needs {count}")


def limits(intervals: Sequence[Interval], marks: Sequence[float] = ()) -> tuple[float, float]:
    """A range that holds the marks and the intervals, bar those far wider than most of them."""
    finite = [each for each in intervals if math.isfinite(each.width)]
    widest = 10 * np.median([each.width for each in finite] or [0])
    ends = [end for each in finite if each.width <= widest for end in (each.lower, each.upper)]
    points = [
        point
        for point in (*ends, *marks, *(each.centre for each in intervals))
        if math.isfinite(point)
    ] or [0.0, 1.0]
    return min(points), max(points)


def set_range(ax: Axes, low: float, high: float) -> None:
    """Show x from `low` to `high`, with a little room on the axis' own scale."""
    transform = ax.xaxis.get_transform()
    first, last = transform.transform(np.array([low, high]))
    pad = 0.04 * (last - first or abs(last) or 1)
    ax.set_xlim(*transform.inverted().transform(np.array([first - pad, last + pad])))


def draw_intervals(
    ax: Axes, rows: Sequence[tuple[float, Interval]], label: str, style: Style
) -> None:
    """Draw each interval at its height. An arrowhead shows where one runs past the axis."""
    rows = [(y, each) for y, each in rows if not math.isnan(each.lower)]
    if not rows:
        return
    y, means, lower, upper = np.array([(y, e.centre, e.lower, e.upper) for y, e in rows]).T
    (left, right), colour = ax.get_xlim(), style["color"]
    ax.hlines(y, lower.clip(left, right), upper.clip(left, right), color=colour, linewidth=1.3)
    ax.plot(means, y, linestyle="none", label=label, zorder=3, **style)
    for beyond, edge, shape in ((lower < left, left, "<"), (upper > right, right, ">")):
        if beyond.any():
            edges = np.full(beyond.sum(), edge)
            ax.plot(edges, y[beyond], shape, color=colour, markersize=4, clip_on=False)


def draw_columns(ax: Axes, columns: dict[str, list[str]]) -> None:
    """Columns of text to the right of the axes, each under its heading."""
    from matplotlib.textpath import text_to_path

    offset = 10.0
    for heading, texts in columns.items():
        cells = [_cell(ax, text, y, 1, offset) for y, text in enumerate([heading, *texts], -1)]
        longest = max((line for cell in cells for line in cell.get_text().split("\n")), key=len)
        font = cells[0].get_fontproperties()
        offset += 10 + text_to_path.get_text_width_height_descent(longest, font, False)[0]


def _cell(ax: Axes, text: str, row: int, side: int, offset: float) -> Annotation:
    """Text beside the left (0) or right (1) side of the axes. Row -1 holds the headings."""
    heading = row < 0
    cell = ax.annotate(
        text,
        (side, 1 if heading else row),
        (offset, 3 * heading),
        xycoords=("axes fraction", "axes fraction" if heading else "data"),
        textcoords="offset points",
        horizontalalignment="left" if side else "right",
        verticalalignment="bottom" if heading else "center_baseline",
        fontsize="small",
        fontweight="bold" if heading else "regular",
        annotation_clip=False,
    )
    keep_literal(cell)
    return cell
