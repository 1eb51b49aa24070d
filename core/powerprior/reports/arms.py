"""What both kinds of page say about each arm's model, history and prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from powerprior.basics.text import describe, number
from powerprior.discounts.independent import Each
from powerprior.errors import UndefinedError
from powerprior.evidence.effective_size import effective_sample_size
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.study import study_names
from powerprior.plots.labels import parameter_name
from powerprior.reports.sections import Block, Bullets, Facts, Text, TextTable

B = TypeVar("B", bound=JointDistribution)

_ASSUMED = (
    "Apart from their discounts, the historical studies are treated as data on the same parameters "
    "as the current study. No bias or trend over time is modelled.",
    "The studies are independent, and no patient is in two of them.",
    "The historical studies, the priors and the success rule were chosen without sight of the "
    "current outcomes. This report cannot verify that.",
)
_USED_TWICE = (
    "This discount rule then sets the prior from the current data, so those data are used twice."
)
_NOT_MEANT = (
    "It is not a share of patients, and not the probability that a study is valid.",
    "It is no proof that the studies are exchangeable. That needs a comparison of their "
    "populations, treatments, endpoints and dates.",
    "Its value is no test of conflict: under a uniform prior, perfect agreement gives a mean "
    "discount of only 0.5 to 0.67.",
    "It compares poorly across models. Compare effective sample sizes, which measure information "
    "and do not count real patients.",
)


def borrowers(arms: Mapping[str, B]) -> dict[str, B]:
    """The arms that have a history. It is refused if none has."""
    found = {name: arm for name, arm in arms.items() if arm.historical}
    if not found:
        raise UndefinedError("there is no historical study, so nothing is borrowed")
    return found


def model_facts(priors: Mapping[str, PowerPrior]) -> Facts:
    """Each arm's model, baseline and discount rule. What the arms share is said once."""
    by_arm = {}
    for name, prior in priors.items():
        model, rule = prior.model, prior.discount
        facts = {
            "Model": ", ".join(filter(None, [model.name, describe(model.constants)])),
            "Parameter (theta)": parameter_name(model),
            "Baseline prior": describe(model.baseline)
            + " (improper)" * (not prior.problem.baseline_is_proper),
            "Discount": str(rule) if prior.historical else "none: it has no history",
        }
        if isinstance(rule, Each) and prior.historical:
            entries = zip(study_names(prior.historical), rule.layout(prior.problem), strict=True)
            facts["Discount"] = "; ".join(f"{study}: {entry}" for study, entry in entries)
        by_arm[name] = facts
    pairs: dict[str, str] = {}
    for key in facts:
        values = {f"{key}, {name} arm": each[key] for name, each in by_arm.items()}
        pairs |= values if len(set(values.values())) > 1 else {key: facts[key]}
    return Facts(pairs)


def assumptions(priors: Mapping[str, PowerPrior]) -> Iterator[Block]:
    own = dict.fromkeys(line for prior in priors.values() for line in prior.model.assumptions)
    stated = list(own) or ["The model's plugin states no assumptions of its own."]
    between = ["The two arms have independent priors."] * (len(priors) == 2)
    is_chosen = any(prior.historical and not prior.discount.is_prior for prior in priors.values())
    yield Bullets([*stated, *between, *_ASSUMED, *[_USED_TWICE] * is_chosen])
    yield Text(
        "A discount is a weight on a historical study's log likelihood: 0 ignores the study, and "
        "1 pools it with the current data. It means no more than that."
    )
    yield Bullets(_NOT_MEANT)


def prior_sizes(arm: str, prior: PowerPrior) -> Iterator[Block]:
    """The prior's effective sample size by each method, or why it has none."""
    content = effective_sample_size(prior).to_dict()
    labels = {"elir": "Expected local information ratio (ELIR)", "moment": "Moments"}
    sizes = {
        label: content["reasons"].get(key) or f"{number(content[key])} {content['unit']}"
        for key, label in labels.items()
    }
    if content["elir"] is not None and content["elir_error"]:
        sizes[labels["elir"]] += f" (numerical error {content['elir_error']:.1g})"
    caption = f"The {arm} arm's prior, baseline included (parameter: {parameter_name(prior.model)})"
    yield TextTable(["Method", "Effective sample size"], list(sizes.items()), 2, caption)
    yield from (Text(note, "note") for note in content["notes"])


def data_checks(arms: Mapping[str, Fit | PowerPrior]) -> Iterator[Block]:
    """Whether the historical studies agree, and whether patients' rows bear out the model."""
    for name, arm in arms.items():
        checks: list[Any] = [arm.heterogeneity] * (len(arm.historical) > 1)
        failed = [check for check in arm.model_checks if check.found]
        for check in *checks, *failed:
            yield Text(f"{name.capitalize()} arm. {check}", "caution" if check.found else "plain")
        if arm.model_checks and not failed:
            tested = " and ".join(dict.fromkeys(check.assumption for check in arm.model_checks))
            yield Text(f"{name.capitalize()} arm. The patients' rows are in line with {tested}.")


def data_grid(arms: Mapping[str, JointDistribution]) -> Block:
    """Every study, as the model read it."""
    rows = []
    for name, arm in arms.items():
        past = zip(study_names(arm.historical), arm.historical, strict=True)
        studies = [(label, "historical", study) for label, study in past]
        studies += [(study.study or "current", "current", study) for study in arm.problem.current]
        rows += [[label, source, name, describe(arm.model.data(s))] for label, source, s in studies]
    if not rows:
        return Text("There are no data.")
    return TextTable(
        ["Study", "Source", "Arm", "Data"], rows, 4, "The data, as the model read them"
    )
