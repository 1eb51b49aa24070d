"""The scaffold and the guide each give a package that works."""

import importlib
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import powerprior as pp
from powerprior.cli import main
from powerprior.testing import check
from support import ROOT
from support.installing import install  # noqa: F401

# ruff: noqa: F811

DOCS = ROOT / "docs"
GUIDE = DOCS / "examples" / "powerprior-negative-binomial"


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Path.cwd()


@pytest.fixture
def negative_binomial(monkeypatch):
    monkeypatch.syspath_prepend(GUIDE)
    return importlib.import_module("powerprior_negative_binomial").NegativeBinomial


@pytest.mark.parametrize("name", ["trial-run", "My_Model2"])
@pytest.mark.slow
def test_a_new_plugin_passes_untouched(here, install, monkeypatch, capsys, name):
    assert main(["new-plugin", name]) == 0
    (folder,) = here.iterdir()
    assert folder.name == f"powerprior-{name}"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    ((entry, module),) = project["entry-points"]["powerprior"].items()
    monkeypatch.syspath_prepend(folder)
    install(project["name"], module=module, entry=entry)
    assert main(["check", name]) == 0, capsys.readouterr().out
    exec(re.search("```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], {})


@pytest.mark.parametrize("kind", [[], ["--numerical"]], ids=["conjugate", "numerical"])
@pytest.mark.slow
def test_a_new_plugin_passes_its_own_tests(here, install, tmp_path, kind):
    main(["new-plugin", "own-tests", *kind])
    install("own-tests", module="powerprior_own_tests")
    folder = here / "powerprior-own-tests"
    paths = {"PYTHONPATH": os.pathsep.join(map(str, [folder, tmp_path / "site"]))}
    command = [sys.executable, "-m", "pytest", "-q"]
    run = subprocess.run(
        command, cwd=folder, env=os.environ | paths, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    "name", ["", "2x", "a b", "../up", "a--b", "é", 'a"', "a\n", "x" * 41, "poisson", "binomial"]
)
def test_a_bad_name_writes_nothing(here, capsys, name):
    assert main(["new-plugin", name]) == 1
    assert repr(name) in capsys.readouterr().err
    assert list(here.iterdir()) == []


def test_an_existing_folder_is_left_alone(here, capsys):
    (here / "powerprior-kept").mkdir()
    assert main(["new-plugin", "kept"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert list(here.rglob("*")) == [here / "powerprior-kept"]


def test_the_guide_shows_the_whole_package():
    page = (DOCS / "plugins.md").read_text("utf-8")
    shown = "".join(re.findall("^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    source = (GUIDE / "powerprior_negative_binomial" / "__init__.py").read_text("utf-8")
    assert [*filter(None, shown.splitlines())] == [*filter(None, source.splitlines())]
    assert (GUIDE / "pyproject.toml").read_text("utf-8") in page


def test_the_guides_model_conforms(negative_binomial):
    found = check(negative_binomial)
    assert found.passed, found


def test_the_guides_model_matches_brute_force(negative_binomial):
    k, theta, a = 2.5, np.geomspace(1e-3, 1e3, 2001), np.linspace(0, 1, 401)[:, None]
    history, current = (stats.nbinom.pmf(y, n * k, k / (k + theta)) for y, n in [(31, 12), (7, 5)])
    prior = stats.betaprime.pdf(theta, 4, 6, scale=k) * history**a * theta
    joint = current * prior / prior.sum(axis=1, keepdims=True)
    evidence, first = (integrate.simpson((joint * f).sum(axis=1), x=a[:, 0]) for f in (1, theta))
    model = negative_binomial(dispersion=k, baseline={"alpha": 4, "beta": 6})
    fit = pp.fit(model, historical={"events": 31, "n": 12}, current={"events": 7, "n": 5})
    assert fit.log_evidence == pytest.approx(np.log(evidence), abs=1e-7)
    assert fit.theta.mean() == pytest.approx(first / evidence, abs=1e-7)
