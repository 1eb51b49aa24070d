"""One arm of a design: its possible outcomes, and the fit that each would give."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis
from powerprior.basics.scales import DIFFERENCE
from powerprior.basics.text import describe
from powerprior.discounts.independent import PerStudy
from powerprior.discounts.problem import DEFAULT_TOLERANCE
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution
from powerprior.effects.success import Success
from powerprior.errors import InputError, PowerPriorError, ToleranceError, UnsupportedError, within
from powerprior.fitting.borrowing import MOMENTS, VARIANCE_RATIO, Precision
from powerprior.fitting.inputs import read_studies
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model, arm_words
from powerprior.interfaces.numerical.definition import Quantity
from powerprior.interfaces.numerical.likelihood import NumericalLikelihood
from powerprior.interfaces.prediction import drawn_simplex, predictives
from powerprior.interfaces.study import WEIGHTED, Study, study_names
from powerprior.interfaces.tabulated import DensityPosteriors

#: The error that a quick fit may have.
_QUICK_ERROR = 3e-5


class Arm:
    """A prior and a planned size. `seen` holds interim data, which are not part of that size."""

    def __init__(
        self,
        name: str,
        prior: PowerPrior,
        size: Any,
        seen: tuple[Study, ...] = (),
        claims: tuple[str | None, ...] = (),
    ) -> None:
        if not isinstance(prior, PowerPrior):
            got = "a fit" if isinstance(prior, Fit) else repr(prior)
            raise InputError(f"{name} must be a PowerPrior, got {got}")
        if size is None:
            raise InputError(f"the {name} arm needs its size, n_{name}")
        self.name, self.size, self.seen = name, size, seen
        #: None for an arm that has nothing more to observe. Its one outcome is called 0.
        self.planned = _planned(prior.model, f"n_{name}", size)
        studies = (*prior.historical, *seen) or tuple(filter(None, [self.planned]))
        self.model: Model = prior.model.for_studies(studies) if studies else prior.model
        self.prior = prior if self.model == prior.model else prior.replace(model=self.model)
        #: What the rule is about, and those of them that are functions of the parameters.
        self.claims = claims
        self.derived = [
            k for k in map(self.model.parameter, claims) if k not in self.model.parameters
        ]
        self._by_studies = functools.lru_cache(4096)(self.update)
        self.fit = functools.lru_cache(256)(self._fit)
        self.quick_fit = functools.lru_cache(256)(self._quick_fit)
        #: The exact method's latest posteriors, by their outcomes.
        self.posteriors: dict[bytes, Any] = {}

    def __reduce__(self) -> tuple[type[Arm], tuple[Any, ...]]:
        return Arm, (self.name, self.prior, self.size, self.seen, self.claims)

    def check(self, success: Success) -> None:
        """Refuse a rule, or a model, that this arm cannot be designed with."""
        if not self.model.supports("simulate"):
            raise UnsupportedError(
                f"a design needs sampling or simulate, and {self.model.name!r} provides neither"
            )
        for each in success.criteria:
            (each.scale or DIFFERENCE).check_meaning(self.model.meaning)
            (each.scale or DIFFERENCE).check(self.support(self.model.parameter(each.parameter)))

    def after(self, interim: Any) -> Arm:
        """What remains of this arm once `interim` has been seen."""
        seen = read_studies(self.model, interim, "current")
        if any(study.is_weighted for study in seen):
            raise InputError(
                f"the {self.name} arm's interim data are weighted, so they do not say how many "
                "patients remain"
            )
        sizes = [self.model.size(study) for study in seen]
        if None in sizes or isinstance(self.size, Mapping | Study):
            raise InputError(
                f"the size of the {self.name} arm's interim data, in {self.model.size_unit}, is "
                "not known, so neither is the size that remains"
            )
        done = sum(filter(None, sizes))
        if done > self.size * (1 + 1e-9):
            raise InputError(
                f"the {self.name} arm's interim data have size {done:g}, which is more than "
                f"n_{self.name}={self.size:g}"
            )
        remaining = self.size - done if done < self.size * (1 - 1e-9) else 0
        return Arm(self.name, self.prior, remaining, seen, self.claims)

    @property
    def is_exact(self) -> bool:
        """Whether one outcome with a known distribution and a fixed range is sufficient."""
        first, *others = self.model.parameters
        if others or self.is_numerical or not self.model.supports("sampling"):
            return False
        return len({*map(tuple, self._ranges(first))}) == 1

    @property
    def is_numerical(self) -> bool:
        return self.prior.problem.is_numerical

    @property
    def is_quick(self) -> bool:
        """Whether one prior, as a function of the parameters, can serve every simulated trial."""
        is_prior = self.prior.discount.is_prior or not self.prior.historical
        return bool(self.planned and is_prior and getattr(self.model, "has_one_peak", False))

    def quantity(self, name: str) -> Quantity:
        """A numerical model's parameter, or a function of them over the planned patients."""
        assert isinstance(self.model, NumericalLikelihood)
        return self.model.named(name, tuple(filter(None, [self.planned])) or self.seen)

    def support(self, parameter: str) -> tuple[float, float]:
        """The values that a parameter can take, whatever the data."""
        if self.is_numerical:
            return self.quantity(parameter).range
        low, high = self._ranges(parameter).T.tolist()
        # An end that moves with the data, as a uniform's does with its largest value, is no bound.
        lowest = low[0] if min(low) == max(low) else 0.0 if min(low) >= 0 else -np.inf
        return lowest, high[0] if min(high) == max(high) else np.inf

    def _ranges(self, parameter: str) -> Array:
        with np.errstate(all="ignore"):
            return np.array([each.marginal(parameter).support() for each in self._some_posteriors])

    def size_method(self, parameter: str | None) -> str:
        """How the fits of this arm measure what they borrowed."""
        if self.is_numerical:
            return VARIANCE_RATIO
        name, some = self.model.parameter(parameter), self._some_posteriors[0]
        with np.errstate(all="ignore"):
            predict = functools.partial(predictives, self.model, some)
            size = Precision.of(self.model, name, some[0].marginal(name), predict).size
        return VARIANCE_RATIO if size is None else MOMENTS

    @functools.cached_property
    def simplex(self) -> tuple[str, ...]:
        """The parameters that add to 1."""
        if self.model.simplex is not None:
            return self.model.simplex
        with np.errstate(all="ignore"):
            return drawn_simplex(self.model, self._some_posteriors[0])

    @functools.cached_property
    def _some_posteriors(self) -> list[Posteriors]:
        """At a few made-up outcomes, since an improper baseline need not know its own range."""
        model, planned = self.model, self.planned
        history = self.prior.problem.bound.at(np.ones((1, len(self.prior.historical))), self.seen)
        stand_ins = {name: getattr(planned, name) for name in model.outcome_fields if planned}
        made_up: list[Study] = []
        change: dict[str, Any]
        if planned and all(isinstance(value, int | float) for value in stand_ins.values()):
            for name, value in stand_ins.items():
                for change in {name: value or 1}, {name: 1e9}, {name: -1e9}:
                    with contextlib.suppress(InputError):
                        made_up.append(attrs.evolve(planned, **change))
            # Several outcomes may be valid only together.
            for value in (1e-3, 0.5) * (len(stand_ins) > 1):
                with contextlib.suppress(Exception):  # a plugin may refuse these values in any way
                    point = dict.fromkeys(model.parameters, value)
                    made_up.append(model.simulate(point, planned, np.random.default_rng(0)))
        return [history.given([study]) for study in made_up or filter(None, [planned])] or [history]

    @functools.cached_property
    def table(self) -> DensityPosteriors | None:
        """Theta's density before the planned data, if the prior's rule gives that in all tails."""
        prior, rule = self.prior, self.prior.problem.settings.quadrature
        has_one = rule.name == "contour" if rule else len(prior.historical) > 1
        if (
            has_one
            and self.is_exact
            and isinstance(prior.discount, PerStudy)
            and prior.problem.bound.kernel()
        ):
            with contextlib.suppress(PowerPriorError):
                found = (prior.update(self.seen) if self.seen else prior).weighted.posteriors
                return found if isinstance(found, DensityPosteriors) else None
        return None

    @functools.cached_property
    def axis(self) -> Axis:
        return Axis(*self.support(self.model.parameters[0]))

    @functools.cached_property
    def _typical(self) -> Distribution:
        return self.sampling(self.axis.inverse(0.0))

    @functools.cached_property
    def outcome_axis(self) -> Axis:
        return Axis(*self._typical.support())

    @property
    def discrete(self) -> bool:
        return self.planned is None or self._typical.discrete

    def sampling(self, theta: Values) -> Distribution:
        """The outcome's distribution at each true value."""
        if self.planned is None:
            return Atoms.at(0.0)
        return self.model.sampling({self.model.parameters[0]: theta}, self.planned)

    def spread(self, outcome: float) -> float:
        """The outcome's standard deviation, at the true value that it suggests."""
        theta = self.model.observed(*self.studies(outcome))
        return float(
            self.sampling(self.fit(outcome).theta.ppf(0.5) if theta is None else theta).std()
        )

    def update(self, studies: tuple[Study, ...], tolerance: float | None = None) -> Fit:
        """The fit of the finished arm."""
        try:
            return self.prior.update(self.seen + studies, tolerance=tolerance)
        except PowerPriorError as error:
            data = "; ".join(describe(self.model.data(study)) for study in studies) or "no data"
            raise type(error)(f"the {self.name} arm has no fit for {data}: {error}") from None

    def remembered(self, studies: tuple[Study, ...]) -> Fit:
        """The same. A numerical fit is dear, and outcomes that are counts often come again."""
        is_count = self.is_numerical and self.model.supports("sampling")
        return self._by_studies(studies) if is_count else self.update(studies)

    @property
    def words(self) -> str:
        """What a sentence calls it, after "the"."""
        return arm_words(self.name, self.model)

    def to_dict(self) -> dict[str, Any]:
        """The model, the size and what is borrowed."""
        model, prior = self.model, self.prior
        size = model.data(self.planned) if isinstance(self.size, Mapping | Study) else self.size
        names = study_names(prior.historical)
        return {
            "model": model.name,
            "baseline": attrs.asdict(model.baseline),
            "constants": model.constants,
            "size": size,
            "historical": dict(zip(names, map(model.data, prior.historical), strict=True)),
            "discount": str(prior.discount) if names else None,
            "heterogeneity": prior.heterogeneity.to_dict(),
            "model_checks": [check.to_dict() for check in prior.model_checks],
        }

    @property
    def size_text(self) -> str:
        """The planned size, with its unit."""
        size = self.model.size(self.planned) if self.planned else 0
        if size is None:
            return describe(self.model.data(self.planned))
        plan = self.model.data(self.planned) if self.planned and self.model.holds_both_arms else {}
        rest = describe({key: plan[key] for key in plan if key != self.model.size_field})
        return f"{size:.10g} {self.model.size_unit}" + f" ({rest})" * bool(rest)

    def __str__(self) -> str:
        model, count, planned = self.model, len(self.prior.historical), self.size_text
        history = (
            f"{count} historical {'study' if count == 1 else 'studies'}, {self.prior.discount}"
        )
        baseline = f"{model.name} with {model.baseline_text}"
        return f"{planned}; {baseline}; {history if count else 'no history'}"

    def studies(self, outcome: Values) -> tuple[Study, ...]:
        """The planned study with this outcome."""
        if self.planned is None:
            return ()
        return (attrs.evolve(self.planned, **{self.model.outcome_fields[0]: outcome}),)

    def _fit(self, outcome: float) -> Fit:
        return self.update(self.studies(outcome))

    def _quick_fit(self, outcome: float) -> Fit:
        """The fit from the quadrature's first pass if that is close enough, or its next ones."""
        prior = self.prior
        if (
            len(prior.historical) > 1
            and prior.discount.is_prior
            and not prior.problem.settings.tolerance
        ):
            fit = self.update(self.studies(outcome), DEFAULT_TOLERANCE)
            # Sampling aims no higher by default, so a second fit would be the same.
            if (
                fit.numerical_error <= _QUICK_ERROR
                or fit.weighted.quadrature == "quasi-monte-carlo"
            ):
                return fit
            with contextlib.suppress(ToleranceError):
                return self.update(self.studies(outcome), _QUICK_ERROR)
        return self.fit(outcome)


def _planned(model: Model, name: str, size: Any) -> Study | None:
    is_declared = isinstance(size, Mapping) and size.get(WEIGHTED)
    if is_declared or (isinstance(size, Study) and size.is_weighted):
        raise InputError("cannot be weighted: a design enrols whole patients", field=name)
    if isinstance(size, Study):
        return size
    if not isinstance(size, Mapping) and fields.as_non_negative(name, size) == 0:
        return None
    with within(name):
        planned: Study = model.planned(**size) if isinstance(size, Mapping) else model.planned(size)
    return planned
