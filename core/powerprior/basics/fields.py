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
    """Check for a finite number. Booleans, text, durations and NaN are refused.

    Args:
        name: What the message calls the value.
        value: What was given.
        infinite: Whether to allow infinity.

    Returns:
        The value as a float.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_real("mean", -2)
        -2.0
    """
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
    """Refuse a duration or a date, which NumPy would count in a unit such as nanoseconds.

    Args:
        name: What the message calls the value.
        value: A value or an array.

    Raises:
        InputError: It is a duration or a date.
    """
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("m", "M") or isinstance(value, datetime.timedelta | datetime.date):
        raise InputError(
            "must be a number, and is a duration or a date. Give it in the unit that you "
            "mean, such as durations / np.timedelta64(1, 'D') for days",
            field=name,
        )


def as_non_negative(name: str, value: Any) -> float:
    """Check for a finite number of 0 or more.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a float.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_non_negative("exposure", 200)
        200.0
    """
    number = as_real(name, value)
    if number < 0:
        raise InputError(f"must not be negative, got {value}", field=name)
    return number


def as_positive(name: str, value: Any, *, infinite: bool = False) -> float:
    """Check for a finite number above 0.

    Args:
        name: What the message calls the value.
        value: What was given.
        infinite: Whether to allow infinity.

    Returns:
        The value as a float.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_positive("sd", 2)
        2.0
    """
    number = as_real(name, value, infinite=infinite)
    if number <= 0:
        raise InputError(f"must be above 0, got {value}", field=name)
    return number


def as_count(name: str, value: Any) -> int:
    """Check for a whole number from 0 to 2 ** 53.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as an int.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_count("events", 12.0)
        12
    """
    number = as_non_negative(name, value)
    if not number.is_integer():
        raise InputError(f"must be a whole number, got {value}", field=name)
    if number > LARGEST_COUNT:
        raise InputError(f"must be at most {LARGEST_COUNT:.1e}, got {value}", field=name)
    return int(number)


def as_fraction(name: str, value: Any) -> float:
    """Check for a number in [0, 1].

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a float.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_fraction("discount", 1)
        1.0
    """
    number = as_real(name, value)
    if not 0 <= number <= 1:
        raise InputError(f"must be in [0, 1], got {value}", field=name)
    return number


def as_probability(name: str, value: Any) -> float:
    """Check for a number strictly between 0 and 1.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a float.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_probability("level", 0.95)
        0.95
    """
    number = as_real(name, value)
    if not 0 < number < 1:
        raise InputError(f"must be strictly between 0 and 1, got {value}", field=name)
    return number


def as_switch(name: str, value: Any) -> bool:
    """Check for True or False.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a bool.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_switch("intercept", True)
        True
    """
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"must be true or false, got {value!r}", field=name)
    return bool(value)


def as_label(name: str, value: Any) -> str:
    """Check for text or a whole number.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as text.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_label("study", 2019)
        '2019'
    """
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, str | int | np.integer):
        raise InputError(f"must be a name or a whole number, got {value!r}", field=name)
    if isinstance(value, int):
        as_real(name, value)  # Python will not print a number of thousands of digits
    return str(value)


def as_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """Check for one of a few words.

    Args:
        name: What the message calls the value.
        value: What was given.
        choices: The words.

    Returns:
        The value.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_choice("missing", "drop", ["refuse", "drop"])
        'drop'
    """
    if not (isinstance(value, str) and value in choices):
        raise unknown(name, value, choices)
    return value


def as_names(name: str, value: Any) -> tuple[str, ...]:
    """Check for distinct names for parameters. "", "theta" and "discount" are refused.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a tuple of text.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_names("categories", ["mild", "severe"])
        ('mild', 'severe')
    """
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
    """Check for a list, an array or a series. Text and sets are refused.

    Args:
        name: What the message calls the value.
        value: What was given.

    Returns:
        The value as a list.

    Raises:
        InputError: It is anything else.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.as_entries("counts", (18, 17, 5))
        [18, 17, 5]
    """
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
    """A copy that the caller's later changes do not reach.

    Args:
        name: The field's name, which `checked` passes.
        value: What was given.

    Returns:
        A deep copy, with its mappings read-only.
    """
    if isinstance(value, Mapping):
        return _Snapshot({key: as_snapshot(name, entry) for key, entry in value.items()})
    return copy.deepcopy(value)


def _has_entries(value: Any) -> bool:
    is_text = isinstance(value, str | bytes)
    return isinstance(value, Iterable) and not is_text and getattr(value, "ndim", 1) > 0


def each(check: Callable[[str, Any], Any], default: Any = attrs.NOTHING) -> Any:
    """A field for one value, a list (kept as a tuple) or a mapping by name (kept as a dict).

    Args:
        check: Checks each entry, as `as_positive` does.
        default: The value when none is given. Without it the field is required.

    Returns:
        An attrs field. `in_order` reads its value.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> Prior = attrs.make_class("Prior", {"alpha": fields.each(fields.as_positive)})
        >>> Prior([1, 2])
        Prior(alpha=(1.0, 2.0))
    """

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
    """The value of an `each` field, spread over some names.

    Args:
        name: What a message calls the field.
        value: One number for all the names, one for each, or a dictionary by name.
        names: The names, in order.
        missing: Fills the gaps of a dictionary. Without it a gap is refused.

    Returns:
        A float for each name.

    Raises:
        InputError: The entries do not match the names.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.in_order("alpha", {"mild": 2}, ["none", "mild", "severe"], missing=1)
        array([1., 2., 1.])
    """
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
    """A field with a check of your own.

    Args:
        check: Takes the field's name and its value, and gives the value to keep.
        default: The value when none is given. None makes the field optional, and is not checked.
        **options: Those of `attrs.field`.

    Returns:
        An attrs field.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> Test = attrs.make_class("Test", {"recall": fields.checked(fields.as_fraction, 1)})
        >>> Test()
        Test(recall=1.0)
    """

    def convert(value: Any, field: attrs.Attribute[Any]) -> Any:
        return None if value is None and default is None else check(field.name, value)

    convert.__annotations__.clear()  # or a class's signature would give each field's type as Any
    converter: Any = attrs.Converter(convert, takes_field=True)
    return attrs.field(default=default, converter=converter, **options)


def real(default: Any = attrs.NOTHING) -> Any:
    """A field for a finite number.

    Args:
        default: The value when none is given. Without it the field is required.

    Returns:
        An attrs field, checked by `as_real`.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Data", {"mean": fields.real()})(-2)
        Data(mean=-2.0)
    """
    return checked(as_real, default)


def non_negative(default: Any = attrs.NOTHING) -> Any:
    """A field for a finite number of 0 or more.

    Args:
        default: The value when none is given. Without it the field is required.

    Returns:
        An attrs field, checked by `as_non_negative`.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Data", {"exposure": fields.non_negative()})(200)
        Data(exposure=200.0)
    """
    return checked(as_non_negative, default)


def positive(default: Any = attrs.NOTHING, *, infinite: bool = False) -> Any:
    """A field for a number above 0.

    Args:
        default: The value when none is given. Without it the field is required.
        infinite: Whether to allow infinity.

    Returns:
        An attrs field, checked by `as_positive`.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Data", {"sd": fields.positive()})(2)
        Data(sd=2.0)
    """
    return checked(lambda name, value: as_positive(name, value, infinite=infinite), default)


def count(default: Any = attrs.NOTHING) -> Any:
    """A field for a whole number of 0 or more.

    Args:
        default: The value when none is given. Without it the field is required.

    Returns:
        An attrs field, checked by `as_count`.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Data", {"events": fields.count()})(12.0)
        Data(events=12)
    """
    return checked(as_count, default)


def one_of(choices: Sequence[str], default: Any = attrs.NOTHING) -> Any:
    """A field for one of a few words.

    Args:
        choices: The words.
        default: The value when none is given. Without it the field is required.

    Returns:
        An attrs field, checked by `as_choice`.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Options", {"link": fields.one_of(["logit", "probit"])})("probit")
        Options(link='probit')
    """
    return checked(lambda name, value: as_choice(f"choice for {name}", value, choices), default)


def derived(name: str) -> Any:
    """A model's field for what `for_studies` takes from the data, and would find again.

    Args:
        name: The field's name, which starts with an underscore.

    Returns:
        An attrs field whose default is None. A report's script leaves it out.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> attrs.make_class("Shaped", {"_levels": fields.derived("_levels")})(_levels=3)
        Shaped()
    """
    return attrs.field(default=None, alias=name, repr=False, metadata={"derived": True})


def nested(cls: type[Any]) -> Any:
    """A field that holds another attrs class, such as a model's baseline.

    Args:
        cls: That class. The field takes an instance or a mapping, and defaults to `cls()`.

    Returns:
        An attrs field.

    Examples:
        >>> import attrs
        >>> from powerprior.plugin import fields
        >>> Prior = attrs.make_class("Prior", {"shape": fields.positive(1)})
        >>> attrs.make_class("Rates", {"baseline": fields.nested(Prior)})({"shape": 2})
        Rates(baseline=Prior(shape=2.0))
    """

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, cls):
            return value
        return build(cls, {} if value is None else value, f"{name} field")

    return checked(convert, attrs.Factory(lambda: convert(cls.__name__, None)))


def build(cls: type[T], values: Any, kind: str = "field") -> T:
    """An instance of an attrs class, with clear errors for the keys.

    Args:
        cls: The class.
        values: A mapping of its arguments.
        kind: What a message calls a key.

    Returns:
        `cls(**values)`.

    Raises:
        InputError: `values` is no mapping, or a key is unknown or missing.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.build(pp.Robust, {"weight": 0.8})
        Robust(weight=0.8, upper=1.0)
    """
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
    """One checked column of raw observations.

    Args:
        columns: The observations, by column.
        name: Which column.
        kind: "real", "non-negative", "positive", "count", "flag" (0 or 1, or booleans) or
            "covariate" (numbers or booleans).
        length: The number of values that it must have.

    Returns:
        Its values as floats.

    Raises:
        InputError: It is missing, has the wrong length, or has a value that is not of its kind.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.column({"outcome": [True, False, True]}, "outcome", "flag")
        array([1., 0., 1.])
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
    """Check one observation, so that a refusal says which it was.

    Args:
        check: A check such as `as_count`.
        name: The column's name.
        row: The observation's number, from 1.
        value: Its value.

    Returns:
        `check(name, value)`.

    Raises:
        InputError: The check refused it.

    Examples:
        >>> from powerprior.plugin import fields
        >>> fields.in_row(fields.as_count, "outcome", 7, 3.0)
        3
    """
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
