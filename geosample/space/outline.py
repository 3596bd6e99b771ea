"""Clipping polygons to the outline of a world map, outside which coordinates are invalid."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.space.distance import DistanceMetric, from_lon_lat, to_lon_lat

# In degrees. The margins keep rounding from moving a vertex across the seam or a pole.
_SEAM_MARGIN = 1e-6
_MAX_LATITUDE = 89.99
_STEP = 0.25


def clip_to_world(areas: Array, metric: DistanceMetric) -> Array:
    """Clip and densify polygons on an equal-area world map, so that they stay valid in lon/lat."""
    sides = [] if metric.sphere is None else _sides(metric.sphere, metric.radius)
    if not sides or not len(areas):
        return areas
    # After rounding, the new vertices of adjacent polygons coincide, which prevents slivers.
    precision = 2.0 ** np.floor(np.log2(metric.radius * 1e-10))
    dense = shapely.set_precision(shapely.segmentize(areas, metric.radius / 100), precision)
    dense = shapely.set_precision(dense, 0)  # Rounding the outline too would move it off the map.
    tree, on_edge = shapely.STRtree(dense), np.ones(len(areas), dtype=bool)
    for outline, _, _ in sides:
        on_edge[tree.query(outline, "contains_properly")] = False
    pieces = [_clip_to_side(dense[on_edge], metric.sphere, *side) for side in sides]
    dense[on_edge] = shapely.union_all(pieces, axis=0)
    return np.where(shapely.area(dense) > 0, dense, areas)


def _clip_to_side(
    areas: Array, crs: Any, outline: shapely.Geometry, west: float, east: float
) -> Array:
    def within_meridians(xy: Array) -> Array:
        # The outline consists of chords, so an intersection can lie just beyond the meridian.
        lon, lat = to_lon_lat(crs, xy)
        middle = (west + east) / 2
        lon = (lon - middle + 180) % 360 + middle - 180
        is_past = (lon < west) | (lon > east)
        return np.where(is_past[:, None], from_lon_lat(crs, lon.clip(west, east), lat), xy)

    piece = shapely.intersection(areas, outline)
    return shapely.make_valid(
        shapely.transform(piece, within_meridians), method="structure", keep_collapsed=False
    )


@lru_cache(maxsize=8)
def _sides(crs: CRS, radius: float) -> list[tuple[shapely.Geometry, float, float]]:
    """The outline and bounding meridians of the map on each side of 180°.

    The list is empty unless the projection is equal-area and has a seam.
    """
    if not crs.is_projected:
        return []
    sides = []
    for start, stop in pairwise(sorted({-180.0, _seam(crs), 180.0})):
        west, east = start + _SEAM_MARGIN, stop - _SEAM_MARGIN
        if (outline := _outline(crs, west, east)) is None:
            return []
        sides.append((outline, west, east))
    area = sum(outline.area for outline, _, _ in sides)
    return sides if abs(area / (4 * np.pi * radius**2) - 1) < 0.02 else []


def _outline(crs: CRS, west: float, east: float) -> shapely.Geometry | None:
    box = shapely.segmentize(shapely.box(west, -_MAX_LATITUDE, east, _MAX_LATITUDE), _STEP)
    ring = from_lon_lat(crs, *shapely.get_coordinates(box).T)
    if not np.isfinite(to_lon_lat(crs, ring)).all():
        return None
    return outline if (outline := shapely.Polygon(ring)).is_valid else None


def _seam(crs: CRS) -> float:
    """The longitude at which the equator jumps from one side of the map to the other."""
    west, east = -179.5, 180.5
    for _ in range(4):
        lon = np.linspace(west, east, 1_000)
        x = np.nan_to_num(from_lon_lat(crs, lon, np.zeros_like(lon))[:, 0], posinf=0, neginf=0)
        jump = np.abs(np.diff(x)).argmax()
        west, east = lon[jump : jump + 2]
    return min(round(float(west), 7), 180.0)
