"""Faulty plugins are named and set aside, and models can be registered without packaging."""

import json
import subprocess
import sys
import types

import pytest

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import PluginError
from powerprior.registry import registry, unregister
from powerprior.testing import registered
from support.installing import install  # noqa: F401

# ruff: noqa: F811

MODEL = """
from powerprior.plugin import ConjugateLikelihood, hookimpl
from powerprior_poisson.poisson import Poisson

class Mine(Poisson):
    name = {name!r}
"""
PLUGIN = MODEL + "\n@hookimpl\ndef powerprior_models():\n    return [Mine]\n"
GOOD = PLUGIN.format(name="mine")
FAULTS = {
    "import fails": ("import no_such_library", "No module named 'no_such_library'"),
    "syntax error": ("def f(:", "SyntaxError"),
    "import exits": ("raise SystemExit(3)", "SystemExit: 3"),
    "no hookimpl": (GOOD.replace("@hookimpl", ""), "no function marked @hookimpl"),
    "misspelt hook": (GOOD.replace("_models", "_model"), "unknown hook 'powerprior_model'"),
    "hook has arguments": (GOOD.replace("_models()", "_models(x)"), "'x'"),
    "hook raises": (GOOD.replace("[Mine]", "1 / 0"), "ZeroDivisionError"),
    "hook gives no list": (GOOD.replace("[Mine]", "None"), "not iterable"),
    "instance": (GOOD.replace("[Mine]", "[Mine()]"), "not a subclass of Likelihood"),
    "missing method": (GOOD.replace("(Poisson)", "(ConjugateLikelihood)"), "Mine lacks initial"),
    "name is no text": (PLUGIN.format(name=3), "must be plain text"),
    "own name twice": (
        GOOD.replace("[Mine]", "[Mine, type('Other', (Mine,), {})]"),
        "repeats the model name 'mine'",
    ),
}


def defined(source):
    module = types.ModuleType("cell")
    exec(source, vars(module))
    return module


def mean(model):
    return pp.fit(model, current={"events": 3, "exposure": 2}).theta.mean()


@pytest.mark.parametrize(("source", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_plugin_is_named_and_the_others_work(install, capsys, source, cause):
    install("broken", source)
    install("sound", PLUGIN.format(name="sound"))
    assert mean("poisson") == mean("sound") == 3.5 / 2
    with pytest.raises(pp.PowerPriorError) as refusal:
        pp.model("mine")
    assert main(["models"]) == 0
    for text in (str(refusal.value), capsys.readouterr().out):
        assert "plugin 'broken'" in text
        assert cause in text
    assert {fault.plugin for fault in registry().faults()} == {"broken"}


def test_one_faulty_class_leaves_the_rest_of_its_plugin(install):
    install("mixed", GOOD.replace("[Mine]", "[dict, Mine]"))
    assert mean("mine") == 3.5 / 2


@pytest.mark.parametrize("plugin", ["aaa", "zzz"])
def test_a_repeated_built_in_name_keeps_its_meaning(install, plugin):
    install(plugin, PLUGIN.format(name="poisson"))
    with pytest.warns(UserWarning, match=f"'{plugin}' repeats the model name 'poisson'"):
        assert type(pp.model("poisson")).__name__ == "Poisson"
    assert type(pp.model(f"{plugin}:poisson")).__name__ == "Mine"


def test_a_name_that_two_plugins_claim_must_be_qualified(install):
    install("one", GOOD)
    install("two", GOOD)
    with pytest.raises(PluginError, match=r"'one:mine'.*'two:mine'"):
        pp.model("mine")
    assert type(pp.model("two:mine")).__module__ == "plugin_two"


def test_a_repeated_entry_point_name_loses_nothing(install):
    install("other", GOOD, entry="poisson")
    assert mean("mine") == mean("poisson")
    assert registry().faults() == []


def test_checking_everything_fails_on_a_faulty_plugin(install, capsys, monkeypatch):
    install("broken", "import no_such_library")
    monkeypatch.setattr("powerprior.cli.check.KINDS", ())
    assert main(["check"]) == 1
    assert "FAILED plugin 'broken'" in capsys.readouterr().out
    assert main(["check", "adaptive"]) == 0


def test_finding_a_model_runs_no_other_hook():
    code = "import sys, powerprior; powerprior.model('normal'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    unwanted = ("conversions", "quadrature.table.rule", "empirical_bayes", "powerprior.testing")
    ours = [name for name in loaded if name.startswith("powerprior")]
    assert [name for name in ours if name.endswith(unwanted)] == []


def test_a_rerun_cell_replaces_its_class():
    cell = "import powerprior as pp" + MODEL.format(name="mine").replace(
        "class", "@pp.register\nclass"
    )
    with registered():
        first, second = defined(cell).Mine, defined(cell).Mine
        assert type(pp.model("mine")) is second is not first
        assert mean("mine") == 3.5 / 2
    assert "mine" not in pp.models()


def test_another_class_cannot_take_a_name():
    with pytest.raises(PluginError, match="'poisson' is taken by Poisson"):
        pp.register(defined(MODEL.format(name="poisson")).Mine)
    other = defined(MODEL.format(name="mine").replace("Mine", "Other")).Other
    with registered(defined(GOOD)):
        with pytest.raises(PluginError, match=r"unregister\('mine'\)"):
            pp.register(other)
        unregister("mine")
        assert pp.register(other) is type(pp.model("mine"))
    with pytest.raises(pp.PowerPriorError, match="unknown registered name"):
        unregister("poisson")


def test_registering_what_is_installed_changes_nothing():
    pp.register(type(pp.model("poisson")))
    assert registry().by_hand == {}


def test_a_faulty_registration_is_refused_whole():
    for plugin, cause in [
        (pp.model("poisson"), "not an instance"),
        (3, "not a model, a rule or a plugin"),
        (defined(FAULTS["missing method"][0]).Mine, "lacks initial"),
        (defined(GOOD.replace("[Mine]", "[Mine, dict]")), "not a subclass"),
    ]:
        with pytest.raises(PluginError, match=cause):
            pp.register(plugin)
    assert "mine" not in pp.models()


def test_models_lists_columns_and_defaults(install, capsys):
    needy = "import attrs" + GOOD.replace(
        "class Mine(Poisson):", "@attrs.frozen(kw_only=True)\nclass Mine(Poisson):\n    k: float"
    )
    install("needy", needy)
    assert main(["models"]) == 0
    text = capsys.readouterr().out
    for part in ("events, exposure", "shape=0.5, rate=0", "sigma (optional)", "k (required)"):
        assert part in text
    assert main(["models", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    models = {model["name"]: model for model in listed["models"]}
    assert list(models) == pp.models()
    assert models["beta-binomial"]["columns"][0]["required"] == ["events", "n"]
    assert models["beta-binomial"]["baseline"] == {"alpha": 1, "beta": 1}
    assert (models["mine"]["distribution"], models["mine"]["version"]) == ("needy", "1.2")
    assert listed["faults"] == []
