"""A fit's summary, as data and as text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from powerprior.basics.content import Block, Detail, Facts, Printable, Text, TextTable
from powerprior.basics.text import describe, error_text, number
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.problem import Problem
from powerprior.distributions.base import Figures
from powerprior.distributions.smoothed import Smoothed
from powerprior.errors import ImproperError, UndefinedError, UnsupportedError
from powerprior.fitting.borrowing import Borrowing, borrowing
from powerprior.fitting.conflict import Conflict, ModelCheck, check_conflict
from powerprior.fitting.heterogeneity import Heterogeneity
from powerprior.fitting.joint import JointDistribution
from powerprior.interfaces.study import study_names

IMPROPER = "needs a proper baseline"
EXTERNAL = (
    "An arm has no current patients, so it rests on its history alone. Nothing can check that "
    "history against the trial or inform its discount, and any bias in it passes into the result."
)
_ROUGH = (
    "The integration stopped at a numerical error of {}, so digits below that are not to be "
    "trusted. A shared or fixed discount is integrated more closely."
)
_RATIO_KEYS = "median", "lower", "upper", "probability_below_one"
HEADINGS = ["Mean", "SD", "2.5%", "Median", "97.5%"]
#: A discount has barely moved if its mean moved less than this many prior SDs, and its SD by less
#: than this share. Perfect agreement under a uniform prior moves the mean by 0.1 to 0.6.
_BARELY = 0.3


@attrs.frozen(repr=False)
class Summary(Printable):
    """What a reader needs of a fit. None stands for a figure that needs a proper baseline.

    Attributes:
        problem: The model and the studies.
        rule: The discount rule, as text.
        parameters: Each parameter's posterior mean, SD, median and 95% interval.
        no_borrowing: The same figures for the first parameter at a discount of 0.
        full_borrowing: Those at a discount of 1.
        discounts: The figures of each study's discount.
        discount_priors: Those of their priors. Empty for a rule that has no prior.
        borrowing: The effective sample size. None without a history.
        log_evidence: The log probability of the current data.
        conflict: The check of the history against the current data, or why there is none.
        heterogeneity: The check of the historical studies against each other.
        model_checks: The checks of the model's assumptions.
        numerical_error: An estimate of the largest error in these figures.
        quadrature: The quadrature rule's name, if one ran.
        ratios: For each term that has a ratio: its median, its 95% interval and P(ratio < 1).
        other_errors: The numerical error of each further parameter of a numerical model, in SDs.
    """

    problem: Problem
    rule: str
    parameters: dict[str, Figures]
    no_borrowing: Figures | None
    full_borrowing: Figures | None
    discounts: tuple[Figures, ...]
    discount_priors: tuple[Figures, ...]
    borrowing: Borrowing | None
    log_evidence: float | None
    conflict: Conflict | str
    heterogeneity: Heterogeneity
    model_checks: tuple[ModelCheck, ...]
    numerical_error: float
    quadrature: str | None
    ratios: dict[str, tuple[float, ...]] = attrs.Factory(dict)
    other_errors: dict[str, float] = attrs.Factory(dict)

    @property
    def notes(self) -> list[str]:
        """What the figures mean, in plain words."""
        return [block.text for block in self._findings() if isinstance(block, Text)]

    def _findings(self) -> Iterator[Block]:
        if self.problem.historical:
            conflict = self.conflict
            said = [Text(conflict)] if isinstance(conflict, str) else conflict.blocks()
            yield from itertools.takewhile(lambda block: not isinstance(block, Detail), said)
        if self.numerical_error > self.problem.allowed:
            yield Text(_ROUGH.format(error_text(self.numerical_error)), "caution")
        yield from external([self.problem])
        yield from cautions(self.heterogeneity, self.model_checks)
        yield from map(Text, [*self.problem.remarks, *self.discount_notes])

    @property
    def discount_notes(self) -> list[str]:
        """What the discounts' figures mean."""
        pairs = zip(self._names, self.discount_priors, self.discounts, strict=False)
        still = [name for name, before, after in pairs if _barely_moved(before, after)]
        which = "" if len(still) == len(self.discounts) else f" of {', '.join(still)}"
        note = f"The data barely moved the discount{which}, so its prior decides the borrowing."
        return [note] if still else []

    @property
    def _names(self) -> tuple[str, ...]:
        return study_names(self.problem.historical)

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain dictionaries, lists and numbers."""

        def plain(figures: Figures | None) -> dict[str, float] | None:
            return None if figures is None else figures._asdict()

        model = self.problem.model
        priors = self.discount_priors or [None] * len(self.discounts)
        conflict = self.conflict
        return {
            "model": model.name,
            "baseline": attrs.asdict(model.baseline),
            "baseline_text": model.baseline_text,
            "baseline_is_proper": self.problem.baseline_is_proper,
            "constants": model.constants,
            "discount_rule": self.rule,
            "studies": _studies(self.problem),
            "theta": plain(next(iter(self.parameters.values()))),
            "parameters": {name: plain(figures) for name, figures in self.parameters.items()},
            "ratios": {k: dict(zip(_RATIO_KEYS, v, strict=True)) for k, v in self.ratios.items()},
            "no_borrowing": plain(self.no_borrowing),
            "full_borrowing": plain(self.full_borrowing),
            "discounts": [
                {"study": name, **after._asdict(), "prior": plain(before)}
                for name, before, after in zip(self._names, priors, self.discounts, strict=True)
            ],
            "log_evidence": self.log_evidence,
            "effective_sample_size": self.borrowing and self.borrowing.to_dict(),
            "conflict": None if isinstance(conflict, str) else conflict.to_dict(),
            "heterogeneity": self.heterogeneity.to_dict(),
            "model_checks": [check.to_dict() for check in self.model_checks],
            "notes": self.notes,
            "numerical_error": self.numerical_error,
            "other_errors": self.other_errors,
            "quadrature": self.quadrature,
        }

    def blocks(self) -> Iterator[Block]:
        first, *others = self.parameters
        rows = [figure_row(self.problem.model.parameter_name(), self.parameters[first])]
        if self.problem.historical:
            rows.append(figure_row("  no borrowing", self.no_borrowing))
            rows.append(figure_row("  full borrowing", self.full_borrowing))
        rows += [figure_row(name, self.parameters[name]) for name in others]
        priors = self.discount_priors or [None] * len(self.discounts)
        for name, before, after in zip(self._names, priors, self.discounts, strict=True):
            label = "discount" if len(self.discounts) == 1 else f"discount, {name}"
            if after.sd == 0 and (before is None or before.sd == 0):
                rows.append([label, number(after.mean), "", "", "", ""])
                continue
            rows.append(figure_row(label, after))
            if before is not None:
                rows.append(figure_row("  its prior", before))
        evidence = IMPROPER if self.log_evidence is None else f"{self.log_evidence:.6f}"
        method = f" ({self.quadrature} quadrature)" if self.quadrature else ""
        exact = not (self.numerical_error or self.quadrature)
        sizes = (
            [b for b in self.borrowing.blocks() if isinstance(b, Facts)] if self.borrowing else []
        )
        error = "0 (closed form)" if exact else error_text(self.numerical_error) + method
        yield from setting(self.problem, self.rule)
        yield TextTable(["Posterior", *HEADINGS], rows)
        yield from ratio_table(self.problem.model, self.ratios)
        closing = {"Log evidence": evidence, "Numerical error": error}
        if self.other_errors:
            closing["  other parameters"] = f"up to {error_text(max(self.other_errors.values()))}"
        yield Facts({**sizes[0].pairs, **closing} if sizes else closing)
        yield from self._findings()


def summarize(fit: JointDistribution, prior: JointDistribution, rule: DiscountRule) -> Summary:
    problem, model = fit.problem, fit.model

    parameters = {name: marginal.figures for name, marginal in fit.parameters.items()}
    first, others = model.parameters[0], list(fit.parameters.items())[1:]
    limits = (problem.marginal_at(discount, first) for discount in (0.0, 1.0))
    none, full = (None if limit is None else limit.figures for limit in limits)
    conflict: Conflict | str
    try:
        conflict = check_conflict(problem)
    except (UndefinedError, UnsupportedError) as error:
        reason = f"it {IMPROPER}" if isinstance(error, ImproperError) else error
        conflict = f"The history was not checked against the current data: {reason}."
    priors = prior.discounts if rule.is_prior else ()
    evidence = fit.weighted.log_evidence
    return Summary(
        problem=problem,
        rule=str(rule),
        parameters=parameters,
        no_borrowing=none,
        full_borrowing=full,
        borrowing=borrowing(fit) if problem.historical else None,
        discounts=tuple(discount.figures for discount in fit.discounts),
        discount_priors=tuple(discount.figures for discount in priors),
        log_evidence=evidence if evidence is None or problem.has_current else 0.0,
        conflict=conflict,
        heterogeneity=fit.heterogeneity,
        model_checks=fit.model_checks,
        numerical_error=fit.numerical_error,
        quadrature=fit.weighted.quadrature,
        ratios=ratios_of(fit),
        other_errors={k: v.numerical_error for k, v in others if isinstance(v, Smoothed)},
    )


def ratios_of(fit: JointDistribution) -> dict[str, tuple[float, ...]]:
    """Each ratio's median and 95% interval, and the probability that it is below 1."""
    terms = {name: fit.parameters[name] for name in fit.model.terms}
    terms = terms if getattr(fit.model, "ratio", None) else {}
    with np.errstate(over="ignore"):
        ends = {name: np.exp(each.figures[2:])[[1, 0, 2]].tolist() for name, each in terms.items()}
    return {name: (*ends[name], each.cdf(0)) for name, each in terms.items()}


def ratio_table(model: Any, ratios: dict[str, tuple[float, ...]]) -> list[Block]:
    def chance(p: float) -> str:
        return "< 0.001" if p < 1e-3 else "> 0.999" if p > 1 - 1e-3 else f"{p:.3f}"

    rows = [
        [name, *(number(x, (ends[2] - ends[1]) / 4) for x in ends), chance(below)]
        for name, (*ends, below) in ratios.items()
    ]
    headings = "Median", "2.5%", "97.5%", "P(below 1)"
    return [TextTable([model.ratio.capitalize(), *headings], rows)] if rows else []


def external(problems: Iterable[Problem]) -> list[Text]:
    """The caution for an arm that has only a history, as a single-arm trial's controls do."""
    return [Text(EXTERNAL, "caution")] * any(p.historical and not p.current for p in problems)


def cautions(heterogeneity: Heterogeneity, checks: Iterable[ModelCheck]) -> list[Block]:
    """The ways in which the data contradict what a power prior with this model assumes."""
    failed: list[Printable] = [check for check in checks if check.found]
    return [Text(str(each), "caution") for each in [heterogeneity] * heterogeneity.found + failed]


def figure_row(label: str, figures: Figures | None) -> list[str]:
    """A table's row for one distribution."""
    if figures is None:
        return [label, IMPROPER]
    mean, sd, *quantiles = figures
    return [label, number(mean, sd), number(sd), *(number(value, sd) for value in quantiles)]


@attrs.frozen(repr=False)
class CrossCheck(Printable):
    """Two fits of one problem by different quadrature rules.

    Attributes:
        fit: The fit that was checked.
        other: The fit by the other rule.
        difference: The largest difference in the summary, on the scale of `numerical_error`.
    """

    fit: JointDistribution
    other: JointDistribution
    difference: float

    @classmethod
    def between(cls, fit: JointDistribution, other: JointDistribution) -> CrossCheck:
        gaps = [abs((fit.weighted.log_evidence or 0) - (other.weighted.log_evidence or 0))]
        gaps[0] -= 16 * math.ulp(fit.weighted.log_evidence or 0)
        for first, second in zip(fit.discounts, other.discounts, strict=True):
            gaps.append(first.figures.distance(second.figures))
        for name in fit.model.parameters[: 1 if fit.problem.is_numerical else None]:
            first, second = fit.parameters[name], other.parameters[name]
            gaps.append(first.figures.distance(second.figures) / first.figures.spread)
        return cls(fit, other, max(0.0, *gaps))

    @property
    def agrees(self) -> bool:
        """Whether the difference is within the two fits' stated errors."""
        return self.difference <= self.fit.numerical_error + self.other.numerical_error

    def __str__(self) -> str:
        if self.other is self.fit:
            return "The fit used no quadrature, so there is none to check."
        first, second = (
            (points if fit.problem.is_numerical else str(fit.weighted.quadrature))
            + f" (error {fit.numerical_error:.0e})"
            for fit, points in ((self.fit, "the fit's points"), (self.other, "new points"))
        )
        verdict = "within" if self.agrees else "MORE THAN"
        return f"{first} and {second} differ by {self.difference:.0e}, {verdict} their errors."


def _barely_moved(before: Figures, after: Figures) -> bool:
    moved = max(abs(after.mean - before.mean), abs(after.sd - before.sd))
    return moved < _BARELY * before.sd


def _studies(problem: Problem) -> list[dict[str, Any]]:
    model, rows = problem.model, []
    names = [*study_names(problem.historical), *(s.study or "current" for s in problem.current)]
    for place, study in enumerate(problem.historical + problem.current):
        size = model.size(study)
        rows.append(
            {
                "study": names[place],
                "source": "historical" if place < len(problem.historical) else "current",
                "size": size,
                "observed": None if size == 0 else model.observed(study),
                "data": model.data(study),
            }
        )
    return rows


def setting(problem: Problem, rule: str) -> list[Block]:
    """The model and the studies."""
    studies = [study_table(problem)] if problem.historical or problem.current else []
    return [Facts(model_facts(problem, rule)), *studies]


def model_facts(problem: Problem, rule: str) -> dict[str, str]:
    model, proper = problem.model, "" if problem.baseline_is_proper else " (improper)"
    return {
        "Model": ", ".join(filter(None, [model.name, describe(model.constants)])),
        "Baseline prior": model.baseline_text + proper,
    } | ({"Discount": rule} if problem.historical else {})


def study_table(problem: Problem, caption: str = "") -> TextTable:
    rows = [
        [
            *(study["study"], study["source"], describe(study["data"])),
            "" if (size := study["size"]) is None else f"{size:.10g}",
            "" if (seen := study["observed"]) is None else number(seen, abs(seen) * 1e-3),
        ]
        for study in _studies(problem)
    ]
    return TextTable(["Study", "Source", "Data", "Size", "Observed"], rows, 3, caption)
