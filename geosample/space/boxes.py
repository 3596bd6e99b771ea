"""A nearest-shape search on bounding boxes, which avoids most exact distance calculations."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from geosample.core.arrays import Array, batches
from geosample.core.parallel import thread_count

_FIRST_CANDIDATES = 4
_CANDIDATES_PER_QUERY = 24
_PAIRS_AT_ONCE = 100_000
_SIZE_SAMPLE = 1_000


def box_gaps(a: Array, b: Array) -> Array:
    """The distance between bounding boxes: a lower bound on the distance between their shapes."""
    dx, dy = (
        np.maximum(a[..., axis] - b[..., axis + 2], b[..., axis] - a[..., axis + 2]).clip(min=0)
        for axis in (0, 1)
    )
    return np.sqrt(dx * dx + dy * dy)


class BoxSearch:
    """Finds each query's nearest shape within `limit`, as `distances` and `rows` (-1 if none).

    A KD-tree returns the boxes with the nearest centres, more in each round, until no other box can
    be nearer than the best match. `measure(queries, rows)` returns the exact distances. Queries for
    which the boxes exclude too few candidates, such as long lines, are marked in `unresolved`.
    """

    def __init__(
        self,
        boxes: Array,
        query_boxes: Array,
        measure: Callable[[Array, Array], Array],
        limit: float,
    ) -> None:
        self._boxes, self._query_boxes, self._measure = boxes, query_boxes, measure
        self._centres, self._radii = _circles(query_boxes)
        self.distances = np.full(len(query_boxes), limit * (1 + 1e-9) + 1e-100)
        self.rows = np.full(len(query_boxes), -1)
        self.unresolved = np.zeros(len(query_boxes), dtype=bool)
        centres, radii = _circles(boxes)
        for rows in _size_classes(radii):
            tree = scipy.spatial.KDTree(
                centres.take(rows, axis=0), leafsize=32, balanced_tree=False
            )
            self._search(tree, rows, radii[rows].max())
        self.distances[self.rows < 0] = np.inf

    def _search(self, tree: scipy.spatial.KDTree, rows: Array, radius: float) -> None:
        pending = (~self.unresolved & (self.distances > 0)).nonzero()[0]
        budget = _CANDIDATES_PER_QUERY * len(self._query_boxes) + len(self._boxes)
        k = _FIRST_CANDIDATES
        while 0 < len(pending) * k <= budget:
            remaining = []
            for batch in batches(len(pending), _PAIRS_AT_ONCE // k):
                queries = pending[batch]
                slack = self._radii[queries] + radius
                centre_distances, found = tree.query(
                    self._centres[queries],
                    k,
                    distance_upper_bound=(self.distances[queries] + slack).max(),
                    workers=thread_count() if len(queries) > _SIZE_SAMPLE else 1,
                )
                self._improve(queries, rows.take(found, mode="clip"), found < len(rows))
                best = self.distances[queries]
                remaining.append(queries[(centre_distances[:, -1] - slack < best) & (best > 0)])
            pending, k = np.concatenate(remaining), 4 * k
        self.unresolved[pending] = True

    def _improve(self, queries: Array, rows: Array, exists: Array) -> None:
        """Measure the shape in each query's nearest box, then all shapes that could be nearer."""
        lower_bounds = box_gaps(self._query_boxes[queries, None], self._boxes.take(rows, axis=0))
        lower_bounds[~exists] = np.inf
        gaps, each = np.full(rows.shape, np.inf), np.arange(len(queries))
        best, first = self.distances[queries], lower_bounds.argmin(axis=1)
        at = (lower_bounds[each, first] < best).nonzero()[0]
        gaps[at, first[at]] = self._measure(queries[at], rows[at, first[at]])
        lower_bounds[each, first] = np.inf
        at, column = (lower_bounds < np.minimum(best, gaps[each, first])[:, None]).nonzero()
        gaps[at, column] = self._measure(queries[at], rows[at, column])
        first = gaps.argmin(axis=1)
        at = (gaps[each, first] < best).nonzero()[0]
        self.distances[queries[at]] = gaps[at, first[at]]
        self.rows[queries[at]] = rows[at, first[at]]


def _circles(boxes: Array) -> tuple[Array, Array]:
    """The centre and radius of a circle around each box."""
    x0, y0, x1, y1 = boxes.T
    centres = np.column_stack([(x0 + x1) / 2, (y0 + y1) / 2])
    rounding = 16 * np.spacing(max(boxes.max(), -boxes.min()))
    return centres, np.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) / 2 + rounding


def _size_classes(radii: Array) -> Iterator[Array]:
    """Positions grouped by size, so that a few large shapes do not widen every search."""
    rows = np.arange(len(radii))
    while len(rows):
        is_small = radii <= 2 * np.quantile(radii[:: len(rows) // _SIZE_SAMPLE + 1], 0.9)
        yield rows[is_small]
        rows, radii = rows[~is_small], radii[~is_small]
