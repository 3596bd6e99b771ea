"""Exact nearest-neighbour distances by matrix products, which are fast in many dimensions."""

import numpy as np

from geosample.core.arrays import Array, batches

_CACHED_SCORES = 2**18
BATCH_ROWS = 256
_ROUNDING = float(np.finfo(np.float32).eps) / 2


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

    def distances(self, queries: Array) -> Array:
        n_terms, n_points = self._weights.shape
        size = max(_CACHED_SCORES // n_points, min(BATCH_ROWS, 2**24 // n_points), 1)
        scaled = (queries - self._centre) / self._scale
        lengths = np.sqrt(squares_of(scaled))
        terms = np.ones((len(queries), n_terms), dtype=np.float32)
        # Clipping avoids overflow in single precision. Every point is a candidate for such a query.
        terms[:, :-1] = scaled if lengths.max() < 1e30 else scaled.clip(-1e30, 1e30)
        buffer = np.empty((min(size, len(queries)), n_points), dtype=np.float32)

        def scores_of(rows: Array) -> Array:
            return np.matmul(terms.take(rows, axis=0), self._weights, out=buffer[: len(rows)])

        positions = np.arange(len(queries))
        best, second_score = np.empty_like(positions), np.empty(len(queries))
        for batch in batches(len(queries), size):
            scores = scores_of(positions[batch])
            at = positions[: len(scores)]
            best[batch] = scores.argmin(axis=1)
            scores[at, best[batch]] = np.inf
            second_score[batch] = scores[at, scores.argmin(axis=1)]  # Faster than min.
        squares = squares_of(queries - self._points.take(best, axis=0))
        # Any nearer point has a score below this cutoff, even after rounding.
        gaps = np.sqrt(squares) / self._scale
        error = (n_terms + 4) * _ROUNDING * (lengths + np.minimum(lengths + gaps, 1)) ** 2
        cutoff = gaps**2 - lengths**2 + error + 1e-30
        uncertain = (second_score <= cutoff).nonzero()[0]
        for batch in batches(len(uncertain), size):
            rows = uncertain[batch]
            query, candidate = np.divmod(
                np.flatnonzero(scores_of(rows) <= cutoff[rows, None]), n_points
            )
            for part in batches(len(query), _CACHED_SCORES // n_terms):
                row = rows[query[part]]
                np.minimum.at(
                    squares, row, squares_of(queries[row] - self._points[candidate[part]])
                )
        return np.sqrt(squares)


def squares_of(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)
