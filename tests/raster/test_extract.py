"""Extraction against known values, rasterio, and shapely's intersections."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from geopandas.testing import assert_geodataframe_equal
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from shapely import box

import geosample as gs
from geosample.core.columns import CLASS_COLORS
from tests.raster.rasters import NINE, TILED, at, write
from tests.support import ROOT, UTM, real_data

ROW = [(5, 25), (15, 25), (25, 25)]


def with_gaps(*arguments, match="NaN was given", **options):
    with pytest.warns(UserWarning, match=match) as caught:
        found = gs.extract(*arguments, **options)
    assert len(caught) == 1
    return found


def test_points_off_each_side_are_gaps_and_rows_stay_as_they_are():
    data = at((-1, 15), (31, 15), (15, 15), (15, 31), (15, -1)).set_axis([9, 3, 3, 1, 0])
    data = data.assign(u=range(5)).rename_geometry("place")
    found = with_gaps(data, write(), match="4 of 5 rows")
    assert_array_equal(found["g"], [np.nan, np.nan, 5, np.nan, np.nan])
    assert_geodataframe_equal(found.drop(columns="g"), data)


@pytest.mark.parametrize(
    ("values", "transform"),
    [
        (NINE, Affine(10, 0, 0, 0, -10, 30)),
        (NINE[::-1], Affine(10, 0, 0, 0, 10, 0)),
        (NINE[:, ::-1], Affine(-10, 0, 30, 0, -10, 30)),
    ],
)
def test_an_edge_belongs_to_the_cell_right_and_below(values, transform):
    found = gs.extract(at((10, 20), (0, 30), (30, 0)), write(values=values, transform=transform))
    assert list(found["g"]) == [5, 1, 9]


@pytest.mark.parametrize(
    ("gap", "dtype", "nodata"),
    [
        (-9999, "int16", None),
        (np.nan, "float32", None),
        (np.inf, "float32", 7),
        (-3.4e38, "float32", None),
        (-3.4028235e38, "float64", -9999),
        (255, "uint8", 255),
        (-99.9, "float32", -99.9),
    ],
)
def test_gaps(gap, dtype, nodata):
    path = write(values=np.array([[0, gap, 3]], dtype), nodata=nodata)
    assert_array_equal(with_gaps(at(*ROW), path)["g"], [0, np.nan, 3])


def test_a_mask_band_and_a_given_nodata_add_to_the_declared_one():
    with rasterio.open(write(nodata=1), "r+") as dataset:
        dataset.write_mask(NINE != 2)
    found = with_gaps(at(*ROW, (5, 15)), gs.Rasters("g.tif", nodata=3))
    assert_array_equal(found["g"], [np.nan, np.nan, np.nan, 4])


def test_each_band_has_its_scale_and_offset_applied_after_nodata():
    values = np.array([[[2000, 0]]] * 2, "uint16")
    path = write(values=values, nodata=0, after={"scales": (1e-4, 0.1), "offsets": (-0.1, 0)})
    assert_allclose(with_gaps(at(*ROW[:2]), path)[["g_1", "g_2"]], [[0.1, 200], [np.nan] * 2])


@pytest.mark.parametrize("layout", [{}, TILED, {**TILED, "interleave": "band"}])
@pytest.mark.parametrize("shear", [0, 4])
@pytest.mark.parametrize("n", [1, 20, 600])
def test_points_equal_rasterio(layout, shear, n, monkeypatch):
    monkeypatch.setattr("geosample.raster.reading.thread_count", lambda: 3)
    rng = np.random.default_rng(n)
    transform = Affine(10, shear, 5e5, shear, -10, 5e6)
    path = write(values=rng.random((2, 150, 210), "float32"), transform=transform, **layout)
    xy = rng.uniform(0, (210, 150), (n, 2)) @ [[10, shear], [shear, -10]] + (5e5, 5e6)
    with rasterio.open(path) as dataset:
        expected = list(dataset.sample(xy))
    data = at(*map(tuple, xy))
    assert_array_equal(gs.extract(data, path)[["g_1", "g_2"]], expected)
    if n > 1:
        assert_array_equal(gs.extract(data.to_crs(4326), path)[["g_1", "g_2"]], expected)


@pytest.mark.parametrize("west", [0, -180])
def test_longitude_wraps(west):
    east_of_greenwich = (np.arange(36.0) + west / 10) % 36
    path = write("g.tif", np.tile(east_of_greenwich, (2, 1)), Affine(10, 0, west, 0, -10, 10), 4326)
    places = (-5, 5), (355, 5), (5, 5), box(-10, 0, 10, 5), box(170, 0, 190, 5)
    assert_allclose(gs.extract(at(*places, crs=4326), path)["g"], [35, 35, 0, 17.5, 17.5])
    across = at(box(179, 1, 181, 2), crs=4326).to_crs(3832)
    assert_allclose(gs.extract(across, path)["g"], 17.5, rtol=1e-6)


def test_bad_input_is_refused():
    with pytest.raises(gs.CRSError, match=r"g\.tif has no CRS"):
        gs.extract(at((5, 5)), write(crs=None))
    with pytest.raises(gs.CRSError, match="data has no CRS"):
        gs.extract(at((5, 5), crs=None), write())
    for place in ((99, 99), box(90, 90, 99, 99)):
        for how in ("mean", "cells"):
            with pytest.raises(ValueError, match="does not overlap"):
                gs.extract(at(place), "g.tif", how=how)
    with pytest.raises(ValueError, match="named like bands: 'g'"):
        gs.extract(at((5, 5)).assign(g=1), "g.tif")
    with pytest.raises(ValueError, match="'source'"):
        gs.extract(at((5, 5)).assign(source=1), "g.tif", how="cells")


def test_shapes_off_the_rasters_map_are_gaps():
    path = write(crs="+proj=ortho +lat_0=0 +lon_0=0 +datum=WGS84")
    near, far = box(1e-4, 1e-4, 1.1e-4, 1.1e-4), box(170, 0, 171, 1)
    for data in (at(near, far, crs=4326), at(near.centroid, far.centroid, crs=4326)):
        assert_array_equal(with_gaps(data, path)["g"], [5, np.nan])
        with pytest.raises(ValueError, match="does not overlap"):
            gs.extract(data[1:], path)


def test_means_of_known_shapes():
    shapes = {
        box(11, 11, 13, 13): 5,
        box(20, 0, 40, 10): 9,
        shapely.LineString([(5, 25), (20, 25)]): 5 / 3,
        shapely.MultiPoint([(5, 25), (25, 5)]): 5,
        shapely.Point(10, 20): 5,
        shapely.Polygon([(0, 20), (20, 30), (20, 20), (0, 30)]): 1.5,
        shapely.GeometryCollection([box(0, 0, 5, 5), shapely.Point(25, 25)]): 7,
    }
    assert_allclose(gs.extract(at(*shapes), write())["g"], list(shapes.values()))
    huge = write(values=np.full((2, 2), 3e38, "float32"))
    assert gs.extract(at(box(0, 10, 20, 30)), huge)["g"][0] == np.float32(3e38)


@pytest.mark.parametrize("shear", [0, 3])
def test_polygons_equal_intersections_across_windows(shear, monkeypatch):
    monkeypatch.setattr("geosample.raster.windows._WINDOW_CELLS", 1)
    rng = np.random.default_rng(0)
    values = rng.integers(0, 5, (300, 300)).astype("uint8")
    path = write("g.tif", values, Affine(10, shear, 0, 0, -10, 0), nodata=0, **TILED)
    rows, columns = np.mgrid[225:290, 225:290].reshape(2, -1)
    cells = gpd.GeoSeries(box(columns, rows, columns + 1, rows + 1))
    cells = cells.affine_transform([10, shear, 0, -10, 0, 0]).to_numpy()
    middles = rng.uniform(248, 264, (8, 2)) @ [[10, 0], [shear, -10]]
    data = at(*shapely.buffer(shapely.points(middles), rng.uniform(20, 150, 8)))
    stack = gs.Rasters({"mean": path, "mode": path}, categorical="mode")
    found, each = gs.extract(data, stack), with_gaps(data, path, how="cells")
    under = values[rows, columns]
    for row, shape in enumerate(data.geometry):
        areas = shapely.area(shapely.intersection(cells, shape)) * (under > 0)
        assert found["mean"][row] == pytest.approx(np.average(under, weights=areas))
        assert found["mode"][row] == np.bincount(under, areas).argmax()
        held = under[shape.contains(shapely.centroid(cells))]
        assert_array_equal(each["g"][each["source"] == row].fillna(0), held)


def test_lines_equal_intersections():
    rng = np.random.default_rng(0)
    lines = shapely.linestrings(rng.uniform(-20, 50, (30, 6, 2)))
    lines = [*lines[shapely.intersects(lines, box(0, 0, 30, 30))], box(5, 5, 25, 25).exterior]
    rows, columns = np.divmod(np.arange(9), 3)
    cells = box(10 * columns, 20 - 10 * rows, 10 * columns + 10, 30 - 10 * rows)
    lengths = shapely.length(shapely.intersection(np.array(lines)[:, None], cells))
    found = with_gaps(at(*lines), write(), coverage=True, match="less than half")
    assert_allclose(found["g"], lengths @ NINE.ravel() / lengths.sum(1))
    assert_allclose(found["coverage"], lengths.sum(1) / shapely.length(lines), atol=1e-6)
    assert len(gs.extract(at(*lines), "g.tif", how="cells")) == (lengths > 0).sum()


def test_a_mean_in_lon_lat_goes_by_ground_area():
    path = write("g.tif", 1.0 * (np.arange(80)[:, None] < 40), Affine(1, 0, 0, 0, -1, 80), 4326)
    north = 1 - np.sin(np.radians(40)) / np.sin(np.radians(80))
    found = gs.extract(at(box(0, 0, 1, 80), crs=4326), path)
    assert found["g"][0] == pytest.approx(north, abs=0.003)


def test_cells_of_small_polygons_and_of_those_on_nodata():
    shapes = box(11, 11, 13, 13), box(0, 20, 20, 30), box(50, 0, 60, 9), box(20, 0, 30, 10)
    data = at(*shapes).assign(kind=list("abcd")).set_axis(["small", "two", "off", "wet"])
    found = with_gaps(data, write(nodata=9), how="cells", match="2 shapes .index 'off', 'wet'")
    assert list(found["source"]) == ["small", "two", "two", "off", "wet"]
    assert list(found["kind"]) == list("abbcd")
    assert_array_equal(found["g"], [5, 1, 2, np.nan, np.nan])
    assert_array_equal(found.get_coordinates()[:3], [(15, 15), (5, 25), (15, 25)])
    assert found.crs == UTM


def test_adjacent_polygons_share_no_cell():
    found = gs.extract(at(box(0, 0, 15, 30), box(15, 0, 30, 30)), write(), how="cells")
    assert sorted(found["g"]) == list(range(1, 10))


def test_codes_of_one_name_are_one_class():
    stack = gs.Rasters(write(), categorical={"g": {1: "wood", 2: "field", 3: "wood"}})
    found = gs.extract(at(box(4, 20, 26, 30), (15, 15)), stack)["g"]
    assert list(found) == ["wood", "5"]
    assert list(found.cat.categories) == ["wood", "field", "5"]


def test_the_sample_raster_goes_with_the_sample_plots():
    plots = gpd.read_file(ROOT / "data" / "plots.gpkg")
    found = gs.extract(plots.geometry, ROOT / "data" / "landscape.tif").drop(columns="geometry")
    assert found.shape[1] == 6
    assert_array_equal(found, plots[found.columns])


@pytest.mark.parametrize("size", [10, "300 km"])
def test_a_landscape_gives_its_grid_as_rasters(size):
    land = gs.datasets.make_landscape(resolution=31, size=size)
    names = land.rasters.names
    every = gs.sample_domain(land.rasters, len(land.grid))
    assert_array_equal(gs.extract(land.grid.geometry, land.rasters)[names], land.grid[names])
    assert every["noise"].sum() == pytest.approx(land.grid["noise"].sum())


def test_chile_equals_rasterio():
    plots = gs.from_xy(pd.read_csv(real_data("splotdata.csv"))[["lon", "lat"]], crs=4326)
    path = real_data("chile_predictors.tif")
    with rasterio.open(path) as dataset:
        raw = np.array(list(dataset.sample(plots.get_coordinates().to_numpy())))
        expected = np.where(raw == dataset.nodata, np.nan, raw)
    assert_array_equal(with_gaps(plots, path).drop(columns="geometry"), expected)


def test_raleigh_polygons_equal_exactextract():
    from exactextract import exact_extract

    polygons = gpd.read_file(real_data("raleigh/polygons.gpkg"))[["geometry"]]
    found = with_gaps(polygons, gs.Rasters(real_data("raleigh"), categorical="landcover"))
    for name, statistic in (("band_1", "mean"), ("band_7", "mean"), ("landcover", "majority")):
        with rasterio.open(real_data(f"raleigh/{name}.tif")) as dataset:
            shapes = polygons.to_crs(dataset.crs.to_wkt(version="WKT2_2019")).geometry
            features = [{"type": "Feature", "geometry": s.__geo_interface__} for s in shapes]
            expected = exact_extract(dataset, features, statistic, output="pandas")[statistic]
        assert_allclose(found[name].astype(float), expected, rtol=1e-5)


def test_the_colours_of_extracted_classes_are_kept():
    with rasterio.open(write(values=NINE.astype("uint8")), "r+") as file:
        file.write_colormap(1, {1: (255, 0, 16), 5: (0, 128, 0), 9: (1, 2, 3)})
    stack = gs.Rasters("g.tif", categorical={"g": {1: "sand"}})
    found = gs.extract(at((5, 25), (15, 15)), stack)
    assert found.attrs[CLASS_COLORS] == {"g": [["sand", "#ff0010"], [5, "#008000"]]}
    assert not gs.extract(at((5, 25)), write("plain.tif")).attrs
