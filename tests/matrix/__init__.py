"""Every model, by every discount rule and option, by the number of studies, by every feature.

`cells` lists the models and rules, `features` the checks, and `run` crosses them. The expected
values come from `families`, `priors` and `posterior`, which import nothing from the package.

A new model is an entry in `cells.MODELS`, with its formulas in `families` if they are new. A new
rule or option is an entry in `cells.RULES`, and a new feature a function marked `@feature`.
"""
