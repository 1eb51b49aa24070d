"""Timing of this package and of the R packages that are installed, by the same method."""

import functools
import shutil
import statistics
import subprocess
import time


def seconds(call, repeats=7, number=1):
    """The median time of one call, after one to warm up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(number):
            call()
        times.append((time.perf_counter() - start) / number)
    return statistics.median(times)


def run_r(script):
    command = ["Rscript", "-e", script]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@functools.cache
def has_peer(package):
    script = f"cat(requireNamespace('{package}', quietly = TRUE))"
    return bool(shutil.which("Rscript")) and run_r(script) == "TRUE"


def peer_seconds(package, call, setup="", repeats=7, number=1, warm=True):
    """As `seconds`, for an R expression. None if the package is not installed."""
    if not has_peer(package):
        return None
    script = f"""
        suppressMessages(library({package})); {setup}
        once <- function() {{ {call} }}
        timed <- function() {{
            start <- Sys.time(); for (i in seq_len({number})) once()
            as.numeric(Sys.time() - start, units = "secs") / {number}
        }}
        invisible(capture.output({{ {"once();" * warm} times <- replicate({repeats}, timed()) }}))
        cat(median(times))
    """
    return float(run_r(script).split()[-1])


def show(label, ours, package=None, theirs=None, target=None):
    """Print one line of the benchmark."""
    line = f"{label:<58} {ours * 1e3:>10.2f} ms"
    if package and theirs is None:
        line += f"   {package} is not installed"
    elif package:
        line += f"   {package} {theirs * 1e3:>10.1f} ms   ratio {theirs / ours:>8.2f}"
        line += f" (target {target})" if target else ""
    print(line, flush=True)
