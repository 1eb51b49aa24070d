"""Draws the manual's images: `python docs/images/draw.py`."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import powerprior as pp

HERE = Path(__file__).parent
MODEL = "beta-binomial"


def axes(rows=0):
    return Figure(figsize=pp.plots.size(rows), layout="constrained").add_subplot()


def vaccine():
    trial = pp.Trial(HERE.parent / "examples" / "vaccine.csv")
    control, treated = trial.fit(MODEL, "control"), trial.fit(MODEL, "treatment")
    rule = pp.Success(above=-0.03, probability=0.95, scale="difference")
    discounts = {"0": 0, "0.5": 0.5, "1": 1, "learned": pp.Learned()}
    table = pp.sensitivity(trial, models=[MODEL, "normal"], discounts=discounts, success=rule)

    ax = pp.plots.tipping(rule, treatment=treated, control=control, ax=axes())
    (flip,) = pp.tipping_point(rule, treatment=treated, control=control)
    ax.set_title(f"Non-inferiority holds up to a discount of {flip:.2f}", loc="left")
    ax.set_xlabel("Fixed discount on four earlier vaccine trials (0 ignores them, 1 pools them)")
    ax.set_ylabel("Response rate, treatment minus control")
    return {
        "tipping": ax,
        "posterior": pp.plots.posterior(control, ax=axes()),
        "forest": pp.plots.forest(control, ax=axes(6)),
        "comparison": pp.plots.comparison(table, ax=axes(len(table))),
    }


def conflict():
    history, current = {"events": 10_000, "n": 100_000}, {"events": 40, "n": 100}
    fit = pp.fit(MODEL, historical=history, current=current)
    return {"discount": pp.plots.discount(fit, ax=axes())}


def stents():
    model = pp.model(MODEL, baseline={"alpha": 1e-4, "beta": 1e-4})
    design = pp.Design(
        control=pp.Trial(HERE.parent / "examples" / "stents.csv").prior(model, "control"),
        treatment=pp.PowerPrior(model),
        n_control=250,
        n_treatment=750,
        success=pp.Success(below=0.041, probability=0.95, scale="difference"),
    )
    return {"drift": pp.plots.drift(design, ax=axes())}


def melanoma():
    examples = HERE.parent / "examples"
    trial = pp.Trial(historical=examples / "e1684.csv", current=examples / "e1690.csv")
    formula = "Surv(failtime, failcens) ~ treatment + sex + age + node_bin"
    fit = trial.fit(pp.model("piecewise-exponential", formula=formula), discount=0.5)
    return {
        "coefficients": pp.plots.coefficients(fit, ax=axes(4)),
        "survival": pp.plots.survival(fit, ax=axes()),
    }


def main(folder=HERE):
    for name, ax in (vaccine() | conflict() | stents() | melanoma()).items():
        path = folder / f"{name}.png"
        ax.figure.savefig(path, dpi=180 if name == "tipping" else 110)
        with Image.open(path) as image:
            small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(path, optimize=True)


if __name__ == "__main__":
    main()
