"""Measures of distance and spatial autocorrelation that help to interpret a score."""
