"""Type I error and power, as the truth drifts from the history."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from powerprior import fields
from powerprior.arrays import Array, Values
from powerprior.borrowing import at_one_discount
from powerprior.design.arm import Arm
from powerprior.design.design import Design
from powerprior.design.truths import read_truths
from powerprior.errors import ImproperError, InputError
from powerprior.plots import canvas as style
from powerprior.plots.canvas import canvas, finish, note, require
from powerprior.plots.labels import parameter_label
from powerprior.success import Criterion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Truth = dict[str, Array]

_COMPARED = {"no borrowing": 0.0, "full borrowing": 1.0}
_LINES: dict[str, style.Style] = {
    "as planned": {"linestyle": "-", "linewidth": 2},
    "no borrowing": {"linestyle": (0, (5, 2)), "linewidth": 1.2},
    "full borrowing": {"linestyle": (0, (1, 1.5)), "linewidth": 1.4},
}
_TYPE_ONE: style.Style = {"color": style.ORANGE, "marker": "v", "markerfacecolor": "white"}
_POWER: style.Style = {"color": style.BLUE, "marker": "o"}


def drift(
    design: Design,
    *,
    control: Values = None,
    treatment: Values = None,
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
            with several parameters, a mapping in which only the rule's parameter varies.
        treatment: The same, for a design whose only arm is the treatment.
        effect: The true effect for the power, on the rule's scale. The default is no difference if
            the claim holds there. Otherwise only type I error is drawn.
        compare: Whether to add the same design with no borrowing and with full borrowing.
        ax: The axes to draw on. The default is a new figure.
    """
    require("design", design, Design, "a Design")
    arm, claim = design.arms[0], design.success.criteria[0]
    name = arm.model.parameter(claim.parameter)
    given = {"control": control, "treatment": treatment}
    own = given.pop(arm.name)
    for other, value in given.items():
        if value is not None:
            raise InputError(f"give the true values as {arm.name}=, not {other}=")
    truth = _read(design, _around_history(design, name) if own is None else own, name)
    effects, x = _effects(claim, effect), truth[name]
    designs = {"as planned": design}
    borrows = any(each.prior.historical for each in design.arms)
    curves, missing = {}, []
    if fields.as_switch("compare", compare) and borrows:
        designs |= {kind: design.given(discount) for kind, discount in _COMPARED.items()}
    for kind, each in designs.items():
        try:
            curves[kind] = _success(each, truth, name, list(effects.values()))
        except ImproperError:
            if each is design:
                raise
            missing.append(kind)

    ax = canvas(ax)
    for row, figure in enumerate(effects):
        look = _TYPE_ONE if figure == "Type I error" else _POWER
        for kind, values in curves.items():
            label = f"{figure}, {kind}" if len(designs) > 1 else figure
            _draw(ax, design, x, values[row], label=label, **look, **_LINES[kind])
    _draw_references(ax, design, name, x)
    for kind in missing:
        note(ax, f"With {kind} the fit is improper")
    highest = max(np.nanmax(values, initial=0) for values in curves.values())
    subject = parameter_label(arm.model, name)
    subject = subject.lower().removeprefix("true ") if name == "theta" else subject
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


def _around_history(design: Design, name: str) -> Mapping[str, Values]:
    """Where the history puts the parameter, if it were no larger than the planned arm."""
    arm, claim = design.arms[0], design.success.criteria[0]
    sizes = [arm.model.size(study) for study in arm.prior.historical]
    planned = arm.planned and arm.model.size(arm.planned)
    share = min(1.0, planned / sum(filter(None, sizes))) if planned and any(sizes) else 1.0
    spread = at_one_discount(arm.prior.problem, share, name) if sizes else None
    if spread is None:
        raise InputError(
            f"the {arm.name} arm has no history that gives a range; give its true values, such as "
            f"{arm.name}=numpy.linspace(low, high, 41)"
        )
    low, high = spread.ppf([1e-4, 1 - 1e-4])
    if claim.scale is None:
        reach, (least, most) = (high - low) / 4, spread.support()
        low = min(low, max(claim.margin - reach, (claim.margin + least) / 2))
        high = max(high, min(claim.margin + reach, (claim.margin + most) / 2))
    values = np.linspace(low, high, 7 if design.method == "simulation" else 61)
    if claim.scale is None:
        values = np.append(values, claim.margin)
    return {other: _centre(arm, other) for other in arm.model.parameters} | {name: values}


def _centre(arm: Arm, name: str) -> float | None:
    """The median of the history at full weight."""
    history = at_one_discount(arm.prior.problem, 1.0, name) if arm.prior.historical else None
    return history.figures.median if history else None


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


def _success(design: Design, truth: Truth, name: str, effects: list[float]) -> Array:
    """A row of probabilities for each effect. NaN where it puts the treatment out of range."""
    scale = design.success.criteria[0].scale
    if scale is None:
        arms: dict[str, Any] = {design.arms[0].name: truth}
        return np.atleast_2d(design.power(**arms))
    treated = scale.threshold(truth[name], np.array(effects)[:, None])
    low, high = design.arms[1].support(name)
    possible = (low <= treated) & (treated <= high)
    control = {other: each[possible.nonzero()[1]] for other, each in truth.items()}
    chances = np.full(treated.shape, np.nan)
    chances[possible] = design.power(control=control, treatment=control | {name: treated[possible]})
    return chances


def _draw(ax: Axes, design: Design, x: Array, y: Array, **look: Any) -> None:
    ax.plot(x, y, markersize=4.5, markevery=max(1, len(x) // 8), **look)
    if design.method == "simulation":
        bar = 2 * np.sqrt(y * (1 - y) / design.simulations)
        ax.vlines(x, (y - bar).clip(0), (y + bar).clip(None, 1), color=look["color"], linewidth=1)


def _draw_references(ax: Axes, design: Design, name: str, x: Array) -> None:
    claim, centre = design.success.criteria[0], _centre(design.arms[0], name)
    nominal = 1 - claim.probability
    ax.axhline(nominal, label=f"Nominal level {nominal:.6g}", color=style.GREY, lw=0.8, zorder=1)
    if centre is not None and x[0] <= centre <= x[-1]:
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
