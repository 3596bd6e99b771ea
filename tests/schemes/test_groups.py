from functools import cache

import geopandas as gpd
import numpy as np
import pytest
import shapely
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import geosample as gs
from tests.support import SCHEMES_WITH_MARGINS, distance_table, points, real_data, scattered, splits

GROUPED = [name for name in SCHEMES_WITH_MARGINS if "locations" not in name]


def patches():
    rng = np.random.default_rng(0)
    patch = rng.integers(60, size=300)
    xy = rng.uniform(3_000, 97_000, (60, 2))[patch] + rng.uniform(-3_000, 3_000, (300, 2))
    columns = scattered(300)[["kind", "u", "v"]]
    return points(xy, patch=[f"p{n}" for n in patch], **columns)


@cache
def patch_distances():
    return distance_table(patches())


def assert_whole(folds, groups):
    for train, test in folds.split():
        assert not set(groups.iloc[train]) & set(groups.iloc[test])


@pytest.mark.parametrize("scheme", GROUPED)
def test_groups_stay_whole_also_under_radius_and_buffer(scheme):
    data, make = patches(), SCHEMES_WITH_MARGINS[scheme]
    apart, plain = patch_distances(), make(data, group="patch", random_state=0)
    assert plain.labels().groupby(data["patch"]).nunique().max() == 1
    folds = make(data, group="patch", radius="2 km", buffer="3 km", random_state=0)
    if scheme in ("squares", "stratified repeats", "kmeans", "buffered"):
        folds.to_file("f.gpkg")
        assert splits(gs.read_folds("f.gpkg")) == splits(folds)
    for seeds, fold in zip(plain, folds, strict=True):
        test = (apart[seeds.test] <= 2_000).any(axis=0)
        free = (apart[test] > 3_000).all(axis=0) & ~data["patch"].isin(data["patch"][test])
        assert fold.test.tolist() == test.nonzero()[0].tolist()
        assert fold.train.tolist() == np.flatnonzero(free).tolist()


@pytest.mark.parametrize(
    "make",
    [
        gs.vfold_cv,
        lambda data, **more: gs.vfold_cv(data, stratify="kind", n_repeats=2, **more),
        lambda data, **more: gs.spatial_clustering_cv(
            data, method=DBSCAN(8e3, min_samples=1), **more
        ),
        lambda data, **more: gs.spatial_buffer_vfold_cv(
            data, buffer=1, where=data["u"] > 1, stratify="kind", n_splits=3, **more
        ),
    ],
)
def test_no_group_is_on_both_sides(make):
    data = patches()
    folds = make(data, group=data["patch"].to_numpy(), random_state=0)
    assert_whole(folds, data["patch"])
    assert folds.settings["group"] == "patch"


def test_a_group_goes_to_the_block_with_most_of_its_rows():
    data = points([(x, 0) for x in (0, 11, 12, 21, 22, 33)], plot=list("aaabbb"))
    folds = gs.spatial_block_cv(data, cellsize=10, n_splits=None, group="plot")
    assert folds.labels().tolist() == [0, 0, 0, 1, 1, 1]
    assert folds.blocks.covers(data.geometry.iloc[[1, 3]], align=False).all()
    with pytest.raises(gs.FoldError, match="smaller blocks or groups"):
        gs.spatial_block_cv(data, cellsize=10, n_splits=3, group="plot")


def test_spatial_weight_runs_from_features_to_location():
    data = scattered(300)

    def labels(**options):
        return gs.spatial_clustering_cv(data, method="ward", n_splits=4, **options).labels()

    on_features, on_map = labels(features=["u", "v"]), labels()
    blends = [labels(features=["u", "v"], spatial_weight=w) for w in (0, 0.5, 1)]
    assert blends[0].equals(on_features)
    assert blends[2].equals(on_map)
    assert adjusted_rand_score(on_features, on_map) < adjusted_rand_score(blends[1], on_map) < 1
    with pytest.raises(ValueError, match="without features"):
        labels(spatial_weight=0.5)
    with pytest.raises(gs.CRSError):
        gs.spatial_clustering_cv(data.to_crs(4326), features="u", spatial_weight=0.5)


def test_training_polygons_are_not_cut_in_two():
    polygons = gpd.read_file(real_data("raleigh/polygons.gpkg"))
    x0, y0, x1, y1 = polygons.total_bounds
    cells = shapely.points(np.mgrid[x0:x1:28.5, y0:y1:28.5].reshape(2, -1).T)
    pixels = gpd.GeoDataFrame(geometry=cells, crs=polygons.crs).sjoin(polygons[["geometry"]])
    source = pixels["index_right"].to_numpy()
    cut = gs.spatial_block_cv(pixels, n_splits=5, random_state=0).labels().groupby(source).nunique()
    assert cut.max() > 1
    for make in (gs.spatial_block_cv, gs.spatial_clustering_cv, gs.spatial_holdout, gs.vfold_cv):
        assert_whole(make(pixels, group=source, random_state=0), pixels["index_right"])
