"""The findings of an analysis."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from powerprior import plots
from powerprior.basics.content import Block, Heading, Missing, Text, TextTable, about
from powerprior.basics.text import error_text, number
from powerprior.comparing.common_scale import ModelInput
from powerprior.comparing.compare import leave_one_out
from powerprior.comparing.rows import RowMaker
from powerprior.comparing.table import Comparison
from powerprior.effects.contrasts import error_of
from powerprior.effects.success import Verdict, shown_probability
from powerprior.effects.tipping import tipping_point
from powerprior.errors import UndefinedError
from powerprior.evidence.effective_size import effective_sample_size
from powerprior.fitting.borrowing import borrowing
from powerprior.fitting.power_prior import Fit
from powerprior.fitting.summary import HEADINGS, external, figure_row, ratio_table, ratios_of
from powerprior.interfaces.likelihood import arm_words
from powerprior.plans.analysis import Analysis
from powerprior.plans.plan import Plan
from powerprior.plans.sensitivity import planned_sensitivity
from powerprior.reports.arms import arm_facts, borrowers, data_checks
from powerprior.reports.sections import Findings, attempt, picture, section

Arms = Mapping[str, Fit]

_LEVELS = {"0 (none)": 0, "0.1": 0.1, "0.25": 0.25, "0.5": 0.5, "0.75": 0.75, "1 (full)": 1}
#: The most nodes times studies, over all refits, at which leave-one-out learns discounts again.
#: It counts work and not seconds, so that every machine writes the same page.
_MOST_WORK = 2_000_000
#: A fit without quadrature may still search. It counts as this many nodes.
_FEWEST_NODES = 200
#: So few studies are always refitted.
_FEW = 4


def analysis_findings(analysis: Analysis, plan: Plan | None) -> Findings:
    """`plan` is needed only for the models of its `[sensitivity]` section."""
    arms, parameter = analysis.arms, analysis.question.parameter
    sections = [
        section("Success rule and verdict", _verdict, analysis.verdict),
        section("Estimates", _estimates, analysis),
        *[section("Terms and effects", _terms, analysis.fit)] * analysis.fit.model.holds_both_arms,
        section("Discounts", _discounts, arms, parameter),
        section("Effective sample size", _sizes, arms, parameter),
        section("Conflict check", _conflicts, arms),
        section("Sensitivity to the level of borrowing", _levels, analysis),
        section("Tipping point", _tipping, analysis),
        section("Leave-one-out", _left_out, analysis),
    ]
    if plan and plan.sensitivity:
        sections.append(section("The plan's sensitivity analysis", _planned, plan))
    return Findings(
        kind="analysis",
        headline=list(_headline(analysis)),
        sections=sections,
        numerical_errors=list(_errors(analysis)),
    )


def _headline(analysis: Analysis) -> Iterator[Block]:
    verdict, fit = analysis.verdict, analysis.fit
    if verdict is not None:
        criteria = verdict.rule.criteria
        deciding = criteria[verdict.deciding]
        chance = shown_probability(verdict.probability, deciding.probability)
        several = f" That is one of the rule's {len(criteria)} criteria."
        yield Text(
            f"The success rule is {'met' if verdict.met else 'not met'}. The posterior probability "
            f"that {deciding.claim} is {chance}, and it must exceed {deciding.probability:.12g}."
            + several
            * (len(criteria) > 1),
            "verdict",
        )
    name = fit.model.parameter(analysis.question.parameter)
    subject, figures = fit.model.parameter_name(name), fit.parameters[name].figures
    for effect in analysis.effects[:1]:
        subject, figures = effect.scale.written(effect.parameter), effect.figures
    _, mean, _, lower, median, upper = figure_row(subject, figures)
    # A ratio's mean can lie on the other side of 1 from most of its probability.
    has_mean = math.isfinite(figures.mean) and not fit.model.ratio_term(name)
    kind, centre = ("mean", mean) if has_mean else ("median", median)
    yield Text(
        f"Posterior {kind} of {subject}: {centre}, with equal-tailed 95% credible interval "
        f"{lower} to {upper}."
    )
    yield arm_facts({name: arm.prior for name, arm in analysis.arms.items()})


def _verdict(verdict: Verdict | None) -> Iterator[Block]:
    if verdict is None:
        raise UndefinedError(
            "no success rule was given, so there is no verdict and no prior probability of a claim"
        )
    yield from verdict.blocks()
    yield Text("The rule's type I error and power are in the report of the trial's design.", "note")


def _estimates(analysis: Analysis) -> Iterator[Block]:
    rows = [figure_row(e.scale.written(e.parameter), e.figures) for e in analysis.effects]
    for arm, fit in analysis.arms.items():
        prefix = f"{arm} arm: " * (len(analysis.arms) > 1)
        for name, marginal in fit.parameters.items():
            rows.append(figure_row(prefix + fit.model.parameter_name(name), marginal.figures))
    rows[:0] = [
        figure_row(analysis.fit.model.parameter_name(k), v.figures)
        for k, v in analysis.quantities.items()
    ]
    yield TextTable(["Posterior", *HEADINGS], rows)
    if ratio := getattr(analysis.fit.model, "ratio", None):
        yield Text(f"A row that is named for a term is its coefficient, the log {ratio}.", "note")
    for arm, fit in analysis.arms.items():
        if fit.historical or fit is analysis.fit:
            caption = f"The {arm_words(arm, fit.model)}'s posterior, beside its prior"
            caption += " and its current data."
            yield from picture(caption, plots.posterior, fit, parameter=analysis.question.parameter)


def _terms(fit: Fit) -> Iterator[Block]:
    model: Any = fit.model
    yield from ratio_table(model, ratios_of(fit))
    yield from map(Text, fit.problem.remarks)
    if model.terms:
        yield from picture(
            "Each term, with and without borrowing.", plots.coefficients, fit, len(model.terms)
        )
    if not fit.problem.is_numerical:
        return
    if names := model.usual_quantities(fit.current or fit.historical):
        effects = {name: fit.parameters[name] for name in map(model.parameter, names)}
        rows = [
            [*figure_row(model.parameter_name(k), v.figures), error_text(error_of(v))]
            for k, v in effects.items()
        ]
        yield TextTable(["Effect", *HEADINGS, "Error in SDs"], rows)
        yield Text(
            "Each is an average over the trial's patients, with all of them put in one arm.", "note"
        )
    if model.supports("event_times"):
        yield from picture(
            "The model's survival beside the current trial's own.", plots.survival, fit
        )


def _discounts(arms: Mapping[str, Fit], parameter: str | None) -> Iterator[Block]:
    for arm, fit in borrowers(arms).items():
        summary = fit.summary()
        priors = [number(each.mean) for each in summary.discount_priors]
        rows = [
            [*figure_row(name, after), priors[place] if priors else "no prior"]
            for place, (name, after) in enumerate(
                zip(fit.discounts.names, summary.discounts, strict=True)
            )
        ]
        yield TextTable(
            ["Study", *HEADINGS, "Prior mean"],
            rows,
            1,
            f"Discounts in the {arm_words(arm, fit.model)}",
        )
        yield from map(Text, summary.discount_notes)
        caption = f"Each study of the {arm_words(arm, fit.model)}, with its discount."
        yield from picture(caption, plots.forest, fit, len(rows) + 2, parameter=parameter)
        if len(rows) == 1 and summary.discounts[0].sd > 0:
            yield from picture("The discount's prior and posterior.", plots.discount, fit)


def _sizes(arms: Mapping[str, Fit], parameter: str | None) -> Iterator[Block]:
    for arm, fit in borrowers(arms).items():
        yield Heading(
            f"{arm_words(arm, fit.model).capitalize()}, "
            f"for the {fit.model.parameter_name(parameter)}"
        )
        yield from borrowing(fit, parameter).blocks()
        yield from effective_sample_size(fit.prior).blocks()


def _conflicts(arms: Mapping[str, Fit]) -> Iterator[Block]:
    yield from data_checks(arms)
    yield from external(fit.problem for fit in arms.values())
    for arm, fit in borrowers(arms).items():
        yield from attempt(
            f"Conflict check of the {arm_words(arm, fit.model)}", _conflict, arm, fit
        )


def _conflict(arm: str, fit: Fit) -> Iterator[Block]:
    yield from about(f"{arm_words(arm, fit.model).capitalize()}", fit.conflict.blocks())
    alone = [name for name in fit.discounts.names if name not in fit.conflict.studies]
    if alone and len(fit.historical) > 1:
        yield Missing(f"Check against {', '.join(alone)} alone", "it predicts nothing by itself")


def _errors(analysis: Analysis) -> Iterator[Block]:
    rows = []
    for arm, fit in analysis.arms.items():
        used, error = fit.weighted.quadrature, fit.numerical_error
        method = f"{used} quadrature" if used else "search" if error else "closed form"
        if fit.problem.is_numerical:
            method = "quasi-random points over the parameters" + f", and {method}" * bool(used)
        rows.append([f"Fit of the {arm_words(arm, fit.model)}", method, error_text(error)])
        if others := fit.problem.is_numerical and list(fit.parameters.values())[1:]:
            rows.append(["Its other parameters", method, error_text(max(map(error_of, others)))])
    for effect in analysis.effects:
        subject = f"Probabilities of {effect.scale.written(effect.parameter)}"
        rows.append([subject, "integration over both arms", error_text(effect.numerical_error)])
    yield TextTable(["Result", "Method", "Largest error"], rows, 2)
    yield Text(
        "A fit's error is absolute for discounts, and in posterior SDs for a parameter.", "note"
    )
    integrated = {
        arm: fit
        for arm, fit in analysis.arms.items()
        if fit.weighted.quadrature or fit.problem.is_numerical
    }
    for arm, fit in integrated.items():
        yield from attempt(
            f"Cross-check of the {arm_words(arm, fit.model)}", _cross_check, arm, fit
        )
    if not integrated:
        yield Text("Cross-check: no fit used quadrature, so there is none to check.")


def _cross_check(arm: str, fit: Fit) -> Iterator[Block]:
    check = fit.cross_check()
    same = check.other.weighted.quadrature == fit.weighted.quadrature
    how = "other random points, as no other rule applies" if same else "an independent rule"
    how = "other random points" if fit.problem.is_numerical else how
    text = f"Quadrature cross-check of the {arm_words(arm, fit.model)}, by {how}: {check}"
    yield Text(text, "plain" if check.agrees else "caution")


def _levels(analysis: Analysis) -> Iterator[Block]:
    arms, borrowing = analysis.arms, borrowers(analysis.arms)
    question = analysis.question

    def at(discount: float) -> Arms:
        return {**arms} | {name: fit.given(discount) for name, fit in borrowing.items()}

    problems = {name: fit.problem for name, fit in arms.items()}
    reading = ModelInput(analysis.fit.model, problems)
    assessor = RowMaker(question, reading)
    rows = [{"discount": "as planned"} | assessor.row(lambda: arms)]
    for label, level in _LEVELS.items():
        rows.append({"discount": label} | assessor.row(functools.partial(at, level)))
    table = Comparison.assemble("comparison", rows, ("discount",), question, {"": reading})
    yield Text("The analysis as planned, and with one fixed discount for every historical study.")
    yield from table.blocks()


def _tipping(analysis: Analysis) -> Iterator[Block]:
    arms, rule = analysis.arms, analysis.question.success
    borrowers(arms)
    if rule is None:
        raise UndefinedError("no success rule was given, so there is no verdict to tip")
    points = tipping_point(rule, vary=None, **arms)
    lead = "The verdict depends on how much is borrowed. " * bool(points)
    yield Text(f"{lead}{points}", "caution" if points else "plain")
    caption = "The result when every historical study has the same fixed discount."
    if points.varied == "weight":
        caption = "The result at each mixture weight, the prior probability of borrowing."
    yield from picture(caption, plots.tipping, rule, **arms)


def _left_out(analysis: Analysis) -> Iterator[Block]:
    arms = analysis.arms
    held = {arm: _held(fit) for arm, fit in borrowers(arms).items() if _is_costly(fit)}
    first, *others = {**arms, **held}.values()
    table = leave_one_out(
        first, treatment=others[0] if others else None, **analysis.question.keywords
    )
    yield Text("The analysis without each historical study in turn.")
    if held:
        yield Text(
            "To fit the discounts again each time would take too long, so in this table they are "
            "held at their posterior means. That ignores their uncertainty: compare each row with "
            "the first, not with the main result. pp.leave_one_out does the full refits."
        )
    yield from table.blocks()
    if table.verdict_changes:
        yield Text("Leaving out one historical study can change the verdict.", "caution")


def _planned(plan: Plan) -> Iterator[Block]:
    table = planned_sensitivity(plan)
    yield from table.blocks()
    yield from picture("Each model at each discount.", plots.comparison, table, len(table))


def _is_costly(fit: Fit) -> bool:
    if fit.problem.is_numerical:
        return len(fit.historical) > _FEW and fit.weighted.dimension > 1
    studies, nodes = len(fit.historical), max(fit.weighted.nodes, _FEWEST_NODES)
    return studies > _FEW and fit.numerical_error > 0 and studies**2 * nodes > _MOST_WORK


def _held(fit: Fit) -> Fit:
    return fit.given([min(max(float(each.mean()), 0), 1) for each in fit.discounts])
