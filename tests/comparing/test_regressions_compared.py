"""Regressions side by side, which must all estimate one effect."""

import numpy as np
import pandas as pd
import pytest

import powerprior as pp
from powerprior.errors import InputError
from support.trials import patients

ROWS = pd.concat(
    [patients(0).assign(source="historical"), patients(1).assign(source="current")],
    ignore_index=True,
)
ROWS = ROWS.assign(arm=np.where(ROWS.pop("treated"), "treatment", "control"), later=ROWS.time + 1)


def compared(*models, rows=ROWS, **options):
    built = [pp.model(m) if isinstance(m, str) else pp.model(m[0], **m[1]) for m in models]
    return pp.sensitivity(rows, models=built, discounts=[0.5], **options)


def of(name, formula, **constants):
    return name, {"formula": formula} | constants


@pytest.mark.slow
def test_three_survival_models_agree_on_exponential_times():
    timed = (of(name, "Surv(time, event) ~ arm") for name in ("piecewise-exponential", "weibull"))
    weights = np.where(ROWS.source == "historical", 0.5, 1)
    sums = ROWS[["event", "time"]].mul(weights, axis=0).groupby(ROWS.arm).sum()
    control, treatment = sums.event / sums.time
    medians = [row["median"] for row in compared("exponential", *timed)]
    assert medians == pytest.approx([treatment / control] * 3, rel=0.06)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, event) ~ age + arm", "do not estimate one effect"),
        ("Surv(time, event) ~ C(arm, reference='treatment')", "do not estimate one effect"),
        ("Surv(later, event) ~ arm", "do not read the same outcome"),
        ("Surv(time, event) ~ arm * age", "differ in the interactions of arm"),
    ],
)
@pytest.mark.parametrize("first", ["exponential", of("weibull", "Surv(time, event) ~ arm")])
def test_another_effect_is_refused(first, formula, message):
    with pytest.raises(InputError, match=message):
        compared(first, of("weibull", formula))


def test_an_interaction_can_be_compared_on_an_average():
    models = (of("logistic", f"cured ~ {terms}") for terms in ("arm", "arm * age"))
    plain, adjusted = (row["estimate"] for row in compared(*models, scale="difference"))
    assert adjusted == pytest.approx(plain, abs=0.03)


def test_rows_that_one_model_drops_are_counted():
    rows = ROWS.assign(age=ROWS.age.mask(ROWS.index < 2))
    models = (of("logistic", f"cured ~ {terms}", missing="drop") for terms in ("arm", "arm + age"))
    (note,) = (note for note in compared(*models, rows=rows).notes if "2 of 80 rows" in note)
    assert "arm + age" in note
