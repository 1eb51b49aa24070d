"""Laws of the parameters' distributions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.distributions.base import Distribution
from powerprior.interfaces.conjugate import Hyper
from powerprior.interfaces.likelihood import Parameters
from powerprior.testing import distribution_checks as checks
from powerprior.testing.case import SIMULATIONS, Case, stacked
from powerprior.testing.integration import joint_cloud
from powerprior.testing.law import (
    Skip,
    agree_on_average,
    given,
    law,
    require,
    require_uniform,
)


def _marginals(case: Case) -> Iterator[tuple[str, Distribution]]:
    for (words, hyper), name in itertools.product(case.priors.items(), case.model.parameters):
        yield f"{name} under {words}", case.model.marginal(hyper, name)


@law("a density lacks its constant or Jacobian, or one method has other parameters than the rest")
def marginal_density_cdf_and_quantiles_agree(case: Case) -> None:
    """Each parameter's density totals 1, sums to its cdf, and is inverted by its quantiles."""
    for words, marginal in _marginals(case):
        with given(words):
            checks.check_density(marginal)


@law("a wrong formula in _mean or _var, such as an SD for a variance")
def marginal_moments_match_the_density(case: Case) -> None:
    """Each parameter's mean and variance are those of its density."""
    for words, marginal in _marginals(case):
        with given(words):
            checks.check_moments(marginal)


@law("_rvs gives the generator a rate for a scale, or a variance for an SD")
def marginal_draws_follow_the_cdf(case: Case) -> None:
    """Draws from each parameter's distribution follow its cdf."""
    for words, marginal in _marginals(case):
        with given(words):
            checks.check_draws(marginal)


def _ranks(case: Case, hyper: Hyper, values: Parameters) -> dict[str, Array]:
    """Each parameter on the scale of its own cdf, less one half: bounded, whatever its tails."""
    return {name: case.model.marginal(hyper, name).cdf(x) - 0.5 for name, x in values.items()}


@law("log_joint lacks a constant or a Jacobian, or a marginal has the wrong degrees of freedom")
def joint_density_has_the_marginals(case: Case) -> None:
    """The joint density totals 1, and integrating out the others leaves each marginal."""
    for words, hyper in list(case.priors.items())[1:]:
        with given(words):
            cloud = joint_cloud(case, hyper)
            cloud.confirm_total("the log of a joint density's total", 0.0)
            for name, ranks in _ranks(case, hyper, cloud.points).items():
                for power, uniform in ((1, 0), (2, 1 / 12)):
                    what = f"the marginal's mean of (cdf({name}) - 1/2) ** {power}"
                    cloud.confirm_mean(what, uniform, ranks**power)


@law("draw treats the parameters as independent, or uses a rate for a scale")
def joint_draws_follow_the_density(case: Case) -> None:
    """Joint draws have the marginals and the dependence of the joint density."""
    hyper = case.informed
    with given(list(case.priors)[1]):
        drawn = _ranks(case, hyper, case.draws(hyper, checks.DRAWS))
        for name, ranks in drawn.items():
            require_uniform(f"draws of {name}", ranks + 0.5)
        if len(drawn) > 1:
            cloud = joint_cloud(case, hyper)
            exact = _ranks(case, hyper, cloud.points)
            for one, other in itertools.permutations(drawn, 2):
                for power in (1, 2):
                    what = f"the mean of rank({one}) * rank({other}) ** {power} in draws"
                    expected = cloud.weights @ (exact[one] * exact[other] ** power)
                    agree_on_average(what, drawn[one] * drawn[other] ** power, expected, 1e-4)


@law("simulate or sampling describes other data than log_likelihood and update do")
def posterior_is_calibrated(case: Case) -> None:
    """With data simulated from the prior, the truth's rank in the posterior is uniform."""
    case.needs("simulate")
    model, start = case.model, case.model.initial()
    with given(f"{SIMULATIONS} studies like {case.planned}, simulated from the baseline"):
        truth, studies = case.simulations
        posteriors = stacked([case.after(start, study) for study in studies])
        for name, values in truth.items():
            require_uniform(
                f"the true {name}", checks.levels(model.marginal(posteriors, name), values)
            )


@law("simplex leaves out a share, or names a parameter that is free of the others")
def shares_are_declared(case: Case) -> None:
    """The parameters in `simplex` are those that add to 1 in joint draws."""
    declared = case.model.simplex
    if declared is None:
        raise Skip("the model does not provide simplex")
    drawn = case.simplex(case.informed)
    adds_up = np.allclose(sum(case.points[name] for name in declared), 1)
    require(adds_up if declared else not drawn, f"it is {declared}, and the draws show {drawn}")
