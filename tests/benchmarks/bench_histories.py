"""Seeded histories like real ones, against BayesPPD's fit of as many studies with its summary."""

import collections
import functools
import sys
import time
from pathlib import Path

import numpy as np
from bench_fits import peer_fit
from harness import seconds

import powerprior as pp

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.histories import history

UNKNOWN = "normal-unknown-variance"
#: No choice in the package was tuned to these.
SEEDS = range(50_000, 50_300)
TRIALS = 10_000  # the fits that BayesPPD's power function runs
RULE = pp.Success(above=0, probability=0.975, scale="difference")


@functools.cache
def yardstick(model, count):
    """BayesPPD has no model with a known variance, so its normal model stands for both."""
    row = (25, 100, 4) if model.startswith("normal") else (25, 100)
    return peer_fit(UNKNOWN if len(row) == 3 else model, [row] * count, (30, *row[1:]), repeats=3)


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def report(label, rows, target="", fits=1):
    """`rows` has a history and its time. The 5th percentile and the worst are of the ratio."""
    times = [1e3 * each for _, each in rows]
    line = f"{label:<44} {len(rows):>3} cases, median {np.median(times):7.1f} ms"
    line += f", most {max(times):7.0f} ms"
    peers = [yardstick(case["model"], len(case["historical"])) for case, _ in rows]
    if fits and None in peers:
        line += "   BayesPPD is not installed"
    elif fits:
        ratios = np.percentile(np.multiply(peers, 1e3 * fits) / times, [50, 5, 0])
        line += "   ratio: median {:.3g}, 5th percentile {:.3g}, worst {:.3g}".format(*ratios)
    print(line + (f" (target {target})" if target else ""), flush=True)


def time_fits(label, cases, target="", **options):
    errors, rows = [], []

    def summarized(case):
        summary = pp.fit(**case, **options).summary()
        errors.append(summary.numerical_error)
        return str(summary)

    summarized(cases[0])
    for case in cases:
        call = functools.partial(summarized, case)
        first = once(call)
        rows.append((case, first if first > 0.3 else seconds(call, repeats=1)))
    report(f"{label}, error {max(errors):.0e}", rows, target)
    return np.array([each for _, each in rows])


def planned(case):
    """100 controls against 200, and true values at which the power is fair."""
    is_normal = case["model"] == "normal"
    model = pp.model(case["model"], **({"sigma": 2} if is_normal else {}))
    control = float(np.median([model.observed(model.study(each)) for each in case["historical"]]))
    control = control if is_normal else min(max(control, 0.005), 0.9)
    variance = 4 if is_normal else control * (1 if model.name == "poisson" else 1 - control)

    def design():
        arms = {"control": pp.PowerPrior(model, historical=case["historical"])}
        arms["treatment"] = pp.PowerPrior(model)
        return pp.Design(**arms, n_control=100, n_treatment=200, success=RULE)

    return design, {"control": control, "treatment": control + 0.3 * variance**0.5}


def design_features(case):
    design, truth = planned(case)
    near = truth["control"] + np.array([-0.1, 0.1]) * (truth["treatment"] - truth["control"])
    curve = truth | {"treatment": np.linspace(*truth.values(), 81)}
    return {
        "power": lambda: design().power(**truth),
        "characteristics": lambda: design().characteristics(**truth),
        "power, a curve of 81": lambda: design().power(**curve),
        "calibrate": lambda: design().calibrate(type_one_error=0.05, control=tuple(near)),
        "sample_size": lambda: design().sample_size(power=0.8, step=5, **truth),
    }


def fit_features(case):
    """Each gets a fresh fit, so that none finds another's tables."""
    treated = pp.fit(case["model"], current=case["current"])
    return {
        "hpd": lambda fit: fit.theta.hpd(),
        "contrast and its figures": lambda fit: pp.contrast(treatment=treated, control=fit).figures,
        "effective_sample_size": lambda fit: str(pp.effective_sample_size(fit)),
        "predictive and its interval": lambda fit: fit.predictive(case["current"]).interval(),
        "draws": lambda fit: fit.draws(),
        "leave_one_out": pp.leave_one_out,
    }


def main():
    cases = [history(seed) for seed in SEEDS]
    uniform = time_fits("uniform priors", cases, "5, 1, 0.33")
    for shapes in (0.5, 0.5), (2, 3):
        times = time_fits(f"Beta{shapes}", cases[:90], discount=pp.Learned(*shapes)) / uniform[:90]
        print(f"  the uniform's time times {np.median(times):.1f}, at most {max(times):.1f} (4)")
    time_fits("unknown variance", [history(seed, UNKNOWN) for seed in SEEDS[:60]], "1, -, 0.1")

    rows = collections.defaultdict(list)
    for case in cases[:30]:
        for name, call in fit_features(case).items():
            rows[name].append((case, once(functools.partial(call, pp.fit(**case)))))
    for number, case in enumerate([c for c in cases if 4 <= len(c["historical"]) <= 8][:30]):
        for name, call in list(design_features(case).items())[: 2 if number >= 9 else None]:
            rows[name].append((case, once(call)))
    targets = {"power": "3000", "characteristics": "500"}
    for name, found in rows.items():
        report(name, found, targets.get(name), TRIALS * (name in targets))


if __name__ == "__main__":
    main()
