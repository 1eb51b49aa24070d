"""Distributions: the interface, and the pieces that no one family owns."""
