"""What a page is made of. Every field is plain text, which the template escapes."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from powerprior import plots
from powerprior.basics.result_table import ResultTable
from powerprior.basics.text import number
from powerprior.errors import PowerPriorError

_WORDS = {"estimate": "mean", "lower": "2.5%", "upper": "97.5%", "max": "maximum"}
_WORDS |= {"ess": "ESS", "mse": "MSE", "one": "I"}
# Text stays text, and a fixed salt makes the same plot the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "powerprior"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


@attrs.frozen
class Text:
    text: str
    #: "plain", "note", "verdict" or "caution". A caution is repeated at the top of the page.
    style: str = "plain"


@attrs.frozen
class Bullets:
    entries: Sequence[str]


@attrs.frozen
class Facts:
    pairs: Mapping[str, str]


@attrs.frozen
class TextTable:
    """A table whose first `left` columns hold text. A short row's last cell runs on."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    caption: str = ""


@attrs.frozen
class Picture:
    #: A data URL.
    address: str
    caption: str


@attrs.frozen
class Code:
    text: str
    language: str


@attrs.frozen
class Missing:
    """Stands where an item would be, and says why it is not there."""

    item: str
    reason: str


Block = Text | Bullets | Facts | TextTable | Picture | Code | Missing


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


def grid_of(table: ResultTable, left: int = 1) -> list[Block]:
    """A result as it prints, with its notes. A row that failed shows its reason."""
    names = [name for name in table.columns if name not in (*table.hidden, "reason")]
    names = [name for name in names if set(table[name]) - {None, ""}]
    rows = [
        [*(table.shown(name, row) for name in names[:left]), str(row["reason"])]
        if row.get("reason")
        else [table.shown(name, row) for name in names]
        for row in table
    ]
    # A boundary's columns are named after a model's outcome, which must stay as it is.
    headings = [heading(name) if left else name.replace("_", " ") for name in names]
    headings += ["Reason"] * (len(names) == left and "reason" in table.columns)
    notes = (
        [Text(" ".join(table.notes).replace("ess is the", "ESS is the"), "note")]
        if table.notes
        else []
    )
    return [TextTable(headings, rows, left, table.title), *notes]


def heading(column: str) -> str:
    text = " ".join(_WORDS.get(word, word) for word in column.split("_"))
    return text[0].upper() + text[1:]


def error_text(error: float) -> str:
    return f"{error:.0e}" if error else number(error)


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
