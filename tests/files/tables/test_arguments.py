"""The arguments of `read_points`: missing values, classes, incomplete rows and row filters."""

import csv
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import geosample as gs
from tests.support import INPUTS, real_data

CLEAN = pd.read_csv(INPUTS / "clean.csv")


def saved(table, name):
    if name.endswith("csv"):
        table.to_csv(name, index=False, quoting=csv.QUOTE_NONNUMERIC)
    else:
        points = gpd.points_from_xy(table["lon"], table["lat"], crs=4326)
        gpd.GeoDataFrame(table, geometry=points).to_file(name)
    return name


@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
@pytest.mark.parametrize("code", [-999, -32768, 9999, 65535, -3.4e38, 9.96921e36, -999.9])
def test_nodata_codes_are_missing_values(name, code):
    table = CLEAN.astype({"elev": "float32"})
    table.loc[3, "elev"] = table.loc[5, "soc"] = code
    with pytest.warns(UserWarning, match="in '(elev|soc)' as missing: 1 row"):
        data = gs.read_points(saved(table, name), crs=4326)
    assert np.argwhere(data.isna()).tolist() == [[3, 2], [5, 3]]
    assert gs.read_points(name, crs=4326, missing=[]).notna().all(axis=None)


@pytest.mark.parametrize(
    "values",
    [[12, 640, 999], [900, 910, 999], [-99, -80, 100], [-9999, -7000, -20], [0, 40000, 65535]],
)
def test_real_values_that_look_like_codes_are_kept(values):
    path = saved(CLEAN.head(3).assign(a=values), "in.csv")
    assert gs.read_points(path, crs=4326)["a"].tolist() == values


@pytest.mark.parametrize("missing", [-1, "-1", [-1.0, "NM"], np.array([-1])])
def test_missing_takes_one_value_or_several_and_spares_coordinates(missing):
    Path("in.csv").write_text("lon,lat,a\n-1,50,-1\n-2,51,4\n")
    data = gs.read_points("in.csv", crs=4326, missing=missing)
    assert data["a"].isna().tolist() == [True, False]
    assert data.geometry.x.tolist() == [-1, -2]


def test_meuse_has_three_factors():
    data = gs.read_points(real_data("meuse.csv"), crs=28992)
    assert list(data.select_dtypes("category")) == ["ffreq", "soil", "lime"]
    assert data["landuse"].nunique(dropna=False) == 16


def test_categorical_and_numeric_override_quotes():
    path = saved(CLEAN.assign(year=["2020", "2021"] * 30, soil=[1, 2, 3] * 20), "in.csv")
    assert list(gs.read_points(path, crs=4326).select_dtypes("category")) == ["year"]
    data = gs.read_points(path, crs=4326, numeric="Year", categorical="SOIL")
    assert list(data.select_dtypes("category")) == ["soil"]
    assert data["year"].tolist() == [2020, 2021] * 30


@pytest.mark.parametrize("place", [(47.4, -122.3), (0, 0), (500_000, 5_200_000)])
@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
def test_a_row_with_an_invalid_location_is_dropped_on_request(name, place):
    table = CLEAN.assign(lon=CLEAN["lon"] - 132)
    table.loc[7, ["lon", "lat"]] = place
    with pytest.raises(gs.CRSError):
        gs.project(gs.read_points(saved(table, name), crs=4326))
    with pytest.warns(UserWarning, match="Dropped 1 incomplete row"):
        data = gs.read_points(name, crs=4326, drop_incomplete=True)
    assert data["soc"].tolist() == CLEAN["soc"].drop(7).tolist()


def test_filtered_rows_may_have_invalid_coordinates():
    Path("in.csv").write_text("lon,lat,kind\n1,2,a\nunknown,2,b\n,,b\n3,400,b\n5,6,a\n")
    data = gs.read_points("in.csv", crs=4326, row_filter=lambda table: table["kind"] == "a")
    assert data.geometry.y.to_dict() == {2: 2, 6: 6}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clean.csv", {"crs": None}, "crs=4326"),
        ("clean.csv", {"layer": "a"}, "layer"),
        ("clean.csv", {"decimal": ";"}, "decimal"),
        ("clean.csv", {"x": "a", "y": "b"}, "with x and y"),
        ("clean.csv", {"categorical": "biome"}, "categorical.*'biome'"),
        ("clean.csv", {"labels": ["biome"]}, "labels.*'biome'"),
        ("clean.csv", {"row_filter": lambda table: table["soc"] < -9}, "kept no rows"),
        ("no_coordinates.xlsx", {}, "drop_incomplete=True"),
        ("two_folders.kml", {"crs": 5070}, "Omit crs"),
        ("two_folders.kml", {"encoding": "cp1252"}, "encoding"),
    ],
)
def test_errors_name_python_arguments(name, options, message):
    with pytest.raises(ValueError, match=message) as error:
        gs.read_points(INPUTS / name, **{"crs": 4326} | options)
    assert " --" not in f" {error.value}"
