"""Laws of `initial`, `update` and `log_evidence`."""

from __future__ import annotations

import itertools
import math

import numpy as np

from powerprior import hyper as hypers
from powerprior.arrays import Values
from powerprior.likelihood import Parameters, Study
from powerprior.power_prior import PowerPrior
from powerprior.testing.case import PART, Case
from powerprior.testing.integration import Cloud, Lattice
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
        found, expected = (hypers.updated(default, h, case.studies) for h in (ignored, start))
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
            forward, backward = (hypers.updated(model, start, *order) for order in orders)
            case.same_belief(backward, forward, model)
            if model.is_proper(start):
                forward, backward = (hypers.log_evidence(model, start, *order) for order in orders)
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


def _implied_evidence(case: Case, hyper: hypers.Hyper, study: Study, weight: float) -> Values:
    model, points = case.model, case.points
    joint = model.log_joint(hyper, points) + weight * model.log_likelihood(study, points)
    return joint - model.log_joint(model.update(hyper, study, weight), points)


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


def _integral(case: Case, studies: list[Study], weights: list[float]) -> Cloud:
    model, start = case.model, case.model.initial()

    def log_function(at: Parameters) -> Values:
        terms = (w * model.log_likelihood(s, at) for s, w in zip(studies, weights, strict=True))
        return model.log_joint(start, at) + sum(terms)

    return Lattice.around(case, case.after(start, *studies, weights=weights)).integrate(
        log_function
    )


@law("is_proper lets a zero through, or can_learn is stricter than is_proper")
def proper_means_usable(case: Case) -> None:
    """Whatever `is_proper` accepts has a finite evidence and a median."""
    model = case.default_model
    for study, weight in itertools.product(case.studies, [0.0, PART, 1.0]):
        with given(f"the default baseline after {study} at weight {weight}"):
            hyper = hypers.updated(model, model.initial(), [study], np.array([weight]))
            if model.is_proper(hyper):
                require(model.can_learn(hyper), "is_proper holds, but can_learn does not")
                evidence = model.log_evidence(hyper, study, 1.0)
                require(math.isfinite(evidence), f"is_proper holds, but the evidence is {evidence}")
                for name in model.parameters:
                    median = model.marginal(hyper, name).median()
                    require(not math.isnan(median), f"is_proper holds, but {name} has no median")
    for words, hyper in case.priors.items():
        with given(words):
            require(case.model.is_proper(hyper), "data made a proper prior improper")
