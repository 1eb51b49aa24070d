"""The matrix's models and rules. The studies are small and mild, so brute force is accurate."""

import functools
import re
import runpy
from collections.abc import Callable
from pathlib import Path

import attrs
import pytest
from scipy import stats

import powerprior as pp
from matrix import families
from matrix.priors import AllOrNone, Best, Common, Cut, Independent, Rising, beta
from powerprior.errors import UnknownNameError

COUNTS = 1, 2, 3, 5
LABELS = "ABCDE"
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def negative_binomial():
    """The manual's plugin. It is not registered, so other tests do not meet it."""
    package = EXAMPLES / "powerprior-negative-binomial" / "powerprior_negative_binomial"
    return runpy.run_path(str(package / "__init__.py"))["NegativeBinomial"]()


@attrs.frozen(slots=False)
class Model:
    #: A registered name, or a function that gives the model.
    source: str | Callable
    formulas: type
    #: Five historical studies, the current one, and a treatment arm.
    studies: list
    #: A value of each parameter, for nulls and designs.
    values: list
    #: An outcome at which to check a prediction, and the new study's fields.
    prediction: tuple
    #: Empty for a default baseline that is improper.
    baseline: dict = attrs.Factory(dict)
    constants: dict = attrs.Factory(dict)
    #: A design's size, or None where designs are refused.
    size: float | None = 6

    @functools.cached_property
    def built(self):
        source = self.source if isinstance(self.source, str) else self.source()
        return pp.model(source, baseline=self.baseline, **self.constants)

    @functools.cached_property
    def family(self):
        return self.formulas(self.baseline, **self.constants)


def table(fields, *rows):
    return [dict(zip(fields.split(), row, strict=True)) for row in rows]


EVENTS = table("events n", (3, 11), (7, 12), (2, 9), (6, 10), (4, 13), (6, 14), (9, 15))
CATEGORIES = [
    {"counts": counts}
    for counts in ([3, 5, 3], [7, 2, 3], [2, 3, 4], [6, 3, 1], [4, 6, 3], [6, 5, 3], [9, 4, 2])
]
TIMES = table(
    "events exposure n",
    *[(4, 3.1, 7), (8, 2.6, 9), (3, 2.2, 6), (7, 2.9, 8), (5, 3.4, 9), (7, 3.3, 10), (10, 3.6, 12)],
)
RATES = [{"events": study["events"], "exposure": study["exposure"]} for study in TIMES]
ESTIMATES = table(
    "estimate se",
    *[(0.1, 0.3), (0.8, 0.35), (-0.1, 0.4), (0.7, 0.32), (0.25, 0.28), (0.45, 0.27), (0.7, 0.3)],
)
SAMPLES = table(
    "mean sd n",
    *[(0.3, 0.3, 6), (0.6, 0.25, 7), (0.2, 0.35, 5), (0.55, 0.2, 6), (0.35, 0.3, 8)],
    *[(0.45, 0.28, 12), (0.6, 0.3, 14)],
)
GROUPS = [
    {"X": [[0, 1], [1, 1]], "y": [base, base + each["mean"]], "sd": [each["sd"], 0.27], "n": n}
    for each, base, n in zip(
        SAMPLES,
        [0.1, 0.0, 0.2, 0.05, 0.15, 0.1, 0.0],
        [[3, 3], [4, 3], [2, 3], [3, 4], [4, 4], [6, 6], [7, 7]],
        strict=True,
    )
]

POISSON = Model("poisson", families.Poisson, RATES, [1.9], (4, {"exposure": 2.5}), size=1.0)
EXPONENTIAL = Model(
    "exponential",
    families.Exponential,
    TIMES,
    [1.9],
    (4, {"exposure": 2.5}),
    {"shape": 6, "rate": 3.5},
    size=None,
)
NORMAL = Model(
    "normal", families.KnownVariance, ESTIMATES, [0.4], (0.6, {"se": 0.3}), constants={"sigma": 0.9}
)
UNKNOWN = Model(
    "normal-unknown-variance", families.UnknownVariance, SAMPLES, [0.4, 0.3], (0.5, {"n": 5})
)

MODELS = {
    "beta-binomial": Model(
        "beta-binomial", families.Shares, EVENTS, [0.4], (3, {"n": 8}), {"alpha": 4, "beta": 6}
    ),
    "multinomial": Model(
        "multinomial",
        families.Shares,
        CATEGORIES,
        [0.4, 0.35, 0.25],
        (3, {"n": 8}),
        {"alpha": [4, 3.5, 3]},
        {"categories": ["better", "same", "worse"]},
    ),
    "poisson": attrs.evolve(POISSON, baseline={"shape": 6, "rate": 3.5}),
    "poisson-improper": POISSON,
    "exponential": EXPONENTIAL,
    "exponential-follow-up": attrs.evolve(EXPONENTIAL, constants={"follow_up": 0.6}, size=6),
    "exponential-event-driven": attrs.evolve(
        EXPONENTIAL, constants={"event_driven": True}, prediction=(2.0, {"events": 4}), size=12
    ),
    "normal": attrs.evolve(NORMAL, baseline={"mean": 0.2, "sd": 0.35}),
    "normal-improper": NORMAL,
    "normal-unknown-variance": attrs.evolve(
        UNKNOWN, baseline={"mean": 0.3, "kappa": 5, "shape": 4, "scale": 0.35}
    ),
    "normal-unknown-variance-improper": UNKNOWN,
    "linear": Model(
        "linear",
        families.Regression,
        GROUPS,
        [0.4, 0.1, 0.3],
        (0.5, {"X": [[0, 1], [1, 1]], "n": 4}),
        {"mean": [0.3, 0.1], "kappa": [3, 5], "shape": 4, "scale": 0.35},
        {"coefficients": ["treated", "intercept"], "design": [[0, 1], [1, 1]]},
    ),
    "negative-binomial": Model(
        negative_binomial,
        families.NegativeBinomial,
        EVENTS,
        [0.4],
        (2, {"n": 6}),
        {"alpha": 5, "beta": 22},
        {"dispersion": 2},
        size=3,
    ),
}


@attrs.frozen
class Rule:
    #: The argument `discount`, or a function that gives it for a number of studies. Either way one
    #: object serves many cells, so anything that it remembers can show.
    discount: object
    #: The same in the terms of `priors`, for a number of studies.
    prior: Callable
    #: Further arguments of the fit.
    options: dict = attrs.Factory(dict)
    counts: tuple = COUNTS

    def built(self, count):
        return self.discount(count) if callable(self.discount) else self.discount


def each(cut, normalized=True):
    return lambda count: Independent([cut] * count, normalized)


def ordered(concentration, upper=1.0):
    """`concentration` is a number, or a list to take the first steps from."""

    def ranks(count):
        return [sorted("CAEBD"[:count]).index(letter) for letter in "CAEBD"[:count]]

    def steps(count):
        return concentration[: count + 1] if isinstance(concentration, list) else concentration

    @functools.cache
    def discount(count):
        order = [LABELS[ranks(count).index(rank)] for rank in range(count)]
        return pp.Ordered(order, steps(count), upper=upper)

    def prior(count):
        listed = steps(count) if isinstance(concentration, list) else [concentration] * (count + 1)
        return Rising(ranks(count), listed, upper)

    return Rule(discount, prior)


def by_quadrature(name, *counts, **options):
    """With `upper=`, since each quadrature rule has to account for the mass that is cut off."""
    return attrs.evolve(CAPPED, options={"quadrature": name} | options, counts=counts)


TRIANGLE = stats.triang(0.3)
NEW_STYLE = stats.truncate(stats.Normal(mu=0.4, sigma=0.3), 0, 1)
OLD_STYLE = stats.truncnorm(-0.4 / 0.3, 0.6 / 0.3, 0.4, 0.3)
MIXED = [pp.Learned(2, 1, upper=0.7), 0.3, pp.Learned(), 0.0, pp.Learned(0.5, 2)]
MIXED_PRIORS = [Cut(beta(2, 1), 0.7), 0.3, Cut(beta(1, 1)), 0.0, Cut(beta(0.5, 2))]
CAPPED = Rule(pp.Learned(upper=0.5), each(Cut(beta(1, 1), 0.5)))

RULES = {
    "fixed": Rule(0.4, each(0.4)),
    "fixed-list": Rule(
        lambda count: [0.7, 0.0, 1.0, 0.2, 0.5][:count],
        lambda count: Independent([0.7, 0.0, 1.0, 0.2, 0.5][:count]),
    ),
    "mixed-list": Rule(
        lambda count: MIXED[:count], lambda count: Independent(MIXED_PRIORS[:count])
    ),
    "mixed-dict": Rule(
        lambda count: dict(zip(LABELS[:count][::-1], MIXED, strict=False)),
        lambda count: Independent(MIXED_PRIORS[:count][::-1]),
    ),
    "learned": Rule(pp.Learned(0.5, 2), each(Cut(beta(0.5, 2)))),
    "learned-upper": CAPPED,
    "learned-scipy-upper": Rule(pp.Learned(TRIANGLE, upper=0.8), each(Cut(TRIANGLE, 0.8, 0.3))),
    "learned-new-scipy": Rule(pp.Learned(NEW_STYLE), each(Cut(OLD_STYLE))),
    "shared": Rule(pp.Shared(2, 0.7), lambda count: Common(count, Cut(beta(2, 0.7)))),
    "shared-scipy-upper": Rule(
        pp.Shared(NEW_STYLE, upper=0.6), lambda count: Common(count, Cut(OLD_STYLE, 0.6))
    ),
    "ordered": ordered(1.0),
    "ordered-steps-upper": ordered([2, 1.5, 3, 1, 0.8, 2], upper=0.7),
    "empirical-bayes": Rule(pp.EmpiricalBayes(), Best),
    "empirical-bayes-upper": Rule(pp.EmpiricalBayes(upper=0.6), lambda count: Best(count, 0.6)),
    "robust": Rule(pp.Robust(0.7), lambda count: AllOrNone(count, 0.7)),
    "robust-upper": Rule(pp.Robust(0.4, upper=0.6), lambda count: AllOrNone(count, 0.4, 0.6)),
    "unnormalized": Rule(pp.Unnormalized(2, 1.5), each(Cut(beta(2, 1.5)), normalized=False)),
    "unnormalized-upper": Rule(
        pp.Unnormalized(upper=0.6), each(Cut(beta(1, 1), 0.6), normalized=False)
    ),
    "by-adaptive": by_quadrature("adaptive", 1, tolerance=1e-6),
    "by-grid": by_quadrature("grid", 1),
    "by-contour": by_quadrature("contour", 1, 2, 5),
    "by-product": by_quadrature("product", 1, 2),
    "by-nested": by_quadrature("nested", 2),
    "by-table": by_quadrature("table", 2, 3),
    "by-quasi-monte-carlo": by_quadrature("quasi-monte-carlo", 2, seed=3),
}


def missing(models, rules):
    """Each registered model, rule or quadrature rule, or option of one, that no entry uses."""
    used = [model.built for model in models.values()]
    for rule in rules.values():
        prior = pp.PowerPrior(
            "beta-binomial", historical=labelled(EVENTS, 2), discount=rule.built(2)
        )
        used.append(prior.discount)
    names = {each.name for each in used} | {r.options.get("quadrature") for r in rules.values()}
    registered = [*pp.models(), *choices("discount"), *choices("quadrature")]
    options, varied = set(), set()
    for one in used:
        for field in attrs.fields(type(one)):
            if one.name in registered and field.init and not field.alias.startswith("_"):
                options.add(f"{one.name}({field.alias}=)")
                if getattr(one, field.name) != field.default:
                    varied.add(f"{one.name}({field.alias}=)")
    return sorted(set(registered) - names) + sorted(options - varied)


def choices(argument):
    """The registered names, which the refusal of an unknown one lists."""
    with pytest.raises(UnknownNameError) as refusal:
        pp.PowerPrior("beta-binomial", historical=EVENTS[0], **{argument: "unheard_of"})
    return re.search(r"Choices: (.*)\.$", str(refusal.value))[1].split(", ")


def labelled(studies, count):
    return [study | {"study": label} for study, label in zip(studies, LABELS[:count], strict=False)]
