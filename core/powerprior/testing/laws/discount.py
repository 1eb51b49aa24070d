"""Laws of a discount rule. They run it on the example data of the package's own models."""

from __future__ import annotations

import copy
import functools
import pickle
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from powerprior.comparing.compare import without_study
from powerprior.discounts.interface import DiscountRule
from powerprior.errors import InputError, UnsupportedError
from powerprior.evidence.bayes_factors import bayes_factor
from powerprior.fitting.power_prior import Fit, fit
from powerprior.interfaces.conjugate import ConjugateLikelihood
from powerprior.registry import registry
from powerprior.testing.case import Case
from powerprior.testing.law import (
    EXACT,
    INTEGRATED,
    Skip,
    agree,
    agree_on_average,
    given,
    law,
    require,
)

_DRAWS = 4000
#: A fit's error covers its summary. A density may be a few times further off.
_LEEWAY = 20


@attrs.frozen(eq=False, slots=False)
class DiscountCase:
    """A rule or its class, and its fits to histories of several lengths."""

    subject: Any

    def _rules(self, studies: int) -> list[DiscountRule]:
        if isinstance(self.subject, DiscountRule):
            return [self.subject]
        return list(self.subject.examples(studies))

    @functools.cached_property
    def _fits(self) -> list[tuple[DiscountRule, Fit]]:
        """Each rule as it was before any use, and its fit."""
        fits, refusals = [], []
        for case, lengths in zip(_cases(), [(1, 2, 4), (1, 2)], strict=False):
            for length in lengths:
                history = [case.studies[k % 2] for k in range(length)]
                for rule in self._rules(length):
                    unused = copy.deepcopy(rule)
                    try:
                        with given(f"{rule} on {case.model.name!r} with {length} studies"):
                            found = fit(
                                case.model,
                                historical=history,
                                current=case.studies[2],
                                discount=rule,
                            )
                    except (InputError, UnsupportedError) as error:
                        refusals.append(f"the rule refuses every history of the suite: {error}")
                    else:
                        fits.append((unused, found))
        require(bool(fits or refusals), "the rule needs options, so give it examples(studies)")
        if not fits:
            raise Skip(refusals[-1])
        return fits

    def fits(self, *, is_prior: bool = False) -> Iterator[tuple[str, DiscountRule, Fit]]:
        if is_prior and not self.subject.is_prior:
            raise Skip("the rule is no prior: it depends on the current data")
        for unused, found in self._fits:
            words = f"{unused} on {found.model.name!r} with {len(found.historical)} studies"
            yield words, copy.deepcopy(unused), found


@functools.cache
def _cases() -> list[Case]:
    """A model with an additive statistic, and one with several parameters."""
    installed = registry()
    own = [
        Case(offer.cls, offer.cls.examples()[0])
        for _, offer in sorted(installed.offers("model").items())
        if installed.source(offer.plugin)[0] == "powerprior"
        and issubclass(offer.cls, ConjugateLikelihood)
    ]
    several = [case for case in own if len(case.model.parameters) == 2]
    return [case for case in own if case.model.supports("additive_statistic")][:1] + several[:1]


def _allowed(*results: Any) -> float:
    return INTEGRATED + _LEEWAY * float(sum(result.numerical_error for result in results))


@law("the weights are not normalized, or a discount is missing or outside [0, 1]")
def result_is_a_distribution(case: DiscountCase) -> None:
    """The weights total 1, and each study has a discount in [0, 1] that its draws follow."""
    for words, _, found in case.fits():
        with given(words):
            agree("the total weight", found.weighted.weights.sum(), 1)
            require(len(found.discounts) == len(found.historical), "a study has no discount")
            draws = found.weighted.draw_discounts(_DRAWS, np.random.default_rng(0))
            require(draws.shape == (_DRAWS, len(found.historical)), f"draws of shape {draws.shape}")
            for place, (each, drawn) in enumerate(zip(found.discounts, draws.T, strict=True), 1):
                low, high = each.support()
                require(0 <= low <= high <= 1, f"discount {place} runs from {low} to {high}")
                agree_on_average(f"the mean draw of discount {place}", drawn, each.mean(), 1e-3)


@law("the hyperparameters and the discounts come from different weights, or in another order")
def posterior_mixes_the_fixed_fits(case: DiscountCase) -> None:
    """Each parameter's posterior averages the fits at the discounts that the rule draws."""
    for words, _, found in case.fits():
        with given(words):
            draws = found.weighted.draw_discounts(_DRAWS, np.random.default_rng(1))
            fixed = found.problem.posteriors(draws)
            for name, whole in found.parameters.items():
                for level, x in zip((0.1, 0.9), whole.ppf([0.1, 0.9]), strict=True):
                    below = fixed.marginal(name).cdf(x)
                    what = f"the probability below a quantile of {name}"
                    agree_on_average(what, below, level, _allowed(found))


@law("the evidence lacks the prior's normalizer, or the rule looks at the data and says is_prior")
def rule_obeys_bayes_rule(case: DiscountCase) -> None:
    """The evidence is the prior times the likelihood over the posterior, at any parameters."""
    for words, _, found in case.fits(is_prior=True):
        with given(words):
            points = {name: each.ppf([0.2, 0.5, 0.8]) for name, each in found.parameters.items()}
            columns = {name: values[:, None] for name, values in points.items()}
            before, after = (
                np.log(np.exp(each.posteriors.log_joint(columns)) @ each.weights)
                for each in (found.prior.weighted, found.weighted)
            )
            implied = before + found.model.log_likelihood(found.current[0], points) - after
            allowed = _allowed(found, found.prior)
            agree("the log evidence", np.full(3, found.log_evidence), implied, allowed)
            agree("the log evidence of no data", found.prior.weighted.log_evidence, 0, allowed)


@law("priors states another prior than apply uses, as when it leaves out an option")
def priors_are_the_discounts_before_data(case: DiscountCase) -> None:
    """`priors` gives the discounts that `apply` gives when there are no current data."""
    for words, _, found in case.fits(is_prior=True):
        with given(words):
            prior = found.prior
            for stated, used in zip(prior.discounts, prior.weighted.discounts, strict=True):
                agree("a figure of a discount", stated.figures, used.figures, _allowed(prior))


@law("the rule takes the evidence from the model, and not from the problem that it is given")
def null_is_the_ratio_of_densities(case: DiscountCase) -> None:
    """The Bayes factor for a value of one parameter is its posterior density over its prior's."""
    for words, _, found in case.fits(is_prior=True):
        with given(words):
            name = found.model.parameters[-1]
            value = found.parameters[name].ppf(0.3)
            after, before = (each.parameters[name].logpdf(value) for each in (found, found.prior))
            factor = bayes_factor(found, null={name: value})
            agree(
                "the log factor", factor.log, after - before, _allowed(found, found.prior, factor)
            )


@law("the rule keeps a cache or other state, uses global randomness, or holds a lambda")
def answers_do_not_depend_on_earlier_calls(case: DiscountCase) -> None:
    """A rule that has served other problems gives the answer of a new one, and both pickle."""
    for words, rule, found in case.fits():
        with given(words):
            other = found.replace(discount=rule, historical=found.historical[::-1])
            other = other.update(found.historical[0])
            if rule.is_prior:
                bayes_factor(other, null=float(other.theta.ppf(0.3)))
            again = pickle.loads(pickle.dumps(found.replace(discount=rule)))
            agree("the log evidence", again.log_evidence, found.log_evidence, 0)
            agree("the mean of theta", again.theta.mean(), found.theta.mean(), 0)


@law("the rule has an option for each study, and does not override without")
def a_study_can_be_left_out(case: DiscountCase) -> None:
    """`without` gives a rule that fits the history less one study."""
    longer = [(words, found) for words, _, found in case.fits() if len(found.historical) == 2]
    if not longer:
        raise Skip("the rule takes no history of two studies")
    for words, found in longer:
        with given(f"{words}, less the first"):
            require(without_study(found, 0).discounts.names == ("study 2",), "the study is renamed")


@law("weight_option names another option, or the probability of not borrowing")
def weight_is_the_probability_of_borrowing(case: DiscountCase) -> None:
    """At weight 0 nothing is borrowed, and the evidence is linear in the weight."""
    if case.subject.weight_option is None:
        raise Skip("the rule does not provide weight_option")
    for words, rule, found in case.fits():
        with given(words):
            none, part, full = (found.given(rule.at_weight(weight)) for weight in (0, 0.3, 1))
            agree("the log evidence at 0", none.log_evidence, found.given(0).log_evidence, EXACT)
            mixed = np.logaddexp(np.log(0.7) + none.log_evidence, np.log(0.3) + full.log_evidence)
            agree("the log evidence at 0.3", part.log_evidence, mixed, _allowed(part, full))
