"""The rows that the user asks for, and the arms of a table that has both on one row."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs
import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import are_empty, code_of, key_of, text_of
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import ARMS

_ARM = "(?P<arm>control|treatment)"
_OF_AN_ARM = rf"(?i){_ARM}(?P<mark>[:_. ])(?P<name>.+)", rf"(?i)(?P<name>.+)(?P<mark>[_. ]){_ARM}"


def selecting_column(table: DataTable, name: str) -> int | None:
    """The column that has this name, in the user's words or in ours."""
    theirs = attrs.evolve(table, names=table.sheet.header).find(name)
    return table.find(name) if theirs is None else theirs


def _loose(key: str) -> str:
    """What is left of a value without slips in typing. Signs count, as in HER2+ and <65."""
    return re.sub(r"[ _]|[.,;]+$", "", key)


def select(table: DataTable, seen: dict[str, dict[str, str]]) -> DataTable:
    """The rows that have a wanted value in each such column. `seen` collects all the values."""
    kept = np.ones(len(table), bool)
    for name, wanted in table.vocabulary.where.items():
        if (index := selecting_column(table, name)) is not None:
            found, codes = table.values(index)
            meanings, keys = table.meanings(index), set(map(code_of, wanted))
            readings = [(value, meanings.get(code_of(value), value)) for value in found]
            seen.setdefault(name, {}).update({code_of(v): text_of(v) for r in readings for v in r})
            wants = np.array([not keys.isdisjoint(map(code_of, r)) for r in readings], bool)
            near = {_loose(key): key for key in keys}
            for code in np.flatnonzero(~wants).tolist():
                if (meant := near.get(_loose(code_of(readings[code][1])))) is not None:
                    cause = (
                        f"{text_of(found[code])!r} is nearly {meant!r}, and would be left out; "
                        "correct it, select it too, or give it another name with --label"
                    )
                    raise table.fault(np.argmax(codes == code), index, cause)
            kept &= wants[codes]
    return table if kept.all() else table.only(kept)


def check_values(where: dict[str, Sequence[str]], seen: dict[str, dict[str, str]]) -> None:
    """Refuse a wanted value that no table has: a misspelt arm would be left out unnoticed."""
    for name, wanted in where.items():
        values = list(seen[name].values())
        for value in (value for value in wanted if code_of(value) not in seen[name]):
            some = ", ".join(map(repr, values[:12])) + ", ..." * (len(values) > 12)
            raise InputError(f"no row has {value!r} in the column {name!r}, which holds {some}")


def split_arms(table: DataTable) -> list[DataTable]:
    """A table for each arm, if columns are named as `control:events` or `events_control` are."""
    owners: dict[int, tuple[str, str]] = {}
    known, keys = table.vocabulary.data_names, set(map(key_of, table.names))
    plain, loose = [name for name in table.names if key_of(name) in known], set()
    for index, name in enumerate(table.names):
        match = re.fullmatch(_OF_AN_ARM[0], name) or re.fullmatch(_OF_AN_ARM[1], name)
        if match and (
            match["mark"] == ":" or (key_of(match["name"]) in known and "arm" not in keys)
        ):
            owners[index] = match["arm"].lower(), match["name"]
            loose |= {index} if plain and match["mark"] != ":" else set()
    # One pair, such as n_control and n_treatment, cannot be the whole of the data.
    if len(loose) > 2 and len({owners[index][0] for index in loose}) == 2:
        raise InputError(
            f"it has columns for each arm, and {plain[0]!r}, which is of neither; remove that, or "
            f"use --column '{plain[0]}=unused' (columns= in Python)"
        )
    owners = {index: owner for index, owner in owners.items() if index not in loose}
    if not owners:
        return [table]
    if "arm" in keys:
        raise InputError("it has both a column 'arm' and columns of one arm; keep one of the two")
    tables = []
    for arm in ARMS:
        own = {index: name for index, (owner, name) in owners.items() if owner == arm}
        names = [own.get(k, "" if k in owners else name) for k, name in enumerate(table.names)]
        part = attrs.evolve(table, names=names, given=table.given | {"arm": arm})
        # A study with one arm leaves the other's cells empty.
        tables.append(part.only(~are_empty(table.sheet.rows[list(own)])))
    for place in np.flatnonzero(are_empty(table.sheet.rows[list(owners)])):
        raise table.fault(place, None, "it has data for neither arm; remove it if it is a note")
    return [part for part in tables if len(part)]
