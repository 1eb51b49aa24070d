"""The shapes of density that the contour rule can integrate many discounts out of.

A model names one in `kernel`. Each field must change in proportion to a study's weight, except the
Gaussian's mean, whose product with the precision does.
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


Kernel: TypeAlias = BetaKernel | GammaKernel | GaussianKernel
