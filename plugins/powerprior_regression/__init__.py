"""Regression models for binary outcomes, counts and times to an event."""

from __future__ import annotations

from powerprior.plugin import Model, hookimpl
from powerprior_regression.counts import NegativeBinomialRegression, PoissonRegression
from powerprior_regression.logistic import Logistic
from powerprior_regression.survival import PiecewiseExponential, Weibull


@hookimpl
def powerprior_models() -> list[type[Model]]:
    return [Logistic, PoissonRegression, NegativeBinomialRegression, PiecewiseExponential, Weibull]
