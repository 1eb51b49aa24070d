"""What a model or a conversion implements, and the one seam through which the core uses a model."""
