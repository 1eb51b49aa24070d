"""The conformance suite. A plugin's author gives example data, and the suite gives the laws."""

from powerprior.testing.results import Conformance, Result
from powerprior.testing.runner import check, conformance_tests, registered

__all__ = ["Conformance", "Result", "check", "conformance_tests", "registered"]
