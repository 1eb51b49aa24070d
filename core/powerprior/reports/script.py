"""Python source that builds a report's arguments again."""

from __future__ import annotations

import math
import os
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics.content import Code
from powerprior.design import Design
from powerprior.discounts.independent import Each, Fixed
from powerprior.discounts.interface import DiscountRule
from powerprior.effects.success import Success
from powerprior.errors import UnsupportedError
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.likelihood import Likelihood, Model
from powerprior.interfaces.study import CHECKS, Study, checks_of
from powerprior.quadrature.interface import Quadrature

OUTPUT = "reproduced.html"
MOST_NUMBERS = 20_000
_WIDTH = 76


def script(source: Any, settings: Mapping[str, Any]) -> Code:
    """A program that calls `report` with equal arguments."""
    writer = _Writer()
    call = writer.call("pp.report", [source, OUTPUT], settings)
    return Code("\n".join([*sorted(writer.imports), "import powerprior as pp", "", call]), "python")


def as_code(value: Any) -> str:
    """An expression for one value."""
    return _Writer().code(value)


class _Writer:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self._numbers = 0

    def call(self, name: str, arguments: Iterable[Any], keywords: Mapping[str, Any]) -> str:
        named = [f"{k}={self.code(value)}" for k, value in keywords.items()]
        return _bracketed(f"{name}(", [*map(self.code, arguments), *named], ")")

    def code(self, value: Any) -> str:
        match value:
            case np.ndarray() | np.generic():
                return self.code(value.tolist())
            case float() | int():
                self._numbers += 1
                if self._numbers > MOST_NUMBERS:
                    raise UnsupportedError(
                        f"the inputs hold over {MOST_NUMBERS:,} numbers, which is too many to "
                        "print. Write the report from a file, and its code will name that file"
                    )
                return repr(value) if math.isfinite(value) else f"float('{value}')"
            case None | str():
                return repr(value)
            case os.PathLike():
                return repr(os.fspath(value))
            case Mapping():
                pairs = [f"{self.code(k)}: {self.code(entry)}" for k, entry in value.items()]
                return _bracketed("{", pairs, "}")
            case list() | tuple() | range():
                return _bracketed("[", list(map(self.code, value)), "]")
        return self._object(value)

    def _object(self, value: Any) -> str:
        match value:
            case Fixed():
                return self.code(value.discount)
            case Each(labels=labels, entries=entries):
                return self.code(dict(zip(labels, entries, strict=True)) if labels else entries)
            case Success():
                return " & ".join(
                    self.call("pp.Success", [], _set(c.to_dict())) for c in value.criteria
                )
            case Likelihood():
                baseline = attrs.asdict(value.baseline)
                return self.call("pp.model", [value.name], _changed(value) | {"baseline": baseline})
            case Fit():
                current = {"current": _studies(value.model, value.current)}
                return self.call("pp.fit", [value.model], _keywords(value, value.prior) | current)
            case PowerPrior():
                return self.call("pp.PowerPrior", [value.model], _keywords(value, value))
            case Design() | DiscountRule() | Quadrature() | Study() if attrs.has(type(value)):
                return self.call(self._name(type(value)), [], _changed(value))
        family = getattr(getattr(value, "dist", None), "name", "")
        if hasattr(sys.modules.get("scipy.stats"), family):
            self.imports.add("from scipy import stats")
            return self.call(f"stats.{family}", value.args, value.kwds)
        if hasattr(value, "to_numpy"):
            columns = getattr(value, "columns", None)
            return self.code(
                value.to_numpy() if columns is None else {c: value[c] for c in columns}
            )
        raise UnsupportedError(f"an argument of type {type(value).__name__} has no form as code")

    def _name(self, cls: type) -> str:
        if getattr(sys.modules["powerprior"], cls.__name__, None) is cls:
            return f"pp.{cls.__name__}"
        if cls.__module__ == "__main__" or "<" in cls.__qualname__:
            raise UnsupportedError(f"the class {cls.__name__} is in no module that can be imported")
        self.imports.add(f"from {cls.__module__} import {cls.__name__}")
        return cls.__name__


def _set(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _changed(instance: Any) -> dict[str, Any]:
    """The arguments of an attrs instance that are not at their defaults."""
    pairs = [(f, getattr(instance, f.name)) for f in attrs.fields(type(instance)) if f.init]
    pairs = [pair for pair in pairs if not pair[0].metadata.get("derived")]
    return {
        field.alias: value
        for field, value in pairs
        if not (type(value) is type(field.default) and value == field.default)
    }


def _keywords(belief: Fit | PowerPrior, prior: PowerPrior) -> dict[str, Any]:
    history = {"historical": _studies(belief.model, belief.historical), "discount": prior.discount}
    return (history if belief.historical else {}) | _changed(belief.problem.settings)


def _studies(model: Model, studies: Iterable[Study]) -> list[Any]:
    """Each as a mapping, unless the model would read that as something else."""
    plain = [(s, _changed(s) | ({CHECKS: checks_of(s)} if checks_of(s) else {})) for s in studies]
    return [
        data
        if type(study) is model.study_type and not data.keys() & set(model.observation_fields[:1])
        else study
        for study, data in plain
    ]


def _bracketed(opening: str, parts: list[str], closing: str) -> str:
    joined = ", ".join(parts)
    if "\n" not in joined and len(opening + joined) < _WIDTH - 12:
        return f"{opening}{joined}{closing}"
    if all(part.lstrip("-")[0].isdigit() and " " not in part for part in parts):
        body = textwrap.fill(joined, _WIDTH - 12, break_on_hyphens=False)
    else:
        body = ",\n".join(parts)
    return f"{opening}\n{textwrap.indent(body, '    ')},\n{closing}" if parts else opening + closing
