"""powerprior report"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from powerprior.basics.content import Code
from powerprior.cli.options import add_plan_options, read_plan
from powerprior.reports.page import require_extra
from powerprior.reports.sources import KINDS, report_plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_options(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the HTML file to write")
    add(
        "--kind",
        choices=KINDS,
        help="default: a design if the plan has one and the table has no final data",
    )


def run(arguments: argparse.Namespace) -> None:
    require_extra()
    plan, file = read_plan(arguments), arguments.file
    plan_file = file if file and file.suffix.lower() == ".toml" else arguments.plan
    command = Code(shlex.join(["powerprior", *arguments.argv]), "shell")
    print(report_plan(plan, plan_file, arguments.output, arguments.kind, lambda: command))
