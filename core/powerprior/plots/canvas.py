"""The axes, styles and scales that all plots share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from powerprior.errors import InputError, UnsupportedError
from powerprior.plots.labels import keep_literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These differ in lightness, and no plot tells two things apart by colour alone.
BLUE, ORANGE, GREY, INK = "#14508c", "#d9730d", "#6e6e6e", "#1a1a1a"
PALE_BLUE, PALE_GREY = "#cfdff0", "#f0f0f0"

Style = dict[str, Any]
PRIOR: Style = {"color": ORANGE, "linestyle": (0, (5, 2)), "linewidth": 1.6, "zorder": 2.5}
LIKELIHOOD: Style = {"color": INK, "linestyle": (0, (1, 1.5)), "linewidth": 1.6, "zorder": 3}
POSTERIOR: Style = {"color": BLUE, "linestyle": "-", "linewidth": 2}
MARGIN: Style = {"color": INK, "linestyle": (0, (6, 2, 1, 2)), "linewidth": 1}

#: A discount below this is lost on a linear axis.
SMALL = 0.02
#: Up to this many rows are tall enough for two lines. More are packed, so that 50 fit a page.
ROOMY = 25


def size(rows: int = 0) -> tuple[float, float]:
    """A figure size that suits a plot.

    Args:
        rows: The number of rows, as in a forest plot, or 0 for a plot of curves.

    Returns:
        The width and the height in inches.

    Examples:
        >>> pp.plots.size()
        (7.0, 4.4)
    """
    height = 1.5 + max(0.9, 0.29 * min(rows, ROOMY), 0.18 * rows)
    return (8.0, height) if rows else (7.0, 4.4)


def canvas(ax: Axes | None, rows: int = 0) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise UnsupportedError(
            "plots need matplotlib, which is in the extra 'plot'. In a clone of powerprior, run: "
            'pip install ".[plot]"'
        ) from error
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size(rows), layout="constrained").add_subplot()
    require("ax", ax, Axes, "one matplotlib Axes")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    return ax


def require(name: str, value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, got {type(value).__name__}")


def note(ax: Axes, text: str) -> None:
    """A line in the legend with nothing drawn."""
    ax.plot([], [], linestyle="none", label=text)


def finish(ax: Axes, x: str, y: str = "", title: str | None = None) -> Axes:
    """Name the axes, and put the legend below them, where it hides nothing."""
    keep_literal(ax.set_xlabel(x), ax.set_ylabel(y))
    if labels := ax.get_legend_handles_labels()[1]:
        spec, inches = ax.get_subplotspec(), ax.figure.bbox.width / ax.figure.dpi
        inches *= len(spec.colspan) / spec.get_geometry()[1] if spec else ax.get_position().width
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4.4,
            ncols=_legend_columns(labels, 16 * inches),
            columnspacing=1.4,
            frameon=False,
            fontsize="small",
            handlelength=2.6,
            title=title,
            title_fontsize="small",
        )
        keep_literal(*legend.get_texts())
    return ax


def _legend_columns(labels: list[str], room: float) -> int:
    """The most columns that fit in `room` characters."""
    widths = np.array([len(label) + 7 for label in labels])
    counts = range(1, len(labels) + 1)
    fits = [n for n in counts if sum(part.max() for part in np.array_split(widths, n)) <= room]
    return min(fits or [1], key=lambda count: math.ceil(len(labels) / count))


def stretch_small_discounts(ax: Axes, smallest: float) -> str:
    """Make x a log axis of discounts that is linear from 0 to the decade of `smallest`."""
    decades = min(-math.floor(math.log10(smallest)), 300)
    step = math.ceil(decades / 8)
    powers = range(math.ceil(decades / step) * step, 0, -step)
    ticks = [10.0**-power for power in powers]
    ax.set_xscale("symlog", linthresh=ticks[0], linscale=0.6 * step)
    ax.set_xticks([0, *ticks, 1], ["0", *(f"$10^{{-{power}}}$" for power in powers), "1"])
    ax.set_xticks([], minor=True)
    return " (log scale, linear next to 0)"


def ratio_scale(set_scale: Callable[[str], None], axis: Any, low: float, high: float) -> str:
    """Give ratios from `low` to `high` a log axis, if that differs enough from a linear one."""
    from matplotlib import ticker

    if not 0 < 5 * low < high:
        return ""
    set_scale("log")
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())
    return " (log scale)"
