"""A model's studies from the rows of a table."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from powerprior.errors import InputError
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import ARM_HEADINGS, WEIGHT, WEIGHTED, Layout, Study, with_events
from powerprior.tables import lookalikes
from powerprior.tables.cells import Cells, Indices, key_of
from powerprior.tables.groups import MOST_GROUPS, Group, group_rows
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import ARMS, KEYS

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|overall|pooled|combined|all)\b")

# How R, SAS, pandas, databases and Excel write a missing value.
_MISSING = re.compile(r"|NA|N/A|n/a|<NA>|NaN|nan|NULL|\.|#[A-Z/0]+[!?]?")


class Record(NamedTuple):
    source: str
    arm: str
    study: Study
    #: The place of its first row.
    place: int
    #: What the model made the study from.
    data: dict[str, Any]


def find_layout(model: Model, table: DataTable) -> Layout | None:
    """The first of the model's layouts that the table satisfies, in any letter case."""
    fitting = []
    # A heading can name a parameter, so it keeps its spelling unless that hides a column.
    for header in _header(table), [name.lower() for name in _header(table)]:
        layouts = model.layouts(header)
        fitting += [each for each in layouts if _satisfies(table, each)][:1]
    return max(fitting, key=lambda layout: len(data_columns(layout, table)), default=None)


def _satisfies(table: DataTable, layout: Layout) -> bool:
    derived = {"event"} if layout.observations and table.has("censored") else set()
    return all(table.has(name) or name in derived for name in layout.required)


def data_columns(layout: Layout, table: DataTable) -> list[str]:
    """The columns that are read: the layout's own, and those that every model shares."""
    own = [*layout.required, *layout.optional]
    shared = ["censored"] * ("event" in own and layout.observations) + [WEIGHT]
    return list(filter(table.has, dict.fromkeys(own + shared)))


def read_records(model: Model, table: DataTable, groups: Sequence[Group]) -> list[Record]:
    """Every study in the table, in order. Each row counts in one of them, or is refused."""
    layout = find_layout(model, table)
    names = data_columns(layout, table) if layout else []
    used = list(map(table.index, names))
    if "arm" not in table.given and not model.holds_both_arms:
        lookalikes.check_not_misnamed(table, used, "arm", ARM_HEADINGS, "treatment")
    if layout is None:
        needed = [each.required for each in model.layouts(_header(table))]
        if model.holds_both_arms:
            needed = [tuple(name for name in needed[0] if not table.has(name))]
        raise missing_columns(table, needed)
    _check_columns(table, layout, used)
    columns = _columns(table, layout, names)
    if "censored" in names and "censored" not in layout.required + layout.optional:
        # In a life table both are counts.
        lookalikes.check_not_misnamed(table, used, "event", "events")
        try:
            columns = with_events(columns)
        except InputError as error:
            raise _located(error, table, np.arange(len(table)), names) from None
    split = _patients if layout.observations else _summaries
    if not layout.observations and _are_single_patients(model, columns, groups):
        # One patient's summary is that patient's observation.
        weights = {WEIGHT: columns[WEIGHT]} if WEIGHT in columns else {}
        columns = {model.observation_fields[0]: columns[model.outcome_fields[0]]} | weights
        split = _patients
    if split is _patients:
        # Its absence would pool the studies.
        lookalikes.check_not_misnamed(table, used, "study", lookalikes.STUDY_HEADINGS)
        lookalikes.check_unweighted(table, used)
    lookalikes.check_no_total(table, used, patients=split is _patients)
    lookalikes.check_one_row_each(table, used, groups, patients=split is _patients)
    records, groups = [], group_rows(table, by_arm=False) if model.holds_both_arms else groups
    for group, places in split(model, table, groups):
        pick = _sequence if split is _patients else _value
        data = {name: pick(cells, places) for name, cells in columns.items()}
        is_whole_file = len(places) == len(group.places) and not table.has("study")
        data["study"] = group.study or (table.title if is_whole_file else "") or None
        try:
            study = model.study(data)
        except InputError as error:
            raise _located(error, table, places, names) from None
        records.append(Record(group.source, group.arm or ARMS[0], study, int(places[0]), data))
    records.sort(key=lambda record: record.place)
    _check_counted_once(model, table, records, are_summaries=split is _summaries)
    return records


def _columns(table: DataTable, layout: Layout, names: list[str]) -> dict[str, Any]:
    texts = [
        name
        for name in names
        if name in layout.text or (name in layout.either and table.has_labels(name))
    ]
    is_blank = _MISSING.fullmatch if layout.takes_blanks else None
    columns: dict[str, Any] = table.numbers([name for name in names if name not in texts], is_blank)
    for name in texts:
        labels, codes = table.labels(name, _blanked if layout.takes_blanks else _filled)
        columns[name] = np.array(labels, object)[codes]
        if layout.takes_blanks and (order := table.categories(name)):
            import pandas as pd

            columns[name] = pd.Categorical([label or None for label in labels], order)[codes]
    return columns


def _blanked(text: str) -> str:
    return "" if _MISSING.fullmatch(text) else text


def _check_columns(table: DataTable, layout: Layout, used: list[int]) -> None:
    lookalikes.check_censoring(table, used)
    if "arm" in table.given:
        plain = table.vocabulary.renamed(table.sheet.header)
        for index in used:
            if plain[index] == table.names[index] and key_of(plain[index]) != WEIGHTED:
                raise InputError(
                    f"each row has both arms, but the column {table.sheet.header[index]!r} is of "
                    f"neither; say whose it is, as with --column 'YOURS=control:{plain[index]}'"
                )
    for name in layout.optional if layout.observations else ():
        lookalikes.check_not_misnamed(table, used, name, rf"{re.escape(key_of(name))}(s|[\W_].*)")


def missing_columns(table: DataTable, options: Sequence[Sequence[str]]) -> InputError:
    """The error for a table that has none of these sets of columns."""
    needs = ", or ".join(" and ".join(map(repr, names)) for names in options)
    needs = needs.replace("'event'", "'event' (or its opposite, 'censored')")
    present = textwrap.shorten(", ".join(map(repr, filter(None, table.names))), 200)
    others = {name.lower(): name for name in _header(table)}
    example = "YOURS=OURS"
    for name in (name for names in options for name in names if not table.has(name)):
        if nearest := difflib.get_close_matches(name, others, 1, 0.8):
            example = f"'{others[nearest[0]]}={name}'"
            break
    stems = [re.sub(r"[_. ]?[cet12]$", "", key) for key in others]
    if len(set(stems)) < len(stems) - 1:  # as in event.e, n.e, event.c and n.c
        example = "YOURS=control:OURS and YOURS=treatment:OURS if a row has both arms"
    return InputError(
        f"it needs a column for {needs}, and has {present}; rename yours, or use "
        f"--column {example} (columns= in Python)"
    )


def _header(table: DataTable) -> list[str]:
    return [name for name in table.names if name and key_of(name) not in KEYS]


def _filled(text: str) -> str:
    if _MISSING.fullmatch(text):
        hint = f"; if {text!r} is a real label, give it another name with --label"
        raise InputError("the value is missing" + hint * bool(text))
    return text


def _are_single_patients(model: Model, columns: dict[str, Cells], groups: Sequence[Group]) -> bool:
    """Whether studies are spread over rows of summaries that each have a size of 1."""
    return (
        len(model.observation_fields) == 1
        and model.size_unit == "patients"
        and any(len(group.places) > 1 for group in groups)
        and columns.keys() - {WEIGHT} == {model.size_field, *model.outcome_fields[:1]}
        and bool((columns[str(model.size_field)] == 1).all())
    )


def _sequence(cells: Cells, places: Indices) -> Cells:
    return cells[places]


def _value(cells: Cells, places: Indices) -> Any:
    value = cells.item(places[0])
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return int(value) if is_whole else value


def _summaries(
    model: Model, table: DataTable, groups: Sequence[Group]
) -> Iterator[tuple[Group, Indices]]:
    for group in groups:
        if group.study and len(group.places) > 1:
            raise _repeated(model, table, group.study, *group.places[:2])
        if len(table) > MOST_GROUPS:
            raise InputError(f"its {len(table):,} rows are too many studies{_hint(model, table)}")
        for places in group.places[:, None]:
            yield group, places


def _patients(
    model: Model, table: DataTable, groups: Sequence[Group]
) -> Iterator[tuple[Group, Indices]]:
    # A label may be left out for a whole set of patients, but not for some of them.
    named = {group.source for group in groups if group.study}
    assigned = {(group.source, group.study) for group in groups if group.arm}
    for group in groups:
        if not group.study and group.source in named:
            raise table.fault(group.places[0], table.index("study"), "the value is missing")
        if not group.arm and (group.source, group.study) in assigned:
            raise table.fault(group.places[0], table.index("arm"), "the value is missing")
        yield group, group.places


def _located(error: InputError, table: DataTable, places: Indices, names: list[str]) -> InputError:
    """A model's refusal, with the row and column in place of its own count of observations."""
    message, name = str(error), error.field if error.field in names else None
    if error.row is not None:
        places, message = (
            places[error.row - 1 :][:1],
            str(InputError(error.cause, field=error.field)),
        )
    where = table.where(places[0], table.index(name) if name else None)
    if len(places) > 1:
        where = f"the study that starts in {table.where(places[0])}"
    error.args = (f"{where}: {message}",)
    return error


def _check_counted_once(
    model: Model, table: DataTable, records: list[Record], *, are_summaries: bool
) -> None:
    firsts: dict[tuple[str, str, str], int] = {}
    for record in records:
        if name := record.study.study:
            first = firsts.setdefault((record.source, record.arm, name), record.place)
            if first != record.place:
                raise _repeated(model, table, name, first, record.place)
    texts = [[record.study.study or ""] for record in records]
    if are_summaries:  # the name may be under a heading of the user's, or be left out
        cells = table.sheet.rows.to_numpy()
        texts = [[*own, *cells[r.place]] for own, r in zip(texts, records, strict=True)]
    marks = [[bool(_TOTAL.match(key_of(text))) for text in row] for row in texts]
    suspects = (np.array(marks) & ~np.all(marks, axis=0)).any(axis=1)
    suspects |= [bool(firsts) and not record.study.study for record in records]
    others = [record for record, suspect in zip(records, suspects, strict=True) if not suspect]
    for record in itertools.compress(records, suspects):
        if _is_total(model, record, others):
            name = repr(record.study.study) if record.study.study else "it"
            raise InputError(
                f"{table.where(record.place)}: {name} looks like a total of other rows, whose "
                "patients would count twice; remove it, or rename it if it is a study"
            )


def _is_total(model: Model, record: Record, others: list[Record]) -> bool:
    """Whether it is the size of the other rows, of its source, or of its source and arm."""
    size = model.size(record.study)
    for shared in range(3) if record.study.study else [2]:
        sizes = [model.size(o.study) or 0 for o in others if o[:shared] == record[:shared]]
        adds_up = (
            record.study.study if size is None else math.isclose(size, sum(sizes), rel_tol=0.01)
        )
        if len(sizes) > 1 and adds_up:
            return True
    return False


def _repeated(model: Model, table: DataTable, name: str, first: int, second: int) -> InputError:
    return InputError(
        f"{table.where(second)} repeats the study {name!r} of {table.where(first)}, with the same "
        f"source and arm{_hint(model, table)}"
    )


def _hint(model: Model, table: DataTable) -> str:
    layouts = [layout for layout in model.layouts(_header(table)) if layout.observations]
    if not layouts:
        return ""
    names = ", ".join(layouts[0].required + layouts[0].optional)
    return f" (for one row per patient, name the columns {names})"
