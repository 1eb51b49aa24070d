"""Bad input, and quantities that an improper baseline leaves undefined."""

import math

import pytest
from scipy import stats

import powerprior as pp
from support.samples import study

GOOD = {"events": 4, "n": 10}
IMPROPER = ["poisson", "normal", "normal-unknown-variance"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"historical": {"events": 21, "n": 20}}, "historical study 1: .*events=21 and n=20"),
        ({"historical": [GOOD, {"study": "B", "events": -1, "n": 5}]}, "'B': events .* got -1"),
        ({"current": {"events": math.nan, "n": 5}}, "current study: events .* got nan"),
        ({"current": {"events": 2.5, "n": 5}}, "events must be a whole number, got 2.5"),
        ({"current": {"events": True, "n": 5}}, "events must be a number, got True"),
        ({"current": {"events": "3", "n": 5}}, "events must be a number, got '3'"),
        ({"current": {"event": 1, "n": 5}}, "'event'. Did you mean 'events'"),
        ({"current": {"events": 1}}, "'n' is missing"),
        ({"current": "4/10"}, "current must be a study"),
        ({"historical": [GOOD | {"source": "current"}]}, "source is 'current'"),
        (
            {"historical": [GOOD | {"arm": "control"}, GOOD | {"arm": "treatment"}]},
            "mixes the arms",
        ),
        ({"historical": [GOOD | {"study": "A"}] * 2}, "two historical studies are named 'A'"),
        ({"discount": 1.5}, r"discount must be in \[0, 1\], got 1.5"),
        ({"discount": True}, "discount must be a number, got True"),
        ({"discount": [0.5, 0.5]}, "2 entries for 1 historical"),
        ({"discount": [pp.Shared()]}, "a number or a Learned"),
        ({"discount": pp.Learned}, r"write Learned\(\)"),
        ({"discount": "lerned"}, "Did you mean 'learned'"),
        ({"discount": "0,5"}, "cannot read the discount '0,5'"),
        ({"discount": stats.norm(0.5, 0.1)}, r"within \[0, 1\]"),
        ({"discount": stats.bernoulli(0.5)}, "continuous"),
        ({"model": "binomial"}, "Did you mean 'beta-binomial'"),
        ({"model": "normal", "historical": {"estimate": 1, "se": 0}}, "se must be above 0, got 0"),
        ({"tolerance": 0}, "tolerance must be above 0"),
        ({"seed": -1}, "seed must not be negative"),
        ({"quadrature": "gird"}, "Did you mean 'grid'"),
        ({"quadrature": "grid", "historical": [GOOD] * 2}, "at most 1 learned"),
    ],
)
def test_bad_input_names_the_value_and_the_cause(arguments, message):
    arguments = {"model": "beta-binomial", "historical": GOOD, "current": GOOD} | arguments
    with pytest.raises(ValueError, match=message) as caught:
        pp.fit(**arguments)
    assert isinstance(caught.value, pp.PowerPriorError)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pp.model("beta-binomial", baseline={"alpah": 1}), "Did you mean 'alpha'"),
        (lambda: pp.model("normal", sigam=2), "Did you mean 'sigma'"),
        (lambda: pp.Learned(0, 1), "alpha must be above 0, got 0"),
        (lambda: pp.Learned(upper=0), "upper must be above 0"),
        (lambda: pp.Robust(1.2), "weight must be in"),
        (lambda: pp.Grid(3), "points must be from 9"),
        (lambda: pp.fit("beta-binomial", current=GOOD).theta.ppf(1.1), r"in \[0, 1\], got 1.1"),
        (lambda: pp.PowerPrior("beta-binomial", historical=GOOD).log_normalizer(-1), "got -1"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("options", [{"tolerance": 1e-17}, {"quadrature": pp.Grid(15)}])
def test_a_tolerance_that_cannot_be_met_raises(options):
    with pytest.raises(pp.PowerPriorError, match="cannot be met"):
        pp.fit("beta-binomial", historical=GOOD, current=GOOD, **options)


@pytest.mark.parametrize("name", IMPROPER)
@pytest.mark.parametrize(
    "quantity",
    [
        lambda fit: fit.prior.log_normalizer(0.5),
        lambda fit: fit.log_marginal(0),
        lambda fit: fit.given(0).log_evidence,
        lambda fit: fit.prior.given(0).theta,
        lambda fit: fit.given(pp.Robust()),
        lambda fit: fit.given(pp.Unnormalized()),
    ],
)
def test_what_needs_a_proper_baseline_raises(name, quantity):
    fit = pp.fit(name, historical=study(name, 50), current=study(name, 20))
    with pytest.raises(pp.PowerPriorError, match="needs a proper baseline"):
        quantity(fit)


@pytest.mark.parametrize("name", IMPROPER)
def test_the_summary_shows_the_rest(name):
    fit = pp.fit(name, historical=study(name, 50), current=study(name, 20))
    assert "(improper)" in str(fit)
    assert "needs a proper baseline" in str(fit.given(0))
    assert fit.discounts[0].pdf(0) == 0
    assert fit.prior.theta.var() == math.inf


def test_prior_moments_diverge_exactly_where_they_should():
    def theta(name, *shapes, studies=1):
        history = [study(name, 100)] * studies
        return pp.PowerPrior(name, historical=history, discount=pp.Learned(*shapes)).theta

    # The components have variance 0.01 / a, and E[1 / a] = (alpha + beta - 1) / (alpha - 1).
    assert theta("normal", 1, 1).mean() == 0
    assert theta("normal", 1.5, 1).var() == pytest.approx(0.03, rel=1e-8)
    assert theta("normal", 1, 1, studies=2).var() == pytest.approx(0.02 * math.log(2), rel=1e-7)
    assert theta("normal", 0.5, 1, studies=2).var() == math.inf
    assert theta("normal", 1.05, 1).var() == pytest.approx(0.21, rel=2e-7)
    with pytest.raises(pp.PowerPriorError, match="too heavy to give a variance"):
        theta("normal", 1.01, 1).var()
    assert theta("poisson", 1, 1).mean() == math.inf
    assert theta("poisson", 2, 1).mean() == pytest.approx(0.4 + 0.005 * 2, rel=1e-8)
    assert theta("poisson", 2, 1).var() == math.inf
    with pytest.raises(pp.PowerPriorError, match="too heavy to give a mean"):
        theta("normal", 0.5, 0.5).mean()


@pytest.mark.parametrize(
    ("baseline", "history"),
    [({}, {"mean": 1, "sd": 0, "n": 1}), ({"shape": -0.5}, {"mean": 1, "sd": 1, "n": 30})],
)
def test_a_partly_improper_power_prior_cannot_learn(baseline, history):
    model = pp.model("normal-unknown-variance", baseline=baseline)
    with pytest.raises(pp.PowerPriorError, match="proper at every discount"):
        pp.PowerPrior(model, historical=history)
    current = {"mean": 1, "sd": 1, "n": 30}
    assert pp.fit(model, historical=history, current=current, discount=0.5).theta.mean() == 1
