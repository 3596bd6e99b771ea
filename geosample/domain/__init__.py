"""Where a model predicts: points, polygons and rasters, behind one interface."""
