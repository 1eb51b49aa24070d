"""Exact power priors for borrowing historical data in a trial."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from powerprior.discounts.independent import Learned, Unnormalized
from powerprior.errors import PowerPriorError
from powerprior.power_prior import Fit, PowerPrior, fit
from powerprior.registry import model, models
from powerprior.version import __version__

if TYPE_CHECKING:
    from powerprior.quadrature.grid import Grid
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
    "register": "registry",
    "report": "reports",
    "sensitivity": "sensitivities",
    "tipping_point": "tipping",
}

__all__ = [
    "Fit",
    "Grid",
    "Learned",
    "PowerPrior",
    "PowerPriorError",
    "Trial",
    "Unnormalized",
    "__version__",
    "fit",
    "model",
    "models",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'powerprior' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"powerprior.{_LAZY[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
