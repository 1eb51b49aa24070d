"""A formula's terms as columns of numbers, coded once for all the studies of a fit."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array
from powerprior.errors import InputError, unknown
from powerprior.interfaces.formulas.expressions import Centres
from powerprior.interfaces.formulas.formula import Factor, Formula
from powerprior.interfaces.formulas.rows import PatientRows, label_of
from powerprior.interfaces.study import ARM_HEADINGS, study_names

INTERCEPT = "intercept"
MOST_TERMS = 60
#: Labels that are the reference without being declared so.
_CONTROL = re.compile(
    r"(controls?|placebo|vehicle|sham)\b.*|pbo|soc|standard of care|usual care|untreated"
    r"|observation|no?|false"
)
#: The second level of a factor that has shown only one, as the arm has in a history of controls.
_STAND_IN = "other"
_COLLINEAR = 1e-9
_FARTHEST = 1e6  # a column's mean, in its SDs


def _as_tuple(studies: Sequence[PatientRows]) -> tuple[PatientRows, ...]:
    return tuple(studies)


@attrs.frozen(eq=False, repr=False, slots=False)
class Coding:
    """The categories, reference levels and centres that a formula takes from some studies.

    Args:
        formula: The formula.
        studies: The studies, from `PatientRows.read`.
        sizes: A column that says how many patients each row stands for, if there is one.
        has_intercept: Whether the model has a constant term, or something in its place.

    Raises:
        InputError: A column holds labels in one study and numbers in another, a label is not
            among the declared levels, or the first term's labels do not say which is the control.

    Examples:
        >>> from powerprior.plugin import Coding, Formula, PatientRows
        >>> formula = Formula("y ~ arm + age")
        >>> data = {"y": [1, 0], "arm": ["drug", "placebo"], "age": [61, 48]}
        >>> Coding(formula, [PatientRows.read(formula, data)]).names
        ('arm[T.drug]', 'age')
    """

    formula: Formula
    studies: Sequence[PatientRows] = attrs.field(converter=_as_tuple)
    sizes: str | None = None
    has_intercept: bool = True

    @functools.cached_property
    def key(self) -> tuple[Any, ...]:
        """What equal codings share."""
        digests = tuple(sorted(study.digest for study in self.studies))
        return self.formula.text, digests, self.sizes, self.has_intercept

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coding) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Coding, (self.formula, self.studies, self.sizes, self.has_intercept)

    def covers(self, studies: Sequence[PatientRows]) -> bool:
        """Whether it was made from these studies, among others. A refit of fewer then keeps it.

        Args:
            studies: The studies.

        Returns:
            True if it knows them all.
        """
        return {study.digest for study in studies} <= set(self.key[1])

    def weights(self, study: PatientRows) -> Array:
        """How many patients each row counts as.

        Args:
            study: A study.

        Returns:
            Its weights, times any `sizes`.
        """
        return study.row_weights * (study.by_column[self.sizes] if self.sizes else 1)

    @functools.cached_property
    def _filled(self) -> list[PatientRows]:
        return [study for study in self.studies if study.count]

    @functools.cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The categories of each column that has labels, with the reference first."""
        levels = {}
        for name in self.formula.covariates:
            columns = [study.by_column[name] for study in self._filled]
            if len(kinds := {each.dtype.kind for each in columns}) > 1:
                raise InputError(f"{name!r} holds labels in one study and numbers in another")
            factor = self.formula.factors.get(name)
            if factor and (kinds == {"U"} or factor.is_declared):
                seen = {x.casefold(): x for each in columns[::-1] for x in np.unique(each).tolist()}
                # pandas sorts categories by letter unless it is told an order.
                told = [s.orders.get(name, ()) for s in self._filled]
                order = [x.casefold() for own in told if list(own) != sorted(own) for x in own]
                levels[name] = _ordered(name, factor, seen, order)
                if (name,) == self.formula.terms[0] and not (order or any(factor[2:])):
                    _check_reference(name, sorted(seen.values()))
        return levels

    @functools.cached_property
    def _centres(self) -> Centres:
        centres: Centres = {}
        if self._filled:
            weights = np.concatenate([self.weights(study) for study in self._filled])
            names = self.formula.covariates
            pooled = {k: np.concatenate([s.by_column[k] for s in self._filled]) for k in names}
            for factor in self.formula.factors.values():
                factor.expression.values(pooled, centres, weights)
        return centres

    def _codes(self, name: str, labels: Array) -> Array:
        places = {level.casefold(): place for place, level in enumerate(self.levels[name])}
        found, codes = np.unique(labels, return_inverse=True)
        for label in (x for x in found.tolist() if str(x).casefold() not in places):
            raise unknown(f"level of {name}", label, self.levels[name])
        return np.array([places[label.casefold()] for label in found.tolist()], int)[codes]

    def _materialized(self, columns: Mapping[str, Array], count: int) -> tuple[list[str], Array]:
        import formulaic
        import pandas as pd
        from formulaic.parser.types import Factor as Part
        from formulaic.parser.types import Term

        width = sum(
            np.prod([len(self.levels.get(k, "ab")) - 1 for k in t]) for t in self.formula.terms
        )
        if width > MOST_TERMS:
            raise InputError(f"the formula gives {width:g} coefficients; the limit is {MOST_TERMS}")
        if not self.formula.terms:
            return [], np.zeros((count, 0))
        values: dict[str, Any] = {}
        for label, factor in self.formula.factors.items():
            if label in self.levels:
                codes = self._codes(label, columns[label])
                values[label] = pd.Categorical.from_codes(codes, pd.Index(self.levels[label]))
            else:
                own = {label: factor.expression.values(columns, self._centres)}
                values[label] = fields.column(own, label)
        terms = [Term([Part("1", eval_method="literal")])] * self.has_intercept
        terms += [Term([Part(k, eval_method="lookup") for k in t]) for t in self.formula.terms]
        found: Any = formulaic.SimpleFormula(terms).get_model_matrix(
            pd.DataFrame(values), output="numpy", context={}, na_action="ignore"
        )
        skipped = int(self.has_intercept)
        return list(found.model_spec.column_names[skipped:]), np.asarray(found, float)[:, skipped:]

    def matrix(self, study: PatientRows, arm: int | None = None) -> Array:
        """A study's rows as numbers, with a column for each of `names`.

        Args:
            study: The study.
            arm: 0 or 1 puts every patient in the control or the treatment arm.

        Returns:
            The matrix. It has no column for the intercept.

        Raises:
            InputError: A label is unknown, or `arm` is given and the first term is no arm.
        """
        if (self.key, arm) not in study.memory:
            columns = study.by_column
            if arm is not None:
                if not self.arms:
                    raise InputError(
                        "this needs a formula whose first term is the arm: a column of 0 and 1, "
                        "or one with two labels, and no other that is named like an arm"
                    )
                columns = columns | {self.arms[0]: np.full(study.count, self.arms[1][arm])}
            found = self._materialized(columns, study.count)[1] if study.count else None
            study.memory[self.key, arm] = np.zeros((0, len(self.names))) if found is None else found
        matrix: Array = study.memory[self.key, arm]
        return matrix

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, without the intercept."""
        one = {
            k: np.array([self.levels[k][0] if k in self.levels else 1.0])
            for k in self.formula.covariates
        }
        one |= {k: v[:1] for study in self._filled[:1] for k, v in study.by_column.items()}
        plain = [":".join(term) for term in self.formula.terms]
        names = self._materialized(one, 1)[0] if self.levels else plain
        return fields.as_names("the formula", [*names, INTERCEPT])[:-1]

    @functools.cached_property
    def arms(self) -> tuple[str, tuple[Any, ...]] | None:
        """The first term's column and its two values, control first, if it is an arm."""
        name, *others = self.formula.terms[0] if self.formula.terms else ("", "")
        if others or not self.formula.factors[name].expression.column:
            return None
        if not _is_called_arm(name) and any(map(_is_called_arm, self.formula.covariates)):
            return None
        if name in self.levels:
            return (name, self.levels[name]) if len(self.levels[name]) == 2 else None
        is_flag = all(np.isin(study.by_column[name], (0, 1)).all() for study in self._filled)
        return (name, (0.0, 1.0)) if is_flag else None

    @functools.cached_property
    def moments(self) -> tuple[Array, Array]:
        """The columns' means and covariances over all patients. With no intercept, about 0."""
        return self._moments([self._filled])

    def _moments(self, groups: Sequence[Sequence[PatientRows]]) -> tuple[Array, Array]:
        means, squares, total = np.zeros(len(self.names)), np.zeros((len(self.names),) * 2), 0.0
        for group in filter(None, groups):
            matrix, weights = (
                np.concatenate([*map(f, group)]) for f in (self.matrix, self.weights)
            )
            if self.has_intercept and weights.any():  # about the first row, so a constant gives 0
                means = matrix[0] + np.average(matrix - matrix[0], axis=0, weights=weights)
            squares += ((matrix - means).T * weights) @ (matrix - means)
            total += weights.sum()
        return means, squares / (total or 1)

    def review(
        self,
        historical: Sequence[PatientRows],
        current: Sequence[PatientRows],
        *,
        apart: bool = False,
    ) -> Iterator[str]:
        """Refuse terms that the data cannot tell apart, and say what a study lacks.

        Args:
            historical: The historical studies.
            current: The current ones. Without any, nothing is refused.
            apart: Whether each study has an intercept of its own.

        Returns:
            Sentences for a summary.

        Raises:
            InputError: A term is constant or collinear, or two studies share no label of a column.
        """
        names = [*study_names(historical), *["the current study"] * len(current)]
        named = list(zip(names, [*historical, *current], strict=True))
        for name, study in named:
            if count := study.incomplete:
                rows = f"{count:,} of {count + study.count:,} rows"
                yield f"Left out of {name} for a missing value: {rows}."
        named = [(name, study) for name, study in named if study.count]
        if any(study.count for study in current):
            groups = [*([s] for s in self._filled if s not in current), current]
            self._check_rank(*(self._moments(groups) if apart else self.moments), apart)
            self._check_response()
            yield from self._lacking(named)
        if self.arms and (self.arms[0] in self.levels or not _is_called_arm(self.arms[0])):
            column, (control, treatment) = self.arms[0], map(label_of, self.arms[1])
            if {control, treatment}.isdisjoint([_STAND_IN, "treatment"]):
                yield f"The treatment arm is {column} = {treatment}, and the control is {control}."

    def _check_response(self) -> None:
        for place, side in enumerate(self.formula.response):
            values = np.concatenate([s.response[place] for s in self._filled if s.response])
            if any(side.columns.values()) and np.ptp(values) == 0:
                raise InputError(
                    f"{side.text} is the same for every patient; check the label's spelling"
                )

    def _check_rank(self, means: Array, squares: Array, apart: bool) -> None:
        sds, within = np.sqrt(np.diag(squares)), " within each study" * apart
        for name, mean, sd in zip(self.names, means, sds, strict=True):
            if sd == 0:
                raise InputError(
                    f"the term {name.removesuffix(f'[T.{_STAND_IN}]')!r} is the same for every "
                    f"patient{within}, so it has no coefficient"
                )
            if abs(mean) > _FARTHEST * sd:
                raise InputError(f"the term {name!r} varies too little for its size; centre it")
        values, vectors = np.linalg.eigh(squares / np.outer(sds, sds))
        if (values < _COLLINEAR).any():
            terms = [n for n, v in zip(self.names, vectors[:, 0], strict=True) if abs(v) > 1e-3]
            raise InputError(
                f"the terms {', '.join(map(repr, terms))} are collinear{within}: one follows from "
                "the others, so leave it out"
            )

    def _lacking(self, named: Sequence[tuple[str, PatientRows]]) -> Iterator[str]:
        first = self.formula.terms[0] if self.formula.terms else ()
        for column in self.formula.covariates if len(named) > 1 else ():
            levels = self.levels.get(column)
            if not levels:
                for name, study in named:
                    if len(values := np.unique(study.by_column[column])) == 1:
                        yield f"In {name} every patient has {column} = {values[0]}."
                continue
            seen = [
                set(self._codes(column, study.by_column[column]).tolist()) for _, study in named
            ]
            for place, ((name, _), own) in enumerate(zip(named, seen, strict=True)):
                is_arm = (column,) == first and len(levels) == 2
                is_free = is_arm or self.formula.factors[column].levels
                if not (is_free or any(own & other for other in seen[:place] + seen[place + 1 :])):
                    raise InputError(
                        f"{name} shares no level of {column!r} with the other studies: it has "
                        f"{_listed(levels, own)}, and they have "
                        f"{_listed(levels, set().union(*seen) - own)}. "
                        f"Give them the same labels, or list all in C({column}, levels=[...])"
                    )
                if absent := set(range(len(levels))) - own:
                    yield f"In {name} no patient has {column} = {_listed(levels, absent)}."


def _listed(levels: Sequence[str], places: set[int]) -> str:
    return " or ".join(repr(levels[place]) for place in sorted(places))


def _is_called_arm(column: str) -> bool:
    return bool(re.fullmatch(ARM_HEADINGS, column, re.IGNORECASE))


def _number(label: str) -> float:
    return float(label) if label.removeprefix("-").replace(".", "", 1).isdecimal() else np.inf


def _check_reference(name: str, labels: Sequence[str]) -> None:
    """A reference chosen by letter would turn the effect, and so the verdict, half the time."""
    controls = [label for label in labels if _CONTROL.fullmatch(label.casefold())]
    if len(labels) > 1 and len(controls) != 1 and max(map(_number, labels)) == np.inf:
        raise InputError(
            f"the first term, {name!r}, has the labels {', '.join(map(repr, labels))}; say which "
            f"is the control, as in C({name}, reference={(controls or labels)[0]!r})"
        )


def _ordered(
    name: str, factor: Factor, seen: Mapping[str, str], order: list[str]
) -> tuple[str, ...]:
    """The reference and then the rest: as declared, in a frame's order, by number or by letter."""

    def rank(label: str) -> tuple[int, bool, float, str]:
        key = label.casefold()
        return [*order, key].index(key), not _CONTROL.fullmatch(key), _number(key), key

    levels = list(factor.levels or sorted(seen.values(), key=rank))
    keys = [level.casefold() for level in levels]
    for key in seen.keys() - set(keys):
        raise unknown(f"level of {name}", seen[key], levels)
    if len(set(keys)) < len(keys):
        raise InputError(f"a level of {name} is listed twice")
    if reference := factor.reference:
        is_known = reference.casefold() in keys
        levels.insert(0, levels.pop(keys.index(reference.casefold())) if is_known else reference)
    return (*levels, *["reference", _STAND_IN][len(levels) :])
