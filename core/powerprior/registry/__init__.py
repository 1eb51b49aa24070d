"""Finds plugins, and builds models and rules by name."""

from __future__ import annotations

import functools
import importlib.metadata
import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import attrs
import pluggy

from powerprior.basics.fields import build
from powerprior.discounts.interface import DiscountRule
from powerprior.errors import InputError, PluginError, unknown
from powerprior.interfaces.conversion import Conversion
from powerprior.interfaces.likelihood import Likelihood, Model
from powerprior.quadrature.interface import Quadrature
from powerprior.registry import builtin_rules, hookspecs
from powerprior.version import __version__

KINDS: dict[str, tuple[str, type[Any]]] = {
    "model": ("powerprior_models", Likelihood),
    "quadrature rule": ("powerprior_quadratures", Quadrature),
    "discount rule": ("powerprior_discount_rules", DiscountRule),
    "conversion": ("powerprior_conversions", Conversion),
}

PluginT = TypeVar("PluginT")

_BUILT_IN = "powerprior"
_BY_HAND = "pp.register"


class Fault(NamedTuple):
    """What is wrong with a plugin, and the name of the model or rule that it affects."""

    plugin: str
    problem: str
    name: str | None = None

    def __str__(self) -> str:
        return f"plugin {self.plugin!r} {self.problem}"


class Offer(NamedTuple):
    """A model or rule, and the plugin that provides it."""

    plugin: str
    cls: type[Any]


class Registry:
    """The plugins in use. A faulty one is set aside under its name, and the rest keep working."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("powerprior")
        self.manager.add_hookspecs(hookspecs)
        #: What `register` added, by kind and name.
        self.by_hand: dict[tuple[str, str], type[Any]] = {}
        self._entries: dict[str, importlib.metadata.EntryPoint] = {}
        self._load_faults: list[Fault] = []
        self._collected: dict[str, tuple[dict[str, Offer], list[Fault]]] = {}

    def load_entry_points(self) -> None:
        # pluggy's own loader stops at the first import that fails, and drops a repeated name.
        entries = importlib.metadata.entry_points(group="powerprior")
        for entry in sorted(entries, key=lambda entry: (entry.name, entry.value)):
            shared = len(entries.select(name=entry.name)) > 1 or entry.name == _BUILT_IN
            label = entry.value if shared else entry.name
            self._entries.setdefault(label, entry)
            try:
                self.add(entry.load(), label)
            except (Exception, SystemExit) as error:
                self._load_faults.append(Fault(label, f"failed to load: {_cause(error)}", label))

    def add(self, plugin: object, label: str) -> None:
        """Add a module or object that implements hooks."""
        if self.manager.is_registered(plugin):
            return
        try:
            self.manager.register(plugin, label)
            self.manager.check_pending()  # refuses a misspelt hook
            if not self.manager.get_hookcallers(plugin):
                raise PluginError("it has no function marked @hookimpl")
        except Exception:
            if self.manager.is_registered(plugin):
                self.manager.unregister(plugin)
            raise

    def offers(self, kind: str) -> dict[str, Offer]:
        """The classes of one kind and their plugins, by name."""
        added = self.by_hand.items()
        by_hand = {name: Offer(_BY_HAND, cls) for (of, name), cls in added if of == kind}
        return self._collect(kind)[0] | by_hand

    def classes(self, kind: str) -> dict[str, type[Any]]:
        """The classes of one kind, by name."""
        return {name: offer.cls for name, offer in self.offers(kind).items()}

    def faults(self, kinds: Iterable[str] = KINDS) -> list[Fault]:
        """What is wrong with each plugin that was set aside, in whole or in part."""
        return self._load_faults + [fault for kind in kinds for fault in self._collect(kind)[1]]

    def find(self, kind: str, name: str) -> type[Any]:
        """The class of this name. If a plugin's fault may be why there is none, the error says."""
        offers, faults = self.offers(kind), self._collect(kind)[1]
        if name in offers:
            for fault in faults:
                if fault.name == name and offers[name].plugin != _BY_HAND:
                    source = offers[name].plugin
                    warnings.warn(f"using {name!r} from plugin {source!r}; {fault}", stacklevel=2)
            return offers[name].cls
        faults = self.faults([kind])
        if own := [str(fault) for fault in faults if fault.name == name]:
            raise PluginError(f"the {kind} {name!r} is not available: {'; '.join(own)}")
        error = unknown(kind, name, sorted(offers))
        if faults:
            error.args = (f"{error} It may be in a faulty plugin: {'; '.join(map(str, faults))}",)
        raise error

    def _collect(self, kind: str) -> tuple[dict[str, Offer], list[Fault]]:
        if kind not in self._collected:
            faults: list[Fault] = []
            rivals: dict[str, dict[type[Any], Offer]] = {}
            for offer in self._valid_offers(kind, faults):
                rivals.setdefault(offer.cls.name, {}).setdefault(offer.cls, offer)
            offers: dict[str, Offer] = {}
            for name, claims in rivals.items():
                offers |= self._settle(kind, name, list(claims.values()), faults)
            self._collected[kind] = offers, faults
        return self._collected[kind]

    def _valid_offers(self, kind: str, faults: list[Fault]) -> Iterator[Offer]:
        hook, base = KINDS[kind]
        for implementation in getattr(self.manager.hook, hook).get_hookimpls():
            plugin = implementation.plugin_name
            try:
                classes = list(implementation.function())
            except (Exception, SystemExit) as error:
                faults.append(Fault(plugin, f"failed in {hook}: {_cause(error)}", plugin))
                continue
            for cls in classes:
                if problem := defect(cls, base):
                    faults.append(
                        Fault(plugin, f"is faulty: {problem}", getattr(cls, "name", None))
                    )
                else:
                    yield Offer(plugin, cls)

    def _settle(
        self, kind: str, name: str, claims: list[Offer], faults: list[Fault]
    ) -> dict[str, Offer]:
        """A contested name keeps the meaning that the manual gives it, or else has none.

        Each rival stays in use as "plugin:name", so no answer depends on the order of loading.
        """
        if len(claims) == 1:
            return {name: claims[0]}
        settled, plugins = {}, [offer.plugin for offer in claims]
        for offer in claims:
            problem = f"repeats the {kind} name {name!r}"
            if plugins.count(offer.plugin) > 1:
                faults.append(Fault(offer.plugin, f"{problem} in {offer.cls.__name__}", name))
            elif self.source(offer.plugin)[0] == _BUILT_IN:
                settled[name] = offer
            else:
                qualified = f"{offer.plugin}:{name}"
                settled[qualified] = offer
                faults.append(Fault(offer.plugin, f"{problem}; ask for {qualified!r}", name))
        return settled

    def source(self, plugin: str) -> tuple[str, str | None]:
        """The name and version of the distribution that a plugin was installed with."""
        distribution = self._entries[plugin].dist if plugin in self._entries else None
        if distribution:
            return distribution.name, distribution.version
        return plugin, __version__ if plugin == _BUILT_IN else None


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"


def defect(cls: Any, base: type[Any]) -> str | None:
    """Why `cls` does not implement the interface `base`, if it does not."""
    if not (inspect.isclass(cls) and issubclass(cls, base)):
        return f"{cls!r} is not a subclass of {base.__name__}"
    declared = [name for each in base.__mro__ for name in inspect.get_annotations(each)]
    unset = [name for name in declared if not hasattr(cls, name)]
    if missing := sorted([*vars(cls)["__abstractmethods__"], *unset]):
        return f"{cls.__name__} lacks {', '.join(missing)}"
    name = getattr(cls, "name", None)
    if not (isinstance(name, str) and name):
        return f"the name of {cls.__name__} must be plain text, with no annotation: name = '...'"
    return None


@functools.cache
def registry() -> Registry:
    """The installed plugins, loaded on first use."""
    installed = Registry()
    installed.add(builtin_rules, _BUILT_IN)
    installed.load_entry_points()
    return installed


def register(plugin: PluginT) -> PluginT:
    """Make a model or rule available by its name in this process, without packaging it.

    A class that is defined again, as when a notebook cell is rerun, replaces its old self. Any
    other repeat of a name is refused.

    Args:
        plugin: A model, quadrature rule, discount rule or conversion class, or a module with hooks.

    Returns:
        `plugin`, so that `@register` can decorate a class.

    Raises:
        PluginError: `plugin` does not implement an interface, or its name is taken.

    Examples:
        >>> @pp.register
        ... class FineGrid(pp.Grid):
        ...     name = "fine-grid"
        >>> pp.registry.unregister("fine-grid")
    """
    installed, added = registry(), {}
    for (kind, name), cls in _provided(plugin).items():
        present = installed.offers(kind).get(name)
        if present and present.cls is cls:
            continue
        if present and (present.plugin, repr(present.cls)) != (_BY_HAND, repr(cls)):
            remedy = f", or call powerprior.registry.unregister({name!r}) first"
            raise PluginError(
                f"the {kind} name {name!r} is taken by {present.cls.__name__}, from "
                f"{present.plugin!r}; choose another{remedy if present.plugin == _BY_HAND else ''}"
            )
        added[kind, name] = cls
    installed.by_hand |= added
    return plugin


def unregister(name: str) -> None:
    """Undo `register` for the model or rule of this name.

    Args:
        name: The name that it was registered under.

    Raises:
        InputError: `register` added nothing of this name.
    """
    by_hand = registry().by_hand
    keys = [key for key in by_hand if key[1] == name]
    if not keys:
        raise unknown("registered name", name, [key[1] for key in by_hand])
    for key in keys:
        del by_hand[key]


def _provided(plugin: Any) -> dict[tuple[str, str], type[Any]]:
    for kind, (_, base) in KINDS.items():
        if isinstance(plugin, base):
            raise PluginError(f"register the class {type(plugin).__name__}, not an instance of it")
        if base in getattr(plugin, "__mro__", ()):
            if problem := defect(plugin, base):
                raise PluginError(problem)
            return {(kind, plugin.name): plugin}
    alone, label = Registry(), getattr(plugin, "__name__", repr(plugin))
    try:
        alone.add(plugin, label)
    except Exception as error:
        raise PluginError(f"{label} is not a model, a rule or a plugin: {_cause(error)}") from None
    if faults := alone.faults():
        raise PluginError("; ".join(map(str, faults)))
    return {(kind, name): cls for kind in KINDS for name, cls in alone.classes(kind).items()}


def models() -> list[str]:
    """The models that are available, built in or from plugins.

    Returns:
        Their names, sorted.

    Examples:
        >>> "beta-binomial" in pp.models()
        True
    """
    return sorted(registry().classes("model"))


def model(
    name: str | Model, /, baseline: Mapping[str, Any] | None = None, **constants: object
) -> Model:
    """A model with its baseline prior and its constants. Both have defaults.

    Args:
        name: One of the names in `models()`, or a model to change.
        baseline: The fields of the prior before any data. The command `powerprior models` lists
            each model's.
        **constants: What the model takes as known, such as `sigma`.

    Returns:
        The model, for `fit` or `PowerPrior`.

    Raises:
        InputError: The name, a field of the baseline or a constant is unknown or not valid.
        PluginError: The model's plugin is faulty.

    Examples:
        >>> jeffreys = pp.model("beta-binomial", baseline={"alpha": 0.5, "beta": 0.5})
        >>> round(pp.fit(jeffreys, current={"events": 9, "n": 25}).theta.mean(), 3)
        0.365
    """
    if baseline is not None:
        constants["baseline"] = baseline
    if isinstance(name, Likelihood):
        if not constants:
            return name
        present = {f.alias: getattr(name, f.name) for f in attrs.fields(type(name)) if f.init}
        return build(type(name), present | constants, "model argument")
    if not isinstance(name, str):
        raise InputError(f"model must be a model or a model's name, got {name!r}")
    built: Model = build(registry().find("model", name), constants, "model argument")
    return built


def quadrature_rule(rule: str | Quadrature | None) -> Quadrature | None:
    """A quadrature rule from its name."""
    if isinstance(rule, str):
        built: Quadrature = registry().find("quadrature rule", rule)()
        return built
    if rule is None or isinstance(rule, Quadrature):
        return rule
    raise InputError(f"quadrature must be a rule or a rule's name, got {rule!r}")
