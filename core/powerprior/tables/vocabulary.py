"""The user's names for columns and labels, and ours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from powerprior.basics import fields
from powerprior.errors import InputError
from powerprior.tables.cells import key_of, text_of

#: The columns that say whose data a row holds.
KEYS = "study", "source", "arm"
SOURCES = "historical", "current"
ARMS = "control", "treatment"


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
        text_of(column): {key_of(k): v for k, v in _as_mapping(name, labels, example).items()}
        for column, labels in _as_mapping(name, value, example).items()
    }


@attrs.frozen
class Vocabulary:
    """What the user's column names mean, and what the labels in each column mean."""

    columns: Mapping[str, str] = fields.checked(_as_columns, attrs.Factory(dict))
    labels: Mapping[str, Mapping[Any, Any]] = fields.checked(_as_labels, attrs.Factory(dict))

    def renamed(self, header: list[Any]) -> list[str]:
        """Our name for each column. One whose name the user gave to another is left without."""
        ours = {key_of(theirs): name for theirs, name in self.columns.items()}
        taken = set(map(key_of, ours.values()))
        return [ours.get(key_of(c), "" if key_of(c) in taken else text_of(c)) for c in header]

    def header_score(self, row: list[Any]) -> tuple[int, int]:
        """How much a row looks like the header: its known names, then its names."""
        keys = {key for key in map(key_of, row) if any(map(str.isalnum, key))}
        return len(keys & {*KEYS, *map(key_of, self.columns)}), len(keys)

    def is_header(self, row: list[Any]) -> bool:
        return "source" in map(key_of, self.renamed(row)) and self.header_score(row)[1] > 1

    def has_source(self, cells: Iterable[Any]) -> bool:
        """Whether one of these cells says historical or current, as a row of data does."""
        labels = {*SOURCES, *self.meanings("source")}
        return not labels.isdisjoint(map(key_of, cells))

    def meanings(self, *names: str) -> dict[str, Any]:
        """What the labels mean in the column that goes by `names`."""
        keys = set(map(key_of, names))
        found = (labels for column, labels in self.labels.items() if key_of(column) in keys)
        return {label: meaning for labels in found for label, meaning in labels.items()}
