"""The CRS check, units, neighbours and grids: the only code that measures distance."""
