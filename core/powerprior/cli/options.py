"""The options that the commands share, and how they override a plan."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Any

import attrs

from powerprior.errors import InputError
from powerprior.plans.plan import TOO_LONG, Plan

_REPLACED = (
    *("historical", "current", "sheet", "decimal", "encoding"),
    *("model", "discount", "parameter", "tolerance", "quadrature", "seed"),
)
_MERGED = "baseline", "constants", "columns"
_SUCCESS = "scale", "above", "below", "probability"


class _Once(argparse.Action):
    """For a file, of which argparse would keep the last and drop the others."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "takes one file")
        setattr(namespace, self.dest, values)


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each key of a plan that all commands share."""
    parser.add_argument(
        "file", nargs="?", type=Path, help="a text, xlsx, SAS or Parquet table, or a plan"
    )
    parser.add_argument("--plan", type=Path, help="a TOML plan; options override it")
    setting: dict[str, Any] = {"action": "append", "type": _setting, "metavar": "NAME=VALUE"}

    add = parser.add_argument_group("model and discount").add_argument
    add("--model", metavar="NAME", help="see 'powerprior models'")
    add("--formula", metavar="TEXT", help="of a regression, such as 'outcome ~ treatment + age'")
    add("--baseline", **setting, help="a field of the baseline prior, such as alpha=0.5")
    add("--constant", **setting, dest="constants", help="a constant of the model, such as sigma=8")
    add(
        "--discount",
        metavar="RULE",
        help="a number, a rule such as 'learned(2, 3, upper=0.8)' or shared, or a list with an "
        "entry for each study, such as '[0.5, learned]' (default: learned)",
    )

    add = parser.add_argument_group("success rule").add_argument
    add("--parameter", metavar="NAME", help="the parameter of interest (default: the first)")
    add("--scale", metavar="NAME", help="difference, ratio, odds-ratio, rate-ratio or hazard-ratio")
    add("--above", type=float, metavar="X", help="the claim is that the value exceeds X")
    add("--below", type=float, metavar="X", help="the claim is that the value is less than X")
    add("--probability", type=float, metavar="P", help="the probability that the claim needs")

    add = parser.add_argument_group("reading the tables").add_argument
    add(
        "--historical",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="tables of historical data, which need no source column",
    )
    add("--current", action=_Once, metavar="FILE", help="the table of the current trial")
    add(
        "--where",
        action="append",
        type=_condition,
        metavar="COLUMN=VALUE",
        help="keeps the rows with this value; two values of one column mean either",
    )
    add(
        "--column",
        action="append",
        type=_pair,
        dest="columns",
        metavar="YOURS=OURS",
        help="what a column holds, such as Responders=events",
    )
    add(
        "--label",
        action="append",
        type=_label,
        dest="labels",
        metavar="COLUMN:YOURS=OURS",
        help="what a label means, such as arm:Placebo=control or outcome:Responder=1",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--decimal", metavar="MARK", help="the decimal mark, '.' or ',', to settle such as 1,236")
    add("--encoding", metavar="NAME", help="a text or SAS file's encoding (default: detected)")

    add = parser.add_argument_group("numerics").add_argument
    add("--tolerance", type=float, metavar="X", help="the largest numerical error to accept")
    add("--quadrature", metavar="NAME", help="a quadrature rule, in place of the automatic choice")
    add("--seed", type=int, metavar="N", help="seeds whatever is random or quasi-random")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def read_plan(arguments: argparse.Namespace) -> Plan:
    """The plan, if any, with the options laid over it."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    file, path = arguments.file, arguments.plan
    if file and file.suffix.lower() == ".toml":
        if path:
            raise InputError(f"two plans were given, {file} and {path}")
        file, path = None, file
    plan = Plan.read(path) if path else Plan()

    changes = {name: given[name] for name in _REPLACED if name in given}
    changes |= {name: getattr(plan, name) | dict(given.get(name, ())) for name in _MERGED}
    changes["constants"] |= {"formula": given["formula"]} if "formula" in given else {}
    labels = dict(plan.labels)
    for column, theirs, ours in given.get("labels", ()):
        planned = labels.get(column, {})
        labels[column] = planned | {theirs: ours} if isinstance(planned, dict) else planned
    where: dict[str, Any] = {}
    for column, value in given.get("where", ()):
        where.setdefault(column, []).append(value)
    # An option replaces the plan's values for its column, in whatever letter case that has.
    replaced = set(map(str.casefold, where))
    changes["where"] = {k: v for k, v in plan.where.items() if k.casefold() not in replaced} | where
    success = _success(plan.success, {name: given[name] for name in _SUCCESS if name in given})
    data = str(file) if file else plan.data
    return attrs.evolve(plan, data=data, labels=labels, success=success, **changes)


def _success(planned: Any, given: dict[str, Any]) -> Any:
    if not given:
        return planned
    if isinstance(planned, list):
        raise InputError(f"the plan has several success rules, so --{min(given)} fits none of them")
    # A bound on the command line replaces the plan's claim, on whichever side that was.
    bounds = {"above", "below"}
    dropped = bounds if bounds & given.keys() else set()
    return {key: value for key, value in (planned or {}).items() if key not in dropped} | given


def _pair(text: str, *, first: bool = False) -> tuple[str, str]:
    """The two sides of the last '=', or of the first. The user's own text may hold another."""
    left, _, right = map(str.strip, text.partition("=") if first else text.rpartition("="))
    if not (left and right):
        raise argparse.ArgumentTypeError(f"expected two things joined by '=', got {text!r}")
    return left, right


def _condition(text: str) -> tuple[str, str]:
    """A column and its value, which may be empty or hold another '='."""
    column, equals, value = map(str.strip, text.partition("="))
    if not (column and equals):
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, got {text!r}")
    return column, value


def _label(text: str) -> tuple[str, str, str]:
    left, ours = _pair(text)
    column, colon, theirs = left.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError(
            f"name the column, as in arm:Placebo=control, got {text!r}"
        )
    return column.strip(), theirs, ours


def _setting(text: str) -> tuple[str, Any]:
    """A name and its value, which is a number, a TOML value such as [1, 2], or else text."""
    import tomllib

    name, value = _pair(text, first=True)
    try:
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return name, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(f"{name} {TOO_LONG}") from None
    with contextlib.suppress(ValueError):
        return name, float(value)
    return name, value
