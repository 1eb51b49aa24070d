"""How much each historical study matters: the fit without it."""

from __future__ import annotations

import functools
from typing import Any

import attrs
import numpy as np

from powerprior.assessment import Assessor, Question
from powerprior.comparison import arms_of, as_fit, reading_of
from powerprior.comparison_table import Comparison
from powerprior.discounts.independent import Each
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.ordered import Ordered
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

    The other studies keep their fixed discounts or their priors, and learned discounts are learned
    again. The arguments and the table are those of `compare`.
    """
    arms = arms_of(as_fit(fit), treatment)
    if not fit.historical:
        raise InputError("the fit has no historical study to leave out")
    question, reading = Question.of(len(arms), success, scale, parameter), reading_of(arms)
    assessor = Assessor(question, reading)
    rows = [{"study_left_out": "(none)"} | assessor.row(arms.copy)]
    for index, name in enumerate(study_names(fit.historical)):
        row = assessor.row(functools.partial(_without, arms, index))
        rows.append({"study_left_out": name} | row)
    return Comparison.assemble("leave-one-out", rows, ("study_left_out",), question, {"": reading})


def _without(arms: dict[str, Fit], index: int) -> dict[str, Fit]:
    fit = arms["control"]
    pairs = zip(fit.historical, study_names(fit.historical), strict=True)
    kept = [attrs.evolve(study, study=name) for study, name in pairs]
    del kept[index]
    rule = _rule_without(fit, index) if kept else None
    return arms | {"control": fit.replace(historical=kept, discount=rule)}


def _rule_without(fit: Fit, index: int) -> DiscountRule:
    """The fit's rule, less its entry for one study if it has one for each."""
    rule = fit.prior.discount
    if isinstance(rule, Each):
        layout = rule.layout(fit.problem)
        return Each((*layout[:index], *layout[index + 1 :]))
    if isinstance(rule, Ordered):
        ranks, names = rule._ranks(fit.problem), study_names(fit.historical)
        order = tuple(names[place] for place in np.argsort(ranks) if place != index)
        if not isinstance(rule.concentration, tuple):
            return attrs.evolve(rule, order=order)
        # Joining the two steps beside the study leaves the others' joint prior as it was.
        steps = np.add.reduceat(rule._steps, np.delete(np.arange(len(names) + 1), ranks[index] + 1))
        return attrs.evolve(rule, order=order, concentration=tuple(steps))
    return rule
