"""From a plan's `[design]` section to a design and its results."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np

from powerprior import registry
from powerprior.basics import fields
from powerprior.basics.result_table import ResultTable
from powerprior.basics.text import Printable
from powerprior.design.design import Design
from powerprior.design.results import Calibration, Probability, SampleSize
from powerprior.design.scenarios import moved, numbers, read_truths
from powerprior.design.setup import ARMS
from powerprior.effects.success import Success
from powerprior.errors import InputError, within
from powerprior.fitting.power_prior import PowerPrior
from powerprior.fitting.trial import Trial
from powerprior.plans.plan import Plan


@attrs.frozen(kw_only=True)
class _Truths:
    control: Any = None
    treatment: Any = None

    @property
    def truths(self) -> dict[str, Any]:
        return {"control": self.control, "treatment": self.treatment}


@attrs.frozen(kw_only=True)
class _SizeKeys(_Truths):
    power: Any
    step: Any = None
    largest: Any = None


@attrs.frozen(kw_only=True)
class _CalibrationKeys(_Truths):
    type_one_error: Any
    vary: Any = "threshold"


def _subsection(cls: type[_Truths]) -> Any:
    return fields.checked(lambda name, keys: fields.build(cls, keys, f"[design.{name}] key"), None)


@attrs.frozen(kw_only=True)
class DesignKeys(_Truths):
    """The keys of `[design]`."""

    n_control: Any = None
    n_treatment: Any = None
    effect: Any = None
    method: Any = None
    simulations: Any = attrs.fields(Design).simulations.default
    compare: bool = fields.checked(fields.as_switch, True)
    boundary: bool = fields.checked(fields.as_switch, False)
    interim: bool = fields.checked(fields.as_switch, False)
    assurance: _Truths | None = _subsection(_Truths)
    sample_size: _SizeKeys | None = _subsection(_SizeKeys)
    calibration: _CalibrationKeys | None = _subsection(_CalibrationKeys)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class DesignStudy(Printable):
    """What `powerprior design` shows. A part that the plan does not ask for is None."""

    design: Design
    characteristics: ResultTable | None = None
    boundary: ResultTable | None = None
    assurance: Probability | None = None
    predictive_success: Probability | None = None
    sample_size: SampleSize[Design] | None = None
    calibration: Calibration[Design] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Each part as plain dictionaries, lists and numbers."""
        parts = attrs.asdict(self, recurse=False).items()
        return {name: None if part is None else part.to_dict() for name, part in parts}

    def __str__(self) -> str:
        labels = {"assurance": "Assurance: ", "predictive_success": "Success given interim data: "}
        parts = attrs.asdict(self, recurse=False).items()
        return "\n\n".join(f"{labels.get(k, '')}{part}" for k, part in parts if part is not None)


def build_design(plan: Plan, trial: Trial | None = None) -> Design:
    """The plan's design, on the history in its table or in `trial`. Nothing is computed yet."""
    section, model = _section(plan), plan.built_model()
    if plan.success is None:
        raise InputError("a design needs a success rule: give the plan a [success] section")
    trial, priors = _trial(plan, trial), {}
    model = trial.shaped(model) if trial else model
    for name in ARMS:
        history = trial.studies(model, "historical", name) if trial else ()
        if f"n_{name}" in plan.design:
            priors[name] = PowerPrior(model, historical=history, **plan.options)
        elif history:
            raise InputError(f"the table has a history for the {name} arm, so give n_{name}")
    return Design(
        control=priors.get("control"),
        treatment=priors.get("treatment"),
        n_control=section.n_control,
        n_treatment=section.n_treatment,
        success=Success.read(plan.success).about(plan.parameter),
        method=section.method,
        simulations=section.simulations,
        seed=plan.seed or 0,
    )


def _section(plan: Plan) -> DesignKeys:
    if not plan.design:
        raise InputError("a design needs a plan with a [design] section, which gives the sizes")
    return fields.build(DesignKeys, plan.design, "[design] key")


def _trial(plan: Plan, trial: Trial | None) -> Trial | None:
    return trial or (plan.trial() if plan.data else None)


def planned_design(
    plan: Plan, trial: Trial | None = None, executor: Executor | None = None
) -> DesignStudy:
    """Build the plan's design, and answer each question in its `[design]` section."""
    section, trial = _section(plan), _trial(plan, trial)
    design = build_design(plan, trial)
    parts: dict[str, Any] = {}
    if section.interim:
        if not trial:
            raise InputError("interim = true needs a table, with the interim data as current rows")
        seen = {arm.name: trial.studies(arm.model, "current", arm.name) for arm in design.arms}
        parts["predictive_success"] = design.predictive_success(**seen, executor=executor)
    if section.assurance:
        with within("[design.assurance]"):
            chosen = {name: design_prior(design, name, section.assurance) for name in ARMS}
            parts["assurance"] = design.assurance(**chosen, executor=executor)
    searches: dict[str, Any] = {"sample_size": design.sample_size, "calibration": design.calibrate}
    for name, search in searches.items():
        if keys := getattr(section, name):
            with within(f"[design.{name}]"):
                parts[name] = search(**attrs.asdict(keys), executor=executor)
    if not parts or section.boundary or plan.design.keys() & {*ARMS, "effect"}:
        truths = scenarios(design, section)
        parts["boundary"] = design.boundary(**truths) if section.boundary else None
        parts["characteristics"] = design.characteristics(
            **truths, compare=section.compare, executor=executor
        )
    return DesignStudy(design=design, **parts)


def scenarios(design: Design, section: DesignKeys) -> dict[str, Any]:
    """The true values. Each `effect` is crossed with each control value."""
    if section.effect is None:
        return section.truths
    arm, claim = design.arms[0], design.success.criteria[0]
    if claim.scale is None or section.treatment is not None:
        raise InputError("effect stands in for treatment, in a design with two arms")
    lowest = 0 if claim.scale.is_ratio else -np.inf
    effects = numbers("effect", section.effect, (lowest, np.inf)).ravel()
    (known,), _ = read_truths([arm], [section.control])
    control = {name: values[:, None] for name, values in known.values.items()}
    name = arm.model.parameter(claim.parameter)
    treatment = moved(arm, control, name, claim.scale.threshold(control[name], effects))
    return {"control": control, "treatment": treatment}


def design_prior(design: Design, arm: str, given: _Truths) -> Any:
    """True values as they are, "prior" for the arm's own, or the fields of a baseline prior."""
    value, prior = given.truths[arm], getattr(design, arm)
    if prior and value == "prior":
        return prior
    if prior and isinstance(value, Mapping) and "baseline" in value:
        if len(value) > 1:
            raise InputError(f"the {arm} arm's design prior is a baseline, and takes no other key")
        return PowerPrior(registry.model(prior.model, value["baseline"]))
    return value
