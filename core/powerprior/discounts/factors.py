"""The evidence as a product of kernels, which is what the contour rule works on."""

from __future__ import annotations

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.problem import Problem
from powerprior.interfaces.kernels import (
    BetaKernel,
    GammaKernel,
    GaussianGammaKernel,
    GaussianKernel,
)
from powerprior.numerics.charts import Chart, LogChart, LogitChart, PlainChart, SpreadChart
from powerprior.quadrature.interface import Factors
from powerprior.quadrature.prior import DiscountPrior

CHARTS: dict[type, type[Chart] | type[SpreadChart]] = {
    BetaKernel: LogitChart,
    GammaKernel: LogChart,
    GaussianKernel: PlainChart,
    GaussianGammaKernel: SpreadChart,
}


def factors_of(
    problem: Problem,
    priors: tuple[DiscountPrior, ...],
    sources: Array,
    fixed: Array,
    normalized: bool,
) -> Factors | None:
    """The arguments are those of `Learning`. None if the model has no kernel."""
    model, baseline = problem.model, problem.bound.kernel()
    if baseline is None:
        return None
    used = [k for k, study in enumerate(problem.historical) if model.size(study) != 0]
    current = [study for study in problem.current if model.size(study) != 0]
    history = [problem.historical[k] for k in used]
    kernels = np.array([baseline, *map(problem.bound.kernel, history + current)], float).T
    chart = CHARTS[type(baseline)].around(kernels)
    # Each study's discount is its least value, plus a share of its variable's range.
    low, high = np.transpose([prior.range for prior in priors])
    spans = (sources[used, None] == np.arange(len(priors))) * (high - low)
    least = np.where(sources < 0, fixed, low[sources])[used]
    exponents, at = (
        chart.exponents(kernels),
        dict(zip(model.parameters, np.array(chart.origins), strict=True)),
    )
    past, now = exponents[:, 1 : 1 + len(used)], exponents[:, 1 + len(used) :]
    constants = None
    if not normalized:
        logs = np.array([model.log_likelihood(study, at) for study in history])
        density = problem.bound.at(np.zeros(len(sources))).log_joint(at)
        start = density + chart.log_stretch + logs @ least
        constants = np.append(start, logs @ spans)
    log_constant = float(sum(model.log_likelihood(study, at) for study in current))
    start = exponents[:, 0] + past @ least
    return Factors(chart, priors, start, past @ spans, now.sum(axis=1), log_constant, constants)
