"""The reference cases in `reference/`, whose values come from a separate program."""

import json

import pytest

import powerprior as pp
from support import ROOT


def cases(name):
    """The cases of one file, as pytest parameters."""
    text = (ROOT / "tests" / "reference" / f"{name}.json").read_text()
    return [pytest.param(case, id=case["id"]) for case in json.loads(text)]


def prior_of(case, **options):
    model = pp.model(case["model"], baseline=case["baseline"], **case.get("constants", {}))
    rule = case["discount"]
    discount = (
        rule["fixed"]
        if "fixed" in rule
        else pp.Learned(*rule["learned"], upper=rule.get("upper", 1))
    )
    return pp.PowerPrior(model, historical=case["historical"], discount=discount, **options)
