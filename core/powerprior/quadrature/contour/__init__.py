"""The contour rule, for many studies of a model that declares its `kernel`."""
