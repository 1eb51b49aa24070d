"""Plots as images that a page can hold."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from powerprior import plots
from powerprior.reports.blocks import Block, Picture, attempt

# Text stays text, and a fixed salt makes the same plot the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "powerprior"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def picture(
    caption: str, plot: Callable[..., Any], subject: Any, rows: int = 0, /, **keywords: Any
) -> list[Block]:
    """The plot, or why it cannot be drawn. `rows` is its number of rows, or 0 for curves."""

    def draw() -> Iterator[Block]:
        svg = _svg(plots.size(rows), lambda ax: plot(subject, **keywords, ax=ax))
        yield Picture(f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", caption)

    return attempt(f"The {plot.__name__} plot", draw)


def _svg(size: tuple[float, float], draw: Callable[[Any], Any]) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    return buffer.getvalue()
