"""The outline of a world map, beyond which coordinates stand for no place."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.space.distance import DistanceMetric, from_lon_lat, to_lon_lat

# In degrees. Short of the seam and the poles, rounding can't carry a vertex over them.
_SEAM_MARGIN = 1e-6
_MAX_LATITUDE = 89.99
_STEP = 0.25


def clip_to_world(areas: Array, metric: DistanceMetric) -> Array:
    """Areas on an equal-area world map, cut and given vertices so as to stay valid in lon/lat."""
    sides = [] if metric.sphere is None else _sides(metric.sphere, metric.radius)
    if not sides or not len(areas):
        return areas
    # Rounded, the new vertices of neighbours coincide, and leave no slivers between them.
    grain = 2.0 ** np.floor(np.log2(metric.radius * 1e-10))
    dense = shapely.set_precision(shapely.segmentize(areas, metric.radius / 100), grain)
    dense = shapely.set_precision(dense, 0)  # Rounding the outline too would push it off the map.
    tree, on_edge = shapely.STRtree(dense), np.ones(len(areas), dtype=bool)
    for outline, _, _ in sides:
        on_edge[tree.query(outline, "contains_properly")] = False
    pieces = [_piece(dense[on_edge], metric.sphere, *side) for side in sides]
    dense[on_edge] = shapely.union_all(pieces, axis=0)
    return np.where(shapely.area(dense) > 0, dense, areas)


def _piece(areas: Array, crs: Any, outline: shapely.Geometry, west: float, east: float) -> Array:
    def within_meridians(xy: Array) -> Array:
        # An edge meets the outline on a chord, which can lie just past the meridian it follows.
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
    """The map on each side of 180°, with its meridians. Empty unless equal-area, with a seam."""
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
