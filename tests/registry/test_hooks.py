"""Each hook works from an installed plugin, and is documented."""

import pytest

import powerprior as pp
from powerprior.registry import KINDS, hookspecs
from support import ROOT
from support.installing import install  # noqa: F401

# ruff: noqa: F811

HOOKS = [name for name in vars(hookspecs) if name.startswith("powerprior_")]
DATA = {"historical": {"events": 8, "n": 20}, "current": {"events": 4, "n": 10}}


def plugin(hook, body):
    return f"from powerprior.plugin import *\n{body}\n@hookimpl\ndef {hook}():\n    return [Mine]\n"


@pytest.mark.parametrize("hook", HOOKS)
def test_each_hook_is_collected_documented_and_tested(hook):
    assert hook in [name for name, _ in KINDS.values()]
    assert getattr(hookspecs, hook).__doc__
    assert f"| `{hook}` |" in (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    assert f"test_{hook}" in globals()


def test_powerprior_models(install):
    body = "from powerprior_binomial import BetaBinomial\nclass Mine(BetaBinomial): name = 'mine'"
    install("mine", plugin("powerprior_models", body))
    assert pp.fit("mine", discount=0.5, **DATA).theta.mean() == pytest.approx(9 / 22)


def test_powerprior_quadratures(install):
    body = "from powerprior import Grid\nclass Mine(Grid): name = 'mine'"
    install("mine", plugin("powerprior_quadratures", body))
    assert pp.fit("beta-binomial", quadrature="mine", **DATA).weighted.quadrature == "mine"


def test_powerprior_discount_rules(install):
    body = """
import attrs
@attrs.frozen
class Mine(DiscountRule):
    name = "one-over"
    k: float
    def apply(self, problem):
        return problem.at(1 / self.k)
"""
    install("mine", plugin("powerprior_discount_rules", body))
    assert pp.fit("beta-binomial", discount="one-over(4)", **DATA).discounts[0].mean() == 0.25


def test_powerprior_conversions(install):
    body = """
class Mine(Conversion):
    name, source, target = "plain proportion", "beta-binomial", "normal"
    def convert(self, study):
        return {"estimate": study.events / study.n, "se": 0.5 / study.n**0.5}
"""
    install("mine", plugin("powerprior_conversions", body))
    converted = {
        "historical": {"estimate": 0.4, "se": 0.5 / 20**0.5},
        "current": {"estimate": 0.4, "se": 0.5 / 10**0.5},
    }
    fits = [pp.fit("beta-binomial", **DATA), pp.fit("normal", **converted)]
    assert "plain proportion" in pp.compare(fits).to_csv()
