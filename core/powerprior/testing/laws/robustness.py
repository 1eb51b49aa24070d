"""Laws of how the core calls a model: in batches, at extremes, and across processes."""

from __future__ import annotations

import contextlib
import copy
import itertools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.errors import ToleranceError
from powerprior.fitting.power_prior import fit
from powerprior.interfaces import conjugate
from powerprior.interfaces.conjugate import Hyper
from powerprior.interfaces.likelihood import Parameters
from powerprior.quadrature.prior import FLOOR
from powerprior.testing.case import PART, Case, rows, stacked
from powerprior.testing.law import EXACT, INTEGRATED, Skip, agree, given, law, require


@law("a method uses `if`, math.*, sum or max on an array, or mixes up its axes")
def batches_equal_single_calls(case: Case) -> None:
    """A call on arrays of weights, hyperparameters or parameters equals one call for each entry."""
    model, (first, second) = case.model, case.studies[:2]
    # A batch as long as the parameters lets a wrong axis broadcast without an error.
    for size in sorted({1, len(model.parameters), 5}):
        weights = np.linspace(1, 0, size)
        with given(f"{first} at the weights {weights}"):
            singles = [model.update(case.informed, first, weight) for weight in weights]
            batch = conjugate.batched(model, model.update(case.informed, first, weights), size)
            for index, single in enumerate(singles):
                case.same_belief(conjugate.take(batch, index), single)
            _same("log_evidence", lambda w: model.log_evidence(case.informed, first, w), weights)
        with given(f"a batch of {size} sets of hyperparameters"):
            raw = model.update(case.informed, first, weights)  # its fields may differ in shape
            for name, method in _methods_of_hyper(case, second):
                for each in (raw, batch):
                    _same(name, method, singles, each)
        with given(f"a batch of {size} values of the parameters"):
            points = case.draws(case.informed, size)
            for name, method in _methods_of_parameters(case, second):
                _same(name, method, rows(points), points)
    with given("draws from a batch that alternates between two sets of hyperparameters"):
        pair = [case.after(case.informed, study, weights=[1e4]) for study in (first, second)]
        for name, values in model.draw(stacked(pair * 4), np.random.default_rng(0)).items():
            levels = model.marginal(stacked(pair * 4), name).cdf(values)
            require(np.abs(levels - 0.5) < 0.5 - 1e-10, f"{name} is drawn from the wrong entry")
            require(len(set(values)) == 8, f"the entries share their draws of {name}")


def _same(name: str, method: Callable[[Any], Values], singles: Any, batch: Any = None) -> None:
    expected = np.stack([method(single) for single in singles], axis=-1).astype(float)
    found = np.asarray(method(singles if batch is None else batch), float)
    if found.size == 1 and np.ptp(expected) == 0:
        found = np.broadcast_to(found, expected.shape)
    found = np.where(np.isnan(expected) & np.isnan(found), 0, found)  # an undefined moment
    expected = np.where(np.isnan(expected), 0, expected)
    agree(f"{name} of the batch", found, expected, EXACT * (np.abs(expected) + 1e-3))


def _methods_of_hyper(case: Case, study: Any) -> Iterator[tuple[str, Callable[[Hyper], Values]]]:
    model, point = case.model, case.each_point()[0]
    yield "is_proper", model.is_proper
    yield "can_learn", model.can_learn
    yield "log_evidence", lambda hyper: model.log_evidence(hyper, study, 1.0)
    yield "log_joint", lambda hyper: model.log_joint(hyper, point)
    yield "log_joint after update", lambda h: model.log_joint(model.update(h, study, PART), point)
    for name in model.parameters:
        yield f"marginal({name})", lambda h, k=name: _figures(model.marginal(h, k), point[k])  # type: ignore[misc]
    if not case.lacks("predictive"):
        seen = model.outcomes(study)
        yield (
            "predictive",
            lambda hyper: np.concatenate(
                [
                    _figures(each, seen[name])
                    for name, each in model.predictive(hyper, study).items()
                ]
            ),
        )


def _methods_of_parameters(
    case: Case, study: Any
) -> Iterator[tuple[str, Callable[[Parameters], Values]]]:
    model = case.model
    yield "log_likelihood", lambda at: model.log_likelihood(study, at)
    yield "log_joint", lambda at: model.log_joint(case.informed, at)
    if not case.lacks("sampling"):
        seen = getattr(study, model.outcome_fields[0])
        yield "sampling", lambda at: _figures(model.sampling(at, study), seen)


def _figures(distribution: Distribution, x: float) -> Array:
    """What a mixture asks of its components, with its own points along a leading axis."""
    column = np.full([2] + [1] * np.ndim(distribution.unchecked.mean()), x)
    at_x = (
        method(column)[0] for method in (distribution.logpdf, distribution.cdf, distribution.sf)
    )
    return np.array(
        [*at_x, distribution.ppf(PART), distribution.unchecked.mean(), distribution.unchecked.var()]
    )


@law("a log is taken of something that overflows or is 0: use gammaln, log1p and xlogy")
def extremes_stay_finite(case: Case) -> None:
    """Extreme studies and the smallest weights give finite evidence and a finite fit."""
    model, weights = case.unfitted, np.array([FLOOR, 1e-12, PART, 1.0])
    extremes = [model.study(data) for data in case.example.extreme]
    for start, study in itertools.product((case.build(), model), [case.planned, *extremes]):
        start = start.for_studies([*case.studies, study])
        if start.size(study) == 0:
            continue
        with given(f"{start.baseline} after {study} at the weights {weights}"):
            batch = conjugate.batched(start, start.update(start.initial(), study, weights), 4)
            proper = conjugate.take(batch, np.broadcast_to(start.is_proper(batch), 4))
            for current in (study, case.planned) if len(proper[0]) else ():
                evidence = start.log_evidence(proper, current, 1.0)
                require(np.isfinite(evidence), f"the log evidence of {current} is {evidence}")
    if not extremes:
        raise Skip("the example has no extreme studies")
    for study in extremes:
        for history, current in itertools.product((study, case.planned), repeat=2):
            # Between studies that are worlds apart, rounding may rightly make the core refuse.
            refusal = contextlib.suppress(*[ToleranceError] * (history is not current))
            with given(f"history {history}; current {current}"), _no_numpy_warnings(), refusal:
                result = fit(model, historical=history, current=current)
                figures = [
                    *result.theta.interval(),
                    result.discounts[0].mean(),
                    result.log_evidence,
                ]
                require(np.isfinite(figures), f"the interval, discount and evidence are {figures}")


@law("large terms cancel, as in raw sums of squares or differences of gammaln")
def extremes_keep_their_digits(case: Case) -> None:
    """After an extreme study, Bayes' rule still holds to three decimals in the log."""
    if not case.example.extreme:
        raise Skip("the example has no extreme studies")
    for study in map(case.unfitted.study, case.example.extreme):
        for start in (case.build(), case.unfitted):
            model = start.for_studies([*case.studies, study])
            prior = conjugate.updated(model, model.initial(), [study], np.array([PART]))
            if model.size(study) == 0 or not model.is_proper(prior):
                continue
            with given(f"{model.baseline}; {study} at weight {PART}, and then again"):
                after = model.update(prior, study, 1.0)
                points = model.draw(conjugate.batched(model, after, 9), np.random.default_rng(0))
                terms = model.log_joint(prior, points), model.log_likelihood(study, points)
                implied = sum(terms) - model.log_joint(after, points)
                allowed = 1e-3 + EXACT * np.abs(terms).sum(axis=0)
                inside = np.isfinite(implied)  # a draw may round to the end of its range
                found = np.full(9, model.log_evidence(prior, study, 1.0))
                agree("the log evidence", found[inside], implied[inside], allowed[inside])


def _no_numpy_warnings() -> np.errstate:
    return np.errstate(all="raise", under="ignore")


@law("another law's failure, or a distribution that cannot be part of a mixture")
def learned_fit_matches_fixed_fits(case: Case) -> None:
    """A fit with a learned discount is the average of fixed fits, weighted by their evidence."""
    model, (history, current) = case.model, case.studies[:2]
    nodes, weights = special.roots_sh_legendre(60)
    discounts, weights = nodes**2, weights * 2 * nodes  # dense near 0, where the evidence turns
    priors = [model.update(model.initial(), history, a) for a in discounts]
    logs = np.log(weights) + [model.log_evidence(prior, current, 1.0) for prior in priors]
    weights, posteriors = special.softmax(logs), [model.update(h, current, 1.0) for h in priors]
    with given(f"history {history}; current {current}"):
        with _no_numpy_warnings():
            result = fit(model, historical=history, current=current)
            str(result.summary())
        agree("the log evidence", result.log_evidence, special.logsumexp(logs), INTEGRATED)
        agree("the mean discount", result.discounts[0].mean(), weights @ discounts, INTEGRATED)
        for name, marginal in result.parameters.items():
            levels = model.marginal(stacked(posteriors), name).cdf(marginal.ppf(PART))
            agree(f"the probability below a quantile of {name}", weights @ levels, PART, INTEGRATED)


@law("a lambda or a local class is kept in a model, a study or a distribution")
def objects_pickle(case: Case) -> None:
    """The model, its studies and its fits survive pickling, as parallel runs need."""
    result = fit(case.model, historical=case.studies[0], current=case.studies[1])
    median = result.theta.median()
    model, studies, again = pickle.loads(pickle.dumps((case.model, case.studies, result)))
    require(model == case.model, "the model is not equal to its copy")
    for found, expected in zip(studies, case.studies, strict=True):
        logs = (model.log_likelihood(study, case.points) for study in (found, expected))
        agree("the log likelihood of a copied study", *logs)
    agree("the median of a copied fit", again.theta.median(), median)


@law("an array is changed in place, as by +=, or a draw ignores the generator that it is given")
def calls_are_pure(case: Case) -> None:
    """No method changes its inputs, and the same seed gives the same draws."""
    model, study, weights = case.model, case.planned, np.linspace(0.1, 1, 7)
    batch = conjugate.batched(model, case.informed, 7)
    calls: list[tuple[str, Any]] = [
        *(("study", [data]) for data in (case.example.observations or case.example.studies)[:1]),
        ("update", [batch, study, weights]),
        ("log_evidence", [batch, study, weights]),
        ("log_likelihood", [study, case.points]),
        ("log_joint", [batch, case.points]),
        ("marginal", [batch, model.parameters[0]]),
        ("draw", [batch]),
    ]
    if not case.lacks("predictive"):
        calls.append(("predictive", [batch, study]))
    if not case.lacks("simulate"):
        calls += [("simulate", [point, study]) for point in case.each_point()]
    for name, arguments in calls:
        with given(f"a call of {name}"):
            answers = []
            for used in (copy.deepcopy(arguments), copy.deepcopy(arguments)):
                random = [np.random.default_rng(0)] * (name in ("draw", "simulate"))
                answers.append(_exactly(getattr(model, name)(*used, *random)))
                require(_exactly(used) == _exactly(arguments), "it changed its arguments")
            require(answers[0] == answers[1], "the same arguments gave two answers")


def _exactly(value: object) -> str:
    with np.printoptions(precision=17):
        return repr(value)
