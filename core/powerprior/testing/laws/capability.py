"""Laws of the optional capabilities. The generic algorithms take these on trust."""

from __future__ import annotations

import itertools

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.discounts.factors import CHARTS
from powerprior.interfaces.kernels import (
    BetaKernel,
    GammaKernel,
    GaussianGammaKernel,
    GaussianKernel,
    Kernel,
)
from powerprior.interfaces.likelihood import Parameters
from powerprior.interfaces.study import Study
from powerprior.testing import distribution_checks as checks
from powerprior.testing.case import PART, SIMULATIONS, Case, rows
from powerprior.testing.integration import Slices, joint_cloud
from powerprior.testing.law import (
    EXACT,
    Skip,
    agree,
    agree_on_average,
    given,
    law,
    require,
    require_uniform,
)

_LEVELS = np.array([0.05, 0.3, 0.5, 0.7, 0.95])
#: A weight beside which the baseline is nothing.
_HEAVY = 1e4


@law("sampling has the wrong size or parameter, or log_likelihood lacks a constant")
def sampling_matches_the_likelihood(case: Case) -> None:
    """The outcome's distribution is coherent, and depends on parameters as the likelihood does."""
    case.needs("sampling")
    model = case.model
    with given(f"a study like {case.planned}, at {case.each_point()[0]}"):
        one = model.sampling(case.each_point()[0], case.planned)
        checks.check_distribution(one)
    for study in [*case.studies, *map(case.with_outcome, one.ppf(_LEVELS))]:
        with given(f"{study}, at draws of the parameters"):
            outcome = getattr(study, model.outcome_fields[0])
            found = model.sampling(case.points, study).logpdf(outcome)
            expected = model.log_likelihood(study, case.points)
            if model.likelihood_of == "observations":
                expected = expected + (found[0] - expected[0])
            agree("the log density of the outcome", found, expected)


@law("simulate has a variance for an SD, a wrong size, or a wrong degree of freedom")
def simulation_follows_the_likelihood(case: Case) -> None:
    """Simulated studies have the planned size and the distribution that the likelihood states."""
    case.needs("simulate")
    model, rng = case.model, np.random.default_rng(5)
    point = case.each_point()[0]
    # The likelihood ratio to any other parameters has mean 1. Near ones keep its tails light.
    others = case.draws(case.after(case.informed, case.planned), 8)
    near = {name: point[name] + 0.05 * (others[name] - point[name]) for name in point}
    with given(f"{SIMULATIONS} studies like {case.planned}, at {point}"):
        studies = [model.simulate(point, case.planned, rng) for _ in range(SIMULATIONS)]
        sizes = {model.size(study) for study in studies}
        require(sizes == {model.size(case.planned)}, f"the simulated sizes are {sizes}")
        if case.range_moves:
            _overlaps_agree(case, studies, point, rows(others)[0])
        else:
            mirrored = {name: 2 * point[name] - near[name] for name in point}
            for ratios, opposite in zip(
                *(_ratios(case, studies, to, point).T for to in (near, mirrored)), strict=True
            ):
                agree_on_average("the mean likelihood ratio to nearby parameters", ratios, 1.0)
                # Steps both ways cancel the data's location, and leave their spread.
                if (opposite > 0).all():
                    slack = EXACT + 0.05 * np.var(ratios)
                    agree_on_average("the sum of two opposite ratios", ratios + opposite, 2, slack)
        if not case.lacks("sampling"):
            outcomes = [getattr(study, model.outcome_fields[0]) for study in studies]
            sampling = model.sampling(point, case.planned)
            require_uniform("simulated outcomes", checks.levels(sampling, outcomes))


def _ratios(case: Case, studies: list[Study], to: Parameters, point: Parameters) -> Array:
    both = {name: np.append(to[name], point[name]) for name in point}
    logs = np.array([case.model.log_likelihood(study, both) for study in studies])
    return np.asarray(np.exp(logs[:, :-1] - logs[:, -1:]))


def _overlaps_agree(case: Case, studies: list[Study], point: Parameters, other: Parameters) -> None:
    """The mean of min(1, likelihood ratio) is the same from either side, whatever the supports."""
    rng = np.random.default_rng(7)
    others = [case.model.simulate(other, case.planned, rng) for _ in studies]
    there, back = _ratios(case, studies, other, point), _ratios(case, others, point, other)
    gaps = (np.minimum(there, 1) - np.minimum(back, 1)).ravel()
    agree_on_average(f"the overlap with {other}, less its reverse,", gaps, 0, 20 / len(gaps))


@law("simulate keeps a patient at risk after the event, or holds a random field at its plan")
def simulated_studies_could_be_seen(case: Case) -> None:
    """Every outcome field varies in simulation, and no patient has an event twice."""
    case.needs("simulate")
    model, studies = case.model, case.simulations[1]
    with given(f"{SIMULATIONS} studies like {case.planned}, simulated from the baseline"):
        for name in set(model.outcome_fields) - {model.size_field}:
            seen = {repr(model.outcomes(s).get(name, getattr(s, name))) for s in studies}
            require(len(seen) > 1 or seen == {"None"}, f"{name} never varies")
        if not case.example.observations:
            return
        (columns, every), size = case.observations, model.size(case.planned)
        whole = case.observed(every)
        for name, flag in itertools.product(model.outcomes(whole), case.flags):
            singles = [model.outcomes(case.observed([row]))[name] for row in every]
            if model.size(whole) == len(every) and np.array_equal(singles, columns[flag]):
                most = max(model.outcomes(study)[name] for study in studies)
                require(size is None or most <= size, f"{name} is {most} in {size} patients")


@law("one method of a predictive distribution has other parameters than the rest")
def predictive_is_coherent(case: Case) -> None:
    """Each predictive density totals 1, and agrees with its cdf, quantiles, moments and draws."""
    case.needs("predictive")
    for name, predictive in case.model.predictive(case.informed, case.planned).items():
        with given(f"{name} of a study like {case.planned}, under {list(case.priors)[1]}"):
            require(name in case.model.outcomes(case.planned), "outcomes() has no such name")
            checks.check_distribution(predictive)


@law("predictive leaves out the parameters' uncertainty or the study's own noise")
def predictive_averages_over_the_prior(case: Case) -> None:
    """The predictive distribution is that of a study whose parameters are drawn from the prior."""
    case.needs("predictive")
    routes = [_predictive_by_evidence, _predictive_by_sampling, _predictive_by_simulation]
    if not sum(route(case) for route in routes):
        raise Skip("it needs sampling, or simulate and a predictive for every random outcome")


def _predictive_by_evidence(case: Case) -> bool:
    """Where the likelihood is the density of a lone outcome, its predictive is the evidence."""
    model, studies = case.model, case.studies
    if model.likelihood_of == "observations":
        if case.example.observations is None or len(model.parameters) == 1:
            return False
        studies = [case.observed([0])]
    for study in studies:
        predictives = model.predictive(case.informed, study)
        if len(predictives) > 1:
            return False
        ((name, predictive),) = predictives.items()
        with given(f"{study}, under {list(case.priors)[1]}"):
            found = predictive.logpdf(model.outcomes(study)[name])
            agree(
                "the log predictive density", found, model.log_evidence(case.informed, study, 1.0)
            )
    return True


def _predictive_by_sampling(case: Case) -> bool:
    if case.lacks("sampling"):
        return False
    cloud = joint_cloud(case, case.informed)
    for study in case.studies:
        predictive = next(iter(case.model.predictive(case.informed, study).values()))
        sampling = case.model.sampling(cloud.points, study)
        for x in predictive.ppf(_LEVELS):
            with given(f"a study like {study}, under {list(case.priors)[1]}"):
                what = f"the predictive cdf at {x:.6g}"
                cloud.confirm_mean(what, predictive.cdf(x), sampling.cdf(x))
    return True


def _predictive_by_simulation(case: Case) -> bool:
    if case.lacks("simulate"):
        return False
    model = case.model
    outcomes = [model.outcomes(study) for study in case.simulations[1]]
    columns = {name: np.array([each[name] for each in outcomes]) for name in outcomes[0]}
    predictives = model.predictive(model.initial(), case.planned)
    if any(np.ptp(values) and name not in predictives for name, values in columns.items()):
        return False  # the predictive holds that outcome fixed, and simulate does not
    with given(f"{SIMULATIONS} studies like {case.planned}, simulated from the baseline"):
        for name, predictive in predictives.items():
            require_uniform(f"simulated {name}", checks.levels(predictive, columns[name]))
    return True


@law("it is the variance, or is for a whole study, or for a transform of the parameter")
def fisher_information_is_the_curvature(case: Case) -> None:
    """The information in one unit, times the size, is the log likelihood's mean curvature."""
    case.needs("fisher_information")
    model, size, name = case.model, case.model.size(case.planned), case.model.parameters[0]
    if size is None:
        raise Skip("the example's studies have no size")
    if len(model.parameters) > 1 or case.lacks("sampling"):
        return _information_by_simulation(case, size)
    thetas, next_ones = model.marginal(case.informed, name).ppf([[0.25, 0.75], [0.2501, 0.7501]])
    claims = size * model.fisher_information(thetas)
    for theta, step, claimed in zip(thetas, next_ones - thetas, claims, strict=True):
        with given(f"a study like {case.planned}, at {name} = {theta:.6g}"):
            slices = Slices.of(model.sampling({name: theta}, case.planned))
            near = model.sampling({name: theta + step * np.array([-1, 1])}, case.planned)
            # The mean squared slope equals the mean curvature, and loses fewer digits.
            slopes = np.diff(near.logpdf(slices.points[..., None]))[..., 0] / (2 * step)
            mean, unseen = slices.mean_of(np.where(slices.masses > 0, slopes**2, 0))
            agree("the study's information", claimed, mean, 1e-4 * mean + unseen)


def _information_by_simulation(case: Case, size: float) -> None:
    """After many studies, the posterior variance is the reciprocal of their information."""
    case.needs("simulate")
    model, point, rng, products = case.model, case.each_point()[0], np.random.default_rng(6), []
    with given(f"sets of 50 studies like {case.planned}, at {point}"):
        for _ in range(60):
            studies = [model.simulate(point, case.planned, rng) for _ in range(50)]
            hyper = case.after(model.initial(), *studies, weights=[_HEAVY] * 50)
            theta = model.marginal(hyper, model.parameters[0])
            information = 50 * _HEAVY * size * model.fisher_information(theta.mean())
            products.append(information * theta.var())
        agree_on_average("the information times the posterior variance", products, 1.0, 0.02)


@law("it is in other units than the size, or takes the variance for an SD")
def moment_size_counts_the_data(case: Case) -> None:
    """A posterior that rests on much data has the moments of a prior of that size."""
    case.needs("moment_size")
    model = case.model
    with given(f"{case.planned} at weight {_HEAVY:g}"):
        hyper = model.update(model.initial(), case.planned, _HEAVY)
        theta = model.marginal(hyper, model.parameters[0])
        if case.lacks("fisher_information"):
            expected = _HEAVY * (model.size(case.planned) or np.nan)
        else:
            expected = 1 / (theta.var() * model.fisher_information(theta.mean()))
        agree("the size", model.moment_size(theta.mean(), theta.var()), expected, 0.01 * expected)


@law("counts holds an average, or gives a count under another's name")
def counts_add(case: Case) -> None:
    """Counts are not negative, equal the fields of the same name, and add when studies pool."""
    case.needs("counts")
    model = case.model
    for study in case.studies:
        with given(str(study)):
            counts = model.counts(study)
            require(counts.keys() == model.counts(case.planned).keys(), "the counts' names vary")
            for name, count in counts.items():
                require(0 <= count < np.inf, f"the count {name} is {count}")
                agree(f"the count {name}", count, model.data(study).get(name, count))
    if case.example.observations:
        _, every = case.observations
        once, twice = case.observed(every), case.observed([*every, *every])
        with given(f"{once}, and the same observations twice"):
            for name, count in model.counts(twice).items():
                agree(f"the count {name}", count, 2 * model.counts(once)[name])


@law(
    "the kernel is of another parameter, a shape is off by 1, or update is not linear in the weight"
)
def kernel_gives_the_evidence(case: Case) -> None:
    """Each study adds to the kernel in proportion to its weight, and that gives `log_evidence`."""
    case.needs("kernel")
    model, points = case.model, case.points
    bound = model.bind(())
    for label, hyper, study, weight in case.steps([PART, 1.0]):
        with given(label):
            before, added = model.kernel(hyper), bound.kernel(study)
            require(type(before) in CHARTS, f"it gives {before!r}, which is not a kernel")
            after = model.kernel(model.update(hyper, study, weight))
            logs = [
                _log_density(each, *map(points.__getitem__, model.parameters))
                for each in (before, after)
            ]
            agree("the log density", logs[0], model.log_joint(hyper, points), 1e-7)
            found = weight * model.log_likelihood(study, points) + logs[0] - logs[1]
            agree("the log evidence", found, model.log_evidence(hyper, study, weight), 1e-7)
            kernels = np.array([before, added, after], float).T
            chart = CHARTS[type(before)].around(kernels)
            first, step = chart.exponents(kernels[:, :2]).T
            last = chart.exponents(kernels[:, 2:])[:, 0]
            agree(
                "an exponent after the study",
                first + weight * step,
                last,
                1e-9 * np.abs(last).max(),
            )


def _log_density(kernel: Kernel, theta: Array, *sd: Array) -> Values:
    from scipy import stats

    match kernel:
        case BetaKernel(alpha, beta):
            return stats.beta.logpdf(theta, alpha, beta)
        case GammaKernel(shape, rate):
            return stats.gamma.logpdf(theta, shape, scale=1 / rate)
        case GaussianKernel(mean, precision):
            return stats.norm.logpdf(theta, mean, precision**-0.5)
        case GaussianGammaKernel(mean, size, shape, rate):
            spread = stats.invgamma.logpdf(sd[0] ** 2, shape, scale=rate) + np.log(2 * sd[0])
            return stats.norm.logpdf(theta, mean, sd[0] / size**0.5) + spread


@law("the second figure is a total and not a mean, update needs more, or it clips the weight at 1")
def additive_statistic_is_sufficient(case: Case) -> None:
    """Any weights, above 1 too, with the same sums of the statistic give the same posterior."""
    case.needs("additive_statistic")
    model, start = case.model, case.model.initial()
    with given(f"{case.planned} at weight 3, and three times at weight 1"):
        thrice = case.after(start, *[case.planned] * 3)
        case.same_belief(model.update(start, case.planned, 3.0), thrice)
    for studies in itertools.islice(itertools.combinations(case.studies, 3), 10):
        totals, means = np.transpose([model.additive_statistic(study) for study in studies])
        require((totals > 0) & np.isfinite(totals * means), f"it gives {totals} and {means}")
        idle = np.linalg.svd([totals, totals * means])[2][-1]  # weights that change neither sum
        for weights in (np.full(3, PART), np.full(3, 2.5)):
            moved = weights * (1 + 0.9 * idle)
            with given(f"{studies} at weights {weights}, and at {moved}"):
                found, expected = (case.after(start, *studies, weights=w) for w in (moved, weights))
                case.same_belief(found, expected)
