"""A report of every model and rule, and the code at its end run again."""

import html
import re

import numpy as np
import pytest
from scipy import stats

import powerprior as pp
from powerprior.registry import registry
from powerprior.reports import analysis as variations
from powerprior.reports import design as designed
from powerprior.reports import sections as pictures

HISTORY = [
    {"study": "old", "events": 12, "n": 40},
    {"study": "new", "events": 21, "n": 60},
]
SUPERIOR = pp.Success(above=0, probability=0.9, scale="difference")


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch, tmp_path):
    """Drawing takes most of the time, and test_report.py covers it."""
    monkeypatch.setattr(pictures, "_svg", lambda size, draw: b"<svg/>")
    monkeypatch.chdir(tmp_path)


def reproduced(report):
    (code,) = re.findall(r'<code class="python">(.*?)</code>', report.html, re.DOTALL)
    exec(html.unescape(code), {})
    with open("reproduced.html", encoding="utf-8") as file:
        return file.read()


def example_of(name):
    example = registry().classes("model")[name].examples()[0]
    return pp.model(name, example.baseline, **example.constants), list(example.studies)


@pytest.mark.parametrize(
    ("name", "arms"),
    [(n, k) for n in pp.models() for k in (1, 2) if k == 1 or not example_of(n)[0].holds_both_arms],
)
@pytest.mark.slow
def test_an_analysis_of_each_model_is_whole_and_reproduces(name, arms):
    model, (past, control, treated, *_) = example_of(name)
    discount = 0.5 if model.holds_both_arms else None  # the manual has reports of learned ones
    fit = pp.fit(model, historical=past, current=control, discount=discount)
    rule = pp.Success(above=fit.theta.ppf(0.2), probability=0.7) if arms == 1 else SUPERIOR
    treatment = pp.fit(model, current=treated) if arms == 2 else None
    report = pp.report(fit, treatment=treatment, success=rule)
    assert all(model.holds_both_arms and "prior's" in item for item, _ in report.missing)
    assert all(html.escape(line) in report.html for line in model.assumptions)
    assert reproduced(report) == report.html


@pytest.mark.parametrize(
    ("name", "arms"),
    [(name, 1) for name in pp.models()] + [(n, 2) for n in ("beta-binomial", "multinomial")],
)
@pytest.mark.slow
def test_a_design_of_each_model_needs_no_scenarios_and_reproduces(name, arms):
    model, (past, *_) = example_of(name)
    prior = pp.PowerPrior(model, historical=past, discount=0.5)
    second = {"treatment": pp.PowerPrior(prior.model), "n_treatment": 12} if arms == 2 else {}
    rule = pp.Success(above=prior.theta.ppf(0.3), probability=0.8) if arms == 1 else SUPERIOR
    design = pp.Design(control=prior, n_control=12, success=rule, simulations=4, **second)
    report = pp.report(design)
    assert report.missing == ()
    for item in "Type I error", "Coverage", "ESS maximum", "Assurance":
        assert re.search(f"<th[^>]*>{item}", report.html), item
    assert reproduced(report) == report.html


@pytest.mark.parametrize(
    ("discount", "missing"),
    [
        (0, []),
        ([0.25, pp.Learned(2, 3, upper=0.8)], []),
        ({"new": 1, "old": 0.5}, []),
        (pp.Shared(stats.triang(0.5)), []),
        (pp.Ordered(["old", "new"], concentration=[1, 2, 1]), []),
        (pp.Robust(0.3), []),
        (pp.EmpiricalBayes(), ["Prior probability of the claim"]),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_rule_reports_and_reproduces(discount, missing):
    fit = pp.fit(
        "beta-binomial", historical=HISTORY, current={"events": 9, "n": 30}, discount=discount
    )
    rule = pp.Success(above=0.2, probability=0.9) & pp.Success(below=0.5, probability=0.8)
    report = pp.report(fit, success=rule)
    assert [item for item, _ in report.missing] == missing
    assert ("used twice" in report.html) == isinstance(discount, pp.EmpiricalBayes)
    assert reproduced(report) == report.html


def test_numerical_settings_and_design_priors_are_reproduced():
    prior = pp.PowerPrior(
        "beta-binomial", historical=HISTORY[0], quadrature=pp.Grid(401), tolerance=1e-3, seed=3
    )
    design = pp.Design(control=prior, n_control=10, success=pp.Success(above=0.2, probability=0.9))
    report = pp.report(
        design, control=np.array([0.2, 0.3, 0.4]), assurance={"control": stats.beta(3, 7)}
    )
    assert "stats.beta(3, 7)" in report.html
    assert "pp.Grid(points=401)" in report.html
    assert reproduced(report) == report.html


def test_an_unnormalized_prior_is_named_and_reproduced():
    current, rule = {"events": 9, "n": 30}, pp.Unnormalized()
    report = pp.report(
        pp.fit("beta-binomial", historical=HISTORY[0], current=current, discount=rule)
    )
    assert "<dd>unnormalized" in report.html
    assert reproduced(report) == report.html


def test_a_simulation_that_would_take_hours_is_not_begun(monkeypatch):
    monkeypatch.setattr(designed, "_MOST_WORK", 1000)
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY[0])
    rule = pp.Success(above=0.2, probability=0.9)
    design = pp.Design(control=prior, n_control=10, success=rule, method="simulation")
    reasons = dict(pp.report(design, control=0.3).missing)
    assert "10,000 simulated trials" in reasons["The plan's scenarios"]


def test_code_that_cannot_be_written_is_not_faked():
    class Mine(pp.Shared):
        pass

    fit = pp.fit(
        "beta-binomial", historical=HISTORY, current={"events": 9, "n": 30}, discount=Mine()
    )
    report = pp.report(fit)
    assert "the class Mine" in dict(report.missing)["Reproducing this report"]
    assert "<code" not in report.html


def test_a_costly_leave_one_out_holds_the_discounts_and_says_so(monkeypatch):
    monkeypatch.setattr(variations, "_MOST_WORK", 0)
    history = [{"events": events, "n": 50} for events in (10, 14, 16, 19, 25)]
    fit = pp.fit(
        "beta-binomial", historical=history, current={"events": 9, "n": 30}, discount=pp.Shared()
    )
    page = pp.report(fit).html
    held = fit.discounts[0].mean()
    assert "held at their posterior means" in page
    (mean,) = re.findall(r'left out">study 5</td>\s*<td[^>]*>([^<]*)', page)
    assert mean == f"{(10 + held * 59) / (32 + held * 200):.4g}"


@pytest.mark.slow
def test_a_regression_design_has_a_type_one_error_at_each_control_mean():
    design = {"treated": [0, 1], "intercept": [1, 1]}
    model = pp.model("linear", coefficients=list(design), design=design)
    controls = {"X": {"treated": [0]}, "y": [10], "sd": [2], "n": [500]}
    prior = pp.PowerPrior(model, historical=controls, discount=1)
    rule = pp.Success(above=0, probability=0.95)
    design = pp.Design(treatment=prior, n_treatment=40, success=rule, simulations=10)
    report = pp.report(design, treatment={"treated": 1, "intercept": [4, 10, 16], "sd": 2})
    assert [item for item, _ in report.missing] == ["Prior probability of the claim", "Assurance"]
    assert "treated=1, treatment intercept=16" in report.html
    assert "Type I error reaches 1 " in report.cautions[0]
