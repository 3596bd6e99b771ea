"""Rasters: grids, bands, reading, cell areas and extraction."""
