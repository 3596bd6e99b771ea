"""Exact nearest-neighbour distances by matrix products, which are fast in many dimensions."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy

from geosample.core.arrays import Array, batches, subsample

_CACHED_SCORES = 2**17
BATCH_ROWS = 256
_ROUNDING = float(np.finfo(np.float32).eps) / 2
MANY_QUERIES = 8_192
_PIVOTS = 96
_PIVOT_DISTANCES = 2**22
_NEIGHBOURHOOD_SIZES = 2 ** np.arange(5, 16)


class ProductSearch:
    """Single-precision matrix products select the candidates for each query's nearest point.

    Every point that could be the nearest, given the rounding error, is then measured in double
    precision.
    """

    def __init__(self, points: Array) -> None:
        self._points, self._centre = points, points.mean(axis=0)
        centred = points - self._centre
        self._scale = float(np.sqrt(squares_of(centred).max())) or 1.0
        centred /= self._scale
        # Multiplying a query with a 1 appended by this matrix gives its squared distances to the
        # points, minus its squared length.
        self._weights = np.vstack([-2 * centred.T, squares_of(centred)]).astype(
            np.float32, order="C"
        )
        self._all_points = np.arange(len(points))

    def distances(self, queries: Array) -> Array:
        scaled = queries - self._centre
        scaled *= 1 / self._scale
        lengths = np.sqrt(squares_of(scaled))
        terms = np.ones((len(queries), len(self._weights)), dtype=np.float32)
        # Clipping avoids overflow in single precision. Every point is a candidate for such a query.
        terms[:, :-1] = scaled if lengths.max() < 1e30 else scaled.clip(-1e30, 1e30)

        best, second_score = np.empty(len(queries), dtype=np.intp), np.empty(len(queries))
        groups = list(self._groups(terms, lengths))
        for group, candidates in groups:
            for rows, scores in self._scores(terms, group, candidates):
                best[rows] = candidates[_remove_lowest(scores)[0]]
                second_score[rows] = _remove_lowest(scores)[1]
        squares = squares_of(np.subtract(queries, self._points.take(best, axis=0), out=scaled))

        # Any nearer point has a score below this cutoff, even after rounding.
        gaps = np.sqrt(squares) / self._scale
        cutoff = gaps**2 - lengths**2 + self._error(lengths, np.minimum(lengths + gaps, 1))
        is_uncertain = second_score <= cutoff
        for group, candidates in groups:
            for rows, scores in self._scores(terms, group[is_uncertain[group]], candidates):
                at, column = np.divmod(
                    np.flatnonzero(scores <= cutoff[rows, None]), len(candidates)
                )
                for part in batches(len(at), _CACHED_SCORES // len(self._weights)):
                    row, point = rows[at[part]], candidates[column[part]]
                    np.minimum.at(squares, row, squares_of(queries[row] - self._points[point]))
        return np.sqrt(squares)

    def _groups(self, terms: Array, lengths: Array) -> Iterator[tuple[Array, Array]]:
        """Yield groups of queries, each with some points that include their nearest ones.

        The pivots are the nearest points of a few queries. By the triangle inequality, a point can
        be nearer to a query than a pivot is only within twice that distance of the pivot.
        """
        queries, n_points = np.arange(len(terms)), len(self._points)
        sizes = _NEIGHBOURHOOD_SIZES[n_points > 1.5 * _NEIGHBOURHOOD_SIZES]
        if len(queries) < MANY_QUERIES or len(sizes) < 3:
            yield queries, self._all_points
            return
        n_pivots = np.clip(_PIVOT_DISTANCES // n_points, 1, _PIVOTS)
        few = subsample(len(queries), n_pivots, np.random.default_rng(0))
        pivots = np.unique(self._lowest(terms, few, self._all_points)[0])
        distances = scipy.spatial.distance.cdist(self._points[pivots], self._points) / self._scale
        neighbours = distances.argsort(axis=1)
        radii = np.take_along_axis(distances, neighbours[:, sizes], axis=1)

        pivot, score = self._lowest(terms, queries, pivots)
        reach = 2 * np.sqrt(score + lengths**2 + self._error(lengths, 1))
        level = (radii.T.take(pivot, axis=1) <= reach).sum(axis=0)
        is_near = level < len(sizes)
        yield queries[~is_near], self._all_points
        keys = (pivot * len(sizes) + level).astype(np.uint16)[is_near]
        near, counts = queries[is_near][keys.argsort(kind="stable")], np.bincount(keys)
        for start, stop in pairwise([0, *counts.cumsum()[counts > 0].tolist()]):
            first = near[start]
            yield near[start:stop], neighbours[pivot[first], : sizes[level[first]]]

    def _lowest(self, terms: Array, rows: Array, points: Array) -> tuple[Array, Array]:
        """For each of `rows`, the position in `points` of its lowest score, and that score."""
        found = [_remove_lowest(scores) for _, scores in self._scores(terms, rows, points)]
        positions, scores = map(np.concatenate, zip(*found, strict=True))
        return positions, scores

    def _scores(self, terms: Array, rows: Array, points: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of `rows` with their scores for `points`. Each overwrites the last."""
        weights = self._weights.take(points, axis=1)
        size = max(_CACHED_SCORES // len(points), min(BATCH_ROWS, 2**24 // len(points)), 1)
        buffer = np.empty((min(size, len(rows)), len(points)), dtype=np.float32)
        for batch in batches(len(rows), size):
            own = terms.take(rows[batch], axis=0)
            yield rows[batch], np.matmul(own, weights, out=buffer[: len(own)])

    def _error(self, query_lengths: Array, point_lengths: Array | float) -> Array:
        """An upper bound on the rounding error of a score."""
        return (len(self._weights) + 4) * _ROUNDING * (query_lengths + point_lengths) ** 2 + 1e-30


def _remove_lowest(scores: Array) -> tuple[Array, Array]:
    """The column and the value of each row's lowest score, which is replaced by infinity."""
    columns, flat = scores.argmin(axis=1), scores.ravel()  # Faster than min.
    at = np.arange(0, scores.size, scores.shape[1]) + columns
    lowest, flat[at] = flat[at], np.inf
    return columns, lowest


def squares_of(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)
