"""The forest plot."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import attrs

from powerprior.fitting.power_prior import Fit
from powerprior.interfaces.study import Study, study_names
from powerprior.plots import rows
from powerprior.plots.canvas import BLUE, INK, PALE_GREY, finish, require
from powerprior.plots.labels import parameter_label
from powerprior.plots.rows import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest(fit: Fit, *, parameter: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each study's estimate with its discount, and below them the fit's posterior.

    A study's row is the posterior mean and 95% interval from the baseline prior and that study
    alone, at full weight. A cross marks the observed value where that differs visibly.

    Args:
        fit: A fit, in at most 200 rows.
        parameter: Which parameter. The default is the first.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: `fit` is not a fit, has too many studies, or lacks the parameter.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> ax = pp.plots.forest(fit)
    """
    require("fit", fit, Fit, "a fit")
    name, past = fit.model.parameter(parameter), len(fit.historical)
    studies = fit.historical + fit.current
    rows.check_rows(len(studies) + 1)
    alone = [_alone(fit, study, name) for study in studies]
    observed = [_observed(fit, study, name) for study in studies]
    overall = Interval.of(fit.parameters[name])
    in_full = [end for each in (*alone[past:], overall) for end in (each.lower, each.upper)]
    low, high = rows.limits(alone, [*observed, *in_full])

    current = [
        study.study or "Current" + f" {place}" * (len(fit.current) > 1)
        for place, study in enumerate(fit.current, 1)
    ]
    ax = rows.row_canvas(ax, [*study_names(fit.historical), *current, "Posterior"], "Study")
    rows.set_range(ax, low, high)
    ax.axhspan(len(studies) - 0.5, len(studies) + 0.6, color=PALE_GREY, linewidth=0, zorder=0)
    ax.axvline(overall.centre, color=BLUE, linewidth=0.7, linestyle=":", zorder=1)
    placed = list(enumerate(alone))
    rows.draw_intervals(ax, placed[:past], "Historical alone", rows.HOLLOW)
    rows.draw_intervals(ax, placed[past:], "Current alone", rows.SQUARE)
    rows.draw_intervals(ax, [(len(studies), overall)], "Posterior", rows.DIAMOND)
    if apart := [
        (value, y)
        for y, value in enumerate(observed)
        if math.isfinite(value) and not abs(value - alone[y].centre) < 0.02 * (high - low)
    ]:
        ax.plot(*zip(*apart, strict=True), "x", color=INK, markersize=4, label="Observed")

    figures = ["no interval alone" if t == "nan" else t for t in rows.column([*alone, overall])]
    columns = {rows.FIGURES: figures}
    if past:
        columns["Discount"] = rows.column([Interval.of(discount) for discount in fit.discounts])
    rows.draw_columns(ax, columns)
    return finish(ax, parameter_label(fit.model, name))


def _alone(fit: Fit, study: Study, name: str) -> Interval:
    if fit.model.size(study) == 0:
        return Interval()
    problem = attrs.evolve(fit.problem, historical=(), current=(study,))
    return Interval.of(problem.marginal_at(0.0, name))


def _observed(fit: Fit, study: Study, name: str) -> float:
    has_one = name == fit.model.parameters[0] and fit.model.size(study) != 0
    value = fit.model.observed(study) if has_one else None
    return math.nan if value is None else value
