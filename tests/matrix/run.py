"""A cell of the matrix, and the comparison of its features with the oracle."""

import collections
import functools
import re
import time
import warnings
import zlib

import numpy as np

import powerprior as pp
from matrix.cells import MODELS, RULES, labelled
from matrix.features import FEATURES, refusal_of
from matrix.posterior import Belief
from matrix.priors import Best

ROUNDING = 1e-11


def names():
    return [f"{m}/{r}/{count}" for m in MODELS for r in RULES for count in RULES[r].counts]


class Cell:
    """A model, a rule and a number of studies, named as in "poisson/robust/3"."""

    def __init__(self, name, seed=0):
        model, rule, count = name.split("/")
        self.name, self.seed = name, seed
        self.model, self.rule, self.count = MODELS[model], RULES[rule], int(count)
        self.family, self.current = self.model.family, self.model.studies[5]
        self.truth = dict(zip(self.family.parameters, self.model.values, strict=True))
        history, prior = self.model.studies[: self.count], self.rule.prior(self.count)
        self.oracles = [Belief(self.family, history, prior, self.current, k) for k in (0, 1)]
        self.oracle = self.oracles[0]
        self.is_proper, self.is_empirical = bool(self.model.baseline), isinstance(prior, Best)
        self.misses, self.tally, self.seconds = [], collections.Counter(), {}

    def refit(self):
        return pp.fit(
            self.model.built,
            historical=labelled(self.model.studies, self.count),
            current=self.current,
            discount=self.rule.built(self.count),
            **self.rule.options,
        )

    @functools.cached_property
    def fit(self):
        return self.refit()

    @property
    def error(self):
        return self.fit.numerical_error

    def run(self, features=FEATURES):
        """Check the features on one fit, in a seeded order, and return the misses."""
        if refusal := refusal_of(self):
            self._attempt("fit", lambda _: self.refuses("fit", *refusal, self.refit))
            return self.misses
        for name in self._random("order").permutation(list(FEATURES)):
            if name in features:
                self._attempt(str(name), FEATURES[name])
        return self.misses

    def _random(self, purpose):
        return np.random.default_rng([self.seed, zlib.crc32(f"{self.name} {purpose}".encode())])

    def _attempt(self, name, feature):
        self.feature, self.rng, start = name, self._random(name), time.process_time()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                feature(self)
        except Exception as error:
            self._miss(f"{type(error).__name__}: {error}")
        self.seconds[name] = time.process_time() - start

    def _miss(self, text):
        self.misses.append(f"{self.name} {self.feature}: {text}")

    def check(self, name, got, expected, error=0.0, oracles=None):
        """`got` is within `error` of `expected(oracle)`, but for the oracle's own error."""
        fine, coarse = (np.asarray(expected(each), float) for each in oracles or self.oracles)
        own, got = np.abs(fine - coarse).max(), np.asarray(got, float)
        gaps, scale = np.abs(got - fine), max(1, np.abs(fine).max())
        self.tally["comparisons"] += gaps.size
        self.tally["with an oracle coarser than 1e-6"] += gaps.size * int(own > 1e-6 * scale)
        if not own <= 1e-3 * scale:
            self._miss(f"{name}: the oracle has not settled: {fine} or {coarse}")
        elif not np.all(gaps <= error + own + ROUNDING * scale):
            self._miss(
                f"{name} is {got}, not {fine}: off by {gaps.max():.1e}, with a stated error of "
                f"{np.max(error):.1e} and the oracle's {own:.1e}"
            )

    def refuses(self, name, kind, pattern, call):
        self.tally["refusals"] += 1
        try:
            call()
        except kind as error:
            if not re.search(pattern, str(error)):
                self._miss(f"{name} is refused for another reason: {error}")
        else:
            self._miss(f"{name} is not refused")
