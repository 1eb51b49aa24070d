"""Text in a plot: shown as it was typed, in a font that has its letters."""

from __future__ import annotations

import functools
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from powerprior.interfaces.likelihood import Model

if TYPE_CHECKING:
    from matplotlib.text import Text

#: Joins the parts of a name, such as a model and a discount.
SEPARATOR = " | "
_LINE = 34  # characters in a line of a name


def keep_literal(*texts: Text) -> None:
    """Turn off mathtext and TeX, and add fonts for the letters that the chosen one lacks."""
    for text in texts:
        lines = [_printable(line) for line in text.get_text().split("\n")]
        text.set(text="\n".join(lines), parse_math=False, usetex=False)
        letters = dict.fromkeys(letter for line in lines for letter in line if not letter.isascii())
        families = [*text.get_fontfamily(), *filter(None, map(_family_with, letters))]
        text.set_fontfamily(list(dict.fromkeys(families)))


def fitted(names: Sequence[str], two_lines: bool = False) -> list[str]:
    """Names cut to fit. If that would make two alike, all get their row's number."""
    short = [_shortened(_printable(name), two_lines) for name in names]
    alike = len(set(short)) < len(set(names))
    return [f"{row}. {name}" if alike else name for row, name in enumerate(short, 1)]


def parameter_label(model: Model, parameter: str | None) -> str:
    """The same for an axis. A name that the user gave keeps its case."""
    name = model.parameter_name(parameter)
    return name if name in model.parameters else name[:1].upper() + name[1:]


def _printable(text: str) -> str:
    hidden = "Cc", "Cs", "Zl", "Zp"
    return "".join(" " if unicodedata.category(letter) in hidden else letter for letter in text)


def _shortened(name: str, two_lines: bool) -> str:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in name)
    width = _LINE * len(name) // max(len(name) + wide, 1)
    if len(name) <= width:
        return name
    if SEPARATOR in name:
        width = width if two_lines else 2 * width // 3
        parts = (p if len(p) <= width else p[: width - 1] + "…" for p in name.split(SEPARATOR, 1))
        return (" |\n" if two_lines else SEPARATOR).join(parts)
    # The end of a name, a year or an arm, is often what tells it from the next.
    if not two_lines:
        return f"{name[: width // 2]}…{name[1 - width // 2 :]}"
    lines = textwrap.wrap(name, width)
    return "\n".join(lines if len(lines) <= 2 else [lines[0], "…" + name[1 - width :]])


@functools.cache
def _family_with(letter: str) -> str | None:
    return next((name for name, path in _fonts() if ord(letter) in _letters(path)), None)


@functools.cache
def _fonts() -> list[tuple[str, str]]:
    """The regular fonts: matplotlib's default first, and its font of placeholders last."""
    from matplotlib.font_manager import FontEntry, fontManager

    plain = FontEntry()
    regular = {
        font.name: font.fname
        for font in fontManager.ttflist
        if (font.style, font.weight, font.stretch) == (plain.style, 400, plain.stretch)
        and "Emoji" not in font.name  # colour bitmaps cannot be drawn
    }

    def rank(name: str) -> tuple[bool, bool, bool, str]:
        return "Last Resort" in name, name != "DejaVu Sans", "Sans" not in name, name

    return [(name, regular[name]) for name in sorted(regular, key=rank)]


@functools.cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(path).get_charmap())
