"""What the statistical fits share: the allowed weights, Newton's method and standard errors."""
