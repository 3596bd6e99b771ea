"""Folds as a stored rule: radius and buffer, regions, and the GeoPackage round trip."""
