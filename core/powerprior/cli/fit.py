"""powerprior fit"""

from __future__ import annotations

import argparse

from powerprior.cli.options import add_json_option, add_plan_options, read_plan
from powerprior.output import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_options(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    plan = read_plan(arguments)
    summary = plan.trial().fit(plan.built_model(), **plan.options).summary()
    print(to_json("fit", summary.to_dict()) if arguments.json else summary)
