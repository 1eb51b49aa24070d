"""From what a user has in hand to a written report."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from powerprior import registry
from powerprior.basics import fields
from powerprior.basics.content import Code
from powerprior.basics.output import check_output, write_whole
from powerprior.comparing.compare import arms_of
from powerprior.design import Design
from powerprior.errors import InputError, unknown
from powerprior.fitting.joint import DataFrameLike
from powerprior.fitting.power_prior import Fit
from powerprior.fitting.trial import Trial
from powerprior.interfaces.likelihood import Model
from powerprior.plans.analysis import Analysis, analyse
from powerprior.plans.design import PlannedDesign, read_keys
from powerprior.plans.plan import Plan
from powerprior.reports.analysis import analysis_findings
from powerprior.reports.design import DesignFindings
from powerprior.reports.page import Report, render, require_extra
from powerprior.reports.record import Origin
from powerprior.reports.script import script

Output = str | os.PathLike[str] | None

KINDS = "analysis", "design"
_FIT_KEYS = "treatment", "success", "scale", "parameter"
_TRIAL_KEYS = (
    *("model", "baseline", "constants", "discount", "success", "parameter"),
    *("tolerance", "quadrature", "seed"),
)
_DESIGN_KEYS = (
    *("control", "treatment", "effect"),
    *("assurance", "sample_size", "calibration", "boundary"),
)


def report(
    source: str | os.PathLike[str] | Trial | DataFrameLike | Fit | Design,
    output: Output = None,
    **settings: object,
) -> Report:
    """Write an analysis or a design as one self-contained HTML file. It needs the `report` extra.

    An item that cannot be computed is named in the page with the reason, and in the result's
    `missing`. The file is written whole or not at all, and never over an input.

    Args:
        source: The path of a plan or a table, a `Trial` or data frame, a `Fit`, or a `Design`.
        output: The file to write. Without it the page is only returned, as the result's `html`.
        **settings: For a path, any key of a plan, which replaces the plan's own, and `kind`
            ("analysis" or "design"). For a `Trial`: `model`, `success`, `parameter`, and the
            options of `fit`. For a `Fit`: the `treatment` arm's fit, `success`, `scale` and
            `parameter`. For a `Design`, the keys of a plan's design section: `control`,
            `treatment`, `effect`, `assurance`, `sample_size`, `calibration` and `boundary`.

    Returns:
        The page's `html` and `path`, with the `cautions` that it flags and what is `missing`.

    Raises:
        InputError: The source or a setting is not valid, or the file cannot be written.
        UnsupportedError: The `report` extra is not installed.

    Examples:
        >>> fit = pp.fit("beta-binomial", current={"events": 9, "n": 25})
        >>> pp.report(fit).kind
        'analysis'
    """
    require_extra()
    recipe = functools.partial(script, source, settings)
    keys: dict[str, Any] = dict(settings)
    if isinstance(source, str | os.PathLike):
        file = Path(source)
        kind, is_plan = keys.pop("kind", None), file.suffix.lower() == ".toml"
        plan = _Held.of(Plan.read(file) if is_plan else Plan(data=str(file)), keys)
        return report_plan(plan, file if is_plan else None, output, kind, recipe)
    if isinstance(source, Design):
        _check_settings(settings, _DESIGN_KEYS)
        check_output(output)
        return _written(
            _design(PlannedDesign(source, read_keys(settings)), Origin(recipe=recipe)), output
        )
    trial = None
    if isinstance(source, Fit):
        _check_settings(settings, _FIT_KEYS)
        check_output(output)
        treatment, success, scale, parameter = map(keys.get, _FIT_KEYS)
        analysis = Analysis.of(arms_of(source, treatment), success, scale, parameter)
    elif isinstance(source, Trial) or hasattr(source, "columns"):
        trial = source if isinstance(source, Trial) else Trial(source)
        _check_settings(settings, _TRIAL_KEYS)
        check_output(output, [table.file for table in trial.tables])
        analysis = analyse(_Held.of(Plan(), settings), trial)
    else:
        raise InputError(
            "a report needs the path of a plan or a table, a Trial, a fit or a Design, "
            f"got {type(source).__name__}"
        )
    # A trial does not say how it was read, so the code that reproduces it holds its studies.
    second = analysis.arms["treatment"] if len(analysis.arms) == 2 else None
    keys = {
        k: value
        for k, value in {"treatment": second, **analysis.question.keywords}.items()
        if value
    }
    origin = Origin(recipe=functools.partial(script, analysis.fit, keys), trial=trial)
    return _written(render(analysis_findings(analysis, None), analysis.arms, origin), output)


def report_plan(
    plan: Plan, plan_file: Path | None, output: Output, kind: str | None, recipe: Callable[[], Code]
) -> Report:
    """The report of a plan that was read from `plan_file`, and perhaps changed since."""
    if kind not in (None, *KINDS):
        raise unknown("kind of report", kind, KINDS)
    trial = plan.trial() if plan.tables or not plan.design else None
    content = plan_file.read_bytes() if plan_file else b""
    origin = Origin(recipe=recipe, trial=trial, plan_file=plan_file, plan_bytes=content)
    check_output(output, [plan_file, *plan.tables])
    plan = _Held.of(plan, {"data": trial})
    if (kind or _kind(plan, trial)) == "design":
        return _written(_design(PlannedDesign.of(plan, trial), origin), output)
    analysis = analyse(plan, trial)
    return _written(render(analysis_findings(analysis, plan), analysis.arms, origin), output)


@attrs.frozen(kw_only=True)
class _Held(Plan):
    """A plan that may hold objects. It reads its table once, so the hash is of what was used."""

    data: Any = None
    model: Any = None
    quadrature: Any = None
    success: Any = None

    @classmethod
    def of(cls, plan: Plan, changes: Mapping[str, Any]) -> _Held:
        keys = attrs.asdict(plan, recurse=False)
        if not isinstance(changes.get("model"), str | None):
            keys |= {"baseline": {}, "constants": {}}  # a built model has its own
        return fields.build(cls, keys | dict(changes), "setting")

    def trial(self) -> Trial:
        return self.data if isinstance(self.data, Trial) else super().trial()

    def built_model(self) -> Model:
        if isinstance(self.model, str | None):
            return super().built_model()
        return registry.model(self.model, self.baseline or None, **self.constants)


def _kind(plan: Plan, trial: Trial | None) -> str:
    """A plan with a design is one, until its table has the trial's final data."""
    if not plan.design:
        return "analysis"
    model, arms = plan.built_model(), ("control", "treatment")
    has_data = trial and any(trial.studies(model, "current", arm) for arm in arms)
    return "analysis" if has_data and not plan.design.get("interim") else "design"


def _design(planned: PlannedDesign, origin: Origin) -> Report:
    found = DesignFindings(attrs.evolve(planned, keys=attrs.evolve(planned.keys, compare=True)))
    return render(found.findings(), found.priors, origin)


def _check_settings(settings: Mapping[str, Any], valid: tuple[str, ...]) -> None:
    for key in sorted(settings.keys() - set(valid)):
        raise unknown("setting", key, valid)


def _written(made: Report, output: Output) -> Report:
    if output is None:
        return made
    write_whole(output, made.html)
    return attrs.evolve(made, path=Path(output))
