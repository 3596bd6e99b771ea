"""Exact nearest-neighbour distances by matrix products, which suit many dimensions."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from geosample.core.arrays import Array, batches

CACHED_SCORES = 2**18
BATCH_ROWS = 256
# BLAS runs a product of fewer multiplications on the calling thread, so ours don't fight its own.
_SERIAL_PRODUCT = 2**18
_ROUNDING = float(np.finfo(np.float32).eps) / 2

# Some of the queries, and the points that they may not match.
Barred: TypeAlias = Sequence[tuple[slice, Array]]


class ProductSearch:
    """The products are in single precision, and only nominate points.

    Every point that their rounding leaves in the running is measured in double precision.
    """

    def __init__(self, points: Array) -> None:
        self._points, self._centre = points, points.mean(axis=0)
        centred = points - self._centre
        self._scale = float(np.sqrt(squares_of(centred).max())) or 1.0
        centred /= self._scale
        # A query with a 1 appended, times this, is its squared distances minus its squared length.
        self._weights = np.vstack([-2 * centred.T, squares_of(centred)]).astype(
            np.float32, order="C"
        )

    @property
    def serial_rows(self) -> int:
        """The rows in a product that BLAS leaves to one thread; 0 if too few to be worth it."""
        rows = _SERIAL_PRODUCT // self._weights.size
        return min(rows // 4 * 4, 64)

    def distances(self, queries: Array, barred: Barred = ()) -> Array:
        n_terms, n_points = self._weights.shape
        stack = self.serial_rows or min(BATCH_ROWS, max(2**24 // n_points, 1), len(queries))
        size = stack * max(min(CACHED_SCORES // n_points, len(queries)) // stack, 1)
        scaled = (queries - self._centre) / self._scale
        lengths = np.sqrt(squares_of(scaled))
        terms = np.ones((len(queries) + size, n_terms), dtype=np.float32)
        # A query so far out that single precision would overflow keeps every row in the running.
        terms[: len(queries), :-1] = scaled if lengths.max() < 1e30 else scaled.clip(-1e30, 1e30)
        stacked = np.empty((size // stack, stack, n_points), dtype=np.float32)

        def padded(rows: Array) -> Array:
            return terms[np.concatenate([rows, np.full(-len(rows) % stack, -1)])]

        def scores_of(rows: Array) -> Array:
            asked = terms.take(rows, axis=0) if len(rows) == size else padded(rows)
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
        squares = squares_of(queries - self._points.take(best, axis=0))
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
            for part in batches(len(asked), CACHED_SCORES // n_terms):
                row = rows[asked[part]]
                np.minimum.at(squares, row, squares_of(queries[row] - self._points[rival[part]]))
        return np.sqrt(squares)


def squares_of(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)
