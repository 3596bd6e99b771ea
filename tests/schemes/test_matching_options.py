import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from sklearn.cluster import KMeans

import geosample as gs
from geosample.domain.opening import open_domain
from geosample.space.sites import Sites
from tests.support import distance_table, landscape, points, reference, splits

FIVE = {"n_splits": 5, "random_state": 0}
NUMBERS = ["elevation", "rainfall", "temperature", "slope"]


def plots(n=200, design="clustered"):
    return landscape().sample(n, design=design, random_state=1)


def with_background(presences, n=600):
    background = landscape().sample(n, random_state=2).assign(occ=0)
    rows = pd.concat([presences.assign(occ=1), background], ignore_index=True)
    jitter = np.random.default_rng(0).normal(size=(2, len(rows)))  # No two are equally near.
    rows.geometry = gpd.points_from_xy(
        *(rows.get_coordinates().to_numpy().T + jitter), crs=rows.crs
    )
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def mismatch(folds, rows, places):
    found = np.concatenate([cdist(rows[test], rows[train]).min(axis=1) for train, test in folds])
    return wasserstein_distance(found, cdist(places, rows).min(axis=1))


def test_a_seed_keeps_its_folds():
    folds = gs.spatial_knndm_cv(reference("clustered_300"), reference("prediction_grid"), **FIVE)
    assert [int(fold.test.sum()) for fold in folds] == [13448, 11358, 4338, 7382, 8324]


@pytest.mark.parametrize("options", [{"n_splits": 5}, {"test_size": 0.3}, {"n_repeats": 2}])
def test_knndm_matches_presences_and_background_follows_the_nearest(options):
    data, area = with_background(plots(80)), landscape().area
    own = data.index[data["occ"] == 1]
    folds = gs.spatial_knndm_cv(data, area, presence="occ", random_state=0, **options)
    alone = gs.spatial_knndm_cv(data.loc[own], area, random_state=0, **options)
    nearest = distance_table(data)[:, own].argmin(axis=1)
    assert folds.settings["presence"] == "occ"
    for fold, expected in zip(folds, alone, strict=True):
        assert fold.test.tolist() == np.isin(nearest, expected.test).nonzero()[0].tolist()


@given(st.integers(0, 10_000), st.sampled_from([4, 12, 100_000]), st.sampled_from([0, 0.5, 1]))
def test_nndm_tests_a_presence_and_its_background(seed, span, min_train):
    rng = np.random.default_rng(seed)
    present = rng.permutation(90) < 15
    xy = np.where(present[:, None], rng.integers(0, span, (90, 2)), rng.uniform(0, span, (90, 2)))
    data, domain = points(xy), points(rng.integers(0, span, (25, 2)))
    own, apart = present.nonzero()[0], distance_table(data)
    folds = gs.spatial_nndm_cv(data, domain, presence=present, min_train=min_train)
    alone = gs.spatial_nndm_cv(data[present], domain, min_train=min_train)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(90))
    for row, fold, expected in zip(own, folds, alone, strict=True):
        in_cell = apart[row] == apart[own].min(axis=0)
        assert fold.test[present[fold.test]].tolist() == [row]
        assert in_cell[fold.test].all()
        assert fold.train[present[fold.train]].tolist() == own[expected.train].tolist()
        if len(fold.test) > 1:
            reach = apart[row, own[expected.excluded]].max(initial=-1)
            usable = ~present & ~in_cell & (apart[row] > reach)
            assert fold.train[~present[fold.train]].tolist() == usable.nonzero()[0].tolist()


def test_presence_folds_survive_a_file():
    data = with_background(plots(30), 200)
    data = pd.concat([data, data[:40]], ignore_index=True)
    folds = gs.spatial_nndm_cv(data, landscape().area, presence="occ")
    folds.to_file("folds.gpkg")
    assert splits(gs.read_folds("folds.gpkg")) == splits(folds)


@pytest.mark.parametrize("scheme", [gs.spatial_nndm_cv, gs.spatial_knndm_cv])
def test_bad_presences(scheme):
    data, area = plots(30), landscape().area
    with pytest.raises(gs.FoldError, match="at least 2 presences"):
        scheme(data, area, presence=np.arange(30) == 0)
    with pytest.raises(ValueError, match="True/False or 1/0"):
        scheme(data, area, presence="elevation")


@pytest.mark.parametrize(("design", "n_noise"), [("clustered", 0), ("preferential", 6)])
def test_feature_space_beats_random_and_cluster_folds(design, n_noise):
    rng, noise = np.random.default_rng(0), [f"noise_{i}" for i in range(n_noise)]
    data, domain = (
        rows.assign(**{name: rows["slope"] + rng.normal(size=len(rows)) for name in noise})
        for rows in (plots(300, design), landscape().sample(500, random_state=2))
    )
    names = NUMBERS + noise
    rows, places = (
        ((table[names] - data[names].mean()) / data[names].std()).to_numpy()
        for table in (data, domain)
    )
    clusters = KMeans(5, n_init=3, random_state=0).fit_predict(rows)
    rivals = [
        gs.vfold_cv(data, **FIVE).split(data),
        gs.spatial_clustering_cv(data, **FIVE).split(data),
        [(clusters != k, clusters == k) for k in range(5)],
    ]
    ours = gs.spatial_knndm_cv(data.to_crs(4326), domain, features=names, **FIVE).split(data)
    assert mismatch(ours, rows, places) < min(mismatch(rival, rows, places) for rival in rivals)


def test_feature_domains_with_gaps_levels_and_other_units():
    data, domain, names = plots(), landscape().sample(300, random_state=2), [*NUMBERS, "soil"]
    expected = splits(gs.spatial_knndm_cv(data, domain[20:], features=names, **FIVE))
    gappy = domain.assign(slope=domain["slope"].where(np.arange(300) >= 20))
    for given_domain in (gappy, open_domain(gappy, Sites(data), names)):
        assert splits(gs.spatial_knndm_cv(data, given_domain, features=names, **FIVE)) == expected
    with pytest.warns(UserWarning, match="same units"):
        gs.spatial_knndm_cv(data, domain.assign(slope=1e6), features=names, **FIVE)
    for bad, message in ((landscape().area, "lacks"), (gappy[:20], "No place")):
        with pytest.raises(ValueError, match=message):
            gs.spatial_knndm_cv(data, bad, features=names)


@pytest.mark.parametrize("test_size", [0.05, 0.2, 0.5, 0.7])
def test_one_split_has_its_size_and_beats_a_random_one(test_size):
    data, domain = reference("clustered_1000"), reference("prediction_grid")
    (split,) = gs.spatial_knndm_cv(data, domain, test_size=test_size, random_state=0)
    assert abs(len(split.test) - 1_000 * test_size) <= 100 * min(test_size, 1 - test_size) + 1e-9
    assert len(split.train) + len(split.test) == 1_000
    xy, places = data.get_coordinates().to_numpy(), domain.get_coordinates().to_numpy()
    tested = np.random.default_rng(0).random(1_000) < test_size
    ours = mismatch([(split.train, split.test)], xy, places)
    assert ours < mismatch([(~tested, tested)], xy, places) / 2


def test_options_that_cannot_apply_to_one_split():
    for options in ({"n_splits": 5}, {"max_fold": 0.3}, {"test_size": 1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            gs.spatial_knndm_cv(plots(), landscape().area, **{"test_size": 0.2} | options)


@pytest.mark.parametrize(
    "options", [{"n_splits": 5}, {"test_size": 0.3}, {"features": NUMBERS}, {"presence": "occ"}]
)
def test_groups_stay_whole(options):
    data = with_background(plots(), 200)
    data["tile"] = (data.get_coordinates() // 6_000).astype(str).sum(axis=1)
    domain = landscape().sample(300, random_state=3)
    for fold in gs.spatial_knndm_cv(data, domain, group="tile", random_state=0, **options):
        assert set(data["tile"].iloc[fold.test]).isdisjoint(data["tile"].iloc[fold.train])
        assert data["occ"].iloc[fold.test].any() or "presence" not in options


def test_uneven_groups_are_still_matched():
    stations, domain = reference("clustered_300"), reference("prediction_grid")
    data = stations.loc[stations.index.repeat(np.random.default_rng(0).geometric(0.3, 300))]
    ours = gs.spatial_knndm_cv(data, domain, group=data.index, **FIVE)
    random = gs.spatial_leave_location_out_cv(data, group=data.index, **FIVE)
    matched, plain = (gs.fold_distances(folds, domain).wasserstein for folds in (ours, random))
    assert matched < plain / 4


def test_groups_that_cannot_fill_the_folds():
    data, area = plots(100), landscape().area
    group = np.repeat([0, 1, 2, 3], [70, 27, 2, 1])
    with pytest.raises(gs.FoldError, match="at least 5 groups"):
        gs.spatial_knndm_cv(data, area, group=group, n_splits=5)
    with pytest.raises(gs.FoldError, match=r"max_fold=0\.7\b"):
        gs.spatial_knndm_cv(data, area, group=group, n_splits=4)
    folds = gs.spatial_knndm_cv(data, area, group=group, n_splits=4, max_fold=0.7)
    assert sorted(len(fold.test) for fold in folds) == [1, 2, 27, 70]
    with pytest.warns(UserWarning, match="not 50%"):
        gs.spatial_knndm_cv(data, area, group=group, test_size=0.5, random_state=0)
