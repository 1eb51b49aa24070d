"""What a plugin states of a model with no conjugate prior, and the names of its quantities."""

from __future__ import annotations

import abc
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import attrs

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.errors import InputError, unknown
from powerprior.interfaces.likelihood import Likelihood, Parameters
from powerprior.interfaces.study import StudyT, optional

#: The limits of one fit: its parameters, with every study's own, and its patients' rows.
MOST_PARAMETERS, MOST_ROWS = 60, 1_000_000
_CALL = re.compile(r"\s*([A-Za-z][\w -]*?)\s*(?:\((.*)\))?\s*")
_RATIOS = "odds_ratio", "rate_ratio", "hazard_ratio"


class Quantity(NamedTuple):
    """A function of the parameters that users ask for by name.

    Args:
        function: Takes an array for each parameter, by name, and gives the value at each entry.
        range: The lowest and the highest value that it can take.
        rows: How many rows of data one value goes through. The core takes fewer values if many.
    """

    function: Callable[[Parameters], Values]
    range: tuple[float, float] = (-math.inf, math.inf)
    rows: int = 1


@attrs.frozen(kw_only=True)
class NumericalDefinition(Likelihood[StudyT]):
    """The members of `NumericalLikelihood` that the integration asks for."""

    #: True if no posterior can have a second peak, as when its log is concave. It spares a search.
    has_one_peak: ClassVar[bool] = False
    #: What the exponential of each of `terms` is: "odds ratio", "rate ratio", "hazard ratio".
    ratio: ClassVar[str | None] = None
    #: The names that `quantity` takes, with any arguments in brackets, such as "survival(time)".
    quantities: ClassVar[tuple[str, ...]] = ()

    @property
    @abc.abstractmethod
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """Each parameter's lowest and highest value, by name. The first is `theta`."""

    @abc.abstractmethod
    def log_prior(self, parameters: Parameters) -> Values:
        """The joint log density of the baseline prior.

        Args:
            parameters: An array for each parameter, by name.

        Returns:
            The log density at each entry.
        """

    # Speed

    @optional
    def derivatives(self, study: StudyT, parameters: Parameters) -> tuple[Array, Array]:
        """The log likelihood's derivatives. Without them the core takes d * (d + 1) differences.

        Args:
            study: One study.
            parameters: An array of length n for each of the d parameters, by name.

        Returns:
            The gradients, with shape (n, d), and the Hessians, with shape (n, d, d).
        """
        raise self.lacks("derivatives")

    def rough_log_likelihood(self, study: StudyT, parameters: Parameters) -> Values:
        """The log likelihood to within 0.001, if that is faster.

        It places a fit's points, which the exact one then weighs, and judges simulated trials.

        Args:
            study: One study.
            parameters: An array for each parameter, by name.

        Returns:
            The log likelihood at each entry.
        """
        return self.log_likelihood(study, parameters)

    def rows(self, study: StudyT) -> int:
        """How many terms the log likelihood sums. It bounds the memory and the work of a fit.

        Args:
            study: One study.

        Returns:
            By default the length of the study's longest field.
        """
        values = attrs.asdict(study, recurse=False).values()
        return max(
            len(v) if hasattr(v, "__len__") and getattr(v, "shape", True) else 1 for v in values
        )

    # Parameters that the studies do not share

    @property
    def own_parameters(self) -> tuple[str, ...]:
        """The parameters of which each historical study has a copy of its own."""
        return ()

    @optional
    def log_own_prior(self, parameters: Parameters) -> Values:
        """The baseline's log density of `own_parameters`, given the others.

        Args:
            parameters: An array for each parameter, by name.

        Returns:
            The log density at each entry.
        """
        raise self.lacks("log_own_prior")

    # Effects

    @optional
    def quantity(
        self, name: str, arguments: Sequence[float], studies: Sequence[StudyT]
    ) -> Quantity:
        """One of `quantities`.

        Args:
            name: Its name, without the brackets.
            arguments: The numbers that were in them.
            studies: The current studies or, for a prior, the historical ones.

        Returns:
            The function, with its range.

        Raises:
            InputError: It has no meaning for these arguments or these data.
        """
        raise self.lacks("quantity")

    def usual_quantities(self, studies: Sequence[StudyT]) -> tuple[str, ...]:
        """Those of `quantities` that a report shows unasked.

        Args:
            studies: Those that they would average over.

        Returns:
            Their names, with numbers for any arguments.
        """
        return ()

    @optional
    def event_times(self, study: StudyT) -> dict[str, tuple[Array, Array, Array]]:
        """A study's patients by arm, for Kaplan-Meier curves.

        Args:
            study: One study.

        Returns:
            Their times, event flags and weights, under the name in `quantities` of their survival.
        """
        raise self.lacks("event_times")

    # Derived

    @functools.cached_property
    def parameters(self) -> tuple[str, ...]:
        """The parameters' names. The first is the one that results call `theta`."""
        return tuple(self.ranges)

    @property
    def simplex(self) -> tuple[str, ...]:
        """No parameters add to 1, since each moves freely in its range."""
        return ()

    def parameter(self, name: str | None) -> str:
        """The parameter, the ratio or the quantity that `name` means, in its usual spelling.

        Args:
            name: A parameter's name, "ratio", "ratio(age)", or one of `quantities`.

        Returns:
            The name.
        """
        if name in (None, "theta") or name in self.parameters:
            return super().parameter(name)
        head, inside = split_call(str(name))
        own = (self.ratio or "").replace(" ", "_")
        if own and head in ("ratio", own):
            term = inside or self.parameters[0]
            term = self.parameters[0] if term == "theta" else term
            if term not in self.terms:
                raise unknown(f"term with a {self.ratio}", term, self.terms)
            return f"{own}({term})"
        for known in self.quantities:
            if head == (signature := split_call(known))[0]:
                return _called(known, head, inside, signature[1])
        if own and head in _RATIOS:
            raise InputError(
                f"the model {self.name!r} gives no {head.replace('_', ' ')}: use {own}"
            )
        raise unknown("parameter", name, [*self.parameters, *[own] * bool(own), *self.quantities])

    def on_scale(self, scale: str, parameter: str | None) -> str | None:
        is_own = self.ratio and scale in ("ratio", self.ratio.replace(" ", "-"))
        return f"ratio({parameter or 'theta'})" if is_own else None

    def named(self, name: str, studies: Sequence[StudyT]) -> Quantity:
        """A parameter, a ratio or a quantity, as a function of the parameters.

        Args:
            name: Its name, as `parameter` gives it.
            studies: Those that a quantity averages over.

        Returns:
            The function, with its range.
        """
        if name in self.ranges:
            return Quantity(lambda parameters: parameters[name], self.ranges[name])
        if term := self.ratio_term(name):
            return Quantity(lambda parameters: math.e ** parameters[term], (0.0, math.inf))
        head, inside = split_call(name)
        return self.quantity(head, [float(each) for each in inside.split(",") if each], studies)

    def ratio_term(self, name: str) -> str | None:
        head, inside = split_call(name)
        return inside if name not in self.ranges and head.replace("_", " ") == self.ratio else None

    def parameter_name(self, parameter: str | None = None) -> str:
        name = self.parameter(parameter)
        if term := self.ratio_term(name):
            return f"{self.ratio} of {term}"
        return super().parameter_name(name) if name in self.ranges else name.replace("_", " ")

    @functools.cached_property
    def _spaces(self) -> dict[Any, Any]:
        """The latest integrals, which a refit of the same studies finds again."""
        return {}


Numerical = NumericalDefinition[Any]


def split_call(text: str) -> tuple[str, str]:
    """The name and what is in its brackets, from text such as "rmst-difference(5)"."""
    found = _CALL.fullmatch(text)
    head, inside = found.groups("") if found else (text, "")
    return re.sub("[ -]", "_", head.lower()), inside.strip()


def _called(signature: str, head: str, inside: str, wanted: str) -> str:
    try:
        numbers = [fields.as_real(head, float(each)) for each in inside.split(",") if inside]
    except ValueError:
        numbers = [math.nan] * 9
    if len(numbers) != (wanted.count(",") + 1 if wanted else 0):
        raise InputError(f"write {signature}{', with a number in the brackets' * bool(wanted)}")
    return head + f"({', '.join(f'{each:.12g}' for each in numbers)})" * bool(wanted)
