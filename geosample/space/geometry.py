"""Users' geometry, checked and reduced to coordinates."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.arrays import Array, batches
from geosample.errors import count, labels_of

# Centroids freed this soon never make the garbage collector sweep all the user's shapes.
_BATCH = 2_000
_LONG_EDGE_DEGREES = 5


def geometry_of(data: Any, name: str = "data") -> gpd.GeoSeries:
    """The active geometry of a frame that has at least one row."""
    if not isinstance(data, gpd.GeoDataFrame | gpd.GeoSeries):
        fix = "For a table with coordinate columns, use gs.from_xy(table, crs=...)"
        if hasattr(type(data), "predictions"):
            fix = "Pass its .predictions"
        raise TypeError(
            f"{name} must be a GeoDataFrame or GeoSeries; got {type(data).__name__}. {fix}."
        )
    if len(data) == 0:
        raise ValueError(f"{name} is empty: it has no rows.")
    if isinstance(data, gpd.GeoDataFrame) and data.active_geometry_name not in data.columns:
        raise ValueError(f"{name} has no active geometry column. Use {name}.set_geometry(...).")
    return data.geometry


def refuse_rows(
    bad: Array,
    index: pd.Index,
    problem: str,
    fix: str = "Drop or mend them",
    error: type[ValueError] = ValueError,
) -> None:
    """Raise if any row is `bad`, listing the first ones by their index labels."""
    if bad.any():
        raise error(
            f"{problem} in {count(int(bad.sum()), 'row')} ({labels_of(index[bad])}). {fix}."
        )


def centroids(shapes: Array, index: pd.Index, name: str = "data") -> tuple[Array, bool]:
    """Each row's centroid as x, y, and whether every row is a point."""
    kinds = shapely.get_type_id(shapes)
    all_points = not kinds.any()
    # Column order keeps x and y each contiguous, for the arithmetic done on them.
    xy = np.empty((len(shapes), 2), order="F")
    with np.errstate(invalid="ignore"):
        for rows in batches(len(shapes), _BATCH):
            points = shapes[rows] if all_points else shapely.centroid(shapes[rows])
            xy[rows] = shapely.bounds(points)[:, :2]
        broken = ~np.isfinite(xy[:, 0] + xy[:, 1])
        if not all_points:
            # A centroid can pass over a non-finite vertex, and a length over a collection's point.
            broken |= ~np.isfinite(shapely.length(shapes))
            mixed = (kinds == shapely.GeometryType.GEOMETRYCOLLECTION).nonzero()[0]
            vertices, owner = shapely.get_coordinates(shapes[mixed], return_index=True)
            broken[mixed[owner[~np.isfinite(vertices).all(axis=1)]]] = True
    refuse_rows(broken, index, f"{name} has missing, empty or non-finite geometry")
    return xy, all_points


def outermost(xy: Array) -> Array:
    """Positions of the rows farthest out along the axes and the diagonals."""
    x, y = xy[:, 0], xy[:, 1]
    return np.array([end for v in (x, y, x + y, x - y) for end in (v.argmin(), v.argmax())])


def probe_points(shapes: Array, xy: Array) -> Array:
    """A few hundred coordinates at most that span the data, out to its edges."""
    vertices = shapely.get_coordinates(shapes[outermost(xy)])
    return np.concatenate([vertices[outermost(vertices)], xy[:: max(1, len(xy) // 64)]])


def with_curved_edges(geometry: gpd.GeoSeries) -> gpd.GeoSeries:
    """More vertices on lon/lat shapes whose long edges bend when projected, as a box does."""
    if not geometry.crs.is_geographic:
        return geometry
    has_long_edges = (
        geometry.segmentize(_LONG_EDGE_DEGREES).count_coordinates().sum()
        > geometry.count_coordinates().sum()
    )
    return geometry.segmentize(_LONG_EDGE_DEGREES / 20) if has_long_edges else geometry


def is_geometry(column: pd.Series) -> bool:
    """Whether a column holds shapes, also where it lost its geometry dtype."""
    if column.dtype == object:
        return bool(shapely.is_geometry(column.to_numpy()).any())
    return bool(column.dtype.name == "geometry")
