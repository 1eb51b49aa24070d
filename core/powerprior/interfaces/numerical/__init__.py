"""Models that have no conjugate prior: their interface, and the seam for them."""
