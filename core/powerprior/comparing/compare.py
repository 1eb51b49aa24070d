"""Ready fits, side by side."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from powerprior.comparing.common_scale import ModelInput, common_question, on_one_scale
from powerprior.comparing.rows import RowMaker
from powerprior.comparing.sensitivity import labelled, model_labels
from powerprior.comparing.table import Comparison
from powerprior.effects.success import SuccessLike
from powerprior.errors import InputError
from powerprior.fitting.power_prior import Fit
from powerprior.interfaces.study import study_names, with_label


def compare(
    fits: Fit | Iterable[Fit] | Mapping[str, Fit],
    *,
    treatment: Fit | Mapping[str, Fit] | None = None,
    success: SuccessLike | None = None,
    scale: str | None = None,
    parameter: str | None = None,
) -> Comparison:
    """Set fits side by side, in the table that `sensitivity` gives.

    Fits of different models must estimate one quantity, or differ by a declared conversion. The log
    evidence is given only when all the fits have the same family and the same current data.

    Args:
        fits: Fits, as a list or by label.
        treatment: A fit that makes each of `fits` its control, or one for each label.
        success: A rule, which adds the probability of its claim and its verdict.
        scale: The scale of the estimate, for two arms. The default is the rule's, or a difference.
        parameter: Which parameter, for models that have several.

    Returns:
        A `ResultTable` with a row for each fit.

    Raises:
        InputError: An entry is not a fit, the fits do not estimate one quantity, or the rule or the
            scale does not match the arms.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> table = pp.compare({"none": fit.given(0), "learned": fit, "full": fit.given(1)})
        >>> [round(estimate, 3) for estimate in table["estimate"]]
        [0.37, 0.341, 0.328]
    """
    controls = labelled("fits", fits, as_fit, _labels)
    pairs = {label: arms_of(fit, _for_label(treatment, label)) for label, fit in controls.items()}
    readings = on_one_scale({label: reading_of(arms) for label, arms in pairs.items()})
    question = common_question(readings.values(), success, scale, parameter)
    first = next(iter(controls.values()))
    ranked = all(_same_data(first, fit) for fit in controls.values())
    rows = []
    for label, arms in pairs.items():
        row = {"fit": label} | RowMaker(question, readings[label]).row(arms.copy)
        rows.append(row | {"log_evidence": _log_evidence(arms["control"])} if ranked else row)
    return Comparison.assemble("comparison", rows, ("fit",), question, readings)


def as_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"expected a fit, got {type(fit).__name__}")
    return fit


def arms_of(control: Fit, treatment: Any) -> dict[str, Fit]:
    """The fit of each arm that there is."""
    if treatment is None:
        return {"control": control}
    if as_fit(treatment).model.name != control.model.name:
        raise InputError(
            f"both arms need one model, got {treatment.model.name!r} for the treatment and "
            f"{control.model.name!r} for the control"
        )
    return {"control": control, "treatment": treatment}


def reading_of(arms: Mapping[str, Fit]) -> ModelInput:
    return ModelInput(arms["control"].model, {name: fit.problem for name, fit in arms.items()})


def _for_label(treatment: Any, label: str) -> Any:
    if not isinstance(treatment, Mapping):
        return treatment
    for key, fit in treatment.items():
        if str(key) == label:
            return as_fit(fit)
    raise InputError(f"treatment has no fit with the label {label!r}")


def _labels(fits: list[Fit]) -> list[str]:
    models = model_labels([fit.model for fit in fits])
    rules = [str(fit.prior.discount) if fit.historical else "no history" for fit in fits]
    if len(set(models)) == 1:
        return rules
    return [f"{model}, {rule}" for model, rule in zip(models, rules, strict=True)]


def _same_data(first: Fit, second: Fit) -> bool:
    ours, theirs = ([fit.model.data(study) for study in fit.current] for fit in (first, second))
    return first.model.name == second.model.name and ours == theirs


def _log_evidence(fit: Fit) -> float | None:
    """None under an improper prior, and for a rule that chose its prior from the current data."""
    is_prior = fit.prior.discount.is_prior or not fit.historical
    return fit.log_evidence if is_prior and fit.weighted.log_evidence is not None else None


def leave_one_out(
    fit: Fit,
    *,
    treatment: Fit | None = None,
    success: SuccessLike | None = None,
    scale: str | None = None,
    parameter: str | None = None,
) -> Comparison:
    """The fit with its whole history, and then without each historical study in turn.

    A study that has the same label in both arms leaves both. The other studies keep their fixed
    discounts or their priors, and learned discounts are learned again.

    Args:
        fit: The fit, which is the control arm's if there is a `treatment`.
        treatment: The treatment arm's fit, to estimate the effect.
        success: A rule, which adds the probability of its claim and its verdict.
        scale: The scale of the estimate, for two arms. The default is the rule's, or a difference.
        parameter: Which parameter, for models that have several.

    Returns:
        The table of `compare`, whose column `study_left_out` names each row.

    Raises:
        InputError: There is no history, the arms have different models, or the rule or the scale
            does not match the arms.

    Examples:
        >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
        >>> current = {"events": 14, "n": 50}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> [round(estimate, 3) for estimate in pp.leave_one_out(fit)["estimate"]]
        [0.323, 0.284, 0.344]
    """
    arms = arms_of(as_fit(fit), treatment)
    places: dict[str, dict[str, int]] = {}
    for arm, each in arms.items():
        for index, name in enumerate(study_names(each.historical)):
            is_own = arm == "treatment" and each.historical[index].study is None
            places.setdefault(f"{name} ({arm})" if is_own else name, {})[arm] = index
    if not places:
        raise InputError("the fit has no historical study to leave out")
    reading = reading_of(arms)
    question = common_question([reading], success, scale, parameter)
    assessor = RowMaker(question, reading)
    rows = [
        {"study_left_out": name} | assessor.row(functools.partial(_refitted, arms, left_out))
        for name, left_out in [("(none)", {}), *places.items()]
    ]
    return Comparison.assemble("leave-one-out", rows, ("study_left_out",), question, {"": reading})


def _refitted(arms: dict[str, Fit], left_out: dict[str, int]) -> dict[str, Fit]:
    return arms | {arm: without_study(arms[arm], index) for arm, index in left_out.items()}


def without_study(fit: Fit, index: int) -> Fit:
    """The fit less one historical study. The others keep their names."""
    pairs = zip(fit.historical, study_names(fit.historical), strict=True)
    kept = [with_label(study, name) for study, name in pairs]
    del kept[index]
    rule = fit.prior.discount.without(fit.problem, index) if kept else None
    try:
        return fit.replace(historical=kept, discount=rule)
    except InputError:  # a quadrature rule that was asked for may not take one discount fewer
        return fit.replace(historical=kept, discount=rule, quadrature=None)
