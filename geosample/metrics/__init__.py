"""Scores from observed and predicted values."""
