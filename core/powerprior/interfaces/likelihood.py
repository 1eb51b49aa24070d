"""The interface that a model plugin implements."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import attrs
import numpy as np

from powerprior.basics.arrays import Values
from powerprior.basics.fields import as_fraction, as_label, build, checked
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, UnsupportedError, unknown
from powerprior.interfaces.example import Example

Parameters = Mapping[str, Values]
MOST_STUDIES = 500


class Check(NamedTuple):
    """A test of one of a model's assumptions on one study's observations."""

    #: What is assumed, to follow "the model's assumption of", such as "a constant hazard".
    assumption: str
    #: The chance of so large a departure if the assumption holds.
    probability: float
    #: What the observations show, as a clause with its figures.
    finding: str


def _as_checks(name: str, value: Any) -> tuple[Check, ...]:
    try:
        return tuple(Check(str(what), as_fraction(name, p), str(seen)) for what, p, seen in value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a list of Check, got {value!r}") from None


@attrs.frozen(kw_only=True)
class Study:
    """One study's data. A plugin subclasses it and adds validated fields."""

    study: str | None = checked(as_label, None)
    #: What `check_observations` found, if the study came as raw observations.
    assumption_checks: tuple[Check, ...] = checked(
        _as_checks, (), alias="_checks", eq=False, repr=False
    )


_NOT_DATA = "study", "assumption_checks"


@attrs.frozen(kw_only=True)
class Layout:
    """One way in which a table can hold a model's data. Columns not named here are not data."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    #: The columns that hold labels. The others hold numbers.
    text: tuple[str, ...] = ()
    #: Whether a row is one observation, so that `study` gets a sequence for each column.
    observations: bool = False


StudyT = TypeVar("StudyT", bound=Study)
HyperT = TypeVar("HyperT", bound=tuple[Any, ...])


@attrs.frozen(kw_only=True)
class ConjugateLikelihood(abc.ABC, Generic[StudyT, HyperT]):
    """A likelihood with a conjugate prior: all that the core knows of a model.

    A subclass is a frozen, keyword-only attrs class. Its field `baseline` holds the baseline prior
    as the user states it, and any other field is a constant of the model.

    Hyperparameters are a `NamedTuple` of numbers or arrays, in a form that the plugin chooses.
    The core adds leading axes to them, one entry for each quadrature node, so every method
    broadcasts.
    """

    #: The name that users call the model by.
    name: ClassVar[str]
    #: What the first parameter is, in a word or two.
    meaning: ClassVar[str] = "theta"
    #: The class of one study.
    study_type: ClassVar[type[Study]]
    #: The study's fields that are random. A planned study has stand-ins there.
    outcome_fields: ClassVar[tuple[str, ...]] = ()
    #: The study's field that holds its size, and what that counts.
    size_field: ClassVar[str | None] = None
    size_unit: ClassVar[str] = "patients"
    #: The columns that `from_observations` takes. The first marks a mapping as raw observations.
    observation_fields: ClassVar[tuple[str, ...]] = ()
    #: What `log_likelihood` is the probability or density of. The two differ by a constant.
    likelihood_of: ClassVar[Literal["summary", "observations"]] = "summary"
    #: What the model takes for granted, as sentences for a report.
    assumptions: ClassVar[tuple[str, ...]] = ()

    baseline: Any

    # Required

    @abc.abstractmethod
    def initial(self) -> HyperT:
        """The hyperparameters of the baseline prior."""

    @abc.abstractmethod
    def update(self, hyper: HyperT, study: StudyT, weight: Values) -> HyperT:
        """The hyperparameters after multiplying by the study's likelihood to the power `weight`."""

    @abc.abstractmethod
    def log_evidence(self, hyper: HyperT, study: StudyT, weight: Values) -> Values:
        """Log of the mean of likelihood ** weight under proper `hyper`, constants included."""

    @abc.abstractmethod
    def log_likelihood(self, study: StudyT, parameters: Parameters) -> Values:
        """The log likelihood, constants included."""

    @abc.abstractmethod
    def is_proper(self, hyper: HyperT) -> Values:
        """Whether the distribution at `hyper` has a finite total."""

    @abc.abstractmethod
    def marginal(self, hyper: HyperT, parameter: str) -> Distribution:
        """One parameter's distribution at proper `hyper`."""

    @abc.abstractmethod
    def observed(self, study: StudyT) -> float | None:
        """The study's own estimate of the first parameter, if it has one. It is not empty."""

    # Defaults that suit most models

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

    def for_studies(self, studies: Sequence[StudyT]) -> Self:
        """This model, fitted to the shape of the data, such as its number of categories.

        Called with the history, and again with all studies when current data arrive. Refuse
        studies that do not go together here.
        """
        return self

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        """The ways to read a table with these column names. The first that it satisfies is used."""
        own = [field for field in attrs.fields(self.study_type) if field.name not in _NOT_DATA]
        summaries = Layout(
            required=tuple(field.name for field in own if field.default is attrs.NOTHING),
            optional=tuple(field.name for field in own if field.default is not attrs.NOTHING),
        )
        # A table's other columns are ignored, so a misnamed optional one would go unseen.
        raw = Layout(required=self.observation_fields, observations=True)
        return (summaries, raw) if raw.required else (summaries,)

    def size(self, study: StudyT) -> float | None:
        """The study's size in `size_unit`, if known. The core skips a study of size 0."""
        return getattr(study, self.size_field) if self.size_field else None

    def outcomes(self, study: StudyT) -> dict[str, float]:
        """The study's random figures, under the names that `predictive` uses."""
        return {name: getattr(study, name) for name in self.outcome_fields}

    def data(self, study: StudyT) -> dict[str, Any]:
        """The study as outputs show it: a few plain numbers, or short lists of them."""
        return attrs.asdict(study, filter=lambda field, _: field.name not in _NOT_DATA)

    def planned(self, size: float | None = None, **fields: Any) -> StudyT:
        """A study that has not been run, from its size or from its fields that are not random."""
        if size is not None:
            if self.size_field is None:
                raise self._lacks("size_field")
            fields[self.size_field] = size
        try:
            return self.study(dict.fromkeys(self.outcome_fields, 0) | fields)
        except InputError:
            # Nothing reads the outcomes, but they must be valid, and a total cost cannot be 0.
            stand_in = fields.get(self.size_field or "", 1)
            with contextlib.suppress(InputError):
                return self.study(dict.fromkeys(self.outcome_fields, stand_in) | fields)
            raise

    def can_learn(self, hyper: HyperT) -> Values:
        """Whether `log_evidence` at `hyper` can be compared between discounts.

        Override it if a flat direction that no historical study informs cancels in the comparison.
        """
        return self.is_proper(hyper)

    # Optional capabilities. A feature asks for one with `supports`.

    def from_observations(self, columns: Mapping[str, Any]) -> StudyT:
        """A study from one sequence for each of `observation_fields`."""
        raise self._lacks("from_observations")

    def check_observations(self, columns: Mapping[str, Any], study: StudyT) -> Iterable[Check]:
        """Tests of the model's assumptions on the valid raw observations that gave `study`."""
        return ()

    def sampling(self, parameters: Parameters, planned: StudyT) -> Distribution:
        """The distribution of the one outcome field, which must be a sufficient statistic."""
        raise self._lacks("sampling")

    def simulate(self, parameters: Parameters, planned: StudyT, rng: np.random.Generator) -> StudyT:
        """A random study like `planned`. It follows from `sampling`, where that exists."""
        outcome = self.sampling(parameters, planned).rvs(random_state=rng)
        return attrs.evolve(planned, **{self.outcome_fields[0]: outcome})

    def predictive(self, hyper: HyperT, planned: StudyT) -> dict[str, Distribution]:
        """Each outcome's predictive distribution. Without it the core integrates `sampling`."""
        raise self._lacks("predictive")

    def draw(self, hyper: HyperT, rng: np.random.Generator) -> dict[str, Values]:
        """One joint draw of the parameters for each node. Needed for several parameters."""
        (name,) = self._only_parameter("draw")
        return {name: self.marginal(hyper, name).rvs(random_state=rng)}

    def log_joint(self, hyper: HyperT, parameters: Parameters) -> Values:
        """The joint log density of the parameters. Needed for several parameters."""
        (name,) = self._only_parameter("log_joint")
        return self.marginal(hyper, name).logpdf(parameters[name])

    def fisher_information(self, theta: Values) -> Values:
        """The information about the first parameter in one `size_unit` of data."""
        raise self._lacks("fisher_information")

    def moment_size(self, mean: float, variance: float) -> float:
        """The size, in `size_unit`, of the conjugate prior with these moments.

        The moment ESS needs it only if the parameter is not the mean of one unit of data.
        """
        raise self._lacks("moment_size")

    def counts(self, study: StudyT) -> dict[str, float]:
        """The counts that a discount multiplies."""
        raise self._lacks("counts")

    def additive_statistic(self, study: StudyT) -> tuple[float, float]:
        """(weight, mean), if `update` sees a study only through weight and weight * mean.

        It selects the fast rule for many studies, which may call `update` with a weight above 1.
        """
        raise self._lacks("additive_statistic")

    @classmethod
    def examples(cls) -> Sequence[Example]:
        """Data for the conformance suite, `powerprior check`."""
        return ()

    # Derived

    @property
    def constants(self) -> dict[str, Any]:
        """The constants that are set. A field named `_like_this` is the model's own business."""
        return {
            name: value
            for name, value in attrs.asdict(self, recurse=False).items()
            if name != "baseline" and not name.startswith("_") and value is not None
        }

    def supports(self, capability: str) -> bool:
        """Whether the model has the optional method named `capability`."""
        if getattr(type(self), capability) is not getattr(ConjugateLikelihood, capability):
            return True
        if capability in ("draw", "log_joint"):
            return len(self.parameters) == 1
        return capability == "simulate" and self.supports("sampling")

    def study(self, data: Any) -> StudyT:
        """A validated study from a mapping of summaries or of raw observations."""
        study: Any
        raw = self.observation_fields
        if isinstance(data, self.study_type):
            study = data
        elif isinstance(data, Mapping) and raw and raw[0] in data:
            for key in data.keys() - {*raw, "study"}:
                raise unknown("field of raw observations", key, (*raw, "study"))
            study = self.from_observations(data)
            checks = tuple(self.check_observations(data, study))
            study = attrs.evolve(study, study=data.get("study"), _checks=checks)
        else:
            study = build(self.study_type, data)
        return study  # type: ignore[no-any-return]

    def parameter(self, name: str | None) -> str:
        """The parameter that `name` means. None and "theta" mean the first."""
        names = self.parameters
        if name is not None and str(name) in names:
            return str(name)
        if name in (None, "theta"):
            return names[0]
        raise unknown("parameter", name, names)

    def _only_parameter(self, capability: str) -> tuple[str, ...]:
        if len(self.parameters) > 1:
            raise self._lacks(capability)
        return self.parameters

    def _lacks(self, capability: str) -> UnsupportedError:
        return UnsupportedError(f"the model {self.name!r} does not provide {capability}")


Model = ConjugateLikelihood[Any, Any]


def study_names(studies: Sequence[Study]) -> tuple[str, ...]:
    """Each study's label, or its place in the history if it has none."""
    return tuple(study.study or f"study {place}" for place, study in enumerate(studies, 1))


def study_index(studies: Sequence[Study], name: object) -> int:
    """Where the study of this name stands."""
    names = study_names(studies)
    if str(name) not in names:
        raise unknown("historical study", name, names)
    return names.index(str(name))
