"""The CRS check, units, neighbour searches and block grids. All distances are measured here."""
