"""Effective sample sizes and Bayes factors."""
