"""A seeded sample of the matrix in `matrix`. `python -m matrix` runs the whole."""

import ast
import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from matrix import regressions
from matrix.cells import COUNTS, MODELS, RULES, missing
from matrix.features import FEATURES, refusal_of
from matrix.run import Cell, names

TESTS = Path(__file__).parent
#: Cells that stay in whatever the seed draws: a cut prior under the table rule, a null on one
#: parameter of an unnormalized prior, quasi-Monte Carlo, and each kind of refusal.
ALWAYS = [
    "beta-binomial/learned-upper/5",
    "normal-unknown-variance/unnormalized/1",
    "poisson/ordered-steps-upper/5",
    "normal-improper/robust/2",
    "poisson-improper/unnormalized/1",
    "linear/by-table/2",
]


def is_quick(cell):
    """Not quasi-Monte Carlo over five discounts, nor many nodes for a model with no predictive."""
    if cell.count >= 3 and not cell.model.built.supports("predictive"):
        return False
    is_separate = cell.name.split("/")[1].startswith(("learned", "unnormalized"))
    is_sampled = "ordered" in cell.name or (is_separate and len(cell.family.parameters) > 1)
    return cell.count < 5 or not is_sampled


def sample(seed=0):
    """Each rule once, with the models in turn and a number of studies at random."""
    rng, chosen = random.Random(seed), []
    models = itertools.cycle(rng.sample(list(MODELS), len(MODELS)))
    for rule in rng.sample(list(RULES), len(RULES)):
        cells = []
        while not cells:
            model = next(models)
            cells = [Cell(f"{model}/{rule}/{count}") for count in RULES[rule].counts]
            cells = [cell for cell in cells if is_quick(cell) and not refusal_of(cell)]
        chosen.append(rng.choice(cells).name)
    return list(dict.fromkeys(chosen + ALWAYS))


SAMPLE = sample()


@pytest.mark.parametrize("name", SAMPLE)
@pytest.mark.slow
def test_a_cell_agrees_with_the_oracle(name):
    cell = Cell(name)
    assert cell.run() == []
    assert refusal_of(cell) or set(cell.seconds) == set(FEATURES)


def regression_sample(seed=0):
    """Each rule once, with the models in turn. Two studies only where the grid is small."""
    rng, cells = random.Random(seed), regressions.names()
    rules = sorted({name.split("/")[1] for name in cells})
    rng.shuffle(rules)
    return [
        f"{model}/{rule}/{2 if model in ('logistic', 'poisson-regression') else 1}"
        for rule, model in zip(rules, itertools.cycle(regressions.REGRESSIONS))
    ]


@pytest.mark.parametrize("name", regression_sample())
@pytest.mark.slow
def test_a_regression_agrees_with_a_grid(name):
    assert regressions.misses(name) == []


def test_the_sample_has_every_model_rule_and_count():
    analysed = [name.split("/") for name in SAMPLE if not refusal_of(Cell(name))]
    models, rules, counts = map(set, zip(*analysed, strict=True))
    assert (models, rules, counts) == (set(MODELS), set(RULES), set(map(str, COUNTS)))
    assert set(SAMPLE) <= set(names())


def test_the_matrix_has_every_registered_model_rule_and_option():
    # In a process of its own, since other tests register models and rules.
    script = (
        "from matrix.cells import *; from matrix.regressions import REGRESSIONS;"
        "print(missing(MODELS | REGRESSIONS, RULES))"
    )
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"[]"


def test_an_entry_that_is_left_out_is_noticed():
    left_out = {"linear", "normal", "normal-improper", "robust-upper", "by-grid"}
    left_out |= {"exponential-follow-up", "empirical-bayes", "empirical-bayes-upper"}
    models, rules = ({k: v for k, v in d.items() if k not in left_out} for d in (MODELS, RULES))
    assert set(missing(models, rules)) >= {
        *("linear", "normal", "grid", "empirical-bayes"),
        *("robust(upper=)", "exponential(follow_up=)"),
    }


def test_a_figure_just_outside_its_error_is_a_miss():
    cell = Cell("beta-binomial/learned/1")
    cell.feature, truth = "evidence", cell.oracle.log_evidence
    for got in truth + 0.9e-8, truth + 1.1e-8, float("nan"):
        cell.check("log evidence", got, lambda b: b.log_evidence, 1e-8)
    assert len(cell.misses) == 2


@pytest.mark.parametrize("module", ["families", "grids", "priors", "posterior"])
def test_the_oracle_imports_nothing_from_the_package(module):
    tree = ast.parse((TESTS / "matrix" / f"{module}.py").read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in map(ast.unparse, imports) if "powerprior" in line] == []
