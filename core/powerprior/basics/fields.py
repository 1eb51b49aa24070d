"""Validated attrs fields, and the checks behind them. Every message names the field and value."""

from __future__ import annotations

import copy
import datetime
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError, unknown

T = TypeVar("T")

# Past this a float no longer holds every whole number.
LARGEST_COUNT = 2**53


def as_real(name: str, value: Any, *, infinite: bool = False) -> float:
    """`value` as a float. Booleans, text and NaN are refused, and infinity unless allowed."""
    if type(value) not in (int, float):
        refuse_times(name, value)
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if type(value) not in (int, float) and (
        isinstance(value, bool | complex) or not isinstance(value, numbers.Number)
    ):
        raise InputError(f"must be a number, got {value!r}", field=name)
    try:
        number = float(value)
    except OverflowError:
        raise InputError("is too large for a floating-point number", field=name) from None
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise InputError(f"must be a finite number, got {value}", field=name)
    return number


def refuse_times(name: str, value: Any) -> None:
    """NumPy would turn a duration or a date into a count of its own unit, such as nanoseconds."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("m", "M") or isinstance(value, datetime.timedelta | datetime.date):
        raise InputError(
            "must be a number, and is a duration or a date. Give it in the unit that you "
            "mean, such as durations / np.timedelta64(1, 'D') for days",
            field=name,
        )


def as_non_negative(name: str, value: Any) -> float:
    number = as_real(name, value)
    if number < 0:
        raise InputError(f"must not be negative, got {value}", field=name)
    return number


def as_positive(name: str, value: Any, *, infinite: bool = False) -> float:
    number = as_real(name, value, infinite=infinite)
    if number <= 0:
        raise InputError(f"must be above 0, got {value}", field=name)
    return number


def as_count(name: str, value: Any) -> int:
    number = as_non_negative(name, value)
    if not number.is_integer():
        raise InputError(f"must be a whole number, got {value}", field=name)
    if number > LARGEST_COUNT:
        raise InputError(f"must be at most {LARGEST_COUNT:.1e}, got {value}", field=name)
    return int(number)


def as_fraction(name: str, value: Any) -> float:
    number = as_real(name, value)
    if not 0 <= number <= 1:
        raise InputError(f"must be in [0, 1], got {value}", field=name)
    return number


def as_probability(name: str, value: Any) -> float:
    number = as_real(name, value)
    if not 0 < number < 1:
        raise InputError(f"must be strictly between 0 and 1, got {value}", field=name)
    return number


def as_switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"must be true or false, got {value!r}", field=name)
    return bool(value)


def as_label(name: str, value: Any) -> str:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, str | int | np.integer):
        raise InputError(f"must be a name or a whole number, got {value!r}", field=name)
    if isinstance(value, int):
        as_real(name, value)  # Python will not print a number of thousands of digits
    return str(value)


def as_names(name: str, value: Any) -> tuple[str, ...]:
    """Distinct names for a model's parameters."""
    names = tuple(as_label(f"each of {name}", entry) for entry in as_entries(name, value))
    seen: set[str] = set()
    for entry in names:
        if entry in ("", "theta", "discount"):
            raise InputError(f"{entry!r} cannot be a name in {name}")
        if entry in seen:
            raise InputError(f"{entry!r} appears twice in {name}")
        seen.add(entry)
    return names


def as_entries(name: str, value: Any) -> list[Any]:
    """The entries of a list, an array or a series."""
    if not _has_entries(value) or isinstance(value, set | frozenset):
        raise InputError(f"must be a list, got {value!r}", field=name)
    return list(value)


class _Snapshot(dict[Any, Any]):
    """A dictionary that cannot be changed. Unlike a mapping proxy it pickles."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("this mapping cannot be changed; make a new object with other values")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Snapshot, (dict(self),)


def as_snapshot(name: str, value: Any) -> Any:
    """A deep copy, with its mappings read-only, that the caller's later changes do not reach."""
    if isinstance(value, Mapping):
        return _Snapshot({key: as_snapshot(name, entry) for key, entry in value.items()})
    return copy.deepcopy(value)


def _has_entries(value: Any) -> bool:
    is_text = isinstance(value, str | bytes)
    return isinstance(value, Iterable) and not is_text and getattr(value, "ndim", 1) > 0


def each(check: Callable[[str, Any], Any], default: Any = attrs.NOTHING) -> Any:
    """A field for one value, a list (kept as a tuple) or a mapping by name (kept as a dict)."""

    def convert(name: str, value: Any) -> Any:
        if hasattr(value, "keys"):
            pairs = zip(as_names(name, value.keys()), dict(value).values(), strict=True)
            return _Snapshot({key: check(f"{name} of {key!r}", entry) for key, entry in pairs})
        if not _has_entries(value):
            return check(name, value)
        entries = enumerate(as_entries(name, value), 1)
        return tuple(check(f"entry {place} of {name}", entry) for place, entry in entries)

    return checked(convert, default, hash=False)


def in_order(name: str, value: Any, names: Sequence[str], missing: float | None = None) -> Array:
    """The value of an `each` field for each of `names`. `missing` fills the gaps of a mapping."""
    if isinstance(value, dict):
        for key in value.keys() - set(names):
            raise unknown(f"name in {name}", key, names)
        value = [value.get(key, missing) for key in names]
        if None in value:
            raise InputError(f"has no value for {names[value.index(None)]!r}", field=name)
    if np.shape(value) not in ((), (len(names),)):
        raise InputError(
            f"has {len(value)} entries for the {len(names)} of {list(names)}", field=name
        )
    return np.full(len(names), value, float)


def checked(check: Callable[[str, Any], Any], default: Any = attrs.NOTHING, **options: Any) -> Any:
    """A field whose value goes through `check(name, value)`. A default of None is optional.

    The `options` are those of `attrs.field`.
    """

    def convert(value: Any, field: attrs.Attribute[Any]) -> Any:
        return None if value is None and default is None else check(field.name, value)

    convert.__annotations__.clear()  # or a class's signature would give each field's type as Any
    converter: Any = attrs.Converter(convert, takes_field=True)
    return attrs.field(default=default, converter=converter, **options)


def real(default: Any = attrs.NOTHING) -> Any:
    """A field for a finite number."""
    return checked(as_real, default)


def non_negative(default: Any = attrs.NOTHING) -> Any:
    """A field for a finite number of 0 or more."""
    return checked(as_non_negative, default)


def positive(default: Any = attrs.NOTHING, *, infinite: bool = False) -> Any:
    """A field for a number above 0."""
    return checked(lambda name, value: as_positive(name, value, infinite=infinite), default)


def count(default: Any = attrs.NOTHING) -> Any:
    """A field for a whole number of 0 or more."""
    return checked(as_count, default)


def nested(cls: type[Any]) -> Any:
    """A field that holds the attrs class `cls`, given as an instance or a mapping."""

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, cls):
            return value
        return build(cls, {} if value is None else value, f"{name} field")

    return checked(convert, attrs.Factory(lambda: convert(cls.__name__, None)))


def build(cls: type[T], values: Any, kind: str = "field") -> T:
    """An instance of the attrs class `cls` from a mapping, with clear errors for its keys."""
    fields = {field.alias: field for field in attrs.fields(cls) if field.init}  # type: ignore[arg-type]
    if not isinstance(values, Mapping):
        raise InputError(f"expected a mapping with {', '.join(fields)}, got {values!r}")
    for key in values:
        if key not in fields:
            raise unknown(kind, key, (name for name in fields if not name.startswith("_")))
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in values:
            raise InputError(f"the {kind} {name!r} is missing")
    return cls(**values)


def column(
    columns: Mapping[str, Any], name: str, kind: str = "real", *, length: int | None = None
) -> Array:
    """One column of raw observations as floats.

    `kind` is "real", "non-negative", "positive", "count", "flag" (0 or 1, or booleans) or
    "covariate" (numbers or booleans).
    """
    if name not in columns:
        raise InputError(f"the field {name!r} is missing")
    if np.ma.is_masked(columns[name]):
        raise InputError("has masked values; leave those observations out", field=name)
    try:
        values = np.asarray(columns[name])
    except ValueError:
        values = np.asarray(None)
    if values.ndim != 1:
        raise InputError("must be a sequence with one value for each observation", field=name)
    if length not in (None, len(values)):
        raise InputError(f"has {len(values)} values for {length} observations", field=name)
    if kind not in _COLUMN_CHECKS:
        raise unknown("kind of column", kind, _COLUMN_CHECKS)
    check = _COLUMN_CHECKS[kind]
    if values.dtype.kind not in ("iufb" if kind in ("flag", "covariate") else "iuf"):
        values = np.array([in_row(check, name, *pair) for pair in enumerate(columns[name], 1)])
    values = values.astype(float)
    valid = np.isfinite(values)
    if kind not in ("real", "covariate"):
        valid &= values > 0 if kind == "positive" else values >= 0
    if kind in ("count", "flag"):
        valid &= (values == np.floor(values)) & (values <= (1 if kind == "flag" else LARGEST_COUNT))
    if not valid.all():
        row = int(valid.argmin())
        in_row(check, name, row + 1, values[row])
    return values


def in_row(check: Callable[[str, Any], T], name: str, row: int, value: Any) -> T:
    """`check(name, value)` for one observation, whose number a refusal then carries."""
    try:
        return check(name, value)
    except InputError as error:
        raise InputError(error.cause, field=error.field, row=row) from None


def _as_flag(name: str, value: Any) -> float:
    if isinstance(value, bool | np.bool_) or as_real(name, value) in (0, 1):
        return float(value)
    raise InputError(f"must be 0 or 1, got {value}", field=name)


def _as_covariate(name: str, value: Any) -> float:
    return float(value) if isinstance(value, bool | np.bool_) else as_real(name, value)


_COLUMN_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "real": as_real,
    "non-negative": as_non_negative,
    "positive": as_positive,
    "count": as_count,
    "flag": _as_flag,
    "covariate": _as_covariate,
}
