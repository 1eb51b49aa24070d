"""Laws of `initial`, `update` and `log_evidence`."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np

from powerprior.basics.arrays import Values
from powerprior.errors import InputError
from powerprior.fitting.power_prior import PowerPrior
from powerprior.interfaces import conjugate
from powerprior.interfaces.conjugate import Conjugate
from powerprior.interfaces.likelihood import Parameters
from powerprior.interfaces.study import Study
from powerprior.testing.case import PART, Case, with_each_number
from powerprior.testing.integration import ImportanceCloud, ParameterGrid
from powerprior.testing.law import EXACT, INTEGRATED, Skip, agree, given, law, require


@law("initial() or marginal() misreads a field: a rate for a scale, or a variance for an SD")
def baseline_is_as_stated(case: Case) -> None:
    """The baseline prior has the means and SDs that the example states."""
    if not case.example.moments:
        raise Skip("the example has no moments")
    for name, (mean, sd) in case.example.moments.items():
        prior = case.model.marginal(case.model.initial(), case.model.parameter(name))
        tolerance = INTEGRATED * np.ptp(prior.interval(0.9))
        with given(f"baseline {dict(case.example.baseline)}"):
            agree(f"the mean of {name}", prior.mean(), mean, tolerance)
            agree(f"the SD of {name}", prior.std(), sd, tolerance)


@law("a term lacks the weight, the weight multiplies the prior, or 0 / 0 arises at weight 0")
def weight_zero_ignores_a_study(case: Case) -> None:
    """At weight 0 a study changes nothing, and its evidence is 1."""
    model, default = case.model, case.default_model
    for words, hyper, study, weight in case.steps([0.0]):
        with given(words):
            case.same_belief(model.update(hyper, study, weight), hyper)
            agree("the log evidence", model.log_evidence(hyper, study, weight), 0)
    with given(f"the default baseline; {case.studies[0]} at weight 0, then all studies"):
        start = default.initial()
        ignored = default.update(start, case.studies[0], np.float64(0))
        found, expected = (conjugate.updated(default, h, case.studies) for h in (ignored, start))
        case.same_belief(found, expected, default)


@law("update drops the spread between studies, or from_observations loses something")
def weight_one_pools(case: Case) -> None:
    """Two studies at weight 1 give the same posterior as one that holds all their observations."""
    _, every = case.observations
    whole = case.observed(every)
    for cut, (words, hyper) in itertools.product({1, len(every) // 2}, case.priors.items()):
        parts = case.observed(every[:cut]), case.observed(every[cut:])
        with given(f"{words}; {parts[0]} and {parts[1]}"):
            case.same_belief(case.after(hyper, *parts), case.after(hyper, whole))


@law("the weight enters twice, or misses a term or a constant")
def weights_add(case: Case) -> None:
    """A study at one weight and again at another is the study at their sum."""
    model = case.model
    for words, hyper, study, weight in case.steps([PART, 1.0]):
        first, second = 0.3 * weight, 0.7 * weight
        with given(f"{words}, in two steps of {first:.3g} and {second:.3g}"):
            half = model.update(hyper, study, first)
            case.same_belief(model.update(half, study, second), model.update(hyper, study, weight))
            chain = model.log_evidence(hyper, study, first) + model.log_evidence(
                half, study, second
            )
            agree("the log evidence", chain, model.log_evidence(hyper, study, weight))


@law("update reads the baseline where it should read `hyper`, or forgets part of `hyper`")
def order_does_not_matter(case: Case) -> None:
    """Studies give the same posterior and the same joint evidence in any order."""
    weights = np.linspace(0.2, 1, len(case.studies))
    for words, model in (("the example's", case.model), ("the default", case.default_model)):
        orders = (case.studies, weights), (case.studies[::-1], weights[::-1])
        start = model.initial()
        with given(f"{words} baseline; the studies at weights {weights}, then reversed"):
            forward, backward = (conjugate.updated(model, start, *order) for order in orders)
            case.same_belief(backward, forward, model)
            if model.is_proper(start):
                forward, backward = (
                    conjugate.joint_log_evidence(model, start, *order) for order in orders
                )
                agree("the joint log evidence", backward, forward)


@law(
    "update, marginal (or log_joint) and log_likelihood disagree: a rate for a scale, a variance "
    "for an SD, a degree of freedom, or a weight that misses a statistic"
)
def posterior_is_prior_times_likelihood(case: Case) -> None:
    """The posterior density is proportional to the prior times the weighted likelihood."""
    for words, hyper, study, weight in case.steps([PART, 1.0]):
        with given(words):
            implied = _implied_evidence(case, hyper, study, weight)
            require(np.isfinite(implied), "a density is not finite at a draw of the parameters")
            change = "the change in log(prior * likelihood / posterior) between parameter values"
            agree(change, implied - implied[0], 0, EXACT * (1 + np.abs(implied)))


@law("log_evidence drops a constant that log_likelihood has, or does not give it the weight")
def evidence_obeys_bayes_rule(case: Case) -> None:
    """The evidence is the prior times the weighted likelihood, over the posterior."""
    for words, hyper, study, weight in case.steps([1e-3, PART, 1.0]):
        with given(words):
            implied = _implied_evidence(case, hyper, study, weight)[0]
            found = case.model.log_evidence(hyper, study, weight)
            agree("the log evidence", found, implied, EXACT * (1 + abs(implied)))


def _implied_evidence(case: Case, hyper: conjugate.Hyper, study: Study, weight: float) -> Values:
    model, after = case.model, case.model.update(hyper, study, weight)
    points = case.draws(after, 7)  # the data may rule out other values, as a uniform's largest does
    joint = model.log_joint(hyper, points) + weight * model.log_likelihood(study, points)
    return joint - model.log_joint(after, points)


@law("log_evidence is not the integral of log_likelihood against the prior")
def evidence_matches_integration(case: Case) -> None:
    """C(a) and m(D | a) match direct integration over the parameters."""
    model, (history, current) = case.model, case.studies[:2]
    prior = PowerPrior(model, historical=history, discount=PART)
    with given(f"history {history} at a = {PART}; current {current}"):
        log_c, log_m = prior.log_normalizer(PART), prior.update(current).log_marginal(PART)
        _integral(case, [history], [PART]).confirm_total("log C(a)", log_c)
        both = _integral(case, [history, current], [PART, 1.0])
        both.confirm_total("log C(a) + log m(D | a)", log_c + log_m)


def _integral(case: Case, studies: list[Study], weights: list[float]) -> ImportanceCloud:
    model, start = case.model, case.model.initial()

    def log_function(at: Parameters) -> Values:
        terms = (w * model.log_likelihood(s, at) for s, w in zip(studies, weights, strict=True))
        return model.log_joint(start, at) + sum(terms)

    return ParameterGrid.around(case, case.after(start, *studies, weights=weights)).integrate(
        log_function
    )


@law("is_proper has a wrong bound or leaves out a field, or can_learn is stricter than it")
def proper_means_usable(case: Case) -> None:
    """`is_proper` accepts just the hyperparameters that give a distribution and an evidence."""
    for model, weight in itertools.product(_near_the_edge(case), [0.0, 1e-3, 1.0]):
        with given(f"{model.baseline} after {case.planned} at weight {weight}"):
            hyper = conjugate.updated(model, model.initial(), [case.planned], np.array([weight]))
            if not model.is_proper(hyper):
                require(not _has_density(case, model, hyper), "is_proper refuses a proper prior")
                continue
            require(model.can_learn(hyper), "is_proper holds, but can_learn does not")
            evidence = model.log_evidence(hyper, case.planned, 1.0)
            require(math.isfinite(evidence), f"is_proper holds, but the evidence is {evidence}")
            for name in model.parameters:
                level = model.marginal(hyper, name).cdf(case.points[name])
                require(np.isfinite(level), f"is_proper holds, but {name} has no cdf")
    for words, hyper in case.priors.items():
        with given(words):
            require(case.model.is_proper(hyper), "data made a proper prior improper")


def _near_the_edge(case: Case) -> Iterator[Conjugate]:
    """The default baseline, and the example's with each number in turn at 0 and just above."""
    yield case.default_model
    for small in (0, 0.01):
        for baseline in with_each_number(case.example.baseline, small):
            with contextlib.suppress(InputError):
                yield case.build(baseline=baseline).for_studies(case.studies)


def _has_density(case: Case, model: Conjugate, hyper: conjugate.Hyper) -> bool:
    try:
        logs = model.log_joint(hyper, case.points)
        levels = [model.marginal(hyper, name).cdf(x) for name, x in case.points.items()]
    except Exception:  # the core never asks this of an improper prior, so it may fail in any way
        return False
    return bool(np.isfinite([logs, *levels]).all())
