"""The plan, the shared options, and what the command line does when something is wrong."""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from powerprior.cli import main
from powerprior.cli.options import add_plan_options, read_plan

TABLE = "study,source,events,n\n試験,historical,8,20\nNow,current,4,10\n"
PLAN = """
data = "../trial.csv"
model = "beta-binomial"
discount = 0.5
baseline = { alpha = 2, beta = 8 }
success = { below = 0.5, probability = 0.9 }
labels.source.old = "historical"
"""
FIT = "fit trial.csv --model beta-binomial"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trial.csv").write_text(TABLE, "utf-8")
    Path("plans").mkdir()
    Path("plans/plan.toml").write_text(PLAN, "utf-8-sig")


def plan_of(*words):
    parser = argparse.ArgumentParser()
    add_plan_options(parser)
    return read_plan(parser.parse_args(words))


def refusal(capsys, command, status=1):
    assert main(command.split()) == status
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("powerprior: error: ")
    assert printed.err.count("\n") == 1
    return printed.err


@pytest.mark.parametrize(
    ("command", "mean"),
    [
        ("fit plans/plan.toml", (2 + 4 + 4) / (10 + 10 + 10)),
        ("fit trial.csv --plan plans/plan.toml --discount 1 --baseline alpha=.5", 12.5 / 38.5),
        (f"{FIT} --discount [0.25] --above -1e-3 --probability 0.9", 7 / 17),
    ],
)
def test_plan_and_options_reach_the_fit(capsys, command, mean):
    assert main([*command.split(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["theta"]["mean"] == pytest.approx(mean)


def test_options_lie_over_the_plan():
    plan = plan_of("plans/plan.toml", "--above", "0.1", "--label", "source:a=b=current")
    assert plan.success == {"above": 0.1, "probability": 0.9}
    assert plan.labels == {"source": {"old": "historical", "a=b": "current"}}
    assert plan_of("plans/plan.toml", "--probability", "0.8").success["below"] == 0.5
    assert plan_of("trial.csv").success is None


@pytest.mark.parametrize(
    ("text", "value"),
    [("inf", math.inf), ("3", 3), ("true", True), ("['a', 'b']", ["a", "b"]), ("0,5", "0,5")],
)
def test_value_of_a_setting(text, value):
    assert plan_of("--constant", f"name={text}").constants == {"name": value}


def test_mapping_in_a_setting():
    assert plan_of("--baseline", "mean={a=1, b=2}").baseline == {"mean": {"a": 1, "b": 2}}


def test_users_columns_and_labels(capsys):
    Path("own.csv").write_text("Era;Cured;N\nold;8;1.000\nnew;4;10\n")
    command = (
        "fit own.csv --model beta-binomial --discount 1 --json --decimal , --column Era=source"
    )
    command += " --column Cured=events --label Era:old=historical --label source:new=current"
    assert main(command.split()) == 0
    assert json.loads(capsys.readouterr().out)["theta"]["mean"] == pytest.approx(13 / 1012)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"model = poisson", "bad.toml is not valid TOML"),
        (b"\xff\xfe", "bad.toml is not valid TOML"),
        (b"modle = 'poisson'", "bad.toml: unknown key 'modle'. Did you mean 'model'?"),
        (b"model = 3", "model must be text in quotes, got 3"),
        (b"baseline = [1, 1]", "baseline must be a section"),
        (b"success = 0.95", "success must be a section"),
        (b"seed = 1.5", "seed must be a whole number"),
        (b"tolerance = '1e-3'", "tolerance must be a number"),
        (b"model = 'poisson'", "no table was given"),
        (b"data = 'trial.csv'", "no model was given"),
        (b"data = 'trial.csv'\nmodel = 'poisson'\nconstants.baseline = 1", "not a constant"),
    ],
)
def test_bad_plan(capsys, content, message):
    Path("bad.toml").write_bytes(content)
    assert message in refusal(capsys, "fit bad.toml")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fti", 2, "Did you mean 'fit'?"),
        (f"{FIT} --discont=1", 2, "Did you mean '--discount'?"),
        (f"{FIT} --discount learned(1, 1)", 2, "put quotes around"),
        (f"{FIT} --baseline 2", 2, "--baseline: expected two things joined by '='"),
        (f"{FIT} --label Placebo=control", 2, "name the column"),
        (f"{FIT} --seed one", 2, "--seed: invalid int value"),
        (f"{FIT} --discount 1.5", 1, "must be in [0, 1], got 1.5"),
        (f"{FIT} --discount lerned", 1, "Did you mean 'learned'?"),
        (f"{FIT} --baseline alpah=1", 1, "Did you mean 'alpha'?"),
        (f"{FIT} --baseline alpha=x", 1, "alpha must be a number, got 'x'"),
        (f"{FIT} --tolerance nan", 1, "tolerance must be a finite number"),
        ("fit trial.csv --model binomial", 1, "Did you mean 'beta-binomial'?"),
        ("fit trial.csv --model normal", 1, "needs a column for 'estimate' and 'se'"),
        ("fit none.csv --model normal", 1, "none.csv: No such file"),
        ("fit none.toml", 1, "cannot read none.toml"),
        ("fit plans --model normal", 1, "plans: "),
        ("fit a.toml --plan b.toml", 1, "two plans"),
    ],
)
def test_bad_command(capsys, command, status, message):
    assert message in refusal(capsys, command, status)


def run(stdout, **environment):
    command = [sys.executable, "-m", "powerprior", *FIT.split()]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment, check=False
    )


def test_terminal_that_cannot_show_a_name():
    done = run(subprocess.PIPE, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u8a66\u9a13" in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = run(pipe)
    assert (done.returncode, done.stderr) == (141, b"")
