"""The discounts' priors and posteriors."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.shared import Robust, Shared
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, UndefinedError
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.study import study_index, study_names
from powerprior.plots import canvas as style
from powerprior.plots import rows
from powerprior.plots.canvas import SMALL, canvas, finish, note, require, stretch_small_discounts
from powerprior.plots.curves import clear_of_poles, log_peak, trace
from powerprior.plots.labels import fitted
from powerprior.plots.rows import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_PRIOR = "No prior: chosen from the current data"


def discount(
    fit: Fit | PowerPrior, *, study: int | str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a discount's prior and posterior, or a row for each study if they have their own.

    A learned discount has densities, and a fixed, chosen or robust one has probabilities. The axis
    is logarithmic if the posterior is close to 0.

    Args:
        fit: A fit, or a power prior, which is drawn alone.
        study: The label or position of one historical study to draw in full.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: There is no history, `study` is not in it, or there would be over 200 rows.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> pp.plots.discount(fit).get_xlabel()
        'Discount'
    """
    require("fit", fit, JointDistribution, "a fit or a power prior")
    names = study_names(fit.historical)
    if not names:
        raise InputError("there is no historical study, so there is no discount to plot")
    layers: dict[str, Sequence[Distribution]] = {}
    if isinstance(fit, Fit):
        with contextlib.suppress(UndefinedError):
            layers["Prior"] = fit.prior.discounts
    layers["Posterior" if isinstance(fit, Fit) else "Prior"] = fit.discounts
    rule = fit.prior.discount if isinstance(fit, Fit) else fit.discount

    if study is None and len(names) > 1 and not isinstance(rule, Shared | Robust):
        ax, x, y = _each_study(ax, names, layers)
    else:
        place = _place(fit, study)
        chosen = {label: tuple(each)[place] for label, each in layers.items()}
        draw = _masses if isinstance(tuple(fit.discounts)[place], Atoms) else _densities
        ax = canvas(ax)
        scale, y = draw(ax, chosen)
        whose = " of all studies" if study is None else f" of {fitted([names[place]])[0]}"
        x = "Discount" + whose * (len(names) > 1) + scale
    if "Prior" not in layers:
        note(ax, _NO_PRIOR)
    return finish(ax, x, y, title=rows.FIGURES if y.startswith("Density") else None)


def _place(fit: JointDistribution, study: int | str | None) -> int:
    count = len(fit.historical)
    if isinstance(study, int | np.integer) and -count <= study < count:
        fit.discounts[int(study)]  # refuses a number that is also another study's label
        return int(study)
    return 0 if study is None else study_index(fit.historical, study)


def _each_study(
    ax: Axes | None, names: Sequence[str], layers: dict[str, Sequence[Distribution]]
) -> tuple[Axes, str, str]:
    rows.check_rows(len(names))
    intervals = {label: [Interval.of(one) for one in each] for label, each in layers.items()}
    main = list(intervals)[-1]
    ax = rows.row_canvas(ax, names, "Study")
    smallest = min((each.mean for each in intervals[main] if each.mean > 0), default=1.0)
    scale = stretch_small_discounts(ax, smallest / 10) if smallest < SMALL else ""
    rows.set_range(ax, 0, 1)
    for label, each in intervals.items():
        shift, look = (-0.2, rows.HOLLOW) if label == "Prior" else (0.2, rows.CIRCLE)
        placed = [(y + shift * (len(layers) > 1), one) for y, one in enumerate(each)]
        rows.draw_intervals(ax, placed, label, look)
    rows.draw_columns(ax, {f"{main} mean\n(95% interval)": rows.column(intervals[main])})
    return ax, f"Discount{scale}", ""


def _masses(ax: Axes, layers: dict[str, Distribution]) -> tuple[str, str]:
    smallest = 1.0
    for label, atoms in layers.items():
        assert isinstance(atoms, Atoms)
        x, y = atoms.values, atoms.probabilities
        smallest = x[x > 0].min(initial=smallest)
        line, look = style.POSTERIOR, rows.CIRCLE
        if label == "Prior":
            line, look = style.PRIOR, rows.HOLLOW | {"markersize": 11}
        ax.vlines(x, 0, y, **line)
        masses = ", ".join(f"{p:.3g} at {a:.3g}" for a, p in zip(x, y, strict=True))
        text = f"{label}: {masses if len(x) > 1 else f'all at {x[0]:.3g}'}"
        ax.plot(x, y, linestyle="none", label=text, clip_on=False, zorder=3, **look)
    scale = stretch_small_discounts(ax, smallest) if smallest < SMALL else ""
    rows.set_range(ax, 0, 1)
    ax.set_ylim(0, 1.06)
    return scale, "Probability"


def _densities(ax: Axes, layers: dict[str, Distribution]) -> tuple[str, str]:
    *_, main = layers.values()
    figures = main.figures
    logarithmic = 1e-290 < figures.upper < 10 * SMALL and figures.median < SMALL
    low = max(float(main.ppf(0.001)), 1e-9 * figures.upper) / 2 if logarithmic else 0.0
    peaks = []
    for label, distribution in layers.items():
        x, y, peak = _density(distribution, low)
        look = style.PRIOR if label == "Prior" else style.POSTERIOR
        ax.plot(x, y, label=f"{label}: {Interval.of(distribution)}", **look)
        peaks.append(peak)
    top = 1.12 * max(peaks)
    ax.fill_between(x, np.minimum(y, 2 * top), color=look["color"], alpha=0.12, linewidth=0)
    ax.set_ylim(0, top)
    if logarithmic:
        ax.set(xscale="log", xlim=(low, 1))
        return " (log scale)", "Density of log10(discount)"
    ax.set_xlim(-0.01, 1.01)
    return "", "Density"


def _density(distribution: Distribution, low: float) -> tuple[Array, Array, float]:
    """Points, densities and their peak. With `low` above 0 the density is that of log10(a)."""
    first, last = distribution.support()
    marks = distribution.ppf([0.001, 0.025, 0.25, 0.5, 0.75, 0.975, 0.999])
    seeds = np.r_[np.linspace(first, last, 33), marks].clip(max(low, first), last)
    if low:
        seeds = np.log10(np.r_[seeds, np.geomspace(seeds.min(), last, 33)])
    clear = clear_of_poles(distribution, last - first)

    def discounts(t: Array) -> Array:
        return np.asarray((10**t).clip(first, last) if low else t)

    def log_density(t: Array) -> Array:
        stretch = t * math.log(10) + math.log(math.log(10)) if low else 0
        return np.asarray(distribution.logpdf(discounts(t)) + stretch)

    def peak(t: Array, logs: Array) -> float:
        return log_peak(t, logs, clear(discounts(t)) | (bool(low) & (t < -1)))

    t, logs = trace(log_density, seeds, lambda t, logs: np.exp(logs - peak(t, logs)))
    top = peak(t, logs)
    shown = logs < top + 14
    return discounts(t[shown]), np.exp(logs[shown]), math.exp(top)
