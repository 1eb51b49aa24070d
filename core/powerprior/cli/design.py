"""powerprior design"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import signal
import sys
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from pathlib import Path

from powerprior.basics.output import check_output, to_json
from powerprior.cli.options import add_json_option, add_plan_options, read_plan
from powerprior.errors import InputError, PowerPriorError
from powerprior.plans.design import PlannedDesign

_MOST_WORKERS = 256
#: Windows cannot wait on more processes at once. No result depends on their number.
_MOST_ON_WINDOWS = 61


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_options(parser)
    add = parser.add_argument
    add("--workers", type=int, default=1, metavar="N", help="processes to use (default: 1)")
    add("--csv", type=Path, metavar="FILE", help="also save the operating characteristics as CSV")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    plan, saved = read_plan(arguments), arguments.csv
    check_output(saved, [arguments.file, arguments.plan, *plan.tables])
    try:
        with _pool(arguments.workers) as executor:
            study = PlannedDesign.of(plan, executor=executor)
            shown = to_json("design", study.to_dict()) if arguments.json else str(study)
    except BrokenExecutor:
        raise PowerPriorError("a worker process died; try fewer --workers") from None
    print(shown)
    if saved:
        if study.characteristics is None:
            raise InputError("--csv saves the scenarios' rows, and [design] gives no true values")
        study.characteristics.to_csv(saved)


def _pool(workers: int) -> contextlib.AbstractContextManager[Executor | None]:
    if not 1 <= workers <= _MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {_MOST_WORKERS}, got {workers}")
    if workers == 1:
        return contextlib.nullcontext()
    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    # Ctrl-C reaches the workers too. They finish the task in hand, and the rest are cancelled.
    ignored = signal.SIGINT, signal.SIG_IGN
    context = multiprocessing.get_context("spawn")  # a fork can deadlock on BLAS threads
    return ProcessPoolExecutor(workers, context, initializer=signal.signal, initargs=ignored)
