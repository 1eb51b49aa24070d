"""The headline effective sample size and the conflict check, as the summary shows them."""

import pickle

import pytest
from scipy import stats

import powerprior as pp
from powerprior.fitting.borrowing import borrowing


def binomial(current, *historical, **options):
    current, *historical = ({"events": events, "n": n} for events, n in (current, *historical))
    return pp.fit("beta-binomial", current=current, historical=historical, **options)


def test_the_size_by_moments_and_by_the_ratio_of_variances():
    fit = binomial((4, 10), (8, 20), discount=0.5)
    ratio = stats.beta.var(5, 7) / stats.beta.var(9, 13)
    assert (borrowing(fit).total, borrowing(fit).borrowed) == (20, 10)
    assert borrowing(fit).by_variance_ratio == pytest.approx(10 * (ratio - 1))
    assert fit.summary().to_dict()["effective_sample_size"] == pytest.approx(
        borrowing(fit).to_dict()
    )
    assert "10 patients borrowed" in str(fit)
    assert f"by variance ratio    {10 * (ratio - 1):.4g} borrowed" in str(fit)
    assert borrowing(fit.given(0)).borrowed == 0


def test_a_normal_history_counts_its_weighted_patients():
    studies = {"historical": {"estimate": 9, "se": 0.2}, "current": {"estimate": 1, "se": 0.4}}
    counted = pp.fit(pp.model("normal", sigma=2), **studies, discount=0.3)
    assert borrowing(counted).borrowed == pytest.approx(30)
    uncounted = pp.fit("normal", **studies, discount=0.3)
    assert borrowing(uncounted).borrowed is None
    assert "2.2 times the current data" in str(uncounted)


def test_the_size_is_in_the_unit_of_the_data():
    def borrowed(unit):
        history, current = ({"events": e, "exposure": t * unit} for e, t in [(90, 200), (40, 100)])
        return borrowing(pp.fit("poisson", historical=history, current=current))

    assert borrowed(365).borrowed == pytest.approx(365 * borrowed(1).borrowed)
    assert "units of exposure borrowed" in str(borrowed(1))


def test_borrowing_can_be_negative():
    assert borrowing(binomial((1, 40), (30, 100))).borrowed < 0


def test_an_undefined_size_says_why():
    assert "undefined: there are no current data" in str(binomial((0, 0), (30, 100)))
    history = {"mean": 0, "sd": 1, "n": 50}
    for n, sd, reason in [(1, 0, "needs a proper baseline"), (2, 1, "not a finite")]:
        current = {"mean": 0, "sd": sd, "n": n}
        fit = pp.fit("normal-unknown-variance", historical=history, current=current, discount=0.5)
        assert borrowing(fit).borrowed is None
        assert reason in fit.summary().to_dict()["effective_sample_size"]["reason"]


def test_conflict_is_said():
    fit = binomial((12, 30), (43, 50))
    assert fit.discounts[0].mean() == pytest.approx(0.090280, abs=5e-7)
    assert fit.conflict.probability == pytest.approx(stats.betabinom.cdf(12, 30, 44, 8))
    assert "studies conflict" in str(fit)
    assert "lower prior-predictive tail probability of events is 2.1e-05" in str(fit)


@pytest.mark.parametrize("studies", [0, 1, 3])
def test_the_word_conflict_appears_only_when_there_is_one(studies):
    assert "conflict" not in str(binomial((20, 100), *[(20, 100)] * studies)).lower()


def test_conflicts_that_cancel_in_the_pool_show_by_study():
    fit = binomial((50, 100), (20, 100), (50, 100), (80, 100), (0, 0), discount=0.5)
    conflict = pickle.loads(pickle.dumps(fit.conflict))
    assert not conflict.found
    assert conflict.conflicting == ("study 1", "study 3")
    first = conflict.studies["study 1"]
    assert (first.side, first.threshold) == ("upper", 0.025 / 3)
    assert first.probability == pytest.approx(stats.betabinom.sf(49, 100, 21, 81))
    assert "study 3 conflicts with the current data" in str(fit)
    rows = fit.summary().to_dict()["conflict"]["studies"]
    assert [row["found"] for row in rows] == [True, False, True]


def test_the_checks_by_study_allow_for_their_number():
    assert binomial((50, 100), (35, 100)).conflict.found
    assert not binomial((50, 100), (35, 100), *[(50, 100)] * 9, discount=1).conflict.conflicting


def test_a_study_that_predicts_nothing_alone_is_left_out():
    history = [{"mean": 0, "sd": 0, "n": 1}, {"mean": 0, "sd": 1, "n": 30}]
    current = {"mean": 0.1, "sd": 1, "n": 30}
    fit = pp.fit("normal-unknown-variance", historical=history, current=current, discount=1)
    assert list(fit.conflict.studies) == ["study 2"]
