"""What the plots draw, against routes that share no code with them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

import powerprior as pp
from powerprior import plots
from support.drawing import BINOMIAL, axes, counts, curve, estimate, legend, segments, texts

A = np.linspace(0, 1, 2001)


def assert_proportional(ax, label, density):
    """The points lie on the density, and the lines between them stay close to it."""
    x, y = curve(ax, label)
    best = np.abs(y - 1).argmin()
    scale = y[best] / density(x[best : best + 1])[0]
    assert y == pytest.approx(scale * density(x), rel=1e-4, abs=1e-5)
    assert y.max() >= 0.999
    thirds = x[:-1] + np.diff(x) / 3
    visible = (y[:-1] < 1.1) & (y[1:] < 1.1)
    assert np.abs(np.interp(thirds, x, y) - scale * density(thirds))[visible].max() < 0.005


def test_a_learned_prior_likelihood_and_posterior():
    ax = plots.posterior(
        pp.fit(BINOMIAL, historical=counts(8, 20), current=counts(9, 12)), ax=axes()
    )

    def prior(x):
        return integrate.fixed_quad(
            lambda a: stats.beta.pdf(x[:, None], 1 + 8 * a, 1 + 12 * a), 0, 1, n=80
        )[0]

    assert_proportional(ax, "Prior", prior)
    assert_proportional(ax, "Likelihood", lambda x: stats.binom.pmf(9, 12, x))
    assert_proportional(ax, "Posterior", lambda x: prior(x) * stats.binom.pmf(9, 12, x))


@given(st.floats(-6, 3), st.floats(-30, 30), st.floats(0.01, 1), st.sampled_from([0, 1e6]))
def test_all_three_curves_are_right_at_any_widths(log_se, gap, discount, offset):
    se, model = 10**log_se, pp.model("normal", baseline={"mean": offset, "sd": 3})
    history, current = estimate(offset, se), estimate(offset + gap, 1)
    ax = plots.posterior(
        pp.fit(model, historical=history, current=current, discount=discount), ax=axes()
    )
    precision = 1 / 9 + discount / se**2
    after = stats.norm(offset + gap / (precision + 1), (precision + 1) ** -0.5)
    for label, exact in [("Likelihood", stats.norm(offset + gap)), ("Posterior", after)]:
        x, y = curve(ax, label)
        assert y == pytest.approx(exact.pdf(x) / exact.pdf(exact.mean()), abs=3e-3)
        assert y.max() == pytest.approx(1)
        assert ax.get_xlim()[0] < exact.ppf(0.005) < exact.ppf(0.995) < ax.get_xlim()[1]
    assert_proportional(ax, "Prior", stats.norm(offset, precision**-0.5).pdf)


def test_a_thin_spike_is_drawn_and_does_not_hide_the_bulk():
    model = pp.model("normal", baseline={"sd": 5})
    data = {"historical": estimate(0.123, 0.001), "current": estimate(3.5, 1)}
    ax = plots.posterior(pp.fit(model, **data, discount=pp.Robust(0.5)), ax=axes())
    spike = stats.norm(0.123 / (1 + 4e-8), (1e6 + 1 / 25) ** -0.5)
    assert_proportional(
        ax, "Posterior", lambda x: (spike.pdf(x) + stats.norm.pdf(x, 0, 5)) * stats.norm.pdf(x, 3.5)
    )
    x, y = curve(ax, "Posterior")
    assert y[x > 1].max() == pytest.approx(1)
    assert y[x < 1].max() > 1.2


def test_a_prior_with_very_heavy_tails_stays_in_the_picture():
    history, current = {"mean": 0, "sd": 1, "n": 50}, {"mean": 3, "sd": 1, "n": 16}
    fit = pp.fit(
        "normal-unknown-variance",
        historical=history,
        current=current,
        discount=pp.Learned(0.1, 0.1),
    )
    ax = plots.posterior(fit, ax=axes())
    x, y = curve(ax, "Prior")
    assert x[y.argmax()] == pytest.approx(0, abs=0.01)
    assert 2 < ax.get_xlim()[1] < 50


def test_zero_events_give_a_pole():
    none = {"events": 0, "exposure": 30}
    ax = plots.posterior(pp.fit("poisson", historical=none, current=none, discount=0.5), ax=axes())
    assert_proportional(ax, "Posterior", stats.gamma(0.5, scale=1 / 45).pdf)
    assert_proportional(ax, "Likelihood", lambda x: np.exp(-30 * x))
    assert curve(ax, "Posterior")[1][0] > ax.get_ylim()[1]


def test_one_of_several_parameters():
    study = {"mean": 3, "sd": 2, "n": 10}
    fit = pp.fit("normal-unknown-variance", historical=study, current=study, discount=0.5)
    ax = plots.posterior(fit, parameter="sd", ax=axes())
    for label, weight in [("Prior", 0.5), ("No borrowing", 1), ("Posterior", 1.5)]:
        variance = stats.invgamma(5 * weight, scale=18 * weight)
        assert_proportional(ax, label, lambda x, v=variance: v.pdf(x**2) * x)


def test_priors_that_do_not_exist():
    fit = pp.fit("normal", historical=estimate(0, 1), current=estimate(3, 1), discount=0)
    ax = plots.posterior(fit, ax=axes())
    assert len(curve(ax, "Prior: improper")[0]) == 0
    chosen = fit.given(pp.EmpiricalBayes())  # the prior's variance is 3^2 - 1
    ax = plots.posterior(chosen, ax=axes())
    assert_proportional(ax, "Prior at the chosen discount", stats.norm(0, 8**0.5).pdf)
    ax = plots.discount(chosen, ax=axes())
    assert np.ravel(curve(ax, "Posterior")) == pytest.approx([1 / 8, 1], rel=1e-6)
    assert "No prior: chosen from the current data" in legend(ax)


@pytest.mark.parametrize("shape", [1, 0.5])
def test_a_discounts_densities(shape):
    data = {"historical": counts(8, 20), "current": counts(9, 12)}
    ax = plots.discount(pp.fit(BINOMIAL, **data, discount=pp.Learned(shape, shape)), ax=axes())

    def joint(a):
        return stats.beta.pdf(a, shape, shape) * stats.betabinom.pmf(9, 12, 1 + 8 * a, 1 + 12 * a)

    x, y = curve(ax, "Posterior")
    assert y == pytest.approx(joint(x) / integrate.quad(joint, 0, 1)[0], rel=1e-6)
    x, y = curve(ax, "Prior")
    assert y == pytest.approx(stats.beta.pdf(x, shape, shape))
    assert ax.get_ylim()[1] < 10


def test_a_tiny_discount_is_a_density_of_its_logarithm():
    fit = pp.fit("normal", historical=estimate(0, 0.03), current=estimate(20, 1))
    ax = plots.discount(fit, ax=axes())

    def joint(log):
        return 10**log * stats.norm.pdf(20, 0, np.sqrt(1 + 0.03**2 / 10**log))

    x, y = curve(ax, "Posterior")
    total = integrate.quad(joint, -16, 0, points=[-7, -6, -5, -4], epsabs=0)[0]
    assert ax.get_xscale() == "log"
    assert y == pytest.approx(joint(np.log10(x)) / total, rel=1e-5)
    assert np.trapezoid(y, np.log10(x)) == pytest.approx(1, abs=0.01)


def test_a_sampled_fit_against_a_product_rule():
    history = [counts(8, 20), counts(5, 60)]
    fit = pp.fit(
        BINOMIAL, historical=history, current=counts(9, 30), quadrature="quasi-monte-carlo"
    )
    nodes, weights = special.roots_sh_legendre(40)

    def evidence(first):  # at the nodes of the second discount
        shapes = 1 + 8 * first[:, None] + 5 * nodes, 1 + 12 * first[:, None] + 55 * nodes
        return stats.betabinom.pmf(9, 30, *shapes) * weights, shapes

    masses, (alpha, beta) = evidence(nodes)
    masses *= weights[:, None]
    x, y = curve(plots.discount(fit, study=0, ax=axes()), "Posterior")
    assert y == pytest.approx(evidence(x)[0].sum(axis=1) / masses.sum(), rel=5e-3)
    assert len(fit.weighted.weights) > 10_000  # so the curve is drawn from a part of them
    x, y = curve(plots.posterior(fit, ax=axes()), "Posterior")
    exact = (stats.beta.pdf(x[:, None, None], alpha + 9, beta + 21) * masses).sum(axis=(1, 2))
    assert y == pytest.approx(exact / exact.max(), abs=1e-3)


def test_a_robust_discount_has_two_masses():
    fit = pp.fit(
        BINOMIAL, historical=[counts(3, 10), counts(5, 10)], current=counts(9, 12),
        discount=pp.Robust(0.7),
    )  # fmt: skip
    ax = plots.discount(fit, ax=axes())
    odds = np.array([0.3 / 13, 0.7 * stats.betabinom.pmf(9, 12, 9, 13)])
    assert np.array(curve(ax, "Posterior")) == pytest.approx(np.array([[0, 1], odds / odds.sum()]))
    assert curve(ax, "Prior")[1] == pytest.approx([0.3, 0.7])


def test_each_studys_discount_is_in_its_own_row():
    history = [counts(8, 20, "fixed"), counts(0, 0, "empty")]
    fit = pp.fit(BINOMIAL, historical=history, current=counts(1, 5), discount=[0.3, pp.Learned(2)])
    ax = plots.discount(fit, ax=axes())
    x, y = curve(ax, "Posterior")
    assert (x, y.round()) == (pytest.approx([0.3, 2 / 3]), pytest.approx([0, 1]))
    assert segments(ax)[-1][:2] == pytest.approx(np.sqrt([0.025, 0.975]))
    x, y = curve(plots.discount(fit, study="empty", ax=axes()), "Posterior")
    assert y == pytest.approx(2 * x, abs=1e-9)


def test_forest_rows():
    history = [counts(0, 20, "A"), counts(0, 0, "B"), counts(30, 90, "C")]
    fit = pp.fit(BINOMIAL, historical=history, current=counts(9, 12), discount=[0.25, 1, 0.5])
    ax = plots.forest(fit, ax=axes())
    exact = {0: stats.beta(1, 21), 2: stats.beta(31, 61), 3: stats.beta(10, 4)}
    exact[4] = stats.beta(25, 39)
    expected = np.array([[*each.interval(0.95), row] for row, each in exact.items()])
    assert segments(ax) == pytest.approx(expected)
    assert curve(ax, "Historical")[0] == pytest.approx([1 / 22, 31 / 92])
    assert np.array(curve(ax, "Observed")).tolist() == [[0, 0.75], [0, 3]]
    assert [t.get_text() for t in ax.get_yticklabels()] == ["A", "B", "C", "Current", "Posterior"]
    cells = {(text.get_text(), text.xy[1]) for text in ax.texts}
    assert {("0.25", 0), ("0.5", 2), ("no interval alone", 1), ("0.391 (0.276, 0.512)", 4)} <= cells


def test_a_very_wide_study_ends_in_arrowheads():
    history = [estimate(0, 1), estimate(1, 1), estimate(0, 1000)]
    ax = plots.forest(pp.fit("normal", historical=history, current=estimate(1, 1)), ax=axes())
    assert np.ptp(ax.get_xlim()) < 6
    assert {"<", ">"} <= {line.get_marker() for line in ax.lines}


@pytest.mark.parametrize(("se", "scale"), [(0.5, "linear"), (0.001, "symlog")])
def test_the_bound_crosses_the_margin_at_the_tipping_point(se, scale):
    fit = pp.fit("normal", historical=estimate(0, se), current=estimate(3, 1))
    ax = plots.tipping(pp.Success(above=0, probability=0.975), control=fit, ax=axes())
    z = special.ndtri(0.975)
    x, y = curve(ax, "2.5% quantile: must be above 0")
    precision = 1 + x / se**2
    assert y == pytest.approx(3 / precision - z / np.sqrt(precision), abs=1e-9)
    assert curve(ax, "Posterior median")[1] == pytest.approx(3 / precision)
    assert curve(ax, "Tipping point")[0][0] == pytest.approx(((3 / z) ** 2 - 1) * se**2)
    assert (x[0], x[-1], ax.get_xscale()) == (0, pytest.approx(1), scale)
    strip = sorted((text.get_position()[0], text.get_text()) for text in ax.texts)
    assert [text for _, text in strip] == ["Rule met", "Rule not met"]


def test_a_two_arm_bound_by_direct_integration():
    control = pp.fit(BINOMIAL, historical=counts(30, 60), current=counts(4, 20))
    treated = pp.fit(BINOMIAL, current=counts(5, 30))
    rule = pp.Success(below=1, probability=0.9, scale="ratio")
    ax = plots.tipping(rule, treatment=treated, control=control, ax=axes())

    def chance(a, ratio):
        density = stats.beta.pdf(A, 5 + 30 * a, 17 + 30 * a)
        return integrate.simpson(density * stats.beta.cdf(ratio * A, 6, 26), x=A)

    assert list(map(chance, *curve(ax, "90% quantile"))) == pytest.approx(
        [0.9] * len(ax.lines[0].get_xdata()), abs=1e-6
    )
    flip = optimize.brentq(lambda a: chance(a, 1) - 0.9, 0, 1)
    assert curve(ax, "Tipping point")[0][0] == pytest.approx(flip, rel=1e-5)


def test_two_flips_and_an_improper_fit_at_zero():
    fit = pp.fit("normal", historical=estimate(0.22, 0.1), current=estimate(0.1, 0.1))
    rule = pp.Success(above=0, probability=0.9) & pp.Success(below=0.15, probability=0.5)
    ax = plots.tipping(rule, control=fit, ax=axes())
    assert next(text for text in legend(ax) if text.startswith("Tipping points")).endswith("0.7143")
    assert [text.get_text().removeprefix("Rule ") for text in ax.texts][-2:] == ["met", "not met"]
    ax = plots.tipping(pp.Success(above=0, probability=0.9), control=fit.prior, ax=axes())
    x, y = curve(ax, "10% quantile")
    assert math.isnan(y[0])
    assert y[1:] == pytest.approx(stats.norm.ppf(0.1, 0.22, 0.1 / np.sqrt(x[1:])))


def test_a_comparison_shows_verdicts_failures_and_unfair_rows(tmp_path):
    path = tmp_path / "trial.csv"
    path.write_text("study,source,events,n\nOld,historical,30,60\nNew,current,1,12\n")
    table = pp.sensitivity(
        path,
        models=[BINOMIAL, "normal"],
        discounts=[0, 1, pp.Robust()],
        success=pp.Success(above=0.3, probability=0.95),
    )
    ax = plots.comparison(table, ax=axes())
    drawn = {row: (low, high) for low, high, row in segments(ax)}
    assert drawn[0] == pytest.approx(stats.beta(2, 12).interval(0.95))
    assert drawn[1] == pytest.approx(stats.beta(32, 42).interval(0.95))
    assert sorted(drawn) == [0, 1, 2, 3, 4]
    assert 1 in curve(ax, "Rule met")[1]
    assert 0 in curve(ax, "Rule not met")[1]
    assert curve(ax, "Margin")[0][0] == 0.3
    assert [text.xy[1] for text in ax.texts if text.get_text() == "not computed"] == [5]
    assert [text.xy[1] for text in ax.texts if "†" in text.get_text()] == [3, 4]


def test_a_margin_on_another_scale_is_not_drawn():
    table = pp.compare(
        pp.fit(BINOMIAL, current=counts(0, 12)),
        treatment=pp.fit(BINOMIAL, current=counts(5, 12)),
        success=pp.Success(above=0.1, probability=0.9, scale="difference"),
        scale="ratio",
    )
    ax = plots.comparison(table, ax=axes())
    assert legend(ax) == ["Rule met"]
    assert ax.get_xscale() == "log"
    assert any(text.startswith("median") for text in texts(ax))  # the mean is infinite


def normal_design(**changes):
    model = pp.model("normal", sigma=1)
    return pp.Design(
        control=pp.PowerPrior(model, historical=estimate(0, 0.1), discount=0.5),
        treatment=pp.PowerPrior(model),
        n_control=50,
        n_treatment=100,
        success=pp.Success(above=0, probability=0.975, scale="difference"),
        **changes,
    )


def test_type_one_error_and_power_in_closed_form():
    ax = plots.drift(normal_design(), effect=0.4, ax=axes())
    for kind, borrowed in [("as planned", 50), ("no borrowing", 0), ("full borrowing", 100)]:
        own = 50 / (50 + borrowed)
        needed = special.ndtri(0.975) * math.sqrt(1 / 100 + 1 / (50 + borrowed))
        for figure, effect in [("Type I error", 0), ("Power at difference 0.4", 0.4)]:
            x, y = curve(ax, f"{figure}, {kind}")
            exact = stats.norm.sf(needed, effect + (1 - own) * x, math.sqrt(0.01 + own**2 / 50))
            assert y == pytest.approx(exact, abs=1e-6)
    assert not any("Power" in text for text in legend(plots.drift(normal_design(), ax=axes())))


def test_a_simulated_design_has_error_bars():
    design = normal_design(method="simulation", simulations=100)
    ax = plots.drift(design, control=[0.5, 0.3], compare=False, ax=axes())
    x, y = curve(ax, "Type I error")
    assert x.tolist() == [0.3, 0.5]
    assert y == pytest.approx(normal_design().type_one_error(control=x), abs=0.15)
    bars = np.array(ax.collections[0].get_segments())[:, :, 1]
    smoothed = (100 * y + 0.5) / 101  # as in a design's tables, so that no bar has length 0
    assert bars[:, 1] == pytest.approx(y + 2 * np.sqrt(smoothed * (1 - smoothed) / 100))


def test_the_other_shares_make_room_as_one_drifts():
    prior = pp.PowerPrior("multinomial", historical={"counts": {"a": 2, "b": 3}}, discount=0)
    rule = pp.Success(above=0.5, probability=0.9, parameter="b")
    design = pp.Design(control=prior, n_control=20, success=rule, simulations=100)
    x, y = curve(plots.drift(design, compare=False, ax=axes()), "Success")
    events = np.arange(21)
    fewest = events[stats.beta.sf(0.5, 1 + events, 21 - events) > 0.9][0]
    assert y == pytest.approx(stats.binom.sf(fewest - 1, 20, x), abs=0.15)


def test_one_arm_by_enumeration():
    prior = pp.PowerPrior(BINOMIAL, historical=counts(12, 30), discount=0.5)
    design = pp.Design(
        treatment=prior, n_treatment=25, success=pp.Success(above=0.3, probability=0.9)
    )
    x, y = curve(plots.drift(design, ax=axes()), "Success, as planned")
    events = np.arange(26)
    wins = events[stats.beta.sf(0.3, 7 + events, 35 - events) > 0.9]
    assert y == pytest.approx(stats.binom.pmf(wins[:, None], 25, x).sum(axis=0), abs=1e-8)
    assert 0.3 in x


def test_an_impossible_treatment_value_leaves_a_gap():
    prior, rule = (
        pp.PowerPrior(BINOMIAL),
        pp.Success(above=-0.1, probability=0.9, scale="difference"),
    )
    design = pp.Design(control=prior, treatment=prior, n_control=20, n_treatment=20, success=rule)
    ax = plots.drift(design, control=[0.05, 0.2, 0.4], ax=axes())
    assert np.isnan(curve(ax, "Type I error")[1]).tolist() == [True, False, False]
    assert np.isfinite(curve(ax, "Power at difference 0")[1]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"control": 0.1}, "at least two true values"),
        ({"treatment": [0, 1]}, "as control="),
        ({"effect": -1}, "has no power"),
        ({"effect": "large"}, "effect"),
    ],
)
def test_bad_scenarios_are_refused(arguments, message):
    with pytest.raises(pp.PowerPriorError, match=message):
        plots.drift(normal_design(), **arguments, ax=axes())
