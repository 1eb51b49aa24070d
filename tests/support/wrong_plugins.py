"""Models and rules with one deliberate mistake each, and the law that must catch it."""

import math

import attrs
import numpy as np
from scipy import special, stats

import powerprior as pp
from powerprior.plugin import (
    Beta,
    BetaKernel,
    Check,
    ConjugateLikelihood,
    DiscountRule,
    Gamma,
    GammaKernel,
    InputError,
    Integral,
    Quadrature,
    ScipyDistribution,
    Study,
    Transformed,
    takes_weights,
)
from powerprior.quadrature.adaptive import Adaptive
from powerprior.quadrature.contour.rule import Contour
from powerprior.quadrature.grid import Grid
from powerprior.quadrature.product import Product
from powerprior_binomial.binomial import BetaBinomial
from powerprior_binomial.multinomial import Multinomial
from powerprior_normal.conversions import LogOdds, LogRate
from powerprior_normal.known_variance import Normal
from powerprior_normal.linear import Linear
from powerprior_normal.unknown_variance import NormalUnknownVariance
from powerprior_poisson.exponential import Exponential, SurvivalStudy
from powerprior_poisson.poisson import Poisson

WRONG = {}


def caught_by(law):
    def note(cls):
        WRONG[cls] = law
        return cls

    return note


def changed(hyper, **changes):
    return hyper._replace(**changes)


# The update


@caught_by("weight_zero_ignores_a_study")
class WeightOnTheBaseline(BetaBinomial):
    def update(self, hyper, study, weight):
        return type(hyper)(*(weight * shape for shape in super().update(hyper, study, 1.0)))


@caught_by("weight_zero_ignores_a_study")
class WeightOnOneStatistic(Poisson):
    def update(self, hyper, study, weight):
        return changed(super().update(hyper, study, weight), rate=hyper.rate + study.exposure)


@caught_by("weights_add")
class WeightSquared(Normal):
    def update(self, hyper, study, weight):
        return hyper.moved(study.estimate, (weight / study.se) ** 2)


@caught_by("posterior_is_prior_times_likelihood")
class PatientsForNonEvents(BetaBinomial):
    def update(self, hyper, study, weight):
        return changed(super().update(hyper, study, weight), beta=hyper.beta + weight * study.n)


@caught_by("posterior_is_prior_times_likelihood")
class OneDegreeOfFreedomShort(NormalUnknownVariance):
    def update(self, hyper, study, weight):
        after = super().update(hyper, study, weight)
        return changed(after, shape=after.shape - weight / 2)


@caught_by("weight_one_pools")
class NoSpreadBetweenStudies(NormalUnknownVariance):
    def update(self, hyper, study, weight):
        scale = hyper.scale + weight * study.squares / 2
        return changed(super().update(hyper, study, weight), scale=scale)


@caught_by("order_does_not_matter")
class RestartsFromTheBaseline(Poisson):
    def update(self, hyper, study, weight):
        return super().update(self.initial(), study, weight)


@caught_by("baseline_is_as_stated")
class BaselineVarianceForSD(Normal):
    def initial(self):
        return changed(super().initial(), precision=1 / self.baseline.sd)


@caught_by("proper_means_usable")
class ZeroCountsAsProper(Poisson):
    def is_proper(self, hyper):
        return (hyper.shape >= 0) & (hyper.rate >= 0)


@caught_by("proper_means_usable")
class ProperIgnoresTheShape(Poisson):
    def is_proper(self, hyper):
        return hyper.rate > 0


@caught_by("proper_means_usable")
class ProperNeedsAMode(BetaBinomial):
    def is_proper(self, hyper):
        return (hyper.alpha >= 1) & (hyper.beta >= 1)


# Constants


@caught_by("evidence_obeys_bayes_rule")
class ConstantNotWeighted(Poisson):
    def log_evidence(self, hyper, study, weight):
        unweighted = (1 - weight) * (weight > 0) * special.gammaln(study.events + 1)
        return super().log_evidence(hyper, study, weight) - unweighted


@caught_by("evidence_matches_integration")
class EvidenceOffInTheFifthDigit(BetaBinomial):
    def log_evidence(self, hyper, study, weight):
        return super().log_evidence(hyper, study, weight) + 2e-5 * weight


class DropsConstant:
    """Drops the same constant from the likelihood and the evidence, so the two still agree."""

    def log_likelihood(self, study, parameters):
        return super().log_likelihood(study, parameters) - self.constant(study)

    def log_evidence(self, hyper, study, weight):
        return super().log_evidence(hyper, study, weight) - weight * self.constant(study)


@caught_by("likelihood_totals_one")
class NoBinomialCoefficient(DropsConstant, BetaBinomial):
    def constant(self, study):
        return -special.betaln(study.events + 1, study.n - study.events + 1) - np.log1p(study.n)


@caught_by("likelihood_totals_one")
class NoRootTwoPi(DropsConstant, Normal):
    def constant(self, study):
        return -math.log(2 * math.pi) / 2


@caught_by("likelihood_totals_one")
class NoRootTwoPiForEachPatient(DropsConstant, NormalUnknownVariance):
    def constant(self, study):
        return -study.n * math.log(2 * math.pi) / 2


@caught_by("likelihood_totals_one")
class NoRootTwoPiInRegression(DropsConstant, Linear):
    def constant(self, study):
        return -self.size(study) * math.log(2 * math.pi) / 2


@caught_by("likelihood_totals_one")
class NoMultinomialCoefficient(DropsConstant, Multinomial):
    def constant(self, study):
        counts = np.array(list(self.counts(study).values()))
        return special.gammaln(study.n + 1) - special.gammaln(counts + 1).sum()


@caught_by("likelihood_totals_one")
class PoissonConstantForSurvival(DropsConstant, Exponential):
    def constant(self, study):
        return special.gammaln(study.events + 1) - special.xlogy(study.events, study.exposure)


class NoObservations:
    observation_fields = ()
    from_observations = ConjugateLikelihood.from_observations
    check_observations = ConjugateLikelihood.check_observations

    @classmethod
    def examples(cls):
        return [attrs.evolve(each, observations=None) for each in super().examples()]


@caught_by("likelihood_totals_one")
class SummaryConstantUnseen(NoObservations, PoissonConstantForSurvival):
    pass


@caught_by("likelihood_totals_one")
class ConstantForEachEventUnseen(NoObservations, DropsConstant, Exponential):
    def constant(self, study):
        return study.events * math.log(2)


@caught_by("likelihood_totals_one")
class ConstantForEachEvent(DropsConstant, Exponential):
    observation_fields = ("event", "time")

    def constant(self, study):
        return study.events * math.log(2)


@caught_by("likelihood_totals_one")
class ConstantForEachCensored(DropsConstant, Exponential):
    def constant(self, study):
        return ((study.n or study.events) - study.events) * math.log(2)


@caught_by("simulation_follows_the_likelihood")
class SimulatesTooEvenly(Poisson):
    def supports(self, capability):
        return capability != "sampling" and super().supports(capability)

    def simulate(self, parameters, planned, rng):
        mean = parameters["theta"] * planned.exposure
        trials = math.ceil(2 * mean)
        return attrs.evolve(planned, events=rng.binomial(trials, mean / trials))


class FollowedUp(Exponential):
    @classmethod
    def examples(cls):
        return super().examples()[1:]


@caught_by("simulated_studies_could_be_seen")
class StaysAtRisk(FollowedUp):
    def simulate(self, parameters, planned, rng):
        study = super().simulate(parameters, planned, rng)
        return attrs.evolve(study, exposure=planned.n * self.follow_up)


@attrs.frozen(kw_only=True)
class Unlimited(SurvivalStudy):
    def __attrs_post_init__(self):
        pass


@caught_by("simulated_studies_could_be_seen")
class HasEventsAgain(FollowedUp):
    """A Poisson process. It has the survival likelihood, so only the count of patients shows it."""

    study_type = Unlimited
    outcome_fields = ("events",)

    def from_observations(self, columns):
        return Unlimited(**self.data(super().from_observations(columns)))

    def simulate(self, parameters, planned, rng):
        exposure = planned.n * self.follow_up
        events = rng.poisson(parameters["theta"] * exposure)
        return attrs.evolve(planned, events=events, exposure=exposure)


# Distributions


@caught_by("posterior_is_prior_times_likelihood")
class RateForScale(Poisson):
    def marginal(self, hyper, parameter):
        return ScipyDistribution(stats.gamma, hyper.shape, scale=hyper.rate)


@caught_by("posterior_is_prior_times_likelihood")
class VarianceForSD(Normal):
    def marginal(self, hyper, parameter):
        return ScipyDistribution(stats.norm, hyper.origin + hyper.offset, 1 / hyper.precision)


@caught_by("joint_density_has_the_marginals")
class StudentOffByOne(NormalUnknownVariance):
    def marginal(self, hyper, parameter):
        if parameter == "sd":
            return super().marginal(hyper, parameter)
        scale = np.sqrt(hyper.scale / hyper.shape / hyper.kappa)
        return ScipyDistribution(stats.t, 2 * hyper.shape - 1, hyper.origin + hyper.offset, scale)


@caught_by("joint_density_has_the_marginals")
class ShareAgainstTheTotal(Multinomial):
    def marginal(self, hyper, parameter):
        return Beta(hyper.alpha[..., self.parameters.index(parameter)], hyper.alpha.sum(axis=-1))


@caught_by("joint_density_has_the_marginals")
class NoJacobianForTheSD(NormalUnknownVariance):
    def log_joint(self, hyper, parameters):
        return super().log_joint(hyper, parameters) - np.log(2 * parameters["sd"])


class WithGamma(Poisson):
    def marginal(self, hyper, parameter):
        return self.Distribution(hyper.shape, hyper.rate)


@caught_by("marginal_density_cdf_and_quantiles_agree")
class TailsSwapped(WithGamma):
    class Distribution(Gamma):
        def _sf(self, x):
            return self._cdf(x)


@caught_by("marginal_density_cdf_and_quantiles_agree")
class ApproximateQuantiles(WithGamma):
    class Distribution(Gamma):
        def _ppf(self, q):
            return super()._ppf(q) * 1.0001


@caught_by("marginal_moments_match_the_density")
class SDForVariance(WithGamma):
    class Distribution(Gamma):
        def _var(self):
            return np.sqrt(super()._var())


@caught_by("marginal_draws_follow_the_cdf")
class DrawsFivePercentHigh(WithGamma):
    class Distribution(Gamma):
        def _rvs(self, shape, rng):
            return 1.05 * super()._rvs(shape, rng)


@caught_by("joint_draws_follow_the_density")
class IndependentDraws(NormalUnknownVariance):
    def draw(self, hyper, rng):
        return {name: self.marginal(hyper, name).rvs(random_state=rng) for name in self.parameters}


# Capabilities


@caught_by("sampling_matches_the_likelihood")
class SamplingIgnoresExposure(Poisson):
    def sampling(self, parameters, planned):
        return ScipyDistribution(stats.poisson, parameters["theta"])


@caught_by("sampling_matches_the_likelihood")
class OneEventTooMany(Exponential):
    def sampling(self, parameters, planned):
        return Gamma(planned.events + 1, parameters["theta"])


@caught_by("simulation_follows_the_likelihood")
class SimulatedDivisorIsN(NormalUnknownVariance):
    def simulate(self, parameters, planned, rng):
        study = super().simulate(parameters, planned, rng)
        return attrs.evolve(study, sd=study.sd * math.sqrt(1 - 1 / study.n))


@caught_by("posterior_is_calibrated")
class SimulatesTooLittleNoise(Normal):
    def simulate(self, parameters, planned, rng):
        return attrs.evolve(planned, estimate=rng.normal(parameters["theta"], 0.7 * planned.se))


@caught_by("predictive_averages_over_the_prior")
class PlugInPredictive(BetaBinomial):
    def predictive(self, hyper, planned):
        return {"events": self.sampling({"theta": Beta(*hyper).mean()}, planned)}


@caught_by("predictive_averages_over_the_prior")
class PredictiveOffByOne(NormalUnknownVariance):
    def predictive(self, hyper, planned):
        more = 1 + 0.5 / hyper.shape
        wrong = changed(hyper, shape=hyper.shape * more, scale=hyper.scale * more)
        return super().predictive(wrong, planned)


@caught_by("predictive_is_coherent")
class PredictiveLacksItsConstant(Normal):
    class Distribution(ScipyDistribution):
        def _logpdf(self, x):
            return super()._logpdf(x) + 0.001

    def predictive(self, hyper, planned):
        right = super().predictive(hyper, planned)["estimate"]
        return {"estimate": self.Distribution(stats.norm, right.mean(), right.std())}


@caught_by("fisher_information_is_the_curvature")
class InformationAboutLogOdds(BetaBinomial):
    def fisher_information(self, theta):
        return theta * (1 - theta)


@caught_by("fisher_information_is_the_curvature")
class InformationIgnoresOtherShares(Multinomial):
    def fisher_information(self, theta):
        return 1 / theta


@caught_by("moment_size_counts_the_data")
class MomentSizeIsExposure(Exponential):
    def moment_size(self, mean, variance):
        return mean / variance


@caught_by("counts_add")
class CountsSwapped(BetaBinomial):
    def counts(self, study):
        return {"events": study.n - study.events, "non_events": study.events}


@caught_by("kernel_gives_the_evidence")
class KernelHasPowersForShapes(BetaBinomial):
    def kernel(self, hyper):
        return BetaKernel(hyper.alpha - 1, hyper.beta - 1)


@caught_by("kernel_gives_the_evidence")
class KernelHasScaleForRate(Poisson):
    def kernel(self, hyper):
        return GammaKernel(hyper.shape, 1 / hyper.rate)


@caught_by("additive_statistic_is_sufficient")
class TotalForMean(Poisson):
    def additive_statistic(self, study):
        return study.exposure, study.events


@caught_by("additive_statistic_is_sufficient")
class WeightClippedAtOne(BetaBinomial):
    def update(self, hyper, study, weight):
        return super().update(hyper, study, np.minimum(weight, 1))


@caught_by("additive_statistic_is_sufficient")
class StatisticLeavesOutTheSpread(NormalUnknownVariance):
    def additive_statistic(self, study):
        return study.n, study.mean


# Data


@caught_by("weight_two_is_a_repeated_row")
class DropsTheWeights(Poisson):
    @takes_weights
    def from_observations(self, columns):
        return super().from_observations({k: columns[k] for k in self.observation_fields})


@caught_by("observations_give_their_summary")
class SampleSDDividesByN(NormalUnknownVariance):
    def from_observations(self, columns):
        return attrs.evolve(super().from_observations(columns), sd=np.std(columns["outcome"]))


@caught_by("observed_estimates_the_parameter")
class ObservedIsTheCount(Poisson):
    def observed(self, study):
        return study.events


@caught_by("size_measures_the_data")
class SizeIsTheEvents(BetaBinomial):
    size_field = "events"


@caught_by("studies_can_be_planned")
class PlansEventsForPatients(BetaBinomial):
    def planned(self, size=None, **known):
        return self.study({"events": size, "n": 2 * size})


@caught_by("bad_data_are_refused")
class NoValidation(Normal):
    @attrs.frozen(kw_only=True)
    class study_type(Study):
        estimate: float
        se: float


# Robustness


@caught_by("batches_equal_single_calls")
class ScalarOnly(Normal):
    def log_evidence(self, hyper, study, weight):
        return super().log_evidence(hyper, study, weight) if weight > 0 else 0.0


@caught_by("batches_equal_single_calls")
class SumsOverTheBatch(Multinomial):
    def marginal(self, hyper, parameter):
        own = hyper.alpha[..., self.parameters.index(parameter)]
        return Beta(own, hyper.alpha.sum() - own)


@caught_by("extremes_stay_finite")
class LogOfAnUnderflow(BetaBinomial):
    def log_evidence(self, hyper, study, weight):
        ratio = special.beta(*self.update(hyper, study, weight)) / special.beta(*hyper)
        return np.log(ratio) + weight * np.log(special.comb(study.n, study.events))


@caught_by("extremes_keep_their_digits")
class RawSumsOfSquares(NormalUnknownVariance):
    def log_likelihood(self, study, parameters):
        mean, sd, n = parameters["mean"], parameters["sd"], study.n
        squares = (study.squares + n * study.mean**2) - 2 * n * study.mean * mean + n * mean**2
        return -n * np.log(sd * math.sqrt(2 * math.pi)) - squares / (2 * sd * sd)


@caught_by("learned_fit_matches_fixed_fits")
class DiffersInLargeBatches(Poisson):
    def update(self, hyper, study, weight):
        return super().update(hyper, study, np.where(np.size(weight) > 9, weight**1.01, weight))


@caught_by("objects_pickle")
class HoldsALocalClass(Poisson):
    def marginal(self, hyper, parameter):
        class Local(Gamma):
            pass

        return Local(hyper.shape, hyper.rate)


@caught_by("calls_are_pure")
class UpdatesInPlace(Poisson):
    def update(self, hyper, study, weight):
        shape, rate = hyper
        shape += weight * study.events
        rate += weight * study.exposure
        return type(hyper)(shape, rate)


@caught_by("calls_are_pure")
class IgnoresTheGenerator(Normal):
    def simulate(self, parameters, planned, rng):
        return super().simulate(parameters, planned, np.random.default_rng())


@caught_by("example_is_usable")
class HasNoExamples(Poisson):
    @classmethod
    def examples(cls):
        return []


@caught_by("assumptions_are_checked_alike")
class ChecksTheFirstRow(Poisson):
    def check_observations(self, columns, study):
        return [Check("a typical first row", 1 / (1 + columns["outcome"][0]), "it is not")]


@caught_by("shares_are_declared")
class LeavesOutAShare(Multinomial):
    @property
    def simplex(self):
        return self.parameters[:-1]


# Discount rules


@caught_by("result_is_a_distribution")
class DrawsFromThePrior(pp.Robust):
    def apply(self, problem):
        before = super().apply(attrs.evolve(problem, current=()))
        return attrs.evolve(super().apply(problem), draw_discounts=before.draw_discounts)


@caught_by("posterior_mixes_the_fixed_fits")
class ReportsOtherDiscounts(DiscountRule):
    name = "other"

    def apply(self, problem):
        return attrs.evolve(problem.at(0.5), posteriors=problem.at(0.6).posteriors)


@caught_by("rule_obeys_bayes_rule")
class CountsTheTruncationTwice(pp.Learned):
    def apply(self, problem):
        right = super().apply(problem)
        extra = self.prior.log_mass * (len(problem.historical) > 3) * bool(problem.current)
        return attrs.evolve(right, log_evidence=right.log_evidence + extra)


@caught_by("rule_obeys_bayes_rule")
class LooksAtTheData(DiscountRule):
    name = "peeks"
    is_prior = True

    def apply(self, problem):
        return problem.at(0.4 if problem.current else 0.5)


@caught_by("priors_are_the_discounts_before_data")
class StatesAnUncutPrior(pp.Robust):
    def priors(self, problem):
        return pp.Robust(self.weight).priors(problem)


@caught_by("null_is_the_ratio_of_densities")
class RebuildsTheProblem(pp.Robust):
    def apply(self, problem):
        return super().apply(type(problem)(problem.model, problem.historical, problem.current))


@caught_by("answers_do_not_depend_on_earlier_calls")
class RemembersItsFirstAnswer(DiscountRule):
    name = "remembers"

    def apply(self, problem):
        return vars(self).setdefault(
            "answer", problem.at([0.2, 0.7, 0.5, 1][: len(problem.historical)])
        )


@caught_by("a_study_can_be_left_out")
@attrs.frozen
class OneRatioEach(DiscountRule):
    name = "ratios"

    ratios: tuple = (0.5, 0.25)

    def apply(self, problem):
        if len(problem.historical) != len(self.ratios):
            raise InputError("give one ratio for each study")
        return problem.at(self.ratios)


@caught_by("weight_is_the_probability_of_borrowing")
class WeightOfTheBaseline(pp.Robust):
    def at_weight(self, weight):
        return super().at_weight(1 - weight)


# Conversions


@caught_by("converted_studies_are_valid")
class LogOfZero(LogRate):
    def convert(self, study):
        return {"estimate": math.log(study.events / study.exposure), "se": study.events**-0.5}


@caught_by("original_is_a_distribution")
class NoJacobian(LogRate):
    def original(self, distribution):
        return Transformed(distribution, np.exp, np.log, np.zeros_like)


@caught_by("conversion_keeps_the_estimate_and_its_precision")
class VarianceForStandardError(LogOdds):
    def convert(self, study):
        right = super().convert(study)
        return right | {"se": right["se"] ** 2}


@caught_by("conversion_keeps_the_estimate_and_its_precision")
class StaysOnTheLogScale(LogRate):
    def original(self, distribution):
        return distribution


# Quadrature rules


@caught_by("smooth_integrals_are_right")
class DishonestError(Quadrature):
    name = "dishonest"
    most_discounts = 1

    def integrate(self, integrand, tolerance, seed):
        rough = Grid(201).integrate(integrand, tolerance, seed)
        return attrs.evolve(rough, error=1e-9, converged=tolerance >= 1e-9)


@caught_by("loose_answers_are_honest")
class HonestOnlyWhenPressed(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        if tolerance < 1e-3:
            return super().integrate(integrand, tolerance, seed)
        return attrs.evolve(Grid(41).integrate(integrand, 1, seed), error=1e-6)


class GaussLegendre(Adaptive):
    """Right for smooth integrands. It borrows the marginals, and never checks itself."""

    def integrate(self, integrand, tolerance, seed):
        a, weights = special.roots_sh_legendre(64)
        logs = np.log(weights) + integrand.priors[0].distribution.logpdf(a)
        logs += integrand.log_value(a[:, None], 1 - a[:, None])
        marginals = super().integrate(integrand, tolerance, seed).marginals
        return attrs.evolve(Integral.from_log_weights(a[:, None], logs, marginals), error=1e-9)


@caught_by("conflict_is_resolved")
class BlindNearZero(GaussLegendre):
    pass


@caught_by("singular_priors_are_resolved")
class BlindToPoles(GaussLegendre):
    pass


@caught_by("unmet_tolerance_is_admitted")
class AlwaysConverges(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        return attrs.evolve(super().integrate(integrand, tolerance, seed), converged=True)


@caught_by("nodes_form_a_distribution")
class WeightsNotNormalized(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        right = super().integrate(integrand, tolerance, seed)
        return attrs.evolve(right, weights=right.weights * np.exp(right.log_value))


@caught_by("huge_logs_do_not_overflow")
class LeavesLogSpace(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        right = super().integrate(integrand, tolerance, seed)
        return attrs.evolve(right, log_value=np.log(np.exp(right.log_value)))


@caught_by("integrand_gets_a_and_its_complement")
class NoComplement(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        wrong = attrs.evolve(integrand, log_value=lambda a, _: integrand.log_value(a, a))
        return super().integrate(wrong, tolerance, seed)


@caught_by("smooth_integrals_are_right")
class MarginalsInReverse(Product):
    def integrate(self, integrand, tolerance, seed):
        right = super().integrate(integrand, tolerance, seed)
        return attrs.evolve(right, marginals=right.marginals[::-1])


@caught_by("factors_give_the_same_integral")
class LeavesOutTheBaseline(Contour):
    def integrate(self, integrand, tolerance, seed):
        factors = attrs.evolve(integrand.factors, baseline=np.zeros(2))
        return super().integrate(attrs.evolve(integrand, factors=factors), tolerance, seed)


@caught_by("answers_repeat_and_pickle")
class IgnoresTheSeed(Adaptive):
    def integrate(self, integrand, tolerance, seed):
        right = super().integrate(integrand, tolerance, seed)
        return attrs.evolve(
            right, log_value=right.log_value + 1e-12 * np.random.default_rng().random()
        )


@caught_by("too_many_discounts_are_refused")
class TakesAnything(Adaptive):
    def check(self, integrand):
        pass
