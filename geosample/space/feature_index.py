"""Exact nearest-neighbour distances in feature space: built once, queried many times."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import scipy

from geosample.core.arrays import Array, batches
from geosample.core.parallel import thread_count
from geosample.space.neighbours import NeighbourIndex
from geosample.space.pairs import Pairs
from geosample.space.pivots import PivotSearch
from geosample.space.products import BATCH_ROWS, CACHED_SCORES, ProductSearch, squares_of

_TASK_ROWS, _PILOT_ROWS = 8_192, 256
_MANY_FEATURES = 16
_MANY_ROWS = 50_000


class FeatureIndex:
    """Finite points, searched by a KD-tree in few dimensions and by matrix products in many.

    Many queries at once are first tried against the points around a pivot.

    >>> FeatureIndex(np.array([[0.0, 0.0], [9.0, 9.0]])).distances(np.array([[3.0, 4.0]]))
    array([5.])
    """

    def __init__(self, points: Array) -> None:
        self._neighbours = NeighbourIndex(np.ascontiguousarray(points, dtype=float))
        points = self._neighbours.coords
        self._uses_tree = _suits_tree(points)
        if self._uses_tree:
            return
        as_bytes = points.view(f"V{points[0].nbytes}").ravel()
        _, first, self._distinct_of, self._copies = np.unique(
            as_bytes, return_index=True, return_inverse=True, return_counts=True
        )
        self._products = ProductSearch(points[first])

    def distances(self, queries: Array) -> Array:
        """Each finite query's distance to its nearest point."""
        if not PivotSearch.suits(self._neighbours.coords, len(queries)):
            return self._among_all(queries)
        pilot = queries[:: len(queries) // _PILOT_ROWS]
        if self._pivots.settled_share(pilot, self._among_all(pilot)) < 0.5:
            return self._among_all(queries)
        found = self._pivots.distances(queries)
        unsettled = np.isnan(found).nonzero()[0]
        found[unsettled] = self._among_all(queries.take(unsettled, axis=0))
        return found

    @cached_property
    def _pivots(self) -> PivotSearch:
        return PivotSearch(self._neighbours.coords)

    def _among_all(self, queries: Array) -> Array:
        if self._uses_tree or not len(queries):
            return self._neighbours.nearest(NeighbourIndex(queries))[0]
        tasks = [queries[rows] for rows in batches(len(queries), _TASK_ROWS)]
        with ThreadPoolExecutor(thread_count() if self._products.serial_rows else 1) as pool:
            return np.concatenate(list(pool.map(self._products.distances, tasks)))

    def count_within(self, queries: Array, radius: float) -> Array:
        """How many points lie within `radius` of each query."""
        points = self._neighbours
        if points.coords.shape[1] < _MANY_FEATURES:
            return points.tree.query_ball_point(
                queries, radius, workers=thread_count(), return_length=True
            )
        counts = np.empty(len(queries), dtype=np.intp)
        for rows in batches(len(queries), CACHED_SCORES // len(points)):
            counts[rows] = (
                scipy.spatial.distance.cdist(queries[rows], points.coords) <= radius
            ).sum(axis=1)
        return counts

    def distances_outside(self, groups: Iterable[tuple[Array, Array]]) -> Array:
        """For each (rows, held) in turn, the rows' distances to the nearest point not held."""
        neighbours = self._neighbours
        if self._uses_tree:
            return np.concatenate(
                [neighbours.nearest_outside(neighbours[r], held)[0] for r, held in groups]
            )
        found, waiting = [], np.empty(0, dtype=np.intp)
        barred: list[tuple[slice, Array]] = []
        for rows, held in groups:
            if len(waiting) >= BATCH_ROWS:  # Small groups share a product.
                found.append(self._products.distances(neighbours.coords[waiting], barred))
                waiting, barred = waiting[:0], []
            distinct, copies = np.unique(self._distinct_of[held], return_counts=True)
            span = slice(len(waiting), len(waiting) + len(rows))
            barred.append((span, distinct[copies == self._copies[distinct]]))
            waiting = np.append(waiting, rows)
        return np.concatenate(
            [*found, self._products.distances(neighbours.coords[waiting], barred)]
        )


def mean_distance(points: Array) -> float:
    """The mean distance over all pairs of points."""
    n_pairs = len(points) * (len(points) - 1) / 2
    if points.shape[1] < _MANY_FEATURES:
        return float(Pairs(NeighbourIndex(points)).total(_finite_sum)) / n_pairs
    centred = points - np.median(points[:: max(len(points) // 99, 1)], axis=0)
    squares, total = squares_of(centred), 0.0
    for rows in batches(len(points), BATCH_ROWS):
        table = (-2 * centred[rows]) @ centred[rows.start :].T
        table += squares[rows, None]
        table += squares[rows.start :]
        table[:, : len(table)][np.tri(len(table), dtype=bool)] = 0
        total += np.sqrt(np.maximum(table, 0, out=table), out=table).sum()
    return float(total) / n_pairs


def _finite_sum(rows: Array, columns: Array, distances: Array) -> Array:
    total = distances.sum()
    return distances[distances < np.inf].sum() if total == np.inf else total


def _suits_tree(points: Array) -> bool:
    """A tree prunes well only when the rows far outnumber the corners of their space."""
    dimensions = float(points.shape[1])
    if len(points) > _MANY_ROWS and dimensions > 1:
        # Correlated features and 0/1 levels fill fewer dimensions than they have columns.
        covariance = np.cov(points[:: len(points) // 2_000].T)
        dimensions = 2 * np.trace(covariance) ** 2 / (np.square(covariance).sum() or 1.0)
    return bool(np.log2(len(points) / 20) > min(dimensions, points.shape[1]))
