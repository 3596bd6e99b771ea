"""Checking the user's geometry, and reducing it to coordinates."""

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

# Small batches of points are freed before they trigger a full garbage collection.
_CENTROIDS_AT_ONCE = 4_000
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
    """Each row's centroid as x and y, whether all rows are points, and the total bounds."""
    all_points = not shapely.get_type_id(shapes).any()
    with np.errstate(all="ignore"):
        boxes = shapely.bounds(shapes)
        # Fortran order keeps x and y contiguous, which makes arithmetic on them faster.
        xy = np.array(boxes[:, :2] if all_points else _plain_centroids(shapes), order="F")
    non_finite = ~(np.isfinite(xy[:, 0]) & np.isfinite(xy[:, 1]))
    if not all_points:  # A centroid can be finite when a vertex is not.
        vertices, owner = shapely.get_coordinates(shapes, return_index=True)
        non_finite[owner[np.flatnonzero(~np.isfinite(vertices)) // 2]] = True
    refuse_rows(non_finite, index, f"{name} has missing, empty or non-finite geometry")
    if not all_points:
        uncertain = _is_centroid_suspect(boxes, xy, shapely.area(shapes), _max_unsplit_width(crs))
        xy[uncertain] = _repaired_centroids(shapes[uncertain], crs)
    x0, y0, x1, y1 = boxes.T
    return xy, all_points, np.array([x0.min(), y0.min(), x1.max(), y1.max()])


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """The non-empty points, lines and polygons in the shapes, and the shape that each is from."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT.value).any():
        parts, of = shapely.get_parts(parts, return_index=True)
        owners = owners[of]
    kept = ~shapely.is_empty(parts)
    return parts[kept], owners[kept]


def made_valid(shapes: Array) -> Array:
    """The shapes, with the invalid ones repaired in place."""
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid])
    return shapes


def _plain_centroids(shapes: Array) -> Array:
    xy = np.empty((len(shapes), 2))
    for rows in batches(len(shapes), _CENTROIDS_AT_ONCE):
        xy[rows] = shapely.bounds(shapely.centroid(shapes[rows]))[:, :2]
    return xy


def _max_unsplit_width(crs: CRS | None) -> float:
    """The width above which a shape may have been split by the edge of the map."""
    if crs is None or not (crs.is_geographic or crs.is_projected):
        return np.inf
    size = crs.axis_info[0].unit_conversion_factor
    return round((np.pi if crs.is_geographic else _QUARTER_EQUATOR_METRES) / size, 9)


def _is_centroid_suspect(boxes: Array, xy: Array, area: Array, widest: float) -> Array:
    """Which centroids may be wrong, because the shape is split or intersects itself.

    The lobes of a self-intersecting ring cancel out. This shrinks its area, and can move its
    centroid far away.
    """
    (x0, y0, x1, y1), (x, y) = boxes.T, xy.T
    is_outside = (x < x0) | (x > x1) | (y < y0) | (y > y1)
    is_thin = (area > 0) & (4 * area < (x1 - x0) * (y1 - y0))
    return is_outside | is_thin | (x1 - x0 > widest)


def _repaired_centroids(shapes: Array, crs: CRS | None) -> Array:
    widest = _max_unsplit_width(crs)
    wide = (np.ptp(shapely.bounds(shapes)[:, ::2], axis=1) > widest).nonzero()[0]
    in_degrees = crs is not None and crs.is_geographic
    for row in wide:
        parts = single_parts(shapes[[row]])[0]
        kept = _joined_at_antimeridian(parts, 2 * widest) if in_degrees else _larger_side(parts)
        shapes[row] = kept or shapes[row]
    xy = _plain_centroids(made_valid(shapes))
    if in_degrees:
        xy[wide, 0] -= 2 * widest * (xy[wide, 0] > widest)
    return xy


def _joined_at_antimeridian(parts: Array, full_circle: float) -> shapely.Geometry | None:
    """Move the western side of a lon/lat shape 360° east, if that makes the shape compact."""
    vertices, part = shapely.get_coordinates(parts, return_index=True)
    lon = vertices[:, 0]
    ordered = np.sort(lon)
    is_west = lon <= ordered[np.diff(ordered).argmax()]
    width = np.ptp(lon + full_circle * is_west)
    # An edge between the two sides may really go the long way round, as in a wide box.
    is_bridged = np.intersect1d(part[is_west], part[~is_west]).size > 0
    if width >= (full_circle / 12 if is_bridged else np.ptp(lon)) or (is_bridged and width == 0):
        return None
    lon += full_circle * is_west
    return shapely.geometrycollections(shapely.set_coordinates(parts, vertices))


def _larger_side(parts: Array) -> shapely.Geometry | None:
    """For a shape with parts at both edges of a world map, the parts at the larger side."""
    west, _, east, _ = shapely.bounds(parts).T
    width, middle = east.max() - west.min(), (east.max() + west.min()) / 2
    is_west, is_east = east < middle - width / 8, west > middle + width / 8
    if not (is_west | is_east).all():
        return None
    sides = (shapely.geometrycollections(parts[side]) for side in (is_west, is_east))
    return max(sides, key=lambda side: (side.area, side.length))


def transformed(data: Any, crs: Any, name: str = "data") -> Any:
    """Like `to_crs`, with a clear error if PROJ has no transformation."""
    try:
        return data.to_crs(crs)
    except ProjError as error:
        raise CRSError(
            f"{name} cannot be transformed from {data.crs.name} to {getattr(crs, 'name', crs)}: "
            f"{error} Fix: use a geographic or projected CRS of the same planet."
        ) from error


def outermost(xy: Array) -> Array:
    """Positions of the rows farthest out along the axes and the diagonals."""
    x, y = xy[:, 0], xy[:, 1]
    return np.array([end for v in (x, y, x + y, x - y) for end in (v.argmin(), v.argmax())])


def probe_points(xy: Array, vertices: Array) -> Array:
    """A sample of coordinates that spans the data, including its outermost `vertices`."""
    return np.concatenate([vertices[outermost(vertices)], xy[:: max(1, len(xy) // 64)]])


def with_curved_edges(geometry: gpd.GeoSeries) -> gpd.GeoSeries:
    """Add vertices to long lon/lat edges, such as those of a box, which curve when projected."""
    if not geometry.crs.is_geographic:
        return geometry
    has_long_edges = (
        geometry.segmentize(_LONG_EDGE_DEGREES).count_coordinates().sum()
        > geometry.count_coordinates().sum()
    )
    return geometry.segmentize(_LONG_EDGE_DEGREES / 20) if has_long_edges else geometry
