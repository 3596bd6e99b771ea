"""Which cells of a grid each shape covers, and by how much."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.core.errors import needs_extra
from geosample.raster.grids import Grid, Window, reprojected, window_shape
from geosample.space.distance import EARTH_RADIUS
from geosample.space.geometry import made_valid, single_parts

_CELLS_AT_ONCE = 1_000_000
# Straight edges curve in another CRS. An edge of this length deviates by about a metre.
_STRAIGHT_METRES = 5_000
_SLIVER = 1e-7
# Shifts a cell centre off a shared boundary, so that exactly one polygon contains it.
_NUDGE = 1e-7


class Covered(NamedTuple):
    """The cells under parts of shapes. `shares` are areas or lengths in cells, or 1 for points."""

    parts: Array
    rows: Array
    columns: Array
    shares: Array


class Footprints:
    """Shapes split into single parts, in grid coordinates: x is the column and y is the row.

    `owners` gives the shape that each part belongs to. `sizes` are the sizes of the whole shapes,
    in the units of `Covered.shares`.
    """

    def __init__(self, shapes: Array, crs: CRS, grid: Grid) -> None:
        parts, owners = _main_parts(_in_crs(shapes, crs, grid))
        self.sizes = np.bincount(owners, _sizes(parts, grid), len(shapes)).clip(
            np.finfo(float).tiny
        )
        if grid.turn:  # The raster may use another longitude range, such as 0 to 360.
            west, east = grid.corners[:, 0].min(), grid.corners[:, 0].max()
            x0, _, x1, _ = shapely.bounds(parts).T
            shifts = (0, -grid.turn, grid.turn)
            meets = [(x1 + s >= west) & (x0 + s < east) | (s == 0) for s in shifts]
            moved = (_shifted(parts[m], s) for m, s in zip(meets, shifts, strict=True))
            parts, owners = np.concatenate(list(moved)), np.concatenate([owners[m] for m in meets])
        self._grid, self.owners = grid, owners
        self._dimensions = shapely.get_dimensions(parts)
        self._parts = shapely.transform(parts, grid.in_cells)
        self._bounds = shapely.bounds(self._parts)

    def window(self) -> Window:
        """The smallest window that contains all parts on the grid. It may be empty."""
        size = self._grid.shape[::-1]
        low, high = np.floor(self._bounds[:, :2]), np.ceil(self._bounds[:, 2:])
        meets = ((high > 0) & (low < size)).all(axis=1)
        if not meets.any():
            return slice(0, 0), slice(0, 0)
        left, top = low[meets].min(axis=0).clip(0).astype(int).tolist()
        right, bottom = np.minimum(high[meets].max(axis=0), size).astype(int).tolist()
        return slice(top, bottom), slice(left, right)

    def outline(self) -> shapely.Geometry:
        return shapely.union_all(self._parts)

    def takes_whole(self, covered: Covered) -> Array:
        """Whether each cell's centre is inside its polygon. Always true for lines and points."""
        shapely.prepare(self._parts)
        takes = holds_centres(self._parts[covered.parts], covered.rows, covered.columns)
        return takes | (self._dimensions[covered.parts] < 2)

    def covered(self, windows: Sequence[Window]) -> Iterator[Covered]:
        """Yield the cells under the shapes, in batches of bounded size."""
        points = np.flatnonzero(self._dimensions == 0)
        inside, rows, columns = self._grid.cells_holding(self._bounds[points, :2])
        if len(rows):
            yield Covered(points[inside], rows, columns, np.ones(len(rows)))
        lines = np.flatnonzero(self._dimensions == 1)
        for parts in _in_batches(
            lines, shapely.length(self._parts[lines]).clip(max=_CELLS_AT_ONCE)
        ):
            if len((found := self._crossed_by(parts)).parts):
                yield found
        polygons = np.flatnonzero(self._dimensions == 2)
        tree = shapely.STRtree(self._parts[polygons])
        for window in windows:
            low, high = (window[1].start, window[0].start), (window[1].stop, window[0].stop)
            near = polygons[np.sort(tree.query(shapely.box(*low, *high)))]
            if not len(near):
                continue
            sides = np.minimum(self._bounds[near, 2:], high) - np.maximum(
                self._bounds[near, :2], low
            )
            for parts in _in_batches(near, (sides + 2).prod(axis=1)):
                if len((found := self._covered_in(window, parts)).parts):
                    yield found

    def _crossed_by(self, parts: Array) -> Covered:
        """Split lines at the cell edges. exactextract misses horizontal and vertical lines."""
        height, width = self._grid.shape
        near = shapely.clip_by_rect(self._parts[parts], -1, -1, width + 1, height + 1)
        lines, of = shapely.get_parts(shapely.segmentize(near, 1), return_index=True)
        xy, line = shapely.get_coordinates(lines, return_index=True)
        joined = np.flatnonzero(np.diff(line) == 0)
        starts, steps = xy[joined], xy[joined + 1] - xy[joined]
        # A step no longer than a cell crosses at most one edge in each direction.
        edges = np.floor(np.maximum(starts, starts + steps))
        crossings = np.divide(edges - starts, steps, out=np.zeros_like(steps), where=steps != 0)
        cuts = np.sort(np.column_stack([crossings.clip(0, 1), np.tile([0, 1], (len(steps), 1))]))
        middles = starts[:, None] + steps[:, None] * (cuts[:, 1:] + cuts[:, :-1])[..., None] / 2
        lengths = (np.diff(cuts) * np.hypot(*steps.T)[:, None]).ravel()
        pieces = np.flatnonzero(np.diff(cuts).ravel() * (lengths > 0) > _SLIVER)
        inside, rows, columns = self._grid.cells_holding(middles.reshape(-1, 2)[pieces])
        pieces = pieces[inside]
        return Covered(parts[of[line[joined[pieces // 3]]]], rows, columns, lengths[pieces])

    def _covered_in(self, window: Window, parts: Array) -> Covered:
        shapes = self._parts[parts]
        cells, shares = _exact_coverage(shapes, window)
        at = np.repeat(np.arange(len(parts)), [len(found) for found in cells])
        share = np.concatenate(shares)
        # A polygon edge that follows a cell edge may cross it by a rounding error.
        kept = share > _SLIVER * np.minimum(shapely.area(shapes), 1)[at]
        rows, columns = np.divmod(np.concatenate(cells)[kept].astype(int), window_shape(window)[1])
        return Covered(
            parts[at[kept]], rows + window[0].start, columns + window[1].start, share[kept]
        )


def _sizes(parts: Array, grid: Grid) -> Array:
    dimensions = shapely.get_dimensions(parts)
    sizes = np.where(dimensions == 2, shapely.area(parts) / abs(grid.transform.determinant), 1)
    sizes[dimensions == 1] = shapely.length(
        shapely.transform(parts[dimensions == 1], grid.in_cells)
    )
    return sizes


def _in_batches(parts: Array, n_cells: Array) -> list[Array]:
    return np.split(parts, np.flatnonzero(np.diff(n_cells.cumsum() // _CELLS_AT_ONCE)) + 1)


def holds_centres(polygons: Any, rows: Array, columns: Array) -> Array:
    return shapely.contains_xy(polygons, columns + (0.5 + _NUDGE), rows + (0.5 + _NUDGE / np.pi))


def _shifted(shapes: Array, east: float) -> Array:
    return shapely.transform(shapes, lambda xy: xy + np.array([east, 0]))


def _in_crs(shapes: Array, crs: CRS, grid: Grid) -> Array:
    """The shapes in the grid's CRS, with None for those outside that CRS's valid range."""
    if crs == grid.crs:
        return shapes.copy()
    metres = crs.axis_info[0].unit_conversion_factor * (EARTH_RADIUS if crs.is_geographic else 1)
    shapes = made_valid(shapes.copy())
    long = shapely.length(shapes) > _STRAIGHT_METRES / metres
    shapes[long] = shapely.segmentize(shapes[long], _STRAIGHT_METRES / metres)
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    xy = reprojected(xy, crs, grid.crs)
    is_lost = ~np.isfinite(xy).all(axis=1)
    xy[is_lost] = 0
    shapes = shapely.set_coordinates(shapes, xy)
    shapes[owners[is_lost]] = None
    if grid.turn and not crs.is_geographic:
        for row in np.flatnonzero(np.ptp(shapely.bounds(shapes)[:, ::2], axis=1) > grid.turn / 2):
            xy = shapely.get_coordinates(shapes[row])
            xy[:, 0] %= grid.turn
            if np.ptp(xy[:, 0]) < grid.turn / 2:  # It lies across the antimeridian.
                shapes[row] = shapely.set_coordinates(shapes[row], xy)
    return shapes


def _main_parts(shapes: Array) -> tuple[Array, Array]:
    """Each shape's single parts of the highest dimension, and the shape that each belongs to."""
    parts, owners = single_parts(made_valid(shapes))
    dimensions = shapely.get_dimensions(parts)
    highest = np.zeros(len(shapes), dtype=int)
    np.maximum.at(highest, owners, dimensions)
    kept = dimensions == highest[owners]
    return parts[kept], owners[kept]


def _exact_coverage(shapes: Array, window: Window) -> tuple[list[Array], list[Array]]:
    """For each shape, the flat positions of its cells in the window, and the covered fractions."""
    with needs_extra("raster", "Extracting under polygons"):
        from exactextract import exact_extract
        from exactextract.raster import NumPyRasterSource
    rows, columns = window
    blank = np.zeros(window_shape(window), dtype=np.int8)
    raster = NumPyRasterSource(blank, columns.start, -rows.stop, columns.stop, -rows.start)
    upright = shapely.transform(shapes, lambda xy: xy * [1, -1])
    features = _wkb_source()([{"geometry": wkb} for wkb in shapely.to_wkb(upright)])
    found = exact_extract(raster, features, ["cell_id", "coverage"])
    properties = [feature["properties"] for feature in found]
    return [p["cell_id"] for p in properties], [p["coverage"] for p in properties]


@cache
def _wkb_source() -> type:
    """A WKB source for exactextract, whose own readers use GeoJSON text, which is much slower."""
    from exactextract.feature import JSONFeature, JSONFeatureSource

    class WKBFeature(JSONFeature):
        def geometry(self) -> bytes:
            return self.feature["geometry"]

    class WKBSource(JSONFeatureSource):
        def __iter__(self) -> Iterator[WKBFeature]:
            return map(WKBFeature, self.src)

    return WKBSource
