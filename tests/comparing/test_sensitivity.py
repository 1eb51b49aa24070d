import importlib
import itertools
import json
import math
import pickle

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import InputError
from powerprior.testing import registered
from support import ROOT

EXAMPLES = ROOT / "docs" / "examples"
VACCINE = EXAMPLES / "vaccine.csv"
RULE = pp.Success(above=-0.03, probability=0.95, scale="difference")
THREE = {"b": "beta-binomial", "p": "poisson", "n": "normal"}


def frame(columns, history, control, treatment=None):
    rows = [("historical", "control", *history), ("current", "control", *control)]
    rows += [("current", "treatment", *treatment)] if treatment else []
    return pd.DataFrame(rows, columns=["source", "arm", *columns.split()])


POOLED = frame("events n", (932, 1236), (426, 592), (415, 558))


def one_row(table, model, discount, **options):
    (row,) = pp.sensitivity(table, models=[model], discounts=[discount], **options)
    return row


def log_odds(*weighted):
    """The posterior of the log odds from (discount, events, non-events)."""
    precisions = [a / (1 / y + 1 / z) for a, y, z in weighted]
    total = sum(w * math.log(y / z) for w, (_, y, z) in zip(precisions, weighted, strict=True))
    return stats.norm(total / sum(precisions), sum(precisions) ** -0.5)


def expit_variance(normal):
    mean = normal.expect(special.expit)
    return normal.expect(lambda x: (special.expit(x) - mean) ** 2, epsabs=1e-14)


def test_a_row_against_direct_integration():
    row = one_row(POOLED, "beta-binomial", 0.5, success=RULE)
    control, treated = stats.beta(1 + 466 + 426, 1 + 152 + 166), stats.beta(416, 144)

    def above(margin):
        return integrate.quad(lambda x: control.pdf(x) * treated.sf(x + margin), 0.6, 0.85)[0]

    assert row["probability"] == pytest.approx(above(-0.03), abs=1e-8)
    assert row["verdict"] is bool(above(-0.03) > 0.95)
    assert row["estimate"] == pytest.approx(treated.mean() - control.mean())
    assert [above(row["lower"]), above(row["upper"])] == pytest.approx([0.975, 0.025], abs=1e-7)
    assert row["ess"] == 1236 / 2
    assert row["ess_by_variance_ratio"] == pytest.approx(
        592 * (stats.beta.var(427, 167) / control.var() - 1)
    )
    assert (row["mean_discount"], row["conversion"], row["reason"]) == (0.5, None, None)


def test_a_margin_stays_a_difference_of_probabilities():
    row = one_row(POOLED, "normal", 0.5, success=RULE)
    control, treated = log_odds((0.5, 932, 304), (1, 426, 166)), log_odds((1, 415, 143))
    expected = control.expect(
        lambda x: treated.sf(special.logit(special.expit(x) - 0.03)), lb=0, ub=2
    )
    assert row["probability"] == pytest.approx(expected, abs=1e-7)
    assert row["probability"] == pytest.approx(0.95, abs=0.02)
    ratio = expit_variance(log_odds((1, 426, 166))) / expit_variance(control)
    assert row["ess_by_variance_ratio"] == pytest.approx(592 * (ratio - 1), rel=1e-6)
    assert (row["conversion"], row["fair"], row["ess_unit"]) == ("log odds", True, "patients")


def test_a_learned_discount_through_log_odds():
    def evidence(a):
        scale = math.sqrt((1 / 932 + 1 / 304) / a + 1 / 426 + 1 / 166)
        return stats.norm.pdf(math.log(426 / 166), math.log(932 / 304), scale)

    def joint(a):
        return evidence(a) * log_odds((a, 932, 304), (1, 426, 166)).sf(special.logit(0.72))

    rule = pp.Success(above=0.72, probability=0.5)
    row = one_row(POOLED[:2], "normal", pp.Learned(), success=rule)
    expected = integrate.quad(joint, 0, 1)[0] / integrate.quad(evidence, 0, 1)[0]
    assert row["probability"] == pytest.approx(expected, abs=1e-7)


@given(st.integers(0, 40), st.integers(0, 40), st.floats(0, 1))
def test_an_odds_ratio_through_log_odds_is_lognormal(control, treated, discount):
    def cells(events):
        return (events, 40 - events) if 0 < events < 40 else (events + 0.5, 40.5 - events)

    table = frame("events n", (20, 50), (control, 40), (treated, 40))
    row = one_row(table, "normal", discount, scale="odds-ratio")
    first, second = (
        log_odds((1, *cells(treated))),
        log_odds((discount, 20, 30), (1, *cells(control))),
    )
    ratio = stats.lognorm(
        math.hypot(first.std(), second.std()), scale=math.exp(first.mean() - second.mean())
    )
    assert (row["lower"], row["upper"]) == pytest.approx(ratio.interval(0.95), rel=1e-6)
    assert row["estimate"] == pytest.approx(ratio.mean(), rel=1e-6)
    assert row["fair"] is (5 <= control <= 35 and 5 <= treated <= 35)


@pytest.mark.parametrize(("events", "fair"), [(10, True), (11, False)])
def test_poisson_is_marked_for_common_events(events, fair):
    table = pp.sensitivity(
        frame("events n", (6, 200), (events, 100)), models="poisson", discounts=1
    )
    assert table["estimate"] == pytest.approx([(6.5 + events) / 300])
    assert table["fair"] == (fair,)
    assert "n as exposure" in str(table)
    assert ("Not fair" in " ".join(table.notes)) is not fair


@pytest.mark.parametrize("unit", [1, 365.25])
def test_a_log_rate_reports_the_rate_and_the_exposure(unit):
    row = one_row(frame("events exposure", (90, 200 * unit), (30, 50 * unit)), "normal", 0.5)
    centre = (45 * math.log(0.45) + 30 * math.log(0.6)) / 75
    rate, alone = (
        stats.lognorm(75**-0.5, scale=math.exp(centre)),
        stats.lognorm(30**-0.5, scale=0.6),
    )
    assert row["estimate"] * unit == pytest.approx(rate.mean())
    assert row["ess"] / unit == pytest.approx(rate.mean() / rate.var() - alone.mean() / alone.var())
    assert row["ess_by_variance_ratio"] / unit == pytest.approx(50 * (alone.var() / rate.var() - 1))


def test_a_conversion_gives_only_the_first_parameter():
    table = frame("mean sd n", (5, 2, 40), (6, 2, 40))
    assert one_row(table, "normal", 1, parameter="mean")["sd"] == pytest.approx(2 / math.sqrt(80))
    assert "only 'mean'" in one_row(table, "normal", 1, parameter="sd")["reason"]


def test_patient_rows_are_converted_as_their_counts_are():
    patients = pd.DataFrame(
        {"source": ["historical"] * 30 + ["current"] * 20, "outcome": [1] * 4 + [0] * 46}
    )
    counts = frame("events n", (4, 30), (0, 20))
    assert pp.sensitivity(patients, models=THREE).rows == pp.sensitivity(counts, models=THREE).rows


def test_an_empty_study_is_not_given_a_log_odds():
    row = one_row(frame("events n", (30, 100), (0, 0)), "normal", 1)
    assert (row["median"], row["ess"]) == (pytest.approx(0.3), None)
    assert "n=0" in one_row(frame("events n", (0, 0), (30, 100)), "normal", 1)["reason"]


@pytest.mark.parametrize(
    ("models", "discounts", "along"),
    [
        (["beta-binomial"], [0, 0.1], ()),
        (["beta-binomial", "normal"], [0, 1], ("discount",)),
        (["beta-binomial", "poisson"], [0, 0.1], ("model",)),
        (THREE, [0, 1], ("discount", "model")),
    ],
)
def test_the_table_says_along_which_choice_the_verdict_changes(models, discounts, along):
    table = pp.sensitivity(pp.Trial(VACCINE), models=models, discounts=discounts, success=RULE)
    assert (table.changes_along, table.verdict_changes) == (along, bool(along))
    assert ("does not change" in table.notes[0]) is not bool(along)
    assert not any("evidence" in name for name in table.columns)


def test_a_row_that_fails_does_not_end_the_run():
    discounts = {"robust": pp.Robust(), "short": [0.5, 0.5], "half": 0.5}
    table = pp.sensitivity(POOLED, models=["poisson"], discounts=discounts, success=RULE)
    assert table["discount"] == ("robust", "short", "half")
    assert table["verdict"] == (None, None, False)
    assert "proper baseline" in str(table)
    assert "2 entries" in table[1]["reason"]
    assert pickle.loads(pickle.dumps(table)) == table


def test_both_arms_borrow_and_every_criterion_is_shown():
    more = pd.DataFrame([("historical", "treatment", 70, 100)], columns=POOLED.columns)
    rule = RULE & pp.Success(above=1, probability=0.5, scale="ratio")
    row = one_row(pd.concat([POOLED, more]), "beta-binomial", 1, success=rule)
    assert row["estimate"] == pytest.approx(486 / 660 - 1359 / 1830)
    ratio = stats.beta.var(416, 144) / stats.beta.var(486, 174)
    assert row["treatment_ess"] == 100
    assert row["treatment_ess_by_variance_ratio"] == pytest.approx(558 * (ratio - 1))
    assert row["probability_1"] > 0.8 > 0.5 > row["probability_2"] == row["probability"]


def test_models_of_one_family_get_their_baselines_as_labels():
    jeffreys = pp.model("beta-binomial", baseline={"alpha": 0.5, "beta": 0.5})
    table = pp.sensitivity(POOLED[:2], models=["beta-binomial", jeffreys, jeffreys], discounts=0)
    assert len(set(table["model"])) == 3
    assert "alpha=0.5" in table[1]["model"]
    assert table["estimate"] == pytest.approx([427 / 594, 426.5 / 593, 426.5 / 593])
    assert table.verdict_changes is None


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (frame("events n exposure", (5, 20, 33), (6, 20, 41)), {}, "cannot share a scale"),
        (frame("estimate se", (5, 1), (6, 1)), {}, "cannot be put on the scale"),
        (frame("events n", (5, 2), (6, 20)), {"models": "normal"}, "at most n"),
        (POOLED[:1], {}, "current"),
        (POOLED[:2], {"success": RULE}, "needs a treatment arm"),
        (POOLED[:2], {"scale": "ratio"}, "needs a treatment arm"),
        (POOLED, {"success": pp.Success(above=0.5, probability=0.9)}, "takes one arm"),
        (POOLED, {"discounts": [0, 1.5]}, "1.5"),
        (POOLED, {"discounts": []}, "discounts is empty"),
        (POOLED, {"discounts": [0.5] * 7000}, "limit of 20,000 rows"),
        (POOLED, {"discounts": itertools.repeat(0.5)}, "limit of 20,000"),
        (POOLED, {"models": ["poison"]}, "Did you mean 'poisson'"),
        (POOLED, {"tolerance": -1}, "tolerance"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        pp.sensitivity(table, **{"models": THREE} | options)


def test_an_outside_plugin_needs_no_further_code(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "powerprior-negative-binomial")
    table = frame("events n exposure", (300, 200, 200), (80, 50, 50))
    with registered(importlib.import_module("powerprior_negative_binomial")):
        model = pp.model("negative-binomial", baseline={"alpha": 2, "beta": 3}, dispersion=2)
        rows = pp.sensitivity(table, models=[model, "poisson", "normal"], discounts=0.5)
        size = pp.effective_sample_size(pp.Trial(table).prior(model, discount=0.5))
    assert rows[0]["estimate"] == pytest.approx(stats.betaprime.mean(232, 303, scale=2))
    assert rows["conversion"] == (None, None, "log rate")
    assert (size.elir, size.moment) == pytest.approx((101, 101), rel=1e-7)


def test_compare_ranks_evidence_only_within_a_family():
    binomial = pp.Trial(POOLED).fit("beta-binomial", discount=1)
    same = pp.compare([binomial, binomial.given(0), binomial.given(pp.EmpiricalBayes())])
    pooled = stats.betabinom.logpmf(426, 592, 933, 305)
    assert same["log_evidence"] == (pytest.approx(pooled), pytest.approx(-math.log(593)), None)
    poisson = pp.Trial(POOLED.rename(columns={"n": "exposure"})).fit("poisson", discount=1)
    mixed = pp.compare({"b": binomial, "p": poisson})
    assert "log_evidence" not in mixed.columns
    assert mixed["fair"] == (None, False)


def test_compare_maps_log_odds_back_and_refuses_other_scales():
    studies = [(math.log(y / z), math.sqrt(1 / y + 1 / z)) for y, z in [(932, 304), (426, 166)]]
    normal = pp.Trial(frame("estimate se", *studies)).fit("normal", discount=0)
    binomial = pp.Trial(POOLED).fit("beta-binomial")
    assert pp.compare([binomial, normal])[1]["median"] == pytest.approx(426 / 592)
    with pytest.raises(InputError, match="cannot share a scale"):
        pp.compare([binomial, pp.fit("normal", current={"estimate": 3, "se": 1})])
    with pytest.raises(InputError, match="one model"):
        pp.compare([binomial], treatment=normal)


@pytest.mark.parametrize(
    ("rule", "without_second"),
    [
        (pp.Shared(), pp.Shared()),
        ([0.2, 0.9, pp.Learned()], [0.2, pp.Learned()]),
        ({"study 3": 1, "study 1": 0.2, "study 2": 0}, [0.2, 1]),
        (pp.Ordered([2, 1, 0]), pp.Ordered([1, 0], [1, 2, 1])),
        (pp.Ordered([2, 1, 0], [1, 2, 3, 4]), pp.Ordered([1, 0], [1, 5, 4])),
    ],
)
def test_leave_one_out_is_the_fit_without_the_study(rule, without_second):
    history = [{"events": events, "n": 30} for events in (8, 20, 11)]
    fit = pp.fit("beta-binomial", historical=history, current={"events": 4, "n": 10}, discount=rule)
    table = pp.leave_one_out(fit)
    assert table["study_left_out"] == ("(none)", "study 1", "study 2", "study 3")
    expected = fit.replace(historical=history[::2], discount=without_second)
    assert table["estimate"][::2] == pytest.approx([fit.theta.mean(), expected.theta.mean()])


def test_leaving_out_the_only_study_is_no_borrowing():
    trial = pp.Trial(POOLED)
    control, treated = (
        trial.fit("beta-binomial", discount=1),
        trial.fit("beta-binomial", "treatment"),
    )
    table = pp.leave_one_out(control, treatment=treated, success=RULE)
    assert table[1]["estimate"] == pytest.approx(416 / 560 - 427 / 594)
    assert (table["verdict"], table[1]["ess"]) == ((False, True), 0)
    with pytest.raises(InputError, match="no historical study"):
        pp.leave_one_out(treated)


def printed_json(capsys, *arguments):
    assert main(["sensitivity", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_gives_the_same_table(capsys, tmp_path):
    options = "--models beta-binomial poisson --model normal --discounts 0 1 shared"
    rule = "--scale difference --above -0.03 --probability 0.95"
    saved = tmp_path / "table.csv"
    content = printed_json(capsys, VACCINE, *options.split(), *rule.split(), "--csv", saved)
    expected = pp.sensitivity(
        VACCINE, models=list(THREE.values()), discounts=[0, 1, pp.Shared()], success=RULE
    )
    assert content["rows"] == expected.rows
    assert content["changes_along"] == ["discount", "model"]
    assert saved.read_bytes().decode() == expected.to_csv()


def test_a_plan_names_models_with_their_baselines(capsys, tmp_path):
    POOLED[:2].to_csv(tmp_path / "trial.csv", index=False)
    plan = tmp_path / "plan.toml"
    start = 'data = "trial.csv"\nmodel = "beta-binomial"\nbaseline = {alpha = 9}\ndiscount = 0.3\n'
    plan.write_text(start)
    assert printed_json(capsys, plan)["rows"][-1]["discount"] == "0.3"
    plan.write_text(
        start + "[sensitivity]\ndiscounts = [0]\nmodels.planned = 'beta-binomial'\n"
        "models.other = {model = 'poisson', baseline = {shape = 4}}\n"
    )
    estimates = {row["model"]: row["estimate"] for row in printed_json(capsys, plan)["rows"]}
    assert estimates == pytest.approx({"planned": 435 / 602, "other": 430 / 592})
    plan.write_text(start + "[sensitivity]\ndiscount = [0]\n")
    assert main(["sensitivity", str(plan)]) == 1
    assert "Did you mean 'discounts'" in capsys.readouterr().err


def test_the_command_fails_when_no_row_can_be_computed(capsys):
    assert main(["sensitivity", str(VACCINE), "--model", "poisson", "--scale", "odds-ratio"]) == 1
    assert "no row could be computed" in capsys.readouterr().err


def test_rare_events_have_an_odds_ratio_under_poisson():
    table = frame("events n", (20, 1000), (8, 300), (3, 300))
    rule = pp.Success(below=0.8, probability=0.9, scale="odds-ratio")
    row = pp.sensitivity(table, models="poisson", discounts=0.5, success=rule)[0]
    treated, control = stats.gamma(3.5, scale=1 / 300), stats.gamma(18.5, scale=1 / 800)
    chance = control.expect(lambda p: treated.cdf(0.8 * p / (1 - 0.2 * p)), ub=0.2)
    mean = treated.expect(lambda p: p / (1 - p), ub=0.2) * (800 / 17.5 - 1)
    assert (row["probability"], row["estimate"]) == pytest.approx((chance, mean), abs=1e-8)


def test_the_median_is_printed_where_a_mean_diverges():
    table = frame("events n", (2, 100), (0, 30), (3, 30))
    rows = pp.sensitivity(table, models="beta-binomial", discounts=[0, 1], scale="ratio")
    assert rows[0]["estimate"] == math.inf
    assert "median" in str(rows)


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(InputError, match="unknown parameter 'thet'"):
        pp.sensitivity(VACCINE, models=THREE, parameter="thet")


def test_a_study_is_left_out_of_both_arms():
    a, b, treated_a, c = (
        {"study": name, "events": events, "n": 100}
        for name, events in [("A", 30), ("B", 25), ("A", 44), ("C", 55)]
    )

    def arm(events, *history):
        return pp.fit("beta-binomial", historical=history, current={"events": events, "n": 40})

    table = pp.leave_one_out(arm(10, a, b), treatment=arm(18, treated_a, c))
    assert table["study_left_out"] == ("(none)", "A", "B", "C")
    without_a = arm(18, c).theta.mean() - arm(10, b).theta.mean()
    without_c = arm(18, treated_a).theta.mean() - arm(10, a, b).theta.mean()
    assert table["estimate"][1::2] == pytest.approx((without_a, without_c))


def test_the_command_keeps_its_input(tmp_path, capsys):
    table, text = tmp_path / "trial.csv", "source,events,n\nhistorical,8,20\ncurrent,4,10\n"
    table.write_text(text)
    assert main(["sensitivity", str(table), "--model", "beta-binomial", "--csv", str(table)]) == 1
    assert "it is the input" in capsys.readouterr().err
    assert table.read_text() == text


def test_a_row_that_failed_keeps_its_labels_under_their_headings():
    model = pp.model("beta-binomial", baseline={"alpha": 0})
    data = ROOT / "docs" / "examples" / "vaccine.csv"
    lines = str(pp.sensitivity(data, models=[model], discounts={"a": 0.5, "b": "robust"}))
    heading, _, failed = (line.split()[:2] for line in lines.splitlines()[2:5])
    assert (heading, failed) == (["model", "discount"], ["beta-binomial", "b"])
