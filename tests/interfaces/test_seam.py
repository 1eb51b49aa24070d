"""A model with no hyperparameters gets the features through `bind` alone."""

import attrs
import numpy as np
import pytest
from scipy import special, stats

import powerprior as pp
from powerprior.errors import ToleranceError
from powerprior.interfaces.bound import BoundModel, Posteriors
from powerprior.interfaces.likelihood import Likelihood
from powerprior.plugin import Beta, fields
from powerprior_binomial.binomial import BetaBaseline, BetaBinomial, BinomialStudy

approx = pytest.approx
HISTORY = [{"events": 8, "n": 20}, {"events": 3, "n": 15}]
CURRENT = {"events": 4, "n": 10}


@attrs.frozen(eq=False)
class Summed(Posteriors):
    """Knows a posterior only as the discounts and the studies that it came from."""

    studies: tuple
    weights: np.ndarray
    error = 1e-7

    def _shapes(self):
        counts = np.reshape([(s.events, s.n - s.events) for s in self.studies], (-1, 2))
        return np.moveaxis(1 + self.weights @ counts, -1, 0)

    def __getitem__(self, rows):
        return Summed(self.studies, self.weights[rows])

    def given(self, studies, weight=1.0):
        more = np.full((*self.weights.shape[:-1], len(studies)), weight)
        return Summed((*self.studies, *studies), np.concatenate([self.weights, more], axis=-1))

    def log_evidence(self, studies, weight=1.0):
        constant = weight * sum(np.log(special.comb(s.n, s.events)) for s in studies)
        after = self.given(studies, weight)._shapes()
        return constant + special.betaln(*after) - special.betaln(*self._shapes())

    def marginal(self, parameter):
        return Beta(*self._shapes())

    def log_joint(self, parameters):
        return self.marginal("theta").logpdf(parameters["theta"])

    def draw(self, rng):
        return {"theta": rng.beta(*self._shapes())}


@attrs.frozen(eq=False)
class Bound(BoundModel):
    model: Likelihood
    historical: tuple

    def at(self, discounts, current=()):
        return Summed(self.historical, discounts).given(current)

    def log_normalizer(self, discounts):
        constants = [np.log(special.comb(s.n, s.events)) for s in self.historical]
        return discounts @ constants + special.betaln(*self.at(discounts)._shapes())


@attrs.frozen(kw_only=True)
class Unconjugated(Likelihood):
    name, meaning, study_type = "unconjugated", "probability", BinomialStudy
    outcome_fields, size_field = ("events",), "n"
    observed, sampling = BetaBinomial.observed, BetaBinomial.sampling
    fisher_information = BetaBinomial.fisher_information

    baseline: BetaBaseline = fields.nested(BetaBaseline)

    def log_likelihood(self, study, parameters):
        return stats.binom.logpmf(study.events, study.n, parameters["theta"])

    def bind(self, historical):
        return Bound(self, tuple(historical))


def figures(model, rule):
    fit = pp.fit(model, historical=HISTORY, current=CURRENT, discount=rule)
    treated = pp.fit(model, current={"events": 9, "n": 12})
    success = pp.Success(above=0, probability=0.96, scale="difference")
    design = pp.Design(control=fit.prior, n_control=6, success={"above": 0.2, "probability": 0.9})
    summary = fit.summary()
    return [
        *fit.theta.figures,
        *fit.discounts[1].figures,
        fit.log_evidence,
        fit.predictive(n=5).pmf(2),
        summary.conflict.probability,
        summary.heterogeneity.probability,
        summary.borrowing.borrowed,
        *pp.tipping_point(success, treatment=treated, control=fit),
        *pp.leave_one_out(fit, treatment=treated, success=success)["probability"],
        fit.draws(200)["theta"].mean(),
        design.power(control=0.4),
        *([pp.bayes_factor(fit).log, pp.effective_sample_size(fit).elir] if rule.is_prior else []),
    ]


@pytest.mark.parametrize(
    "rule",
    [pp.Shared(), pp.Learned(upper=0.8), pp.Robust(), pp.Unnormalized(), pp.EmpiricalBayes()],
    ids=str,
)
def test_every_feature_comes_through_the_seam(rule):
    assert figures(Unconjugated(), rule) == approx(
        figures(BetaBinomial(), rule), rel=1e-5, abs=1e-6
    )


def test_a_history_is_bound_once():
    prior = pp.PowerPrior(Unconjugated(), historical=HISTORY, discount=0.5)
    assert prior.update(CURRENT).problem.bound is prior.problem.bound


class Approximate(BetaBinomial):
    numerical_error = 2e-5


@pytest.mark.parametrize("rule", [0.5, pp.Learned(), pp.Robust(), pp.EmpiricalBayes()], ids=str)
def test_a_models_own_error_joins_the_fits(rule):
    studies = {"historical": HISTORY, "current": CURRENT, "discount": rule}
    exact = pp.fit("beta-binomial", **studies).numerical_error
    assert pp.fit(Approximate(), **studies).numerical_error == approx(exact + 2e-5)
    with pytest.raises(ToleranceError, match="the model"):
        pp.fit(Approximate(), **studies, tolerance=1e-6)
