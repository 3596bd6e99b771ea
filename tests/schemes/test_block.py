import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geosample as gs
from tests.support import (
    CORNER,
    EXPECTED,
    UTM,
    landscape,
    lattice,
    reference,
    scattered,
    study_area,
)


def digest(fold):
    return {
        "n_train": len(fold.train),
        "n_test": len(fold.test),
        "sum_train": fold.train.sum(),
        "sum_test": fold.test.sum(),
    }


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("continuous", {}),
        ("snake", {"method": "snake"}),
        ("buffer_10km", {"buffer": "10 km"}),
        ("radius_5km_buffer_10km", {"radius": "5 km", "buffer": "10 km"}),
    ],
)
def test_blocks_match_spatialsample(key, options):
    options = {"cellsize": "40 km", "origin": (0, 1_500_000), "method": "continuous", **options}
    folds = gs.spatial_block_cv(reference("survey"), n_splits=5, **options)
    assert [digest(fold) for fold in folds] == EXPECTED["blocks"][key]


def test_buffered_locations_match_spatialsample():
    folds = gs.spatial_leave_location_out_cv(reference("survey"), "district", buffer="15 km")
    assert (
        dict(zip(folds.summary()["name"], map(digest, folds), strict=True))
        == EXPECTED["location_buffer_15km"]
    )


@given(st.sampled_from(["square", "hexagon"]), st.sampled_from([2, 2.5, 5]), st.integers(-7, 7))
def test_rows_on_grid_lines_lie_in_exactly_one_block(shape, size, shift):
    data = lattice(11)
    folds = gs.spatial_block_cv(
        data, cellsize=size, shape=shape, origin=CORNER + shift, n_splits=None
    )
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(121))
    own = folds.blocks.geometry.to_numpy()[folds.labels()]
    assert shapely.distance(own, data.geometry.to_numpy()).max() < 1e-6
    assert folds.blocks.union_all().area == pytest.approx(folds.blocks.area.sum())
    assert folds.blocks.area.to_numpy() == pytest.approx(
        size**2 * (1 if shape == "square" else 0.75**0.5)
    )


def test_default_grid_is_ten_by_ten_and_assigned_evenly():
    blocks = gs.spatial_block_cv(lattice(41), random_state=0).blocks
    assert blocks["fold"].value_counts().tolist() == [10] * 10
    assert blocks["n_rows"].sum() == 41**2


def test_checkerboard():
    folds = gs.spatial_block_cv(lattice(4), cellsize=2, method="checkerboard")
    assert folds.labels().tolist() == [0, 0, 1, 1] * 2 + [1, 1, 0, 0] * 2


def test_own_blocks_in_another_crs_stay_whole():
    data = scattered()
    halves = gpd.GeoSeries(
        [shapely.box(x - 1, -9, x + 50_001, 100_009) for x in (0, 50_000)], crs=UTM
    )
    halves = halves.translate(*CORNER)
    folds = gs.spatial_block_cv(data, blocks=halves.to_crs(4326), n_splits=None)
    assert folds.labels().tolist() == (data.geometry.x > CORNER[0] + 50_001).tolist()
    with pytest.raises(ValueError, match="outside every polygon"):
        gs.spatial_block_cv(data, blocks=halves[:1], n_splits=None)


def test_cells_meant_as_degrees_warn_once():
    with pytest.warns(UserWarning, match="amounts to random folds") as caught:
        folds = gs.spatial_block_cv(scattered(), cellsize=0.5)
    assert len(caught) == 1
    assert len(folds.blocks) == 150


def test_holdout_takes_whole_blocks_near_the_share_asked_for():
    data = landscape().sample(600, design="clustered")
    folds = gs.spatial_holdout(data, test_size=0.3, n_repeats=4, stratify="forest", random_state=0)
    assert len({tuple(fold.test) for fold in folds}) == 4
    for fold in folds:
        shares = data["forest"].iloc[fold.test].value_counts() / data["forest"].value_counts()
        assert shares.to_numpy() == pytest.approx(0.3, abs=0.01)
        assert not fold.analysis.within(fold.region.buffer(-1)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cellsize": "20 km", "grid": (3, 3)}, "grid can't apply"),
        ({"blocks": study_area(), "shape": "hexagon"}, "shape can't apply"),
        ({"method": "snake", "stratify": "kind"}, "stratify can't apply"),
        ({"method": "snake", "n_repeats": 2}, "no randomness"),
        ({"n_splits": None, "n_repeats": 2}, "no randomness"),
        ({"method": "checkerboard", "n_splits": 10}, "gives 2 folds"),
        ({"method": "checkerboard", "shape": "hexagon"}, "needs a grid of squares"),
        ({"method": "zigzag"}, "method must be one of"),
        (
            {"grid": (3, 1), "n_splits": 5},
            "5 folds need at least 5 occupied blocks, but the data has 3",
        ),
        ({"grid": 5}, "grid must be"),
        ({"origin": (1, np.nan)}, "origin must be"),
        ({"cellsize": 0}, "above zero"),
        ({"cellsize": "1 degree"}, "cellsize must be a distance"),
        ({"cellsize": 1e-300}, "past the limit"),
        ({"buffer": -1}, "zero or more"),
        ({"buffer": "50000 km"}, r"Fold 0 has no training rows.*buffer 50,000 km.*extent is 9\d"),
        ({"n_repeats": 10**9}, "n_repeats must be"),
        ({"n_splits": 10**12}, "occupied blocks"),
        ({"n_splits": 1}, "n_splits must be"),
        ({"stratify": "Kind"}, "Did you mean 'kind'"),
        ({"stratify": [1, 2]}, "one value for each of the 150 rows"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        gs.spatial_block_cv(scattered(), **options)


def test_large_lon_lat_blocks_follow_their_parallels_and_keep_their_names():
    rng = np.random.default_rng(0)
    data = gs.from_xy(
        {"lon": rng.uniform(-119, -71, 500), "lat": rng.uniform(26, 49, 500)}, crs=4326
    )
    bands = gpd.GeoSeries(
        [shapely.box(-120, y, -70, y + 13) for y in (38, 25)], ["north", "south"], 4326
    )
    folds = gs.spatial_block_cv(data.to_crs(5070), blocks=bands, n_splits=None)
    assert folds.labels().tolist() == (data.geometry.y > 38).tolist()
    assert folds.blocks["name"].tolist() == ["south", "north"]


def test_a_grid_with_an_origin_has_the_cells_asked_for():
    assert len(gs.spatial_block_cv(lattice(11), grid=(2, 2), origin=CORNER, n_splits=None)) == 4
