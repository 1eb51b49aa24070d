"""The quantity to estimate and the rule to apply, as fits, plans and reports all read them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from powerprior.basics.scales import Scale, as_scale
from powerprior.distributions.base import Distribution
from powerprior.effects.contrasts import ArmLike, contrast, marginal_of
from powerprior.effects.success import Criterion, Success, Verdict, on_scale
from powerprior.errors import InputError
from powerprior.interfaces.likelihood import Model

_BOTH_ARMS = "needs a treatment arm and a control arm"


@attrs.frozen
class Question:
    """What an analysis asks: the quantity to estimate, and the rule, if there is one."""

    success: Success | None
    #: None for one arm.
    scale: Scale | None
    parameter: str | None

    @classmethod
    def about(
        cls, model: Model, arms: int, success: Any, scale: str | None, parameter: str | None
    ) -> Question:
        """As `of`, for fits of one model, which may hold both arms itself."""
        is_whole = arms == 1 and model.holds_both_arms
        has_scale = scale or (success is not None and Success.read(success).arms == 2)
        question = cls.of(2 if is_whole and has_scale else arms, success, scale, parameter)
        return question.within(model) if is_whole else question

    def within(self, model: Model) -> Question:
        """The same question of one fit, if the model holds both arms."""
        if not (model.holds_both_arms and self.scale):
            return self
        rule = self.success and self.success.within(model)
        return Question(rule, None, on_scale(model, self.scale, self.parameter))

    @classmethod
    def of(cls, arms: int, success: Any, scale: str | None, parameter: str | None) -> Question:
        """The rule's first criterion sets the quantity, unless a scale is given."""
        if arms == 1 and scale is not None:
            raise InputError(f"the scale {scale!r} {_BOTH_ARMS}")
        if success is None:
            return cls(None, as_scale(scale or "difference") if arms == 2 else None, parameter)
        rule = Success.read(success).about(parameter)
        if rule.arms != arms:
            needs = "has no scale, so it takes one arm" if arms == 2 else _BOTH_ARMS
            hint = ". To compare two arms give it a scale, such as 'difference'" * (arms == 2)
            raise InputError(f"the rule {rule} {needs}, and there are data for {arms}{hint}")
        first = rule.criteria[0]
        return cls(rule, as_scale(scale) if scale else first.scale, parameter or first.parameter)

    def answer(self, arms: Mapping[str, ArmLike]) -> tuple[Verdict | None, Distribution]:
        """The rule's verdict on these arms, and the quantity's distribution."""
        verdict = self.success.evaluate(**arms) if self.success else None
        if verdict is not None and verdict.rule.criteria[0].subject == self.subject:
            return verdict, verdict.effects[0]
        if self.scale is None:
            return verdict, marginal_of(next(iter(arms.values())), self.parameter)
        treated, control = arms["treatment"], arms["control"]
        effect = contrast(
            treatment=treated, control=control, scale=self.scale, parameter=self.parameter
        )
        return verdict, effect

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments that ask this of other fits."""
        if self.success is not None:
            return {"success": self.success}
        return {"scale": self.scale and self.scale.name, "parameter": self.parameter}

    @property
    def subject(self) -> str:
        """The estimated quantity as text."""
        return self.scale.written(self.parameter) if self.scale else self.parameter or "theta"

    @property
    def parameters(self) -> set[str | None]:
        """Every parameter that the question names."""
        return {each.parameter for each in self._parts}

    @property
    def scales(self) -> set[Scale]:
        """Every scale that the question names."""
        return {each.scale for each in self._parts if each.scale}

    @property
    def _parts(self) -> tuple[Question | Criterion, ...]:
        return self, *(self.success.criteria if self.success else ())


def read_question(section: Any) -> tuple[Success | None, str | None]:
    """A plan's rule, or its scale if it gives that alone: then it asks for no verdict."""
    if isinstance(section, Mapping) and section.keys() == {"scale"}:
        return None, section["scale"]
    return None if section is None else Success.read(section), None
