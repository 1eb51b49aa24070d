"""A plan: what a table cannot hold, from one TOML file that every command reads."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import attrs

from powerprior import registry
from powerprior.basics import fields
from powerprior.errors import InputError
from powerprior.fitting.trial import Trial
from powerprior.interfaces.likelihood import Model

TOO_LONG = "has a number of thousands of digits, or brackets nested hundreds deep"


def _typed(meaning: str, *types: type, default: Any = None) -> Any:
    def check(name: str, value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, types):
            raise InputError(f"{name} must be {meaning}, got {value!r}")
        return value

    return fields.checked(check, default)


def _text() -> Any:
    return _typed("text in quotes", str)


def _paths() -> Any:
    def check(name: str, value: Any) -> tuple[str, ...]:
        paths = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"must be a file's path or a list of them, got {value!r}", field=name)
        return tuple(map(os.fspath, paths))

    return fields.checked(check, ())


def _section() -> Any:
    return _typed("a section of keys and values", dict, default=attrs.Factory(dict))


@attrs.frozen(kw_only=True)
class Plan:
    """The plan's keys. Each section stays as it was read, for the feature that uses it."""

    data: str | None = _text()
    historical: tuple[str, ...] = _paths()
    current: str | os.PathLike[str] | None = _typed("a file's path", str, os.PathLike)
    where: dict[str, Any] = _section()
    sheet: str | None = _text()
    decimal: str | None = _text()
    encoding: str | None = _text()
    columns: dict[str, Any] = _section()
    labels: dict[str, Any] = _section()

    model: str | None = _text()
    baseline: dict[str, Any] = _section()
    constants: dict[str, Any] = _section()
    discount: Any = None
    parameter: str | None = _text()
    tolerance: float | None = fields.positive(None)
    quadrature: str | None = _text()
    seed: int | None = fields.count(None)

    success: Any = _typed("a section of keys and values", dict, list)
    sensitivity: dict[str, Any] = _section()
    design: dict[str, Any] = _section()

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Plan:
        """The plan in a TOML file. The paths of its tables start at that file's folder."""
        import tomllib

        path = Path(path)
        try:
            plan = fields.build(cls, tomllib.loads(path.read_text(encoding="utf-8-sig")), "key")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None
        except (ValueError, RecursionError):  # Python's own limits, which tomllib passes on
            raise InputError(f"{path} {TOO_LONG}") from None
        return attrs.evolve(
            plan,
            data=plan.data and str(path.parent / plan.data),
            historical=tuple(str(path.parent / each) for each in plan.historical),
            current=plan.current and str(path.parent / plan.current),
        )

    @property
    def tables(self) -> list[Any]:
        """Every table that the plan names."""
        return [each for each in (self.data, *self.historical, self.current) if each]

    def trial(self) -> Trial:
        """The tables that the plan names. Each call reads them again."""
        if not self.tables:
            raise InputError(
                "no table was given: name a file, use --historical and --current, or set data in "
                "the plan"
            )
        names = (
            "historical",
            "current",
            "columns",
            "labels",
            "where",
            "sheet",
            "decimal",
            "encoding",
        )
        return Trial(self.data, **{name: getattr(self, name) for name in names})

    def built_model(self) -> Model:
        """The model, with its baseline prior and constants."""
        if self.model is None:
            raise InputError(
                f"no model was given: use --model, one of {', '.join(registry.models())}"
            )
        if "baseline" in self.constants:
            raise InputError("baseline is not a constant: use --baseline, or its own section")
        return registry.model(self.model, self.baseline, **self.constants)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `PowerPrior` that the plan sets."""
        names = "discount", "tolerance", "quadrature", "seed"
        return {name: getattr(self, name) for name in names}
