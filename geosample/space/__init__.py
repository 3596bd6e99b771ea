"""The CRS check, units, tables and grids: the only code that measures distance."""
