"""Refuses a column that is there, and whose being ignored or mistaken would change the result."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from powerprior.errors import InputError
from powerprior.interfaces.study import ARM_HEADINGS, WEIGHT
from powerprior.tables.cells import Indices, code_of, distinct, is_text, key_of, text_of
from powerprior.tables.groups import Group
from powerprior.tables.numerals import Notation
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import KEYS, UNUSED

STUDY_HEADINGS = r"(study|trial)[ _.]?(id|name|no|number)?"
_FREQUENCIES = "n", "count", "freq", "frequency"
# In order of how surely each names one patient.
_SUBJECTS = (
    "usubjid",
    r"(subj(ect)?|pat(ient)?|participant|pt)[ _.]?(id|no|num|number)?|pid|record[ _.]?id",
    "id",
)
_CENSORING = r"(.*[\W_])?(cnsr|censored|censoring)\d*([\W_].*)?"
_SELECTORS = r"param(cd|n)?|a?visit(n|num)?|atptn?|dtype|anl\d+fl|endpoint|week|period|etype"
_WEIGHT = r"(w|wg?ts?|wght|weights?|weighted)"
_ESTIMAND = r"(\d+|at[teocm]|stab\w*)?"
_SURELY_WEIGHTS = (
    r"(.* )?(s?ip[tcs]{0,2}w(eights?|t|s)?|wat[teocm]|(ps|propensity( score)?|at[teoc]|smr|overlap"
    rf"|maic|ip|match(ing)?|stabili[sz]ed|sampling|survey) ?{_WEIGHT}){_ESTIMAND}( .*)?"
)
_MAYBE_WEIGHTS = rf"(.* )?(s?{_WEIGHT}|\w+weights?){_ESTIMAND}( .*)?"
_BODY = r"body|birth|tumou?r|gain|loss|change|\b(kg|g|lbs?)\b"


def _others(table: DataTable, used: Collection[int]) -> Iterator[tuple[int, str, str]]:
    """The place, key and heading of each column that nothing reads and the user has not excused."""
    for index, name in enumerate(table.names):
        if index not in used and key_of(name) not in ("", UNUSED, *KEYS):
            yield index, key_of(name), table.sheet.header[index]


def _choice(heading: str, name: str) -> str:
    return (
        f"say so with --column '{heading}={name}', or use --column '{heading}={UNUSED}' "
        "(columns= in Python)"
    )


def check_spelling(table: DataTable, used: Collection[int], names: Sequence[str]) -> None:
    """Refuse a name of the user's giving that is nearly one of the optional `names`."""
    absent = [key_of(name) for name in names if not table.has(name)]
    for _, key, theirs in _others(table, used):
        for name in (
            difflib.get_close_matches(key, absent, 1, 0.75) if key != key_of(theirs) else ()
        ):
            raise InputError(f"the column {theirs!r} is given as {key!r}; did you mean {name!r}?")


def check_not_misnamed(
    table: DataTable, used: Collection[int], name: str, headings: str, label: str | None = None
) -> None:
    """Refuse to go without an optional column that seems to be there under another heading."""
    check_spelling(table, used, [name])
    for index, key, theirs in () if table.has(name) else _others(table, used):
        is_named = re.fullmatch(headings, key)
        varies = is_named and len(set(map(key_of, distinct(table.sheet.rows[index])[0]))) > 1
        if varies or (label and label in table.sample(index)):
            raise InputError(f"the column {theirs!r} looks like {name!r}; {_choice(theirs, name)}")


def stray_arms(table: DataTable, used: Collection[int]) -> Iterator[tuple[str, str]]:
    """The heading and the one label of each unread column that looks like the missing `arm`."""
    for index, key, theirs in () if table.has_arms else _others(table, used):
        if re.fullmatch(ARM_HEADINGS, key) and (label := key_of(table.sheet.rows[index].iloc[0])):
            yield theirs, key_of(table.vocabulary.meanings("arm").get(label, label))


def check_one_arm(strays: Sequence[tuple[str, Sequence[tuple[str, str]]]], has_arms: bool) -> None:
    """Tables without `arm` are all controls, so they must not each name another arm."""
    named = {name: {label for _, label in pairs} for name, pairs in strays if pairs}
    for name, pairs in strays:
        is_alike = not has_arms and named and set.intersection(*named.values())
        if pairs and not is_alike and named[name].isdisjoint(["control", "placebo"]):
            theirs, label = pairs[0]
            raise InputError(
                f"{name}: the column {theirs!r} looks like 'arm', and its {label!r} would be taken "
                f"for the control; {_choice(theirs, 'arm')}"
            )


def check_censoring(table: DataTable, used: Collection[int]) -> None:
    """A flag that is 0 for an event must not be read as the event, unless its 0 is recoded."""
    for index in used:
        theirs, ours = table.sheet.header[index], key_of(table.names[index])
        is_flag, meanings = re.fullmatch(_CENSORING, key_of(theirs)), table.meanings(index)
        codes = set(map(code_of, table.sample(index))) if is_flag or ours == "censored" else set()
        if ours == "censored" and not (is_flag or meanings) and codes == {"1", "2"}:
            raise InputError(
                f"the column {theirs!r} holds 1 and 2, so as 'censored' it has no event; say what "
                f"the codes mean, as with --label {theirs}:2=0 (labels= in Python)"
            )
        is_recoded = "0" in meanings or codes <= meanings.keys()
        if is_flag and ours in ("event", "events", "outcome") and not is_recoded:
            raise InputError(
                f"the column {theirs!r} is 0 for an event, so it cannot be {ours!r}. Give --column "
                f"'{theirs}=censored', and it is read as 'censored'; or say what its codes mean "
                f"with --label {theirs}:0=1 --label {theirs}:1=0 (labels= in Python)"
            )


def check_unweighted(table: DataTable, used: Collection[int]) -> None:
    """Refuse to count each row as one patient if a column seems to count or to weigh them."""
    for index, key, theirs in _others(table, used):
        words = re.sub(r"[\W_]+", " ", key).strip()
        if key in _FREQUENCIES and table.sample(index) - {"1", ""}:
            raise InputError(
                f"each row is one patient, but the column {theirs!r} seems to count several; "
                + _choice(theirs, WEIGHT)
            )
        is_sure = re.fullmatch(_SURELY_WEIGHTS, words)
        is_open = re.fullmatch(_MAYBE_WEIGHTS, words) and not re.search(_BODY, words)
        if is_sure or (is_open and not table.has(WEIGHT)):
            values = _numbers_in(table, index)
            are_weights = len(values) and values.min() >= 0 and (values != 1).any()
            # Some propensity weights lie near 1, and hardly anyone weighs 2 kg.
            if are_weights and (is_sure or (values.min() <= 2 and np.median(values) < 10)):
                raise InputError(
                    f"the column {theirs!r} looks like weights of the patients, such as "
                    f"propensity weights; {_choice(theirs, WEIGHT)}"
                )
    if table.has(WEIGHT) and WEIGHT not in map(key_of, table.vocabulary.columns.values()):
        index = table.index(WEIGHT)
        values = _numbers_in(table, index)
        if len(table) >= 10 and len(values) and values.min() > 2 and 20 < np.median(values) < 250:
            heading = table.sheet.header[index]
            raise InputError(
                f"the column {heading!r} looks like body weight. If it is to multiply each "
                f"patient's log likelihood, {_choice(heading, WEIGHT)}"
            )


def _numbers_in(table: DataTable, index: int) -> np.ndarray:
    """The distinct numbers in up to some thousands of rows, whatever their decimal mark."""
    numbers, read = [], Notation(".").read
    for value in distinct(table.sheet.rows[index].iloc[:: len(table) // 3000 + 1])[0]:
        with contextlib.suppress(InputError):
            numbers.append(read(value.replace(",", ".") if isinstance(value, str) else value))
    return np.array(numbers, float)


def check_no_total(table: DataTable, used: Collection[int], *, patients: bool) -> None:
    """Refuse a last row of totals where no column `source` shows it up by being empty."""
    if table.has("source") or (table.has("study") and not patients):
        return
    for index, cell in enumerate(table.sheet.rows.iloc[-1]):
        if index not in used and re.fullmatch(r"(grand )?totals?:?|sum:?", key_of(cell)):
            above = distinct(table.sheet.rows[index].iloc[:-1])[0]
            if above and key_of(cell) not in map(key_of, above):
                raise table.fault(len(table) - 1, index, "it looks like a row of totals; remove it")


def check_one_row_each(
    table: DataTable, used: Collection[int], groups: Sequence[Group], *, patients: bool
) -> None:
    """Refuse a subject with two rows, as for two visits or two endpoints."""
    others = list(_others(table, used))
    patterns = _SUBJECTS if patients else _SUBJECTS[:1]
    found = [(k, key) for pattern in patterns for k, key, _ in others if re.fullmatch(pattern, key)]
    # A bare id that never changes names the table, or a site.
    if not found or (found[0][1] == "id" and len(table.sample(found[0][0])) == 1):
        return
    (index, key), units = found[0], np.zeros(len(table), np.intp)
    numbers: dict[tuple[str, ...], int] = {}
    for group in groups:
        # Only USUBJID is unique in a study. Other numbers may start again in each arm.
        unit = group.source, group.study, "" if key == _SUBJECTS[0] else group.arm
        units[group.places] = numbers.setdefault(unit, len(numbers))
    cells = table.sheet.rows[index]
    if cells.dtype.kind in "fiu" and cells.is_unique:
        return
    if is_text(cells):  # different hashes are the quickest proof of different names
        hashes = np.fromiter(map(hash, map(str.strip, cells.to_numpy())), np.int64, len(cells))
        if np.diff(np.sort(hashes)).all():
            return
    names, codes = _codes(table, index)
    subjects = np.where(names[codes] == "", -1 - np.arange(len(table)), units * len(names) + codes)
    order = np.argsort(subjects, kind="stable")
    repeats = np.flatnonzero(np.diff(subjects[order]) == 0)
    if not len(repeats):
        return
    firsts, seconds = order[repeats], order[repeats + 1]
    first, second = firsts[seconds.argmin()], seconds.min()
    candidates = []
    for other, other_key, heading in others:
        labels, places = _codes(table, other)
        if places[first] != places[second]:
            alike = np.count_nonzero(places[firsts] == places[seconds])
            rank = not re.fullmatch(_SELECTORS, other_key), alike, len(labels), other
            candidates.append((rank, f"{heading}={labels[places[first]]}"))
    remedy = "remove the repeated row"
    if candidates:
        remedy = (
            f"select one row for each, as with --where '{min(candidates)[1]}' (where= in Python)"
        )
    raise table.fault(
        second,
        index,
        f"the subject {names[codes[first]]!r} is in {table.where(first)} too, and would count "
        f"twice; {remedy}. If they are different patients, use --column "
        f"'{table.sheet.header[index]}={UNUSED}'",
    )


def _codes(table: DataTable, index: int) -> tuple[np.ndarray, Indices]:
    """A column's distinct texts, and each row's place among them."""
    found, codes = distinct(table.sheet.rows[index])
    places: dict[str, int] = {}
    texts = (value if isinstance(value, str) else text_of(value) for value in found)
    merged = np.array([places.setdefault(text, len(places)) for text in texts], np.intp)
    return np.array(list(places), object), merged[codes]
