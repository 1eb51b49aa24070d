"""What is asked of each cell. An expected value is a function of the oracle's `Belief`.

A figure may be off by the error that the fit states, carried to that figure's scale, and by the
oracle's own.
"""

import contextlib
import math
from unittest import mock

import numpy as np
from scipy import optimize

import powerprior as pp
from matrix.priors import AllOrNone, Common, Cut, Independent, beta
from powerprior.errors import ImproperError, InputError, UndefinedError, UnsupportedError

FEATURES = {}
SHARES = np.array([0.025, 0.5, 0.975])
SHARED = pp.Shared(2, 2)


def feature(function):
    FEATURES[function.__name__] = function
    return function


@feature
def evidence(cell):
    # The second fit is made now, after whatever else the rule has been used for.
    for name, fit in ("log evidence", cell.fit), ("refit", cell.refit()):
        cell.check(name, fit.log_evidence, lambda b: b.log_evidence, fit.numerical_error)
    row = np.linspace(0.2, 0.9, cell.count)[None]
    cell.check("log marginal", cell.fit.log_marginal(row).ravel(), lambda b: b.log_marginal(row))


@feature
def posterior(cell):
    for index, name in enumerate(cell.family.parameters):
        check_figures(cell, name, cell.fit.parameters[name], lambda b, k=index: b.parameter(k))
    if cell.is_empirical:
        cell.refuses("prior", UndefinedError, "no prior", lambda: cell.fit.prior.theta)
    elif cell.is_proper:
        prior = cell.fit.prior
        check_figures(cell, "prior", prior.theta, lambda b: b.prior.theta, prior.numerical_error)


def check_figures(cell, name, got, expected, error=None):
    mean, sd, *quantiles = got.figures
    error = (cell.error if error is None else error) * sd
    cell.check(f"{name} mean, SD", [mean, sd], lambda b: [expected(b).mean, expected(b).sd], error)
    cell.check(
        f"{name} quantiles", quantiles, lambda b: expected(b).quantile(SHARES, quantiles), error
    )


@feature
def discounts(cell):
    check_discounts(cell, "posterior", cell.fit, lambda b: b)
    if not cell.is_empirical:
        check_discounts(cell, "prior", cell.fit.prior, lambda b: b.prior)


def check_discounts(cell, name, belief, pick):
    got, error = np.array([each.figures for each in belief.discounts]), belief.numerical_error
    cell.check(f"{name} means", got[:, 0], lambda b: pick(b).discount_means, error)
    cell.check(f"{name} SDs", got[:, 1], lambda b: pick(b).discount_sds, error)
    learned = [k for k, column in enumerate(cell.oracle.discounts.T) if len(set(column)) > 2]
    if learned:
        study, place = cell.rng.choice(learned), cell.rng.integers(3)
        share, x = SHARES[place], got[study, 2 + place]
        label = f"{name} {share} quantile of study {study}"
        cell.check(label, x, lambda b: pick(b).discount_quantile(study, share, x), error)


@feature
def bayes_factor_for_borrowing(cell):
    if cell.is_proper or cell.is_empirical:
        check_factor(cell, {}, lambda b: b.log_evidence - b.at(0.0).log_evidence)
    else:
        cell.refuses("against none", ImproperError, "proper", lambda: pp.bayes_factor(cell.fit))


@feature
def bayes_factor_against(cell):
    check_factor(cell, {"against": 0.8}, lambda b: b.log_evidence - b.at(0.8).log_evidence)
    if "quadrature" not in cell.rule.options:  # which need not take one discount
        other = Common(cell.count, Cut(beta(2, 2)))
        check_factor(
            cell, {"against": SHARED}, lambda b: b.log_evidence - b.but(rule=other).log_evidence
        )


@feature
def bayes_factor_for_null(cell):
    values = cell.model.values
    null = cell.family.log_likelihood(cell.current, values)
    check_factor(cell, {"null": cell.truth}, lambda b: null - b.log_evidence)
    if len(values) > 1:
        k = cell.rng.integers(len(values))
        check_factor(
            cell,
            {"null": {cell.family.parameters[k]: values[k]}},
            lambda b: math.log(b.parameter(k).pdf(values[k]) / b.prior.parameter(k).pdf(values[k])),
        )


def check_factor(cell, arguments, expected):
    name = f"log factor {arguments}"
    if cell.is_empirical:
        return cell.refuses(
            name, UndefinedError, "chosen from", lambda: pp.bayes_factor(cell.fit, **arguments)
        )
    factor = pp.bayes_factor(cell.fit, **arguments)
    cell.check(name, factor.log, expected, factor.numerical_error)


@feature
def predictions(cell):
    x, planned = cell.model.prediction

    def expected(b):
        return b.weights @ cell.family.predictive_cdf(b.state, x, **planned)

    cell.check("posterior", cell.fit.predictive(**planned).cdf(x), expected, cell.error)
    if not cell.is_empirical:
        prior = cell.fit.prior
        got = prior.predictive(**planned).cdf(x)
        cell.check("prior", got, lambda b: expected(b.prior), prior.numerical_error)


@feature
def draws(cell):
    size = 2000
    drawn = {k: v[0] for k, v in cell.fit.draws(size, seed=cell.rng.integers(1000)).items()}

    def check_mean(name, values, expected):
        error = 5 * values.std(axis=0) / math.sqrt(size) + cell.error
        cell.check(name, values.mean(axis=0), expected, error)

    for k, name in enumerate(cell.family.parameters):
        values, centre = drawn[name], cell.oracle.parameter(k).mean
        check_mean(name, values, lambda b, k=k: b.parameter(k).mean)
        check_mean(f"{name} variance", (values - centre) ** 2, lambda b, k=k: b.parameter(k).var)
    a, centres = drawn["discount"], cell.oracle.discount_means
    check_mean("discounts", a, lambda b: b.discount_means)
    check_mean("discounts' variances", (a - centres) ** 2, lambda b: b.discount_sds**2)
    theta = drawn[cell.family.parameters[0]] - cell.oracle.theta.mean
    check_mean(
        "covariances of theta and the discounts",
        (a - centres) * theta[:, None],
        lambda b: b.weights * b.theta.parts.moment(1) @ (b.discounts - centres),
    )


#: An effect, the control's value that gives it with the treatment's, and the ranges it takes.
SCALES = {
    "difference": (0.15, lambda t, x: t - x, lambda support: True),
    "ratio": (1.3, lambda t, x: t / x, lambda support: support[0] == 0),
    "odds-ratio": (1.8, lambda t, x: t / (t + x * (1 - t)), lambda support: support == (0, 1)),
}


@feature
def contrasts(cell):
    treated = pp.fit(cell.model.built, current=cell.model.studies[6])
    index = cell.rng.integers(len(cell.family.parameters))
    for scale in SCALES:
        check_contrast(cell, treated, scale, index)


def check_contrast(cell, treated, scale, index):
    (x, control_at, takes), name = SCALES[scale], cell.family.parameters[index]
    treatment = cell.oracle.at(0.0).but(current=cell.model.studies[6]).parameter(index)

    def effect():
        return pp.contrast(treatment=treated, control=cell.fit, scale=scale, parameter=name)

    def above(b):
        t, steps = treatment.grid(b.level)
        return (steps * treatment.pdf(t)) @ b.parameter(index).cdf(control_at(t, x))

    def moments(b):
        control = b.parameter(index)
        if scale == "difference":
            return [treatment.mean - control.mean, math.sqrt(treatment.var + control.var)]
        moment = type(control).moment if scale == "ratio" else type(control).odds_moment
        first, second = (moment(treatment, k) * moment(control, -k) for k in (1, 2))
        return [first, math.sqrt(second - first**2)]

    if not takes(treatment.parts.support):
        return cell.refuses(f"{scale} of {name}", InputError, "ratio", effect)
    got = effect()
    error = got.numerical_error
    cell.check(f"{scale} of {name}, cdf", got.cdf(x), lambda b: 1 - above(b), error)
    cell.check(f"{scale} of {name}, moments", [got.mean(), got.std()], moments, error * got.std())


def size_error(cell, error):
    """A size goes as 1 / SD**2, and depends on the mean too. It is at most that of all the data."""
    everything = sum(map(cell.family.size, cell.model.studies[: cell.count]))
    return 4 * error * (everything + 2 * cell.family.size(cell.current))


@feature
def sizes(cell):
    size, got, family = pp.effective_sample_size(cell.fit), cell.fit.borrowing, cell.family
    error = size_error(cell, cell.error)
    cell.check("borrowed", [got.borrowed, size.borrowed], lambda b: b.borrowed, error)
    cell.check("by variance ratio", got.by_variance_ratio, lambda b: b.by_variance_ratio, error)
    assert got.method == ("moments" if family.moment_size else "variance ratio")


@feature
def prior_sizes(cell):
    size, family = pp.effective_sample_size(cell.fit), cell.family
    for name, is_known in ("elir", family.information), ("moment", family.moment_size):
        if cell.is_empirical or not is_known:
            kind = UnsupportedError if not is_known else UndefinedError
            kind = (
                (UnsupportedError, UndefinedError) if cell.is_empirical and not is_known else kind
            )
            cell.refuses(name, kind, "no prior|fisher_information", lambda n=name: getattr(size, n))
        elif not cell.is_proper and len(cell.oracle.discounts) > 1:
            continue  # these may diverge at small discounts, which a Gauss rule cannot tell
        elif name == "elir":
            # The manual gives it "about seven digits".
            cell.check(name, size.elir, lambda b: b.prior.elir, size.elir_error + 1e-7 * size.elir)
        else:
            error = size_error(cell, cell.fit.prior.numerical_error)
            cell.check(name, size.moment, lambda b: family.moment_size(b.prior), error)


def roots(function, points):
    signs = np.sign([function(x) for x in points])
    changes = np.flatnonzero(signs[1:] != signs[:-1])
    return [optimize.brentq(function, points[k], points[k + 1], xtol=1e-13) for k in changes]


@feature
def tipping(cell):
    oracle, is_robust = cell.oracle, isinstance(cell.oracle.rule, AllOrNone)
    check_tipping(cell, "discount", oracle.at, {"vary": "discount"} if is_robust else {})
    if is_robust:
        check_tipping(cell, "weight", lambda w: oracle.but(rule=oracle.rule._replace(weight=w)), {})


def check_tipping(cell, varied, at, arguments):
    """The threshold is set so that the verdict flips at a random place, and maybe elsewhere."""
    flip = at(cell.rng.uniform(0.1, 0.9)).theta
    margin = flip.mean - flip.sd
    doubt = flip.cdf(margin)
    expected = roots(lambda x: at(x).theta.cdf(margin) - doubt, np.linspace(1e-3, 1, 60) ** 2)
    rule = pp.Success(above=margin, probability=1 - doubt)
    got = pp.tipping_point(rule, control=cell.fit, **arguments)
    assert len(got) == len(expected), f"the {varied} tips at {expected}, not {tuple(got)}"
    cell.check(varied, tuple(got), lambda b: expected, 1e-8)
    assert any(high == 1 for _, high in got.met) == (at(1.0).theta.cdf(margin) < doubt)
    assert got.varied == varied


@feature
def leave_one_out(cell):
    margin = cell.model.values[0]
    rows = pp.leave_one_out(cell.fit, success=pp.Success(above=margin, probability=0.6))
    assert [row["study_left_out"] for row in rows] == ["(none)", *cell.fit.discounts.names]
    for study in range(cell.count):
        check_row(cell, rows[study + 1], [b.without(study) for b in cell.oracles], margin)


def check_row(cell, row, oracles, margin):
    name, error = f"without {row['study_left_out']}", row["numerical_error"]
    assert row["reason"] is None, f"{name}: {row['reason']}"
    columns = {
        "estimate": (lambda b: b.theta.mean, error * row["sd"]),
        "sd": (lambda b: b.theta.sd, error * row["sd"]),
        "probability": (lambda b: 1 - b.theta.cdf(margin), error),
        "ess": (lambda b: b.borrowed, size_error(cell, error)),
    }
    if cell.count > 1:
        columns["mean_discount"] = lambda b: b.discount_means.mean(), error
    for column, (expected, allowed) in columns.items():
        cell.check(f"{name}, {column}", row[column], expected, allowed, oracles)


@feature
def design(cell):
    """One arm, whose true value is at the margin."""
    margin, size = cell.model.values[0], cell.model.size
    rule = pp.Success(above=margin, probability=0.55)

    def planned():
        return pp.Design(control=cell.fit.prior, n_control=size or 6, success=rule, simulations=2)

    def surplus(b, study):
        return 0.45 - b.but(current=study).theta.cdf(margin)

    if size is None:
        return cell.refuses("design", UnsupportedError, "censoring scheme", planned)
    sampling = cell.family.sampling(margin, size)
    if sampling is None:
        return check_simulation(cell, planned(), surplus)
    outcome, study = sampling

    def power(b):
        if hasattr(outcome, "pmf"):
            counts = range(int(outcome.isf(1e-11)) + 1)
            return outcome.pmf([y for y in counts if surplus(b, study(y)) > 0]).sum()
        points = outcome.ppf([1e-10, 1e-4, *np.linspace(0.02, 0.98, 7), 1 - 1e-4, 1 - 1e-10])
        edges = [points[0], *roots(lambda y: surplus(b, study(y)), points), points[-1]]
        return np.diff(outcome.cdf(edges))[int(surplus(b, study(points[0])) < 0) :: 2].sum()

    got = planned().assurance(control=margin)
    assert got.method == ("enumeration" if hasattr(outcome, "pmf") else "integration")
    cell.check("power", float(got.value), power, got.error)


def check_simulation(cell, planned, surplus):
    """The oracle analyses the very trials that were drawn, so two are enough for a sharp check."""
    with recording(type(cell.fit.model), cell.current) as trials:
        (row,) = planned.characteristics(control=cell.truth, compare=False)
    assert row["method"] == "simulation"
    # The table does not state its fits' errors. They are like this fit's, or within five digits.
    error, margin = max(3 * cell.error, 1e-5), cell.model.values[0]
    columns = {
        "bias": (lambda b: b.theta.mean - margin, error * cell.oracle.theta.sd),
        "discount": (lambda b: b.discount_means.mean(), error),
        "ess_mean": (lambda b: b.borrowed, size_error(cell, error)),
    }
    if min(abs(surplus(cell.oracle, trial)) for trial in trials) > error:
        columns["power"] = lambda b: surplus(b, b.current) > 0, 0
    fits = [[b.but(current=trial) for trial in trials] for b in cell.oracles]
    for column, (each, allowed) in columns.items():
        cell.check(column, row[column], lambda bs, f=each: np.mean([*map(f, bs)]), allowed, fits)


@contextlib.contextmanager
def recording(model_class, fields):
    """The fields of each study that the model simulates."""
    trials, simulate = [], model_class.simulate

    def spy(*arguments):
        study = simulate(*arguments)
        trials.append({field: getattr(study, field) for field in fields})
        return study

    with mock.patch.object(model_class, "simulate", spy):
        yield trials


def refusal_of(cell):
    """The documented refusal of the whole analysis, if there is one."""
    rule = cell.oracle.rule
    needs_proper = isinstance(rule, AllOrNone) or (
        isinstance(rule, Independent) and not rule.normalized
    )
    if needs_proper and not cell.is_proper:
        return ImproperError, "proper baseline"
    if cell.rule.options.get("quadrature") == "table" and len(cell.family.parameters) > 1:
        return InputError, "additive_statistic"
    if cell.rule.options.get("quadrature") == "contour" and not cell.model.built.supports("kernel"):
        return InputError, "kernel"
    return None
