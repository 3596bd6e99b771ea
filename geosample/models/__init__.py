"""A user's estimator made uniform: labels, weights, thresholds and early stopping."""
