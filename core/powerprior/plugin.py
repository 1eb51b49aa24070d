"""Everything that a plugin imports. The built-in plugins use nothing else."""

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.learning import Learning
from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.base import Distribution
from powerprior.distributions.beta import Beta
from powerprior.distributions.compound import Compound
from powerprior.distributions.gamma import Gamma
from powerprior.distributions.wrappers import ScipyDistribution, Transformed
from powerprior.errors import InputError, UnsupportedError
from powerprior.interfaces.conjugate import ConjugateLikelihood
from powerprior.interfaces.conversion import Conversion
from powerprior.interfaces.example import Example
from powerprior.interfaces.formulas.coding import Coding
from powerprior.interfaces.formulas.formula import Formula
from powerprior.interfaces.formulas.rows import PatientRows
from powerprior.interfaces.kernels import (
    BetaKernel,
    GammaKernel,
    GaussianGammaKernel,
    GaussianKernel,
)
from powerprior.interfaces.likelihood import Model, Parameters
from powerprior.interfaces.numerical.definition import Quantity
from powerprior.interfaces.numerical.likelihood import NumericalLikelihood
from powerprior.interfaces.study import Check, Layout, Study, with_label
from powerprior.interfaces.weights import (
    PatientWeights,
    WeightedStudy,
    takes_weights,
    weighted_count,
)
from powerprior.numerics import special
from powerprior.quadrature.interface import Integral, Integrand, Quadrature, refine
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import FLOOR
from powerprior.registry.hookspecs import hookimpl

__all__ = [
    "FLOOR",
    "Array",
    "Beta",
    "BetaKernel",
    "Check",
    "Coding",
    "Compound",
    "ConjugateLikelihood",
    "Conversion",
    "Discount",
    "DiscountRule",
    "Distribution",
    "Example",
    "Formula",
    "Gamma",
    "GammaKernel",
    "GaussianGammaKernel",
    "GaussianKernel",
    "InputError",
    "Integral",
    "Integrand",
    "Layout",
    "Learning",
    "Model",
    "NumericalLikelihood",
    "Parameters",
    "PatientRows",
    "PatientWeights",
    "Problem",
    "Quadrature",
    "Quantity",
    "ScipyDistribution",
    "Study",
    "Transformed",
    "UnsupportedError",
    "Values",
    "Weighted",
    "WeightedStudy",
    "fields",
    "hookimpl",
    "refine",
    "special",
    "takes_weights",
    "weighted_count",
    "with_label",
]
