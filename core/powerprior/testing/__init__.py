"""The conformance suite. A plugin's author gives example data, and the suite gives the laws."""

from powerprior.testing.runner import Conformance, Result, check, conformance_tests, registered

__all__ = ["Conformance", "Result", "check", "conformance_tests", "registered"]
