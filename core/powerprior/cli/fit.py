"""powerprior fit"""

from __future__ import annotations

import argparse

from powerprior.basics.output import to_json
from powerprior.cli.options import add_json_option, add_plan_options, read_plan
from powerprior.plans.analysis import analyse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_options(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    analysis = analyse(read_plan(arguments))
    print(to_json("fit", analysis.to_dict()) if arguments.json else analysis)
