"""The ground that groups of rows stand for."""

import numpy as np
import shapely

from geosample.core.arrays import Array
from geosample.space.sites import Sites


def dissolve(polygons: Array, groups: list[Array]) -> Array:
    """The union of each group of polygons, given by position."""
    united = np.empty(len(groups), dtype=object)
    for number, group in enumerate(groups):
        parts = _valid(polygons[np.unique(group)])
        united[number] = parts[0] if len(parts) == 1 else shapely.union_all(parts)
    return united


def _valid(polygons: Array) -> Array:
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = shapely.make_valid(
        polygons[broken], method="structure", keep_collapsed=False
    )
    return polygons


def voronoi_cells(sites: Sites) -> tuple[Array, Array]:
    """The Voronoi cells of the distinct centroids, clipped to the sampled area; each row's cell."""
    area = _sampled_area(sites)
    x0, y0, x1, y1 = area.bounds
    # Rows a hair apart share a cell: the triangulation can't tell them apart.
    grain = 2.0 ** np.floor(np.log2(max(x1 - x0, y1 - y0) * 1e-8))
    snapped = np.rint(sites.xy / grain) * grain
    distinct, cell_of = np.unique(snapped[:, 0] + 1j * snapped[:, 1], return_inverse=True)
    if len(distinct) == 1:
        return np.array([area]), cell_of
    centres = shapely.multipoints(np.column_stack([distinct.real, distinct.imag]))
    cells = shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=area, ordered=True))
    shapely.prepare(area)
    on_edge = ~shapely.contains_properly(area, cells)
    cells[on_edge] = shapely.intersection(_valid(cells[on_edge]), area)
    return cells, cell_of


def _sampled_area(sites: Sites) -> shapely.Geometry:
    """The convex hull, with a margin so that rows on one line have some area too."""
    vertices = shapely.get_coordinates(sites.shapes)
    hull = shapely.convex_hull(shapely.linestrings(np.concatenate([vertices, vertices[:1]])))
    span = float(np.ptp(vertices, axis=0).max())
    return shapely.buffer(hull, span / 100 or 1.0, quad_segs=4)
