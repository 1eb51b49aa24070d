"""Operating characteristics by summing or integrating over the outcomes."""
