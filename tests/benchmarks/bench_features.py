"""Every public feature, in Python and at the command line, on a small input and a large one.

The small trial has 4 historical studies of about 300 patients. The large one has 40, and current
arms, tables and draws ten times the size.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import seconds
from matplotlib.figure import Figure

import powerprior as pp

RULE = pp.Success(above=-0.05, probability=0.95, scale="difference")
PLAN = """data = "trial.csv"
model = "beta-binomial"
success = {{ scale = "difference", above = -0.05, probability = 0.95 }}
design = {{ n_control = {n}, n_treatment = {n}, control = [0.25, 0.3, 0.35], effect = 0 }}
"""


def features(factor, folder):
    rng, n = np.random.default_rng(factor), 200 * factor
    sizes = rng.integers(100, 500, 4 * factor)
    events = rng.binomial(sizes, rng.normal(0.3, 0.03, len(sizes)))
    rows = [
        f"S{k},historical,control,{y},{m}"
        for k, (y, m) in enumerate(zip(events, sizes, strict=True))
    ]
    rows += [f"Now,current,control,{n * 3 // 10},{n}", f"Now,current,treatment,{n // 3},{n}"]
    table, plan = folder / "trial.csv", folder / "plan.toml"
    table.write_text("\n".join(["study,source,arm,events,n", *rows]))
    plan.write_text(PLAN.format(n=n))
    trial = pp.Trial(table)
    control, treated = trial.fit("beta-binomial"), trial.fit("beta-binomial", "treatment")
    arms = {"treatment": treated, "control": control}
    samples = [
        {"mean": rng.normal(0, 0.1), "sd": rng.uniform(0.9, 1.1), "n": int(m)} for m in sizes
    ]
    x = np.c_[np.ones(n), rng.normal(size=(n, 3))]
    regressions = [{"X": x, "y": x @ [1, 2, 0, 0] + rng.normal(size=n)} for _ in range(2)]

    def design():
        priors = {"control": control.prior, "treatment": treated.prior}
        return pp.Design(**priors, n_control=n, n_treatment=n, success=RULE)

    def summarized(discount):
        return lambda: str(control.given(discount))

    def drawn(plot, *subject, **options):
        return lambda: plot(*subject, **options, ax=Figure().subplots())

    def command(*words):
        line = [sys.executable, "-m", "powerprior", *map(str, words)]
        return lambda: subprocess.run(line, check=True, capture_output=True)

    models, discounts = ["beta-binomial", "poisson", "normal"], [0, 0.5, 1, pp.Learned()]
    return {
        "Read the table": lambda: pp.Trial(table).prior("beta-binomial"),
        "Fit and summary: fixed": summarized(0.5),
        "... `Learned`": summarized(pp.Learned()),
        "... `Shared`": summarized(pp.Shared()),
        "... `Robust`": summarized(pp.Robust()),
        "... `EmpiricalBayes`": summarized(pp.EmpiricalBayes()),
        "... `Ordered`": summarized(pp.Ordered(control.discounts.names)),
        "... `Unnormalized`": summarized(pp.Unnormalized()),
        "... `normal-unknown-variance`": lambda: str(
            pp.fit("normal-unknown-variance", historical=samples, current=samples[0] | {"n": n})
        ),
        "... `linear`, one study": lambda: str(
            pp.fit("linear", historical=regressions[0], current=regressions[1])
        ),
        "`cross_check`": control.cross_check,
        "`draws`, 4,000 or 40,000": lambda: control.draws(4000 * factor),
        "`hpd`": control.theta.hpd,
        "`predictive` and its interval": lambda: control.predictive(n=n).interval(),
        "`contrast` and its figures": lambda: pp.contrast(**arms, scale="odds-ratio").figures,
        "A verdict, with the prior probability": lambda: str(RULE.evaluate(**arms)),
        "`tipping_point`": lambda: pp.tipping_point(RULE, **arms),
        "`effective_sample_size`": lambda: str(pp.effective_sample_size(control)),
        "`bayes_factor`": lambda: pp.bayes_factor(control),
        "`leave_one_out`": lambda: pp.leave_one_out(control, treatment=treated, success=RULE),
        "`sensitivity`, 3 models by 4 discounts": lambda: pp.sensitivity(
            trial, models=models, discounts=discounts, success=RULE
        ),
        "Design: `power`": lambda: design().power(control=0.3, treatment=0.3),
        "... `characteristics`": lambda: design().characteristics(control=[0.25, 0.3, 0.35]),
        "... `assurance`": lambda: design().assurance(control=control, treatment=treated),
        "... `calibrate`": lambda: design().calibrate(type_one_error=0.1, control=(0.27, 0.33)),
        "... `sample_size`": lambda: design().sample_size(power=0.8, control=0.3, treatment=0.33),
        "Plots: `posterior`": drawn(pp.plots.posterior, control),
        "... `forest`": drawn(pp.plots.forest, control),
        "... `tipping`": drawn(pp.plots.tipping, RULE, **arms),
        "`powerprior fit`": command("fit", plan),
        "`powerprior sensitivity`": command("sensitivity", plan),
        "`powerprior design`": command("design", plan),
        "`powerprior report`, an analysis": command(
            "report", plan, "--kind", "analysis", "-o", folder / "analysis.html"
        ),
        "`powerprior report`, a design": command(
            "report", plan, "--kind", "design", "-o", folder / "design.html"
        ),
        "`powerprior check beta-binomial`": command("check", "beta-binomial"),
        "`powerprior models`": command("models"),
    }


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = features(1, Path(first)), features(10, Path(second))
        print("| Feature | Small | Large |\n|---|--:|--:|")
        for label in small:
            times = (seconds(calls[label], repeats=1) for calls in (small, large))
            cells = [f"{t:.1f} s" if t >= 1 else f"{t * 1e3:.{int(t < 0.01)}f} ms" for t in times]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
