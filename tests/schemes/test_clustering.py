import numpy as np
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score

import geosample as gs
from tests.support import points, scattered


def test_ward_equals_scikit_learn():
    data = scattered(300)
    theirs = AgglomerativeClustering(6).fit_predict(data.get_coordinates())
    assert (
        adjusted_rand_score(
            theirs, gs.spatial_clustering_cv(data, method="ward", n_splits=6).labels()
        )
        == 1
    )


def test_kmeans_on_a_sample_is_nearly_as_tight_as_on_all_rows():
    data = scattered(60_000)
    xy = data.get_coordinates()
    labels = gs.spatial_clustering_cv(data, random_state=0).labels()
    inertia = ((xy - xy.groupby(labels).transform("mean")) ** 2).to_numpy().sum()
    assert inertia < 1.02 * KMeans(10, random_state=0).fit(xy).inertia_


def test_features_are_standardised():
    data = scattered().assign(
        tiny=lambda d: (d["kind"] == "a") * 1e-6, u=lambda d: np.tanh(d["u"]) ** 9 * 1e6
    )
    data["twin"] = data["tiny"]
    folds = gs.spatial_clustering_cv(
        data, features=["tiny", "twin", "u"], n_splits=2, random_state=0
    )
    assert adjusted_rand_score(data["kind"], folds.labels()) == 1


def test_noise_joins_the_nearest_cluster():
    data = points([(0, 0), (1, 0), (2, 0), (30, 0), (100, 0), (101, 0), (102, 0)])
    assert (
        gs.spatial_clustering_cv(data, method=DBSCAN(2, min_samples=2)).labels().tolist()
        == [0] * 4 + [1] * 3
    )


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_a_few_distinct_sites_among_many_rows(method):
    data = points([(0, 0)] * 6_000 + [(5_000, 0), (0, 9_000)])
    folds = gs.spatial_clustering_cv(data, method=method, n_splits=3, random_state=0)
    assert sorted(folds.summary()["n_test"]) == [1, 1, 6_000]
    with pytest.raises(gs.FoldError, match="5 distinct sites, but the data has 3"):
        gs.spatial_clustering_cv(data, method=method, n_splits=5)


def test_repeats_differ_or_raise():
    folds = gs.spatial_clustering_cv(scattered(), n_repeats=2, random_state=0)
    assert adjusted_rand_score(folds.labels(0), folds.labels(1)) < 1
    for method in ("ward", KMeans(3, random_state=0)):
        with pytest.raises(gs.FoldError, match="no randomness"):
            gs.spatial_clustering_cv(scattered(), method=method, n_repeats=2)
