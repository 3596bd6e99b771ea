"""Exact nearest-neighbour distances in feature space: built once, queried many times."""

from collections.abc import Iterable

import numpy as np

from geosample.core.arrays import Array, batches, complement
from geosample.core.parallel import thread_count
from geosample.space.neighbours import NeighbourIndex
from geosample.space.products import BATCH_ROWS, MANY_QUERIES, ProductSearch, squares_of

_VALUES_AT_ONCE = 1_500_000
_FEW_POINTS = 4_000
_FEW_ROWS = 100


class FeatureIndex:
    """Searches finite points by matrix products, or with a KD-tree if that is faster.

    >>> FeatureIndex(np.array([[0.0, 0.0], [9.0, 9.0]])).distances(np.array([[3.0, 4.0]]))
    array([5.])
    """

    def __init__(self, points: Array) -> None:
        self._neighbours = NeighbourIndex(np.ascontiguousarray(points, dtype=float))
        points = self._neighbours.coords
        self._uses_tree = _is_tree_faster(points)
        if not self._uses_tree:
            first = np.unique(points.view(f"V{points[0].nbytes}"), return_index=True)[1]
            self._products = ProductSearch(points[first])

    def distances(self, queries: Array) -> Array:
        """Each finite query's distance to its nearest point."""
        if self._uses_tree or not len(queries):
            return self._neighbours.nearest(NeighbourIndex(queries))[0]
        queries = np.ascontiguousarray(queries)  # The layout affects how sums are rounded.
        n_parts = -(-len(queries) // max(_VALUES_AT_ONCE // queries.shape[1], 2 * MANY_QUERIES))
        parts = np.array_split(queries, n_parts)
        return np.concatenate([self._products.distances(part) for part in parts])

    def count_within(self, queries: Array, radius: float) -> Array:
        """How many points lie within `radius` of each query."""
        tree = self._neighbours.tree
        return tree.query_ball_point(queries, radius, workers=thread_count(), return_length=True)

    def distances_outside(self, groups: Iterable[tuple[Array, Array]]) -> Array:
        """For each (rows, held_out), the rows' distances to the nearest point not held out."""
        points, found = self._neighbours, []
        for rows, held_out in groups:
            if len(rows) <= _FEW_ROWS:  # A new index would cost more than it saves.
                found.append(points.nearest_outside(points[rows], held_out)[0])
            else:
                others = FeatureIndex(points.coords[complement(len(points), held_out)])
                found.append(others.distances(points.coords[rows]))
        return np.concatenate(found)


def mean_distance(points: Array) -> float:
    """The mean distance over all pairs of points."""
    n_pairs = len(points) * (len(points) - 1) / 2
    centred = points - np.median(points[:: max(len(points) // 99, 1)], axis=0)
    squares, total = squares_of(centred), 0.0
    for rows in batches(len(points), BATCH_ROWS):
        table = (-2 * centred[rows]) @ centred[rows.start :].T
        table += squares[rows, None]
        table += squares[rows.start :]
        table[:, : len(table)][np.tri(len(table), dtype=bool)] = 0
        total += np.sqrt(np.maximum(table, 0, out=table), out=table).sum()
    return float(total) / n_pairs


def _is_tree_faster(points: Array) -> bool:
    """A KD-tree is efficient only if there are many more points than 2 ** dimensions."""
    dimensions = float(points.shape[1])
    if len(points) <= _FEW_POINTS and dimensions > 2:
        return False
    if len(points) > 1 and dimensions > 1:
        # Weighted or correlated features, and one-hot columns, have a lower effective dimension.
        covariance = np.cov(points[:: len(points) // 2_000 + 1].T)
        dimensions = 2 * np.trace(covariance) ** 2 / (np.square(covariance).sum() or 1.0)
    return bool(np.log2(len(points) / 20) > min(dimensions, points.shape[1]))
