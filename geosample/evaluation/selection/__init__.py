"""Choosing features by their cross-validated score."""
