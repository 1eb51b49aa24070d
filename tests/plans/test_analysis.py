"""`powerprior fit`, on one arm and on two."""

import json
import pickle

import pytest
from scipy import stats

import powerprior as pp
from powerprior.cli import main
from powerprior.plans.analysis import analyse
from powerprior.plans.plan import Plan

ROWS = {
    "old control": "Old,historical,control,8,20",
    "control": "New,current,control,4,10",
    "old treatment": "Old,historical,treatment,15,20",
    "treatment": "New,current,treatment,14,20",
}
TWO_ARMS = "old control", "control", "treatment"


@pytest.fixture
def table(tmp_path):
    def write(*names):
        path = tmp_path / "trial.csv"
        path.write_text("\n".join(["study,source,arm,events,n", *map(ROWS.get, names)]))
        return str(path)

    return write


@pytest.fixture
def run(table, capsys):
    def command(rows, options=""):
        status = main(["fit", table(*rows), "--model", "beta-binomial", *options.split()])
        printed = capsys.readouterr()
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in options else printed.out

    return command


def test_two_arms_give_the_effect_and_the_verdict(run):
    options = "--scale ratio --above 1 --probability 0.95"
    result = run(TWO_ARMS, f"{options} --json")
    assert result["success"]["probability"] == pytest.approx(1 - 0.0320723159016369, abs=1e-9)
    assert result["success"]["met"] is True
    assert result["effect"]["scale"] == "ratio"
    assert result["treatment"]["theta"]["mean"] == pytest.approx(15 / 22)
    assert 0 < result["discounts"][0]["mean"] < 1
    text = run(TWO_ARMS, options)
    assert text.index("Control arm") < text.index("Treatment arm") < text.index("0.9679")


def test_without_a_rule_the_effect_has_no_verdict(run):
    result = run(ROWS, "--discount 0.5 --json")
    assert result["effect"]["mean"] == pytest.approx(22.5 / 32 - 9 / 22)
    assert result["success"] is None
    assert "odds(treatment) / odds(control)" in run(TWO_ARMS, "--scale odds-ratio")


@pytest.mark.parametrize(("arm", "shapes"), [("control", (13, 19)), ("treatment", (30, 12))])
def test_a_rule_on_a_single_arm(run, arm, shapes):
    result = run([f"old {arm}", arm], "--discount 1 --above 0.5 --probability 0.9 --json")
    assert result["success"]["probability"] == pytest.approx(stats.beta.sf(0.5, *shapes))
    assert result["effect"] is result["treatment"] is None


def test_a_rule_that_does_not_fit_the_table_is_refused(run):
    assert "give it a scale" in run(TWO_ARMS, "--above 0 --probability 0.9")
    assert "needs a probability" in run(TWO_ARMS, "--above 0 --scale difference")
    assert "needs a treatment arm" in run(["control"], "--scale ratio")
    assert "needs a treatment arm" in run(["control"], "--scale ratio --above 1 --probability 0.9")
    assert "unknown parameter 'sd'" in run(["control"], "--parameter sd")


def test_a_plan_with_several_criteria_and_a_parameter(tmp_path):
    path = tmp_path / "means.csv"
    path.write_text("source,arm,mean,sd,n\ncurrent,control,0,2,40\ncurrent,treatment,1,1,40\n")
    criteria = [
        {"scale": "ratio", "below": [1, 0.8], "probability": 0.9},
        {"scale": "difference", "above": 0, "probability": 0.9, "parameter": "mean"},
    ]
    plan = Plan(model="normal-unknown-variance", parameter="sd", success=criteria)
    analysis = pickle.loads(pickle.dumps(analyse(plan, pp.Trial(path))))
    assert [effect.parameter for effect in analysis.effects] == ["sd", "mean"]
    assert analysis.verdict.probabilities[1] == pytest.approx(stats.f.cdf(0.64 * 4, 40, 40))
