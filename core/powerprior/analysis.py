"""A trial's analysis: each arm's fit, the treatment effect and the verdict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from powerprior.belief import Printable
from powerprior.contrasts import Contrast, contrast
from powerprior.errors import InputError
from powerprior.plan import Plan
from powerprior.power_prior import Fit
from powerprior.scales import DIFFERENCE
from powerprior.success import Verdict, read_question
from powerprior.trial import Trial


@attrs.frozen(eq=False, repr=False)
class Analysis(Printable):
    """What `powerprior fit` shows."""

    #: The fit of each arm in the table, by name. The control comes first.
    arms: Mapping[str, Fit]
    #: One contrast for each scale and parameter in the rule. Empty for a single arm.
    effects: tuple[Contrast, ...]
    verdict: Verdict | None

    @property
    def fit(self) -> Fit:
        """The control arm's fit, or the only one."""
        return next(iter(self.arms.values()))

    def to_dict(self) -> dict[str, Any]:
        """The summary of `fit`, with the treatment arm's, the effects and the verdict."""
        effects = [effect.to_dict() for effect in self.effects]
        return self.fit.summary().to_dict() | {
            "treatment": self.arms["treatment"].summary().to_dict() if effects else None,
            "effect": effects[0] if effects else None,
            "effects": effects,
            "success": None if self.verdict is None else self.verdict.to_dict(),
        }

    def __str__(self) -> str:
        verdict = [] if self.verdict is None else [self.verdict]
        if not self.effects:
            return "\n\n".join(map(str, [self.fit, *verdict]))
        sections = {f"{name.capitalize()} arm": str(fit) for name, fit in self.arms.items()}
        sections["Treatment effect"] = "\n\n".join(map(str, [*self.effects, *verdict]))
        return "\n\n\n".join(
            f"{title}\n{'=' * len(title)}\n\n{text}" for title, text in sections.items()
        )


def analyse(plan: Plan, trial: Trial | None = None) -> Analysis:
    """Fit the plan's table, or `trial`. The plan's discount serves each arm that has a history."""
    trial, model = trial or plan.trial(), plan.built_model()
    rule, scale = read_question(plan.success)
    names = ["control"] + ["treatment"] * trial.has_treatment
    if trial.has_treatment and not any(trial.studies(model, s) for s in ("historical", "current")):
        names.remove("control")
    arms = {name: trial.fit(model, name, **plan.options) for name in names}
    treatment, control = arms.get("treatment"), arms.get("control")
    if rule:
        verdict = rule.about(plan.parameter).evaluate(treatment=treatment, control=control)
        effects = [each for each in dict.fromkeys(verdict.effects) if isinstance(each, Contrast)]
        return Analysis(arms, tuple(effects), verdict)
    if treatment and control:
        effect = contrast(
            treatment=treatment,
            control=control,
            scale=scale or DIFFERENCE,
            parameter=plan.parameter,
        )
        return Analysis(arms, (effect,), None)
    if scale:
        raise InputError(f"a scale compares two arms, and the table has only a {names[0]} arm")
    arms[names[0]].model.parameter(plan.parameter)  # refuses a misspelt name
    return Analysis(arms, (), None)
