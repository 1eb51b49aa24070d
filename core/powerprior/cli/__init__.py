"""The command line. Each command is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from powerprior.errors import PowerPriorError
from powerprior.version import __version__

COMMANDS = {
    "fit": "fit a table of studies",
    "sensitivity": "cross discounts with models, and see whether the verdict changes",
    "design": "compute a design's operating characteristics from a plan",
    "report": "write an analysis or a design as one HTML file",
    "models": "list the installed models",
    "check": "run the conformance suite on installed plugins",
    "new-plugin": "write a new plugin package with a working model",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(prog="powerprior", description="Exact power priors.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if argv[:1] == [name]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"powerprior.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv, argparse.Namespace(argv=argv))
    try:
        return int(arguments.run(arguments) or 0)
    except PowerPriorError as error:
        print(f"powerprior: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("powerprior: stopped", file=sys.stderr)
        return 130
