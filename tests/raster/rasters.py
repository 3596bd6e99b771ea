"""Small rasters for the tests."""

import warnings

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio import Affine

import geosample as gs
from geosample.domain.opening import open_domain
from geosample.space.sites import Sites
from tests.support import UTM

NINE = np.arange(1, 10, dtype="int16").reshape(3, 3)
TEN_METRES = Affine(10, 0, 0, 0, -10, 30)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}


def write(path="g.tif", values=NINE, transform=TEN_METRES, crs=UTM, after=None, **options):
    """`after` sets attributes of the dataset, such as its descriptions."""
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = values.shape
    driver = options.pop("driver", "GTiff")
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, values.dtype, **options
    ) as out:
        out.write(values)
        for name, value in (after or {}).items():
            setattr(out, name, value)
    return path


def at(*places, crs=UTM):
    """A frame of shapes, or of points given as pairs."""
    shapes = [shapely.Point(place) if isinstance(place, tuple) else place for place in places]
    return gpd.GeoDataFrame(geometry=shapes, crs=crs)


def domain_of(rasters, features=(), crs=UTM):
    return open_domain(rasters, Sites(at((5, 5), crs=crs)), features)


def all_cells(domain):
    """Every chunk as one table, with x and y, on the cells' numbers."""
    tables = []
    numbers = np.arange(np.prod(domain.grid.shape)).reshape(domain.grid.shape)
    for part in domain.parts():
        chunk = domain.read(part)
        table = chunk.table.assign(x=chunk.xy[:, 0], y=chunk.xy[:, 1])
        tables.append(table.set_axis(numbers[part].ravel()[chunk.positions]))
    return pd.concat(tables).sort_index()


def row_of(rasters, n):
    """The bands' values in the first `n` cells of the top row, without a warning about nodata."""
    places = at(*[(5 + 10 * column, 25) for column in range(n)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NaN was given")
        return gs.extract(places, rasters).drop(columns="geometry").to_numpy(dtype=float)
