"""Regressions by brute force: SciPy's densities on a product grid of the parameters."""

import math

import numpy as np
from scipy import interpolate, special, stats

#: The baseline's SD of each coefficient, and of the log of each positive parameter.
SD = 0.5
CUT = 0.8


def logistic(row, theta, level):
    chance = special.expit(level + theta * row["treated"])
    return stats.binom.logpmf(row["y"], row.get("size", 1), chance)


def poisson(row, theta, level):
    return stats.poisson.logpmf(row["y"], row["years"] * np.exp(level + theta * row["treated"]))


def negative_binomial(row, theta, level, log_dispersion):
    mean, size = row["years"] * np.exp(level + theta * row["treated"]), np.exp(-log_dispersion)
    return stats.nbinom.logpmf(row["y"], size, size / (size + mean))


def piecewise(row, theta, early, late):
    early, late, time = early + theta * row["treated"], late + theta * row["treated"], row["time"]
    hazard = min(time, CUT) * np.exp(early) + max(time - CUT, 0) * np.exp(late)
    return row["event"] * (early if time <= CUT else late) - hazard


def weibull(row, theta, level, log_shape):
    shape, law = np.exp(log_shape), stats.weibull_min
    scale = np.exp(-(level + theta * row["treated"]) / shape)
    return (law.logpdf if row["event"] else law.logsf)(row["time"], shape, scale=scale)


def linear(row, theta, level, log_variance):
    return stats.norm.logpdf(row["y"], level + theta * row["treated"], np.exp(log_variance / 2))


def gaussian(*axes):
    return sum(stats.norm.logpdf(axis, 0, SD) for axis in axes)


def normal_inverse_gamma(theta, level, log_variance):
    """With kappa 8, and shape and scale 12."""
    sd = np.exp(log_variance / 2) / math.sqrt(8)
    own = stats.invgamma.logpdf(np.exp(log_variance), 12, scale=12) + log_variance
    return own + stats.norm.logpdf(theta, 0, sd) + stats.norm.logpdf(level, 0, sd)


class Grid:
    """`level` is 0 for a fine one and 1 for a coarse one. If `is_apart`, the one historical study
    has its own copy of the second parameter."""

    def __init__(self, log_row, history, current, is_apart, level):
        count = log_row.__code__.co_argcount - 1
        self.axis = np.linspace(-1, 1, (33, 25)[level]) * (2.9, 2.7)[level]
        axes = np.meshgrid(*[self.axis] * (count + is_apart), indexing="ij", sparse=True)
        past = [axes[0], axes[-1] if is_apart else axes[1], *axes[2:count]]
        prior = (normal_inverse_gamma if log_row is linear else gaussian)(*axes)

        def total(rows, at):
            logs = sum(row.get("patient_weight", 1) * log_row(row, *at) for row in rows)
            return np.broadcast_to(logs, prior.shape).ravel()

        self.log_prior = prior.ravel() - special.logsumexp(prior)
        self.history = np.array([total(rows, past) for rows in history])
        self.current = np.exp(total(current, axes[:count])).reshape(len(self.axis), -1)

    def masses(self, discounts):
        """At each row of discounts, the sums over all but theta: before the data, and after."""
        found = []
        for row in discounts:
            before = np.exp(self.log_prior + row @ self.history).reshape(self.current.shape)
            found.append([before.sum(axis=1), np.vecdot(before, self.current)])
        return np.array(found)

    def log_evidence(self, discounts):
        return np.log(self.masses(discounts).sum(axis=2)) @ [-1, 1]

    def figures(self, masses):
        """Theta's mean, SD and three quantiles, from its masses on the axis."""
        fine = np.linspace(*self.axis[[0, -1]], 20_001)
        shares = special.softmax(interpolate.CubicSpline(self.axis, np.log(masses))(fine))
        mean, below = shares @ fine, shares.cumsum() - shares / 2
        sd = math.sqrt(shares @ (fine - mean) ** 2)
        return np.array([mean, sd, *np.interp([0.025, 0.5, 0.975], below, fine)])
