"""Properties of borrowing that hold for every model."""

import pickle

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from support import oracle
from support.samples import ADDITIVE, MODELS, distance, proper, study

every_model = pytest.mark.parametrize("name", MODELS)
a_study = st.tuples(st.integers(10, 400), st.floats(-0.4, 0.4))
shapes = st.tuples(st.floats(0.4, 5), st.floats(0.4, 5))


def fit_of(name, history, current=(60, 0.1), **options):
    studies = [study(name, *each) for each in history]
    return pp.fit(name, historical=studies, current=study(name, *current), **options)


@every_model
@settings(max_examples=5)
@given(history=st.lists(a_study, min_size=2, max_size=2), current=a_study, prior=shapes)
def test_the_order_of_studies_does_not_matter(name, history, current, prior):
    rules = [pp.Learned(*prior), pp.Learned()]
    first = fit_of(name, history, current, discount=rules)
    second = fit_of(name, history[::-1], current, discount=rules[::-1])
    assert distance(first, second, [(0, 1), (1, 0)]) <= 2e-8


@pytest.mark.parametrize("name", ADDITIVE)
@settings(max_examples=4)
@given(history=st.lists(a_study, min_size=4, max_size=7), data=st.data())
@pytest.mark.slow
def test_nor_does_it_for_many(name, history, data):
    order = data.draw(st.permutations(range(len(history))))
    first, second = fit_of(name, history), fit_of(name, [history[k] for k in order])
    assert distance(first, second, list(zip(order, range(len(order)), strict=True))) <= 2e-6


@every_model
@settings(max_examples=5)
@given(kept=a_study, ignored=a_study, rule=st.sampled_from([0.5, pp.Learned(), pp.Learned(2, 3)]))
def test_a_study_fixed_at_zero_changes_nothing(name, kept, ignored, rule):
    both = fit_of(name, [ignored, kept], discount=[0, rule])
    assert distance(both, fit_of(name, [kept], discount=rule), [(1, 0)]) <= 1e-10


@every_model
@settings(max_examples=5)
@given(half=st.integers(5, 200), shift=st.floats(-0.4, 0.4), prior=shapes)
def test_a_shared_discount_gives_the_pooled_study(name, half, shift, prior):
    first, second = study(name, 2 * half, shift), study(name, 30, -shift)
    if name == "normal":
        precisions = np.array([first["se"], second["se"]]) ** -2
        mean = precisions @ [first["estimate"], second["estimate"]] / precisions.sum()
        pooled = {"estimate": mean, "se": precisions.sum() ** -0.5}
    elif name == "normal-unknown-variance":
        n, mean, sd = (np.array([first[key], second[key]]) for key in ("n", "mean", "sd"))
        centre = n @ mean / n.sum()
        squares = (n - 1) @ sd**2 + n @ (mean - centre) ** 2
        pooled = {"mean": centre, "sd": np.sqrt(squares / (n.sum() - 1)), "n": n.sum()}
    elif name == "multinomial":
        pooled = {"counts": np.add(first["counts"], second["counts"])}
    else:
        pooled = {key: first[key] + second[key] for key in first}  # lists of rows join
    current = study(name, 60, 0.1)
    shared = pp.fit(name, historical=[first, second], current=current, discount=pp.Shared(*prior))
    alone = pp.fit(name, historical=pooled, current=current, discount=pp.Learned(*prior))
    assert distance(shared, alone, [(0, 0), (1, 0)]) <= 2e-8


HARD = {
    "conflict": ([(100, 0), (200, 0.05), (50, -0.05), (400, 0)], (300, 1.2), pp.Learned()),
    "u-shaped": ([(100, 0), (200, 0.1), (50, -0.1), (80, 0)], (60, 0.2), pp.Learned(0.4, 0.4)),
    "identical": ([(100, 0)] * 4, (100, 0.3), pp.Learned()),
    "mixed sizes": ([(10, 0.2), (10**6, 0), (300, 0.05), (10**4, 0.01)], (200, 0.05), pp.Learned()),
}


@every_model
@pytest.mark.parametrize("kind", HARD)
@pytest.mark.slow
def test_the_two_rules_agree_within_their_errors(name, kind):
    history, current, rule = HARD[kind]
    history = history if name in ADDITIVE else history[:2]
    exact = fit_of(name, history, current, discount=rule, tolerance=1e-4)
    sampled = exact.replace(quadrature="quasi-monte-carlo", tolerance=5e-3)
    assert exact.weighted.quadrature == ("contour" if name in ADDITIVE else "product")
    gap = distance(exact, sampled, [(k, k) for k in range(len(history))])
    assert gap <= exact.numerical_error + sampled.numerical_error


@pytest.mark.parametrize("name", ADDITIVE)
@settings(max_examples=4)
@given(history=st.lists(a_study, min_size=3, max_size=3), current=a_study, prior=shapes)
def test_the_rules_for_many_studies_agree_with_the_product_rule(name, history, current, prior):
    product = fit_of(name, history, current, discount=pp.Learned(*prior), quadrature="product")
    for check in map(product.cross_check, ["contour", "table"]):
        assert check.difference <= check.other.numerical_error + product.numerical_error <= 2e-6


@every_model
def test_two_discounts_match_brute_force(name):
    fit = fit_of(name, [(80, 0.3), (150, -0.1)], discount=[pp.Learned(2, 1), pp.Learned(0.7, 3)])
    evidence, means = oracle.tensor_means(fit.log_marginal, [stats.beta(2, 1), stats.beta(0.7, 3)])
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-8)
    assert [a.mean() for a in fit.discounts] == pytest.approx(means, abs=1e-8)


@every_model
@settings(max_examples=5)
@given(first=a_study, second=a_study)
def test_more_data_follow_bayes_rule(name, first, second):
    start = fit_of(name, [(100, 0)], first)
    forward = start.update(study(name, *second))
    backward = fit_of(name, [(100, 0)], second).update(study(name, *first))
    assert distance(forward, backward, [(0, 0)]) <= 2e-8
    # The second study alone reweights the discount.
    a = np.array([0.1, 0.5, 0.9])
    gain = forward.discounts[0].logpdf(a) - start.discounts[0].logpdf(a)
    expected = forward.log_marginal(a) - start.log_marginal(a)
    assert gain == pytest.approx(expected - forward.log_evidence + start.log_evidence, abs=1e-8)


@every_model
def test_with_no_current_data_the_discount_keeps_its_prior(name):
    fit = pp.fit(proper(name), historical=study(name, 100), current=[], discount=pp.Learned(2, 5))
    assert fit.discounts[0].ppf([0.1, 0.9]) == pytest.approx(stats.beta.ppf([0.1, 0.9], 2, 5))
    assert fit.theta.figures == pytest.approx(fit.prior.theta.figures)
    assert fit.log_evidence == 0


@every_model
def test_huge_studies_in_conflict_are_said_and_barely_borrowed(name):
    fit = fit_of(name, [(10**6, 0)], (10**6, 0.3))
    assert 0 < fit.discounts[0].mean() < 1e-3
    assert abs(fit.theta.mean() - fit.given(0).theta.mean()) < 0.1 * fit.theta.std()
    assert "conflict" in str(fit.summary())


@every_model
@pytest.mark.parametrize("studies", [1, 2, 4])
def test_results_pickle_and_cannot_be_changed(name, studies):
    fit = fit_of(name, [(50 + k, 0) for k in range(studies)], tolerance=2e-2)
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit)
    assert copy.discounts[0].pdf(0.3) == fit.discounts[0].pdf(0.3)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        fit.prior = None
    with pytest.raises(ValueError, match="read-only"):
        fit.weighted.weights[0] = 1


@every_model
@pytest.mark.parametrize("studies", [1, 2])
@pytest.mark.slow
def test_joint_draws_follow_the_posterior(name, studies):
    fit = fit_of(name, [(200, 0.4), (100, 0)][:studies])
    draws = fit.draws(4000, seed=1)
    first = draws[fit.model.parameters[0]][0]
    for key, marginal in fit.parameters.items():
        assert stats.kstest(draws[key][0], marginal.cdf).pvalue > 1e-4
    for column, marginal in zip(draws["discount"][0].T, fit.discounts, strict=True):
        assert stats.kstest(column, marginal.cdf).pvalue > 1e-4
    # The first study lies above the current one, so borrowing more of it raises theta.
    assert stats.spearmanr(draws["discount"][0, :, 0], first).statistic > 0.1
    np.testing.assert_array_equal(fit.draws(4000, seed=1)["discount"], draws["discount"])


@pytest.mark.slow
def test_two_hundred_studies_and_the_limit():
    fit = fit_of("beta-binomial", [(50 + k, (k % 7 - 3) / 50) for k in range(200)])
    assert fit.numerical_error <= 1e-6
    assert fit.theta.mean() == pytest.approx(fit.given(0.5).theta.mean(), abs=fit.theta.std() / 10)
    with pytest.raises(ValueError, match="limit of 500"):
        fit_of("beta-binomial", [(50, 0)] * 501)
