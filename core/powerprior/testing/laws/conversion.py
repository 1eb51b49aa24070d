"""Laws of a conversion. They run it on the example data of its source model."""

from __future__ import annotations

import functools
import pickle
from typing import Any

import attrs
import numpy as np

from powerprior import registry
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.interfaces import conjugate
from powerprior.interfaces.conjugate import Conjugate
from powerprior.interfaces.conversion import Conversion
from powerprior.interfaces.study import Study
from powerprior.testing.case import Case, stacked
from powerprior.testing.distribution_checks import check_distribution
from powerprior.testing.law import EXACT, Skip, agree, given, law, require

#: A weight beside which a default baseline is nothing.
_HEAVY = 1e4
#: How far a fair conversion may move an estimate, in standard errors, and its standard error.
_SHIFT, _STRETCH = 0.25, 0.15


@attrs.frozen(eq=False, slots=False)
class ConversionCase:
    """A conversion or its class, with its two models."""

    subject: Any

    @functools.cached_property
    def conversion(self) -> Conversion:
        made: Conversion = self.subject if isinstance(self.subject, Conversion) else self.subject()
        return made

    @functools.cached_property
    def source(self) -> Case:
        cls = registry.registry().find("model", self.conversion.source)
        for example in cls.examples():
            return Case(cls, example)
        raise Skip(f"the model {cls.name!r} has no example")

    @functools.cached_property
    def target(self) -> Conjugate:
        cls = registry.registry().find("model", self.conversion.target)
        return Case(cls, next(iter(cls.examples()), "the target has no example")).build()

    @functools.cached_property
    def pairs(self) -> list[tuple[Study, Study]]:
        """Each study of the example that is not refused, and what it becomes."""
        pairs = []
        for study in [
            *self.source.studies,
            *map(self.source.model.study, self.source.example.extreme),
        ]:
            with given(str(study)):
                try:
                    fields = self.conversion.convert(study)
                except InputError:
                    continue
                pairs.append((study, self.target.study(fields)))
        require(bool(pairs), "it refuses every study of the source's example")
        return pairs

    def hyper(self, study: Study, weight: float) -> conjugate.Hyper:
        return self.target.update(self.target.initial(), study, weight)

    def original(self, hyper: conjugate.Hyper) -> Distribution:
        return self.conversion.original(self.target.marginal(hyper, self.target.parameters[0]))


@law("a field is misnamed or out of range, as at a count of 0; raise InputError if there is none")
def converted_studies_are_valid(case: ConversionCase) -> None:
    """Each study, extreme ones too, is refused or becomes a valid study of the target."""
    for study, converted in case.pairs:
        with given(str(study)):
            again = case.target.study(case.conversion.convert(study))
            require(again == converted, "the same study gave two answers")
            doubt = case.conversion.doubt(study)
            require(isinstance(doubt, str | None), f"doubt gives {doubt!r}, which is no text")


@law("log_slope is not that of inverse, the map holds a lambda, or it cannot take a batch")
def original_is_a_distribution(case: ConversionCase) -> None:
    """The map back gives a coherent distribution, for one posterior or a batch, and it pickles."""
    study, converted = case.pairs[0]
    with given(f"{study}, which became {converted}"):
        each = [case.hyper(converted, weight) for weight in (1.0, 3.0)]
        singles = [pickle.loads(pickle.dumps(case.original(hyper))) for hyper in each]
        check_distribution(singles[0])
        medians = [single.median() for single in singles]
        agree("the medians of a batch", case.original(stacked(each)).median(), medians)


@law("original is not the inverse of convert, or a variance stands for a standard error")
def conversion_keeps_the_estimate_and_its_precision(case: ConversionCase) -> None:
    """A study says the same of the source's parameter after a conversion that is fair to it."""
    source, compared = case.source.default_model, False
    for study, converted in case.pairs:
        hyper = source.update(source.initial(), study, _HEAVY)
        if case.conversion.doubt(study) or not source.is_proper(hyper):
            continue
        with given(f"{study}, which became {converted}"):
            own = source.marginal(hyper, source.parameters[0])
            if np.abs(own.mean() - np.array(own.support())).min() < 10 * own.std():
                continue  # at an end of the range the baselines decide, at any weight
            other = case.original(case.hyper(converted, _HEAVY))
            error = own.std() * np.sqrt(_HEAVY)
            agree(
                "the estimate", other.mean(), own.mean(), _SHIFT * error + EXACT * abs(own.mean())
            )
            agree("the ratio of standard errors", other.std() / own.std(), 1, _STRETCH)
            compared = True
    if not compared:
        raise Skip("the conversion doubts every study of the source's example")
