"""A report's sections, which hold results' blocks, pictures, and why anything is missing."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs

from powerprior import plots
from powerprior.basics.content import Block, Missing, Picture
from powerprior.errors import PowerPriorError

# Text stays text, and a fixed salt makes the same plot the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "powerprior"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


@attrs.frozen
class Section:
    title: str
    blocks: Sequence[Block]


@attrs.frozen(kw_only=True)
class Findings:
    """The part of a page that differs between an analysis and a design."""

    kind: str
    headline: Sequence[Block]
    sections: Sequence[Section]
    numerical_errors: Sequence[Block]


def attempt(item: str, make: Callable[..., Iterable[Block]], *arguments: Any) -> list[Block]:
    """The blocks that `make` gives. If it refuses, those so far and then the reason."""
    blocks: list[Block] = []
    try:
        for block in make(*arguments):
            blocks.append(block)
    except PowerPriorError as error:
        blocks.append(Missing(item, str(error).rstrip(".")))
    return blocks


def section(title: str, make: Callable[..., Iterable[Block]], *arguments: Any) -> Section:
    return Section(title, attempt(title, make, *arguments))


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
