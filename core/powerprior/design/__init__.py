"""Designs for trials that borrow: operating characteristics, calibration and sample size."""

from powerprior.design.design import Design
from powerprior.design.results import Calibration, Probability, SampleSize

__all__ = ["Calibration", "Design", "Probability", "SampleSize"]
