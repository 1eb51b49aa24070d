"""One study's data, and how a model reads, describes and plans it. There is no mathematics here."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import attrs
import numpy as np

from powerprior.basics.fields import as_fraction, as_label, build, checked, column
from powerprior.errors import InputError, UnsupportedError, unknown

MOST_STUDIES = 500
#: What a column of arms is often called.
ARM_HEADINGS = (
    r"((act|rand)?[ _.]?arms?|(study|treatment|trt)?[ _.]?(arm|group|grp)|treat(ment|ed)?"
    r"|trt(\d*[pa]n?)?|[rt]x|drug|therapy|regimen|intervention|allocation)([ _.]?(cd|code|name))?"
)
#: The key under which a study's mapping may hand back the checks of its observations.
CHECKS = "_checks"
#: The column of patients' weights, and the field that declares a summary to be of such weights.
WEIGHT, WEIGHTED = "patient_weight", "weighted"


class Check(NamedTuple):
    """A test of one of a model's assumptions on one study's observations.

    Args:
        assumption: What is assumed, to follow "the model's assumption of", such as "a constant
            hazard".
        probability: The chance of so large a departure if the assumption holds.
        finding: What the observations show, as a clause with its figures.
    """

    assumption: str
    probability: float
    finding: str


class _Checked:
    # No attrs field, so that a plugin's `attrs.asdict(study)` gives the data alone.
    __slots__ = ("_checks",)


@attrs.frozen(kw_only=True)
class Study(_Checked):
    """One study's data. A plugin subclasses it and adds validated fields.

    Args:
        study: Its name, if it has one.
    """

    study: str | None = checked(as_label, None)

    @property
    def is_weighted(self) -> bool:
        """Whether its figures are of patients with fractional weights."""
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), attrs.asdict(self, recurse=False), checks_of(self))


StudyT = TypeVar("StudyT", bound=Study)
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


def checks_of(study: Study) -> tuple[Check, ...]:
    """What `check_observations` found, if the study came as raw observations."""
    return getattr(study, "_checks", ())


def with_label(study: StudyT, label: str | None, checks: Iterable[Any] | None = None) -> StudyT:
    """A copy of a study, for a model that reads raw observations in a way of its own.

    Args:
        study: The study.
        label: The copy's name, or None.
        checks: The copy's checks of the model's assumptions. The default is the study's own.

    Returns:
        The copy.
    """
    copy = attrs.evolve(study, study=label)
    try:
        given = checks_of(study) if checks is None else checks
        found = [Check(str(what), as_fraction("a check", p), str(seen)) for what, p, seen in given]
    except (TypeError, ValueError) as error:
        raise InputError(f"each check must be a plugin.Check: {error}") from None
    object.__setattr__(copy, "_checks", tuple(found))
    return copy


def _restored(cls: type[Study], values: dict[str, Any], checks: tuple[Check, ...]) -> Study:
    study = object.__new__(cls)
    for name, value in (values | {"_checks": checks}).items():
        object.__setattr__(study, name, value)
    return study


@attrs.frozen(kw_only=True)
class Layout:
    """One way in which a table can hold a model's data. Columns not named here are not data.

    Args:
        required: The columns that the table must have.
        optional: Those that are read if it has them.
        text: The columns that hold labels. The others hold numbers.
        observations: Whether a row is one observation, so that `study` gets a sequence for each
            column.
        either: The columns that may hold numbers or labels, but not both.
        takes_blanks: Whether a missing value is passed on, as NaN or as "", and not refused.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    observations: bool = False
    either: tuple[str, ...] = ()
    takes_blanks: bool = False


def optional(method: MethodT) -> MethodT:
    """Marks a stand-in for a capability, which a model `supports` only by overriding it."""
    method.is_stand_in = True  # type: ignore[attr-defined]
    return method


class StudyReader(Generic[StudyT]):
    """The part of a model that deals with its data. Only `study_type` is required."""

    __slots__ = ()

    #: The name that users call the model by.
    name: ClassVar[str]
    #: The class of one study.
    study_type: ClassVar[type[Study]]
    #: The study's fields that are random. A planned study has stand-ins there.
    outcome_fields: ClassVar[tuple[str, ...]] = ()
    #: The study's field that holds its size, and what that counts.
    size_field: ClassVar[str | None] = None
    size_unit: ClassVar[str] = "patients"
    #: The columns that `from_observations` takes. The first marks a mapping as raw observations.
    observation_fields: ClassVar[tuple[str, ...]] = ()

    # Reading

    @property
    def holds_both_arms(self) -> bool:
        """Whether a study has the patients of every arm, and the arm is one of its covariates."""
        return False

    def study(self, data: Mapping[str, Any] | Study) -> StudyT:
        """A validated study from a mapping of summaries or of raw observations.

        Args:
            data: The mapping, or a study that is ready.

        Returns:
            An instance of `study_type`.

        Raises:
            InputError: A field is missing, unknown or not valid.
        """
        study: Any = data
        raw = self.observation_fields
        if isinstance(data, Mapping) and CHECKS in data:
            study = self.study({key: data[key] for key in data if key != CHECKS})
            study = with_label(study, study.study, data[CHECKS])
        elif isinstance(data, Mapping) and raw and raw[0] in data:
            data = self._readable(data)
            study = self.from_observations(data)
            study = with_label(
                study, data.get("study"), tuple(self.check_observations(data, study))
            )
        elif not isinstance(data, self.study_type):
            has_weights = isinstance(data, Mapping) and (WEIGHT in data or WEIGHTED in data)
            study = build(self.study_type, self._declared(study) if has_weights else data)
        return study  # type: ignore[no-any-return]

    @property
    def reads_weights(self) -> bool:
        """Whether raw observations may have a `patient_weight`."""
        return hasattr(type(self).from_observations, "takes_weights")

    def _readable(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Raw observations that hold only what `from_observations` reads."""
        names = [*self.observation_fields, "study", *[WEIGHT] * self.reads_weights]
        if "censored" in data and "censored" not in names and "event" in names:
            data = with_events(data)
        for key in data.keys() - set(names):
            if key == WEIGHT:
                raise self._no_weights(WEIGHT)
            raise unknown("field of raw observations", key, names)
        return data

    def _declared(self, summary: Mapping[str, Any]) -> Mapping[str, Any]:
        """A summary that says no more of weights than its class can hold."""
        own = attrs.fields_dict(self.study_type)
        if WEIGHT in summary and WEIGHT not in own:
            if not self.reads_weights:
                raise self._no_weights(WEIGHT)
            raise InputError(
                "needs one row for each patient; for a summary give the weighted figures, with a "
                f"column or field {WEIGHTED!r} that is true",
                field=WEIGHT,
            )
        if WEIGHTED in own:
            return summary
        # A conversion may pass on all the fields of another model's study.
        if summary.get(WEIGHTED):
            raise self._no_weights(WEIGHTED)
        return {key: summary[key] for key in summary if key != WEIGHTED}

    def _no_weights(self, name: str) -> InputError:
        return InputError(f"cannot be used: the model {self.name!r} takes no weights", field=name)

    def for_studies(self, studies: Sequence[StudyT]) -> Self:
        """This model, fitted to the shape of the data, such as its number of categories.

        Called with the history, and again with all studies when current data arrive. Refuse
        studies that do not go together here.

        Args:
            studies: All the studies so far.

        Returns:
            This model, or a changed copy.
        """
        return self

    def review(self, historical: Sequence[StudyT], current: Sequence[StudyT]) -> Iterable[str]:
        """What a reader should know of these studies together. Each fit asks once it has them all.

        Args:
            historical: The historical studies.
            current: The current ones.

        Returns:
            Sentences for the summary.

        Raises:
            InputError: They cannot be fitted together.
        """
        return ()

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        """The ways to read a table with these column names. The first that it satisfies is used.

        Args:
            header: The table's headings, without `study`, `source` and `arm`.

        Returns:
            The layouts, in order of preference.
        """
        own = [field for field in attrs.fields(self.study_type) if field.name != "study"]
        summaries = Layout(
            required=tuple(field.name for field in own if field.default is attrs.NOTHING),
            optional=tuple(field.name for field in own if field.default is not attrs.NOTHING),
        )
        # A table's other columns are ignored, so a misnamed optional one would go unseen.
        raw = Layout(required=self.observation_fields, observations=True)
        return (summaries, raw) if raw.required else (summaries,)

    @optional
    def from_observations(self, columns: Mapping[str, Any]) -> StudyT:
        """A study from one sequence for each of `observation_fields`.

        Args:
            columns: The sequences by name, not yet checked. They include `patient_weight` only if
                this method is marked `takes_weights`.

        Returns:
            The study that sums them up.

        Raises:
            InputError: An observation is not valid.
        """
        raise self.lacks("from_observations")

    @optional
    def check_observations(self, columns: Mapping[str, Any], study: StudyT) -> Iterable[Check]:
        """Tests of the model's assumptions on the valid raw observations that gave `study`.

        Args:
            columns: What `from_observations` was given.
            study: What it returned.

        Returns:
            A check for each assumption that these observations can test.
        """
        return ()

    # Describing and planning

    def size(self, study: StudyT) -> float | None:
        """The study's size in `size_unit`, if known. The core skips a study of size 0.

        Args:
            study: One of this model's studies.

        Returns:
            The size, or None.
        """
        return getattr(study, self.size_field) if self.size_field else None

    def outcomes(self, study: StudyT) -> dict[str, float]:
        """The study's random figures, under the names that `predictive` uses.

        Args:
            study: One of this model's studies.

        Returns:
            Each figure by name.
        """
        return {name: getattr(study, name) for name in self.outcome_fields}

    def data(self, study: StudyT) -> dict[str, Any]:
        """The study as outputs show it: a few plain numbers, or short lists of them.

        Args:
            study: One of this model's studies.

        Returns:
            Each figure by name, without the study's label.
        """
        return attrs.asdict(
            study,
            filter=lambda field, value: (
                field.name != "study" and not (field.name == WEIGHTED and value is False)
            ),
        )

    @optional
    def counts(self, study: StudyT) -> dict[str, float]:
        """The counts that a discount multiplies.

        Args:
            study: One of this model's studies.

        Returns:
            Each count by name.
        """
        raise self.lacks("counts")

    def planned(self, size: float | None = None, **fields: Any) -> StudyT:
        """A study that has not been run, from its size or from its fields that are not random.

        Args:
            size: Its size, in `size_unit`.
            **fields: Its other fields that are not random.

        Returns:
            A study with stand-ins for its outcomes.

        Raises:
            InputError: The size or a field is not valid.
        """
        if size is not None:
            if self.size_field is None:
                raise self.lacks("size_field")
            fields[self.size_field] = size
        try:
            return self.study(dict.fromkeys(self.outcome_fields, 0) | fields)
        except InputError:
            # Nothing reads the outcomes, but they must be valid, and a total cost cannot be 0.
            stand_in = fields.get(self.size_field or "", 1)
            with contextlib.suppress(InputError):
                return self.study(dict.fromkeys(self.outcome_fields, stand_in) | fields)
            raise

    def resized(self, known: dict[str, Any], size: float) -> dict[str, Any]:
        """A planned study's fields at another size, for a search over sizes.

        Args:
            known: The fields that are not random, with `size_field` among them.
            size: The new size.

        Returns:
            The fields, of which by default only that one has changed.
        """
        return known | {str(self.size_field): size}

    def supports(self, capability: str) -> bool:
        """Whether the model has the optional method named `capability`.

        Args:
            capability: The name of an optional method.

        Returns:
            True if the model overrides it, or it follows from others.
        """
        return not hasattr(getattr(type(self), capability), "is_stand_in")

    def lacks(self, capability: str) -> UnsupportedError:
        """The refusal for a capability that the model does not support.

        Args:
            capability: The name of an optional method.

        Returns:
            The error, for the caller to raise.
        """
        return UnsupportedError(f"the model {self.name!r} does not provide {capability}")


def with_events(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns with `event` in place of `censored`, in which any code above 0 is a censoring."""
    column(columns, "censored", "covariate")  # it takes flags too, which counts do not
    codes = column({"censored": np.asarray(columns["censored"], float)}, "censored", "count")
    events = codes == 0
    if "event" in columns:
        for row in np.flatnonzero(column(columns, "event", "flag", length=len(codes)) != events):
            raise InputError("must be the opposite of event", field="censored", row=int(row) + 1)
    return {name: columns[name] for name in columns if name != "censored"} | {"event": events}


def study_names(studies: Sequence[Study]) -> tuple[str, ...]:
    """Each study's label, or its place in the history if it has none."""
    return tuple(study.study or f"study {place}" for place, study in enumerate(studies, 1))


def study_index(studies: Sequence[Study], name: object) -> int:
    """Where the study of this name stands."""
    names = study_names(studies)
    if str(name) not in names:
        raise unknown("historical study", name, names)
    return names.index(str(name))
