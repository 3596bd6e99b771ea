"""Planar edge-to-edge distances that stay fast for detailed and for repeated shapes."""

from functools import cached_property

import numpy as np
import pandas as pd
import scipy
import shapely

from geosample.core.arrays import Array, batches
from geosample.space.boxes import BoxSearch
from geosample.space.geometry import single_parts

# GEOS's plain distance compares all pairs of edges. With more vertices, an index is faster.
_DETAILED_VERTICES = 40
_SAMPLE_VERTICES = 24
_QUERY_BATCH = 1_000
_FEW_QUERIES = 200


class ShapeIndex:
    """Shapes with a search tree. Identical shapes have the same code, and are measured once."""

    def __init__(self, shapes: Array, codes: Array) -> None:
        self.shapes, self._codes = shapes, codes

    @classmethod
    def of(cls, shapes: Array) -> "ShapeIndex":
        # Only shapes with the same bounds can be identical.
        keys = pd.Series(shapely.bounds(shapes) @ [1, np.e, np.pi, np.euler_gamma])
        codes, similar = np.arange(len(shapes)), keys.duplicated(keep=False).to_numpy()
        codes[similar] = len(shapes) + pd.factorize(shapely.to_wkb(shapes[similar]))[0]
        return cls(_without_collapsed_parts(shapes), codes)

    def __getitem__(self, rows: Array) -> "ShapeIndex":
        return ShapeIndex(self.shapes[rows], self._codes[rows])

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The position of one copy of each distinct shape, and each row's index into those."""
        return np.unique(self._codes, return_index=True, return_inverse=True)[1:]

    def nearest(self, queries: "ShapeIndex", limit: float = np.inf) -> tuple[Array, Array]:
        """Each query's distance to its nearest shape and its position, if within `limit`."""
        kept, (asked, copy_of) = self.distinct[0], queries.distinct
        shapes, others = self.shapes[kept], queries.shapes[asked]
        distances, rows = np.full(len(asked), np.inf), np.full(len(asked), len(self.shapes))
        is_detailed = _is_detailed(shapes) or _is_detailed(others)
        search = _nearest_detailed if is_detailed else _nearest_simple
        found, nearest, gaps = search(shapes, others, limit)
        distances[found], rows[found] = gaps, kept[nearest]
        return distances[copy_of], rows[copy_of]

    def is_within(self, queries: "ShapeIndex", limit: float) -> Array:
        """Whether each query is at most `limit` from a shape."""
        asked, copy_of = queries.distinct
        shapes, others = self.shapes[self.distinct[0]], queries.shapes[asked]
        if not (len(others) and (_is_detailed(shapes) or _is_detailed(others))):
            return self.nearest(queries, limit)[0] <= limit
        is_near = _upper_bounds(shapes, others) <= limit
        rest = np.flatnonzero(~is_near)
        is_near[rest[shapely.STRtree(others[rest]).query(shapes, "dwithin", limit)[1]]] = True
        return is_near[copy_of]


def shortest_lines(shapes: Array, rows: Array, others: Array, other_rows: Array) -> Array:
    """The shortest line between each pair of rows. It has zero length if the shapes intersect."""
    if not _is_detailed(shapes):
        if _is_detailed(others):
            return shortest_lines(others, other_rows, shapes, rows)
        return shapely.shortest_line(shapes[rows], others[other_rows])
    used, rows = np.unique(rows, return_inverse=True)
    # Preparing modifies a shape and is not thread-safe, so copies are prepared.
    shapes, others = shapely.force_2d(shapes[used]), others[other_rows]
    is_area = np.isin(shapely.get_type_id(shapes), [3, 6])
    edges = np.where(is_area, shapely.boundary(shapes), shapes)  # GEOS indexes only lines.
    shapely.prepare([shapes, edges])
    lines = shapely.linestrings(shapely.bounds(others)[:, [[0, 1], [0, 1]]])
    apart = ~shapely.intersects(shapes[rows], others)
    lines[apart] = shapely.shortest_line(edges[rows[apart]], others[apart])
    return lines


def _is_detailed(shapes: Array) -> bool:
    squares = shapely.get_num_coordinates(shapes).astype(float) ** 2
    return bool(squares.sum() > _DETAILED_VERTICES**2 * len(shapes))


def _nearest_simple(shapes: Array, queries: Array, limit: float) -> list[Array]:
    """The queries with a shape within `limit`, their nearest shapes, and the distances."""
    if len(queries) <= _FEW_QUERIES:
        return _nearest_by_tree(shapes, queries, limit)
    search = BoxSearch(shapes, queries, limit)
    distances, rows = search.distances, search.rows
    if len(rest := np.flatnonzero(search.is_unfinished)):
        found, nearest, gaps = _nearest_by_tree(shapes, queries[rest], limit)
        distances[rest[found]], rows[rest[found]] = gaps, nearest
    found = np.flatnonzero(rows >= 0)
    return [found, rows[found], distances[found]]


def _nearest_by_tree(shapes: Array, queries: Array, limit: float) -> list[Array]:
    bound = limit if 0 < limit < np.inf else None
    pairs, gaps = shapely.STRtree(shapes).query_nearest(
        queries, bound, return_distance=True, all_matches=False
    )
    return [*pairs, gaps]


def _nearest_detailed(shapes: Array, queries: Array, limit: float) -> list[Array]:
    """As `_nearest_simple`. Only the shapes whose boxes are within an upper bound are measured."""
    bounds = _upper_bounds(shapes, queries).clip(max=limit) * (1 + 1e-9)
    boxes, parts = shapely.STRtree(shapely.envelope(shapes)), [(np.empty(0, dtype=int),) * 3]
    for batch in batches(len(queries), _QUERY_BATCH):
        left, right = boxes.query(shapely.envelope(queries[batch]), "dwithin", bounds[batch])
        gaps = shapely.length(shortest_lines(shapes, right, queries[batch], left))
        order = np.lexsort((gaps, left))
        best = order[np.diff(left[order], prepend=-1) > 0]
        parts.append((batch.start + left[best], right[best], gaps[best]))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _upper_bounds(shapes: Array, queries: Array) -> Array:
    """The distance from each query to the nearest shape, measured between a few vertices."""
    vertices = scipy.spatial.KDTree(_sample_vertices(shapes).reshape(-1, 2), balanced_tree=False)
    return vertices.query(_sample_vertices(queries))[0].min(axis=1)


def _sample_vertices(shapes: Array) -> Array:
    counts = shapely.get_num_coordinates(shapes)[:, None]
    steps = counts * np.arange(_SAMPLE_VERTICES) // _SAMPLE_VERTICES
    return shapely.get_coordinates(shapes)[counts.cumsum()[:, None] - counts + steps]


def _without_collapsed_parts(shapes: Array) -> Array:
    """Replace zero-length lines and polygons by points, since GEOS's index skips them."""
    is_collection = shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT.value
    rows = np.flatnonzero(is_collection | (shapely.length(shapes) == 0))
    parts, owner = single_parts(shapes[rows])
    owner = rows[owner]
    collapsed = (shapely.length(parts) == 0) & (shapely.get_dimensions(parts) > 0)
    if not collapsed.any():
        return shapes
    parts[collapsed] = shapely.points(shapely.bounds(parts[collapsed])[:, :2])
    affected = np.isin(owner, owner[collapsed])
    return shapely.geometrycollections(parts[affected], indices=owner[affected], out=shapes.copy())
