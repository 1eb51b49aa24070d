"""Numerical kernels that know nothing of trials: adaptive panels, roots and special functions."""
