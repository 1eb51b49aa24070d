"""A parameter's prior, likelihood and posterior."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.errors import ImproperError, ToleranceError, UndefinedError
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit
from powerprior.plots import canvas as style
from powerprior.plots.canvas import canvas, finish, note, require
from powerprior.plots.curves import clear_of_poles, log_peak, thinned, trace
from powerprior.plots.labels import parameter_label
from powerprior.plots.rows import FIGURES, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DROP = 5.5  # the fall in a log likelihood at which its curve has reached the axis


@attrs.frozen
class _Drawn:
    label: str
    look: style.Style
    log_height: Callable[[Array], Array]
    #: Rising points from one visible end of the curve to the other.
    body: Array
    distribution: Distribution | None = None

    @classmethod
    def of(cls, label: str, look: style.Style, distribution: Distribution) -> _Drawn:
        label, distribution = f"{label}: {Interval.of(distribution)}", thinned(distribution)
        low, first, median, third, high = distribution.ppf([0.001, 0.25, 0.5, 0.75, 0.999])
        # Cut heavy tails, but keep the wide part of a mixture that has a spike.
        sd = distribution.figures.sd
        reach = max(3.5 * (third - first), 2 * sd if np.isfinite(sd) else 0)
        low, high = max(low, first - reach), min(high, third + reach)
        body = np.array([low, first, median, third, high])
        return cls(label, look, distribution.logpdf, body, distribution)


def posterior(
    fit: JointDistribution, *, parameter: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a parameter's prior, the current data's likelihood, and the posterior.

    Each curve is scaled to its own peak. In a model with several parameters, the posterior with
    no borrowing stands in for the likelihood. The legend names a curve that does not exist.

    Args:
        fit: A fit, or a power prior, which is drawn alone.
        parameter: Which parameter. The default is the first.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        InputError: `fit` is neither a fit nor a power prior, or lacks the parameter.
        ImproperError: It is an improper prior.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> pp.plots.posterior(fit).get_ylabel()
        'Relative height'
    """
    require("fit", fit, JointDistribution, "a fit or a power prior")
    name = fit.model.parameter(parameter)
    own = fit.parameters[name]
    if isinstance(fit, Fit):
        main = _Drawn.of("Posterior", style.POSTERIOR, own)
        entries = [_prior(fit, name), _likelihood(fit, name, own), main]
    else:
        entries = [_Drawn.of("Prior", style.PRIOR, own)]
    curves = [entry for entry in entries if isinstance(entry, _Drawn)]
    low, high = _window(curves, own)
    # Full borrowing marks the narrowest spike that a mixture over the discounts can have.
    pooled = fit.problem.marginal_at(1.0, name)
    marks = [*(curve.body for curve in curves), pooled.figures[2:] if pooled else []]
    seeds = np.concatenate([np.linspace(low, high, 49), *marks]).clip(low, high)

    ax = canvas(ax)
    for entry in entries:
        if isinstance(entry, str):
            note(ax, entry)
            continue
        x, y = _relative(entry, seeds, high - low)
        ax.plot(x, y, label=entry.label, **entry.look)
        if entry is entries[-1]:
            ax.fill_between(x, np.minimum(y, 2), color=entry.look["color"], alpha=0.12, lw=0)
    ax.set(xlim=(low - (high - low) / 100, high + (high - low) / 100), ylim=(0, 1.12))
    return finish(ax, parameter_label(fit.model, name), "Relative height", title=FIGURES)


def _prior(fit: Fit, name: str) -> _Drawn | str:
    prior, label = fit.prior, "Prior"
    if fit.historical and not prior.discount.is_prior:
        if any(discount.var() > 0 for discount in fit.discounts):
            return "No prior: it depends on the data"
        prior = prior.given([discount.mean() for discount in fit.discounts])
        label = "Prior at the chosen discount"
    try:
        return _Drawn.of(label, style.PRIOR, prior.parameters[name])
    except ImproperError:
        return "Prior: improper, not drawn"
    except (ToleranceError, UndefinedError):
        return "Prior: could not be computed"


def _likelihood(fit: Fit, name: str, own: Distribution) -> _Drawn | str:
    model = fit.model
    studies = [study for study in fit.current if model.size(study) != 0]
    if not studies:
        return "No current data"
    if len(model.parameters) > 1:
        if alone := fit.problem.marginal_at(0.0, name):
            return _Drawn.of("No borrowing", style.LIKELIHOOD, alone)
        return "No borrowing: improper"

    def log_likelihood(x: Array) -> Array:
        with np.errstate(all="ignore"):
            logs = np.sum([model.log_likelihood(study, {name: x}) for study in studies], axis=0)
        return np.where(np.isnan(logs), -np.inf, logs)

    return _Drawn("Likelihood", style.LIKELIHOOD, log_likelihood, _hill(log_likelihood, own))


def _hill(log_likelihood: Callable[[Array], Array], near: Distribution) -> Array:
    """Points across the likelihood's peak, found by closing in on it from far around `near`."""
    median, spread = near.figures.median, near.figures.spread
    steps = spread * np.geomspace(1e-3, 1e15, 109)
    x = np.unique(np.r_[median - steps, median + steps].clip(*near.support()))
    farthest = np.setdiff1d(x[[0, -1]], near.support())
    for _ in range(6):
        logs = log_likelihood(x)
        kept = np.flatnonzero(logs >= logs.max() - _DROP)
        if np.isin(x[kept], farthest).any():  # it levels off, so it has no width of its own
            return np.array(near.figures[2:])
        x = np.linspace(x[max(kept[0] - 1, 0)], x[min(kept[-1] + 1, len(x) - 1)], 65)
    return np.asarray(x[::4])


def _window(curves: list[_Drawn], own: Distribution) -> tuple[float, float]:
    """The range of every curve, but for a prior so wide that the others would be lost in it."""
    bodies = [curve.body for curve in curves if curve.look is not style.PRIOR or len(curves) == 1]
    width = np.ptp(np.concatenate(bodies))
    parts = [part for curve in curves for part in (curve.body, curve.body[1:-1])]
    near = [part for part in parts if np.ptp(part) <= 8 * width]
    points = np.concatenate(near)
    low, high = points.min(), points.max()
    pad, support = 0.05 * (high - low or own.figures.spread), own.support()
    return max(low - pad, support[0]), min(high + pad, support[1])


def _relative(curve: _Drawn, seeds: Array, width: float) -> tuple[Array, Array]:
    """The curve over its peak. Beside a pole it runs on above 1."""
    clear: Callable[[Array], Array] = functools.partial(np.ones_like, dtype=bool)
    if curve.distribution:
        clear = clear_of_poles(curve.distribution, width)

    def heights(x: Array, logs: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(logs - log_peak(x, logs, clear(x))))

    # The peak of a wide prior can lie outside the picture.
    own = curve.body[np.abs(curve.body) < 1e150]
    x, logs = trace(curve.log_height, np.r_[seeds, own], heights)
    y = heights(x, logs)
    return x[y < 1e6], y[y < 1e6]
