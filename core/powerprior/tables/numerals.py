"""Which decimal mark a table uses. `float` reads the numbers; a guess could be 1000 times off."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError
from powerprior.tables.cells import key_of

MARKS = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n"], False)
# Full-width forms, the minus sign and other spaces. NFKC would turn an exponent into digits.
_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_ASCII |= str.maketrans("\u2212\u00a0\u2009\u202f\u2019", "-   '")
_NUMBER = {
    mark: rf"[+-]?(?=[{mark}]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}})+|[0-9]*+)"
    rf"(?:[{mark}][0-9]*+)?+(?:[eE][+-]?[0-9]+)?+"
    for mark, other in _OTHER.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", f"{other} '") for mark, other in _OTHER.items()}


def _first_only(mark: str, holding: str, text: str) -> float:
    """Where the first line is that has one of `holding`, and is a number under `mark` alone."""
    pattern = rf"^(?=.*[{holding}])(?!{_NUMBER[_OTHER[mark]]}$){_NUMBER[mark]}$"
    found = any(map(text.__contains__, holding)) and re.search(pattern, text, re.MULTILINE)
    return found.start() if found else np.inf


def is_number(value: Any) -> bool:
    return any(re.fullmatch(pattern, str(value)) for pattern in _NUMBER.values())


def lines_of(cells: Sequence[str]) -> str:
    """A column's text, with a line for each cell."""
    text = "\n".join(cells)
    if " " in text or "\t" in text or not text.isascii():
        text = "\n".join(map(str.strip, cells))
    return text if text.isascii() else text.translate(_ASCII)


@attrs.frozen
class Notation:
    """A table's decimal mark, if known, and whether the other mark is known to group thousands."""

    mark: str | None
    groups: bool = False

    @classmethod
    def of(cls, text: str, usual: str | None) -> Notation:
        """What the first number in `text` that can be read in only one way shows."""
        if usual and _OTHER[usual] not in text:
            return cls(usual)
        # The start nearly always shows it, and spares a long search for the other mark.
        for part in text[: text.find("\n", 10_000) + 1], text:
            place, mark = min((_first_only(mark, ".,", part), mark) for mark in MARKS)
            if place < np.inf:
                return cls(mark, _first_only(mark, _OTHER[mark], text) < np.inf)
        return cls(None)

    def read(self, value: Any) -> Any:
        """One cell's number, or True or False for a word that says so."""
        if value is None:
            raise InputError("the value is missing")
        if isinstance(value, int | float | Decimal):
            return float(value) if isinstance(value, Decimal) else value
        value, text = str(value), lines_of([str(value)])
        readings = {
            m: float(text.translate(_PLAIN[m])) for m in MARKS if re.fullmatch(_NUMBER[m], text)
        }
        if not readings:
            if key_of(value) in _FLAGS:
                return _FLAGS[key_of(value)]
            raise InputError(f"{value!r} is not a number")
        if len(set(readings.values())) == 2 and not (self.groups or str(self.mark) in text):
            low, high = sorted(readings.values())
            raise InputError(
                f"{value!r} could be {low:g} or {high:g}; give the decimal mark with --decimal "
                "(decimal= in Python), or write the number without a thousands separator"
            )
        mark = self.mark or next(iter(readings))
        if mark not in readings:
            raise InputError(f"{value!r} is not a number in a table with a decimal {MARKS[mark]}")
        return readings[mark]

    def read_lines(self, text: str, count: int) -> Array | None:
        """A whole column at once, or None if some cell has to be read on its own."""
        mark = self.mark or "."
        doubtful = "" if self.groups else _OTHER[mark] if self.mark else ".,"
        if any(map(text.__contains__, doubtful)):
            return None
        if not re.fullmatch(rf"(?:{_NUMBER[mark]}\n)*+", text + "\n"):
            return None
        cells = text.translate(_PLAIN[mark]).split("\n")
        return np.array(cells, float) if len(cells) == count else None
