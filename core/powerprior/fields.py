"""Validated attrs fields, and the checks behind them. Every message names the field and value."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.errors import InputError, unknown

T = TypeVar("T")

# Past this a float no longer holds every whole number.
LARGEST_COUNT = 2**53


def as_real(name: str, value: Any, *, infinite: bool = False) -> float:
    """`value` as a float. Booleans, text and NaN are refused, and infinity unless allowed."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if type(value) not in (int, float) and (
        isinstance(value, bool | complex) or not isinstance(value, numbers.Number)
    ):
        raise InputError(f"{name} must be a number, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise InputError(f"{name} is too large for a floating-point number") from None
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise InputError(f"{name} must be a finite number, got {value}")
    return number


def as_non_negative(name: str, value: Any) -> float:
    number = as_real(name, value)
    if number < 0:
        raise InputError(f"{name} must not be negative, got {value}")
    return number


def as_positive(name: str, value: Any, *, infinite: bool = False) -> float:
    number = as_real(name, value, infinite=infinite)
    if number <= 0:
        raise InputError(f"{name} must be above 0, got {value}")
    return number


def as_count(name: str, value: Any) -> int:
    number = as_non_negative(name, value)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, got {value}")
    if number > LARGEST_COUNT:
        raise InputError(f"{name} must be at most {LARGEST_COUNT:.1e}, got {value}")
    return int(number)


def as_fraction(name: str, value: Any) -> float:
    number = as_real(name, value)
    if not 0 <= number <= 1:
        raise InputError(f"{name} must be in [0, 1], got {value}")
    return number


def as_probability(name: str, value: Any) -> float:
    number = as_real(name, value)
    if not 0 < number < 1:
        raise InputError(f"{name} must be strictly between 0 and 1, got {value}")
    return number


def checked(check: Callable[[str, Any], Any], default: Any = attrs.NOTHING) -> Any:
    """A field whose value goes through `check(name, value)`. A default of None is optional."""

    def convert(value: Any, field: attrs.Attribute[Any]) -> Any:
        return None if value is None and default is None else check(field.name, value)

    converter: Any = attrs.Converter(convert, takes_field=True)
    return attrs.field(default=default, converter=converter)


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
        return value if isinstance(value, cls) else build(cls, value or {}, f"{name} field")

    return checked(convert, attrs.Factory(cls))


def build(cls: type[T], values: Any, kind: str = "field") -> T:
    """An instance of the attrs class `cls` from a mapping, with clear errors for its keys."""
    fields = {field.alias: field for field in attrs.fields(cls) if field.init}  # type: ignore[arg-type]
    if not isinstance(values, Mapping):
        raise InputError(f"expected a mapping with {', '.join(fields)}, got {values!r}")
    for key in values:
        if key not in fields:
            raise unknown(kind, key, fields)
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in values:
            raise InputError(f"the {kind} {name!r} is missing")
    return cls(**values)


def column(
    columns: Mapping[str, Any], name: str, kind: str = "real", *, length: int | None = None
) -> Array:
    """One column of raw observations as floats.

    `kind` is "real", "non-negative", "count" or "flag" (0 or 1, or booleans).
    """
    if name not in columns:
        raise InputError(f"the field {name!r} is missing")
    try:
        values = np.asarray(columns[name])
    except ValueError:
        values = np.asarray(None)
    if values.ndim != 1:
        raise InputError(f"{name} must be a sequence with one value for each observation")
    if length not in (None, len(values)):
        raise InputError(f"{name} has {len(values)} values for {length} observations")
    check = {"real": as_real, "non-negative": as_non_negative, "count": as_count, "flag": _as_flag}
    if values.dtype.kind not in ("iufb" if kind == "flag" else "iuf"):
        rows = enumerate(columns[name], 1)
        values = np.array([check[kind](f"{name} in observation {i}", v) for i, v in rows])
    values = values.astype(float)
    valid = np.isfinite(values)
    if kind != "real":
        valid &= values >= 0
    if kind in ("count", "flag"):
        valid &= (values == np.floor(values)) & (values <= (1 if kind == "flag" else LARGEST_COUNT))
    if not valid.all():
        row = int(valid.argmin())
        check[kind](f"{name} in observation {row + 1}", values[row])
    return values


def _as_flag(name: str, value: Any) -> float:
    if isinstance(value, bool | np.bool_) or as_real(name, value) in (0, 1):
        return float(value)
    raise InputError(f"{name} must be 0 or 1, got {value}")
