"""A regression's coefficients, and its survival curves."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError, UnsupportedError
from powerprior.fitting.power_prior import Fit
from powerprior.plots import canvas as style
from powerprior.plots import rows
from powerprior.plots.canvas import canvas, finish, ratio_scale, require
from powerprior.plots.rows import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMES, _DRAWS = 41, 1000
_MOST_WORK = 2e8  # draws times patients times points of a curve
_LOOKS = {"control": (style.ORANGE, (0, (5, 2))), "treatment": (style.BLUE, "-")}


def coefficients(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw each term's median and 95% interval, with borrowing and without.

    A model whose coefficients are logs of ratios shows the ratios.

    Args:
        fit: The fit of a model with a formula.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: `fit` is not a fit, or has no terms.

    Examples:
        >>> data = {"cured": [0, 1, 0, 1, 1, 0, 1, 1], "treated": [0, 1] * 4}
        >>> fit = pp.fit(pp.model("logistic", formula="cured ~ treated"), current=data)
        >>> pp.plots.coefficients(fit).get_xlabel()
        'Odds ratio (log scale)'
    """
    require("fit", fit, Fit, "a fit")
    ratio = getattr(fit.model, "ratio", None)
    if not (terms := fit.model.terms):
        raise InputError(f"the model {fit.model.name!r} has no terms to draw")

    def interval(distribution: Any) -> Interval:
        if distribution is None:
            return Interval()
        ends = np.array(distribution.figures[2:])
        lower, median, upper = (np.exp(ends.clip(-700, 700)) if ratio else ends).tolist()
        return Interval(median, lower, median, upper)

    own = [interval(fit.parameters[term]) for term in terms]
    alone = [interval(fit.problem.marginal_at(0.0, term)) for term in terms if fit.historical]
    null, ax = 1.0 if ratio else 0.0, rows.row_canvas(ax, terms, "Term")
    ends = [
        end for each in (*own, *alone) for end in (each.lower, each.upper) if math.isfinite(end)
    ]
    low, high, scale = min(*ends, null), max(*ends, null), ""
    if ratio:  # a term with no events can reach far beyond what a reader cares for
        medians = [each.median for each in own]
        low, high = max(low, min(*medians, 1) / 30), min(high, max(*medians, 1) * 30)
        scale = ratio_scale(ax.set_xscale, ax.xaxis, low, high)
    rows.set_range(ax, low, high)
    ax.axvline(null, **style.MARGIN)
    step = 0.15 * bool(alone)
    rows.draw_intervals(
        ax, [(y - step, each) for y, each in enumerate(own)], "Posterior", rows.CIRCLE
    )
    rows.draw_intervals(
        ax, [(y + step, each) for y, each in enumerate(alone)], "No borrowing", rows.HOLLOW
    )
    texts = [
        f"{each.median:.3g} ({each.lower:.3g}, {each.upper:.3g})" if ratio else each.text()
        for each in own
    ]
    rows.draw_columns(ax, {"Median (95% interval)": texts})
    return finish(ax, (ratio or "coefficient").capitalize() + scale)


def survival(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw each arm's survival, with its 95% band, over the current trial's Kaplan-Meier curves.

    The model's curve is an average over all the trial's patients, with each put in that arm.

    Args:
        fit: The fit of a survival regression.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: `fit` is not a fit, or has no current patients.
        UnsupportedError: Its model is not of times to an event.

    Examples:
        >>> data = {"time": [2, 5, 1, 7, 3, 4], "event": [1, 1, 1, 0, 0, 1], "drug": [0, 1] * 3}
        >>> fit = pp.fit(pp.model("weibull", formula="Surv(time, event) ~ drug"), current=data)
        >>> pp.plots.survival(fit).get_ylabel()
        'Survival'
    """
    require("fit", fit, Fit, "a fit")
    model: Any = fit.model
    if not (fit.problem.is_numerical and model.supports("event_times")):
        raise UnsupportedError(f"the model {model.name!r} has no survival curves")
    if not (each := [model.event_times(study) for study in fit.current if model.size(study)]):
        raise InputError("survival curves need current patients")
    arms = {name: np.hstack([own[name] for own in each]) for name in each[0]}
    times = np.linspace(0, max(own[0].max(initial=0) for own in arms.values()) or 1, _TIMES)
    count = int(np.clip(_MOST_WORK / _TIMES / sum(map(model.rows, fit.current)), 200, _DRAWS))
    draws = {name: values[0] for name, values in fit.draws(count).items()}
    ax = canvas(ax)
    for name, observed in arms.items():
        arm = name.removeprefix("survival").strip("_")
        colour, dashes = _LOOKS.get(arm, _LOOKS["treatment"])
        curves = [model.quantity(name, [time], fit.current).function(draws) for time in times[1:]]
        lower, median, upper = np.quantile([np.ones(count), *curves], [0.025, 0.5, 0.975], axis=1)
        words = f"{arm.capitalize()}: " * bool(arm)
        ax.fill_between(times, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.plot(
            times,
            median,
            color=colour,
            linestyle=dashes,
            linewidth=2,
            label=f"{words}median and 95% band",
        )
        if observed.size:
            ax.step(
                *_kaplan_meier(*observed),
                where="post",
                color=colour,
                linestyle=dashes,
                linewidth=0.8,
                label=f"{words}Kaplan-Meier",
            )
    ax.set(xlim=(0, times[-1]), ylim=(0, 1.02))
    return finish(ax, "Time", "Survival")


def _kaplan_meier(times: Array, events: Array, weights: Array) -> tuple[Array, Array]:
    distinct, places = np.unique(times, return_inverse=True)
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    alive = np.cumprod(1 - np.bincount(places, weights * events) / at_risk)
    return np.append(0, distinct), np.append(1, alive)
