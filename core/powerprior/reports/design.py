"""The findings of a design."""

from __future__ import annotations

import contextlib
import functools
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior import plots
from powerprior.basics.content import Block, Facts, Heading, Text, TextTable
from powerprior.basics.result_table import ResultTable
from powerprior.basics.text import describe, error_text, number
from powerprior.design import Design
from powerprior.design.default_scenarios import DRAWS, DefaultScenarios, Truths, at_each_level
from powerprior.effects.success import PRIOR_NOTE, shown_probability
from powerprior.errors import ImproperError, PowerPriorError, UndefinedError, UnsupportedError
from powerprior.evidence.effective_size import effective_sample_size
from powerprior.fitting.summary import IMPROPER
from powerprior.plans.design import PlannedDesign
from powerprior.reports import operating
from powerprior.reports.arms import arm_facts, borrowers, data_checks
from powerprior.reports.script import as_code
from powerprior.reports.sections import Findings, Section, attempt, picture, section

#: The most simulated trials in a scenario that the report adds by itself.
OWN_TRIALS = 400
#: The most trials times quadrature nodes in one scenario of a simulated design.
_MOST_WORK = 5 * 10**7


@attrs.define(slots=False)
class DesignFindings:
    """Sets out a plan's answers, and adds what a reader needs where the plan is silent."""

    planned: PlannedDesign
    _tables: list[ResultTable] = attrs.field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        self.design, self.asked = self.planned.design, self.planned.keys
        # True values that are not valid are refused before any work.
        given = self.design.scenarios(**self.planned.truths) if self.planned.has_truths else []
        self.scenarios = DefaultScenarios(self.design, [known.values for known in given])
        self.priors = {arm.name: arm.prior for arm in self.design.arms}

    def findings(self) -> Findings:
        asked = self.asked
        optional = {
            "Sample size": asked.sample_size and functools.partial(self._search, "sample_size"),
            "Calibration": asked.calibration and self._calibration,
            "Interim data": asked.interim and self._interim,
            "Decision boundary": asked.boundary and self._boundary,
        }
        checks = list(data_checks(self.priors))
        sections = [
            *([Section("Checks of the history", checks)] if checks else []),
            section("Prior probability of the claim", self._prior_probability),
            section("Operating characteristics", self._characteristics),
            section("Assurance", self._assurance),
            section("Effective sample size of the prior", self._prior_sizes),
            *(section(title, make) for title, make in optional.items() if make),
        ]
        return Findings(
            kind="design",
            headline=list(self._headline()),
            sections=sections,
            numerical_errors=list(self._errors()),
        )

    @functools.cached_property
    def _own(self) -> Design:
        """The design for scenarios that the plan did not ask for."""
        if self.design.method != "simulation":
            return self.design
        return self.design.replace(simulations=min(self.design.simulations, OWN_TRIALS))

    def _affordable(self, design: Design) -> Design:
        """The design, unless simulating it would take hours."""
        if design.method == "simulation" and design.simulations * self._nodes > _MOST_WORK:
            raise UnsupportedError(
                f"each of {design.simulations:,} simulated trials would need a fit at about "
                f"{self._nodes:,} quadrature nodes, which takes too long. Use fewer simulations "
                "or a shared discount, or run powerprior design with several workers"
            )
        return design

    @functools.cached_property
    def _nodes(self) -> int:
        """The size of the fits in one typical trial, or 0 if nothing says what is typical."""
        nodes, rng = 0, np.random.default_rng(0)
        with contextlib.suppress(PowerPriorError):
            for arm in self.design.arms:
                if arm.planned and arm.prior.historical:
                    study = arm.model.simulate(self.scenarios.typical(), arm.planned, rng)
                    nodes += arm.update((study,)).weighted.nodes
        return nodes

    def _headline(self) -> Iterator[Block]:
        design = self.design
        yield Text(f"The trial succeeds if its posterior gives {design.success}.", "verdict")
        labels = {"power": "probability of success", "type_one_error": "type I error"}
        found = {label: [p for p, _ in self._planned(name)] for name, label in labels.items()}
        ranges = [f"the {label} is {_span(values)}" for label, values in found.items() if values]
        if ranges:
            yield Text(f"As planned, in the scenarios tabulated below, {' and '.join(ranges)}.")
        sizes = {f"Size, {arm.words}": arm.size_text for arm in design.arms}
        yield Facts({**sizes, **arm_facts(self.priors).pairs})

    def _prior_probability(self) -> Iterator[Block]:
        rule = self.design.success
        try:
            pairs = zip(rule.criteria, rule.evaluate(**self.priors).probabilities, strict=True)
        except ImproperError:
            raise ImproperError(IMPROPER) from None
        rows = [[each.claim, shown_probability(chance, each.probability)] for each, chance in pairs]
        yield TextTable(["Claim", "Prior probability of the claim"], rows)
        yield Text(PRIOR_NOTE, "note")

    def _characteristics(self) -> Iterator[Block]:
        yield operating.legend(self.design)
        if self.planned.has_truths:
            yield Text("These are the scenarios that were asked for.")
            yield from attempt(
                "The plan's scenarios",
                self._table,
                self.design,
                lambda: self.planned.characteristics,
            )
        if not self.scenarios.is_range:
            yield from attempt("Operating characteristics over plausible values", self._plausible)
        if self.design.method != "simulation":
            yield from attempt("The drift plot", self._drift)
        yield from operating.inflation(self.design, self._planned("type_one_error"))

    def _planned(self, column: str) -> list[tuple[float, float]]:
        """A figure and any standard error in every scenario so far, with borrowing as planned."""
        rows = [row for table in self._tables for row in table if row["borrowing"] == "planned"]
        pairs = [(row[column], row.get(f"{column}_se")) for row in rows]
        return [(float(value), float(error or 0)) for value, error in pairs if value is not None]

    def _table(self, design: Design, make: Callable[[], Any]) -> Iterator[Block]:
        self._affordable(design)
        self._tables.append(make())
        yield from operating.characteristics(self._tables[-1])

    def _plausible(self) -> Iterator[Block]:
        scenarios = self.scenarios
        values, effect = scenarios.plausible(), scenarios.effect
        yield Text(
            f"The plan gives no range of true values for the {scenarios.arm.words}, so the "
            f"report chose these around the history{_at_effect(effect)}. Judge whether they "
            "cover all that is plausible."
        )
        truths = scenarios.at(values, effect)
        yield from self._table(self._own, lambda: self._own.characteristics(**truths))

    def _drift(self) -> Iterator[Block]:
        scenarios = self.scenarios
        values = scenarios.given[0][scenarios.name] if scenarios.is_range else scenarios.plausible()
        own = {scenarios.arm.name: np.linspace(values.min(), values.max(), 41)}
        caption = "The probability of success as the truth drifts from the history."
        yield from picture(caption, plots.drift, self.design, **own, effect=scenarios.effect)

    def _assurance(self) -> Iterator[Block]:
        yield Text("Assurance is power averaged over a design prior for the true values.")
        design, given, scenarios = self.design, self.asked.assurance, self.scenarios
        if given:
            truths = self.planned.design_priors
            stated = {name: given.truths[name] for name in self.priors}
            yield Facts({f"Design prior, {k} arm": _described(v) for k, v in stated.items()})
        elif not scenarios.arm.prior.historical:
            raise UndefinedError("no design prior was given, and there is no history to give one")
        else:
            design, effect, likely = self._own, scenarios.effect, scenarios.likely()
            truths = scenarios.at(likely, effect)
            yield Text(
                f"No design prior was given. The report took {DRAWS} equally likely values for the "
                f"{scenarios.arm.name} arm from its history at full weight{_at_effect(effect)}."
            )
            if lost := DRAWS - len(truths[scenarios.arm.name][scenarios.name]):
                yield Text(f"It leaves out {lost} that would put the treatment arm out of range.")
        levels = at_each_level(self._affordable(design))
        yield from attempt("Assurance", _assurances, levels, truths)

    def _prior_sizes(self) -> Iterator[Block]:
        for name, prior in borrowers(self.priors).items():
            yield Heading(f"{name.capitalize()} arm")
            yield from effective_sample_size(prior).blocks()
        yield Text(
            "The mean and maximum over the trial's outcomes are among the operating "
            "characteristics.",
            "note",
        )

    def _search(self, name: str) -> Iterator[Block]:
        """The answer holds only at the true values that were asked about, so they come first."""
        self._affordable(self.design)
        stated = getattr(self.asked, name).truths.items()
        yield Facts({f"True values, {k} arm": _described(v) for k, v in stated if v is not None})
        yield from getattr(self.planned, name).blocks()

    def _calibration(self) -> Iterator[Block]:
        yield from self._search("calibration")
        yield Text("The other sections are of the design as given, without this change.", "note")

    def _interim(self) -> Iterator[Block]:
        seen = self.planned.interim
        rows = [
            [arm.name, describe(arm.model.data(study))]
            for arm in self.design.arms
            for study in seen[arm.name]
        ]
        yield TextTable(["Arm", "Data so far"], rows, 2)
        self._affordable(self.design)
        chance = self.planned.predictive_success
        yield Text(
            f"Given the interim data, the finished trial succeeds with probability {chance}."
        )

    def _boundary(self) -> Iterator[Block]:
        own = self.scenarios
        truths = self.planned.truths if own.given else own.at(own.plausible(), own.effect)
        yield from self.design.boundary(**truths).blocks()

    def _errors(self) -> Iterator[Block]:
        design = self.design
        if design.method == "simulation":
            yield Text(
                f"Trials are simulated from seed {design.seed}. A figure's standard error stands "
                "in brackets beside it."
            )
            return
        yield Text(f"Probabilities of success come from {design.method}, not from simulation.")
        errors = [float(e or 0) for table in self._tables for e in table["numerical_error"]]
        if errors:
            yield Text(f"The largest error in a tabulated power is {error_text(max(errors))}.")


def _assurances(levels: Mapping[str, Design], truths: Truths) -> Iterator[Block]:
    found = {kind: design.assurance(**truths) for kind, design in levels.items()}
    rows = [
        [kind, each.method, number(each.value), f"{each.error:.1g}"] for kind, each in found.items()
    ]
    yield TextTable(["Borrowing", "Method", "Assurance", "Error"], rows, 2)


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))


def _described(truth: Any) -> str:
    """True values, or a design prior, as they were given."""
    if isinstance(truth, str):
        return "the arm's own prior"
    if isinstance(truth, Mapping) and "baseline" in truth:
        return f"the model's prior with {describe(truth['baseline'])}"
    try:
        return textwrap.shorten(as_code(truth), 400, placeholder=" ...")
    except UnsupportedError:
        return f"a {type(truth).__name__} given from Python"


def _at_effect(effect: float | None) -> str:
    return "" if effect is None else f", with a true effect of {effect:.6g}"
