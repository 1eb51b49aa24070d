"""What every model is, whether or not it has a conjugate prior."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from powerprior.basics.arrays import Values
from powerprior.basics.text import describe
from powerprior.distributions.base import Distribution
from powerprior.errors import unknown
from powerprior.interfaces.bound import BoundModel
from powerprior.interfaces.example import Example
from powerprior.interfaces.study import StudyReader, StudyT, optional

Parameters = Mapping[str, Values]


@attrs.frozen(kw_only=True)
class Likelihood(StudyReader[StudyT], abc.ABC):
    """A likelihood and a baseline prior. The core gets every posterior from `bind`."""

    baseline: Any

    @abc.abstractmethod
    def log_likelihood(self, study: StudyT, parameters: Parameters) -> Values:
        """The log likelihood, constants included.

        Args:
            study: One study.
            parameters: A value or an array for each parameter, by name.

        Returns:
            The log likelihood at each value.
        """

    @abc.abstractmethod
    def observed(self, study: StudyT) -> float | None:
        """The study's own estimate of the first parameter.

        Args:
            study: A study whose size is not 0.

        Returns:
            The estimate, or None.
        """

    @abc.abstractmethod
    def bind(self, historical: Sequence[StudyT]) -> BoundModel:
        """The model with this history, which answers for any discounts and current data.

        Args:
            historical: The historical studies.

        Returns:
            The object that every fit of that history asks.
        """

    # The parameters

    #: What `log_likelihood` is the probability or density of. The two differ by a constant.
    likelihood_of: ClassVar[Literal["summary", "observations"]] = "summary"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters' names. The first is the one that results call `theta`."""
        return ("theta",)

    @property
    def simplex(self) -> tuple[str, ...] | None:
        """The parameters that are shares of one whole, and so add to 1.

        A design that moves one of them rescales the others. None leaves it to the joint draws.
        """
        return None

    def parameter(self, name: str | None) -> str:
        """The parameter that `name` means. None and "theta" mean the first.

        Args:
            name: A parameter's name.

        Returns:
            One of `parameters`.
        """
        names = self.parameters
        if name is not None and str(name) in names:
            return str(name)
        if name in (None, "theta"):
            return names[0]
        raise unknown("parameter", name, names)

    @property
    def terms(self) -> tuple[str, ...]:
        """The parameters that are the coefficients of covariates."""
        return ()

    def ratio_term(self, name: str) -> str | None:
        """The parameter whose exponential `name` is.

        Args:
            name: A name that `parameter` gave.

        Returns:
            That parameter, or None if `name` is no ratio.
        """
        return None

    def on_scale(self, scale: str, parameter: str | None) -> str | None:
        """What compares the arms on a scale, in a model that `holds_both_arms`.

        Args:
            scale: The scale's name, such as "odds-ratio".
            parameter: The term, or None for the first.

        Returns:
            A name for `parameter`, or None if the model has nothing on that scale.
        """
        return None

    # Optional capabilities. A feature asks for one with `supports`.

    @optional
    def sampling(self, parameters: Parameters, planned: StudyT) -> Distribution:
        """The distribution of the one outcome field, which must be a sufficient statistic.

        Args:
            parameters: A value or an array for each parameter, by name.
            planned: A study whose outcomes are stand-ins.

        Returns:
            The outcome's distribution at each value.
        """
        raise self.lacks("sampling")

    @optional
    def simulate(self, parameters: Parameters, planned: StudyT, rng: np.random.Generator) -> StudyT:
        """A random study like `planned`. It follows from `sampling`, where that exists.

        Args:
            parameters: One number for each parameter, by name.
            planned: A study whose outcomes are stand-ins.
            rng: The source of all randomness.

        Returns:
            `planned`, with its outcomes drawn.
        """
        outcome = self.sampling(parameters, planned).rvs(random_state=rng)
        return attrs.evolve(planned, **{self.outcome_fields[0]: outcome})

    @optional
    def fisher_information(self, theta: Values) -> Values:
        """The information about the first parameter in one `size_unit` of data.

        Args:
            theta: Values of the first parameter.

        Returns:
            The information at each.
        """
        raise self.lacks("fisher_information")

    @optional
    def moment_size(self, mean: float, variance: float) -> float:
        """The size, in `size_unit`, of the conjugate prior with these moments.

        The moment ESS needs it only if the parameter is not the mean of one unit of data.

        Args:
            mean: The first parameter's mean.
            variance: Its variance.

        Returns:
            The size.
        """
        raise self.lacks("moment_size")

    def supports(self, capability: str) -> bool:
        derived = capability == "simulate" and self.supports("sampling")
        return derived or super().supports(capability)

    # Words for outputs, and data for the conformance suite

    #: What the first parameter is, in a word or two.
    meaning: ClassVar[str] = "theta"
    #: What the model takes for granted, as sentences for a report.
    assumptions: ClassVar[tuple[str, ...]] = ()

    def parameter_name(self, parameter: str | None = None) -> str:
        """A parameter in words, as it stands in a sentence.

        Args:
            parameter: Its name. The default is the first.

        Returns:
            That name, or the model's `meaning` for theta.
        """
        name = self.parameter(parameter)
        return self.meaning if name == "theta" else name

    @property
    def baseline_text(self) -> str:
        """The baseline prior, as outputs show it."""
        return describe(self.baseline)

    @property
    def constants(self) -> dict[str, Any]:
        """The constants that are set. A field named `_like_this` is the model's own business."""
        return {
            name: value
            for name, value in attrs.asdict(self, recurse=False).items()
            if name != "baseline" and not name.startswith("_") and value is not None
        }

    @classmethod
    def examples(cls) -> Sequence[Example]:
        """Data for the conformance suite, `powerprior check`."""
        return ()


Model = Likelihood[Any]


def arm_words(arm: str, model: Model) -> str:
    """What a sentence calls an arm's data, after "the"."""
    return "trial" if model.holds_both_arms else f"{arm} arm"
