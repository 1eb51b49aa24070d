"""Numerical models with one deliberate mistake each, and the law that must catch it."""

import math

import numpy as np
from scipy import stats

from powerprior.plugin import ScipyDistribution
from powerprior_regression.counts import PoissonRegression
from powerprior_regression.logistic import Logistic
from support.numerical_models import NumericalBinomial, SignUnknown
from support.wrong_plugins import caught_by


@caught_by("numerical_example_is_usable")
class OwnsWhatItLacks(NumericalBinomial):
    own_parameters = ("level",)


@caught_by("baseline_is_the_stated_density")
class BaselineWithoutItsConstant(NumericalBinomial):
    def log_prior(self, parameters):
        return np.log(parameters["theta"]) + 2 * np.log1p(-parameters["theta"])


@caught_by("own_prior_is_conditional")
class OwnPriorIsFlat(Logistic):
    def log_own_prior(self, parameters):
        return 0 * parameters["intercept"]


@caught_by("arrays_equal_single_values")
class ScaledToItsLargest(NumericalBinomial):
    def log_likelihood(self, study, parameters):
        logs = super().log_likelihood(study, parameters)
        return logs - np.max(logs)


@caught_by("derivatives_match_differences")
class HessianOfTheLoss(PoissonRegression):
    def derivatives(self, study, parameters):
        gradient, hessian = super().derivatives(study, parameters)
        return gradient, hessian * 1.1


@caught_by("rough_likelihood_is_close")
class RoughDropsAConstant(NumericalBinomial):
    def rough_log_likelihood(self, study, parameters):
        return self.log_likelihood(study, parameters) - 1


@caught_by("likelihood_is_that_of_the_simulations")
class SamplesTheFailures(NumericalBinomial):
    def sampling(self, parameters, planned):
        return ScipyDistribution(stats.binom, planned.n, 1 - parameters["theta"])


@caught_by("one_peak_is_all")
class ClaimsOnePeak(SignUnknown):
    has_one_peak = True


@caught_by("quantities_keep_their_ranges")
class RiskInPercent(Logistic):
    def _measure(self, *arguments):
        return 100 * super()._measure(*arguments)


@caught_by("fits_reach_their_aim")
class StirlingAtZero(NumericalBinomial):
    def log_likelihood(self, study, parameters):
        return super().log_likelihood(study, parameters) - math.log(study.events) / 2
