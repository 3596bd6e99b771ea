"""Measures of nearness and autocorrelation that explain a score."""
