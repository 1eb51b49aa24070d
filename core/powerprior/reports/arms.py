"""What both kinds of page say about each arm's model, history and prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from powerprior.basics.content import Block, Bullets, Facts, Text, about
from powerprior.discounts.independent import Each
from powerprior.errors import UndefinedError
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.fitting.summary import cautions, model_facts
from powerprior.interfaces.likelihood import arm_words
from powerprior.interfaces.study import study_names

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


def arm_facts(priors: Mapping[str, PowerPrior]) -> Facts:
    """Each arm's model, baseline and discount rule. What the arms share is said once."""
    by_arm = {}
    for name, prior in priors.items():
        rule = prior.discount
        facts = model_facts(prior.problem, str(rule))
        facts.setdefault("Discount", "none: it has no history")
        facts["Parameter (theta)"] = prior.model.parameter_name()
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


def data_checks(arms: Mapping[str, Fit | PowerPrior]) -> Iterator[Block]:
    """Whether the historical studies agree, and whether patients' rows bear out the model."""
    for name, arm in arms.items():
        found = cautions(arm.heterogeneity, arm.model_checks)
        if len(arm.historical) > 1 and not arm.heterogeneity.found:
            found.insert(0, Text(str(arm.heterogeneity)))
        if arm.model_checks and not any(check.found for check in arm.model_checks):
            tested = " and ".join(dict.fromkeys(check.assumption for check in arm.model_checks))
            found.append(Text(f"The patients' rows are in line with {tested}."))
        yield from about(arm_words(name, arm.model).capitalize(), found)
