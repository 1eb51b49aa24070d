"""The conformance suite passes what is right, and catches what is wrong."""

import inspect
import json
import pickle

import attrs
import mpmath
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import InputError, PluginError
from powerprior.interfaces.conjugate import ConjugateLikelihood
from powerprior.plugin import Beta, DiscountRule, Example, Gamma, ScipyDistribution
from powerprior.quadrature.grid import Grid
from powerprior.registry import registry
from powerprior.testing import check, conformance_tests, registered
from powerprior.testing.distribution_checks import check_distribution
from powerprior.testing.law import Broken
from powerprior.testing.laws.quadrature import Decay
from powerprior.testing.runner import MODEL_LAWS, NUMERICAL_LAWS, OTHER_LAWS, _suite
from powerprior_poisson.poisson import Poisson
from support import wrong_numerical  # noqa: F401
from support.wrong_plugins import WRONG, ObservedIsTheCount, RateForScale

(EXAMPLE,) = Poisson.examples()


def result_of(law, subject, **changes):
    examples = [attrs.evolve(EXAMPLE, **changes)] if changes else None
    return _suite(subject, examples).jobs[law]()


@pytest.mark.parametrize(
    "name", [*pp.models(), *(n for kind in OTHER_LAWS for n in registry().classes(kind))]
)
@pytest.mark.slow
def test_installed_plugins_conform(name):
    found = check(name)
    assert found.passed, found
    skipped = {result.detail for result in found.results if result.status != "passed"}
    if len({result.example for result in found.results}) == 1:
        reasons = "does not provide", "no limit", "is no prior", "does not need the factors"
        reasons += ("has no own_parameters",)
        reasons += ("refuses every integrand",) * (name == "contour")  # it needs a model's kernels
        assert all(any(reason in why for reason in reasons) for why in skipped), skipped


@pytest.mark.parametrize("wrong", WRONG, ids=lambda cls: cls.__name__)
def test_each_wrong_plugin_is_caught_by_its_law(wrong):
    result = result_of(WRONG[wrong], wrong)
    assert result.status == "failed"
    # A crash would mean that the plugin is wrong in some other way than it was meant to be.
    crashing = "ScalarOnly", "HoldsALocalClass", "OneRatioEach", "LogOfZero", "StirlingAtZero"
    assert ("Error: " in result.detail) == (wrong.__name__ in crashing), result


def test_every_law_catches_something():
    others = [law for _, laws in OTHER_LAWS.values() for law in laws]
    assert {law.name for law in [*MODEL_LAWS, *NUMERICAL_LAWS, *others]} == set(WRONG.values())


def test_every_optional_capability_is_named_by_a_law():
    members = inspect.getmembers(ConjugateLikelihood, lambda member: hasattr(member, "is_stand_in"))
    methods = [name for name, _ in members]
    modules = {inspect.getmodule(law.run) for law in MODEL_LAWS}
    laws = "".join(map(inspect.getsource, modules))
    assert len(methods) > 5
    assert [name for name in methods if name not in laws] == []


@settings(max_examples=6, phases=[Phase.generate])
@given(
    shape=st.floats(0.3, 30),
    rate=st.floats(0.1, 30),
    unit=st.sampled_from([1e-3, 1.0, 365.25]),
    events=st.lists(st.integers(0, 60), min_size=3, max_size=3),
)
@pytest.mark.slow
def test_a_right_model_passes_on_any_example(shape, rate, unit, events):
    example = Example(
        baseline={"shape": shape, "rate": rate * unit},
        studies=[{"events": y, "exposure": (i + 2.5) * unit} for i, y in enumerate(events)],
    )
    found = check(Poisson, [example])
    assert found.passed, found


@pytest.mark.parametrize(
    "distribution",
    [
        Gamma(0.05, 2),
        Beta(0.1, 0.1),
        *(ScipyDistribution(stats.t, df) for df in (1, 2, 2.1, 3)),
        *(ScipyDistribution(stats.invgamma, shape) for shape in (0.9, 1.1, 2.05)),
        ScipyDistribution(stats.nbinom, 0.3, 0.01),
        ScipyDistribution(stats.binom, 5, 0.999),
    ],
    ids=repr,
)
def test_poles_and_heavy_tails_raise_no_false_alarm(distribution):
    with np.errstate(all="ignore"):
        check_distribution(distribution)


def test_a_finite_variance_that_should_diverge_is_caught():
    class Optimistic(ScipyDistribution):
        def _var(self):
            return 3.0

    with np.errstate(all="ignore"), pytest.raises(Broken, match="it diverges"):
        check_distribution(Optimistic(stats.t, 1.5))


def test_a_failure_gives_the_law_the_input_the_size_and_the_cause():
    text = str(result_of("posterior_is_prior_times_likelihood", RateForScale))
    for part in ("proportional to the prior", "events=", "at weight 0.37", "off by", "for a scale"):
        assert part in text


def test_a_law_that_cannot_run_is_skipped_with_its_reason():
    result = result_of("weight_one_pools", Poisson, observations=None)
    assert (result.status, result.detail) == ("skipped", "the example has no observations")


def test_an_unusable_example_fails_and_nothing_passes():
    found = check(Poisson, [attrs.evolve(EXAMPLE, baseline={"shape": 1, "rate": 0})])
    assert not found
    assert "not proper" in str(found)
    assert {result.status for result in found.results[1:]} == {"skipped"}


def test_expected_failures():
    law = "observed_estimates_the_parameter"
    known = {"expected_failures": {law: "it reports totals"}}
    result = result_of(law, ObservedIsTheCount, **known)
    assert (result.status, result.detail) == ("expected failure", "it reports totals")
    assert result_of(law, Poisson, **known).status == "failed"
    for failures, problem in [
        ({law: " "}, "without a reason"),
        ({"weights_ad": "x"}, "weights_add"),
    ]:
        assert problem in result_of("example_is_usable", Poisson, expected_failures=failures).detail


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(InputError, match="check the class Poisson"):
        check(pp.model("poisson"))
    with pytest.raises(PluginError, match="not a subclass"):
        check(dict)


def test_a_rule_is_checked_with_its_own_settings():
    found = check(Grid(21))
    assert "smooth_integrals_are_right" in [result.law for result in found.failures]
    assert pickle.loads(pickle.dumps(found)) == found


def test_pytest_gets_a_test_for_each_law():
    test = conformance_tests(ObservedIsTheCount)
    assert test.pytestmark[0].args == ("law", [law.name for law in MODEL_LAWS])
    test("weights_add")
    with pytest.raises(pytest.fail.Exception, match="observed is"):
        test("observed_estimates_the_parameter")
    with pytest.raises(pytest.skip.Exception, match="moment_size"):
        test("moment_size_counts_the_data")


@pytest.mark.parametrize("problem", [Decay((1e5,)), Decay((3.0,), 2, 3), Decay((60.0,), 0.5, 2)])
def test_the_closed_forms_of_the_quadrature_suite(problem):
    (size,) = problem.sizes

    def area(power, upper=1):
        def density(a):
            prior = a ** (problem.alpha - 1 + power) * (1 - a) ** (problem.beta - 1)
            return prior * (mpmath.exp(-size * a) + mpmath.exp(-0.7 * size * a))

        with mpmath.workdps(30):
            return mpmath.quad(density, [0, *(upper * 10.0**-k for k in range(7, -1, -1))])

    log_value = mpmath.log(area(0) / mpmath.beta(problem.alpha, problem.beta))
    assert problem.exact_log_value == pytest.approx(float(log_value), abs=1e-12)
    assert problem.exact_moment(2)[0] == pytest.approx(float(area(2) / area(0)), rel=1e-11)
    assert problem.exact_cdf(0, 1 / size) == pytest.approx(float(area(0, 1 / size) / area(0)))


def test_command_writes_a_validation_record(tmp_path, capsys):
    path = tmp_path / "record.json"
    assert main(["check", "poisson", "adaptive", "--record", str(path)]) == 0
    assert "model poisson: ok" in capsys.readouterr().out
    record = json.loads(path.read_text())
    model, rule = record["checks"]
    assert record["passed"]
    assert {"python", "numpy", "scipy"} <= record["versions"].keys()
    assert (model["distribution"], model["version"]) == ("powerprior", pp.__version__)
    assert [result["law"] for result in model["results"]] == [law.name for law in MODEL_LAWS]
    assert rule["kind"] == "quadrature rule"


def test_command_fails_on_a_wrong_model(capsys):
    class Wrong(ObservedIsTheCount):
        name = "wrong"

    with registered(Wrong):
        assert main(["check", "wrong", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["passed"] is False
    assert main(["check", "poison"]) == 1
    assert "Did you mean 'poisson'" in capsys.readouterr().err


def test_a_rule_that_cannot_be_built_fails_under_any_name(capsys):
    @attrs.frozen
    class NeedsAnOption(pp.Robust):
        name = "grid"
        examples = classmethod(DiscountRule.examples.__func__)

        needed: float = attrs.field(kw_only=True)

    with registered(NeedsAnOption):
        assert main(["check", "grid"]) == 1
    printed = capsys.readouterr().out
    assert "quadrature rule grid: ok" in printed
    assert "give it examples" in printed
