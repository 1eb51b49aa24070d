"""A fit of a million patients beside pandas.read_csv alone: as whole processes, and within one."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import seconds, show

import powerprior as pp

ROWS = 1_000_000


def patients(rng):
    """Three groups of patients in random order, which is the slower case."""
    groups = pd.DataFrame(
        {
            "study": ["Earlier trial", "Étude 2", "Current"],
            "source": ["historical", "historical", "current"],
            "arm": "control",
        }
    )
    return groups.iloc[rng.integers(0, 3, ROWS)]


def cases():
    """Each case's label, model, rows, options for writing them, and title."""
    rng = np.random.default_rng(0)
    binary = patients(rng).assign(outcome=rng.integers(0, 2, ROWS))
    precise = patients(rng).assign(outcome=rng.normal(50, 10, ROWS))
    measured = precise.round(2).assign(id=np.arange(ROWS), site=rng.integers(1, 90, ROWS))
    windows = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
    yield "binary outcome", "beta-binomial", binary, {}, ""
    yield "binary outcome, text in quotes", "beta-binomial", binary, {"quoting": 2}, ""
    yield "two decimals, extra columns", "normal-unknown-variance", measured, {}, ""
    named = binary.assign(USUBJID=[f"01-701-{number:07}" for number in range(ROWS)])
    yield "a subject's name in each row", "beta-binomial", named, {}, ""
    yield "17 digits", "normal-unknown-variance", precise, {}, ""
    yield "title, semicolons, Windows", "normal-unknown-variance", measured, windows, "Trial\n\n"
    grouped = {"float_format": "{:,.2f}".format}
    large = precise.assign(outcome=precise.outcome * 100)
    yield "thousands separators", "normal-unknown-variance", large, grouped, ""
    yield "tabs, UTF-16", "beta-binomial", binary, {"sep": "\t", "encoding": "utf-16"}, ""


def process_seconds(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats=5)


def fit(path, model):
    return pp.Trial(path).fit(model, discount=0.5)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "patients.csv"
        for label, model, rows, options, title in cases():
            newline = "\r\n" if "encoding" in options else "\n"
            with path.open("w", encoding=options.get("encoding", "utf-8"), newline=newline) as file:
                file.write(title)
                rows.to_csv(file, index=False, lineterminator="\n", **options | {"encoding": None})
            reading = options | {"skiprows": title.count("\n"), "quoting": 0}
            if reading.pop("float_format", None):
                reading["thousands"] = ","
            ours = process_seconds("-m", "powerprior", "fit", path, "--model", model)
            theirs = process_seconds(
                "-c", f"import pandas as p; p.read_csv(r'{path}', **{reading})"
            )
            show(f"a million rows: {label}", ours, "pandas", theirs, target=0.33)
            ours = seconds(functools.partial(fit, path, model), repeats=5)
            theirs = seconds(functools.partial(pd.read_csv, path, **reading), repeats=5)
            show("  within a process", ours, "pandas", theirs)
    small = Path(__file__).parents[2] / "docs" / "examples" / "vaccine-pooled.csv"
    show("two rows", process_seconds("-m", "powerprior", "fit", small, "--model", "beta-binomial"))


if __name__ == "__main__":
    main()
