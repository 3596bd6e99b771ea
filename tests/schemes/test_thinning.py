import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import geosample as gs
from geosample.schemes import thinning
from tests.support import (
    CORNER,
    UTM,
    distance_table,
    haversine_table,
    lattice,
    peak_megabytes,
    points,
    reference,
    scattered,
)


def check(near, kept, ranks=None):
    """No kept rows are near, and each dropped row is near a kept one that ranks as high."""
    is_kept = np.isin(np.arange(len(near)), kept)
    near = near & ~np.eye(len(near), dtype=bool)
    assert not near[is_kept][:, is_kept].any()
    if ranks is not None:
        near &= ranks >= ranks[:, None]
    assert near[~is_kept][:, is_kept].any(axis=1).all()


@given(
    st.integers(0, 10_000),
    st.sampled_from([4, 30, 300]),
    st.sampled_from([0, 1, 5, 40]),
    st.sampled_from([1, 3, 1_000]),
    st.sampled_from([0, 10**6]),
    st.booleans(),
)
def test_thinning_equals_its_definition(seed, span, distance, n_ranks, budget, as_polygons):
    rng = np.random.default_rng(seed)
    species, ranks = rng.choice(["a", "b"], 120), rng.integers(n_ranks, size=120)
    data = points(rng.integers(0, span, (120, 2)), species=species, rank=ranks)
    if as_polygons:
        data = data.set_geometry(data.buffer(rng.integers(1, 4, 120), cap_style="square"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thinning, "_PAIRS_AT_ONCE", budget)
        kept = gs.thin(data, distance, by="species", priority="rank", random_state=seed)
    check((distance_table(data) <= distance) & (species == species[:, None]), kept.index, ranks)


def test_it_keeps_more_than_dropping_the_most_crowded():
    data = reference("clustered_2000")
    assert min(len(gs.thin(data, "5 km", random_state=seed)) for seed in range(5)) >= 620


def test_rows_come_back_whole_in_order_and_by_seed():
    data = scattered(300).assign(order=range(300)).set_axis(list("abc") * 100)
    kept = gs.thin(data, "10 km", random_state=1)
    pd.testing.assert_frame_equal(kept, data.iloc[np.sort(kept["order"])])
    assert kept.equals(gs.thin(data, 10_000, random_state=1))
    assert not kept.equals(gs.thin(data, "10 km", random_state=2))
    assert gs.thin(data.geometry, "10 km", random_state=1).equals(kept.geometry)


def test_a_track_is_thinned_from_its_latest_fix():
    days = pd.date_range("2000", periods=3_001, tz="UTC")
    track = points(np.column_stack([np.arange(3_001), np.zeros(3_001)]))
    ordered = pd.Categorical(range(0, -3_001, -1), range(0, -3_001, -1), ordered=True)
    for priority in (days, days.date, days.tz_localize(None).to_period("D"), ordered):
        assert gs.thin(track, 6, priority=priority).index.tolist() == list(range(4, 3_001, 7))


def test_worldwide_rows_are_thinned_on_the_ground():
    lon, lat = np.random.default_rng(0).uniform([-180, -80], [180, 80], (600, 2)).T
    kept = gs.thin(gs.project(gpd.GeoSeries.from_xy(lon, lat, crs=4326)), "900 km", random_state=0)
    check(haversine_table(lon, lat) <= 900_000, kept.index)


def test_a_dense_cluster_takes_linear_memory():
    xy = np.random.default_rng(0).normal(0, 1_000, (100_000, 2))
    data, found = points(xy), []
    assert peak_megabytes(lambda: found.append(gs.thin(data, 800, random_state=0))) < 60
    tree = KDTree(xy[found[0].index])
    assert not tree.query_pairs(800)
    assert tree.query(xy)[0].max() <= 800


@pytest.fixture
def grid_file(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(10, 0, CORNER[0] - 0.5, 0, -10, CORNER[1] + 29.5)
    options = {"width": 3, "height": 3, "count": 1, "dtype": "uint8", "crs": UTM}
    with rasterio.open(tmp_path / "5km.tif", "w", transform=transform, **options) as file:
        file.write(np.ones((1, 3, 3), dtype="uint8"))
    return "5km.tif"


def test_rasters_keep_the_best_row_of_each_species_in_each_cell(grid_file):
    rng = np.random.default_rng(0)
    data = lattice(30).assign(species=rng.integers(2, size=900), rank=rng.permutation(900))
    cells = (data.get_coordinates() - CORNER) // 10
    best = data.groupby([cells["x"], cells["y"], "species"])["rank"].idxmax()
    kept = gs.thin(data.to_crs(4326), grid_file, by="species", priority="rank")
    assert kept.index.tolist() == sorted(best)


def test_rows_off_the_rasters(grid_file):
    data = points([[1, 1], [2, 2], [99, 99], [99, 99]])
    with pytest.warns(UserWarning, match="2 rows outside"):
        assert len(gs.thin(data, grid_file)) == 3
    with pytest.raises(ValueError, match="No row lies on"):
        gs.thin(data[2:], grid_file)


def test_bad_input():
    data = scattered(20).assign(text="good", gaps=np.nan)
    with pytest.raises(gs.CRSError):
        gs.thin(data.to_crs(4326), "5 km")
    for distance in (-1, "5 leagues", "-5 km", "1,000 m", None):
        with pytest.raises(ValueError, match="must be a distance"):
            gs.thin(data, distance)
    with pytest.raises(ValueError, match="ordered categories"):
        gs.thin(data, 5, priority="text")
    with pytest.raises(ValueError, match="missing"):
        gs.thin(data, 5, by="gaps")
