"""The user's names for columns and labels, and ours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from powerprior.basics import fields
from powerprior.errors import InputError, unknown
from powerprior.interfaces.study import WEIGHT
from powerprior.tables.cells import code_of, key_of, text_of
from powerprior.tables.numerals import MARKS, is_number

#: The columns that say whose data a row holds.
KEYS = "study", "source", "arm"
SOURCES = "historical", "current"
ARMS = "control", "treatment"
#: What a column is called to say that it holds nothing for us.
UNUSED = "unused"
_OURS = *KEYS, "censored", "cnsr", "usubjid", WEIGHT


def _as_mapping(name: str, value: Any, example: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a mapping such as {example}, got {value!r}")
    return value


def _as_columns(name: str, value: Any) -> dict[str, str]:
    pairs = _as_mapping(name, value, "{'Responders': 'events'}").items()
    return {text_of(theirs): fields.as_label(f"{name}[{theirs!r}]", ours) for theirs, ours in pairs}


def _as_labels(name: str, value: Any) -> dict[str, dict[str, Any]]:
    example = "{'arm': {'Placebo': 'control'}}"
    return {
        text_of(column): {code_of(k): v for k, v in _as_mapping(name, labels, example).items()}
        for column, labels in _as_mapping(name, value, example).items()
    }


def _as_selection(name: str, value: Any) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for column, values in _as_mapping(name, value, "{'PARAMCD': 'OS'}").items():
        is_one = isinstance(values, str) or not isinstance(values, Iterable)
        column = next((c for c in chosen if key_of(c) == key_of(column)), text_of(column))
        chosen.setdefault(column, []).extend(map(text_of, [values] if is_one else values))
    return chosen


def _as_mark(name: str, value: Any) -> str:
    if value not in tuple(MARKS):
        raise InputError(f"must be '.' or ',', got {value!r}", field=name)
    return str(value)


@attrs.frozen
class Vocabulary:
    """What the user's columns, labels and numbers mean, and which rows are wanted."""

    columns: Mapping[str, str] = fields.checked(_as_columns, attrs.Factory(dict))
    labels: Mapping[str, Mapping[Any, Any]] = fields.checked(_as_labels, attrs.Factory(dict))
    where: Mapping[str, Sequence[str]] = fields.checked(_as_selection, attrs.Factory(dict))
    decimal: str | None = fields.checked(_as_mark, None)
    #: The columns that the installed models read.
    data_names: frozenset[str] = frozenset()

    def renamed(self, header: list[Any]) -> list[str]:
        """Our name for each column. One whose name the user gave to another is left without."""
        keys = list(map(key_of, header))
        ours = {key_of(k): name for k, name in self.columns.items() if key_of(k) in keys}
        taken = set(map(key_of, ours.values()))
        pairs = zip(keys, header, strict=True)
        return [ours.get(key, "" if key in taken else text_of(cell)) for key, cell in pairs]

    def check_columns(self, headers: Sequence[list[str]]) -> None:
        """Refuse a name that no table has. Each table need not have them all."""
        theirs = [name for header in headers for name in header if name]
        keys = set(map(key_of, theirs))
        ours = keys | {key_of(name) for header in headers for name in self.renamed(header)}
        ours |= {"censored"} if "cnsr" in ours else set()
        for names, known in (self.columns, keys), (self.labels, ours), (self.where, ours):
            for name in names:
                if key_of(name) not in known:
                    raise unknown("column", name, theirs)

    def header_score(self, row: list[Any]) -> tuple[int, int]:
        """How much a row looks like the header: its known names, then its names."""
        keys = {key for key in map(key_of, row) if any(map(str.isalnum, key))}
        words = {key for key in keys if any(map(str.isalpha, key)) and not is_number(key)}
        known = {*_OURS, *map(key_of, [*self.columns, *self.where])}
        if words == keys:  # a row of data can say "event", and its flags are Y and N
            known |= {name for name in self.data_names if len(name) > 1}
        return len(keys & known), len(words)

    def is_header(self, row: list[Any]) -> bool:
        known, names = self.header_score(row)
        return known > 1 or (names > 1 and "source" in map(key_of, self.renamed(row)))

    def find_header(self, head: list[list[Any]]) -> int:
        """Which of a file's first rows is the header. No row of data may hide above it."""
        scores = list(map(self.header_score, head))
        filled = [sum(cell is not None for cell in row) for row in head]
        if not any(filled):
            raise InputError("it is empty")
        top = scores.index(max(scores))
        if not scores[top][0]:
            top = next(
                k for k, n in enumerate(filled) if n >= max(max(filled) - 1, min(max(filled), 2))
            )
            if any(map(is_number, head[top])) or self.has_source(head[top]):
                raise InputError(f"row {top + 1} has data, and no row above it names the columns")
        first = next((row for row in head[top + 1 :] if any(row)), [])
        numbers = [list(map(is_number, row)) for row in [first, *head[:top]]]
        for above, row in enumerate(head[:top]):
            is_alike = any(numbers[0]) and numbers[above + 1] == numbers[0]
            if filled[above] >= filled[top] - 1 and (is_alike or self.has_source(row)):
                raise InputError(f"row {above + 1} has data, but the header is in row {top + 1}")
        return top

    def has_source(self, cells: Iterable[Any]) -> bool:
        """Whether one of these cells says historical or current, as a row of data does."""
        theirs = (name for name, ours in self.columns.items() if key_of(ours) == "source")
        labels = {*SOURCES, *self.meanings("source", *theirs)}
        return not labels.isdisjoint(map(code_of, cells))

    def meanings(self, *names: str) -> dict[str, Any]:
        """What the labels mean in the column that goes by `names`."""
        keys = set(map(key_of, names))
        found = (labels for column, labels in self.labels.items() if key_of(column) in keys)
        return {label: meaning for labels in found for label, meaning in labels.items()}
