"""A uniform interface to the user's estimator: labels, weights, thresholds and early stopping."""
