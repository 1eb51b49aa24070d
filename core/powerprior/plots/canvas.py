"""The axes, styles and scales that all plots share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from powerprior.errors import InputError, UnsupportedError
from powerprior.plots.labels import keep_literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These differ in lightness, and no plot tells two things apart by colour alone.
BLUE, ORANGE, GREY, INK = "#14508c", "#d9730d", "#6e6e6e", "#1a1a1a"
PALE_BLUE, PALE_GREY = "#cfdff0", "#f0f0f0"

Style = dict[str, Any]
PRIOR: Style = {"color": ORANGE, "linestyle": (0, (5, 2)), "linewidth": 1.6}
LIKELIHOOD: Style = {"color": INK, "linestyle": (0, (1, 1.5)), "linewidth": 1.6, "zorder": 3}
POSTERIOR: Style = {"color": BLUE, "linestyle": "-", "linewidth": 2}
MARGIN: Style = {"color": INK, "linestyle": (0, (6, 2, 1, 2)), "linewidth": 1}

#: A discount below this is lost on a linear axis.
SMALL = 0.02


def size(rows: int = 0) -> tuple[float, float]:
    """A figure's width and height in inches, for a plot of curves or one with this many rows."""
    return (8.0, max(2.4, 1.5 + 0.29 * rows)) if rows else (7.0, 4.4)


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


def finish(ax: Axes, x: str, y: str = "", columns: int = 3) -> Axes:
    """Name the axes, and put the legend below them, where it hides nothing."""
    keep_literal(ax.set_xlabel(x), ax.set_ylabel(y))
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4.4,
            ncols=columns,
            frameon=False,
            fontsize="small",
            handlelength=2.8,
        )
        keep_literal(*legend.get_texts())
    return ax


def stretch_small_discounts(ax: Axes, smallest: float) -> str:
    """Make x a log axis of discounts that is linear from 0 to the decade of `smallest`."""
    decades = min(-math.floor(math.log10(smallest)), 300)
    step = math.ceil(decades / 8)
    ticks = [10.0**-power for power in range(0, decades + step, step)]
    ax.set_xscale("symlog", linthresh=ticks[-1], linscale=0.6 * step)
    ax.set_xticks([0, *ticks[::-1]], ["0", *(f"{tick:g}" for tick in ticks[::-1])])
    ax.set_xticks([], minor=True)
    return f" (log scale above {ticks[-1]:g})"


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
