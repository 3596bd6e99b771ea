"""Clustering that scales: fitted on a seeded sample, then extended to every row."""

from typing import Any

import numpy as np

from geosample.arrays import Array, dense_codes, subsample
from geosample.errors import FoldError
from geosample.space.cloud import Cloud

MAX_WARD_ROWS = 5_000
_SEEDING_ROWS = 1_000
_FITTING_ROWS = 30_000


def distinct_rows(coords: Array, enough: int) -> int:
    """How many distinct rows there are, without a full count where there are plainly `enough`."""
    found = len(np.unique(coords[:: max(1, len(coords) // (4 * enough))], axis=0))
    return found if found >= enough else len(np.unique(coords, axis=0))


def kmeans(coords: Array, k: int, rng: np.random.Generator, *, n_starts: int) -> Array:
    """The best of several starts on a small sample, refined on a larger one."""
    from sklearn.cluster import KMeans

    seeding = _sample(coords, max(_SEEDING_ROWS, 50 * k), k, rng)
    start = KMeans(k, n_init=n_starts, tol=1e-3, random_state=rng.integers(2**31)).fit(seeding)
    fitting = _sample(coords, max(_FITTING_ROWS, 100 * k), k, rng)
    model = KMeans(k, init=start.cluster_centers_, n_init=1).fit(fitting)
    return model.labels_ if fitting is coords else model.predict(coords)


def ward(coords: Array, k: int) -> Array:
    """Ward's clusters. Past `MAX_WARD_ROWS`, rows join the nearest row of a fixed sample."""
    from scipy.cluster.hierarchy import linkage

    sample = _sample(coords, max(MAX_WARD_ROWS, k), k, np.random.default_rng(0))
    labels = cut(linkage(sample, "ward"), k)
    return labels if sample is coords else labels[Cloud(sample).nearest(Cloud(coords))[1]]


def cut(merges: Array, k: int) -> Array:
    """Exactly `k` clusters from a SciPy linkage, also where merge heights tie."""
    n = len(merges) + 1
    root = np.arange(2 * n - k)
    for step in range(n - k - 1, -1, -1):
        root[merges[step, :2].astype(int)] = root[n + step]
    return dense_codes(root[:n])[1]


def own_clusters(clusterer: Any, coords: Array, rng: np.random.Generator) -> Array:
    """A scikit-learn clusterer's labels. Rows it calls noise join the nearest cluster."""
    from sklearn.base import clone

    model = clone(clusterer)
    if getattr(model, "random_state", 0) is None:
        model.set_params(random_state=int(rng.integers(2**31)))
    labels = np.array(model.fit_predict(coords))
    noise = labels < 0
    if noise.all():
        raise FoldError(f"{clusterer!r} found no clusters, only noise. Loosen its settings.")
    if noise.any():
        labels[noise] = labels[~noise][Cloud(coords[~noise]).nearest(Cloud(coords[noise]))[1]]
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
