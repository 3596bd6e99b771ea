"""Rows and CRSs that would land in the wrong place on the map."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import CRS, Geod

import geosample as gs
from geosample.space.sites import Sites
from tests.support import CORNER, INPUTS, ROOT, UTM, haversine_table, real_data, scattered

LOCAL = 'LOCAL_CS["mine",LOCAL_DATUM["pit",0],UNIT["metre",1]]'


def lon_lat(lon, lat, n=100):
    rng = np.random.default_rng(0)
    return gs.from_xy({"x": rng.uniform(*lon, n), "y": rng.uniform(*lat, n)}, crs=4326).geometry


def plus(rows, *xy):
    return gpd.GeoSeries([*rows, *shapely.points(xy)], crs=rows.crs)


@pytest.mark.parametrize("crs", [3857, 4087, 3395, "ESRI:54008"])
def test_neighbours_at_opposite_edges_of_a_map(crs):
    lon = np.array([179.99, -179.99, 179.5, -179.4])
    data = gs.from_xy({"lon": lon, "lat": 0.1}, crs=4326).to_crs(crs)
    with pytest.raises(gs.CRSError, match=r"edge of that map.*2\.22. km apart.*gs\.project"):
        gs.spatial_buffer_vfold_cv(data, buffer="10 km", n_splits=None)
    folds = gs.spatial_buffer_vfold_cv(gs.project(data), buffer="10 km", n_splits=None)
    assert folds[0].excluded.tolist() == [1]
    nearest = gs.Folds.from_labels(data, range(4)).summary()["min_distance"].to_numpy()
    assert nearest == pytest.approx(np.sort(haversine_table(lon, np.full(4, 0.1)))[:, 1], rel=1e-4)


def test_a_wide_band_clear_of_the_edge_passes():
    assert gs.project(lon_lat((-80, 120), (-5, 5)).to_crs(3857)).crs == 3857


@pytest.mark.parametrize(
    ("shape", "lon"),
    [
        (shapely.multipolygons([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -179, 1)]), 180),
        (shapely.multipolygons([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -177, 1)]), -179),
        (shapely.MultiPoint([(170, 0), (-174, 0)]), 178),
        (shapely.LineString([(178, 0), (-179, 0)]), 179.5),
        (shapely.box(-180, -60, 180, 60), 0),
        (shapely.box(-100, 0, 120, 1), 10),
    ],
)
def test_centroids_across_the_antimeridian(shape, lon):
    data = gpd.GeoSeries([shape], crs=4326)
    before = data.to_wkt()[0]
    assert Sites(data).xy[0, 0] == pytest.approx(lon)
    assert data.to_wkt()[0] == before


def test_a_split_shape_on_a_world_map_is_in_a_block_it_touches():
    fiji = shapely.multipolygons(
        [shapely.box(178, -18, 180, -16), shapely.box(-180, -18, -179, -16)]
    )
    data = gpd.GeoSeries([fiji, *lon_lat((-170, 170), (-60, 60))], crs=4326).to_crs(8857)
    folds = gs.spatial_block_cv(data, n_splits=None)
    assert folds.regions.geometry[folds.labels()[0]].intersects(data[0])


@pytest.mark.parametrize("height", [1_000, 1_001, 1_200, 1_600, 3_000])
def test_a_bow_tie_is_in_a_block_it_touches(height):
    bow_tie = shapely.Polygon(CORNER + np.array([(0, 0), (1_000, height), (1_000, 0), (0, 1_000)]))
    data = gpd.GeoSeries([bow_tie, *scattered(5).geometry], crs=UTM)
    assert shapely.make_valid(bow_tie).distance(shapely.Point(Sites(data).xy[0])) < 1e-6
    folds = gs.spatial_block_cv(data, cellsize=100, n_splits=None)
    assert folds.regions.geometry[folds.labels()[0]].intersects(shapely.make_valid(bow_tie))


@pytest.mark.parametrize("crs", [4326, 3035, 32633, 31467, 3857, 4807])
def test_a_row_at_zero_zero_is_named(crs):
    data = gs.from_xy(pd.read_csv(INPUTS / "zero_zero.csv"), crs=4326).to_crs(crs)
    for job in (gs.project, gs.spatial_block_cv, gs.spatial_clustering_cv):
        with pytest.raises(gs.CRSError, match=r"0, 0.* 1 row \(index 7\)"):
            job(data)
    assert len(gs.vfold_cv(data)) == 10


@pytest.mark.parametrize(
    "rows",
    [
        scattered(100).geometry,
        lon_lat((-120, -75), (30, 48)),
        lon_lat((-120, -75), (30, 48)).to_crs(5070),
        lon_lat((-4, 0), (51, 57)).to_crs(27700),
        lon_lat((-3, 1), (5, 11)),
        lon_lat((170, 190), (-20, -10)),
    ],
)
def test_a_few_rows_at_the_origin_are_named(rows):
    with pytest.raises(gs.CRSError, match=r"3 rows \(index 100, 101, 102\)"):
        gs.project(plus(rows, *[(0, 0)] * 3))


@pytest.mark.parametrize(
    "rows",
    [
        plus(lon_lat((7, 15), (47, 54)), (-14.4, -7.9)),
        plus(lon_lat((-180, 180), (-60, 70)), (0, 0)),
        plus(lon_lat((-180, 180), (20, 70), 12), (0, 0), (150, -30), (-60, -30)),
        plus(lon_lat((-2, 2), (-2, 2)), (0, 0)),
        plus(lon_lat((-65, -60), (-70, -65)).to_crs(3031), (0, 0)),
        *(
            gpd.GeoSeries.from_xy(*np.mgrid[:side, :side].reshape(2, -1) * step, crs=crs)
            for side in (2, 30)
            for step, crs in [(1, LOCAL), (20_000, LOCAL), (20_000, 3857), (0.5, 4326)]
        ),
    ],
)
def test_real_places_are_not_strays(rows):
    assert len(gs.spatial_block_cv(gs.project(rows), n_splits=2)) == 2


def test_a_stray_among_real_plots():
    table = pd.read_csv(real_data("splotdata.csv"))
    plots = gs.from_xy(table, crs=4326).geometry
    assert len(gs.project(plots)) == len(plots)
    with pytest.raises(gs.CRSError, match=f"index {len(plots)}"):
        gs.project(plus(plots, (0, 0)))


@pytest.mark.parametrize(
    "crs",
    [
        'LOCAL_CS["Undefined Cartesian SRS",UNIT["Meter",1]]',
        'GEOGCS["Undefined geographic SRS",DATUM["unknown",SPHEROID["unknown",6378137,298.257]],'
        'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]',
        'ENGCRS["Undefined Cartesian SRS with unknown unit",EDATUM["Unknown"],CS[Cartesian,2],'
        'AXIS["x",unspecified,LENGTHUNIT["unknown",0]],AXIS["y",unspecified,LENGTHUNIT["unknown",0]]]',
    ],
)
def test_placeholders_count_as_a_missing_crs(crs):
    data = gpd.GeoDataFrame({"v": range(100)}, geometry=lon_lat((7, 8), (50, 51)))
    data = data.set_crs(crs, allow_override=True)
    for job in (gs.project, gs.spatial_block_cv, gs.morans_i, lambda d: gs.variogram(d, "v")):
        with pytest.raises(gs.CRSError, match="no CRS"):
            job(data)
    with pytest.raises(gs.CRSError, match="domain has no CRS"):
        gs.spatial_knndm_cv(scattered(), data)
    folds = gs.vfold_cv(data)
    assert "no CRS" in repr(folds)
    assert folds.summary()["min_distance"].isna().all()
    assert folds.plot().get_xlabel() == "x"


def test_a_rotated_pole_goes_to_the_true_zone():
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162}
    rotated = CRS.from_cf({"grid_mapping_name": "rotated_latitude_longitude", **pole})
    assert gs.project(lon_lat((7, 12), (48, 54)).to_crs(rotated)).crs == 32632


@pytest.mark.parametrize("crs", ["+proj=airy", "+proj=wag7", 2218])
def test_a_crs_with_no_inverse_is_refused(crs):
    data = scattered().set_crs(crs, allow_override=True)
    for job in (gs.project, gs.spatial_block_cv):
        with pytest.raises(gs.CRSError, match=r"cannot convert.*Fix"):
            job(data)
    assert len(gs.vfold_cv(data).regions) == 10


@pytest.mark.parametrize("crs", ["IAU_2015:49900", "ESRI:104905", "IAU_2015:30100"])
@pytest.mark.parametrize("extent", [((70, 80), (10, 20)), ((-180, 180), (-70, 70))])
def test_other_planets(crs, extent):
    data = lon_lat(*extent).set_crs(crs, allow_override=True)
    folds = gs.spatial_buffer_vfold_cv(gs.project(data), buffer=0, n_splits=None)
    found = gs.fold_distances(folds).table
    body, to = data.crs.ellipsoid, data.iloc[found["nearest"]]
    true = Geod(a=body.semi_major_metre, b=body.semi_minor_metre).inv(data.x, data.y, to.x, to.y)
    assert found["distance"].to_numpy() == pytest.approx(np.array(true[2]), rel=0.012)
    with pytest.raises(gs.CRSError, match="same planet"):
        gs.project(data, 32633)


def test_westward_longitudes_are_refused():
    with pytest.raises(gs.CRSError, match="westward"):
        gs.project(lon_lat((70, 80), (10, 20)).set_crs("IAU_2015:49901", allow_override=True))


@pytest.mark.parametrize("crs", [8857, 8859, "ESRI:54009", "ESRI:54008", 6933])
@pytest.mark.parametrize("shape", ["square", "hexagon"])
def test_world_blocks_are_valid_in_lon_lat(crs, shape):
    rows = lon_lat((-180, 180), (-88, 88), 600)
    folds = gs.spatial_block_cv(rows.to_crs(crs), shape=shape, random_state=0)
    clusters = gs.spatial_clustering_cv(rows.to_crs(crs), random_state=0)
    for areas in (folds.blocks, folds.regions, clusters.regions):
        areas = areas.to_crs(4326)
        assert areas.is_valid.all()
        # The grid's outer edge runs through the outermost rows.
        assert len(areas.sindex.query(rows, "within")[0]) in range(596, 601)
    assert areas.geometry[clusters.labels()].contains(rows, align=False).all()


@pytest.mark.parametrize("name", ["stray", "torn", "undefined"])
def test_stored_folds_open_where_new_ones_are_refused(name):
    path = ROOT / "tests" / "folds" / "format_1" / f"{name}.gpkg"
    assert len(gs.read_folds(path).summary()) == 3
    with pytest.raises(gs.CRSError):
        gs.spatial_block_cv(gpd.read_file(path, layer="rows"), n_splits=2)
