"""Row-standardised spatial weights, reduced to what Moran's I needs of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from geosample.core.arrays import Array, subsample
from geosample.space.neighbours import NeighbourIndex
from geosample.space.pairs import sum_over_pairs
from geosample.space.units import Unit

MAX_LINKS = 30_000_000


@dataclass(frozen=True)
class Weights:
    """The weighted mean of each row's neighbours, and the three sums of Cliff and Ord."""

    lag: Callable[[Array], Array]
    s0: float
    s1: float
    s2: float


def from_matrix(matrix: Any) -> Weights:
    totals = matrix.sum(axis=1)
    standard = matrix.copy()
    standard.data = matrix.data / np.repeat(totals, np.diff(matrix.indptr))
    has_neighbours = totals > 0
    s1 = standard.data @ standard.data + standard.multiply(standard.T).sum()
    s2 = ((has_neighbours + standard.sum(axis=0)) ** 2).sum()
    return Weights(standard.dot, float(has_neighbours.sum()), float(s1), float(s2))


def nearest_neighbours(neighbours: NeighbourIndex, k: int) -> Weights:
    n = len(neighbours)
    _check_links(n * k, f"k={k:,}")
    nearest = np.sort(neighbours.k_nearest(k), axis=1).ravel()
    starts = np.arange(0, n * k + 1, k)
    return from_matrix(scipy.sparse.csr_array((np.ones(n * k), nearest, starts), shape=(n, n)))


def distance_band(neighbours: NeighbourIndex, band: float, unit: Unit) -> Weights:
    n = len(neighbours)
    probes = subsample(n, 32, np.random.default_rng(0))
    near = np.mean([(neighbours.distances(np.array([row])) <= band).sum() for row in probes])
    _check_links(n * near, f"A band of {unit.show(band)}")
    left, right, _ = neighbours.pairs(np.arange(n), band + neighbours.rounding)
    return from_matrix(scipy.sparse.csr_array((np.ones(len(left)), (left, right)), shape=(n, n)))


def inverse_distance(neighbours: NeighbourIndex) -> Weights:
    def product(values: Array, power: int = 1) -> Array:
        def summand(rows: Array, columns: Array, distances: Array) -> Array:
            distances[distances <= neighbours.rounding] = np.inf  # Coincident rows get no weight.
            weights = np.reciprocal(distances, out=distances)
            if power == 2:
                weights *= weights
            sums = np.zeros_like(values)
            sums[rows] = weights @ values[columns]
            sums[columns] += weights.T @ values[rows]
            return sums

        return sum_over_pairs(neighbours, summand)

    totals = product(np.ones(len(neighbours)))
    scale = np.divide(1, totals, out=np.zeros(len(neighbours)), where=totals > 0)
    squared = product(np.column_stack([np.ones(len(neighbours)), scale]), power=2)
    return Weights(
        lambda values: scale[:, None] * product(values),
        float((totals > 0).sum()),
        float(scale**2 @ squared[:, 0] + scale @ squared[:, 1]),
        float((((totals > 0) + product(scale)) ** 2).sum()),
    )


def _check_links(links: float, cause: str) -> None:
    if links > MAX_LINKS:
        raise ValueError(
            f"{cause} links about {links:,.0f} pairs of rows, more than the limit of "
            f"{MAX_LINKS:,}. Use fewer neighbours, or a sample of the rows."
        )
