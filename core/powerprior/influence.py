"""How much each historical study matters: the fit without it."""

from __future__ import annotations

import functools
from typing import Any

import attrs

from powerprior.assessment import Assessor, Question
from powerprior.comparison import arms_of, as_fit, reading_of
from powerprior.comparison_table import Comparison
from powerprior.errors import InputError
from powerprior.likelihood import study_names
from powerprior.power_prior import Fit


def leave_one_out(
    fit: Fit,
    *,
    treatment: Fit | None = None,
    success: Any = None,
    scale: str | None = None,
    parameter: str | None = None,
) -> Comparison:
    """The fit with its whole history, and then without each historical study in turn.

    A study that has the same label in both arms leaves both. The other studies keep their fixed
    discounts or their priors, and learned discounts are learned again. The arguments and the table
    are those of `compare`.
    """
    arms = arms_of(as_fit(fit), treatment)
    places: dict[str, dict[str, int]] = {}
    for arm, each in arms.items():
        for index, name in enumerate(study_names(each.historical)):
            is_own = arm == "treatment" and each.historical[index].study is None
            places.setdefault(f"{name} ({arm})" if is_own else name, {})[arm] = index
    if not places:
        raise InputError("the fit has no historical study to leave out")
    question, reading = Question.of(len(arms), success, scale, parameter), reading_of(arms)
    assessor = Assessor(question, reading)
    rows = [
        {"study_left_out": name} | assessor.row(functools.partial(_refitted, arms, left_out))
        for name, left_out in [("(none)", {}), *places.items()]
    ]
    return Comparison.assemble("leave-one-out", rows, ("study_left_out",), question, {"": reading})


def _refitted(arms: dict[str, Fit], left_out: dict[str, int]) -> dict[str, Fit]:
    return arms | {arm: without_study(arms[arm], index) for arm, index in left_out.items()}


def without_study(fit: Fit, index: int) -> Fit:
    """The fit less one historical study. The others keep their names."""
    pairs = zip(fit.historical, study_names(fit.historical), strict=True)
    kept = [attrs.evolve(study, study=name) for study, name in pairs]
    del kept[index]
    rule = fit.prior.discount.without(fit.problem, index) if kept else None
    return fit.replace(historical=kept, discount=rule)
