"""Where a page came from: its inputs, the software and its tests, and how to write it again."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import importlib.util
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import attrs

from powerprior.basics.content import Block, Code, Facts, Text, TextTable
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.summary import study_table
from powerprior.fitting.trial import Trial
from powerprior.interfaces.likelihood import Model, arm_words
from powerprior.registry import registry
from powerprior.tables.inputs import omissions
from powerprior.testing import check
from powerprior.version import __version__

_LIBRARIES = (
    "numpy",
    "scipy",
    "attrs",
    "pluggy",
    "matplotlib",
    "jinja2",
    "pandas",
    "formulaic",
    "python-calamine",
)
_EXTRAS = "pyreadstat", "pyarrow"
_checked = functools.cache(check)


@attrs.frozen(kw_only=True)
class Origin:
    """The files that were read, and the command or code that reads them again."""

    recipe: Callable[[], Code]
    trial: Trial | None = None
    plan_file: Path | None = None
    plan_bytes: bytes = b""


def inputs(origin: Origin, arms: Mapping[str, JointDistribution]) -> Iterator[Block]:
    for name, arm in arms.items():
        if arm.historical or arm.problem.current:
            yield study_table(
                arm.problem, f"The {arm_words(name, arm.model)}'s data, as the model read them"
            )
    trial = origin.trial
    facts: dict[str, str] = {}
    if trial:
        yield from map(Text, omissions(trial.use(*(arm.model for arm in arms.values()))))
    files = [table for table in (trial.tables if trial else ()) if table.file]
    for place, table in enumerate(files, 1):
        which = f"table {place}" if len(files) > 1 else "the table"
        facts[which.removeprefix("the ").capitalize()] = table.name
        facts[f"SHA-256 of {which}"] = str(table.sha256)
    if origin.plan_file:
        digest = hashlib.sha256(origin.plan_bytes).hexdigest()
        facts |= {"Plan": str(origin.plan_file), "SHA-256 of the plan": digest}
    yield (
        Facts(facts) if facts else Text("The inputs came from Python, so there is no file to hash.")
    )
    if origin.plan_file:
        yield Text("The plan follows. Any option under “Reproducing this report” overrides it.")
        yield Code(origin.plan_bytes.decode("utf-8-sig").strip(), "toml")


def conformance(models: Iterable[Model]) -> Iterator[Block]:
    for cls in dict.fromkeys(map(type, models)):
        found = _checked(cls)
        yield Text(
            f"The model {found.name} {'passed' if found.passed else 'FAILED'} the conformance "
            f"suite, run on its example data as this report was written: {found.tally}.",
            "plain" if found.passed else "caution",
        )
        others = [result for result in found.results if result.status != "passed"]
        if others:
            yield TextTable(
                ["Result", "Law", "Why"], [[r.status, r.statement, r.detail] for r in others], 3
            )
        held = dict.fromkeys(r.law.replace("_", " ") for r in found.results if r.status == "passed")
        yield Text(f"Laws that held: {'; '.join(held) or 'none'}.", "note")


def versions(models: Iterable[Model]) -> Iterator[Block]:
    facts, installed = {"powerprior": __version__}, registry()
    for model in models:
        offer = installed.offers("model").get(model.name)
        is_installed = offer and offer.cls is type(model)
        source = installed.source(offer.plugin) if offer and is_installed else ("not registered",)
        facts[f"Model {model.name}"] = " ".join(filter(None, source))
    facts["Python"] = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    names = *_LIBRARIES, *filter(importlib.util.find_spec, _EXTRAS)
    facts["Libraries"] = ", ".join(f"{n} {importlib.metadata.version(n)}" for n in names)
    yield Facts(facts)


def reproduction(origin: Origin) -> Iterator[Block]:
    code = origin.recipe()
    yield Text("With the versions above, and any files that it names, this gives the same results.")
    yield code
