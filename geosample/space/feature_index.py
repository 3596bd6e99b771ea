"""Exact nearest-neighbour distances in feature space: built once, queried many times."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from geosample.core.arrays import Array, batches
from geosample.core.parallel import thread_count
from geosample.space.neighbours import NeighbourIndex
from geosample.space.pairs import Pairs

_CACHED_SCORES = 2**18
_BATCH_ROWS = 256
_TASK_ROWS = 8_192
# BLAS runs a product of fewer multiplications on the calling thread, so ours don't fight its own.
_SERIAL_PRODUCT = 2**18
_MANY_FEATURES = 16
_MANY_ROWS = 50_000
_ROUNDING = float(np.finfo(np.float32).eps) / 2

# Some of the queries, and the distinct rows that they may not match.
_Barred = list[tuple[slice, Array]]


class FeatureIndex:
    """Finite points, searched by a KD-tree in few dimensions and by matrix products in many.

    The products are in single precision, and only nominate rows. Every row that their rounding
    leaves in the running is measured in double precision.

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
        self._distinct, self._centre = points[first], points.mean(axis=0)
        centred = self._distinct - self._centre
        self._scale = float(np.sqrt(_squares(centred).max())) or 1.0
        centred /= self._scale
        # A query with a 1 appended, times this, is its squared distances minus its squared length.
        self._weights = np.vstack([-2 * centred.T, _squares(centred)]).astype(np.float32, order="C")

    def distances(self, queries: Array) -> Array:
        """Each finite query's distance to its nearest point."""
        if self._uses_tree or not len(queries):
            return self._neighbours.nearest(NeighbourIndex(queries))[0]
        tasks = [queries[rows] for rows in batches(len(queries), _TASK_ROWS)]
        n_threads = thread_count() if self._serial_rows else 1
        with ThreadPoolExecutor(n_threads) as pool:
            return np.concatenate(list(pool.map(partial(self._search, barred=[]), tasks)))

    def count_within(self, queries: Array, radius: float) -> Array:
        """How many points lie within `radius` of each query."""
        points = self._neighbours
        if points.coords.shape[1] < _MANY_FEATURES:
            return points.tree.query_ball_point(
                queries, radius, workers=thread_count(), return_length=True
            )
        counts = np.empty(len(queries), dtype=np.intp)
        for rows in batches(len(queries), _CACHED_SCORES // len(points)):
            counts[rows] = (cdist(queries[rows], points.coords) <= radius).sum(axis=1)
        return counts

    def distances_outside(self, groups: Iterable[tuple[Array, Array]]) -> Array:
        """For each (rows, held) in turn, the rows' distances to the nearest point not held."""
        neighbours = self._neighbours
        if self._uses_tree:
            return np.concatenate(
                [neighbours.nearest_outside(neighbours[r], held)[0] for r, held in groups]
            )
        found, waiting = [], np.empty(0, dtype=np.intp)
        barred: _Barred = []
        for rows, held in groups:
            if len(waiting) >= _BATCH_ROWS:  # Small groups share a product.
                found.append(self._search(neighbours.coords[waiting], barred))
                waiting, barred = waiting[:0], []
            distinct, copies = np.unique(self._distinct_of[held], return_counts=True)
            span = slice(len(waiting), len(waiting) + len(rows))
            barred.append((span, distinct[copies == self._copies[distinct]]))
            waiting = np.append(waiting, rows)
        return np.concatenate([*found, self._search(neighbours.coords[waiting], barred)])

    @property
    def _serial_rows(self) -> int:
        """The rows in a product that BLAS leaves to one thread; 0 if too few to be worth it."""
        rows = _SERIAL_PRODUCT // self._weights.size
        return min(rows // 4 * 4, 64)

    def _search(self, queries: Array, barred: _Barred) -> Array:
        n_terms, n_points = self._weights.shape
        stack = self._serial_rows or min(_BATCH_ROWS, max(2**24 // n_points, 1), len(queries))
        size = stack * max(min(_CACHED_SCORES // n_points, len(queries)) // stack, 1)
        scaled = (queries - self._centre) / self._scale
        lengths = np.sqrt(_squares(scaled))
        terms = np.ones((len(queries) + size, n_terms), dtype=np.float32)
        # A query so far out that single precision would overflow keeps every row in the running.
        terms[: len(queries), :-1] = scaled.clip(-1e30, 1e30)
        stacked = np.empty((size // stack, stack, n_points), dtype=np.float32)

        def scores_of(rows: Array) -> Array:
            asked = terms[np.append(rows, np.full(-len(rows) % stack, -1))]
            asked = asked.reshape(-1, stack, n_terms)
            scores = np.matmul(asked, self._weights, out=stacked[: len(asked)])
            scores = scores.reshape(-1, n_points)[: len(rows)]
            for span, columns in barred:
                scores[slice(*rows.searchsorted([span.start, span.stop])), columns] = np.inf
            return scores

        everyone = np.arange(len(queries))
        best, runner_up = np.empty_like(everyone), np.empty(len(queries))
        for batch in batches(len(queries), size):
            scores = scores_of(everyone[batch])
            at = everyone[: len(scores)]
            best[batch] = scores.argmin(axis=1)
            scores[at, best[batch]] = np.inf
            runner_up[batch] = scores[at, scores.argmin(axis=1)]  # Faster than min.
        squares = _squares(queries - self._distinct[best])
        # A nearer point would score below this, whatever the rounding.
        gaps = np.sqrt(squares) / self._scale
        error = (n_terms + 4) * _ROUNDING * (lengths + np.minimum(lengths + gaps, 1)) ** 2
        cutoff = gaps**2 - lengths**2 + error + 1e-30
        uncertain = (runner_up <= cutoff).nonzero()[0]
        for batch in batches(len(uncertain), size):
            rows = uncertain[batch]
            asked, rival = np.divmod(
                np.flatnonzero(scores_of(rows) <= cutoff[rows, None]), n_points
            )
            for part in batches(len(asked), _CACHED_SCORES // n_terms):
                row = rows[asked[part]]
                np.minimum.at(squares, row, _squares(queries[row] - self._distinct[rival[part]]))
        return np.sqrt(squares)


def mean_distance(points: Array) -> float:
    """The mean distance over all pairs of points."""
    n_pairs = len(points) * (len(points) - 1) / 2
    if points.shape[1] < _MANY_FEATURES:
        return float(Pairs(NeighbourIndex(points)).total(_finite_sum)) / n_pairs
    centred = points - np.median(points[:: max(len(points) // 99, 1)], axis=0)
    squares, total = _squares(centred), 0.0
    for rows in batches(len(points), _BATCH_ROWS):
        table = (-2 * centred[rows]) @ centred[rows.start :].T
        table += squares[rows, None]
        table += squares[rows.start :]
        table[:, : len(table)][np.tri(len(table), dtype=bool)] = 0
        total += np.sqrt(np.maximum(table, 0, out=table), out=table).sum()
    return float(total) / n_pairs


def _finite_sum(rows: Array, columns: Array, distances: Array) -> Array:
    total = distances.sum()
    return distances[distances < np.inf].sum() if total == np.inf else total


def _squares(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)


def _suits_tree(points: Array) -> bool:
    """A tree prunes well only when the rows far outnumber the corners of their space."""
    dimensions = float(points.shape[1])
    if len(points) > _MANY_ROWS and dimensions > 1:
        # Correlated features and 0/1 levels fill fewer dimensions than they have columns.
        covariance = np.cov(points[:: len(points) // 2_000].T)
        dimensions = 2 * np.trace(covariance) ** 2 / (np.square(covariance).sum() or 1.0)
    return bool(np.log2(len(points) / 20) > min(dimensions, points.shape[1]))
