"""A user's sparse matrix or libpysal graph, aligned with the locations in the data."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array, subsample
from geosample.core.columns import is_default_index
from geosample.diagnostics.variables import Variables
from geosample.space.neighbours import NeighbourIndex

_LINKS = 20_000
_SHUFFLES = 30
_CLEAR_Z = 4


class Graph(Protocol):
    """A libpysal Graph or W."""

    @property
    def sparse(self) -> object: ...


def between_places(weights: Any, variables: Variables, index: pd.Index) -> Any:
    """The mean weight between the rows of each pair of locations, with a zero diagonal."""
    matrix, ids = _checked(weights)
    size, n_places = matrix.shape[0], len(variables.neighbours)
    candidates = [
        _merged(matrix, variables, nodes) for nodes in _nodes(ids, size, variables, index)
    ]
    if not candidates:
        raise ValueError(
            f"weights was built on other rows: it has {size:,}, which do not match the data's "
            f"{len(index):,} rows at {n_places:,} places. Build it on data."
        )
    if ids is not None and not _are_positions(ids):
        return candidates[0]
    # Numbers from 0 may be labels or positions, so use the geometry to decide.
    scores = [_nearness(candidate, variables.neighbours) for candidate in candidates]
    # With few locations the score stays low, even if the weights are correct.
    needed = min(_CLEAR_Z, np.sqrt(n_places) - 2)
    if max(scores) >= needed:
        return candidates[int(np.argmax(scores))]
    if scores[0] <= -_CLEAR_Z:  # Far rows were linked on purpose.
        return candidates[0]
    raise ValueError(
        "The neighbours in weights are no nearer than random pairs of rows, so it was built on "
        "other rows, or before these were re-sorted. Build it on data. For weights that are not "
        "about distance, give data an index of names, and pass a libpysal Graph with those ids."
    )


def _checked(weights: Any) -> tuple[Any, pd.Index | None]:
    matrix = getattr(weights, "sparse", weights)
    if not scipy.sparse.issparse(matrix):
        raise TypeError(
            "weights must be 'knn', 'inverse_distance', a distance, a SciPy sparse matrix or a "
            f"libpysal Graph or W; got {type(weights).__name__}."
        )
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"weights must be square; got {matrix.shape}.")
    matrix = scipy.sparse.csr_array(matrix, dtype=float)
    if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
        raise ValueError("weights must be finite and not negative.")
    ids = getattr(weights, "unique_ids", getattr(weights, "id_order", None))
    return matrix, None if ids is None else pd.Index(ids)


def _are_positions(ids: pd.Index) -> bool:
    return ids.dtype.kind in "iu" and is_default_index(ids.sort_values())


def _nodes(
    ids: pd.Index | None, size: int, variables: Variables, index: pd.Index
) -> Iterator[Array]:
    """The possible mappings from the rows of the data onto all the rows of the matrix."""
    mappings = []
    if ids is not None and ids.is_unique and ids.nlevels == index.nlevels:
        mappings.append(ids.get_indexer(index))
    if ids is None or _are_positions(ids):
        # By row, by label as in repeated predictions, and by place.
        positions = [np.arange(len(index)), index.factorize(sort=True)[0], variables.place_of]
        mappings += [mapping if ids is None else ids.get_indexer(mapping) for mapping in positions]
    for number, mapping in enumerate(mappings):
        is_new = not any(np.array_equal(mapping, earlier) for earlier in mappings[:number])
        if (
            is_new
            and mapping.min() == 0
            and mapping.max() == size - 1
            and np.bincount(mapping).all()
        ):
            yield mapping


def _merged(matrix: Any, variables: Variables, nodes: Array) -> Any:
    places = variables.place_of
    shares = scipy.sparse.csr_array((1 / np.bincount(places)[places], (places, nodes)))
    merged = shares @ matrix @ shares.T
    merged = scipy.sparse.csr_array(merged - scipy.sparse.diags_array(merged.diagonal()))
    merged.eliminate_zeros()
    return merged


def _nearness(matrix: Any, neighbours: NeighbourIndex) -> float:
    """By how many standard deviations the links are shorter than among shuffled places."""
    n, rng = len(neighbours), np.random.default_rng(0)
    if not matrix.nnz or (
        matrix.nnz == n * (n - 1) and np.allclose(matrix.data, matrix.data[0], atol=0)
    ):
        return np.inf  # No order of the rows would change these weights.
    links = subsample(matrix.nnz, _LINKS, rng)
    starts = matrix.indptr.searchsorted(links, "right") - 1
    shares = matrix.data[links] / matrix.sum(axis=1)[starts]
    linked, ends = np.unique(np.append(starts, matrix.indices[links]), return_inverse=True)

    def log_length(places: Array) -> float:
        first, second = np.split(neighbours.coords[places][ends], 2)
        return float(shares @ np.log(np.square(first - second).sum(axis=1)))

    null = [log_length(rng.choice(n, len(linked), replace=False)) for _ in range(_SHUFFLES)]
    return float((np.mean(null) - log_length(linked)) / (np.std(null) or 1e-300))
