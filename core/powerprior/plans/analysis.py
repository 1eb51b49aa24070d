"""A trial's analysis: each arm's fit, the treatment effect and the verdict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from powerprior.basics.scales import DIFFERENCE
from powerprior.basics.text import Printable
from powerprior.effects.contrasts import Contrast, contrast
from powerprior.effects.success import Success, Verdict, read_question
from powerprior.errors import InputError
from powerprior.fitting.power_prior import Fit
from powerprior.fitting.trial import Trial
from powerprior.plans.plan import Plan


@attrs.frozen(eq=False, repr=False)
class Analysis(Printable):
    """What `powerprior fit` shows."""

    #: The fit of each arm in the table, by name. The control comes first.
    arms: Mapping[str, Fit]
    #: One contrast for each scale and parameter in the rule. Empty for a single arm.
    effects: tuple[Contrast, ...]
    verdict: Verdict | None
    #: The parameter of interest, which is that of a rule's first criterion. None is the first.
    parameter: str | None

    @classmethod
    def of(
        cls, arms: Mapping[str, Fit], rule: Success | None, scale: str | None, parameter: str | None
    ) -> Analysis:
        """Apply the rule to the fits or, without one, compare them on `scale`."""
        name, first = next(iter(arms.items()))
        first.model.parameter(parameter)  # refuses a misspelt name
        if rule and scale:
            raise InputError("a success rule has its own scale, so give one of success and scale")
        if rule:
            verdict = rule.about(parameter).evaluate(**arms)
            effects = (e for e in dict.fromkeys(verdict.effects) if isinstance(e, Contrast))
            return cls(arms, tuple(effects), verdict, verdict.rule.criteria[0].parameter)
        if len(arms) == 2:
            effect = contrast(
                treatment=arms["treatment"],
                control=arms["control"],
                scale=scale or DIFFERENCE,
                parameter=parameter,
            )
            return cls(arms, (effect,), None, parameter)
        if scale:
            raise InputError(f"a scale compares two arms, and there is only a {name} arm")
        return cls(arms, (), None, parameter)

    @property
    def question(self) -> dict[str, Any]:
        """The keywords that ask the same of other fits."""
        if self.verdict is not None:
            return {"success": self.verdict.rule, "scale": None, "parameter": None}
        scale = self.effects[0].scale.name if self.effects else None
        return {"success": None, "scale": scale, "parameter": self.parameter}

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
    return Analysis.of(arms, rule, scale, plan.parameter)
