"""The first law, which all others need. It names the slips that would make them crash."""

from __future__ import annotations

import inspect

import attrs

from powerprior.distributions.base import Distribution
from powerprior.interfaces.conjugate import Conjugate, ConjugateLikelihood
from powerprior.interfaces.numerical.likelihood import NumericalLikelihood
from powerprior.interfaces.study import Study
from powerprior.testing.case import Case
from powerprior.testing.law import given, law, require

_RAW_FIELD = type(attrs.field())


@law("examples() is missing or incomplete, or the model is not declared as the guide shows")
def example_is_usable(case: Case) -> None:
    """The model is well declared, and has an example with a proper baseline and three studies."""
    example = case.example
    check_declaration(case)
    with given(str(example.baseline)):
        model = case.model
        for method, hyper in ("initial", model.initial()), ("update", case.informed):
            require(hasattr(hyper, "_fields"), f"{method} gives {hyper!r}, which is no NamedTuple")
        require(model.is_proper(model.initial()), "the example's baseline is not proper")
        for name in model.parameters:
            is_ours = isinstance(model.marginal(case.informed, name), Distribution)
            require(is_ours, "marginal gives no Distribution; wrap SciPy's in ScipyDistribution")
    for method in ("draw", "log_joint"):
        require(model.supports(method), f"a model with several parameters must provide {method}")
    require(set(case.points) == set(model.parameters), "draw does not give every parameter")


def check_declaration(case: Case) -> None:
    """What holds for every kind of model."""
    example = case.example
    with given(f"the class {case.cls.__name__}"):
        _check_classes(case.cls)
        _check_names(case.default_model, case.studies[0])
    require(len(set(map(repr, case.studies))) >= 3, "there are fewer than three different studies")
    require([case.model.size(study) != 0 for study in case.studies], "a study has size 0")
    for name, reason in example.expected_failures.items():
        require(isinstance(reason, str) and bool(reason.strip()), f"{name} fails without a reason")


def _check_classes(cls: type[Conjugate]) -> None:
    base = NumericalLikelihood if issubclass(cls, NumericalLikelihood) else ConjugateLikelihood
    for name in attrs.fields_dict(cls).keys() - {"baseline"}:
        taken = name == "study_type" or hasattr(base, name)
        require(not taken, f"{name} cannot be a constant: drop its annotation, or rename it")
    require(issubclass(cls.study_type, Study), "study_type must be a subclass of plugin.Study")
    for each in cls, cls.study_type:
        raw = inspect.getmembers_static(each, lambda value: isinstance(value, _RAW_FIELD))
        require(not raw, f"{each.__name__} needs the decorator @attrs.frozen(kw_only=True)")
    nested = attrs.fields(cls).baseline.converter is not None
    require(nested, "declare the baseline as `baseline: Baseline = fields.nested(Baseline)`")


def _check_names(model: Conjugate, study: Study) -> None:
    for name in "outcome_fields", "observation_fields", "assumptions", "parameters":
        text = getattr(model, name)
        require(not isinstance(text, str), f"{name} must be a tuple: ({text!r},)")
    size_field = None if model.holds_both_arms else model.size_field  # that of a planned study
    for name in filter(None, [*model.outcome_fields, size_field]):
        require(hasattr(study, name), f"{type(study).__name__} has no field {name!r}")
    if model.supports("sampling"):
        require(len(model.outcome_fields) == 1, "sampling needs one name in outcome_fields")
    paired = bool(model.observation_fields) == model.supports("from_observations")
    require(paired, "give both observation_fields and from_observations, or neither")
