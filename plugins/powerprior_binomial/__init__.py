"""Models for counts out of a fixed number of patients."""

from __future__ import annotations

from powerprior.plugin import Model, hookimpl
from powerprior_binomial.binomial import BetaBinomial
from powerprior_binomial.multinomial import Multinomial


@hookimpl
def powerprior_models() -> list[type[Model]]:
    return [BetaBinomial, Multinomial]
