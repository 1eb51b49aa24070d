"""The sensitivity analysis that a plan's `[sensitivity]` section asks for."""

from __future__ import annotations

from typing import Any

import attrs

from powerprior.basics import fields
from powerprior.comparing.sensitivity import DEFAULT_DISCOUNTS, sensitivity
from powerprior.comparing.table import Comparison
from powerprior.effects.question import read_question
from powerprior.errors import InputError
from powerprior.fitting.inputs import read_discount
from powerprior.interfaces.likelihood import Model
from powerprior.plans.plan import Plan
from powerprior.registry import registry


@attrs.frozen(kw_only=True)
class _SensitivityKeys:
    """Each is a list, or a table by label."""

    models: Any = None
    discounts: Any = None


@attrs.frozen(kw_only=True)
class _Entry:
    model: Any
    baseline: Any = attrs.Factory(dict)
    constants: Any = attrs.Factory(dict)


def planned_sensitivity(plan: Plan) -> Comparison:
    """Run it. By default the plan's model meets the usual discounts and the plan's own."""
    section = fields.build(_SensitivityKeys, plan.sensitivity, "sensitivity key")
    discounts = section.discounts
    if discounts is None:
        rules = [read_discount(each) for each in (*DEFAULT_DISCOUNTS, plan.discount)]
        discounts = rules[:-1] if rules[-1] in rules[:-1] else rules
    success, scale = read_question(plan.success)
    return sensitivity(
        plan.trial(),
        models=plan.built_model() if section.models is None else _models(plan, section.models),
        discounts=discounts,
        success=success,
        scale=scale,
        parameter=plan.parameter,
        tolerance=plan.tolerance,
        quadrature=plan.quadrature,
        seed=plan.seed,
    )


def _models(plan: Plan, entries: Any) -> Any:
    """The plan's baseline and constants serve its model, or else the first that is listed.

    Those that go with a formula serve every model that takes them.
    """
    listed = list(entries.values()) if isinstance(entries, dict) else entries
    listed = listed if isinstance(listed, list) else [listed]
    owner = plan.model or next(iter(listed), None)
    has_names = any(isinstance(entry, str) for entry in listed)
    unused = set(plan.constants) if "formula" in plan.constants and has_names else set()

    def build(entry: Any) -> Model:
        if isinstance(entry, dict):
            return Plan(**attrs.asdict(fields.build(_Entry, entry, "model key"))).built_model()
        if "formula" in plan.constants and isinstance(entry, str):
            known = attrs.fields_dict(registry().find("model", entry))
            own = {k: v for k, v in plan.constants.items() if k in known}
            unused.difference_update(own)
            baseline = plan.baseline if "formula" in known else {}
            return Plan(model=entry, baseline=baseline, constants=own).built_model()
        return (
            attrs.evolve(plan, model=entry) if entry == owner else Plan(model=entry)
        ).built_model()

    models = list(map(build, listed))
    if unused and plan.model:
        plan.built_model()  # refuses a constant that the plan's own model does not take either
    elif unused:
        raise InputError(f"no model that is listed takes the constant {min(unused)!r}")
    return dict(zip(entries, models, strict=True)) if isinstance(entries, dict) else models
