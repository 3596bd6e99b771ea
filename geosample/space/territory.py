"""The regions that groups of rows represent, for drawing and saving folds."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array
from geosample.space.sites import Sites

# If all grid cells are occupied, Voronoi neighbours are within two diagonals, or 3 cells.
_NEIGHBOUR_CELLS = 3
_FEWEST_CELLS_ACROSS = 16
_CROWDED_CELL = 5
# A Voronoi diagram cannot be interrupted, and takes about a second for this many cells.
MAX_CELLS = 100_000
# A cell goes into one union for each of its labels, and counts as that many cells, up to this.
_MAX_CELL_COST = 10
_HALF_EQUATOR = 20_037_508  # In metres.


def dissolve(polygons: Array, groups: list[Array]) -> Array:
    """The union of each group of polygons, given by position."""
    united = np.empty(len(groups), dtype=object)
    for number, group in enumerate(groups):
        united[number] = _union(polygons[np.unique(group)])
    return united


def _union(polygons: Array) -> shapely.Geometry:
    parts = _valid(polygons)
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def _valid(polygons: Array) -> Array:
    invalid = ~shapely.is_valid(polygons)
    polygons[invalid] = shapely.make_valid(
        polygons[invalid], method="structure", keep_collapsed=False
    )
    return polygons


class Territories:
    """Unions of the centroids' Voronoi cells, clipped to the sampled area.

    Rows that agree in all `labellings` must be in the same groups. A row whose neighbours all have
    the same labels does not affect any border, so it gets no cell of its own.

    If more than `MAX_CELLS` cells are needed, as for random folds of a large dataset, the rows in
    each square of a grid share a cell. The grid is as fine as that limit allows. Territories then
    overlap where a square has several labels, but each still covers its rows.
    """

    def __init__(self, sites: Sites, labellings: Iterable[Array]) -> None:
        area = _sampled_area(sites)
        x0, y0, x1, y1 = area.bounds
        # Nearly coincident rows share a cell, because the triangulation cannot separate them.
        precision = 2.0 ** np.floor(np.log2(max(x1 - x0, y1 - y0) * 1e-8))

        codes = np.zeros(len(sites), dtype=np.int64)
        for labels in labellings:
            codes = pd.factorize(codes + len(sites) * labels.astype(np.int64))[0]
        places, place_of, kept = _border_places(sites.xy @ [1, 1j], codes, precision)
        kept = kept[places[kept].argsort()]
        cell_of = np.full(len(places), -1)
        cell_of[kept] = np.arange(len(kept))
        self._cell_of = cell_of[place_of]
        self._cells = _voronoi_cells(np.column_stack([places.real, places.imag])[kept], area)

    def of(self, groups: list[Array]) -> Array:
        """The territory of each group of rows, given by position."""
        united = np.empty(len(groups), dtype=object)
        for number, rows in enumerate(groups):
            cells = self._cell_of[rows]
            united[number] = _union_of_tiles(self._cells[np.unique(cells[cells >= 0])])
        return united


def _border_places(xy: Array, codes: Array, size: float) -> tuple[Array, Array, Array]:
    """Round the complex numbers `xy` to multiples of `size`, or of a larger size if necessary.

    Returns the distinct places, the place of each row, and the places that need a Voronoi cell.
    """
    max_cost = 1
    while True:
        place_of, places = pd.factorize(np.rint(xy / size) * size + 0)
        kept = (~_is_interior(places, _shared(codes, place_of), size)).nonzero()[0]
        n_labels = np.bincount(pd.unique(codes * len(places) + place_of) % len(places))
        if n_labels[kept].clip(max=max_cost).sum() <= MAX_CELLS:
            return places, place_of, kept
        spacing = max(np.ptp(xy.real), np.ptp(xy.imag)) / np.sqrt(len(xy))
        size, max_cost = max(2 * size, 2.0 ** np.floor(np.log2(spacing))), _MAX_CELL_COST


def _union_of_tiles(tiles: Array) -> shapely.Geometry:
    """A coverage union is ten times faster than an overlay, but needs exactly shared edges."""
    if len(tiles) > 1:
        with suppress(shapely.errors.GEOSException):
            united = shapely.coverage_union_all(tiles)
            if (
                united.is_valid
                and abs(united.area - shapely.area(tiles).sum()) < 1e-9 * united.area
            ):
                return united
    return _union(tiles)


def _voronoi_cells(places: Array, area: shapely.Geometry) -> Array:
    if len(places) == 1:
        return np.array([area])
    diagram = shapely.voronoi_polygons(shapely.linestrings(places), extend_to=area, ordered=True)
    cells = shapely.get_parts(diagram)
    shapely.prepare(area)
    on_edge = ~shapely.contains_properly(area, cells)
    cells[on_edge] = shapely.intersection(_valid(cells[on_edge]), area)
    return cells


def _is_interior(places: Array, codes: Array, precision: float) -> Array:
    """Which points certainly have the same code as all their Voronoi neighbours.

    The test is repeated on finer grids for the denser parts of the data.
    """
    is_interior = np.zeros(len(places), dtype=bool)
    x, y = (axis - axis.min() for axis in (places.real, places.imag))
    size = max(x.max(), y.max()) / _FEWEST_CELLS_ACROSS
    while size > precision:
        column, row = ((axis / size).astype(np.int64) for axis in (x, y))
        cell_of, cells = pd.factorize(column << 32 | row)
        shared = _eroded(cells, _shared(codes, cell_of))
        shared = _eroded((cells & 0xFFFFFFFF) << 32 | cells >> 32, shared)
        is_interior |= (shared >= 0)[cell_of]
        is_crowded = (np.bincount(cell_of) > _CROWDED_CELL)[cell_of] & ~is_interior
        if is_crowded.mean() < 0.02:
            break
        size /= 1.6
    return is_interior


def _shared(codes: Array, group_of: Array) -> Array:
    """The code that all of a group's members have, or -1."""
    shared = np.empty(group_of.max() + 1, dtype=np.int64)
    shared[group_of] = codes
    shared[group_of[shared[group_of] != codes]] = -1
    return shared


def _eroded(cells: Array, codes: Array) -> Array:
    """Each cell's code if the cells just before and after it have the same code, else -1."""
    order = np.argsort(cells)
    run = np.append(0, (np.diff(cells[order]) != 1) | (np.diff(codes[order]) != 0)).cumsum()
    run = np.pad(run, _NEIGHBOUR_CELLS, constant_values=(-1, -2))
    eroded = codes.copy()
    eroded[order[run[: len(cells)] != run[-len(cells) :]]] = -1
    return eroded


def _sampled_area(sites: Sites) -> shapely.Geometry:
    """The convex hull, with a margin so that collinear rows also have an area."""
    vertices = sites.xy if sites.all_points else shapely.get_coordinates(sites.shapes)
    sides = _sides_of_antimeridian(vertices, sites)
    hulls = [shapely.convex_hull(shapely.linestrings(np.vstack([xy, xy[:1]]))) for xy in sides]
    span = float(max(np.ptp(axis) for xy in sides for axis in xy.T))
    areas = shapely.buffer(hulls, span / 100 or 1.0, quad_segs=4)
    if len(sides) == 1:
        return areas[0]
    # A margin past the antimeridian would wrap around when the regions are reprojected.
    west, east = vertices[:, 0].min(), vertices[:, 0].max()
    _, south, _, north = shapely.total_bounds(areas)
    return shapely.intersection(shapely.union_all(areas), shapely.box(west, south, east, north))


def _sides_of_antimeridian(vertices: Array, sites: Sites) -> list[Array]:
    """The vertices in two parts if a gap of over half the globe separates them, or else in one."""
    if sites.crs is None:
        return [vertices]
    metres = sites.crs.axis_info[0].unit_conversion_factor
    half_globe = 180 if sites.crs.is_geographic else _HALF_EQUATOR / metres
    x = vertices[:, 0]
    is_west = x < (x.min() + x.max()) / 2
    if np.ptp(x) <= half_globe or x[~is_west].min() - x[is_west].max() <= half_globe:
        return [vertices]
    # One polygon can span the gap, and its centroid must be covered too.
    if ((sites.xy[:, 0] > x[is_west].max()) & (sites.xy[:, 0] < x[~is_west].min())).any():
        return [vertices]
    return [vertices[is_west], vertices[~is_west]]
