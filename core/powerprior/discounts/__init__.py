"""Discount rules: the interface, and the ways to choose or learn the discounts."""
