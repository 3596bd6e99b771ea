"""Nearest neighbours and near pairs, for points and shapes, in the plane and on the sphere."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
import scipy
import shapely

from geosample.core.arrays import Array, batches, subsample
from geosample.core.parallel import thread_count
from geosample.space.distance import DistanceMetric
from geosample.space.shape_index import ShapeIndex, shortest_lines

_MANY_QUERIES = 10_000
_SHAPE_CANDIDATES = 6
_MAX_COINCIDENT = 32
_SMALL_SEARCH = 20_000


class NeighbourIndex:
    """Points or shapes, indexed for distance queries. With `shapes`, distances are edge to edge.

    Points may have any number of dimensions, so the index also works in feature space.
    """

    def __init__(
        self, xy: Array, metric: DistanceMetric | None = None, shapes: Array | None = None
    ) -> None:
        self.xy = xy
        self.metric = metric or DistanceMetric()
        self.shapes = shapes

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, rows: Array) -> NeighbourIndex:
        coords = self.coords.take(rows, axis=0)
        xy = coords if self.metric.sphere is None else self.xy[rows]
        part = NeighbourIndex(xy, self.metric, None if self.shapes is None else self.shapes[rows])
        part.coords = coords
        if self.shapes is not None:
            part.shape_index = self.shape_index[rows]
        return part

    @cached_property
    def coords(self) -> Array:
        """The centroids in the metric's Euclidean space."""
        return np.ascontiguousarray(self.metric.place(self.xy))

    @cached_property
    def centres(self) -> NeighbourIndex:
        return self if self.shapes is None else NeighbourIndex(self.xy, self.metric)

    @cached_property
    def tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.coords, leafsize=16, balanced_tree=False)

    @cached_property
    def local_order(self) -> Array:
        """Positions in an order that keeps nearby rows together."""
        return scipy.spatial.KDTree(
            self.coords, leafsize=64, balanced_tree=False, compact_nodes=False
        ).indices

    @cached_property
    def shape_index(self) -> ShapeIndex:
        return ShapeIndex.of(shapely.points(self.xy) if self.shapes is None else self.shapes)

    @cached_property
    def reach(self) -> float:
        """An upper bound on the distance from a row's centroid to its vertices."""
        if self.shapes is None:
            return 0.0
        box = shapely.bounds(self.shapes)
        return float(np.hypot(*np.maximum(self.xy - box[:, :2], box[:, 2:] - self.xy).T).max())

    @cached_property
    def rounding(self) -> float:
        """The tolerance below which distances differ only by the rounding of coordinates."""
        return float(16 * np.spacing(max(self.coords.max(), -self.coords.min(), 1e-9)))

    def nearest(self, queries: NeighbourIndex, limit: float = np.inf) -> tuple[Array, Array]:
        """Each query's distance to its nearest row, and that row's position.

        The distance may be infinite if no row is within `limit`.
        """
        if self.shapes is None and queries.shapes is None:
            chords, rows = self._query(queries, 1, self.metric.chord(limit) * (1 + 1e-9) + 1e-100)
            return self.metric.distance(chords), rows
        if self.metric.sphere is not None:
            return self._nearest_on_sphere(queries)
        return self.shape_index.nearest(queries.shape_index, limit)

    def _nearest_on_sphere(self, queries: NeighbourIndex) -> tuple[Array, Array]:
        """The candidates are the nearest shape on the map and those with the nearest centroids."""
        on_map = self.shape_index.nearest(queries.shape_index)[1]
        by_centroid = self._query(queries, min(_SHAPE_CANDIDATES, len(self)))[1]
        candidates = np.column_stack([on_map, by_centroid])
        asked = np.arange(len(queries)).repeat(candidates.shape[1])
        shapes, others = self.shape_index.shapes, queries.shape_index.shapes
        links = shortest_lines(shapes, candidates.ravel(), others, asked)
        ends = self.metric.place(shapely.get_coordinates(links))
        chords = np.linalg.norm(ends[::2] - ends[1::2], axis=1).reshape(candidates.shape)
        best = np.arange(len(queries)), chords.argmin(axis=1)
        return self.metric.distance(chords[best]), candidates[best]

    def nearest_outside(self, queries: NeighbourIndex, held: Array) -> tuple[Array, Array]:
        """Each query's distance to the nearest row that is not in `held`, and its position."""
        is_small = len(queries) * len(held) <= max(len(self) // 4, _SMALL_SEARCH)
        if not len(held):
            return self.nearest(queries)
        if is_small and self.shapes is None and queries.shapes is None:
            # One of the len(held) + 1 nearest rows is not held out, so no new tree is needed.
            chords, found = self._query(queries, len(held) + 1)
            taken = np.sort(held)
            is_held = taken.take(taken.searchsorted(found), mode="clip") == found
            first = np.arange(len(queries)), is_held.argmin(axis=1)
            return self.metric.distance(chords[first]), found[first]
        if is_small and self.metric.sphere is None:
            # The nearest available centroid limits the distance within which shapes are measured.
            cap = self.centres.nearest_outside(queries.centres, held)[0].max()
            cap += 2 * (self.reach + queries.reach) + self.rounding
            available = np.setdiff1d(self.centres.around(queries.centres, cap), held)
        else:
            is_available = np.ones(len(self), dtype=bool)
            is_available[held] = False
            # A tree is built faster from rows in this order.
            available = self.local_order[is_available[self.local_order]]
        distances, found = self[available].nearest(queries)
        return distances, available[found]

    def k_nearest(self, k: int) -> Array:
        """Each row's `k` nearest other rows, by centroid."""
        found = self._query(self, k + 1)[1]
        is_self = found == np.arange(len(self))[:, None]
        # Coincident rows took the place of the row itself.
        is_self[~is_self.any(axis=1), -1] = True
        return found[~is_self].reshape(-1, k)

    def around(self, queries: NeighbourIndex, limit: float) -> Array:
        """Sorted positions within `limit` of any of a few `queries`."""
        if self.shapes is not None:
            seeds = queries.shape_index.shapes[queries.shape_index.distinct[0]]
            return np.unique(self.shape_index.tree.query(seeds, "dwithin", distance=limit)[1])
        balls = self.tree.query_ball_point(
            queries.coords, self.metric.chord(limit), return_sorted=True
        )
        if len(balls) == 1:
            return np.array(balls[0], dtype=np.intp)
        return np.unique(np.concatenate(balls).astype(np.intp))

    def pairs(
        self, rows: Array, limit: float, *, beyond: float = -1.0
    ) -> tuple[Array, Array, Array]:
        """The pairs (one of `rows`, another row, distance) with `beyond` < distance <= `limit`."""
        parts = []
        for batch in batches(len(rows), max(256, 20_000_000 // len(self))):
            asked = self[rows[batch]]
            if self.shapes is None:
                found = asked.tree.sparse_distance_matrix(
                    self.tree, self.metric.chord(limit) * (1 + 1e-12), output_type="ndarray"
                )
                left, right, distances = found["i"], found["j"], self.metric.distance(found["v"])
            else:
                index, shapes = self.shape_index, asked.shape_index.shapes
                left, right = index.tree.query(shapes, "dwithin", distance=limit)
                distances = shapely.length(shortest_lines(index.shapes, right, shapes, left))
            left = rows[batch][left]
            keep = ((distances > beyond) & (distances <= limit) & (left != right)).nonzero()[0]
            parts.append((left[keep], right[keep], distances[keep]))
        left, right, distances = map(np.concatenate, zip(*parts, strict=True))
        return left, right, distances

    def distances(self, rows: Array | slice, others: Array | slice = slice(None)) -> Array:
        """The matrix of centroid distances from a few `rows` to `others`."""
        return self.metric.distance(
            scipy.spatial.distance.cdist(self.coords[rows], self.coords[others])
        )

    def diagonal(self) -> float:
        """The length of the diagonal of the centroids' bounding box."""
        return float(self.metric.distance(np.sqrt(np.square(np.ptp(self.coords, axis=0)).sum())))

    def _query(self, queries: NeighbourIndex, k: int, limit: float = np.inf) -> tuple[Array, Array]:
        thinned = self._thinned if k <= _MAX_COINCIDENT else None
        tree = self.tree if thinned is None else thinned[0]
        if len(queries) < _MANY_QUERIES:
            chords, found = tree.query(queries.coords, k, distance_upper_bound=limit)
        else:
            # Consecutive nearby queries visit the same branches, which then stay in the cache.
            order = queries.local_order
            asked, back = queries.coords.take(order, axis=0), np.empty_like(order)
            back[order] = np.arange(len(order))
            answers = tree.query(asked, k, distance_upper_bound=limit, workers=thread_count())
            chords, found = (answer.take(back, axis=0) for answer in answers)
        return chords, found if thinned is None else thinned[1][found]

    @cached_property
    def _thinned(self) -> tuple[scipy.spatial.KDTree, Array] | None:
        """If many rows coincide: a tree with only a few rows per location, and their positions.

        A KD-tree cannot split coincident rows, so searching many of them takes quadratic time.
        """
        if len(self) < 200 * _MAX_COINCIDENT:
            return None
        sample = self.coords[subsample(len(self), 200, np.random.default_rng(0))]
        if len(np.unique(sample, axis=0)) > 195:
            return None
        visit = pd.DataFrame(self.coords).groupby(list(range(sample.shape[1]))).cumcount()
        kept = (visit.to_numpy() < _MAX_COINCIDENT).nonzero()[0]
        return scipy.spatial.KDTree(self.coords[kept]), np.append(kept, len(self))
