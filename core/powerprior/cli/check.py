"""powerprior check"""

from __future__ import annotations

import argparse
import datetime
import importlib.metadata
import platform
from pathlib import Path
from typing import Any

from powerprior.basics.output import to_json, write_whole
from powerprior.cli.options import add_json_option
from powerprior.registry import KINDS, registry
from powerprior.testing.runner import check, kinds_of

_LIBRARIES = ("numpy", "scipy", "attrs", "pluggy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a model, rule or conversion; the default is all"
    )
    parser.add_argument("--record", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument("--verbose", action="store_true", help="list the laws that passed too")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    installed = registry()
    chosen = [(kind, name) for name in arguments.names for kind in kinds_of(name)] or [
        (kind, name) for kind in KINDS for name in sorted(installed.classes(kind))
    ]
    classes = [installed.find(kind, name) for kind, name in chosen]
    checks: list[dict[str, Any]] = []
    for (kind, name), cls in zip(chosen, classes, strict=True):
        found = check(cls)
        distribution, version = installed.source(installed.offers(kind)[name].plugin)
        checks.append({"distribution": distribution, "version": version} | found.to_dict())
        if not arguments.json:
            print(found.text(verbose=arguments.verbose), flush=True)
    # A fault elsewhere goes on the record, but does not count against a model that was named.
    faults = [str(fault) for fault in installed.faults()]
    counted = [] if arguments.names else faults
    passed = all(each["passed"] for each in checks) and not counted
    content = {"passed": passed, **_circumstances(), "checks": checks, "faults": faults}
    record = to_json("check", content)
    if arguments.json:
        print(record)
    else:
        for fault in counted:
            print(f"FAILED {fault}")
    if arguments.record:
        write_whole(arguments.record, record + "\n")
    return 0 if passed else 1


def _circumstances() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "platform": platform.platform(),
        "versions": {"python": platform.python_version()} | versions,
    }
