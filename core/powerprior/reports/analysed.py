"""The findings of an analysis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from powerprior.analysis import Analysis
from powerprior.assessment import Question
from powerprior.borrowing import borrowing
from powerprior.errors import UndefinedError
from powerprior.plan import Plan
from powerprior.power_prior import Fit
from powerprior.reports import variations
from powerprior.reports.arms import borrowers, model_facts, prior_sizes
from powerprior.reports.blocks import (
    Block,
    Findings,
    Grid,
    Missing,
    Text,
    attempt,
    error_text,
    section,
)
from powerprior.reports.pictures import picture
from powerprior.success import Verdict, shown_probability
from powerprior.summary import HEADINGS, figure_row
from powerprior.text import number


def analysis_findings(analysis: Analysis, parameter: str | None, plan: Plan | None) -> Findings:
    """`plan` is needed only for the models of its `[sensitivity]` section."""
    arms, verdict = analysis.arms, analysis.verdict
    scale = analysis.effects[0].scale if analysis.effects else None
    rule = verdict.rule if verdict is not None else None
    question = Question(rule, scale, rule.criteria[0].parameter if rule else parameter)
    sections = [
        section("Success rule and verdict", _verdict, verdict),
        section("Estimates", _estimates, analysis, question.parameter),
        section("Discounts", _discounts, arms, question.parameter),
        section("Effective sample size", _sizes, arms, question.parameter),
        section("Conflict check", _conflicts, arms),
        section("Sensitivity to the level of borrowing", variations.levels, arms, question),
        section("Tipping point", variations.tipping, arms, rule),
        section("Leave-one-out", variations.left_out, arms, question),
    ]
    if plan and plan.sensitivity:
        sections.append(section("The plan's sensitivity analysis", variations.planned, plan))
    return Findings(
        kind="analysis",
        headline=list(_headline(analysis, question.parameter)),
        sections=sections,
        numerical_errors=list(_errors(analysis)),
    )


def _label(fit: Fit, parameter: str | None) -> str:
    name = fit.model.parameter(parameter)
    return fit.model.meaning if name == "theta" else name


def _headline(analysis: Analysis, parameter: str | None) -> Iterator[Block]:
    verdict, fit = analysis.verdict, analysis.fit
    if verdict is not None:
        deciding = verdict.rule.criteria[verdict.deciding]
        chance = shown_probability(verdict.probability, deciding.probability)
        yield Text(
            f"The success rule is {'met' if verdict.met else 'not met'}. The posterior probability "
            f"that {deciding.claim} is {chance}, and it must exceed {deciding.probability:.12g}.",
            "verdict",
        )
    subject, figures = _label(fit, parameter), fit.parameters[parameter or "theta"].figures
    for effect in analysis.effects[:1]:
        subject, figures = effect.scale.written(effect.parameter), effect.figures
    _, mean, _, lower, _, upper = figure_row(subject, figures)
    yield Text(f"Posterior mean of {subject}: {mean}, with 95% interval {lower} to {upper}.")
    yield model_facts({name: arm.prior for name, arm in analysis.arms.items()})


def _verdict(verdict: Verdict | None) -> Iterator[Block]:
    if verdict is None:
        raise UndefinedError(
            "no success rule was given, so there is no verdict and no prior probability of a claim"
        )
    content, rows = verdict.to_dict(), []
    for criterion, found in zip(verdict.rule.criteria, content["criteria"], strict=True):
        after, before = (
            "undefined" if chance is None else shown_probability(chance, criterion.probability)
            for chance in (found["probability"], found["prior_probability"])
        )
        rows.append([str(criterion), "met" if found["met"] else "not met", after, before])
    headings = ["Success rule", "Verdict", "Posterior probability"]
    yield Grid([*headings, "Prior probability of the claim"], rows, 2)
    every = "The rule needs every criterion. " * (len(rows) > 1)
    yield Text(f"{every}The prior probability uses the priors and the history alone.", "note")
    if reason := content["why_no_prior_probability"]:
        yield Missing("Prior probability of the claim", reason)
    if verdict.is_close:
        error = error_text(verdict.numerical_error)
        yield Text(f"The numerical error, {error}, is enough to change the verdict.", "caution")


def _estimates(analysis: Analysis, parameter: str | None) -> Iterator[Block]:
    rows = [figure_row(e.scale.written(e.parameter), e.figures) for e in analysis.effects]
    for arm, fit in analysis.arms.items():
        prefix = f"{arm} arm: " * (len(analysis.arms) > 1)
        for name, marginal in fit.parameters.items():
            rows.append(figure_row(prefix + _label(fit, name), marginal.figures))
    yield Grid(["Posterior", *HEADINGS], rows)
    for arm, fit in analysis.arms.items():
        if fit.historical or fit is analysis.fit:
            caption = f"Prior, likelihood and posterior in the {arm} arm."
            yield from picture(caption, "posterior", fit, 0, parameter=parameter)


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
        yield Grid(["Study", *HEADINGS, "Prior mean"], rows, 1, f"Discounts in the {arm} arm")
        yield from map(Text, summary.notes[1:])  # the first is the conflict check
        caption = f"Each study of the {arm} arm, with its discount."
        yield from picture(caption, "forest", fit, len(rows) + 2, parameter=parameter)
        if len(rows) == 1 and summary.discounts[0].sd > 0:
            yield from picture("The discount's prior and posterior.", "discount", fit, 0)


def _sizes(arms: Mapping[str, Fit], parameter: str | None) -> Iterator[Block]:
    for arm, fit in borrowers(arms).items():
        found = borrowing(fit, parameter)
        figures = found.current, found.variance_ratio, found.total, found.borrowed
        yield Grid(
            ["Arm", "Current size", "Variance ratio", "In all", "Borrowed"],
            [[arm, *map(number, figures)]],
            caption=f"After the trial, in {found.unit} (parameter: {_label(fit, parameter)})",
        )
        yield Text(
            "The size in all is the current size times the ratio of posterior variances without "
            "and with borrowing. Borrowing is negative if the history widened the posterior.",
            "note",
        )
        if found.reason:
            yield Missing("Effective sample size by the variance ratio", found.reason)
        yield from prior_sizes(arm, fit.prior)


def _conflicts(arms: Mapping[str, Fit]) -> Iterator[Block]:
    for arm, fit in borrowers(arms).items():
        yield from attempt(f"Conflict check of the {arm} arm", _conflict, arm, fit)


def _conflict(arm: str, fit: Fit) -> Iterator[Block]:
    pooled = fit.conflict
    finding = f"{arm.capitalize()} arm. {str(pooled).splitlines()[0]}"
    yield Text(finding, "caution" if pooled.found else "plain")
    if names := pooled.conflicting:
        listed = ", ".join(names) if len(names) <= 5 else f"{len(names)} studies"
        yield Text(f"In conflict with the current {arm} arm when taken alone: {listed}.", "caution")
    rows = [
        [name, check.outcome, check.side, "yes" if check.found else "no"]
        + [f"{p:.3g}" if p > 1e-100 else "< 1e-100" for p in (check.probability, check.threshold)]
        for name, check in [("(whole history)", pooled), *pooled.studies.items()]
    ]
    yield Grid(["History", "Outcome", "Tail", "Conflict", "Tail probability", "Threshold"], rows, 4)
    alone = [name for name in fit.discounts.names if name not in pooled.studies]
    if alone and len(fit.historical) > 1:
        yield Missing(f"Check against {', '.join(alone)} alone", "it predicts nothing by itself")
    yield Text(
        "Each row sets the current data against what that history predicts at full weight. A small "
        "trial can pass this check although the studies differ.",
        "note",
    )


def _errors(analysis: Analysis) -> Iterator[Block]:
    rows = []
    for arm, fit in analysis.arms.items():
        used, error = fit.weighted.quadrature, fit.numerical_error
        method = f"{used} quadrature" if used else "search" if error else "closed form"
        rows.append([f"Fit of the {arm} arm", method, error_text(error)])
    for effect in analysis.effects:
        subject = f"Probabilities of {effect.scale.written(effect.parameter)}"
        rows.append([subject, "integration over both arms", error_text(effect.numerical_error)])
    yield Grid(["Result", "Method", "Largest error"], rows, 2)
    yield Text(
        "A fit's error is absolute for discounts, and in posterior SDs for a parameter.", "note"
    )
    integrated = {arm: fit for arm, fit in analysis.arms.items() if fit.weighted.quadrature}
    for arm, fit in integrated.items():
        yield from attempt(f"Cross-check of the {arm} arm", _cross_check, arm, fit)
    if not integrated:
        yield Text("Cross-check: no fit used quadrature, so there is none to check.")


def _cross_check(arm: str, fit: Fit) -> Iterator[Block]:
    check = fit.cross_check()
    same = check.other.weighted.quadrature == fit.weighted.quadrature
    how = "other random points, as no other rule applies" if same else "an independent rule"
    text = f"Quadrature cross-check of the {arm} arm, by {how}: {check}"
    yield Text(text, "plain" if check.agrees else "caution")
