"""powerprior new-plugin"""

from __future__ import annotations

import argparse
from pathlib import Path

from powerprior.scaffold import write_plugin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the model's name, such as 'weibull-scale'")
    parser.add_argument("--numerical", action="store_true", help="for one with no conjugate prior")


def run(arguments: argparse.Namespace) -> None:
    folder = write_plugin(arguments.name, Path(), numerical=arguments.numerical)
    print(f"Wrote {folder}. Install it and check it:\n")
    print(f"    pip install -e ./{folder}\n    powerprior check {arguments.name}")
