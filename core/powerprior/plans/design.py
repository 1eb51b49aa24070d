"""From a plan's `[design]` section to a design and its results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, Self, TypeVar

import attrs
import numpy as np

from powerprior import registry
from powerprior.basics import fields
from powerprior.basics.content import Block, Printable, Text
from powerprior.basics.result_table import ResultTable
from powerprior.design.design import Design
from powerprior.design.results import Calibration, Probability, SampleSize
from powerprior.design.scenarios import moved, numbers, read_truths
from powerprior.design.setup import ARMS
from powerprior.effects.success import Success
from powerprior.errors import InputError, within
from powerprior.fitting.power_prior import PowerPrior
from powerprior.fitting.trial import Trial
from powerprior.plans.plan import Plan
from powerprior.tables.inputs import TableUse, omissions

T = TypeVar("T")
_PARTS = (
    *("design", "characteristics", "boundary", "assurance", "predictive_success"),
    *("sample_size", "calibration"),
)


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
    def read(name: str, keys: Any) -> _Truths:
        return keys if isinstance(keys, cls) else fields.build(cls, keys, f"[design.{name}] key")

    return fields.checked(read, None)


@attrs.frozen(kw_only=True)
class DesignKeys(_Truths):
    """The keys of `[design]`."""

    n_control: Any = None
    n_treatment: Any = None
    n: Any = None
    effect: Any = None
    method: Any = None
    simulations: Any = attrs.fields(Design).simulations.default
    compare: bool = fields.checked(fields.as_switch, True)
    boundary: bool = fields.checked(fields.as_switch, False)
    interim: bool = fields.checked(fields.as_switch, False)
    assurance: _Truths | None = _subsection(_Truths)
    sample_size: _SizeKeys | None = _subsection(_SizeKeys)
    calibration: _CalibrationKeys | None = _subsection(_CalibrationKeys)


@attrs.frozen(eq=False, repr=False, slots=False)
class PlannedDesign(Printable):
    """A design, and the questions of a `[design]` section. Each is answered when it is first read.

    `powerprior design` prints the answers, and the report sets them out. One that the section
    does not ask for is None.
    """

    design: Design
    keys: DesignKeys
    #: The table that holds any interim data.
    trial: Trial | None = None
    executor: Executor | None = None

    @classmethod
    def of(cls, plan: Plan, trial: Trial | None = None, executor: Executor | None = None) -> Self:
        """The plan's design, on the history in its table or in `trial`."""
        if not plan.design:
            raise InputError("a design needs a plan with a [design] section, which gives the sizes")
        keys, model = read_keys(plan.design), plan.built_model()
        if plan.success is None:
            raise InputError("a design needs a success rule: give the plan a [success] section")
        trial, priors = trial or (plan.trial() if plan.tables else None), {}
        model = trial.shaped(model) if trial else model
        if model.holds_both_arms and keys.n is None:
            raise InputError("this model holds both arms, so give [design] the total size n")
        if keys.n is not None:
            if not model.holds_both_arms or {"n_control", "n_treatment"} & plan.design.keys():
                raise InputError(
                    "n is for a model with a formula, in place of n_control and n_treatment"
                )
            history = trial.studies(model, "historical") if trial else ()
            priors["treatment"] = PowerPrior(model, historical=history, **plan.options)
        for name in ARMS if keys.n is None else ():
            history = trial.studies(model, "historical", name) if trial else ()
            if f"n_{name}" in plan.design:
                priors[name] = PowerPrior(model, historical=history, **plan.options)
            elif history:
                raise InputError(f"the table has a history for the {name} arm, so give n_{name}")
        design = Design(
            control=priors.get("control"),
            treatment=priors.get("treatment"),
            n_control=keys.n_control,
            n_treatment=keys.n_treatment if keys.n is None else keys.n,
            success=Success.read(plan.success).about(plan.parameter),
            method=keys.method,
            simulations=keys.simulations,
            seed=plan.seed or 0,
        )
        return cls(design, keys, trial, executor)

    @property
    def has_truths(self) -> bool:
        return any(each is not None for each in (*self.keys.truths.values(), self.keys.effect))

    @functools.cached_property
    def truths(self) -> dict[str, Any]:
        """The true values. Each `effect` is crossed with each control value."""
        keys, arm, claim = self.keys, self.design.arms[0], self.design.success.criteria[0]
        if keys.effect is None:
            return keys.truths
        if claim.scale is None or keys.treatment is not None:
            raise InputError("effect stands in for treatment, in a design with two arms")
        lowest = 0 if claim.scale.is_ratio else -np.inf
        effects = numbers("effect", keys.effect, (lowest, np.inf)).ravel()
        (known,), _ = read_truths([arm], [keys.control])
        control = {name: values[:, None] for name, values in known.values.items()}
        name = arm.model.parameter(claim.parameter)
        treatment = moved(arm, control, name, claim.scale.threshold(control[name], effects))
        return {"control": control, "treatment": treatment}

    @property
    def design_priors(self) -> dict[str, Any]:
        """True values as they are, "prior" for an arm's own, or the fields of a baseline prior."""
        priors = dict(self.keys.assurance.truths) if self.keys.assurance else {}
        for arm, value in priors.items():
            own = getattr(self.design, arm)
            if own and isinstance(value, str) and value == "prior":
                priors[arm] = own
            elif own and isinstance(value, Mapping) and "baseline" in value:
                if len(value) > 1:
                    raise InputError(
                        f"the {arm} arm's design prior is a baseline, and takes no other key"
                    )
                priors[arm] = PowerPrior(registry.model(own.model, value["baseline"]))
        return priors

    @property
    def interim(self) -> dict[str, Any]:
        """Each arm's data so far."""
        if not self.trial:
            raise InputError("interim = true needs a table, with the interim data as current rows")
        sources = {a: ARMS[0] if a.model.holds_both_arms else a.name for a in self.design.arms}
        return {a.name: self.trial.studies(a.model, "current", own) for a, own in sources.items()}

    @functools.cached_property
    def characteristics(self) -> ResultTable | None:
        keys = self.keys
        asks_more = keys.interim or keys.assurance or keys.sample_size or keys.calibration
        if asks_more and not (keys.boundary or self.has_truths):
            return None
        return self.design.characteristics(
            **self.truths, compare=keys.compare, executor=self.executor
        )

    @functools.cached_property
    def boundary(self) -> ResultTable | None:
        return self.design.boundary(**self.truths) if self.keys.boundary else None

    @functools.cached_property
    def assurance(self) -> Probability | None:
        with within("[design.assurance]"):
            priors = self.design_priors
            return self.design.assurance(**priors, executor=self.executor) if priors else None

    @functools.cached_property
    def predictive_success(self) -> Probability | None:
        if not self.keys.interim:
            return None
        return self.design.predictive_success(**self.interim, executor=self.executor)

    @functools.cached_property
    def sample_size(self) -> SampleSize[Design] | None:
        return self._search("sample_size", self.design.sample_size)

    @functools.cached_property
    def calibration(self) -> Calibration[Design] | None:
        return self._search("calibration", self.design.calibrate)

    def _search(self, name: str, search: Callable[..., T]) -> T | None:
        # Several sections have the same keys, so say which one is at fault.
        with within(f"[design.{name}]"):
            keys = getattr(self.keys, name)
            return search(**attrs.asdict(keys), executor=self.executor) if keys else None

    @property
    def tables(self) -> tuple[TableUse, ...]:
        """How much of each table was used."""
        return self.trial.use(self.design.arms[0].model) if self.trial else ()

    def _parts(self) -> dict[str, Any]:
        # The table last, so that a fault in another part's keys shows sooner.
        found = {name: getattr(self, name) for name in reversed(_PARTS)}
        return {name: found[name] for name in _PARTS}

    def to_dict(self) -> dict[str, Any]:
        """Each part as plain dictionaries, lists and numbers."""
        parts = {k: None if part is None else part.to_dict() for k, part in self._parts().items()}
        return parts | {"tables": [use.to_dict() for use in self.tables]}

    def blocks(self) -> Iterator[Block]:
        labels = {"assurance": "Assurance", "predictive_success": "Success given interim data"}
        yield from (Text(each, "note") for each in omissions(self.tables))
        for name, part in self._parts().items():
            if part is not None:
                yield from [Text(f"{labels[name]}: {part}")] if name in labels else part.blocks()


def read_keys(section: Mapping[str, Any]) -> DesignKeys:
    return fields.build(DesignKeys, section, "[design] key")
