"""Numbers as people write them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError
from powerprior.tables.cells import Cells, key_of, value_of

MARKS = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n"], False)
# Full-width forms, the minus sign and other spaces. NFKC would turn an exponent into digits.
_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_ASCII |= str.maketrans("\u2212\u00a0\u2009\u202f", "-   ")
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)"
        rf"(?:\d*|[1-9]\d{{0,2}}(?P<group>[{other} '\u2019])\d{{3}}(?:(?P=group)\d{{3}})*)"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}
_BLOCK = 4096
_SHAPES = bytes.maketrans(b"0123456789", b"1" * 10)


@attrs.frozen
class Notation:
    """A table's decimal mark, if known, and whether the other mark is known to group thousands."""

    mark: str | None
    groups: bool = False

    @classmethod
    def of(cls, columns: Sequence[Cells], usual: str | None) -> Notation:
        """What the first number that can be read in only one way shows."""
        if usual and not any(_holds(cells, _OTHER[usual]) for cells in columns):
            return cls(usual)
        marks = (next(iter(r)) for r in map(_readings, _marked(columns, *MARKS)) if len(r) == 1)
        mark = next(marks, None)
        if mark is None:
            return cls(None)
        grouped = _marked(columns, _OTHER[mark])
        return cls(mark, any(_readings(text).keys() == {mark} for text in grouped))

    def read(self, value: Any) -> Any:
        """One cell's number, or True or False for a word that says so."""
        if value is None:
            raise InputError("the value is missing")
        if isinstance(value, Decimal):
            return float(value)
        if not isinstance(value, str):
            return value if isinstance(value, int | float) else self.read(str(value))
        readings = _readings(value)
        if not readings:
            if key_of(value) in _FLAGS:
                return _FLAGS[key_of(value)]
            raise InputError(f"{value!r} is not a number")
        if len(set(readings.values())) == 2 and not (
            self.groups or str(self.mark) in value.translate(_ASCII)
        ):
            low, high = sorted(readings.values())
            raise InputError(
                f"{value!r} could be {low:g} or {high:g}; give the decimal mark with --decimal "
                "(decimal= in Python), or write the number without a thousands separator"
            )
        mark = self.mark or next(iter(readings))
        if mark not in readings:
            raise InputError(f"{value!r} is not a number in a table with a decimal {MARKS[mark]}")
        return readings[mark]

    def read_plain(self, cells: Cells) -> Array:
        """A column's numbers, with NaN around any cell that has to be read on its own."""
        if cells.dtype.kind in "fiu":
            return cells.astype(float)
        numbers = np.full(len(cells), np.nan)
        for start in range(0, len(cells), _BLOCK):
            with contextlib.suppress(ValueError, OverflowError), np.errstate(over="ignore"):
                numbers[start : start + _BLOCK] = self._read_block(cells[start : start + _BLOCK])
        return numbers

    def _read_block(self, cells: Cells) -> Array:
        if cells.dtype.kind != "S" and (kinds := set(map(type, cells))) != {str}:
            return cells.astype(float) if kinds <= {int, float} else np.array(np.nan)
        cells = cells.astype("S")
        grouped: Any = False
        if self.mark and self.groups and _holds(cells, group := _OTHER[self.mark]):
            # Few cells differ in more than their digits, so few have to be checked.
            for shape in set(_translated(cells, _SHAPES).tolist()):
                self.read(value_of(shape))
            grouped = np.strings.find(cells, group.encode()) >= 0
            cells = np.strings.replace(cells, group.encode(), b"")
        numbers = _translated(cells, _plain_bytes(self.mark)).astype(float)
        # A shape hides a leading zero, as in 0,125.
        return np.where(grouped & (np.abs(numbers) < 1000), np.nan, numbers)


@functools.cache
def _plain_bytes(mark: str | None) -> bytes:
    """A translation to what `float` reads, in which any other byte is one that no number has."""
    kept = {c: c for c in "\0\t\r +-0123456789eE"} | {'"': " ", str(mark): "."}
    return "".join(kept.get(chr(byte), "?") for byte in range(256)).encode()


def _translated(cells: Cells, table: bytes) -> Cells:
    return np.frombuffer(cells.tobytes().translate(table), cells.dtype)


def _readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that fits it."""
    if not text.isascii():
        text = text.translate(_ASCII)
    readings = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            readings[mark] = float(text.replace(match["group"] or " ", "").replace(mark, "."))
    return readings


def _holds(cells: Cells, mark: str) -> bool:
    if cells.dtype.kind == "S":
        return mark.encode() in cells.tobytes()
    return cells.dtype.kind == "O" and mark in "".join(c for c in cells if isinstance(c, str))


def _marked(columns: Sequence[Cells], *marks: str) -> Iterator[str]:
    """The text of each cell that has one of `marks`."""
    for cells in columns:
        if any(_holds(cells, mark) for mark in marks):
            for value in map(value_of, map(cells.item, range(len(cells)))):
                if isinstance(value, str) and any(mark in value for mark in marks):
                    yield value
