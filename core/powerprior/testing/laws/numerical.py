"""Laws of a model that the core integrates."""

from __future__ import annotations

import copy
import functools
import math
import re
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.cubature.peaks import by_differences
from powerprior.fitting.power_prior import PowerPrior, fit
from powerprior.interfaces.numerical.definition import Numerical
from powerprior.interfaces.numerical.space import Space
from powerprior.testing.case import PART, Case, rows
from powerprior.testing.law import EXACT, Skip, agree, agree_on_average, given, law, require
from powerprior.testing.laws.declaration import check_declaration

_SIMULATIONS = 1500
_LOOSE = 0.02  # a tolerance that keeps a law quick


@attrs.frozen(eq=False, slots=False)
class NumericalCase(Case):
    @property
    def numerical(self) -> Numerical:
        return self.model  # type: ignore[return-value]

    @property
    def informed(self) -> None:
        return None

    @functools.cached_property
    def space(self) -> Space:
        return Space(self.numerical, (), tuple(self.studies))

    @functools.cached_property
    def places(self) -> tuple[Array, Array]:
        """A few points about the posterior of all the studies, and its root."""
        (centre, *_), (root, *_) = self.space.peaks(np.ones(2))[:2]
        return centre + np.random.default_rng(0).standard_normal((7, len(centre))) @ root.T, root

    @functools.cached_property
    def points(self) -> dict[str, Array]:
        return self.space.parameters(self.places[0])


@law("examples() is missing or incomplete, or the model is not declared as the guide shows")
def numerical_example_is_usable(case: NumericalCase) -> None:
    """The model is well declared, and has an example with a proper baseline and three studies."""
    check_declaration(case)
    model = case.numerical
    for name, (low, high) in model.ranges.items():
        require(low < high, f"the range of {name} is {low} to {high}")
    require(set(model.own_parameters) <= set(model.ranges), "own_parameters names no parameter")
    with given(str(case.example.baseline)):
        for values in (
            model.log_prior(case.points),
            *(model.log_likelihood(s, case.points) for s in case.studies),
        ):
            require(np.isfinite(values), f"a log density near the posterior's peak is {values}")


@law("log_prior lacks its constant, is of the log of a parameter, or mistakes an SD for a variance")
def baseline_is_the_stated_density(case: NumericalCase) -> None:
    """The baseline totals 1, with each study's own parameters, and has the example's moments."""
    prior = PowerPrior(case.model, historical=case.studies[:1], discount=0.0, tolerance=_LOOSE)
    bound: Any = prior.problem.bound
    agree("the log of the baseline's total", bound.log_totals(np.zeros(1), ()), 0, _LOOSE)
    for name, (mean, sd) in case.example.moments.items():
        own = prior.parameters[name]
        agree(f"the mean and SD of {name}", own.figures[:2], [mean, sd], 3 * _LOOSE * sd)


@law("log_own_prior is not the density of own_parameters given the others")
def own_prior_is_conditional(case: NumericalCase) -> None:
    """The baseline less `log_own_prior` does not depend on the studies' own parameters."""
    model = case.numerical
    if not model.own_parameters:
        raise Skip("the example has no own_parameters")
    moved = case.points | {name: case.points[name][::-1] for name in model.own_parameters}
    rest = [model.log_prior(each) - model.log_own_prior(each) for each in (case.points, moved)]
    agree("the log density of the other parameters", *rest)


@law("a method uses `if`, math.* or a sum over the wrong axis, or changes an array in place")
def arrays_equal_single_values(case: NumericalCase) -> None:
    """A call on arrays of parameters equals one call for each entry, and changes nothing."""
    model = case.numerical
    methods = {
        f"log_likelihood of {s}": functools.partial(model.log_likelihood, s) for s in case.studies
    }
    for name, method in ({"log_prior": model.log_prior} | methods).items():
        # An array as long as a study lets a wrong axis broadcast without an error.
        for size in sorted({1, 7, *(min(model.rows(study), 50) for study in case.studies)}):
            points = {key: np.resize(values, size) for key, values in case.points.items()}
            with given(f"{name}, at {size} values"):
                used = copy.deepcopy(points)
                singles = [
                    method({k: np.float64(v) for k, v in row.items()}) for row in rows(points)
                ]
                agree("the log density", method(used), singles, EXACT * (1 + np.abs(singles)))
                require(rows(used) == rows(points), "it changed its arguments")


@law("derivatives has a slip, or its axes are not in the order of the parameters")
def derivatives_match_differences(case: NumericalCase) -> None:
    """The gradient and the Hessian are those of the log likelihood."""
    if not case.model.supports("derivatives"):
        raise Skip("the model does not provide derivatives")
    (places, root), shrunk = case.places, 0.03
    roots = np.tile(root * shrunk, (len(places), 1, 1))
    for study in case.studies:
        with given(str(study)):
            found = case.space.study_expansion(study, None, places, roots)
            values = functools.partial(case.space.log_likelihood, study, None)
            expected = by_differences(values, places, roots)
            for name, power in ("slopes", 1), ("precisions", 2):
                own, wanted = (getattr(each, name) / shrunk**power for each in (found, expected))
                agree(
                    f"one of the {name}, in posterior SDs,",
                    own,
                    wanted,
                    1e-3 * (1 + np.abs(wanted)),
                )


@law("rough_log_likelihood drops a term, or loses its digits in single precision")
def rough_likelihood_is_close(case: NumericalCase) -> None:
    """The rough log likelihood is within 0.001 of the exact one."""
    for study in case.studies:
        with given(str(study)):
            rough = case.numerical.rough_log_likelihood(study, case.points)
            agree("the rough value", rough, case.model.log_likelihood(study, case.points), 1e-3)


@law("simulate or sampling and log_likelihood are not of one model, or a constant is missing")
def likelihood_is_that_of_the_simulations(case: NumericalCase) -> None:
    """Over studies simulated at one point, the likelihood ratio for another averages 1."""
    case.needs("simulate")
    model, (places, root), rng = case.model, case.places, np.random.default_rng(0)
    planned = max(case.studies, key=lambda study: model.size(study) or 0)
    points = case.space.parameters(np.vstack([places[:1], places[0] + root.T * 0.7]))
    studies = (model.simulate(rows(points)[0], planned, rng) for _ in range(_SIMULATIONS))
    logs = np.array([model.log_likelihood(study, points) for study in studies])
    for place, name in enumerate(model.parameters, 1):
        agree_on_average(f"the ratio for a step in {name}", np.exp(logs[:, place] - logs[:, 0]), 1)
    if model.supports("sampling"):
        outcome = model.sampling(case.points, planned).logpdf(
            getattr(planned, model.outcome_fields[0])
        )
        if model.likelihood_of == "summary":
            agree("the log likelihood", model.log_likelihood(planned, case.points), outcome)


@law("has_one_peak is set for a likelihood that can have several")
def one_peak_is_all(case: NumericalCase) -> None:
    """If the model claims one peak, a search from many starts finds no other."""
    if not case.numerical.has_one_peak:
        raise Skip("the model does not claim has_one_peak")
    for study in case.studies:
        with given(str(study)):
            found = Space(case.numerical, (), (study,)).searched(np.ones(2))
            require(len(found.heights) == 1, f"the posterior has {len(found.heights)} peaks")


@law("quantity does not know one of the names in quantities, or states too narrow a range")
def quantities_keep_their_ranges(case: NumericalCase) -> None:
    """Each quantity gives a number within its range for each value of the parameters."""
    model = case.numerical
    if not model.quantities:
        raise Skip("the model has no quantities")
    for signature in model.quantities:
        name = model.parameter(re.sub(r"(?<=[(,])[^,)]+", "1", signature))
        with given(name):
            function, (low, high), _ = model.named(name, case.studies[:1])
            values = function(case.points)
            agree("the values", values, [function(point) for point in rows(case.points)])
            require((low <= values) & (values <= high), f"{values} is outside {low} to {high}")


@law("the likelihood has a kink, overflows into NaN, or has tails that no points can cover")
def fits_reach_their_aim(case: NumericalCase) -> None:
    """Fits meet the default aim, and new points agree. Extreme studies give a finite fit."""
    history, current = case.studies[:2]
    with given(f"history {history}; current {current}"), np.errstate(all="raise", under="ignore"):
        result = fit(case.unfitted, historical=history, current=current)
        require(
            result.numerical_error <= result.problem.allowed,
            f"its error is {result.numerical_error:.1g}",
        )
        str(result.summary())
        require(result.given(PART).cross_check().agrees, "new points give another fit")
    for data in case.example.extreme:
        with given(f"history {history}; current {data}"):
            result = fit(case.unfitted, historical=history, current=data, discount=PART)
            figures = [*result.theta.interval(), result.log_evidence]
            require(all(map(math.isfinite, figures)), f"the interval and evidence are {figures}")
