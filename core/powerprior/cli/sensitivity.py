"""powerprior sensitivity"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import attrs

from powerprior.basics.output import check_output
from powerprior.cli.options import add_json_option, add_plan_options, read_plan
from powerprior.errors import InputError
from powerprior.plans.sensitivity import planned_sensitivity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.conflict_handler = "resolve"  # here --model and --discount take several values
    add_plan_options(parser)
    add = parser.add_argument_group("what to vary").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--models", "--model", **several, metavar="NAME", help="see 'powerprior models'")
    add("--formulas", **several, metavar="TEXT", help="each is tried with each regression model")
    add(
        "--discounts",
        "--discount",
        **several,
        metavar="RULE",
        help="numbers, and rules such as 'learned(2, 3)' (default: 0 0.25 0.5 0.75 1 learned)",
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also save the table as CSV")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    plan = read_plan(arguments)
    check_output(arguments.csv, [arguments.file, arguments.plan, *plan.tables])
    if arguments.models and (arguments.baseline or arguments.constants):
        owner = plan.model if plan.model in arguments.models else arguments.models[0]
        plan = attrs.evolve(plan, model=owner)
    given = {name: getattr(arguments, name) for name in ("models", "discounts")}
    varied = plan.sensitivity | {name: value for name, value in given.items() if value}
    if arguments.formulas:
        names = arguments.models or [plan.model]
        varied["models"] = {
            f"{name}, " * (len(names) > 1) + formula: {
                "model": name,
                "baseline": plan.baseline,
                "constants": plan.constants | {"formula": formula},
            }
            for name in names
            for formula in arguments.formulas
        }
    table = planned_sensitivity(attrs.evolve(plan, sensitivity=varied))
    if arguments.csv:
        table.to_csv(arguments.csv)
    print(table.to_json().rstrip() if arguments.json else table)
    if all(table["reason"]):
        raise InputError(f"no row could be computed: {table['reason'][0]}")
