"""The matrix for models with a formula. The whole: PYTHONPATH=tests python -m matrix.regressions"""

import functools
import math
import sys
from collections.abc import Callable

import attrs
import numpy as np

import powerprior as pp
from matrix import grids
from matrix.cells import LABELS, RULES
from matrix.priors import Best

_APART = {"separate": ["intercept"], "missing": "drop"}


@attrs.frozen(slots=False)
class Regression:
    name: str
    log_row: Callable
    constants: dict = attrs.Factory(dict)

    @functools.cached_property
    def built(self):
        is_timed = self.log_row in (grids.piecewise, grids.weibull)
        formula = f"{'Surv(time, event)' if is_timed else 'y'} ~ treated"
        baseline = {"mean": 0, "sd": grids.SD}
        if self.name == "linear":
            baseline = {"mean": 0, "kappa": 8, "shape": 12, "scale": 12}
        return pp.model(self.name, formula=formula, baseline=baseline, **self.constants)

    def rows(self, study):
        """Twelve patients, or groups. The first study's have weights."""
        rng = np.random.default_rng(study)
        for place in range(12):
            size = 2 if "trials" in self.constants else 1
            row = {"treated": place % 2, "years": rng.uniform(0.3, 1.2), "size": size}
            row |= {"time": rng.uniform(0.1, 1.8), "event": int(rng.random() < 0.7)}
            row["y"] = rng.binomial(size if self.name == "logistic" else 3, 0.25 + study % 3 / 6)
            yield row | ({} if study else {"patient_weight": rng.uniform(0.2, 1.5)})

    def study(self, study):
        rows = list(self.rows(study))
        rows += [rows[0] | {"treated": math.nan}] * ("missing" in self.constants)
        return {name: [row[name] for row in rows] for name in rows[0]}


def _pair(name, log_row, **constants):
    apart = _APART | ({"separate": ["log_hazard_1"]} if log_row is grids.piecewise else {})
    plain = {key: value for key, value in constants.items() if key != "trials"}
    return {
        name: Regression(name, log_row, plain),
        f"{name}-apart": Regression(name, log_row, constants | apart),
    }


REGRESSIONS = {
    **_pair("logistic", grids.logistic, trials="size"),
    **_pair("poisson-regression", grids.poisson, exposure="years"),
    **_pair("negative-binomial-regression", grids.negative_binomial, exposure="years"),
    **_pair("piecewise-exponential", grids.piecewise, cuts=[grids.CUT]),
    **_pair("weibull", grids.weibull),
    "linear-formula": Regression("linear", grids.linear, {"missing": "drop"}),
}


def names():
    return [
        f"{model}/{rule}/{count}"
        for model in REGRESSIONS
        for rule in RULES
        for count in (1, 2)[: 1 if model.endswith("apart") else 2]
        if not RULES[rule].options
    ]


def expected(model, rule, count, level):
    history, is_apart = [list(model.rows(k)) for k in range(count)], "separate" in model.constants
    grid = grids.Grid(model.log_row, history, list(model.rows(5)), is_apart, level)
    prior = rule.prior(count)
    rows, weights = (
        prior.search(grid.log_evidence, level) if isinstance(prior, Best) else prior.nodes(level)
    )
    masses = grid.masses(rows)
    if getattr(prior, "normalized", True):
        masses /= masses[:, :1].sum(axis=2, keepdims=True)
    before, after = np.moveaxis(masses * weights[:, None, None], 1, 0)
    shares, evidence = after.sum(axis=1) / after.sum(), math.log(after.sum() / before.sum())
    return {
        "evidence": evidence,
        "theta": grid.figures(after.sum(axis=0)),
        "discounts": [shares @ rows, np.sqrt(shares @ (rows - shares @ rows) ** 2)],
        "prior": grid.figures(before.sum(axis=0)),
        "factor": evidence - grid.log_evidence(np.zeros((1, count)))[0],
        "draws": [grid.figures(after.sum(axis=0))[0], *shares @ rows],
    }


def misses(name):
    """The figures of a cell such as "weibull/robust/2" that lie outside their stated errors."""
    model, rule, count = name.split("/")
    model, rule, count = REGRESSIONS[model], RULES[rule], int(count)
    history = [model.study(k) | {"study": LABELS[k]} for k in range(count)]
    fit = pp.fit(
        model.built, historical=history, current=model.study(5), discount=rule.built(count)
    )
    fine, coarse = (expected(model, rule, count, level) for level in (0, 1))
    error, drawn = fit.numerical_error, fit.draws(2000)
    drawn = np.column_stack([drawn["treated"][0], drawn["discount"][0]])
    found = {
        "evidence": (fit.log_evidence, error),
        "theta": (fit.theta.figures, error * fit.theta.std()),
        "discounts": (np.transpose([each.figures[:2] for each in fit.discounts]), error),
        "draws": (drawn.mean(axis=0), error + 5 * drawn.std(axis=0) / math.sqrt(len(drawn))),
    }
    if not isinstance(rule.prior(count), Best):
        prior, factor = fit.prior, pp.bayes_factor(fit)
        found["prior"] = prior.theta.figures, prior.numerical_error * prior.theta.std()
        found["factor"] = factor.log, factor.numerical_error
    assert all(label in str(fit.summary()) for label in LABELS[:count])
    missed = []
    for key, (got, allowed) in found.items():
        own = np.abs(np.subtract(fine[key], coarse[key])).max()
        gaps = np.abs(np.subtract(got, fine[key]))
        if not (own < 5e-4 and np.all(gaps <= allowed + own + 1e-9)):
            missed.append(f"{name} {key}: off by {gaps}, with {allowed} and the grid's {own:.1e}")
    return missed


if __name__ == "__main__":
    count = 0
    for cell in names():
        for miss in misses(cell):
            print("MISS", miss, flush=True)
            count += 1
    print(f"{len(names())} cells, {count} misses")
    sys.exit(bool(count))
