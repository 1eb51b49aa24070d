"""A high-precision route to a fit, from textbook formulas. It shares no code with the package."""

import mpmath as mp
import numpy as np
from scipy import interpolate, special, stats

DIGITS = 80

# Each family takes a baseline and weighted studies. It returns the log of the integral of
# prior kernel times likelihoods, and theta's mean, variance and distribution function.


def dirichlet(shapes, weighted_counts):
    log_constant = 0
    for counts, w in weighted_counts:
        shapes = [s + w * c for s, c in zip(shapes, counts, strict=True)]
        log_constant += w * (mp.loggamma(sum(counts) + 1) - sum(mp.loggamma(c + 1) for c in counts))
    total = sum(shapes)
    a, b = shapes[0], total - shapes[0]
    log_total = log_constant + sum(map(mp.loggamma, shapes)) - mp.loggamma(total)
    variance = a * b / total**2 / (total + 1)
    return log_total, a / total, variance, lambda x: special.betainc(float(a), float(b), x)


def beta_binomial(baseline, weighted):
    shapes = [mp.mpf(baseline.get("alpha", 1)), mp.mpf(baseline.get("beta", 1))]
    return dirichlet(shapes, [((s["events"], s["n"] - s["events"]), w) for s, w in weighted])


def multinomial(baseline, weighted):
    shapes = [mp.mpf(baseline.get("alpha", 1))] * len(weighted[0][0]["counts"])
    return dirichlet(shapes, [(s["counts"], w) for s, w in weighted])


def gamma_cdf(shape, x):
    if not (shape > 1e5 and -9 < (x - shape) / mp.sqrt(shape) < -4):
        return special.gammainc(float(shape), float(x))
    # SciPy cuts this series short there.
    terms = np.cumprod(float(x) / (float(shape) + np.arange(1, 9 * float(mp.sqrt(shape)))))
    return float(mp.exp(shape * mp.log(x) - x - mp.loggamma(shape + 1))) * (1 + terms.sum())


def exponential(baseline, weighted):
    shape = baseline.get("shape", 0.5) + sum(w * s["events"] for s, w in weighted)
    rate = baseline.get("rate", 0) + sum(w * s["exposure"] for s, w in weighted)
    log_total = mp.loggamma(shape) - shape * mp.log(rate)
    cdf = lambda x: gamma_cdf(shape, rate * x)  # noqa: E731
    return log_total, shape / rate, shape / rate**2, cdf


def poisson(baseline, weighted):
    log_total, *rest = exponential(baseline, weighted)
    for s, w in weighted:
        log_total += w * (s["events"] * mp.log(s["exposure"]) - mp.loggamma(s["events"] + 1))
    return log_total, *rest


def normal(baseline, weighted):
    terms = [(mp.mpf(baseline.get("mean", 0)), 1 / mp.mpf(baseline.get("sd", mp.inf)) ** 2)]
    terms += [(mp.mpf(s["estimate"]), w / mp.mpf(s["se"]) ** 2) for s, w in weighted]
    precision = sum(p for _, p in terms)
    mean = sum(y * p for y, p in terms) / precision
    log_total = -(mp.log(precision) + sum(p * (y - mean) ** 2 for y, p in terms)) / 2
    log_total -= sum(w * mp.log(2 * mp.pi * mp.mpf(s["se"]) ** 2) for s, w in weighted) / 2
    cdf = lambda x: special.ndtr(float((x - mean) * mp.sqrt(precision)))  # noqa: E731
    return log_total, mean, 1 / precision, cdf


def regression(baseline, precision, moment, squares, n):
    """From X'X, X'y, y'y and n, with the baseline's own terms in them."""
    inverse = precision**-1
    mean = inverse * moment
    shape = baseline.get("shape", 0) + n / 2
    scale = baseline.get("scale", 0) + (squares - (moment.T * mean)[0]) / 2
    log_total = mp.loggamma(shape) - shape * mp.log(scale) - n * mp.log(2 * mp.pi) / 2
    log_total -= mp.log(mp.det(precision)) / 2
    spread = mp.sqrt(scale / shape * inverse[0, 0])
    variance = spread**2 * shape / (shape - 1) if shape > 1 else mp.inf
    cdf = lambda x: special.stdtr(float(2 * shape), float((x - mean[0]) / spread))  # noqa: E731
    return log_total, mean[0], variance, cdf


def unknown_variance(baseline, weighted):
    kappa, centre = mp.mpf(baseline.get("kappa", 0)), mp.mpf(baseline.get("mean", 0))
    n, total, squares = 0, kappa * centre, kappa * centre**2
    for s, w in weighted:
        n, total = n + w * s["n"], total + w * s["n"] * s["mean"]
        squares += w * (s["n"] * mp.mpf(s["mean"]) ** 2 + (s["n"] - 1) * mp.mpf(s["sd"]) ** 2)
    return regression(baseline, mp.matrix([kappa + n]), mp.matrix([total]), squares, n)


def linear(baseline, weighted):
    size = len(weighted[0][0]["X"][0])
    precision, moment = mp.eye(size) * baseline.get("kappa", 0), mp.zeros(size, 1)
    squares = n = 0
    for s, w in weighted:
        x, y = mp.matrix(s["X"]), mp.matrix(s["y"])
        precision, moment = precision + w * (x.T * x), moment + w * (x.T * y)
        squares, n = squares + w * (y.T * y)[0], n + w * len(y)
    return regression(baseline, precision, moment, squares, n)


FAMILIES = {
    "beta-binomial": beta_binomial,
    "multinomial": multinomial,
    "poisson": poisson,
    "exponential": exponential,
    "normal": normal,
    "normal-unknown-variance": unknown_variance,
    "linear": linear,
}


def one_discount_miss(fit, name, baseline, historical, current, shapes, step=1 / 48):
    """How far the fit's summary is from the truth, when one Beta discount weighs all studies.

    Returns that and the oracle's own error, on the scale of `numerical_error`.
    """
    with mp.workdps(DIGITS):
        alpha, beta = map(mp.mpf, shapes)
        centre = mp.log(max(alpha, 1) / max(beta, 1))
        width = min(1, 2 * mp.sqrt(1 / alpha + 1 / beta))
        reach = float(mp.asinh(max(110, 45 / alpha, 45 / beta) / width))
        t = np.arange(-reach, reach, step)
        rows = []
        for point in t:
            logit = centre + width * mp.sinh(point)
            a, rest = 1 / (1 + mp.exp(-logit)), 1 / (1 + mp.exp(logit))
            weighted = [(study, max(a, mp.mpf(10) ** -45)) for study in historical]
            before = FAMILIES[name](baseline, weighted)[0]
            after, *theta = FAMILIES[name](baseline, [*weighted, (current, mp.mpf(1))])
            prior = a**alpha * rest**beta / mp.beta(alpha, beta) * width * mp.cosh(point)
            rows.append((prior * mp.exp(after - before), a, *theta))
        place = lambda a: float(mp.asinh((mp.log(a / (1 - mp.mpf(a))) - centre) / width))  # noqa: E731
        fine, coarse = (_misses(fit, t[::k], rows[::k], place) for k in (1, 2))
    return np.abs(fine).max(), np.abs(fine - coarse).max()


def _misses(fit, t, rows, place):
    def beyond_rounding(got, truth):
        miss = got - truth
        return float(mp.sign(miss) * max(abs(miss) - 16 * np.spacing(abs(got)), 0))

    total = sum(row[0] for row in rows)
    weights, a, means, variances, cdfs = zip(*rows, strict=True)
    weights = [weight / total for weight in weights]
    floats, levels = np.array(weights, float), (0.025, 0.5, 0.975)
    misses = [beyond_rounding(fit.log_evidence, mp.log(total * (t[1] - t[0])))]

    got, mean = fit.discounts[0].figures, mp.fdot(weights, a)
    misses += [got.mean - mean, got.sd - mp.sqrt(mp.fdot(weights, [(x - mean) ** 2 for x in a]))]
    density = interpolate.make_interp_spline(t, floats / (t[1] - t[0]), k=9)
    for level, x in zip(levels, got[2:], strict=True):
        if 1e-44 < x < 1 - 1e-12:
            slope = (place(x * (1 + 1e-6 * (1 - x))) - place(x)) / (1e-6 * x * (1 - x) + 1e-300)
            below = density.antiderivative()(place(x))
            misses.append((below - level) / max(density(place(x)) * slope, 1e-6) * (slope > 0))

    got, mean = fit.theta.figures, mp.fdot(weights, means)
    sd = mp.sqrt(
        mp.fdot(weights, [v + (m - mean) ** 2 for m, v in zip(means, variances, strict=True)])
    )
    assert mp.isfinite(sd) == np.isfinite(got.sd), f"the SD is {sd}, not {got.sd}"
    misses.append(beyond_rounding(got.mean, mean) / got.spread)
    misses += [float(got.sd / sd - 1)] if mp.isfinite(sd) else []
    heavy = [(w, cdf) for w, cdf in zip(floats, cdfs, strict=True) if w > 1e-18]
    for level, x in zip(levels, got[2:], strict=True):
        low, high = fit.theta.support()
        reach = max(1e-5 * min(got.spread, x - low, high - x), 64 * np.spacing(abs(x)))
        if x - low > 1e-290 and x + reach < high:
            left, at, right = (sum(w * cdf(x + k * reach) for w, cdf in heavy) for k in (-1, 0, 1))
            truth = mp.mpf(x) - (at - level) * 2 * reach / (right - left)
            misses.append(beyond_rounding(x, truth) / got.spread)
    return np.array(misses, float)


def fixed_miss(fit, name, baseline, historical, current):
    """As `one_discount_miss`, for a fit at fixed discounts."""
    with mp.workdps(DIGITS):
        pairs = zip(historical, fit.discounts, strict=True)
        weighted = [(study, mp.mpf(discount.mean())) for study, discount in pairs]
        _, mean, variance, _ = FAMILIES[name](baseline, [*weighted, (current, mp.mpf(1))])
        got = fit.theta.figures
        miss = max(abs(got.mean - mean) - 16 * np.spacing(abs(got.mean)), 0) / got.spread
        return float(max(miss, abs(got.sd / mp.sqrt(variance) - 1) if mp.isfinite(variance) else 0))


def tensor_means(log_marginal, priors, size=48):
    """The log evidence and mean discounts, by Gauss-Legendre on each prior's quantiles."""
    points, weights = np.polynomial.legendre.leggauss(size)
    # A smooth step flattens the ends, where the quantile function is singular.
    step = stats.beta(4, 4)
    shares, weights = step.cdf((points + 1) / 2), weights / 2 * step.pdf((points + 1) / 2)
    grid = np.stack(np.meshgrid(*(prior.ppf(shares) for prior in priors), indexing="ij"), axis=-1)
    mass = np.prod(np.meshgrid(*[weights] * len(priors), indexing="ij"), axis=0).ravel()
    grid = grid.reshape(-1, len(priors))
    logs = log_marginal(grid)
    mass = mass * np.exp(logs - logs.max())
    return np.log(mass.sum()) + logs.max(), mass @ grid / mass.sum()
