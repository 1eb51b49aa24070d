"""Normal linear regression, with a normal-inverse-gamma prior."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from powerprior.plugin import (
    Array,
    Check,
    Coding,
    ConjugateLikelihood,
    Distribution,
    Example,
    Formula,
    InputError,
    Layout,
    Parameters,
    UnsupportedError,
    Values,
    fields,
    takes_weights,
    with_label,
)
from powerprior_normal.checks import symmetry
from powerprior_normal.coefficients import Coefficients
from powerprior_normal.distributions import InverseRootGamma, SampleSD
from powerprior_normal.formulas import UncodedRegression, names_of
from powerprior_normal.known_variance import as_location
from powerprior_normal.regression_data import INTERCEPT, Regression, as_coefficients, read_design
from powerprior_normal.triangle import Triangle, divide

_PREFIX = "x_"


def _as_design(name: str, value: Any) -> Any:
    names, matrix = read_design(value)
    columns = map(tuple, matrix.T.tolist())
    return dict(zip(names, columns, strict=True)) if names else tuple(map(tuple, matrix.tolist()))


@attrs.frozen(kw_only=True)
class RegressionBaseline:
    mean: Any = fields.each(as_location, 0.0)
    kappa: Any = fields.each(fields.as_non_negative, 0.0)
    shape: float = fields.real(0.0)
    scale: float = fields.non_negative(0.0)


@attrs.frozen(kw_only=True)
class Linear(ConjugateLikelihood[Regression, Coefficients]):
    """Independent normal responses whose mean is linear in covariates, with one unknown SD."""

    name = "linear"
    meaning = "coefficient"
    study_type = Regression
    outcome_fields = ("y", "sd")
    size_field = "size"
    observation_fields = ("y", "X", "n", "sd")
    likelihood_of = "observations"
    assumptions = (
        "Responses are independent and normal, and their mean is linear in the covariates.",
        "One residual SD holds for all patients, in the historical studies too.",
        "All studies code and scale each covariate in the same way.",
    )

    baseline: RegressionBaseline = fields.nested(RegressionBaseline)
    #: The coefficients' names, in order. Without them they are read from the data.
    coefficients: tuple[str, ...] | None = fields.checked(as_coefficients, None)
    #: The rows of X that a planned study's patients are spread evenly over.
    design: Any = fields.checked(_as_design, None, hash=False)
    #: Such as "change ~ treatment + baseline", in place of the columns `y` and `X`.
    formula: str | None = fields.checked(lambda _, text: Formula(text).text, None)
    #: With a formula, "drop" leaves out the rows that have a missing value.
    missing: str | None = fields.one_of(["refuse", "drop"], None)
    _coded: Coding | None = fields.derived("_coded")
    _found: tuple[str, ...] = attrs.field(default=(), alias="_found", repr=False)
    #: The column that is constant, if any. Taking it first centres the others.
    _constant: str | None = attrs.field(default=None, alias="_constant", repr=False)

    def __attrs_post_init__(self) -> None:
        if self.formula and (self.coefficients or len(Formula(self.formula).response) > 1):
            raise InputError(
                "a linear model's formula has one response, and names the coefficients"
            )
        if self.missing and not self.formula:
            raise InputError("missing is for a model with a formula")

    # The shape of the data

    @property
    def holds_both_arms(self) -> bool:
        return bool(self.formula)

    @functools.cached_property
    def _coding(self) -> Coding:
        formula = Formula(str(self.formula))
        is_own = self._coded and self._coded.formula == formula
        return (
            self._coded
            if self._coded and is_own
            else Coding(formula, (), None, formula.has_intercept)
        )

    def _plain(self, study: Regression) -> Regression:
        return study.coded(self._coding) if isinstance(study, UncodedRegression) else study

    def review(self, historical: Sequence[Any], current: Sequence[Any]) -> Iterable[str]:
        if not all(isinstance(study, UncodedRegression) for study in (*historical, *current)):
            return ()
        rows = [
            [attrs.evolve(s.patients, study=s.study) for s in own] for own in (historical, current)
        ]
        return self._coding.review(*rows) if self.formula else ()

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(name for name in self._names if name not in (INTERCEPT, self._constant))

    def on_scale(self, scale: str, parameter: str | None) -> str | None:
        return (parameter or "theta") if scale == "difference" else None

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        if self.formula:
            return names_of(self._coding)
        if self.coefficients or self._found:
            return self.coefficients or self._found
        if self.design:
            return self._names_in(self.planned(1))
        given = self.baseline.kappa, self.baseline.mean
        named = dict.fromkeys(name for part in given if isinstance(part, dict) for name in part)
        return tuple(named) or _numbered(max(map(np.size, given)))

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self._names, "sd"

    @functools.cached_property
    def _columns(self) -> tuple[str, ...]:
        """The coefficients in the order of the hyperparameters."""
        return tuple(sorted(self._names, key=lambda name: name != self._constant))

    def for_studies(self, studies: Sequence[Regression]) -> Self:
        if not studies:
            return self
        rows = [study.patients for study in studies if isinstance(study, UncodedRegression)]
        if not self.formula:
            model = attrs.evolve(self, _found=self._found or self._names_in(studies[0]))
        elif self._coding.covers(rows):
            model = self
        else:
            model = attrs.evolve(self, _coded=attrs.evolve(self._coding, studies=rows))  # type: ignore[call-arg]
        model.initial()
        studies = list(map(model._plain, studies))
        matrices = [study.X[:, model._order(study)] for study in studies]
        first = next((matrix[0] for matrix in matrices if len(matrix)), 0)
        constant = np.all([((x == first) & (x != 0)).all(axis=0) for x in matrices], axis=0)
        name = model._columns[constant.argmax()] if constant.any() else None
        return attrs.evolve(model, _constant=name)

    def _names_in(self, study: Regression) -> tuple[str, ...]:
        return study.names or self.coefficients or _numbered(study.X.shape[1])

    def _order(self, study: Regression) -> tuple[int, ...]:
        """Where each of `_columns` stands in the study's X."""
        names = self._names_in(study)
        if set(names) != set(self._names) or len(names) != study.X.shape[1]:
            which = f"study {study.study!r}" if study.study else "a study"
            raise InputError(
                f"X of {which} has the columns {list(study.names or _numbered(study.X.shape[1]))}, "
                f"but the coefficients are {list(self._names)}. Every study needs every column: "
                "a history of controls has a treatment column of zeros"
            )
        return tuple(map(names.index, self._columns))

    def _triangle(self, study: Regression) -> Triangle:
        return self._plain(study).triangle(self._order(self._plain(study)))

    def _vector(self, parameters: Parameters) -> Array:
        """The coefficients and then -1, so that a row of (X, y) times it is minus a residual."""
        return np.stack(np.broadcast_arrays(*(parameters[k] for k in self._columns), -1.0), -1)

    def _picking(self, *names: str) -> Array:
        return np.eye(len(self._columns) + 1)[[self._columns.index(name) for name in names]]

    # The conjugate update

    def initial(self) -> Coefficients:
        prior, order = self.baseline, [self._names.index(name) for name in self._columns]
        mean = fields.in_order("mean", prior.mean, self._names, 0.0)[order]
        kappa = fields.in_order("kappa", prior.kappa, self._names, 0.0)[order]
        return Coefficients.independent(mean, kappa, prior.shape, prior.scale)

    def update(self, hyper: Coefficients, study: Regression, weight: Values) -> Coefficients:
        return hyper.step(self._triangle(study), weight * study.size)[0]

    def log_evidence(self, hyper: Coefficients, study: Regression, weight: Values) -> Values:
        return hyper.log_evidence(self._triangle(study), weight * study.size)

    def log_likelihood(self, study: Regression, parameters: Parameters) -> Values:
        triangle, sd = self._triangle(study), parameters["sd"]
        squares = np.square(self._vector(parameters) @ triangle.unit.T) @ triangle.pivots
        return -study.size * (np.log(sd * math.sqrt(2 * math.pi)) + squares / (2 * sd * sd))

    def is_proper(self, hyper: Coefficients) -> Values:
        return (hyper.shape > 0) & (hyper.pivots > 0).all(axis=-1)

    def can_learn(self, hyper: Coefficients) -> Values:
        return (hyper.shape > 0) & (hyper.scale > 0)

    def marginal(self, hyper: Coefficients, parameter: str) -> Distribution:
        if parameter == "sd":
            return InverseRootGamma(hyper.shape, hyper.scale)
        return hyper.combination(self._picking(self.parameter(parameter)))

    def draw(self, hyper: Coefficients, rng: np.random.Generator) -> dict[str, Values]:
        sd = self.marginal(hyper, "sd").rvs(random_state=rng)
        drawn = hyper.draw_given(sd, rng)
        return {name: drawn[..., self._columns.index(name)] for name in self._names} | {"sd": sd}

    def log_joint(self, hyper: Coefficients, parameters: Parameters) -> Values:
        sd = parameters["sd"]
        given = hyper.log_density_given(sd, self._vector(parameters))
        return self.marginal(hyper, "sd").logpdf(sd) + given

    # Studies, observed and planned

    def _mean_row(self, study: Regression) -> Array:
        study = self._plain(study)
        return np.append(study.n @ study.X[:, self._order(study)] / study.size, 0.0)[None]

    def _residual_df(self, study: Regression) -> float:
        return max(study.size - int(np.count_nonzero(self._triangle(study).pivots[:-1])), 0)

    def outcomes(self, study: Regression) -> dict[str, float]:
        """The mean response, the coefficients that the study determines, and the residual SD."""
        triangle, df = self._triangle(study), self._residual_df(study)
        figures = zip(self._names, *triangle.estimate(self._picking(*self._names)), strict=True)
        known = {"mean": float(study.n @ study.y / study.size)}
        known |= {name: float(value) for name, value, variance in figures if variance < np.inf}
        return known | ({"sd": math.sqrt(triangle.pivots[-1] * study.size / df)} if df else {})

    def observed(self, study: Regression) -> float | None:
        return self.outcomes(study).get(self._names[0])

    def data(self, study: Regression) -> dict[str, Any]:
        size = {"weighted": True, "n": study.size} if study.weighted else {"n": study.size}
        if isinstance(study, UncodedRegression) and study.patients.incomplete:
            size["incomplete"] = study.patients.incomplete
        return size | (self.outcomes(study) if study.size else {})

    def counts(self, study: Regression) -> dict[str, float]:
        return {"n": study.size}

    def predictive(self, hyper: Coefficients, planned: Regression) -> dict[str, Distribution]:
        if planned.size == 0:
            raise InputError("a planned study needs at least one patient, got 0")
        triangle, mean_row = self._triangle(planned), self._mean_row(planned)
        # What the history cannot predict of the mean, such as a treatment effect, is taken at the
        # study's own estimate. The rest is then the mean among patients like the historical ones.
        unknown = hyper.flat_part(mean_row)

        def noise(row: Array) -> Values:
            return triangle.estimate(row)[1][..., 0] / planned.size

        unfitted = max(1 / planned.size - noise(mean_row), 0)  # 0 if X has an intercept
        rest, shift = mean_row - unknown, triangle.estimate(unknown)[0][..., 0]
        every = {"mean": hyper.combination(rest, noise(rest) + unfitted, shift)}
        for name in self._names:
            every[name] = hyper.combination(self._picking(name), noise(self._picking(name)))
        predictives = {name: each for name, each in every.items() if np.isfinite(each.scale).all()}
        df = int(self._residual_df(planned))
        return predictives | ({"sd": SampleSD(hyper.shape, hyper.scale, df)} if df else {})

    def planned(self, size: float | None = None, **known: Any) -> Regression:
        matrix = known.pop("X", self.design)
        if matrix is None:
            raise UnsupportedError(
                "a planned study needs its covariates: give X, or the model constant design, "
                "such as design={'treated': [0, 1], 'intercept': [1, 1]}"
            )
        zeros = np.zeros(len(read_design(matrix)[1]))
        if not len(zeros):
            raise InputError("a planned study needs at least one row of X, got none")
        size = known.pop("n", size)
        each, left = divmod(len(zeros) if size is None else fields.as_count("n", size), len(zeros))
        n = each + (np.arange(len(zeros)) < left)
        return self.study(known | {"X": matrix, "y": zeros, "n": n, "sd": zeros})

    def simulate(
        self, parameters: Parameters, planned: Regression, rng: np.random.Generator
    ) -> Regression:
        planned = self._plain(planned)
        sd, n = fields.as_positive("sd", parameters["sd"]), np.maximum(planned.n, 1)
        means = planned.X[:, self._order(planned)] @ self._vector(parameters)[:-1]
        spread = np.sqrt(rng.gamma((n - 1) / 2, 2) / np.maximum(n - 1, 1))
        return attrs.evolve(planned, y=rng.normal(means, sd / np.sqrt(n)), sd=sd * spread)

    # Reading data

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        if self.formula:
            return (self._coding.formula.layout(),)
        prefixed = tuple(column for column in header if column.startswith(_PREFIX))
        stated = tuple(name for name in self.coefficients or () if name != INTERCEPT)
        choices = [stated] * bool(self.coefficients) + [prefixed or (f"{_PREFIX}<name>",)]
        return tuple(Layout(required=("y", *names), observations=True) for names in choices)

    def study(self, data: Any) -> Regression:
        if not isinstance(data, Mapping):
            return super().study(data)
        if self.formula and "X" not in data:
            study = UncodedRegression.of(self._coding.formula, data, drop=self.missing == "drop")
            checks = self.check_observations({}, self.for_studies([study])._plain(study))
            return with_label(study, data.get("study"), checks)
        if "y" not in data:
            raise InputError("the field 'y' is missing")
        if "X" not in data:
            # A table's columns: each covariate under its own key, and an intercept.
            stated = self.coefficients or ()
            keys = [key for key in data if key in stated or str(key).startswith(_PREFIX)]
            columns = {key if key in stated else key[len(_PREFIX) :]: data[key] for key in keys}
            if INTERCEPT in stated or (keys and not stated):
                columns.setdefault(INTERCEPT, np.ones(len(fields.column(data, "y"))))
            if columns:
                data = {key: data[key] for key in data if key not in keys} | {"X": columns}
        return super().study(data)

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> Regression:
        return Regression.read(columns, intercept=INTERCEPT in (self.coefficients or ()))

    def check_observations(self, columns: Mapping[str, Any], study: Regression) -> Iterable[Check]:
        if not (study.size and (np.asarray(columns.get("n", 1)) == 1).all()):
            return ()
        if (study.n != 1).any():  # the test is of the patients who count, each taken once
            rows = study.n > 0
            study = Regression.read({"X": study.X[rows], "y": study.y[rows]}, intercept=False)
        triangle = study.triangle(tuple(range(study.X.shape[1])))
        residuals = divide(np.column_stack([study.X, study.y]), triangle.unit)[:, -1]
        return symmetry(residuals, "residuals") if triangle.pivots[-1] else ()

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_normal.regression_example import EXAMPLE

        return [EXAMPLE]


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"b{index + 1}" for index in range(count))
