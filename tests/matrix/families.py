"""Textbook conjugate formulas, for many discounts at once.

A state has a column for each node: the baseline's `start` plus the weighted sum of the studies'
`statistic`. `log_total` is the log integral of the baseline's kernel times those likelihoods.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from scipy.special import betaln, gammaln


class Beta(NamedTuple):
    a: Any
    b: Any
    support = (0, 1)

    def cdf(self, x):
        return special.betainc(self.a, self.b, np.clip(x, 0, 1))

    def pdf(self, x):
        return np.exp((self.a - 1) * np.log(x) + (self.b - 1) * np.log1p(-x) - betaln(*self))

    def moment(self, k):
        return np.exp(betaln(self.a + k, self.b) - betaln(*self))

    def odds_moment(self, k):
        return np.exp(betaln(self.a + k, self.b - k) - betaln(*self))

    def slopes(self, x):
        """The first two derivatives of the log density."""
        left, right = (self.a - 1) / x, (self.b - 1) / (1 - x)
        return left - right, -left / x - right / (1 - x)


class Gamma(NamedTuple):
    shape: Any
    rate: Any
    support = (0, math.inf)

    def cdf(self, x):
        return special.gammainc(self.shape, self.rate * np.maximum(x, 0))

    def pdf(self, x):
        return np.exp(self.shape * np.log(self.rate * x) - self.rate * x - gammaln(self.shape)) / x

    def moment(self, k):
        return special.poch(self.shape, k) / self.rate**k

    def slopes(self, x):
        return (self.shape - 1) / x - self.rate, (1 - self.shape) / x**2


class BetaPrime(NamedTuple):
    a: Any
    b: Any
    scale: Any
    support = (0, math.inf)

    def cdf(self, x):
        x = np.maximum(x, 0)
        return special.betainc(self.a, self.b, x / (x + self.scale))

    def pdf(self, x):
        a, b, odds = self.a, self.b, x / self.scale
        return np.exp(a * np.log(odds) - (a + b) * np.log1p(odds) - betaln(a, b)) / x

    def moment(self, k):
        return Beta(self.a, self.b).odds_moment(k) * self.scale**k

    def slopes(self, x):
        left, right = (self.a - 1) / x, (self.a + self.b) / (x + self.scale)
        return left - right, right / (x + self.scale) - left / x


class Normal(NamedTuple):
    mean: Any
    sd: Any
    support = (-math.inf, math.inf)

    def cdf(self, x):
        return special.ndtr((x - self.mean) / self.sd)

    def pdf(self, x):
        return np.exp(-(((x - self.mean) / self.sd) ** 2) / 2) / self.sd / math.sqrt(2 * math.pi)

    def moment(self, k):
        return {1: self.mean, 2: self.mean**2 + self.sd**2}[k]

    def slopes(self, x):
        return (self.mean - x) / self.sd**2, -1 / self.sd**2


class Student(NamedTuple):
    df: Any
    mean: Any
    scale: Any
    support = (-math.inf, math.inf)

    def cdf(self, x):
        return special.stdtr(self.df, (x - self.mean) / self.scale)

    def pdf(self, x):
        kernel = -(self.df + 1) / 2 * np.log1p(((x - self.mean) / self.scale) ** 2 / self.df)
        return np.exp(kernel - betaln(self.df / 2, 0.5)) / np.sqrt(self.df) / self.scale

    def moment(self, k):
        return self.mean if k == 1 else self.mean**2 + self.scale**2 * self.df / (self.df - 2)


class Spread(NamedTuple):
    """The root of an inverse gamma variable."""

    shape: Any
    scale: Any
    support = (0, math.inf)

    def cdf(self, x):
        return special.gammaincc(self.shape, self.scale / np.maximum(x, 1e-100) ** 2)

    def pdf(self, x):
        return Gamma(*self).pdf(x**-2.0) * 2 / x**3

    def moment(self, k):
        return Gamma(*self).moment(-k / 2)


class Family:
    """`constants` are the model's. `predictive_cdf` is of the first outcome of a new study."""

    parameters = ("theta",)
    #: The Fisher information about theta in one unit of size, if the model has it.
    information = None

    def __init__(self, baseline, **constants):
        self.baseline, self.constants = baseline, constants

    def size(self, study):
        return study["n"]

    def moment_size(self, belief):
        """The size of the conjugate distribution with this belief's moments."""
        return 1 / (belief.theta.var * self.information(belief.theta.mean))

    def sampling(self, theta, size):
        """The distribution of a study's one outcome, and the study as a function of it."""
        return None


class Shares(Family):
    def __init__(self, baseline, categories=None):
        self.parameters = tuple(categories or ["theta"])
        self.start = [*np.ravel(list(baseline.values())), 0]

    def _counts(self, study):
        if "events" in study:
            return np.array([study["events"], study["n"] - study["events"]])
        counts = study["counts"]
        return np.array([counts[k] for k in self.parameters] if hasattr(counts, "keys") else counts)

    def size(self, study):
        return self._counts(study).sum()

    def statistic(self, study):
        counts = self._counts(study)
        return [*counts, gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()]

    def log_total(self, state):
        return state[-1] + gammaln(state[:-1]).sum(axis=0) - gammaln(state[:-1].sum(axis=0))

    def log_likelihood(self, study, values):
        shares = list(values) if len(values) > 1 else [values[0], 1 - values[0]]
        return stats.multinomial.logpmf(self._counts(study), self.size(study), shares)

    def marginal(self, state, index):
        return Beta(state[index], state[:-1].sum(axis=0) - state[index])

    def predictive_cdf(self, state, x, n):
        a, b = self.marginal(state, 0)
        terms = (math.comb(n, y) * np.exp(betaln(a + y, b + n - y)) for y in range(x + 1))
        return sum(terms) / np.exp(betaln(a, b))

    def information(self, theta):
        return 1 / (theta * (1 - theta))

    def moment_size(self, belief):
        return super().moment_size(belief) - 1

    def sampling(self, theta, size):
        if len(self.parameters) == 1:
            return stats.binom(size, theta), lambda y: {"events": y, "n": size}


class Poisson(Family):
    @property
    def start(self):
        return [self.baseline.get("shape", 0.5), self.baseline.get("rate", 0), 0]

    def size(self, study):
        return study["exposure"]

    def statistic(self, study):
        events, exposure = study["events"], study["exposure"]
        return [events, exposure, events * math.log(exposure) - gammaln(events + 1)]

    def log_total(self, state):
        return state[2] + gammaln(state[0]) - state[0] * np.log(state[1])

    def log_likelihood(self, study, values):
        return stats.poisson.logpmf(study["events"], values[0] * study["exposure"])

    def marginal(self, state, index):
        return Gamma(state[0], state[1])

    def predictive_cdf(self, state, x, exposure):
        return stats.nbinom.cdf(x, state[0], state[1] / (state[1] + exposure))

    def information(self, theta):
        return 1 / theta

    def sampling(self, theta, size):
        return stats.poisson(theta * size), lambda y: {"events": y, "exposure": size}


class Exponential(Poisson):
    def size(self, study):
        fields = {"follow_up": "n", "event_driven": "events", None: "exposure"}
        return study[fields[next(iter(self.constants), None)]]

    def statistic(self, study):
        return [study["events"], study["exposure"], 0]

    def log_likelihood(self, study, values):
        return study["events"] * math.log(values[0]) - values[0] * study["exposure"]

    def predictive_cdf(self, state, x, exposure=None, events=None):
        if events is None:
            return super().predictive_cdf(state, x, exposure)
        return BetaPrime(events, state[0], state[1]).cdf(x)

    def information(self, theta):
        if "follow_up" in self.constants:
            return -np.expm1(-theta * self.constants["follow_up"]) / theta**2
        return theta**-2.0 if self.constants else 1 / theta

    def sampling(self, theta, size):
        if "event_driven" in self.constants:
            return stats.gamma(size, scale=1 / theta), lambda t: {"events": size, "exposure": t}


class NegativeBinomial(Family):
    def __init__(self, baseline, dispersion):
        self.start, self.r = [baseline["alpha"], baseline["beta"], 0], dispersion

    def statistic(self, study):
        y, shape = study["events"], study["n"] * self.r
        return [y, shape, gammaln(y + shape) - gammaln(shape) - gammaln(y + 1)]

    def log_total(self, state):
        return state[2] + betaln(state[0], state[1])

    def log_likelihood(self, study, values):
        return self.sampling(values[0], study["n"])[0].logpmf(study["events"])

    def marginal(self, state, index):
        return BetaPrime(state[0], state[1], self.r)

    def predictive_cdf(self, state, x, n):
        return stats.betanbinom.pmf(np.c_[: x + 1], n * self.r, state[1], state[0]).sum(axis=0)

    def information(self, theta):
        return 1 / (theta + theta**2 / self.r)

    def moment_size(self, belief):
        return super().moment_size(belief) + 1 / self.r

    def sampling(self, theta, size):
        counts = stats.nbinom(size * self.r, self.r / (self.r + theta))
        return counts, lambda y: {"events": y, "n": size}


class KnownVariance(Family):
    @property
    def start(self):
        mean, precision = self.baseline.get("mean", 0), self.baseline.get("sd", math.inf) ** -2
        return [precision, precision * mean, -precision * mean**2 / 2]

    def size(self, study):
        return (self.constants["sigma"] / study["se"]) ** 2

    def statistic(self, study):
        y, precision = study["estimate"], study["se"] ** -2
        return [
            precision,
            precision * y,
            (math.log(precision / 2 / math.pi) - precision * y**2) / 2,
        ]

    def log_total(self, state):
        return state[2] + (state[1] ** 2 / state[0] - np.log(state[0])) / 2

    def log_likelihood(self, study, values):
        return stats.norm.logpdf(study["estimate"], values[0], study["se"])

    def marginal(self, state, index):
        return Normal(state[1] / state[0], state[0] ** -0.5)

    def predictive_cdf(self, state, x, se):
        return Normal(state[1] / state[0], np.sqrt(1 / state[0] + se**2)).cdf(x)

    def information(self, theta):
        return self.constants["sigma"] ** -2

    def sampling(self, theta, size):
        se = self.constants["sigma"] / math.sqrt(size)
        return stats.norm(theta, se), lambda y: {"estimate": y, "se": se}


class Regression(Family):
    """The statistic is n, and the sums of squares and products of (X, y)."""

    moment_size = None

    def __init__(self, baseline, coefficients, design=None):
        self.parameters, self.p = (*coefficients, "sd"), len(coefficients)
        kappa, mean = (np.broadcast_to(baseline.get(k, 0), self.p) for k in ("kappa", "mean"))
        rows = np.c_[np.eye(self.p), mean]
        products = rows.T * kappa @ rows
        products[-1, -1] += 2 * baseline.get("scale", 0)
        self.start, self.shape = [0, *products.ravel()], baseline.get("shape", 0)

    def _groups(self, study):
        return (np.array(study[field], float) for field in ("X", "y", "sd", "n"))

    def size(self, study):
        return np.sum(study["n"])

    def statistic(self, study):
        x, y, sd, n = self._groups(study)
        products = np.c_[x, y].T * n @ np.c_[x, y]
        products[-1, -1] += (n - 1) @ sd**2
        return [n.sum(), *products.ravel()]

    def _solved(self, state):
        """The coefficients' means, the inverse of X'X, and the variance's shape and scale."""
        products = state[1:].T.reshape(-1, self.p + 1, self.p + 1)
        inverse, moment = np.linalg.inv(products[:, :-1, :-1]), products[:, -1, :-1]
        mean = np.einsum("nij,nj->ni", inverse, moment)
        scale = (products[:, -1, -1] - (mean * moment).sum(axis=1)) / 2
        return mean, inverse, self.shape + state[0] / 2, scale

    def log_total(self, state):
        _, inverse, shape, scale = self._solved(state)
        constant = np.linalg.slogdet(inverse)[1] - state[0] * math.log(2 * math.pi)
        return gammaln(shape) - shape * np.log(scale) + constant / 2

    def log_likelihood(self, study, values):
        (x, y, sd, n), (*slopes, spread) = self._groups(study), values
        squares = n @ (y - x @ slopes) ** 2 + (n - 1) @ sd**2
        return -n.sum() * math.log(2 * math.pi * spread**2) / 2 - squares / 2 / spread**2

    def _combination(self, state, row, noise=0):
        mean, inverse, shape, scale = self._solved(state)
        return Student(
            2 * shape, mean @ row, np.sqrt(scale / shape * (inverse @ row @ row + noise))
        )

    def marginal(self, state, index):
        if index == self.p:
            return Spread(*self._solved(state)[2:])
        return self._combination(state, np.eye(self.p)[index])

    def predictive_cdf(self, state, x, n, X=((1,),)):
        return self._combination(state, np.mean(X, axis=0), 1 / n).cdf(x)


class UnknownVariance(Regression):
    def __init__(self, baseline):
        super().__init__(baseline, ["mean"])

    def _groups(self, study):
        return (np.array([each], float) for each in ([1], study["mean"], study["sd"], study["n"]))

    def moment_size(self, belief):
        return belief.parameter(1).moment(2) / belief.theta.var
