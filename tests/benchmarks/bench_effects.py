"""Treatment effects and tipping points. The fits are made before the clock starts."""

import functools

from harness import seconds, show

import powerprior as pp

# The treatment arm and the control arm, each as its current study and then its history.
TRIALS = {
    "vaccine": ([(415, 558)], [(426, 592), (932, 1236)]),
    "four studies": ([(415, 558)], [(426, 592), (417, 576), (90, 111), (49, 62), (376, 487)]),
    "both arms borrow": ([(14, 40), (60, 100)], [(9, 40), (30, 100)]),
    "no control events": ([(1, 50)], [(0, 50), (4, 200)]),
}


def fitted(counts):
    current, *historical = ({"events": events, "n": n} for events, n in counts)
    return pp.fit("beta-binomial", current=current, historical=historical)


def effect_and_verdict(rule, arms):
    return rule.evaluate(**arms).effect.figures


def main():
    rule = pp.Success(above=-0.03, probability=0.95, scale="difference")
    for name, (treatment, control) in TRIALS.items():
        arms = {"treatment": fitted(treatment), "control": fitted(control)}
        verdict = functools.partial(effect_and_verdict, rule, arms)
        show(f"effect, interval and verdict: {name}", seconds(verdict, number=5))
        flips = functools.partial(pp.tipping_point, rule, **arms)
        show(f"tipping point: {name}", seconds(flips, repeats=3))


if __name__ == "__main__":
    main()
