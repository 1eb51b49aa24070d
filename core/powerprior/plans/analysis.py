"""A trial's analysis: each arm's fit, the treatment effect and the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from powerprior.basics.content import Block, Heading, Printable, Text, TextTable
from powerprior.distributions.base import Distribution
from powerprior.effects.contrasts import Contrast, error_of
from powerprior.effects.question import Question, read_question
from powerprior.effects.success import Verdict
from powerprior.errors import InputError
from powerprior.fitting.power_prior import Fit
from powerprior.fitting.summary import HEADINGS, figure_row
from powerprior.fitting.trial import Trial
from powerprior.plans.plan import Plan
from powerprior.tables.inputs import TableUse, omissions


@attrs.frozen(eq=False, repr=False)
class Analysis(Printable):
    """What `powerprior fit` shows."""

    #: The fit of each arm in the table, by name. The control comes first.
    arms: Mapping[str, Fit]
    question: Question
    #: One contrast for each scale and parameter in the rule. Empty for a single arm.
    effects: tuple[Contrast, ...]
    verdict: Verdict | None
    #: How much of each table was used.
    tables: tuple[TableUse, ...] = ()

    @classmethod
    def of(
        cls, arms: Mapping[str, Fit], rule: Any, scale: str | None, parameter: str | None
    ) -> Analysis:
        """Apply the rule to the fits or, without one, compare them on `scale`."""
        model = next(iter(arms.values())).model
        model.parameter(parameter)  # refuses a misspelt name
        if rule is not None and scale:
            raise InputError("a success rule has its own scale, so give one of success and scale")
        question = Question.about(model, len(arms), rule, scale, parameter)
        if question.success:  # the quantity is that of the rule's first criterion
            question = Question.of(len(arms), question.success, None, None)
        verdict, effect = question.answer(arms)
        every = dict.fromkeys([effect] if verdict is None else verdict.effects)
        return cls(arms, question, tuple(e for e in every if isinstance(e, Contrast)), verdict)

    @property
    def fit(self) -> Fit:
        """The control arm's fit, or the only one."""
        return next(iter(self.arms.values()))

    @property
    def quantities(self) -> dict[str, Distribution]:
        """The functions of a regression's parameters that the question names."""
        model = self.fit.model
        names = sorted(map(model.parameter, self.question.parameters))
        return {k: self.fit.parameters[k] for k in names if k not in model.parameters}

    def to_dict(self) -> dict[str, Any]:
        """The summary of `fit`, with the treatment arm's, the effects and the verdict."""
        effects = [effect.to_dict() for effect in self.effects]
        return self.fit.summary().to_dict() | {
            "treatment": self.arms["treatment"].summary().to_dict() if effects else None,
            "effect": effects[0] if effects else None,
            "effects": effects,
            "quantities": {
                name: each.figures._asdict() | {"numerical_error": error_of(each)}
                for name, each in self.quantities.items()
            },
            "success": None if self.verdict is None else self.verdict.to_dict(),
            "tables": [use.to_dict() for use in self.tables],
        }

    def blocks(self) -> Iterator[Block]:
        yield from (Text(each, "note") for each in omissions(self.tables))
        for name, fit in self.arms.items():
            yield from [Heading(f"{name.capitalize()} arm")] * bool(self.effects)
            yield from fit.blocks()
        yield from [Heading("Treatment effect")] * bool(self.effects)
        for each in self.effects:
            yield from each.blocks()
        rows = [figure_row(name, each.figures) for name, each in self.quantities.items()]
        yield from [TextTable(["Effect", *HEADINGS], rows)] * bool(rows)
        yield from () if self.verdict is None else self.verdict.blocks()


def analyse(plan: Plan, trial: Trial | None = None) -> Analysis:
    """Fit the plan's table, or `trial`. The plan's discount serves each arm that has a history."""
    trial, model = trial or plan.trial(), plan.built_model()
    rule, scale = read_question(plan.success)
    has_treatment = trial.has_treatment and not model.holds_both_arms
    names = ["control"] + ["treatment"] * has_treatment
    if has_treatment and not any(trial.studies(model, s) for s in ("historical", "current")):
        names.remove("control")
    arms = {name: trial.fit(model, name, **plan.options) for name in names}
    return attrs.evolve(Analysis.of(arms, rule, scale, plan.parameter), tables=trial.use(model))
