"""Type I error and power, as the truth drifts from the history."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.design.default_scenarios import DefaultScenarios, Truth, at_each_level
from powerprior.design.design import Design
from powerprior.design.scenarios import ThetaLike, read_truths
from powerprior.design.simulation import share
from powerprior.effects.success import Criterion
from powerprior.errors import ImproperError, InputError
from powerprior.plots import canvas as style
from powerprior.plots.canvas import canvas, finish, note, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = {"planned": "as planned", "none": "no borrowing", "full": "full borrowing"}
_LINES: dict[str, style.Style] = {
    "planned": {"linestyle": "-", "linewidth": 2},
    "none": {"linestyle": (0, (5, 2)), "linewidth": 1.2},
    "full": {"linestyle": (0, (1, 1.5)), "linewidth": 1.4},
}
_TYPE_ONE: style.Style = {"color": style.ORANGE, "marker": "v", "markerfacecolor": "white"}
_POWER: style.Style = {"color": style.BLUE, "marker": "o"}


def drift(
    design: Design,
    *,
    control: ThetaLike | None = None,
    treatment: ThetaLike | None = None,
    effect: float | None = None,
    compare: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw type I error and power against the control arm's true value.

    A design with one arm has one curve, the probability of success, which is type I error at the
    margin. A simulated design has bars of two standard errors.

    Args:
        design: The design.
        control: The true values to draw at. The default is a range around the history. For a model
            with several parameters, a mapping in which only the rule's parameter varies. The
            other shares of a whole are scaled to make room for it.
        treatment: The same, for a design whose only arm is the treatment.
        effect: The true effect for the power, on the rule's scale. The default is no difference if
            the claim holds there. Otherwise only type I error is drawn.
        compare: Whether to add the same design with no borrowing and with full borrowing.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: The true values are fewer than two or are given for the wrong arm, or `effect`
            is given for one arm or makes the claim false.

    Examples:
        >>> history = {"events": 12, "n": 40}
        >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
        >>> rule = pp.Success(above=0.2, probability=0.95)
        >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
        >>> ax = pp.plots.drift(design, treatment=[0.2, 0.3, 0.4, 0.5])
    """
    require("design", design, Design, "a Design")
    scenarios, claim = DefaultScenarios(design), design.success.criteria[0]
    arm, name = scenarios.arm, scenarios.name
    given = {"control": control, "treatment": treatment}
    own = given.pop(arm.name)
    for other, value in given.items():
        if value is not None:
            raise InputError(f"give the true values as {arm.name}=, not {other}=")
    truth = _read(design, _around_history(scenarios) if own is None else own, name)
    effects, x = _effects(claim, effect), truth[name]
    designs = at_each_level(design) if fields.as_switch("compare", compare) else {"planned": design}
    curves = {}
    for kind, each in designs.items():
        try:
            curves[kind] = [
                _success(DefaultScenarios(each), truth, true) for true in effects.values()
            ]
        except ImproperError:
            if each is design:
                raise

    ax = canvas(ax)
    for row, figure in enumerate(effects):
        look = _TYPE_ONE if figure == "Type I error" else _POWER
        for kind, values in curves.items():
            label = f"{figure}, {_KINDS[kind]}" if len(designs) > 1 else figure
            _draw(ax, design, x, values[row], label=label, **look, **_LINES[kind])
    _draw_references(ax, scenarios, x)
    for kind in sorted(designs.keys() - curves.keys()):
        note(ax, f"With {_KINDS[kind]} the fit is improper")
    highest = max(np.nanmax(values, initial=0) for values in curves.values())
    subject = arm.model.parameter_name(name).removeprefix("true ")
    return finish(ax, f"True {subject} in the {arm.name} arm", _set_heights(ax, claim, highest))


def _read(design: Design, given: Any, name: str) -> Truth:
    """True values in the rising order of the parameter `name`, which alone may vary."""
    (known,), _ = read_truths(design.arms[:1], [given])
    values, places = np.unique(known.values[name], return_index=True)
    if len(values) < 2:
        raise InputError(f"a curve needs at least two true values of {name}, got {len(values)}")
    for other, each in known.values.items():
        if other != name and np.ptp(each) > 0:
            raise InputError(f"only {name} can vary along the curve; give one value of {other}")
    return {other: each[places] for other, each in known.values.items()}


def _around_history(scenarios: DefaultScenarios) -> Truth:
    """Where the history puts the parameter. With one arm the range takes in the margin."""
    design, spread = scenarios.design, scenarios.spread
    claim = design.success.criteria[0]
    low, high = spread.ppf([1e-4, 1 - 1e-4])
    if claim.scale is None:
        reach, (least, most) = (high - low) / 4, spread.support()
        low = min(low, max(claim.margin - reach, (claim.margin + least) / 2))
        high = max(high, min(claim.margin + reach, (claim.margin + most) / 2))
    values = np.linspace(low, high, 7 if design.method == "simulation" else 61)
    if claim.scale is None:
        values = np.append(values, claim.margin)
    return scenarios.typical() | {scenarios.name: values}


def _effects(claim: Criterion, effect: float | None) -> dict[str, float]:
    """The true effect behind each curve, by the curve's name."""
    if claim.scale is None:
        if effect is not None:
            raise InputError(f"effect={effect} needs a design with two arms")
        return {"Success": np.nan}
    check = fields.as_positive if claim.scale.is_ratio else fields.as_real
    true = claim.scale.null if effect is None else check("effect", effect)
    if true > claim.margin if claim.side == "above" else true < claim.margin:
        return {"Type I error": claim.margin, f"Power at {claim.scale.name} {true:.6g}": true}
    if effect is not None:
        raise InputError(f"the claim {claim.claim} is false at effect={effect}, so it has no power")
    return {"Type I error": claim.margin}


def _success(scenarios: DefaultScenarios, truth: Truth, effect: float) -> Array:
    """The probability of success. NaN where the effect puts the treatment out of range."""
    x = truth[scenarios.name]
    chances, possible = np.full(len(x), np.nan), scenarios.possible(x, effect)
    if possible.any():
        chances[possible] = scenarios.design.power(**scenarios.at(x, effect, truth))
    return chances


def _draw(ax: Axes, design: Design, x: Array, y: Array, **look: Any) -> None:
    ax.plot(x, y, markersize=4.5, markevery=max(1, len(x) // 8), **look)
    if design.method == "simulation":
        trials = np.arange(design.simulations)
        bar = 2 * share(trials < np.round(y * len(trials))[:, None])[1]
        ax.vlines(x, (y - bar).clip(0), (y + bar).clip(None, 1), color=look["color"], linewidth=1)


def _draw_references(ax: Axes, scenarios: DefaultScenarios, x: Array) -> None:
    design = scenarios.design
    claim = design.success.criteria[0]
    nominal = 1 - claim.probability
    ax.axhline(nominal, label=f"Nominal level {nominal:.6g}", color=style.GREY, lw=0.8, zorder=1)
    with contextlib.suppress(InputError):  # there may be no history
        if x[0] <= (centre := scenarios.history(1, scenarios.name).figures.median) <= x[-1]:
            ax.axvline(centre, color="#dedede", linewidth=4, zorder=0, label="History's median")
    if claim.scale is None and x[0] <= claim.margin <= x[-1]:
        ax.axvline(claim.margin, label=f"Margin {claim.margin:.12g}", **style.MARGIN)
    if design.method == "simulation":
        note(ax, "Bars: two standard errors")
    ax.margins(x=0.01)


def _set_heights(ax: Axes, claim: Criterion, highest: float) -> str:
    """Where the curves climb high, a square-root scale keeps type I error readable."""
    if highest < 0.3:
        ax.set_ylim(0, 1.1 * max(highest, 1 - claim.probability))
        return "Probability of success"
    ax.set_yscale("function", functions=(_root, _square))
    ticks = 0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_ylim(0, 1.03)
    return "Probability of success (square-root scale)"


def _root(y: Values) -> Values:
    return np.sign(y) * np.sqrt(np.abs(y))


def _square(y: Values) -> Values:
    return np.sign(y) * np.square(y)
