"""Integrals over a model's parameters, for a density that is known only by its values."""
