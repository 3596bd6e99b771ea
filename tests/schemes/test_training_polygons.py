"""The cells of training polygons stay together by default, and other sources don't."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import geosample as gs
from tests.support import landscape, points, real_data, splits, study_area

SCHEMES = {
    "random": lambda data, **more: gs.vfold_cv(data, n_splits=3, random_state=0, **more),
    "blocks": lambda data, **more: gs.spatial_block_cv(
        data, n_splits=3, cellsize="7 km", random_state=0, **more
    ),
    "holdout": lambda data, **more: gs.spatial_holdout(data, random_state=0, **more),
    "clusters": lambda data, **more: gs.spatial_clustering_cv(
        data, n_splits=3, random_state=0, **more
    ),
    "discs": lambda data, **more: gs.spatial_buffer_vfold_cv(
        data, n_splits=None, buffer=1, radius=1_500, **more
    ),
    "knndm": lambda data, **more: gs.spatial_knndm_cv(
        data, study_area(), n_splits=3, n_points=100, random_state=0, **more
    ),
    "nndm": lambda data, **_: gs.spatial_nndm_cv(data, study_area(), n_points=100),
    "locations": lambda data, **_: gs.spatial_leave_location_out_cv(data, "source", radius=1_500),
}


def cells(corners, side=4):
    """Square polygons of cells of 1 km, with a class each."""
    inside = np.mgrid[:side, :side].reshape(2, -1).T
    source = np.arange(len(corners)).repeat(len(inside))
    xy = (np.asarray(corners)[source] + np.tile(inside, (len(corners), 1))) * 1_000
    return points(xy, cover=np.array(["oak", "pine"])[source % 2], source=source)


def scattered_cells(n=24, seed=0, side=4):
    return cells(np.random.default_rng(seed).integers(95, size=(n, 2)), side)


def assert_whole(folds, data):
    for key in (data["source"], data.geometry.to_wkb()):
        for train, test in folds.split():
            assert not set(key.iloc[train].dropna()) & set(key.iloc[test])


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("options", [{}, {"group": "source"}])
def test_polygons_and_the_cells_they_share_stay_in_one_fold(scheme, options):
    corners = np.random.default_rng(0).integers(95, size=(12, 2))
    data = cells([*corners, *(corners[:6] + 2), *(corners[:3] + 5)])
    assert data.geometry.to_wkb().duplicated().any()
    folds = SCHEMES[scheme](data, **options)
    assert_whole(folds, data)
    if not options:
        folds.to_file("f.gpkg")
        assert splits(gs.read_folds("f.gpkg")) == splits(folds)


def through_a_file(data):
    data.to_file("cells.gpkg")
    return gpd.read_file("cells.gpkg")


def named(data):
    return data.assign(source="stand " + data["source"].astype(str))


@pytest.mark.parametrize(
    "change",
    [
        through_a_file,
        named,
        lambda data: data[data["source"] < 3],
        lambda data: data.to_crs(4326),
        lambda data: data.to_crs(3035).sample(frac=0.3, random_state=0),
        lambda data: data.groupby("source").sample(3, random_state=0),
        lambda data: named(data).groupby("source").sample(3, random_state=0),
        lambda data: data.drop(columns="cover").sample(frac=0.1, random_state=0),
        lambda data: data.assign(source=data["source"] % 6),
        lambda data: data.assign(source=data["source"].astype("category")),
        lambda data: pd.concat([data.assign(year=1), data.assign(year=2)]),
        lambda data: pd.concat([data, scattered_cells(seed=1, side=2)]),
        lambda data: pd.concat([data, points(np.random.default_rng(0).uniform(0, 1e5, (900, 2)))]),
    ],
)
def test_polygons_are_found_after_the_usual_edits(change):
    data = change(scattered_cells(side=7))
    assert_whole(SCHEMES["random"](data), data)


def test_any_sample_of_extracted_cells_is_known_to_be_polygons():
    shapes = landscape().sample(12).buffer(15_000).set_axis([f"stand {n}" for n in range(12)])
    rasters = landscape().rasters
    with pytest.warns(UserWarning, match="NaN"):
        data = gs.extract(shapes, rasters, how="cells")
    rows = data.dropna().groupby("source").sample(2, random_state=0)[["source", "geometry"]]
    assert_whole(SCHEMES["random"](rows.to_crs(4326)), rows)


@pytest.mark.parametrize("design", ["random", "clustered"])
@pytest.mark.parametrize("n_museums", [25, 60])
def test_many_small_regional_museums_with_a_country_are_not_polygons(design, n_museums):
    data = landscape().sample(400, design=design)[["geometry"]]
    region = gs.spatial_clustering_cv(data, n_splits=n_museums, random_state=0).labels()
    data = data.assign(source="museum " + region.astype(str), country=region // 10)
    assert splits(SCHEMES["random"](data)) == splits(SCHEMES["random"](data.geometry))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1_000), st.integers(8, 40), st.integers(2, 5))
def test_any_polygons_are_found(seed, n, side):
    data = scattered_cells(n, seed, side)
    assert_whole(SCHEMES["random"](data), data)


@pytest.mark.parametrize("design", ["random", "clustered"])
@pytest.mark.parametrize("n_museums", [2, 5, 40])
@pytest.mark.parametrize("kind", ["mixed", "numbered", "regional", "with background"])
def test_museums_are_not_polygons(design, n_museums, kind):
    data = landscape().sample(400, design=design)
    codes = np.random.default_rng(0).integers(n_museums, size=len(data))
    if kind in ("regional", "with background"):
        codes = gs.spatial_clustering_cv(data, n_splits=n_museums, random_state=0).labels()
    data["source"] = codes if kind == "numbered" else [f"museum {code}" for code in codes]
    if kind == "with background":
        background = landscape().sample(1_000, random_state=1).assign(source="background", occ=0)
        data = pd.concat([data.assign(occ=1), background], ignore_index=True)
    assert splits(SCHEMES["random"](data)) == splits(SCHEMES["random"](data.geometry))


def test_a_random_label_per_polygon_can_not_be_learned():
    data = scattered_cells(60)
    data[["x", "y"]] = data.get_coordinates()
    study = {"target": "cover", "features": ["x", "y"], "metrics": "accuracy"}
    whole, split = (
        gs.evaluate(KNeighborsClassifier(1), data, SCHEMES["random"](data, group=group), **study)
        for group in (None, np.arange(len(data)))
    )
    assert whole.summary()["pooled"].item() < 0.62 < 0.9 < split.summary()["pooled"].item()


def test_too_few_polygons_for_the_folds_are_named_as_the_cause():
    with pytest.raises(gs.FoldError, match=r"has 4.*a polygon's cells, stay together"):
        gs.vfold_cv(scattered_cells(4))


def test_nndm_shares_the_background_among_polygons_of_presences():
    background = points(np.random.default_rng(0).uniform(0, 1e5, (300, 2))).assign(occ=0)
    data = pd.concat([scattered_cells(8).assign(occ=1), background], ignore_index=True)
    folds = gs.spatial_nndm_cv(data, study_area(), presence="occ", n_points=100)
    assert len(folds) == 8
    assert (folds.labels() >= 0).all()
    assert_whole(folds, data)


@pytest.mark.filterwarnings("ignore:NaN was given")
def test_raleighs_training_polygons():
    folder = real_data("raleigh")
    shapes = gpd.read_file(folder / "polygons.gpkg")
    data = gs.extract(shapes, folder / "band_1.tif", how="cells")
    for rows in (data, data.sample(150, random_state=0).to_crs(4326)):
        assert_whole(SCHEMES["random"](rows), rows)


@pytest.mark.parametrize("kind", ["by country", "numbered", "records and background"])
def test_a_few_large_sources_are_not_polygons(kind):
    data = landscape().sample(600)[["geometry"]]
    region = gs.spatial_clustering_cv(data, n_splits=4, random_state=0).labels().to_numpy()
    if kind == "records and background":
        data["source"], data["occ"] = np.where(region, "background", "GBIF"), region == 0
    else:
        data["source"] = region if kind == "numbered" else np.array([*"KNMP"])[region]
        data["country"] = region // 2
    assert splits(SCHEMES["random"](data)) == splits(SCHEMES["random"](data.geometry))
