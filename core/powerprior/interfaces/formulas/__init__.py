"""Formulas, for the models that take covariates: their text, the patients' rows, and the coding."""
