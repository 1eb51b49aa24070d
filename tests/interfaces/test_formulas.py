"""What a formula may hold, how its columns are coded, and which arm is the control."""

import numpy as np
import pandas as pd
import pytest

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import InputError
from support.trials import patients

OLD, NEW = patients(0), patients(1)


def fitted(formula, history=OLD, current=NEW, name="logistic", **constants):
    model = pp.model(name, formula=formula, **constants)
    return pp.fit(model, historical=history, current=current, discount=0.5)


def labelled(control, treatment, kind=object):
    return [s.assign(rx=s.treated.map({0: control, 1: treatment}).astype(kind)) for s in (OLD, NEW)]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print(x)", "cannot hold print"),
        ("y ~ I(x.sum())", "cannot hold"),
        ("y ~ I(x[0])", "cannot hold"),
        ("y ~ {(lambda: x)()}", "cannot hold"),
        ("y ~ x + offset(t)", "exposure="),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ .", "name each term"),
        ("y ~ x + y", "both sides"),
        ("x + z", "one response"),
        ("Surv(t, e) ~ x", "one column"),
    ],
)
def test_a_formula_is_refused_with_its_cause(formula, message):
    with pytest.raises(InputError, match=message):
        pp.model("logistic", formula=formula)


@pytest.mark.parametrize("flag", ["CNSR", "PFSCNSR", "censor", "CENS", "is_censored"])
def test_a_flag_of_censoring_is_not_read_as_events(flag):
    with pytest.raises(InputError, match=f"{flag} == 0"):
        pp.model("weibull", formula=f"Surv(time, {flag}) ~ treated")


def test_a_linear_formula_is_weighted_least_squares():
    fit = fitted("score ~ treated * sex + I(age**2)", name="linear")
    rows, roots = pd.concat([OLD, NEW]), np.repeat([0.5**0.5, 1], len(OLD))
    male = 1.0 * (rows.sex == "M")
    matrix = np.column_stack([rows.treated, male, rows.age**2, rows.treated * male, male**0])
    expected = np.linalg.lstsq(matrix * roots[:, None], rows.score * roots)[0]
    assert [each.mean() for each in fit.parameters.values()][:5] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [object, "category"])
@pytest.mark.parametrize(
    "labels", [("Placebo", "AZT"), ("control", "active"), ("SOC", "AZT"), ("Placebo QD", "Drug")]
)
def test_a_control_is_known_by_its_label(labels, kind):
    fit, coded = (
        fitted("cured ~ rx + age", *labelled(*labels, kind)),
        fitted("cured ~ treated + age"),
    )
    for name in "theta", "risk_difference":
        assert fit.parameters[name].mean() == pytest.approx(coded.parameters[name].mean())
    assert f"rx = {labels[1]}, and the control is {labels[0]}" in str(fit.summary())


@pytest.mark.parametrize("kind", [object, "category"])
def test_a_control_is_never_chosen_by_letter(kind):
    studies = labelled("Warfarin", "Apixaban", kind)
    with pytest.raises(InputError, match=r"which is the control, as in C\(rx, reference="):
        fitted("cured ~ rx", *studies)
    declared = fitted("cured ~ C(rx, reference='Warfarin')", *studies)
    assert declared.theta.mean() == pytest.approx(fitted("cured ~ treated").theta.mean())


def test_arms_that_each_study_labels_in_its_own_way_are_refused():
    history, current = labelled("PBO", "ZDV")[0], labelled("Placebo", "AZT")[1]
    with pytest.raises(InputError, match="shares no level of 'rx'"):
        fitted("cured ~ C(rx, reference='Placebo')", history, current)


def test_a_flag_before_the_arm_is_not_taken_for_it():
    studies = [s.assign(male=1 * (s.sex == "M")) for s in (OLD, NEW)]
    with pytest.raises(InputError, match="first term is the arm"):
        fitted("cured ~ male + treated", *studies).parameters["risk_difference"]


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("cured ~ treated + weight", {}, "needs a column for 'weight'"),
        ("cured ~ treated + age + I(2 * age)", {}, "'age', 'I.2 . age.' are collinear"),
        ("cured ~ treated + sex", {"sex": ["f.", "m."] * 40}, "shares no level of 'sex'"),
        ("cured ~ treated + age", {"age": [1, 2, None, 3] * 20}, "3.*age is missing"),
        ("cured ~ treated", {"cured": [0, 2] * 40}, "2.*0 or 1"),
        ("I(sex == 'male') ~ treated", {}, "check the label's spelling"),
    ],
)
def test_bad_data_are_named(formula, changes, message):
    with pytest.raises(InputError, match=message):
        fitted(formula, OLD, NEW.assign(**changes))


def test_a_file_with_blanks_gives_the_fit_of_its_whole_rows(tmp_path, capsys):
    current = NEW.assign(age=NEW.age.mask(NEW.index < 3))
    whole = fitted("cured ~ treated + age + sex", OLD, current.dropna())
    rows = pd.concat([OLD.assign(source="historical"), current.assign(source="current")])
    rows.to_csv(path := tmp_path / "trial.csv", index=False)
    command = ["fit", str(path), "--model", "logistic", "--formula", whole.model.formula]
    assert main([*command, "--discount", "0.5", "--constant", "missing=drop"]) == 0
    out = capsys.readouterr().out
    assert "3 of 80 rows" in out
    assert f"{whole.theta.mean():.4g}" in out
