"""Quadrature: the interface, and the rules that integrate over discounts."""
