"""Clustering that scales: fitted on a seeded sample, then extended to every row."""

from typing import Any

import numpy as np
import scipy

from geosample.core.arrays import Array, dense_codes, subsample
from geosample.core.errors import FoldError
from geosample.core.parallel import thread_limit
from geosample.space.neighbours import NeighbourIndex

MAX_WARD_ROWS = 5_000
_QUADRATIC = {"AgglomerativeClustering", "SpectralClustering", "AffinityPropagation"}
_SEEDING_ROWS = 1_000
_FITTING_ROWS = 20_000


def distinct_rows(coords: Array, enough: int) -> int:
    """How many distinct rows there are, or a lower bound if that is already `enough`."""
    found = len(np.unique(coords[:: max(1, len(coords) // (4 * enough))], axis=0))
    return found if found >= enough else len(np.unique(coords, axis=0))


def kmeans(coords: Array, k: int, rng: np.random.Generator, *, n_starts: int) -> Array:
    """The best of several starts on a small sample, refined on a larger one."""
    from sklearn.cluster import KMeans

    origin = coords[0]  # Large offsets would cause rounding errors in the distances.
    seeding = _sample(coords, max(_SEEDING_ROWS, 50 * k), k, rng) - origin
    fitting = _sample(coords, max(_FITTING_ROWS, 100 * k), k, rng) - origin
    # At these sizes, threads make k-means slower, up to 100 times on a busy machine.
    with thread_limit(1):
        start = KMeans(k, n_init=n_starts, tol=3e-3, random_state=int(rng.integers(2**31)))
        model = KMeans(k, init=start.fit(seeding).cluster_centers_, tol=1e-3, random_state=0)
        return scipy.cluster.vq.vq(
            coords - origin, model.fit(fitting).cluster_centers_, check_finite=False
        )[0]


def ward(coords: Array, k: int) -> Array:
    """Ward's clusters. Above `MAX_WARD_ROWS`, rows join the nearest row of a fixed sample."""
    sample = _sample(coords, max(MAX_WARD_ROWS, k), k, np.random.default_rng(0))
    labels = cut(scipy.cluster.hierarchy.linkage(sample, "ward"), k)
    if sample is coords:
        return labels
    return labels[NeighbourIndex(sample).nearest(NeighbourIndex(coords))[1]]


def cut(merges: Array, k: int) -> Array:
    """Exactly `k` clusters from a SciPy linkage, also where merge heights tie."""
    n = len(merges) + 1
    root = np.arange(2 * n - k)
    for step in range(n - k - 1, -1, -1):
        root[merges[step, :2].astype(int)] = root[n + step]
    return dense_codes(root[:n])[1]


def own_clusters(clusterer: Any, coords: Array, rng: np.random.Generator) -> Array:
    """A clusterer's labels. Noise, and rows left out of its sample, join the nearest cluster."""
    from sklearn.base import clone

    model = clone(clusterer)
    if getattr(model, "random_state", 0) is None:
        model.set_params(random_state=int(rng.integers(2**31)))
    is_dense = getattr(model, "connectivity", None) is None
    limit = MAX_WARD_ROWS if is_dense and type(model).__name__ in _QUADRATIC else len(coords)
    fitted = subsample(len(coords), limit, np.random.default_rng(0))
    labels = np.full(len(coords), -1)
    labels[fitted] = model.fit_predict(coords[fitted])
    noise = labels < 0
    if noise.all():
        raise FoldError(f"{clusterer!r} found no clusters, only noise. Adjust its parameters.")
    if noise.any():
        nearest = NeighbourIndex(coords[~noise]).nearest(NeighbourIndex(coords[noise]))[1]
        labels[noise] = labels[~noise][nearest]
    return labels


def _sample(coords: Array, limit: int, k: int, rng: np.random.Generator) -> Array:
    """At most about `limit` rows, among them at least `k` distinct ones."""
    if len(coords) <= limit:
        return coords
    sample = coords[subsample(len(coords), limit, rng)]
    if distinct_rows(sample, k) >= k:
        return sample
    distinct = np.unique(coords, axis=0)
    return np.concatenate([sample, distinct[subsample(len(distinct), k, rng)]])
