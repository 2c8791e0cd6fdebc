"""The set of weights that are consistent with the evidence."""
