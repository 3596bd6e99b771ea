"""Nearest shapes from their bounding boxes, so that few pairs need measuring."""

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
    """The distance between bounding boxes, which the shapes in them can't be nearer than."""
    dx, dy = (
        np.maximum(a[..., axis] - b[..., axis + 2], b[..., axis] - a[..., axis + 2]).clip(min=0)
        for axis in (0, 1)
    )
    return np.sqrt(dx * dx + dy * dy)


class BoxSearch:
    """Each query's nearest shape within `limit`: `distances`, and `rows` or -1.

    A KD-tree names the boxes with the nearest centres, more each round, until no other box could
    be nearer than the best found. `measure(queries, rows)` gives true distances by position.
    Where boxes say too little, as with long lines, queries are left `unsettled`.
    """

    def __init__(
        self, boxes: Array, asked: Array, measure: Callable[[Array, Array], Array], limit: float
    ) -> None:
        self._boxes, self._asked, self._measure = boxes, asked, measure
        self._centres, self._radii = _circles(asked)
        self.distances = np.full(len(asked), limit * (1 + 1e-9) + 1e-100)
        self.rows = np.full(len(asked), -1)
        self.unsettled = np.zeros(len(asked), dtype=bool)
        centres, radii = _circles(boxes)
        for rows in _size_classes(radii):
            tree = scipy.spatial.KDTree(
                centres.take(rows, axis=0), leafsize=32, balanced_tree=False
            )
            self._search(tree, rows, radii[rows].max())
        self.distances[self.rows < 0] = np.inf

    def _search(self, tree: scipy.spatial.KDTree, rows: Array, radius: float) -> None:
        pending = (~self.unsettled & (self.distances > 0)).nonzero()[0]
        budget = _CANDIDATES_PER_QUERY * len(self._asked) + len(self._boxes)
        k = _FIRST_CANDIDATES
        while 0 < len(pending) * k <= budget:
            left = []
            for batch in batches(len(pending), _PAIRS_AT_ONCE // k):
                queries = pending[batch]
                slack = self._radii[queries] + radius
                apart, found = tree.query(
                    self._centres[queries],
                    k,
                    distance_upper_bound=(self.distances[queries] + slack).max(),
                    workers=thread_count() if len(queries) > _SIZE_SAMPLE else 1,
                )
                self._improve(queries, rows.take(found, mode="clip"), found < len(rows))
                best = self.distances[queries]
                left.append(queries[(apart[:, -1] - slack < best) & (best > 0)])
            pending, k = np.concatenate(left), 4 * k
        self.unsettled[pending] = True

    def _improve(self, queries: Array, rows: Array, exists: Array) -> None:
        """Measure each query's nearest box, then all others that could still beat it."""
        least = box_gaps(self._asked[queries, None], self._boxes.take(rows, axis=0))
        least[~exists] = np.inf
        gaps, each = np.full(rows.shape, np.inf), np.arange(len(queries))
        best, first = self.distances[queries], least.argmin(axis=1)
        at = (least[each, first] < best).nonzero()[0]
        gaps[at, first[at]] = self._measure(queries[at], rows[at, first[at]])
        least[each, first] = np.inf
        at, column = (least < np.minimum(best, gaps[each, first])[:, None]).nonzero()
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
    """Positions, small shapes first, so that a few large ones don't widen every search."""
    rows = np.arange(len(radii))
    while len(rows):
        is_small = radii <= 2 * np.quantile(radii[:: len(rows) // _SIZE_SAMPLE + 1], 0.9)
        yield rows[is_small]
        rows, radii = rows[~is_small], radii[~is_small]
