"""The estimate against a fixed discount, or against a mixture weight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.effects.contrasts import ArmLike
from powerprior.effects.success import Criterion, SuccessLike, rule_for
from powerprior.effects.tipping import VARIED, TippingPoints, at_value, tipping_point
from powerprior.errors import ImproperError
from powerprior.fitting.joint import JointDistribution
from powerprior.plots import canvas as style
from powerprior.plots.canvas import SMALL, canvas, finish, note, ratio_scale
from powerprior.plots.curves import trace
from powerprior.plots.labels import parameter_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Quantiles = Callable[[float], Array]
_DASHES = "-", (0, (4, 1.5)), (0, (1, 1))


def tipping(
    rule: SuccessLike,
    *,
    treatment: ArmLike | None = None,
    control: ArmLike | None = None,
    vary: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the posterior against a fixed discount or a weight, and mark where the verdict flips.

    The interval is the one that the rule implies, 90% for a probability of 0.95, so its bound
    crosses the margin exactly at a tipping point. The quantity is that of the first criterion.

    Args:
        rule: The success rule.
        treatment: The treatment arm, as in `tipping_point`.
        control: The control arm.
        vary: As in `tipping_point`.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: As in `tipping_point`.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> ax = pp.plots.tipping(pp.Success(above=0.3, probability=0.75), treatment=fit)
    """
    rule = rule_for(rule, treatment, control)
    flips = tipping_point(rule, treatment=treatment, control=control, vary=vary)
    first = rule.criteria[0]
    drawn = [each for each in rule.criteria if each.subject == first.subject]
    tail = min(first.probability, 1 - first.probability)
    levels = np.array([tail, 0.5, 1 - tail, *map(_deciding_level, drawn)])

    @functools.cache
    def quantiles(discount: float) -> Array:
        try:
            quantity = first.quantity(
                treatment=at_value(treatment, flips.varied, discount),
                control=at_value(control, flips.varied, discount),
            )
        except ImproperError:
            return np.full(len(levels), np.nan)
        distinct, places = np.unique(levels.round(15), return_inverse=True)
        return np.asarray(quantity.ppf(distinct)[places])

    ax = canvas(ax)
    smallest = _smallest(quantiles, flips)
    x_scale = style.stretch_small_discounts(ax, smallest) if smallest < SMALL else ""
    ax.set_xlim(0, 1)
    y_scale = _set_heights(ax, quantiles, min(smallest, 0.05), drawn)
    x, (lower, median, upper, *bounds) = _traced(ax, quantiles, flips)

    ax.plot(x, median, color=style.INK, linewidth=1.2, label="Posterior median")
    if tail < 0.5:
        band = f"{100 * (1 - 2 * tail):.10g}% interval"
        ax.fill_between(x, lower, upper, color=style.PALE_BLUE, linewidth=0, label=band, zorder=1)
    for place, (each, bound) in enumerate(zip(drawn, bounds, strict=True)):
        label = f"{100 * _deciding_level(each):.10g}% quantile: must be {each.side} "
        look: style.Style = style.POSTERIOR | {
            "linestyle": _DASHES[place % len(_DASHES)],
            "linewidth": 2.4,
        }
        ax.plot(x, bound, label=f"{label}{each.margin:.12g}", **look)
    for margin in dict.fromkeys(each.margin for each in drawn):
        ax.axhline(margin, **style.MARGIN)
    ax.lines[-1].set_label("Margin")
    _mark_verdicts(ax, flips)
    for flip in flips:
        for each, bound in zip(drawn, quantiles(flip)[3:], strict=True):
            if abs(bound - each.margin) < 3e-3 * np.ptp(ax.get_ylim()):
                ax.plot(flip, each.margin, "o", color=style.ORANGE, mec="white", ms=9, zorder=5)
    for each in rule.criteria:
        if each not in drawn:
            note(ax, f"Also needed: {each}")
    subject = first.subject
    if first.scale is None:
        arm = control if treatment is None else treatment
        assert isinstance(arm, JointDistribution)
        subject = parameter_label(arm.model, first.parameter)
    return finish(ax, VARIED[flips.varied].capitalize() + x_scale, subject + y_scale)


def _deciding_level(criterion: Criterion) -> float:
    """The criterion is met when the quantile at this level is on its side of the margin."""
    return 1 - criterion.probability if criterion.side == "above" else criterion.probability


def _smallest(quantiles: Quantiles, flips: Sequence[float]) -> float:
    """The least discount that the axis must resolve: a flip, or where the curve starts to move."""

    def moved(discount: float) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.abs(quantiles(discount) - quantiles(0.0)).max())

    smallest, whole = 1.0, max(moved(1.0), moved(SMALL))
    if moved(SMALL) > 0.5 * whole:
        while smallest > 1e-30 and moved(smallest) > 0.05 * whole:
            smallest /= 10
    return min([smallest, *(flip / 10 for flip in flips if 0 < flip < SMALL)])


def _set_heights(ax: Axes, quantiles: Quantiles, smallest: float, drawn: list[Criterion]) -> str:
    """Fit the y axis to the curves. Towards an improper fit at 0 they may leave it."""
    discounts = [0.0, *np.geomspace(smallest, 1, 5)]
    values = np.r_[np.ravel([quantiles(a) for a in discounts]), [each.margin for each in drawn]]
    is_ratio = drawn[0].scale is not None and drawn[0].scale.is_ratio
    values = values[np.isfinite(values) & ((values > 0) | (not is_ratio))]
    ends = np.array([values.min(), values.max()])
    if is_ratio:  # with no events in an arm, a ratio's bound can be astronomical
        anchors = [quantiles(1.0)[1], *(each.margin for each in drawn)]
        ends = ends.clip(min(anchors) / 1e3, max(anchors) * 1e3)
    scale = ratio_scale(ax.set_yscale, ax.yaxis, *ends) if is_ratio else ""
    transform = ax.yaxis.get_transform()
    low, high = transform.transform(ends)
    pad = 0.07 * (high - low)
    ax.set_ylim(*transform.inverted().transform(np.array([low - pad, high + 2 * pad])))
    return scale


def _traced(ax: Axes, quantiles: Quantiles, flips: Sequence[float]) -> tuple[Array, Array]:
    across, up = ax.xaxis.get_transform(), ax.yaxis.get_transform()
    (start, end), (bottom, top) = across.transform(np.array([0, 1.0])), up.transform(ax.get_ylim())

    def discounts(places: Array) -> Array:
        return np.asarray(across.inverted().transform(places).clip(0, 1))

    def heights(_: Array, values: Array) -> Array:
        fractions = (up.transform(values.ravel()).reshape(values.shape) - bottom) / (top - bottom)
        return np.asarray(fractions)

    near_start = start + (end - start) * np.array([0.002, 0.02])
    seeds = np.r_[np.linspace(start, end, 11), near_start, across.transform(np.array(flips))]
    x, values = trace(lambda t: np.transpose([quantiles(a) for a in discounts(t)]), seeds, heights)
    return discounts(x), values


def _mark_verdicts(ax: Axes, flips: TippingPoints) -> None:
    """A line at each flip, and along the top a strip that says where the rule is met."""
    edges, across = [0.0, *flips, 1.0], ax.xaxis.get_transform()
    places = across.transform(np.array(edges))
    places = (places - places[0]) / (places[-1] - places[0])
    for index, (left, right) in enumerate(itertools.pairwise(places)):
        span = edges[index], edges[index + 1]
        met = span in flips.met
        face, ink = (style.BLUE, "white") if met else ("#dedede", style.INK)
        ax.axvspan(*span, ymin=0.93, color=face, linewidth=0, zorder=2.8)
        words = ("Rule met", "met") if met else ("Rule not met", "not met")
        if right - left > 0.09:
            where: style.Style = {
                "transform": ax.transAxes,
                "ha": "center",
                "va": "center_baseline",
            }
            text = words[bool(right - left < 0.17)]
            ax.text((left + right) / 2, 0.965, text, color=ink, fontsize="small", **where)
    for flip in flips:
        ax.axvline(flip, color=style.ORANGE, linewidth=1.3, linestyle=(0, (3, 2)))
    if flips:
        values = ", ".join(f"{flip:.4g}" for flip in flips)
        ax.lines[-1].set_label(f"Tipping point{'s' * (len(flips) > 1)} {values}")
