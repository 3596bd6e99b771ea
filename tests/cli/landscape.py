"""The inputs and outputs of the commands that make maps."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest

rasterio = pytest.importorskip("rasterio")


def write_raster(name, bands, cell=1000):
    values = np.array(list(bands.values()), dtype=float)
    transform = rasterio.Affine(cell, 0, 500_000, 0, -cell, 5_040_000)
    shape = values.shape[::-1]
    with rasterio.open(name, "w", "GTiff", *shape, 32633, transform, "float64", np.nan) as file:
        file.write(values)
        file.descriptions = list(bands)


def read_map(path="out/map.tif"):
    with rasterio.open(path) as file:
        return dict(zip(file.descriptions, file.read(), strict=True))


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def write_landscape():
    """A stack whose top four rows are nodata, 120 plots on it, and the true map."""
    rng = np.random.default_rng(0)
    rain, heat, soil = *rng.normal(size=(2, 40, 40)), rng.integers(1, 4, (40, 40))
    truth = 3 * rain + 5 * (soil == 2)
    row, column = np.divmod(rng.choice(1600, 120, replace=False), 40)
    points = gpd.points_from_xy(500_500 + 1000 * column, 5_039_500 - 1000 * row, crs=32633)
    table = {"y": truth[row, column], "wet": rain[row, column], "row": row}
    plots = gpd.GeoDataFrame(table, geometry=points)
    plots.drop(columns="wet").to_crs(4326).to_file("plots.gpkg")
    rain[:4] = truth[:4] = np.nan
    write_raster("stack.tif", {"rain": rain, "heat": heat, "soil": soil})
    return plots, truth
