"""Shared by all layers: errors, argument checks, columns, parallel runs and results."""
