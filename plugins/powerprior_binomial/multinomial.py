"""Patients in several categories, with a Dirichlet prior on the categories' shares."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from scipy.special import softmax

from powerprior.plugin import (
    Array,
    Beta,
    ConjugateLikelihood,
    Distribution,
    Example,
    InputError,
    Layout,
    Parameters,
    PatientWeights,
    UnsupportedError,
    Values,
    WeightedStudy,
    fields,
    special,
    takes_weights,
)
from powerprior_binomial.distributions import BetaBinomialCounts, log_weighted_evidence

MOST_CATEGORIES = 100
_PREFIX = "count_"


def _as_number(name: str, value: Any) -> float:
    number = fields.as_non_negative(name, value)
    return fields.as_count(name, value) if number.is_integer() else number


@attrs.frozen(kw_only=True)
class CategoryCounts(WeightedStudy):
    counts: tuple[float, ...] | dict[str, float] = fields.each(_as_number)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.counts, tuple | dict):
            raise InputError(
                f"must be a list or a mapping by category, got {self.counts}", field="counts"
            )
        if isinstance(self.counts, dict):
            for label, count in self.counts.items():
                self.as_count(f"counts of {label!r}", count)
        else:
            for place, count in enumerate(self.counts, 1):
                self.as_count(f"entry {place} of counts", count)
        self.as_count("the total of counts", self.n)

    @property
    def n(self) -> float:
        return sum(self.counts.values() if isinstance(self.counts, dict) else self.counts)


@attrs.frozen(kw_only=True)
class Tally(CategoryCounts):
    """Counts of raw labels. Unlike a summary, it leaves out the categories that nobody was in."""


@attrs.frozen(kw_only=True)
class DirichletBaseline:
    alpha: Any = fields.each(fields.as_non_negative, 1.0)


class Concentrations(NamedTuple):
    #: The last axis runs over the categories.
    alpha: Array


@attrs.frozen(kw_only=True)
class Multinomial(ConjugateLikelihood[CategoryCounts, Concentrations]):
    """Independent patients who each fall into one of several categories."""

    name = "multinomial"
    meaning = "share"
    study_type = CategoryCounts
    outcome_fields = ("counts",)
    size_field = "n"
    observation_fields = ("outcome",)
    assumptions = (
        "Patients are independent, and each falls into exactly one category.",
        "The categories mean the same in every study. Any order among them is not used.",
    )

    baseline: DirichletBaseline = fields.nested(DirichletBaseline)
    #: The categories, in order. Without them they are read from the baseline or the data.
    categories: tuple[str, ...] | None = fields.checked(fields.as_names, None)
    _labels: tuple[str, ...] = attrs.field(default=(), alias="_labels", repr=False)
    _length: int = attrs.field(default=0, alias="_length", repr=False)

    @property
    def _stated(self) -> tuple[str, ...]:
        alpha = self.baseline.alpha
        return self.categories or (tuple(alpha) if isinstance(alpha, dict) else ())

    @property
    def parameters(self) -> tuple[str, ...]:
        length = self._length or np.size(self.baseline.alpha)
        return self._stated or self._labels or tuple(f"p{i + 1}" for i in range(max(length, 2)))

    @property
    def simplex(self) -> tuple[str, ...]:
        return self.parameters

    def for_studies(self, studies: Sequence[CategoryCounts]) -> Self:
        labels = dict.fromkeys(k for s in studies if isinstance(s.counts, dict) for k in s.counts)
        lengths = [len(study.counts) for study in studies if isinstance(study.counts, tuple)]
        if labels and lengths and not self._stated:
            raise InputError("some counts are named and some are not; state categories=[...]")
        model = attrs.evolve(
            self,
            _labels=() if self._stated else tuple(dict.fromkeys([*self._labels, *labels])),
            _length=lengths[0] if lengths else self._length,
        )
        if not 2 <= len(model.parameters) <= MOST_CATEGORIES:
            raise InputError(
                f"there must be 2 to {MOST_CATEGORIES} categories, got {len(model.parameters)}; "
                "categories=[...] can name those that nobody was in"
            )
        model.initial()
        for study in studies:
            model._counts(study)
        return model

    def _counts(self, study: CategoryCounts) -> Array:
        name = f"counts of study {study.study!r}" if study.study else "counts"
        missing = 0 if isinstance(study, Tally) else None
        return fields.in_order(name, study.counts, self.parameters, missing)

    def _shares(self, parameters: Parameters) -> Values:
        """The shares along a last axis, and NaN off the simplex."""
        shares = np.stack(np.broadcast_arrays(*(parameters[k] for k in self.parameters)), axis=-1)
        total = shares.sum(axis=-1, keepdims=True)
        return shares / np.where((shares >= 0) & (np.abs(total - 1) < 1e-9), total, np.nan)

    def initial(self) -> Concentrations:
        return Concentrations(fields.in_order("alpha", self.baseline.alpha, self.parameters))

    def update(
        self, hyper: Concentrations, study: CategoryCounts, weight: Values
    ) -> Concentrations:
        return Concentrations(hyper.alpha + np.multiply.outer(weight, self._counts(study)))

    def log_evidence(self, hyper: Concentrations, study: CategoryCounts, weight: Values) -> Values:
        # Each category against all later ones is a beta-binomial, and these are independent.
        counts, alpha = self._counts(study), hyper.alpha
        later, left = _totals_from(alpha)[..., 1:], _totals_from(counts)[:-1]
        weights = np.expand_dims(weight, -1)
        return log_weighted_evidence(alpha[..., :-1], later, counts[:-1], left, weights).sum(-1)

    def log_likelihood(self, study: CategoryCounts, parameters: Parameters) -> Values:
        counts, remainder = self._counts(study), special.log_factorial_remainder
        misfit = special.deviance(counts, study.n * self._shares(parameters))
        return remainder(study.n) - (remainder(counts) + misfit).sum(axis=-1)

    def is_proper(self, hyper: Concentrations) -> Values:
        return (hyper.alpha > 0).all(axis=-1)

    def _against_rest(self, hyper: Concentrations, index: int) -> tuple[Array, Array]:
        alpha = hyper.alpha
        return alpha[..., index], alpha[..., :index].sum(-1) + alpha[..., index + 1 :].sum(-1)

    def marginal(self, hyper: Concentrations, parameter: str) -> Distribution:
        return Beta(*self._against_rest(hyper, self.parameters.index(self.parameter(parameter))))

    def observed(self, study: CategoryCounts) -> float:
        return float(self._counts(study)[0] / study.n)

    def fisher_information(self, theta: Values) -> Values:
        return 1 / (theta * (1 - theta))

    def counts(self, study: CategoryCounts) -> dict[str, float]:
        kind = float if study.weighted else int
        return dict(zip(self.parameters, map(kind, self._counts(study)), strict=True))

    def outcomes(self, study: CategoryCounts) -> dict[str, float]:
        return self.counts(study)

    def data(self, study: CategoryCounts) -> dict[str, Any]:
        return ({"weighted": True} if study.weighted else {}) | self.counts(study)

    def planned(self, size: float | None = None, **known: Any) -> CategoryCounts:
        if not (self._stated or self._labels or self._length or np.ndim(self.baseline.alpha)):
            raise UnsupportedError(
                "a planned study needs the categories: pp.model('multinomial', categories=[...])"
            )
        n = fields.as_count("n", known.pop("n", size))
        return self.study(known | {"counts": [n] + [0] * (len(self.parameters) - 1)})

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        prefixed = tuple(column for column in header if column.startswith(_PREFIX))
        columns = [prefixed or (f"{_PREFIX}<category>",), self._stated]
        summaries = (Layout(required=names, optional=("weighted",)) for names in columns if names)
        return *summaries, Layout(required=("outcome",), text=("outcome",), observations=True)

    def study(self, data: Any) -> CategoryCounts:
        if isinstance(data, Mapping) and not {"counts", "outcome"} & data.keys():
            # A table's row has a key for each category.
            keys = [key for key in data if str(key).startswith(_PREFIX) or key in self._stated]
            counts = {
                key if key in self._stated else key[len(_PREFIX) :]: data[key] for key in keys
            }
            if counts:
                data = {key: data[key] for key in data if key not in keys} | {"counts": counts}
        return super().study(data)

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> CategoryCounts:
        outcomes = fields.as_entries("outcome", columns["outcome"])
        weights, tally = PatientWeights(columns, len(outcomes)), dict[str, float](_tally(outcomes))
        # Too many categories are refused later, and weighing them first would take long.
        if (weights.values != 1).any() and len(tally) <= MOST_CATEGORIES:
            labels = np.array([_as_category(0, value) for value in outcomes])
            tally = {label: weights.total(labels == label) for label in tally}
        # Shorter whole numbers first, so that 10 follows 9.
        order = sorted(tally, key=lambda label: (label.isdigit() and len(label), label))
        return Tally(counts={label: tally[label] for label in order}, weighted=weights.fractional)

    def simulate(
        self, parameters: Parameters, planned: CategoryCounts, rng: np.random.Generator
    ) -> CategoryCounts:
        shares = self._shares(parameters)
        if np.isnan(shares).any():
            raise InputError(f"the shares must be 0 or more and add to 1, got {dict(parameters)}")
        counts = rng.multinomial(int(planned.n), shares).tolist()
        if self._stated or self._labels:
            counts = dict(zip(self.parameters, counts, strict=True))
        return CategoryCounts(study=planned.study, counts=counts)

    def predictive(self, hyper: Concentrations, planned: CategoryCounts) -> dict[str, Distribution]:
        return {
            name: BetaBinomialCounts(int(planned.n), *self._against_rest(hyper, index))
            for index, name in enumerate(self.parameters)
        }

    def draw(self, hyper: Concentrations, rng: np.random.Generator) -> dict[str, Values]:
        # In logs, since a gamma draw of small shape underflows to 0.
        alpha = hyper.alpha
        logs = np.log(rng.gamma(alpha + 1)) - rng.exponential(size=alpha.shape) / alpha
        return dict(zip(self.parameters, np.moveaxis(softmax(logs, -1), -1, 0), strict=True))

    def log_joint(self, hyper: Concentrations, parameters: Parameters) -> Values:
        """The density of all shares but the last."""
        alpha, shares = hyper.alpha, self._shares(parameters)
        left = _totals_from(shares)[..., :-1]
        inside = np.asarray((left > 0).all(axis=-1))
        left = np.where(inside[..., None], left, 1.0)
        taken = np.where(inside[..., None], shares[..., :-1] / left, 0.5)
        logs = Beta(alpha[..., :-1], _totals_from(alpha)[..., 1:]).logpdf(taken) - np.log(left)
        return np.where(inside, logs.sum(axis=-1), -np.inf)

    @classmethod
    def examples(cls) -> list[Example]:
        example = Example(
            baseline={"alpha": [2, 3.5, 2.5]},
            constants={"categories": ["better", "same", "worse"]},
            moments={
                name: (alpha / 8, (alpha * (8 - alpha)) ** 0.5 / 24)
                for name, alpha in [("better", 2), ("same", 3.5), ("worse", 2.5)]
            },
            studies=[{"counts": [4, 7, 3]}, {"counts": [1, 2, 4]}, {"counts": [6, 9, 5]}],
            extreme=[{"counts": [0, 1, 0]}, {"counts": [10**8, 10**9, 3]}],
            bad=[{"counts": 3}, {"counts": [1, -1, 2]}, {"counts": [1, 0.5, 2]}],
            observations=(
                {"outcome": ["same", "worse", "same", "better"]},
                {"counts": {"better": 1, "same": 2, "worse": 1}},
            ),
        )
        return [example]


def _totals_from(values: Array) -> Array:
    """Each entry plus those after it on the last axis."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _tally(outcomes: list[Any]) -> collections.Counter[str]:
    # Counting first is far faster. But it takes True for 1, and cannot name a bad label's row.
    if len(set(map(type, outcomes))) == 1 and np.isscalar(outcomes[0]):
        counted = collections.Counter(outcomes).items()
        with contextlib.suppress(InputError):
            return collections.Counter({_as_category(0, value): n for value, n in counted})
    return collections.Counter(_as_category(row, value) for row, value in enumerate(outcomes, 1))


def _as_category(row: int, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    return fields.in_row(fields.as_label, "outcome", row, value)
