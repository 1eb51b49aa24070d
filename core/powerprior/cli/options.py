"""The options that the commands share, and how they override a plan."""

from __future__ import annotations

import argparse
from pathlib import Path

import attrs

from powerprior.plan import Plan


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, help="a table of studies, or a TOML plan")
    parser.add_argument("--plan", type=Path, help="a TOML plan; options override it")
    parser.add_argument("--model", help="the model's name; see 'powerprior models'")
    parser.add_argument("--discount", help="a number, or a rule such as 'learned(1, 1)'")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def read_plan(arguments: argparse.Namespace) -> Plan:
    """The plan, if any, with the options laid over it."""
    file, path = arguments.file, arguments.plan
    if file and file.suffix.lower() == ".toml":
        file, path = None, file
    given = {"data": file and str(file), "model": arguments.model, "discount": arguments.discount}
    plan = Plan.read(path) if path else Plan()
    return attrs.evolve(plan, **{key: value for key, value in given.items() if value is not None})
