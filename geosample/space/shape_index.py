"""Planar edge-to-edge distances that stay fast for detailed and for repeated shapes."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd
import scipy
import shapely

from geosample.core.arrays import Array, batches
from geosample.space.boxes import BoxSearch, box_gaps

# GEOS's plain distance compares all pairs of edges. With more vertices, an index is faster.
_DETAILED_VERTICES = 40
_SAMPLE_VERTICES = 24
_QUERY_BATCH = 1_000
_FEW_QUERIES = 200
_FEW_PAIRS = 64


class ShapeIndex:
    """Shapes with a search tree. A subset reuses the cached properties of the full set."""

    def __init__(self, shapes: Array, source: tuple["ShapeIndex", Array] | None = None) -> None:
        self._all = shapes if source else _without_collapsed_parts(shapes)
        self._source = source

    def __len__(self) -> int:
        return len(self._source[1] if self._source else self._all)

    def __getitem__(self, rows: Array) -> "ShapeIndex":
        whole, positions = (
            (self._source[0], self._source[1][rows]) if self._source else (self, rows)
        )
        return ShapeIndex(self._all, (whole, positions))

    @cached_property
    def shapes(self) -> Array:
        return self._all[self._source[1]] if self._source else self._all

    @cached_property
    def boxes(self) -> Array:
        if self._source:
            return self._source[0].boxes.take(self._source[1], axis=0)
        return shapely.bounds(self.shapes)

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def is_detailed(self) -> bool:
        if self._source:
            return self._source[0].is_detailed
        squares = shapely.get_num_coordinates(self.shapes).astype(float) ** 2
        return bool(squares.sum() > _DETAILED_VERTICES**2 * len(self))

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The position of one copy of each distinct shape, and each row's index into those."""
        if self._source:
            whole, rows = self._source
            if len(whole.distinct[0]) == len(whole):
                return np.arange(len(rows)), np.arange(len(rows))
            return _first_copies(whole.distinct[1][rows])
        x0, y0, x1, y1 = self.boxes.T
        kept, codes = _first_copies(x0 + np.e * y0 + np.pi * x1 + np.euler_gamma * y1)
        first = kept[codes]
        copies = (first != np.arange(len(self))).nonzero()[0]
        different = copies[
            ~shapely.equals_identical(self.shapes[copies], self.shapes[first[copies]])
        ]
        codes[different] = len(self) + pd.factorize(shapely.to_wkb(self.shapes[different]))[0]
        return _first_copies(codes)

    @cached_property
    def _sample_vertices(self) -> Array:
        """A few vertices of each shape, which give upper bounds on distances between shapes."""
        if self._source:
            return self._source[0]._sample_vertices[self._source[1]]
        counts = shapely.get_num_coordinates(self.shapes)[:, None]
        n_kept = _SAMPLE_VERTICES if self.is_detailed else 1
        kept = counts.cumsum()[:, None] - counts + counts * np.arange(n_kept) // n_kept
        return shapely.get_coordinates(self.shapes)[kept]

    def _upper_bounds(self, queries: "ShapeIndex", limit: float) -> Array:
        tree = scipy.spatial.KDTree(self._sample_vertices.reshape(-1, 2), balanced_tree=False)
        return tree.query(queries._sample_vertices, distance_upper_bound=limit)[0].min(axis=1)

    def _candidates(self, queries: "ShapeIndex", limits: Array | float) -> Array:
        """The (query, row) pairs whose bounding boxes are within the limit along both axes."""
        boxes = queries.boxes + np.multiply.outer(limits, [-1, -1, 1, 1])
        return self.tree.query(shapely.box(*boxes.T))

    def around(self, queries: "ShapeIndex", limit: float) -> Array:
        """Sorted positions within `limit` of any query."""
        if not self.is_detailed:
            return np.unique(self.tree.query(queries.shapes, "dwithin", distance=limit)[1])
        rows = np.unique(self._candidates(queries, limit)[1])
        return rows[queries.reaches(self[rows], limit)]

    def reaches(self, queries: "ShapeIndex", limit: float) -> Array:
        """Whether each query is within `limit` of any shape. Intended for detailed shapes."""
        is_near = self._upper_bounds(queries, limit) <= limit
        rest = (~is_near).nonzero()[0]
        is_near[rest[queries[rest].tree.query(self.shapes, "dwithin", distance=limit)[1]]] = True
        return is_near

    def nearest(self, queries: "ShapeIndex", limit: float = np.inf) -> tuple[Array, Array]:
        """Each query's distance to its nearest shape and its position, if within `limit`."""
        is_detailed = self.is_detailed or queries.is_detailed
        if 0 < len(self) * len(queries) <= _FEW_PAIRS and not is_detailed:
            table = shapely.distance(queries.shapes[:, None], self.shapes)
            return table.min(axis=1), table.argmin(axis=1)
        kept, (asked, copy_of) = self.distinct[0], queries.distinct
        here = self if len(kept) == len(self) else self[kept]
        queries = queries[asked]
        distances, rows = np.full(len(asked), np.inf), np.full(len(asked), -1)
        rest = np.arange(len(asked))
        if len(asked) > _FEW_QUERIES:
            search = BoxSearch(here.boxes, queries.boxes, partial(here.gaps, queries), limit)
            distances, rows, rest = search.distances, search.rows, search.unresolved.nonzero()[0]
        if len(rest):
            for found, row, gaps in here._nearest_by_tree(queries[rest], limit):
                distances[rest[found]], rows[rest[found]] = gaps, row
        return distances[copy_of], np.append(kept, len(self))[rows[copy_of]]

    def _nearest_by_tree(self, queries: "ShapeIndex", limit: float) -> Iterator[tuple[Array, ...]]:
        """Yield (queries, nearest shapes, distances) for queries with a shape within `limit`."""
        if self.is_detailed or queries.is_detailed:
            bounds = np.minimum(self._upper_bounds(queries, np.inf), limit) * (1 + 1e-9)
            for batch in batches(len(queries), _QUERY_BATCH):
                asked = np.arange(batch.start, batch.stop)
                found, rows, gaps = self._nearest_within(queries[asked], bounds[batch])
                yield asked[found], rows, gaps
        else:
            (found, rows), gaps = self.tree.query_nearest(
                queries.shapes,
                max_distance=limit if 0 < limit < np.inf else None,
                return_distance=True,
                all_matches=False,
            )
            yield found, rows, gaps

    def _nearest_within(self, queries: "ShapeIndex", limits: Array) -> tuple[Array, Array, Array]:
        left, right = self._candidates(queries, limits)
        possible = box_gaps(queries.boxes[left], self.boxes[right]) <= limits[left]
        left, right = left[possible], right[possible]
        gaps = self.gaps(queries, left, right)
        order = np.lexsort((gaps, left))
        best = order[np.diff(left[order], prepend=-1) > 0]
        return left[best], right[best], gaps[best]

    def gaps(self, queries: "ShapeIndex", left: Array, right: Array) -> Array:
        """The distance from each query in `left` to the shape in `right`."""
        if self.is_detailed or queries.is_detailed:
            return shapely.length(self.links(queries, left, right))
        return shapely.distance(queries[left].shapes, self[right].shapes)

    def links(self, queries: "ShapeIndex", left: Array, right: Array) -> Array:
        """The shortest line between each pair. It has zero length if the shapes intersect."""
        if not self.is_detailed:
            if queries.is_detailed:
                return queries.links(self, right, left)
            return shapely.shortest_line(queries.shapes[left], self.shapes[right])
        used, right = np.unique(right, return_inverse=True)
        # Preparing modifies a shape and is not thread-safe, so copies are prepared.
        shapes, others = shapely.force_2d(self.shapes[used]), queries.shapes[left]
        is_area = np.isin(shapely.get_type_id(shapes), [3, 6])
        edges = np.where(is_area, shapely.boundary(shapes), shapes)  # GEOS indexes only lines.
        shapely.prepare([shapes, edges])
        links = shapely.linestrings(queries._sample_vertices[left][:, [0, 0]])
        apart = ~shapely.intersects(shapes[right], others)
        links[apart] = shapely.shortest_line(edges[right[apart]], others[apart])
        return links


def _first_copies(keys: Array) -> tuple[Array, Array]:
    """The sorted positions where each key first occurs, and each key's index into them."""
    codes = pd.factorize(keys)[0]
    return np.diff(np.maximum.accumulate(codes), prepend=-1).nonzero()[0], codes


def _without_collapsed_parts(shapes: Array) -> Array:
    """Replace zero-length lines and polygons by points, since GEOS's index skips them."""
    kinds = shapely.get_type_id(shapes)
    rows = (kinds > 0).nonzero()[0]
    is_single = (shapely.get_num_geometries(shapes[rows]) == 1) & (kinds[rows] != 7)
    rows = rows[~is_single | (shapely.length(shapes[rows]) == 0)]
    parts, owner = shapes[rows], rows
    while (shapely.get_type_id(parts) > 3).any():
        parts, whole = shapely.get_parts(parts, return_index=True)
        owner = owner[whole]
    collapsed = (shapely.length(parts) == 0) & (shapely.get_dimensions(parts) > 0)
    collapsed &= ~shapely.is_empty(parts)
    if not collapsed.any():
        return shapes
    parts[collapsed] = shapely.points(shapely.bounds(parts[collapsed])[:, :2])
    affected = np.isin(owner, owner[collapsed]) & ~shapely.is_empty(parts)
    return shapely.geometrycollections(parts[affected], indices=owner[affected], out=shapes.copy())
