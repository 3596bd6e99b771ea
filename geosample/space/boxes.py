"""Finding nearest shapes by their bounding boxes, so that few pairs of shapes are measured."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy
import shapely

from geosample.core.arrays import Array, batches
from geosample.core.parallel import thread_count

_FIRST_CANDIDATES = 4
_CANDIDATES_PER_QUERY = 24
_PAIRS_AT_ONCE = 100_000
_MANY_QUERIES = 1_000


class BoxSearch:
    """Each query's nearest shape within `limit`, as `distances` and `rows` (-1 if there is none).

    A KD-tree finds the boxes with the nearest centres, more in each round, until no other box can
    be nearer than the nearest shape so far. If that takes too many rounds, as with long lines, the
    query is marked in `is_unfinished`.
    """

    def __init__(self, shapes: Array, queries: Array, limit: float) -> None:
        self._shapes, self._boxes = shapes, shapely.bounds(shapes)
        self._queries, self._query_boxes = queries, shapely.bounds(queries)
        self._query_centres, self._query_radii = _circles(self._query_boxes)
        self.distances = np.full(len(queries), limit * (1 + 1e-9) + 1e-100)
        self.rows = np.full(len(queries), -1)
        self.is_unfinished = np.zeros(len(queries), dtype=bool)
        centres, radii = _circles(self._boxes)
        for rows in _size_classes(radii):
            tree = scipy.spatial.KDTree(centres.take(rows, axis=0), 32, balanced_tree=False)
            self._search(tree, rows, radii[rows].max())
        self.distances[self.rows < 0] = np.inf

    def _search(self, tree: scipy.spatial.KDTree, rows: Array, radius: float) -> None:
        pending, k = np.flatnonzero(~self.is_unfinished & (self.distances > 0)), _FIRST_CANDIDATES
        budget = _CANDIDATES_PER_QUERY * len(self._queries) + len(self._shapes)
        while 0 < len(pending) * k <= budget:
            remaining = []
            for batch in batches(len(pending), _PAIRS_AT_ONCE // k):
                asked = pending[batch]
                slack = self._query_radii[asked] + radius
                apart, found = tree.query(
                    self._query_centres[asked],
                    k,
                    distance_upper_bound=(self.distances[asked] + slack).max(),
                    workers=thread_count() if len(asked) > _MANY_QUERIES else 1,
                )
                self._measure(asked, rows.take(found, mode="clip"), found < len(rows))
                best = self.distances[asked]
                remaining.append(asked[(apart[:, -1] - slack < best) & (best > 0)])
            pending, k = np.concatenate(remaining), 4 * k
        self.is_unfinished[pending] = True

    def _measure(self, asked: Array, candidates: Array, exists: Array) -> None:
        """Measure each query's candidates in the order of their boxes, while one can be nearer."""
        gaps = _box_gaps(self._query_boxes[asked, None], self._boxes.take(candidates, axis=0))
        gaps[~exists] = np.inf
        at = np.arange(len(asked))
        while len(at):
            column = gaps[at].argmin(axis=1)
            may_be_nearer = gaps[at, column] < self.distances[asked[at]]
            at, column = at[may_be_nearer], column[may_be_nearer]
            gaps[at, column] = np.inf
            queries, rows = asked[at], candidates[at, column]
            distances = shapely.distance(self._queries[queries], self._shapes[rows])
            is_nearer = distances < self.distances[queries]
            self.distances[queries[is_nearer]] = distances[is_nearer]
            self.rows[queries[is_nearer]] = rows[is_nearer]


def _box_gaps(a: Array, b: Array) -> Array:
    """The distance between bounding boxes, which is a lower bound for the shapes in them."""
    dx, dy = (
        np.maximum(a[..., axis] - b[..., axis + 2], b[..., axis] - a[..., axis + 2]).clip(min=0)
        for axis in (0, 1)
    )
    return np.sqrt(dx * dx + dy * dy)


def _circles(boxes: Array) -> tuple[Array, Array]:
    """The centre and radius of a circle around each box."""
    x0, y0, x1, y1 = boxes.T
    centres = np.column_stack([(x0 + x1) / 2, (y0 + y1) / 2])
    rounding = 16 * np.spacing(np.abs(boxes).max(initial=0))
    return centres, np.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) / 2 + rounding


def _size_classes(radii: Array) -> Iterator[Array]:
    """Positions by size, small shapes first, so that a few large ones do not widen every search."""
    rows = np.arange(len(radii))
    while len(rows):
        is_small = radii <= 2 * np.quantile(radii[:: len(rows) // 1_000 + 1], 0.9)
        yield rows[is_small]
        rows, radii = rows[~is_small], radii[~is_small]
