"""powerprior models"""

from __future__ import annotations

import argparse
import inspect
import textwrap
from typing import Any

import attrs

from powerprior.basics.content import Facts, as_text
from powerprior.basics.output import to_json
from powerprior.cli.options import add_json_option
from powerprior.interfaces.likelihood import Likelihood
from powerprior.interfaces.study import Layout
from powerprior.registry import KINDS, Fault, Offer, registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    installed = registry()
    models, faults = [], installed.faults()
    for name, offer in sorted(installed.offers("model").items()):
        try:
            models.append(_describe(name, offer))
        except Exception as error:
            faults.append(Fault(offer.plugin, f"cannot build the model {name!r}: {error!r}", name))
    others = {f"{kind}s": sorted(installed.classes(kind)) for kind in KINDS if kind != "model"}
    if arguments.json:
        lists = {kind.replace(" ", "_"): names for kind, names in others.items()}
        problems = [fault._asdict() for fault in faults]
        print(to_json("models", {"models": models, **lists, "faults": problems}))
        return
    print("\n\n".join(map(_text, models)), end="\n\n")
    print(as_text([Facts({kind.capitalize(): ", ".join(names) for kind, names in others.items()})]))
    if faults:
        print("\nFaulty plugins", *(f"  {fault}" for fault in faults), sep="\n")


def _describe(name: str, offer: Offer) -> dict[str, Any]:
    cls = offer.cls
    own = [field for field in attrs.fields(cls) if field.init and not field.name.startswith("_")]
    defaults = {field.alias: _default(field) for field in own}
    required = [field.alias for field in own if field.default is attrs.NOTHING]
    # A model that needs a constant cannot be built here, so its class speaks for it.
    layouts = Likelihood.layouts(cls, ()) if required else cls().layouts(())  # type: ignore[arg-type]
    if "formula" in required:
        layouts = (Layout(required=("the columns of its formula",), observations=True),)
    baseline = defaults.pop("baseline")
    distribution, version = registry().source(offer.plugin)
    return {
        "name": name,
        "description": inspect.cleandoc(cls.__doc__ or "").partition("\n")[0],
        "theta": cls.meaning,
        "columns": [attrs.asdict(layout) for layout in layouts],
        "baseline": attrs.asdict(baseline) if attrs.has(type(baseline)) else baseline or {},
        "constants": defaults,
        "required": required,
        "distribution": distribution,
        "version": version,
    }


def _default(field: attrs.Attribute[Any]) -> Any:
    default: Any = field.default
    if hasattr(default, "factory"):
        return None if default.takes_self else default.factory()
    return None if default is attrs.NOTHING else default


def _text(model: dict[str, Any]) -> str:
    def settings(values: dict[str, Any]) -> str:
        unset = {key: "required" if key in model["required"] else "optional" for key in values}
        return ", ".join(
            f"{key} ({unset[key]})" if value is None else f"{key}={value}".removesuffix(".0")
            for key, value in values.items()
        )

    rows = [["theta", model["theta"]]]
    for layout in model["columns"]:
        columns = [*layout["required"], *(f"[{name}]" for name in layout["optional"])]
        rows.append([f"{'patient' if layout['observations'] else 'study'} row", ", ".join(columns)])
    rows += [[key, settings(model[key])] for key in ("baseline", "constants") if model[key]]
    rows.append(["from", f"{model['distribution']} {model['version'] or ''}"])
    lines = "\n".join(
        f"{name:{max(len(row[0]) for row in rows)}}  {text}".rstrip() for name, text in rows
    )
    return f"{model['name']}: {model['description']}\n" + textwrap.indent(lines, "  ")
