"""Plots, which need the extra `plot`.

Each takes `ax` and returns the axes. Given axes, it leaves pyplot and all global settings alone.
Without matplotlib a plot raises `UnsupportedError`.
"""

from powerprior.plots.canvas import size
from powerprior.plots.comparisons import comparison
from powerprior.plots.designs import drift
from powerprior.plots.discounts import discount
from powerprior.plots.parameters import posterior
from powerprior.plots.regressions import coefficients, survival
from powerprior.plots.studies import forest
from powerprior.plots.tipping_points import tipping

__all__ = [
    "coefficients",
    "comparison",
    "discount",
    "drift",
    "forest",
    "posterior",
    "size",
    "survival",
    "tipping",
]
