"""A result's content as blocks of plain text, and the renderers for a terminal and for HTML."""

from __future__ import annotations

import html
import itertools
import operator
import textwrap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import attrs


@attrs.frozen
class Text:
    text: str
    #: "plain", "note", "verdict" or "caution". A report repeats a caution at its top.
    style: str = "plain"

    @classmethod
    def flagged(cls, text: object, is_caution: bool) -> Text:
        return cls(str(text), "caution" if is_caution else "plain")


@attrs.frozen
class Heading:
    text: str


@attrs.frozen
class Bullets:
    entries: Sequence[str]


@attrs.frozen
class Facts:
    pairs: Mapping[str, str]


@attrs.frozen
class TextTable:
    """Cells of text. A short row's last cell runs on."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: The columns that hold words and not numbers, or how many of the first do.
    left: int | Container[int] = 1
    caption: str = ""
    #: Headings for a page, which has room for longer ones.
    full_headings: Sequence[str] = ()

    def is_left(self, column: int) -> bool:
        return column < self.left if isinstance(self.left, int) else column in self.left


@attrs.frozen
class Picture:
    #: A data URL.
    address: str
    caption: str


@attrs.frozen
class Code:
    text: str
    language: str = "text"


@attrs.frozen
class Missing:
    """Stands where an item would be, and says why it is not there."""

    item: str
    reason: str


@attrs.frozen
class Detail:
    """What a page shows and a terminal leaves out."""

    block: Block


Block = Text | Heading | Bullets | Facts | TextTable | Picture | Code | Missing | Detail


class Printable:
    """A result that shows itself. It defines `blocks` or, if it is one sentence, `__str__`."""

    def blocks(self) -> Iterable[Block]:
        """The content, for a terminal, a notebook or a report."""
        text = str(self)
        return [Code(text) if "\n" in text else Text(text)]

    def __str__(self) -> str:
        return as_text(self.blocks())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def about(subject: str, blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks, with what they are about in front of each finding."""
    for block in blocks:
        if isinstance(block, Text) and block.style != "note":
            block = Text(f"{subject}. {block.text}", block.style)
        yield block


def as_text(blocks: Iterable[Block]) -> str:
    """A blank line parts the blocks, but not sentences that follow each other."""
    shown = (block for block in blocks if not isinstance(block, Detail | Picture))
    groups = itertools.groupby(shown, lambda block: isinstance(block, Text | Missing))
    return "\n\n".join(("\n" if tight else "\n\n").join(map(_text, each)) for tight, each in groups)


def _text(block: Block) -> str:
    match block:
        case Text(text, "note"):
            return textwrap.fill(text, 100, subsequent_indent="  ")
        case Heading(text):
            return f"{text}\n{'=' * len(text)}"
        case Missing(item, reason):
            return f"{item}: {reason}."
        case Bullets(entries):
            return "\n".join(f"- {entry}" for entry in entries)
        case Facts(pairs):
            width = max(map(len, pairs))
            return "\n".join(f"{name:{width}}  {value}".rstrip() for name, value in pairs.items())
        case TextTable(caption=caption):
            return "\n\n".join(filter(None, [caption, _aligned(block)]))
    assert isinstance(block, Text | Code)
    return block.text


def _aligned(table: TextTable) -> str:
    rows, count = [table.headings, *table.rows], len(table.headings)
    held = (row if len(row) == count else row[:-1] for row in rows)
    widths = [max(map(len, column)) for column in itertools.zip_longest(*held, fillvalue="")]
    pads = [str.ljust if table.is_left(i) else str.rjust for i in range(count)]
    lines = (
        map(operator.call, pads if len(r) == count else [str.ljust] * count, r, widths)
        for r in rows
    )
    return "\n".join(["  ".join(line).rstrip() for line in lines])


def as_html(blocks: Iterable[Block]) -> str:
    """A fragment in which all text is escaped. Its classes are those of the reports' style."""
    return "\n".join(map(_html, blocks))


def _tag(name: str, text: str = "", inner: str = "", **attributes: object) -> str:
    pairs = ((k.strip("_").replace("_", "-"), str(v)) for k, v in attributes.items() if v)
    opening = "".join(f' {key}="{html.escape(value)}"' for key, value in pairs)
    return f"<{name}{opening}>{inner}{html.escape(text)}" + f"</{name}>" * (name != "img")


def _html(block: Block) -> str:
    match block:
        case Detail(inner):
            return _html(inner)
        case Text(text, style):
            return _tag("p", text, class_=style)
        case Heading(text):
            return _tag("h3", text)
        case Missing(item, reason):
            return _tag("p", f" {reason}.", _tag("strong", f"Not given. {item}:"), class_="missing")
        case Bullets(entries):
            return _tag("ul", inner="".join(_tag("li", entry) for entry in entries))
        case Facts(pairs):
            items = (_tag("div", inner=_tag("dt", k) + _tag("dd", v)) for k, v in pairs.items())
            return _tag("dl", inner="".join(items))
        case Code(text, language):
            size = "short" * (text.count("\n") < 35)
            return _tag("pre", inner=_tag("code", text, class_=language), class_=size)
        case Picture(address, caption):
            image = _tag("img", src=address, alt=caption)
            return _tag("figure", inner=image + _tag("figcaption", caption))
    return _html_table(block)


def _html_table(table: TextTable) -> str:
    headings = table.full_headings or table.headings
    count, sides = (
        len(headings),
        ["" if table.is_left(i) else "number" for i in range(len(headings))],
    )

    def cell(row: Sequence[str], i: int) -> str:
        if i + 1 == len(row) < count:
            return _tag("td", row[i], colspan=count - i, class_="long")
        kind = "long" if len(row[i]) > 24 else sides[i]
        return _tag("td", row[i], data_label=headings[i], class_=kind)

    head = "".join(_tag("th", headings[i], scope="col", class_=sides[i]) for i in range(count))
    rows = ("".join(cell(row, i) for i in range(len(row))) for row in table.rows)
    body = "\n".join(_tag("tr", inner=row) for row in rows)
    parts = _tag("thead", inner=_tag("tr", inner=head)) + _tag("tbody", inner=body)
    caption = _tag("p", table.caption, class_="caption") if table.caption else ""
    kinds = (
        "table"
        + " short" * (len(table.rows) < 17)
        + " wide" * (count > 9)
        + " stacks" * (count > 3)
    )
    whole = caption + _tag("table", inner=parts, style=f"--columns: {count}")
    return _tag("div", inner=whole, class_=kinds, tabindex="0")
