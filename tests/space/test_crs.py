import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

import geosample as gs
from tests.support import distance_table, haversine_table, scattered, splits

LOCAL = 'LOCAL_CS["mine",LOCAL_DATUM["pit",0],UNIT["metre",1]]'


def lon_lat(lon, lat, n=200, seed=0):
    rng = np.random.default_rng(seed)
    return gs.from_xy({"lon": rng.uniform(*lon, n), "lat": rng.uniform(*lat, n)}, crs=4326)


def washington():
    return lon_lat((-124, -117), (45.6, 49))


def world():
    return lon_lat((-180, 180), (-89, 89), 600)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (washington(), "EPSG:4326.*degrees are not distances"),
        (washington().set_crs(None, allow_override=True), "no CRS"),
        (washington().to_crs(3857), r"reaches 53%.*10 km on this map is 6\.6 km"),
        (washington().to_crs(32618), "scale error"),
        (washington().set_crs(4978, allow_override=True), "geocentric"),
        (washington().set_crs(3857, allow_override=True), "look like degrees"),
        (washington().set_crs(2263, allow_override=True), "look like degrees"),
        (washington().geometry.transform(lambda xy: xy[:, ::-1]), "swapped"),
        (scattered().set_crs(4326, allow_override=True), "cannot be degrees"),
        (scattered().translate(9e8, 0), "outside the valid range"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(gs.CRSError, match=f"{message}.*Fix"):
        gs.spatial_block_cv(data)
    with pytest.raises(gs.CRSError, match=message):
        gs.Folds.from_labels(data, np.arange(len(data)) % 2, buffer="10 km")


@pytest.mark.parametrize(
    "data",
    [
        washington().to_crs(5070),
        washington().to_crs(2927),
        washington().to_crs("EPSG:26910+5703"),
        lon_lat((10, 12), (-2, 2)).to_crs(3857),
        lon_lat((1, 4), (45, 48)).to_crs(27572),
        scattered().set_crs(LOCAL, allow_override=True),
    ],
)
def test_suitable_crss_are_planar_and_unchanged(data):
    assert gs.project(data).geometry.equals(data.geometry)
    found = gs.fold_distances(gs.spatial_buffer_vfold_cv(data, buffer=0, n_splits=None)).table
    assert found["distance"].to_numpy() == pytest.approx(np.sort(distance_table(data))[:, 1])


def test_metres_and_feet_exclude_the_same_rows():
    metres = washington().to_crs(32149)
    labels = np.arange(len(metres)) % 5
    in_metres, in_feet = (
        gs.Folds.from_labels(d, labels, buffer="10 km") for d in (metres, metres.to_crs(2286))
    )
    assert splits(in_metres) == splits(in_feet)
    assert in_feet.summary()["n_excluded"].min() > 0
    assert "buffer 10 km" in repr(in_feet)


@pytest.mark.parametrize("east", [-179.99, 180.01])
def test_the_antimeridian_is_not_a_border(east):
    data = gs.project(gs.from_xy({"lon": [179.99, east, 179.5, -179.4], "lat": 0}, crs=4326))
    assert gs.spatial_buffer_vfold_cv(data, buffer="3 km", n_splits=None)[0].excluded.tolist() == [
        1
    ]
    assert np.ptp(data.geometry.x) < 130_000


@settings(max_examples=20)
@given(st.floats(-180, 180), st.floats(-90, 90), st.sampled_from([1e3, 2e5, 1.5e6, 6e6]))
def test_projected_distances_are_accurate_anywhere(lon, lat, reach):
    rng, geod = np.random.default_rng(0), Geod(ellps="WGS84")
    x, y, _ = geod.fwd([lon] * 30, [lat] * 30, rng.uniform(0, 360, 30), rng.uniform(0, reach, 30))
    data = gs.project(gs.from_xy({"x": x, "y": y}, crs=4326))
    found = gs.fold_distances(gs.spatial_buffer_vfold_cv(data, buffer=0, n_splits=None)).table
    to = found["nearest"].to_numpy()
    true = geod.inv(np.array(x), np.array(y), np.array(x)[to], np.array(y)[to])[2]
    assert found["distance"].to_numpy() == pytest.approx(true, rel=0.012)


@pytest.mark.parametrize("n", [300, 2_000])
@pytest.mark.parametrize("crs", [None, "ESRI:54009", 6933])
def test_worldwide_buffers_are_great_circles(crs, n):
    source = lon_lat((-180, 180), (-85, 85), n)
    apart = haversine_table(source.geometry.x.to_numpy(), source.geometry.y.to_numpy())
    for fold in gs.spatial_block_cv(gs.project(source, crs), buffer="500 km", random_state=0):
        assert fold.train.tolist() == (apart[fold.test] > 500_000).all(axis=0).nonzero()[0].tolist()


def test_worldwide_polygons_take_blocks_but_no_buffer():
    data = gs.project(lon_lat((-170, 170), (-70, 70))).buffer(1_000)
    assert len(gs.spatial_block_cv(data).summary()) == 10
    with pytest.raises(gs.CRSError, match="buffers on lines or polygons"):
        gs.spatial_block_cv(data, buffer="1 km")


def test_a_buffer_wider_than_the_earth_is_refused():
    with pytest.raises(gs.FoldError, match="no training rows"):
        gs.spatial_buffer_vfold_cv(gs.project(world()), buffer="90000 km", n_splits=None)


def test_a_world_map_does_not_split_polygons_on_the_antimeridian():
    boxes = [shapely.box(x, y, x + 2, y + 2) for x, y in [(179, 0), (0, 40), (-100, 30), (80, -40)]]
    assert gs.project(gpd.GeoSeries(boxes, crs=4326)).area.max() < 6e10


def test_project_checks_a_chosen_crs_and_takes_geocentric_data():
    with pytest.raises(gs.CRSError, match="scale error"):
        gs.project(washington(), 3857)
    assert (
        gs.project(washington().force_3d().to_crs(4978)).crs
        == gs.project(washington()).crs
        == 32610
    )


def test_points_are_projected_as_in_geopandas():
    lon, lat = np.random.default_rng(0).uniform(14, 16, (2, 100))
    data = gs.from_xy({"lon": lon, "lat": lat}, crs=4326)
    assert gs.project(data).geom_equals_exact(data.to_crs(32633), 1e-6).all()
