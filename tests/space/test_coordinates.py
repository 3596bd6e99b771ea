import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import geosample as gs


@pytest.mark.parametrize(
    "names",
    [
        ("lon", "lat"),
        ("LONG", "LAT"),
        (" Longitude", "Latitude "),
        ("X", "y"),
        ("gauge_lon", "gauge_lat"),
        ("decimalLongitude", "decimalLatitude"),
        ("POINT_X", "POINT_Y"),
    ],
)
def test_usual_names_are_found_and_dropped(names):
    table = pd.DataFrame({names[1]: [47.0], "vapor_max": [1], names[0]: [-120.0]}, index=["a"])
    data = gs.from_xy(table, crs=4326)
    assert list(data) == ["vapor_max", "geometry"]
    assert data.geometry["a"].coords[0] == (-120, 47)
    assert list(gs.from_xy(table, crs=4326, keep=True)) == [*table, "geometry"]
    assert table.shape == (1, 3)


def test_the_crs_picks_between_degrees_and_metres():
    table = {"lon": [15], "lat": [45], "easting": [5e5], "northing": [5e6]}
    assert gs.from_xy(table, crs=4326).geometry.x[0] == 15
    assert gs.from_xy(table, crs=32633).geometry.x[0] == 5e5


@pytest.mark.parametrize(
    ("x", "crs", "options", "expected"),
    [
        (["12,5", " 13 "], 4326, {}, [12.5, 13]),
        (["12,345", "\u221213,456"], 4326, {}, [12.345, -13.456]),
        (["500 000,5", "1.500.000"], 32633, {}, [500_000.5, 1_500_000]),
        (["500,000.5", "5e5"], 32633, {}, [500_000.5, 500_000]),
        (["500,123", "400,000"], 32633, {"decimal": ","}, [500.123, 400]),
    ],
)
def test_coordinates_as_text(x, crs, options, expected):
    assert gs.from_xy({"x": x, "y": ["1", "2"]}, crs=crs, **options).geometry.x.tolist() == expected


@pytest.mark.parametrize(
    ("table", "crs", "message"),
    [
        ({"x": ["500,123"], "y": ["1"]}, 32633, "ambiguous"),
        ({"x": ["1", "12°70'E"], "y": [1, 2]}, 4326, r"not a number.*index 1"),
        ({"x": [1, None], "y": [1, 2]}, 4326, r"missing or infinite in 1 row \(index 1\)"),
        ({"lon": [47], "lat": [-122]}, 4326, "swapped"),
        ({"a": [1], "b": [1]}, 4326, "are not among 'a', 'b'"),
        ({"a_lon": [1], "a_lat": [1], "b_lon": [1], "b_lat": [1]}, 4326, "could be"),
        ({"x": [1], "y": [1]}, None, "not a known CRS"),
    ],
)
def test_refusals(table, crs, message):
    with pytest.raises(ValueError, match=message):
        gs.from_xy(table, crs=crs)


def test_column_names_reveal_swapped_coordinates():
    with pytest.raises(gs.CRSError, match="swapped"):
        gs.from_xy({"lon": [-83], "lat": [32]}, "lat", "lon", crs=4326)


@pytest.mark.parametrize(
    "text",
    [
        "LINESTRING (0 0, NaN 1, 2 2)",
        "MULTIPOINT (0 0, Inf 1)",
        "POLYGON ((0 0, 1 0, 1 NaN, 0 1, 0 0))",
        "GEOMETRYCOLLECTION (POINT (Inf 0), POLYGON ((0 0, 1 0, 1 1, 0 0)))",
    ],
)
def test_one_bad_vertex_is_found(text):
    with np.errstate(invalid="ignore"):
        data = gpd.GeoSeries.from_wkt(["POINT (0 0)", text, "POINT (1 1)"])
    with pytest.raises(ValueError, match=r"non-finite geometry in 1 row \(index 1\)"):
        gs.vfold_cv(data, n_splits=2)


@pytest.mark.parametrize(
    "text",
    [
        "12°30'36\"S",
        "12° 30\u2032 36.0\u2033 S",
        "S 12\u00ba30'36''",
        "-12°30'36,0\"",
        "12 30 36 S",
        "-12:30:36",
        "12-30-36S",
        "12d30m36sS",
        "-12d30m36s",
        "12 deg 30' 36\" S",
        "S12 30.6",
        "12°30.6's",
        "12.51°S",
        "12,51 S",
        "-12.51°",
    ],
)
def test_spellings_of_an_angle(text):
    data = gs.from_xy({"lon": ["-0°30'", "0d30m0s"], "lat": [text, "1.5"]}, crs=4326)
    np.testing.assert_allclose(data.get_coordinates(), [[-0.5, -12.51], [0.5, 1.5]])


@pytest.mark.parametrize("text", ["12°61'N", "-12°N", "N12S", "12.5°30'", "123036N", "12°30'E"])
def test_invalid_latitudes(text):
    with pytest.raises(ValueError, match="index 0"):
        gs.from_xy({"lon": [1], "lat": [text]}, crs=4326)
