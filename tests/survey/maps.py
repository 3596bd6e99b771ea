"""Small maps whose truth is known everywhere."""

from functools import cache

import geopandas as gpd
import numpy as np

from tests.support import UTM

COVERS = np.array(["forest", "crop", "open water", "urban"])


@cache
def _points():
    rng = np.random.default_rng(0)
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(50.0), np.arange(40.0)))
    codes = np.select([(x < 5) & (y < 8), x > 44, y > 22], [2, 3, 1], 0)
    is_wrong = rng.random(len(x)) < 0.03 + x / 200
    error = 1 + x / 10
    height = 20 + 8 * np.sin(x / 9) + y / 4
    columns = {
        "cover": COVERS[codes],
        "true_cover": COVERS[np.where(is_wrong, rng.integers(4, size=len(x)), codes)],
        "height": height,
        "true_height": height + 3 * np.cos(y / 5) + error * rng.normal(size=len(x)),
        "error": error,
        "side": np.where(x < 20, "west", "east"),
    }
    geometry = gpd.points_from_xy(500_000 + 100 * x, 5_000_000 + 100 * y)
    return gpd.GeoDataFrame(columns, geometry=geometry, crs=UTM)


def points():
    """2,000 points with a map of classes (`cover`), a map of numbers (`height`), and the truth."""
    return _points().copy()
