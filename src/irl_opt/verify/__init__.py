"""The checker: an instance and a result in, a verdict out."""
