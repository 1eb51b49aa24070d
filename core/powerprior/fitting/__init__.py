"""The power prior, the fit, and what a fit says of itself."""
