"""Users' geometry, checked and reduced to coordinates."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array, batches
from geosample.core.errors import CRSError, refuse_rows
from geosample.core.result import Result

# Centroids freed this soon never make the garbage collector sweep all the user's shapes.
_BATCH = 4_000
# As plain numbers: NumPy compares with an enum's members slowly.
_POLYGON, _MULTIPOLYGON, _COLLECTION = 3, 6, 7
_FEW_VERTICES = 100
_LONG_EDGE_DEGREES = 5
_QUARTER_EQUATOR_METRES = 1e7


def geometry_of(data: Any, name: str = "data") -> gpd.GeoSeries:
    """The active geometry of a frame that has at least one row."""
    if not isinstance(data, gpd.GeoDataFrame | gpd.GeoSeries):
        fix = "For a table with coordinate columns, use gs.from_xy(table, crs=...)"
        if isinstance(data, Result):
            fix = "Pass one of its frames, such as .predictions"
        raise TypeError(
            f"{name} must be a GeoDataFrame or GeoSeries; got {type(data).__name__}. {fix}."
        )
    if len(data) == 0:
        raise ValueError(f"{name} is empty: it has no rows.")
    if isinstance(data, gpd.GeoDataFrame) and data.active_geometry_name not in data.columns:
        raise ValueError(f"{name} has no active geometry column. Use {name}.set_geometry(...).")
    return data.geometry


def centroids(
    shapes: Array, index: pd.Index, name: str = "data", crs: CRS | None = None
) -> tuple[Array, bool, Array]:
    """Each row's centroid as x, y; whether every row is a point; and the bounds of them all."""
    kinds = shapely.get_type_id(shapes)
    all_points = not kinds.any()
    # Column order keeps x and y each contiguous, for the arithmetic done on them.
    xy = np.empty((len(shapes), 2), order="F")
    uncertain = np.zeros(len(shapes), dtype=bool)
    widest = _widest_whole_shape(crs)
    broken, corners = np.zeros(len(shapes), dtype=bool), []
    with np.errstate(all="ignore"):
        for rows in batches(len(shapes), _BATCH):
            batch = shapes[rows]
            boxes = np.asfortranarray(shapely.bounds(batch))
            corners += [boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]
            if all_points:
                xy[rows] = boxes[:, :2]
            else:
                xy[rows], area = _centroids_and_areas(batch, kinds[rows])
                uncertain[rows] = _may_mislead(boxes, xy[rows], area, widest)
                broken[rows] = _has_non_finite_vertex(batch, kinds[rows], area)
    broken |= ~(np.isfinite(xy[:, 0]) & np.isfinite(xy[:, 1]))
    refuse_non_finite(broken, index, name)
    if uncertain.any():
        xy[uncertain] = _mended_centroids(shapes[uncertain], crs)
    return xy, all_points, np.append(np.min(corners, axis=0), np.max(corners, axis=0))


def refuse_non_finite(broken: Array, index: pd.Index, name: str = "data") -> None:
    refuse_rows(broken, index, f"{name} has missing, empty or non-finite geometry")


def _has_non_finite_vertex(shapes: Array, kinds: Array, area: Array) -> Array:
    """A centroid can pass over one, an area over a line's, and a length over a collection's."""
    broken = ~np.isfinite(area)
    others = ((kinds != _POLYGON) & (kinds != _MULTIPOLYGON)).nonzero()[0]
    if len(others):
        broken[others] = ~np.isfinite(shapely.length(shapes[others]))
        mixed = (kinds == _COLLECTION).nonzero()[0]
        vertices, owner = shapely.get_coordinates(shapes[mixed], return_index=True)
        broken[mixed[owner[~np.isfinite(vertices).all(axis=1)]]] = True
    return broken


def _centroids_and_areas(shapes: Array, kinds: Array) -> tuple[Array, Array]:
    """GEOS's values. It builds a point for each, so for simple rings its formula is run here."""
    sizes = shapely.get_num_coordinates(shapes)
    is_ring = (kinds == _POLYGON) & (sizes > 0) & (sizes <= _FEW_VERTICES)
    is_ring &= shapely.get_num_interior_rings(shapes) == 0
    xy, area = np.empty((len(shapes), 2), order="F"), np.zeros(len(shapes))
    if is_ring.any():
        rings = slice(None) if is_ring.all() else is_ring
        *centre, area[rings] = _triangle_fans(shapes[rings], sizes[rings])
        xy[rings, 0], xy[rings, 1] = centre
    if len(others := np.flatnonzero(~(area > 0))):
        xy[others], area[others] = _plain_centroids(shapes[others]), shapely.area(shapes[others])
    return xy, area


def _triangle_fans(rings: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The x, y and area of each ring, from the triangles between its first vertex and its edges."""
    x, y = np.ascontiguousarray(shapely.get_coordinates(rings).T)
    starts, ring = sizes.cumsum() - sizes, np.arange(len(rings)).repeat(sizes)
    x0, y0 = x[starts].take(ring), y[starts].take(ring)
    dx, dy = x - x0, y - y0
    doubled = dx[:-1] * dy[1:] - dx[1:] * dy[:-1]  # Zero from one ring to the next.
    total = np.bincount(ring[:-1], doubled)
    moments = (
        np.bincount(ring[:-1], doubled * (first[:-1] + axis[:-1] + axis[1:]))
        for first, axis in ((x0, x), (y0, y))
    )
    east, north = (moment / 3 / total for moment in moments)
    return east, north, np.abs(total) / 2


def _plain_centroids(shapes: Array) -> Array:
    return shapely.bounds(shapely.centroid(shapes))[:, :2]


def _widest_whole_shape(crs: CRS | None) -> float:
    """The width past which a shape may be one that the edge of the map has split."""
    if crs is None or not (crs.is_geographic or crs.is_projected):
        return np.inf
    size = crs.axis_info[0].unit_conversion_factor
    return round((np.pi if crs.is_geographic else _QUARTER_EQUATOR_METRES) / size, 9)


def _may_mislead(boxes: Array, xy: Array, area: Array, widest: float) -> Array:
    """The lobes of a ring that crosses itself cancel out: its area shrinks, its centroid flies."""
    (x0, y0, x1, y1), (x, y) = boxes.T, xy.T
    is_outside = (x < x0) | (x > x1) | (y < y0) | (y > y1)
    is_thin = (area > 0) & (4 * area < (x1 - x0) * (y1 - y0))
    return is_outside | is_thin | (x1 - x0 > widest)


def _mended_centroids(shapes: Array, crs: CRS | None) -> Array:
    widest = _widest_whole_shape(crs)
    wide = (np.ptp(shapely.bounds(shapes)[:, ::2], axis=1) > widest).nonzero()[0]
    in_degrees = crs is not None and crs.is_geographic
    for row in wide:
        shapes[row] = _rejoined(shapes[row], 2 * widest) if in_degrees else _one_side(shapes[row])
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid])
    xy = _plain_centroids(shapes)
    if in_degrees:
        xy[wide, 0] -= 2 * widest * (xy[wide, 0] > widest)
    return xy


def _rejoined(shape: shapely.Geometry, turn: float) -> shapely.Geometry:
    """A lon/lat shape whose western side is moved a full turn east, where that makes it compact."""
    parts = shapely.get_parts(shape)
    parts = parts[~shapely.is_empty(parts)]
    vertices, part = shapely.get_coordinates(parts, return_index=True)
    lon = vertices[:, 0]
    ordered = np.sort(lon)
    is_west = lon <= ordered[np.diff(ordered).argmax()]
    width = np.ptp(lon + turn * is_west)
    # An edge from one side to the other may truly go the long way, as that of a wide box does.
    is_bridged = np.intersect1d(part[is_west], part[~is_west]).size > 0
    if width >= (turn / 12 if is_bridged else np.ptp(lon)) or (is_bridged and width == 0):
        return shape
    lon += turn * is_west
    return shapely.geometrycollections(shapely.set_coordinates(parts, vertices))


def _one_side(shape: shapely.Geometry) -> shapely.Geometry:
    """Of a shape with parts at both edges of a world map, those at the edge that has more."""
    parts = shapely.get_parts(shape)
    parts = parts[~shapely.is_empty(parts)]
    west, _, east, _ = shapely.bounds(parts).T
    width, middle = east.max() - west.min(), (east.max() + west.min()) / 2
    is_west, is_east = east < middle - width / 8, west > middle + width / 8
    if not (is_west | is_east).all():
        return shape
    sides = (shapely.geometrycollections(parts[side]) for side in (is_west, is_east))
    return max(sides, key=lambda side: (side.area, side.length))


def transformed(data: Any, crs: Any, name: str = "data") -> Any:
    """`to_crs`, with a clear error where PROJ knows no way."""
    try:
        return data.to_crs(crs)
    except ProjError as error:
        raise CRSError(
            f"{name} can't be transformed from {data.crs.name} to {getattr(crs, 'name', crs)}: "
            f"{error} Fix: use a CRS that PROJ knows, of the same planet and not a local one."
        ) from error


def outermost(xy: Array) -> Array:
    """Positions of the rows farthest out along the axes and the diagonals."""
    x, y = xy[:, 0], xy[:, 1]
    return np.array([end for v in (x, y, x + y, x - y) for end in (v.argmin(), v.argmax())])


def probe_points(xy: Array, vertices: Array) -> Array:
    """A few hundred coordinates that span the data, out to the `vertices` of its outermost rows."""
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
