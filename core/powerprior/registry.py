"""Finds plugins, and builds models and rules by name."""

from __future__ import annotations

import functools
import importlib.metadata
import inspect
from collections.abc import Mapping
from typing import Any

import attrs
import pluggy

from powerprior import builtin_rules, hookspecs
from powerprior.conversion import Conversion
from powerprior.discounts.interface import DiscountRule
from powerprior.errors import InputError, PluginError, unknown
from powerprior.fields import build
from powerprior.likelihood import ConjugateLikelihood, Model
from powerprior.quadrature.interface import Quadrature

KINDS: dict[str, tuple[str, type[Any]]] = {
    "model": ("powerprior_models", ConjugateLikelihood),
    "quadrature rule": ("powerprior_quadratures", Quadrature),
    "discount rule": ("powerprior_discount_rules", DiscountRule),
    "conversion": ("powerprior_conversions", Conversion),
}


class Registry:
    """The plugins in use. A faulty one is set aside under its name, and the rest keep working."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("powerprior")
        self.manager.add_hookspecs(hookspecs)
        self.manager.register(builtin_rules, "powerprior")
        self._faults: list[str] = []
        self._classes: dict[str, dict[str, type[Any]]] = {}

    def load_entry_points(self) -> None:
        # pluggy's own loader stops at the first import that fails, and drops a repeated name.
        for entry in importlib.metadata.entry_points(group="powerprior"):
            try:
                self.manager.register(entry.load(), f"{entry.name} ({entry.value})")
            except Exception as error:
                self._faults.append(f"plugin {entry.name!r} failed to load: {error!r}")

    def classes(self, kind: str) -> dict[str, type[Any]]:
        """The classes of one kind, by name."""
        if kind not in self._classes:
            self._classes[kind] = self._collect(kind)
        return self._classes[kind]

    def faults(self) -> list[str]:
        """What is wrong with each plugin that was set aside."""
        for kind in KINDS:
            self.classes(kind)
        return list(self._faults)

    def find(self, kind: str, name: str) -> type[Any]:
        classes = self.classes(kind)
        if name not in classes:
            raise unknown(kind, name, sorted(classes))
        return classes[name]

    def _collect(self, kind: str) -> dict[str, type[Any]]:
        hook, base = KINDS[kind]
        found: dict[str, type[Any]] = {}
        for implementation in getattr(self.manager.hook, hook).get_hookimpls():
            try:
                for cls in implementation.function():
                    _validate(cls, base)
                    if found.setdefault(cls.name, cls) is not cls:
                        raise PluginError(f"it repeats the {kind} name {cls.name!r}")
            except Exception as error:
                self._faults.append(f"plugin {implementation.plugin_name!r}: {error}")
        return found


def _validate(cls: Any, base: type[Any]) -> None:
    if not (inspect.isclass(cls) and issubclass(cls, base)):
        raise PluginError(f"{cls!r} is not a subclass of {base.__name__}")
    missing = sorted(vars(cls)["__abstractmethods__"]) + ([] if hasattr(cls, "name") else ["name"])
    if missing:
        raise PluginError(f"{cls.__name__} lacks {', '.join(missing)}")


@functools.cache
def registry() -> Registry:
    """The installed plugins, loaded on first use."""
    installed = Registry()
    installed.load_entry_points()
    return installed


def models() -> list[str]:
    """The names of the models that are available."""
    return sorted(registry().classes("model"))


def model(
    name: str | Model, /, baseline: Mapping[str, Any] | None = None, **constants: Any
) -> Model:
    """A model by name, with its baseline prior and its constants. Both have defaults."""
    if baseline is not None:
        constants["baseline"] = baseline
    if isinstance(name, ConjugateLikelihood):
        if not constants:
            return name
        present = {f.alias: getattr(name, f.name) for f in attrs.fields(type(name)) if f.init}
        return build(type(name), present | constants, "model constant")
    if not isinstance(name, str):
        raise InputError(f"model must be a model or a model's name, got {name!r}")
    built: Model = build(registry().find("model", name), constants, "model constant")
    return built


def quadrature_rule(rule: str | Quadrature | None) -> Quadrature | None:
    """A quadrature rule from its name."""
    if isinstance(rule, str):
        built: Quadrature = registry().find("quadrature rule", rule)()
        return built
    if rule is None or isinstance(rule, Quadrature):
        return rule
    raise InputError(f"quadrature must be a rule or a rule's name, got {rule!r}")
