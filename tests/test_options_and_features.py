"""Places where an option meets a feature, each against a value from elsewhere."""

import datetime
import itertools
import json
import pickle
import sys

import attrs
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, special, stats

import powerprior as pp
from powerprior import plugin
from powerprior.cli import design as design_command
from powerprior.cli import main
from powerprior.errors import InputError, UndefinedError
from powerprior_binomial.binomial import BetaBinomial
from powerprior_binomial.multinomial import Multinomial
from powerprior_normal.unknown_variance import NormalUnknownVariance
from support.oracle import tensor_means
from support.samples import MODELS, proper, study

approx = pytest.approx


def counts(*pairs):
    return [{"events": events, "n": n} for events, n in pairs]


def binomial(history, current, **options):
    return pp.fit("beta-binomial", historical=counts(*history), current=counts(current), **options)


VACCINE = [(417, 576), (90, 111), (49, 62), (376, 487)]


@pytest.mark.parametrize("rule", [pp.Learned, pp.Unnormalized])
def test_a_capped_prior_counts_its_mass_once(rule):
    past = np.array([(3, 10), (5, 12), (2, 9), (6, 14)])
    fit = binomial(past.tolist(), (4, 10), discount=rule(upper=0.5))

    def log_normalizer(a):
        events, n = (a @ past).T
        constant = a @ np.log(special.comb(past[:, 1], past[:, 0]))
        return (constant + special.betaln(1 + events, 1 + n - events)) * (rule is pp.Unnormalized)

    def log_joint(a):
        events, n = (a @ past).T
        return stats.betabinom.logpmf(4, 10, 1 + events, 1 + n - events) + log_normalizer(a)

    priors = [stats.uniform(0, 0.5)] * 4
    expected = tensor_means(log_joint, priors, 20)[0] - tensor_means(log_normalizer, priors, 20)[0]
    assert fit.log_evidence == approx(expected, abs=2e-6)
    null = stats.binom.logpmf(4, 10, 0.3)
    assert pp.bayes_factor(fit, null=0.3).log == approx(null - expected, abs=2e-6)


def test_the_capped_vaccine_history():
    fit = binomial(VACCINE, (426, 592), discount=pp.Learned(upper=0.5))
    assert fit.log_evidence == approx(-4.461005, abs=2e-6)
    assert pp.bayes_factor(fit).value == approx(593 * np.exp(-4.461005), rel=1e-5)


def test_no_answer_depends_on_an_earlier_call():
    model = pp.model(
        "normal-unknown-variance", baseline={"mean": 0, "kappa": 1, "shape": 2, "scale": 2}
    )
    studies = {
        "historical": {"mean": 0.4, "sd": 1, "n": 8},
        "current": {"mean": 0.6, "sd": 1.1, "n": 12},
    }
    rule = pp.Unnormalized()
    for _ in range(2):
        fit = pp.fit(model, **studies, discount=rule)
        assert fit.log_evidence == approx(-19.555, abs=5e-4)
        assert pp.bayes_factor(fit, null=0).value == approx(0.5140, abs=5e-5)


@pytest.mark.parametrize("rule", [pp.Learned, pp.Shared, pp.Unnormalized, pp.Robust])
def test_a_rule_has_nowhere_to_keep_state(rule):
    used = rule()
    pp.fit(
        proper("poisson"),
        historical=study("poisson", 9),
        current=study("poisson", 7),
        discount=used,
    )
    assert not getattr(used, "__dict__", None)


class OneSpread(NormalUnknownVariance):
    """Two parameters and an additive statistic: every study has the same mean."""

    def additive_statistic(self, study):
        return study.n, study.squares / study.n


def test_a_null_reaches_the_rule_for_additive_statistics():
    model = OneSpread(baseline={"mean": 1, "kappa": 1, "shape": 2, "scale": 2})
    history = [{"mean": 1, "sd": sd, "n": n} for sd, n in [(1, 8), (1.3, 6), (0.8, 9), (1.1, 5)]]
    current = {"mean": 1.5, "sd": 1.1, "n": 12}
    fit = pp.fit(model, historical=history, current=current, quadrature="table")
    ratio = fit.theta.logpdf(1.2) - fit.prior.theta.logpdf(1.2)
    assert pp.bayes_factor(fit, null=1.2).log == approx(ratio, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "side", "discount"), list(itertools.product(MODELS, ["above", "below"], [0.5, None]))
)
def test_a_tie_is_not_met_in_any_output(name, side, discount):
    arm = pp.fit(
        proper(name), historical=study(name, 20), current=study(name, 10), discount=discount
    )
    rule = pp.Success(**{side: 0}, probability=0.5, scale="difference")
    verdict = rule.evaluate(treatment=arm, control=arm)
    content = verdict.to_dict()
    assert not any([verdict.met, content["met"], content["criteria"][0]["met"]])
    assert "not met" in str(verdict)


def test_a_tie_is_not_met_in_a_report():
    arm = binomial([], (3, 10))
    rule = pp.Success(above=0, probability=0.5, scale="difference")
    page = pp.report(arm, treatment=arm, success=rule).html
    assert ">not met<" in page
    assert ">met<" not in page


def test_a_design_keeps_its_own_sizes():
    size, prior = {"se": 0.1}, pp.PowerPrior("normal")
    rule = pp.Success(above=0, probability=0.975)
    design = pp.Design(treatment=prior, n_treatment=size, success=rule)
    size["se"] = 10
    for each in design, design.replace(seed=1), pickle.loads(pickle.dumps(design)):
        assert each.power(treatment=0.3) == approx(stats.norm.sf(stats.norm.isf(0.025) - 3))
    with pytest.raises(TypeError, match="cannot be changed"):
        design.sizes["n_treatment"]["se"] = 10


DAYS = np.array([3, 5], "timedelta64[D]")


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.astype("timedelta64[ns]"),
        list(DAYS.astype("timedelta64[ns]")),
        [datetime.timedelta(3), datetime.timedelta(5)],
        np.array(["2020-01-01", "2020-02-01"], "datetime64[ns]"),
    ],
    ids=lambda times: repr(times[0]),
)
def test_a_duration_needs_its_unit(times):
    fit = pp.fit("exponential", current={"events": 2, "exposure": 8})
    design = pp.Design(
        control=pp.PowerPrior("poisson"), n_control=9, success={"above": 1, "probability": 0.9}
    )
    for call in (
        lambda: pp.fit("exponential", current={"time": times, "event": [1, 1]}),
        lambda: pp.fit("exponential", current={"events": 2, "exposure": times[0]}),
        lambda: fit.predictive(exposure=times[0]),
        lambda: fit.theta.cdf(times[0]),
        lambda: design.power(control=times),
    ):
        with pytest.raises(InputError, match="duration or a date"):
            call()


def test_a_ratio_has_its_finite_moments():
    history, treated = [(3, 200), (5, 300)], binomial([], (3, 100))
    effect = pp.contrast(treatment=treated, control=binomial(history, (0, 100)), scale="ratio")
    assert (effect.mean(), effect.var()) == (approx(3.741814381, abs=1e-8), np.inf)


def averaged(term, events, prior):
    """A function of the control's two shapes, over one shared discount on a history of 8/500."""

    def weighted(root, power):
        a = root**8
        evidence = stats.betabinom.pmf(events, 100, 1 + 8 * a, 1 + 492 * a)
        return (
            evidence
            * prior.pdf(a)
            * root**7
            * term(events + 8 * a, 101 - events + 492 * a) ** power
        )

    above, below = (integrate.quad(weighted, 0, 1, (k,), epsabs=0, epsrel=1e-11)[0] for k in (1, 0))
    return above / below


class NoClosedForms(BetaBinomial):
    def marginal(self, hyper, parameter):
        return plugin.ScipyDistribution(stats.beta, *hyper)


@pytest.mark.parametrize("model", [BetaBinomial(), NoClosedForms()], ids=["closed", "integrated"])
def test_moments_on_the_edge_follow_the_discounts_prior(model):
    def effect(events, rule, scale="ratio", mirrored=False):
        pairs = [(8, 500), (events, 100), (3, 100)]
        past, current, other = counts(*[(n - y, n) if mirrored else (y, n) for y, n in pairs])
        arms = (
            pp.fit(model, current=other),
            pp.fit(model, historical=past, current=current, discount=rule),
        )
        treated, control = arms[:: -1 if mirrored else 1]
        return pp.contrast(treatment=treated, control=control, scale=scale)

    prior, rule = stats.beta(2, 1), pp.Learned(2, 1)
    # The terms take the first shape less 1, which keeps its digits.
    odds = averaged(lambda less, beta: beta / less, 0, prior)
    assert effect(0, rule).mean() == approx(4 / 102 * (1 + odds), rel=1e-7)
    for mirrored in False, True:
        assert effect(0, rule, "odds-ratio", mirrored).mean() == approx(4 / 97 * odds, rel=1e-7)
    moments = [
        averaged(lambda x, beta: (x + beta) / x, 1, prior) * stats.beta.mean(4, 98),
        averaged(lambda x, beta: (x + beta) * (x + beta - 1) / x / max(x - 1, 1e-15), 1, prior)
        * stats.beta.moment(2, 4, 98),
    ]
    assert effect(1, rule).var() == approx(moments[1] - moments[0] ** 2, rel=1e-6)
    assert (effect(0, pp.Learned()).mean(), effect(1, pp.Learned()).var()) == (np.inf, np.inf)
    assert effect(0, 1e-7).mean() == approx(4 / 102 * (101 + 500e-7) / 8e-7, rel=1e-6)


def test_a_mean_that_converges_slowly_is_extrapolated():
    control = binomial([(8, 500)], (0, 100), discount=pp.Learned(1.25, 1))
    effect = pp.contrast(treatment=binomial([], (3, 100)), control=control, scale="ratio")
    odds = averaged(lambda less, beta: beta / less, 0, stats.beta(1.25, 1))
    assert effect.mean() == approx(4 / 102 * (1 + odds), rel=1e-5)


def test_patients_followed_for_longer_are_not_counted_twice():
    studies = {
        "historical": {"events": 60, "exposure": 500, "n": 100},
        "current": {"events": 9, "exposure": 70, "n": 40},
    }
    fit = pp.fit(pp.model("exponential", follow_up=2), **studies, discount=1)
    assert fit.borrowing.borrowed == 100
    assert fit.given(pp.Learned(1e6, 1)).borrowing.borrowed == approx(100, rel=1e-4)


def test_only_studies_with_events_keep_a_ratio_finite():
    def mean(history, rule=None):
        control = binomial(history, (0, 100), discount=rule)
        return pp.contrast(treatment=binomial([], (3, 100)), control=control, scale="ratio").mean()

    history = [(0, 200), (5, 300)]
    assert mean(history) == mean(history, pp.Ordered([1, 0])) == np.inf
    assert mean(history, pp.Ordered([0, 1])) < 10  # the newer discount is Beta(2, 1)
    with pytest.raises(UndefinedError):
        mean(history, pp.Learned(1.0001, 1))  # finite, but only below the smallest float


@attrs.frozen(kw_only=True)
class Pair(plugin.Study):
    cured: int = plugin.fields.count()
    harmed: int = plugin.fields.count()
    n: int = plugin.fields.count()


@attrs.frozen(kw_only=True)
class TwoProbabilities(BetaBinomial):
    """Efficacy and toxicity, which are no shares of one whole. Only what a design asks for."""

    study_type = Pair
    outcome_fields = ("cured", "harmed")
    parameters = ("cure", "harm")

    def initial(self):
        return type(super().initial())(np.ones(2), np.ones(2))

    def update(self, hyper, study, weight):
        events = np.array([study.cured, study.harmed])
        added = (np.multiply.outer(weight, each) for each in (events, study.n - events))
        return type(hyper)(*map(np.add, hyper, added))

    def marginal(self, hyper, parameter):
        return plugin.Beta(*(shape[..., self.parameters.index(parameter)] for shape in hyper))

    def draw(self, hyper, rng):
        return {name: self.marginal(hyper, name).rvs(random_state=rng) for name in self.parameters}


class Undeclared(Multinomial):
    simplex = None


@pytest.mark.parametrize(
    ("model", "truth", "expected"),
    [
        (TwoProbabilities(), {"cure": 0.3, "harm": 0.2}, {"cure": 0.4, "harm": 0.2}),
        *(
            (
                cls(categories=list("abc")),
                {"a": 0.2, "b": 0.2, "c": 0.6},
                {"a": 0.3, "b": 0.175, "c": 0.525},
            )
            for cls in (Multinomial, Undeclared)
        ),
    ],
)
def test_only_shares_of_one_whole_make_room_at_the_margin(model, truth, expected):
    prior, rule = pp.PowerPrior(model), pp.Success(above=0.1, probability=0.9, scale="difference")
    design = pp.Design(control=prior, treatment=prior, n_control=9, n_treatment=9, success=rule)
    at_margin = design.scenarios(control=truth)[1].values
    assert {name: value.item() for name, value in at_margin.items()} == approx(expected)


def test_a_misspelt_replacement_is_named():
    fit = binomial([(8, 20)], (4, 10))
    design = pp.Design(control=fit.prior, n_control=9, success={"above": 0.1, "probability": 0.9})
    for each, typo, meant in (
        (fit, "discont", "discount"),
        (fit.prior, "sead", "seed"),
        (design, "n_contrl", "n_control"),
    ):
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            each.replace(**{typo: 1})


HUGE = "9" * 5000


@pytest.mark.parametrize(
    "line", [f"seed = {HUGE}", f"seed = {'[' * 5000}", f"seed = 0x{HUGE}"], ids=len
)
def test_an_absurd_plan_is_refused_in_words(line, tmp_path, capsys):
    (tmp_path / "plan.toml").write_text(line)
    assert main(["fit", str(tmp_path / "plan.toml")]) == 1
    assert main(["fit", "--baseline", line]) in (1, 2)
    assert capsys.readouterr().err.count("powerprior: error:") == 2


def test_a_study_labelled_with_a_number():
    def discounts(*labels):
        history = [{"study": label, "events": 8, "n": 20} for label in labels]
        return pp.PowerPrior("beta-binomial", historical=history, discount=[0.1, 0.2]).discounts

    years = discounts(2019, 2022)
    assert [years[key].mean() for key in (2019, np.int64(2022), 0, -1)] == [0.1, 0.2, 0.1, 0.2]
    with pytest.raises(KeyError, match="2019"):
        years[2020]
    numbered = discounts(1, 2)
    assert [each.mean() for each in (*numbered, numbered["1"], numbered[2])] == [0.1, 0.2, 0.1, 0.2]
    with pytest.raises(InputError, match="label of one study and the position of another"):
        numbered[1]


def test_a_numbered_study_is_plotted():
    history = [{"study": k, "events": 8, "n": 20} for k in (1, 2, 3)]
    prior = pp.PowerPrior("beta-binomial", historical=history, discount=[0.1, 0.2, 0.3])
    assert pp.plots.discount(prior, study="2").get_legend_handles_labels()[1] == [
        "Prior: all at 0.2"
    ]


@pytest.mark.parametrize("method", [None, "simulation"])
def test_assurance_takes_scipys_newer_distributions(method):
    rule = pp.Success(above=0, probability=0.975)
    design = pp.Design(
        treatment=pp.PowerPrior("normal"),
        n_treatment={"se": 0.1},
        success=rule,
        method=method,
        simulations=500,
    )
    found = design.assurance(treatment=stats.Normal(mu=0.2, sigma=0.1))
    expected = stats.norm.sf(0.1 * stats.norm.isf(0.025), 0.2, 0.1 * 2**0.5)
    assert found.value == approx(expected, abs=4 * found.error)


def test_windows_gets_no_more_workers_than_it_can_wait_on(monkeypatch):
    monkeypatch.setattr(design_command, "ProcessPoolExecutor", lambda workers, *_, **__: workers)
    monkeypatch.setattr(sys, "platform", "win32")
    assert design_command._pool(200) == 61


@pytest.mark.parametrize(("history", "current"), [((250, 500), (3, 6)), ((36, 404), (14, 94))])
def test_full_borrowing_borrows_the_history(history, current):
    fit = binomial([history], current, discount=1)
    assert (fit.borrowing.borrowed, fit.borrowing.method) == (history[1], "moments")
    assert f"{history[1]} patients borrowed" in str(fit)
    assert pp.compare([fit])["ess"] == (history[1],)
    assert (
        json.dumps(fit.summary().to_dict()["effective_sample_size"]["borrowed"])
        == f"{history[1]}.0"
    )


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"linear"}))
def test_fixed_discounts_borrow_the_weighted_size(name):
    model = pp.model(proper(name), **({"sigma": 1} if name == "normal" else {}))
    history = [study(name, 40, 1.0), study(name, 30, -0.5)]
    fit = pp.fit(model, historical=history, current=study(name, 12), discount=[0.3, 0.9])
    assert fit.borrowing.borrowed == approx(0.3 * 40 + 0.9 * 30)
    # A narrow prior goes through the moments, with no shortcut.
    narrow = [pp.Learned(3e6, 7e6), pp.Learned(9e6, 1e6)]
    assert fit.given(narrow).borrowing.borrowed == approx(0.3 * 40 + 0.9 * 30, rel=1e-5)


def test_a_model_with_no_size_by_moments_names_the_variance_ratio():
    fit = pp.fit("linear", historical=study("linear", 40), current=study("linear", 12))
    found = fit.borrowing
    assert (found.method, found.borrowed) == ("variance ratio", found.by_variance_ratio)
    assert "(by variance ratio)" in str(fit)
    assert "by variance ratio" in str(pp.compare([fit]))


def test_a_negative_elir_is_explained():
    fit = binomial([(0, 200)], (0, 20))
    size = pp.effective_sample_size(fit)
    assert size.elir < 0
    for text in str(size), size.to_dict()["notes"][0], pp.report(fit).html:
        assert "A negative ELIR is no count" in text
    assert "negative ELIR" not in str(pp.effective_sample_size(binomial([(8, 20)], (4, 10))))


def robust_fit(estimate=0.37):
    return pp.fit(
        pp.model("normal", baseline={"mean": 0, "sd": 3.74}),
        historical={"estimate": 0.48, "se": 0.121},
        current={"estimate": estimate, "se": 0.39},
        discount=pp.Robust(),
    )


def tipping_weight(estimate):
    """The weight at which the two components' surpluses, times their evidence, cancel."""
    terms = []
    for precision, total in (3.74**-2, 0), (3.74**-2 + 0.121**-2, 0.48 / 0.121**2):
        evidence = stats.norm.pdf(estimate, total / precision, (1 / precision + 0.39**2) ** 0.5)
        score = (total + estimate / 0.39**2) / (precision + 0.39**-2) ** 0.5
        terms.append(evidence * (stats.norm.cdf(score) - 0.975))
    return terms[0] / (terms[0] - terms[1])


def test_a_robust_fit_tips_by_its_weight():
    fit, rule = robust_fit(), pp.Success(above=0, probability=0.975)
    flips = pp.tipping_point(rule, control=fit)
    assert flips == approx([tipping_weight(0.37)])
    assert (flips.varied, flips.to_dict()["varied"]) == ("weight", "weight")
    assert "mixture weights from 0.398453 to 1" in str(flips)
    assert str(flips) in pp.report(fit, success=rule).cautions[0]
    assert pp.plots.tipping(rule, control=fit).get_xlabel() == "Mixture weight"
    fixed = pp.tipping_point(rule, control=fit, vary="discount")
    assert (fixed, fixed.varied) == (approx([0.191], abs=5e-4), "discount")
    with pytest.raises(InputError, match="no arm borrows by a rule with a weight"):
        pp.tipping_point(rule, control=fit.given(0.5), vary="weight")


def test_a_weight_that_tips_very_near_one_is_found_and_shown():
    flips = pp.tipping_point({"above": 0, "probability": 0.975}, control=robust_fit(-2.0))
    assert 1 - flips[0] == approx(1 - tipping_weight(-2.0), rel=1e-6)
    assert "from 1 - " in str(flips)


def test_a_robust_design_calibrates_its_weight():
    prior = pp.PowerPrior("beta-binomial", historical=counts((30, 60)), discount=pp.Robust())
    design = pp.Design(control=prior, n_control=30, success={"above": 0.3, "probability": 0.95})
    found = design.calibrate(type_one_error=0.1)

    def error(weight):
        events = np.arange(31)
        parts = [(1 - weight, 1, 1), (weight, 31, 31)]
        masses = [w * stats.betabinom.pmf(events, 30, a, b) for w, a, b in parts]
        tails = [stats.beta.sf(0.3, a + events, b + 30 - events) for _, a, b in parts]
        return stats.binom.pmf(events, 30, 0.3) @ (np.average(tails, 0, masses) > 0.95)

    assert error(found.value) <= 0.1 < error(found.value + 0.001)
    assert found.design.control.discount == pp.Robust(found.value)
    assert "largest mixture weight" in str(found)
    assert "largest fixed discount" in str(design.calibrate("discount", type_one_error=0.1))


def test_arguments_that_would_be_ignored_are_refused():
    history = [{"study": "1", "events": 8, "n": 20}, {"study": "0", "events": 6, "n": 18}]
    fit = pp.fit("beta-binomial", historical=history, current={"events": 4, "n": 9}, discount=0.5)
    for like in 20, {"events": 0, "n": 20}:
        with pytest.raises(pp.PowerPriorError, match="give the new study once"):
            fit.predictive(like, n=5)
    with pytest.raises(pp.PowerPriorError, match="unknown quadrature rule"):
        fit.cross_check("nonsense")
    with pytest.raises(pp.PowerPriorError, match="has no weight"):
        pp.Learned().at_weight(0.5)
    with pytest.raises(pp.PowerPriorError, match="label of one study and the position of another"):
        pp.plots.discount(fit, study=1, ax=Figure().subplots())
