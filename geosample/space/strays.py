"""Finding isolated rows at 0, 0, which are usually missing coordinates written as zeros."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array, complement, subsample
from geosample.space.distance import DistanceMetric, from_lon_lat, to_lon_lat, unit_of
from geosample.space.neighbours import NeighbourIndex
from geosample.space.units import Unit

_METRES_PER_DEGREE = 111_000
_MIN_GAP_METRES = 10_000
_SPACING_SAMPLE = 2_000


def stray_rows(crs: CRS, xy: Array) -> Array:
    """A mask of the isolated rows within a metre of the CRS's origin, or of lon/lat 0, 0."""
    metre = 1 / (_METRES_PER_DEGREE if crs.is_geographic else unit_of(crs).metres)
    groups = []
    for x, y in _zero_points(crs):
        rows = ((xy[:, 0] >= x - metre) & (xy[:, 0] <= x + metre)).nonzero()[0]
        if len(rows := rows[np.abs(xy[rows, 1] - y) <= metre]):
            groups.append(rows)
    stray = np.zeros(len(xy), dtype=bool)
    if groups and len(others := complement(len(xy), *groups)):
        metric = (
            DistanceMetric.great_circle(crs, Unit())
            if crs.is_geographic
            else DistanceMetric(unit_of(crs))
        )
        for rows in groups:
            stray[rows] = _is_isolated(
                NeighbourIndex(xy[rows[:1]], metric), NeighbourIndex(xy[others], metric)
            )
    return stray


@lru_cache(maxsize=32)
def _zero_points(crs: CRS) -> Array:
    points = np.zeros((1, 2))
    if crs.is_projected:
        with suppress(ProjError):
            # The origin of a polar projection is the pole, where real measurements are taken.
            is_pole = 89.999 < abs(to_lon_lat(crs, points)[1][0]) <= 90.001
            points = np.vstack([points[int(is_pole) :], from_lon_lat(crs, *points.T)])
    with suppress(ProjError):
        points = np.vstack(
            [points, Transformer.from_crs(4326, crs, always_xy=True).transform(0, 0)]
        )
    return points[np.isfinite(points).all(axis=1)]


def _is_isolated(row: NeighbourIndex, others: NeighbourIndex) -> bool:
    metric = others.metric
    gap = metric.distance(np.linalg.norm(others.coords - row.coords, axis=1).min())
    sample = others.coords[subsample(len(others), _SPACING_SAMPLE, np.random.default_rng(0))]
    places = NeighbourIndex(np.unique(sample, axis=0))
    if gap * metric.unit.metres < _MIN_GAP_METRES or len(places) < 2:
        return False
    spacing = np.median(metric.distance(places.tree.query(places.coords, 2)[0][:, 1]))
    if gap > others.diagonal() / 2:
        return bool(gap > 3 * spacing)
    # A nearer row must at least enlarge the extent, like the offshore origin of a national grid.
    is_beyond = ((row.xy < others.xy.min(axis=0)) | (row.xy > others.xy.max(axis=0))).any()
    return bool(is_beyond and gap > max(5 * spacing, others.diagonal() / 20))
