"""Which study, source and arm each row of a table belongs to."""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.errors import InputError, unknown
from powerprior.interfaces.study import MOST_STUDIES
from powerprior.tables.cells import Indices, key_of
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import ARMS, SOURCES

#: The history and the current data, of two arms.
MOST_GROUPS = 4 * MOST_STUDIES


@attrs.frozen(eq=False)
class Group:
    """The rows that share a study, a source and an arm. Each is "" where the table gives none."""

    study: str
    source: str
    arm: str
    places: Indices


def group_rows(table: DataTable, *, by_arm: bool = True) -> tuple[Group, ...]:
    """The groups, in order of their first rows."""
    readers: dict[str, Callable[[str], str]] = {
        "source": functools.partial(_choose, "source", SOURCES),
        "arm": lambda text: text and _choose("arm", ARMS, text),
        "study": str,
    }
    labels, codes = {}, np.zeros(len(table), np.intp)
    for name, read in readers.items():
        given = table.given.get(name, "")
        labels[name], places = (
            table.labels(name, read)
            if table.has(name) and (by_arm or name != "arm")
            else ((given,), 0)
        )
        for label in labels[name] if given else ():
            if label != given:
                cause = (
                    f"it is {label}, in a table that was given as {given}; select rows with "
                    f"--where {name}={given}, or use --column {name}=unused"
                )
                raise table.fault(
                    np.argmax(places == labels[name].index(label)), table.index(name), cause
                )
        codes = codes * len(labels[name]) + places
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    if len(present) > MOST_GROUPS:
        raise InputError(
            f"it has {len(present):,} studies and arms, and the limit is {MOST_STUDIES} studies"
        )
    small = codes.astype(np.min_scalar_type(len(counts)))  # sorts in linear time
    rows = np.split(np.argsort(small, kind="stable"), np.cumsum(counts[present])[:-1])
    indices = np.unravel_index(present, [len(each) for each in labels.values()])
    groups = (
        Group(places=places, **{name: labels[name][i] for name, i in zip(labels, at, strict=True)})
        for places, *at in zip(rows, *indices, strict=True)
    )
    return tuple(sorted(groups, key=lambda group: int(group.places[0])))


def _choose(column: str, choices: tuple[str, ...], text: str) -> str:
    if not text:
        raise InputError(
            f"the value is missing; write {' or '.join(choices)}, or remove the row if it is a "
            "note or a total"
        )
    if key_of(text) not in choices:
        raise InputError(
            f"{unknown(column, text, choices)} Say what your label means with --label "
            f"{column}:YOURS=OURS, or keep only other rows with --where "
            "(labels= and where= in Python)."
        )
    return key_of(text)
