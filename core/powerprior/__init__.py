"""Exact power priors for borrowing historical data in a trial."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from powerprior.discounts.independent import Learned, Unnormalized
from powerprior.errors import PowerPriorError
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit, PowerPrior, fit
from powerprior.registry import model, models, register
from powerprior.version import __version__

if TYPE_CHECKING:
    from powerprior import plots
    from powerprior.basics.result_table import ResultTable
    from powerprior.comparing.compare import compare, leave_one_out
    from powerprior.comparing.sensitivity import sensitivity
    from powerprior.design import Design
    from powerprior.discounts.empirical_bayes import EmpiricalBayes
    from powerprior.discounts.ordered import Ordered
    from powerprior.discounts.shared import Robust, Shared
    from powerprior.effects.contrasts import contrast
    from powerprior.effects.success import Success
    from powerprior.effects.tipping import tipping_point
    from powerprior.evidence.bayes_factors import bayes_factor
    from powerprior.evidence.effective_size import effective_sample_size
    from powerprior.fitting.trial import Trial
    from powerprior.quadrature.grid import Grid
    from powerprior.reports import report

# A first fit does not wait for the modules behind these names.
_LAZY = {
    "Design": "design",
    "EmpiricalBayes": "discounts.empirical_bayes",
    "Grid": "quadrature.grid",
    "Ordered": "discounts.ordered",
    "ResultTable": "basics.result_table",
    "Robust": "discounts.shared",
    "Shared": "discounts.shared",
    "Success": "effects.success",
    "Trial": "fitting.trial",
    "bayes_factor": "evidence.bayes_factors",
    "compare": "comparing.compare",
    "contrast": "effects.contrasts",
    "effective_sample_size": "evidence.effective_size",
    "leave_one_out": "comparing.compare",
    "report": "reports",
    "sensitivity": "comparing.sensitivity",
    "tipping_point": "effects.tipping",
}

__all__ = [
    "Design",
    "EmpiricalBayes",
    "Fit",
    "Grid",
    "JointDistribution",
    "Learned",
    "Ordered",
    "PowerPrior",
    "PowerPriorError",
    "ResultTable",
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
