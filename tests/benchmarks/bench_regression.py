"""Regressions with their printed summaries, against BayesPPD and BayesPPDSurv at 10,000 draws."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import peer_seconds, seconds, show

import powerprior as pp

DATA = Path(__file__).parents[1] / "reference" / "data"
AIDS = "outcome ~ treatment + age + race + cd4"
MELANOMA = "Surv(failtime, failcens) ~ treatment + sex + age + node_bin"
WIDE = {"mean": 0, "sd": 10}
AIDS_IN_R = f"""
    h <- read.csv('{DATA}/actg019.csv'); u <- read.csv('{DATA}/actg036.csv')
    terms <- c('treatment', 'age', 'race', 'cd4'); x <- as.matrix(u[terms])
    past <- list(y0 = h$outcome, x0 = as.matrix(h[terms])); half <- list(c(past, a0 = 0.5))
"""
MELANOMA_IN_R = f"""
    h <- read.csv('{DATA}/e1684.csv'); u <- read.csv('{DATA}/e1690.csv')
    terms <- c('treatment', 'sex', 'age', 'node_bin')
    past <- list(time = h$failtime, event = h$failcens, X = as.matrix(h[terms]))
    past$S <- rep(1, nrow(h))
"""
PEER_FIXED = """summary(glm.fixed.a0('Bernoulli', 'Logistic', y = u$outcome, x = x,
    historical = half, borrow.treat = TRUE))"""
PEER_LEARNED = """summary(glm.random.a0('Bernoulli', 'Logistic', y = u$outcome, x = x,
    historical = list(past), borrow.treat = TRUE, a0.coefficients = normalizing.constant(
    matrix(c(0.05, 0.1, 0.25, 0.5, 0.75, 1)), list(past), 'Bernoulli', 'Logistic')))"""
PEER_SURVIVAL = """summary(phm.fixed.a0(u$failtime, u$failcens, as.matrix(u[terms]),
    rep(1, nrow(u)), list(past), 0.5, 5, list(c(0.25, 0.6, 1.2, 2.5)), shared.blh = TRUE))"""
PEER_TRIAL = """power.glm.fixed.a0('Bernoulli', 'Logistic', data.size = 400, historical = half,
    borrow.treat = TRUE, samp.prior.beta = matrix(c(-4.4, -0.7, 0.44, 1.8, -0.55), 1), N = 1)"""


def ours(name, history, current, discount, repeats=5, **constants):
    def once():
        model = pp.model(name, **constants)
        return str(pp.fit(model, historical=history, current=current, discount=discount).summary())

    return seconds(once, repeats)


def once(package, call, setup):
    """The peer takes a minute, so it gets one run and none to warm up."""
    return peer_seconds(package, call, setup, repeats=1, warm=False)


def real_trials():
    aids = [pd.read_csv(DATA / f"actg0{k}.csv") for k in (19, 36)]
    melanoma = [pd.read_csv(DATA / f"e16{k}.csv") for k in (84, 90)]
    for label, rule, call, target in (
        ("0.5", 0.5, PEER_FIXED, 20),
        ("learned", None, PEER_LEARNED, 50),
    ):
        own = ours("logistic", *aids, rule, formula=AIDS, baseline=WIDE)
        show(f"AIDS, {label}", own, "BayesPPD", once("BayesPPD", call, AIDS_IN_R), target)
    constants = {"formula": MELANOMA, "baseline": WIDE, "cuts": [0.25, 0.6, 1.2, 2.5]}
    own = ours("piecewise-exponential", *melanoma, 0.5, **constants)
    theirs = once("BayesPPDSurv", PEER_SURVIVAL, MELANOMA_IN_R)
    show("melanoma, 0.5", own, "BayesPPDSurv", theirs, 50)

    start, model = time.perf_counter(), pp.model("logistic", formula=AIDS)
    rule = pp.Success(below=1, probability=0.975, scale="odds-ratio")
    design = pp.Design(prior=pp.PowerPrior(model, historical=aids[0]), n=400, success=rule)
    design.power(treatment={"odds_ratio": 0.5})
    own, trial = time.perf_counter() - start, once("BayesPPD", PEER_TRIAL, AIDS_IN_R)
    show("power from 10,000 trials, learned", own, "BayesPPD", trial and trial * 10_000, 3000)

    command = [sys.executable, "-m", "powerprior", "fit", "--current", str(DATA / "actg036.csv")]
    command += ["--historical", str(DATA / "actg019.csv"), "--model", "logistic", "--formula", AIDS]
    own = seconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)
    show("AIDS, learned, by the command line", own)


def made_up(seed, size, terms):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, terms))
    x[:, ::3] = x[:, ::3] > 0
    eta = x @ np.cos(np.arange(terms)) / 4 + rng.normal(-0.7, 0.1)
    times, ends = rng.exponential(np.exp(-eta)), rng.uniform(1, 4, size)
    outcomes = {"y": rng.random(size) < 1 / (1 + np.exp(-eta)), "event": times < ends}
    outcomes["flares"] = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, size))
    return pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(times, ends), **outcomes)


def large_trials():
    responses = {"logistic": "y", "poisson-regression": "flares"}
    responses |= {"negative-binomial-regression": "flares"}
    responses |= dict.fromkeys(["piecewise-exponential", "weibull"], "Surv(time, event)")
    for terms, studies, size, names in (14, 3, 5000, responses), (29, 1, 50_000, ["logistic"]):
        current, *history = (made_up(seed, size, terms) for seed in range(studies + 1))
        right = " + ".join(f"x{place}" for place in range(terms))
        for rule in 0.5, None:
            times = []
            for name in names:
                start, model = (
                    time.perf_counter(),
                    pp.model(name, formula=f"{responses[name]} ~ {right}"),
                )
                str(pp.fit(model, historical=history, current=current, discount=rule).summary())
                times.append(time.perf_counter() - start)
            label = f"{terms} terms, {size * (studies + 1):,} patients, {rule or 'learned'}"
            show(f"{label}: median", statistics.median(times))
            show(f"{label}: longest", max(times))


def main():
    real_trials()
    large_trials()


if __name__ == "__main__":
    main()
