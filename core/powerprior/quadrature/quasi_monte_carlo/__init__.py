"""Importance sampling on scrambled Sobol points, for any number of discounts and any model."""
