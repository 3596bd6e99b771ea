"""Probability samples: their design, design-based estimates, and where to sample next."""
