"""Plots as images that a page can hold."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from powerprior.reports.blocks import Block, Picture, attempt

# Text stays text, and a fixed salt makes the same plot the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "powerprior"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def picture(caption: str, plot: str, subject: Any, rows: int, /, **keywords: Any) -> list[Block]:
    """The function of `powerprior.plots` with this name, drawn, or why it cannot be.

    `rows` is the number of rows in the plot, or 0 for curves.
    """

    def draw() -> Iterator[Block]:
        from powerprior import plots

        function = getattr(plots, plot)
        svg = _svg(plots.size(rows), lambda ax: function(subject, **keywords, ax=ax))
        yield Picture(f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", caption)

    return attempt(f"The {plot} plot", draw)


def _svg(size: tuple[float, float], draw: Callable[[Any], Any]) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    return buffer.getvalue()
