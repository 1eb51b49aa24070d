"""Designs that several test files share, and their verdicts by brute force."""

import numpy as np

import powerprior as pp

#: Each discount rule, and the number of historical studies to try it with.
RULES = {
    "fixed": (0.5, 2),
    "learned": (pp.Learned(), 1),
    "each": ([0.3, pp.Learned(2, 3)], 2),
    "shared": (pp.Shared(), 2),
    "ordered": (pp.Ordered([0]), 1),
    "robust": (pp.Robust(), 2),
    "unnormalized": (pp.Unnormalized(), 1),
    "empirical-bayes": (pp.EmpiricalBayes(), 1),
}


def difference(probability=0.95, **claim):
    return pp.Success(**claim, probability=probability, scale="difference")


def design_of(prior, n_control, n_treatment, success, **options):
    return pp.Design(
        control=prior,
        treatment=pp.PowerPrior(prior.model),
        n_control=n_control,
        n_treatment=n_treatment,
        success=success,
        **options,
    )


def stents(discount, n_control=250, shape=1e-4):
    model = pp.model("beta-binomial", baseline={"alpha": shape, "beta": shape})
    history = [{"events": 44, "n": 535}, {"events": 33, "n": 304}]
    prior = pp.PowerPrior(model, historical=history, discount=discount)
    return design_of(prior, n_control, 3 * n_control, difference(below=0.041))


def every_fit(prior, n):
    return [prior.update({"events": events, "n": n}) for events in range(n + 1)]


def brute_force(design):
    """A binomial design's verdict at each pair of outcomes, with a row for each control's."""
    controls = every_fit(design.control, design.n_control)
    treatments = every_fit(design.treatment, design.n_treatment)
    evaluate = design.success.evaluate
    return np.array([[evaluate(control=c, treatment=t).met for t in treatments] for c in controls])
