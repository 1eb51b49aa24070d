"""The shapes of density that the contour rule can integrate many discounts out of.

A model gives one in `kernel`. A study's weighted likelihood then multiplies it by another of the
same shape.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias


class BetaKernel(NamedTuple):
    """A density on (0, 1) proportional to theta ** (alpha - 1) * (1 - theta) ** (beta - 1).

    Attributes:
        alpha: The first shape, 0 or more.
        beta: The second shape, 0 or more.
    """

    alpha: float
    beta: float


class GammaKernel(NamedTuple):
    """A density above 0 proportional to theta ** (shape - 1) * exp(-rate * theta).

    Attributes:
        shape: The shape, 0 or more.
        rate: The rate, 0 or more.
    """

    shape: float
    rate: float


class GaussianKernel(NamedTuple):
    """A density proportional to exp(-precision * (theta - mean) ** 2 / 2).

    Attributes:
        mean: The mean.
        precision: One over the variance, 0 or more.
    """

    mean: float
    precision: float


class GaussianGammaKernel(NamedTuple):
    """The density of two parameters, a mean and then the SD of one unit of data around it.

    1 / sd ** 2 is gamma, and given the SD the mean is Gaussian.

    Attributes:
        mean: The centre of the mean.
        size: The mean's variance is sd ** 2 over this, which is 0 or more and counts units of data.
        shape: The gamma's shape.
        rate: Its rate, 0 or more.
    """

    mean: float
    size: float
    shape: float
    rate: float


Kernel: TypeAlias = BetaKernel | GammaKernel | GaussianKernel | GaussianGammaKernel
