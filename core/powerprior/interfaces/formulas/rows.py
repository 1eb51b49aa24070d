"""One study's patients, in the columns that a formula reads."""

from __future__ import annotations

import functools
import hashlib
import numbers
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, read_only
from powerprior.errors import InputError
from powerprior.interfaces.formulas.formula import Formula
from powerprior.interfaces.study import Study, with_events
from powerprior.interfaces.weights import PatientWeights

MOST_LEVELS = 100
_DROP = "; to leave such rows out, set missing='drop' (--constant missing=drop)"


def _frozen(values: Any) -> Array:
    array = np.asarray(values)
    return read_only(array if array.dtype.kind == "U" else np.asarray(array, float))


def _by_name(columns: Mapping[str, Any]) -> dict[str, Array]:
    return {name: _frozen(values) for name, values in columns.items()}


def _each(sides: Sequence[Any]) -> tuple[Array, ...]:
    return tuple(map(_frozen, sides))


@attrs.frozen(kw_only=True, eq=False, repr=False)
class PatientRows(Study):
    """A study as a formula reads it. Rows whose weight is 0 are left out.

    Args:
        study: Its name, if it has one.
        by_column: The covariates, as floats or as labels, and any further columns of the model's.
        response: The values of the formula's left side: one array, or the two in `Surv`.
        row_weights: What multiplies each row's log likelihood.
        orders: The labels of each column that came as a pandas categorical, in its order.
        incomplete: How many rows were dropped for a missing value.
    """

    by_column: dict[str, Array] = attrs.field(converter=_by_name)
    response: tuple[Array, ...] = attrs.field(converter=_each)
    row_weights: Array = attrs.field(converter=_frozen)
    orders: Mapping[str, Sequence[str]] = attrs.Factory(dict)
    incomplete: int = 0

    @classmethod
    def read(
        cls,
        formula: Formula,
        data: Mapping[str, Any],
        also: Sequence[str] = (),
        *,
        drop: bool = False,
        check: Callable[[PatientRows], object] = id,
        has_response: bool = True,
    ) -> PatientRows:
        """From a sequence for each column. Other keys are not read, but for `patient_weight`.

        Args:
            formula: Says which columns.
            data: The columns, by name.
            also: Further columns of numbers to keep.
            drop: Whether to leave out a row that has a missing value, and not refuse it.
            check: The model's own check of the rows. Its refusal gets the row's number in `data`.
            has_response: False for the covariates of patients who are still to come.

        Returns:
            The study.

        Raises:
            InputError: A column is absent, or a value is missing or not valid.

        Examples:
            >>> from powerprior.plugin import Formula, PatientRows
            >>> data = {"y": [1, 0, 1], "age": [61, None, 48]}
            >>> PatientRows.read(Formula("y ~ age"), data, drop=True).incomplete
            1
        """
        kinds = (formula.columns if has_response else formula.covariates) | dict.fromkeys(
            also, False
        )
        if "event" in kinds and "censored" in data and "censored" not in kinds:
            data = with_events(data)
        columns, orders, length = {}, {}, None
        for name, kind in kinds.items():
            if name not in data:
                raise InputError(f"the column {name!r} is missing")
            order = getattr(getattr(data[name], "dtype", None), "categories", None)
            if order is not None and kind is not False:
                orders[name], kind = tuple(map(label_of, order)), True
            columns[name] = _column(name, data[name], kind, length)
            length = len(columns[name])
        blanks = {k: v == "" if v.dtype.kind == "U" else np.isnan(v) for k, v in columns.items()}
        is_blank = np.any(list(blanks.values()), axis=0)
        for name in () if drop else (name for name, own in blanks.items() if own.any()):
            raise InputError(f"is missing{_DROP}", field=name, row=int(blanks[name].argmax()) + 1)
        weights = PatientWeights(data, length or 0).values
        kept = np.flatnonzero(~is_blank & (weights > 0))
        columns = {name: values[kept] for name, values in columns.items()}
        try:
            for label, factor in formula.factors.items():
                if not factor.expression.column:
                    fields.column(
                        {label: factor.expression.values(columns, {}, weights[kept])}, label
                    )
            rows = cls(
                orders=orders,
                by_column={name: columns[name] for name in [*formula.covariates, *also]},
                response=[side.values(columns, {}) for side in formula.response * has_response],
                row_weights=weights[kept],
                incomplete=int(is_blank.sum()),
            )
            check(rows)
        except InputError as error:
            row = error.row and int(kept[error.row - 1]) + 1
            raise InputError(error.cause, field=error.field, row=row) from None
        return rows

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.row_weights)

    @property
    def is_weighted(self) -> bool:
        return bool((self.row_weights != 1).any())

    @functools.cached_property
    def digest(self) -> bytes:
        """What equal data share, whatever the study's name."""
        found = hashlib.blake2b(
            repr([*self.by_column, *map(list, self.orders.values())]).encode(), digest_size=16
        )
        for values in (*self.by_column.values(), *self.response, self.row_weights):
            found.update(np.ascontiguousarray(values).view(np.uint8).data)
        return found.digest()

    @functools.cached_property
    def memory(self) -> dict[Any, Any]:
        """Where a model may keep what it has worked out from the rows."""
        return {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PatientRows) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.study, self.digest, self.incomplete

    def __repr__(self) -> str:
        return f"PatientRows(study={self.study!r}, rows={self.count}, columns={[*self.by_column]})"


def _column(name: str, given: Any, is_text: bool | None, length: int | None) -> Array:
    """Floats with NaN for a missing value, or labels with "" for one."""
    fields.refuse_times(name, given)
    if np.ma.isMaskedArray(given):
        given = given.tolist()
    if not hasattr(given, "dtype"):  # NumPy would make text of a list that mixes the two
        given = np.array([*fields.as_entries(name, given), None], object)[:-1]
    values = np.asarray(given)
    if values.ndim != 1 or length not in (None, len(values)):
        raise InputError(f"must have one value for each of {length} observations", field=name)
    if values.dtype.kind in "biuf" and not is_text:
        plain = values.astype(float)
        fields.column({name: np.where(np.isnan(plain), 0, plain)}, name)
        return plain
    import pandas as pd

    try:
        codes, found = pd.factorize(values)
    except TypeError:
        raise InputError("must have one number or label for each observation", field=name) from None
    are_labels = [isinstance(value, str) and value.strip() != "" for value in found]
    if is_text or (is_text is None and any(are_labels) and all(isinstance(x, str) for x in found)):
        if len(found) > MOST_LEVELS:
            raise InputError(f"has {len(found)} categories; the limit is {MOST_LEVELS}", field=name)
        for code in np.flatnonzero(list(map(_is_numeral, found))) if is_text is None else ():
            cause = f"is the text {found[code]!r}; make it a number, or write C({name}) for labels"
            raise InputError(cause, field=name, row=int(np.argmax(codes == code)) + 1)
        return np.array([*map(label_of, found), ""])[codes]
    for place, value in enumerate(found):
        if are_labels[place] or not isinstance(value, numbers.Real | np.bool_ | str):
            fields.in_row(fields.as_real, name, int(np.argmax(codes == place)) + 1, value)
    plain = np.array([*(np.nan if isinstance(x, str) else float(x) for x in found), np.nan])
    return _column(name, plain[codes], False, length)


def label_of(value: Any) -> str:
    """A category's name. The code 2 is one category, however it is stored."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return " ".join(unicodedata.normalize("NFKC", str(int(value) if is_whole else value)).split())


def _is_numeral(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
