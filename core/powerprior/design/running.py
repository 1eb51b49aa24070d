"""Runs tasks here or on an executor, with progress on a terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

from powerprior.errors import InputError

T = TypeVar("T")
#: A run that is over sooner shows no progress.
QUIET_SECONDS = 2


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[], Any]]:
    """Gives a function to call after each step. Only a terminal shows the bar."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, delay=QUIET_SECONDS, leave=False, unit="step") as bar:
        yield bar.update


def run(
    label: str,
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | None,
) -> list[T]:
    """`function(*task)` for each task, in order. An error or Ctrl-C cancels those that wait."""
    if not isinstance(executor, Executor | None):
        raise InputError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's "
            f"get_executor(), got {executor!r}"
        )
    with progress(label, len(tasks)) as advance, contextlib.ExitStack() as cleanup:
        futures, results = [], []
        if executor:
            for task in tasks:
                futures.append(executor.submit(function, *task))
                cleanup.callback(futures[-1].cancel)
        for place, task in enumerate(tasks):
            results.append(futures[place].result() if futures else function(*task))
            advance()
    return results
