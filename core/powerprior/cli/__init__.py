"""The command line. Each command is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from powerprior.errors import InputError, PowerPriorError, unknown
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

_REFUSED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


class _UsageError(InputError):
    """The words on the command line do not make a command."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if argv is None:
        atexit.register(gc.freeze)  # Python's last collection takes a tenth of a short run
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a study's name can be in any script
    try:
        try:
            arguments = _parse(sys.argv[1:] if argv is None else list(argv))
            return int(arguments.run(arguments) or 0)
        finally:
            print(end="", flush=True)
    except PowerPriorError as error:
        return _fail(f"error: {error}", _MISUSED if isinstance(error, _UsageError) else _REFUSED)
    except KeyboardInterrupt:
        return _fail("stopped", _INTERRUPTED)
    except MemoryError:
        return _fail("error: there is not enough memory", _REFUSED)
    except OSError as error:
        if error.filename is None:  # the output failed, and would fail again as Python exits
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        return _fail(f"error: {error}", _REFUSED)


def _fail(message: str, status: int) -> int:
    print(f"powerprior: {message}", file=sys.stderr)
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="powerprior", description="Exact power priors.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    if not argv or argv[0].startswith("-"):
        return parser.parse_args(argv or ["--help"])
    name, *words = argv
    if name not in COMMANDS:
        raise _UsageError(unknown("command", name, COMMANDS))

    # Only the chosen command pays for its imports.
    module = importlib.import_module(f"powerprior.cli.{name.replace('-', '_')}")
    command = commands.choices[name]
    module.add_arguments(command)
    known = argparse.Namespace(argv=argv, command=name, run=module.run)
    arguments, rest = command.parse_known_args(_joined(words), known)
    for word in rest:
        if word.startswith("--"):
            options = re.findall(r"--[a-z][\w-]+", command.format_usage())
            raise _UsageError(unknown("option", word.partition("=")[0], options))
    if rest:
        command.error(f"unexpected {' '.join(rest)!r}; put quotes around a value that has spaces")
    return arguments


def _joined(words: list[str]) -> list[str]:
    """Each negative number joined to its option, because argparse takes -1e-3 for an option."""
    joined: list[str] = []
    for word in words:
        is_negative = word[:1] == "-" and word[1:].lstrip(".")[:1].isdigit() and "e" in word.lower()
        if is_negative and joined and joined[-1].startswith("--") and "=" not in joined[-1]:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined
