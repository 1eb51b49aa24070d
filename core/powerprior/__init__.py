"""Exact power priors for borrowing historical data in a trial."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from powerprior.discounts.independent import Learned, Unnormalized
from powerprior.errors import PowerPriorError
from powerprior.power_prior import Fit, PowerPrior, fit
from powerprior.registry import model, models, register
from powerprior.version import __version__

if TYPE_CHECKING:
    from powerprior import plots
    from powerprior.bayes_factors import bayes_factor
    from powerprior.comparison import compare
    from powerprior.contrasts import contrast
    from powerprior.design import Design
    from powerprior.discounts.empirical_bayes import EmpiricalBayes
    from powerprior.discounts.ordered import Ordered
    from powerprior.discounts.shared import Robust, Shared
    from powerprior.influence import leave_one_out
    from powerprior.information import effective_sample_size
    from powerprior.quadrature.grid import Grid
    from powerprior.reports import report
    from powerprior.sensitivities import sensitivity
    from powerprior.success import Success
    from powerprior.tipping import tipping_point
    from powerprior.trial import Trial

# A first fit does not wait for the modules behind these names.
_LAZY = {
    "Design": "design",
    "EmpiricalBayes": "discounts.empirical_bayes",
    "Grid": "quadrature.grid",
    "Ordered": "discounts.ordered",
    "Robust": "discounts.shared",
    "Shared": "discounts.shared",
    "Success": "success",
    "Trial": "trial",
    "bayes_factor": "bayes_factors",
    "compare": "comparison",
    "contrast": "contrasts",
    "effective_sample_size": "information",
    "leave_one_out": "influence",
    "report": "reports",
    "sensitivity": "sensitivities",
    "tipping_point": "tipping",
}

__all__ = [
    "Design",
    "EmpiricalBayes",
    "Fit",
    "Grid",
    "Learned",
    "Ordered",
    "PowerPrior",
    "PowerPriorError",
    "Robust",
    "Shared",
    "Success",
    "Trial",
    "Unnormalized",
    "__version__",
    "bayes_factor",
    "compare",
    "contrast",
    "effective_sample_size",
    "fit",
    "leave_one_out",
    "model",
    "models",
    "plots",
    "register",
    "report",
    "sensitivity",
    "tipping_point",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return importlib.import_module("powerprior.plots")
        if name not in _LAZY:
            raise AttributeError(f"module 'powerprior' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"powerprior.{_LAZY[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
