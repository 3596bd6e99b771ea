import datetime
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import SCHEMES, SCHEMES_WITH_MARGINS, UTM, scattered, splits

STORED = Path(__file__).with_name("format_1")


def execute(sql):
    with closing(sqlite3.connect("f.gpkg")) as file, file:
        file.execute(sql)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_loads_back(scheme):
    data = scattered(60, "mixed")
    margins = {"radius": "1 km", "buffer": "2 km"} if scheme in SCHEMES_WITH_MARGINS else {}
    folds = SCHEMES[scheme](data, random_state=0, **margins)
    folds.to_file("f.gpkg")
    loaded = gs.read_folds("f.gpkg")
    assert splits(loaded) == splits(folds)
    assert repr(loaded) == repr(folds)
    assert loaded[0].assessment.geom_equals_exact(folds[0].assessment, 0).all()
    assert loaded.regions.crs == data.crs
    assert loaded.regions.geom_equals(folds.regions).all()
    assert folds.blocks is None or loaded.blocks.equals(folds.blocks)
    assert len(list(loaded.split(data))) == len(folds)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5, 5, 2, -1], name="fold"),
        pd.Index(["007", "", "é", "NA"], name="FID"),
        pd.Index(["a\0b", "a", "c", "d"]),
        pd.Index(["a", None, "b", "a"]),
        pd.Index([1, "1", 2.5, ("a", 1)], name=3),
        pd.Index([0.1, np.nan, 2.0, 1e300]),
        pd.Index([1, None, 2**62 + 1, 4], dtype="Int64"),
        pd.Index([1, 2, 3, 2**64 - 1], dtype="uint64"),
        pd.Index([True, False, True, True]),
        pd.Index([datetime.date(2020, 1, day) for day in range(1, 5)]),
        pd.to_datetime([1, 2, None, 10**18 + 1], unit="ns"),
        pd.date_range("2020-03-28", periods=4, tz="Europe/Oslo")[[0, 1, 3, 2]],
        pd.period_range("2020-01", periods=4, freq="M"),
        pd.to_timedelta([1, 2, 3, 4], unit="h"),
        pd.CategoricalIndex(["b", None, "a", "b"], categories=list("cba"), ordered=True),
        pd.CategoricalIndex([3, 1, 3, 2]),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", None]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_loads_back(index):
    gs.vfold_cv(scattered(4).set_axis(index), n_splits=2).to_file("f.gpkg")
    pd.testing.assert_index_equal(gs.read_folds("f.gpkg").labels().index, index)


def test_an_index_that_would_be_damaged_is_refused():
    with pytest.raises(ValueError, match="reset_index"):
        gs.vfold_cv(scattered(4).set_axis(pd.interval_range(0, 4)), n_splits=2).to_file("f.gpkg")


@pytest.mark.parametrize("crs", [None, 4326, "+proj=laea +lat_0=45 +lon_0=15 +units=us-ft"])
def test_any_crs_loads_back(crs):
    data = scattered().to_crs(crs) if crs else scattered().set_crs(None, allow_override=True)
    gs.vfold_cv(data).to_file("f.gpkg")
    assert gs.read_folds("f.gpkg")[0].assessment.crs == data.crs


@pytest.mark.filterwarnings("ignore:Series.values returning")  # In pyogrio, from pandas 3.1.
def test_attributes_of_types_that_a_geopackage_lacks():
    times = pd.date_range("2020-03-28", periods=4, tz="Europe/Oslo")
    data = scattered(4).assign(half=np.float16(0.5), huge=np.uint64(2**64 - 1), time=times)
    gs.vfold_cv(data, n_splits=2).to_file("f.gpkg", data=data)
    rows = gpd.read_file("f.gpkg", layer="rows")
    assert rows[["half", "huge"]].iloc[0].tolist() == [0.5, str(2**64 - 1)]
    assert rows["time"].tolist() == times.tolist()


def test_attributes_are_stored_clear_of_our_fields():
    data = scattered().assign(Fold="mine", fid=7)
    folds = gs.spatial_block_cv(data)
    folds.to_file("f.gpkg", data=data)
    rows = gpd.read_file("f.gpkg", layer="rows")
    assert rows["fold"].tolist() == folds.labels().tolist()
    assert (
        rows[["Fold_", "fid_", "u"]].to_numpy().tolist()
        == data[["Fold", "fid", "u"]].to_numpy().tolist()
    )


@pytest.mark.parametrize(
    "path", sorted(STORED.parent.glob("format_*/*.gpkg")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_files_of_every_format_open_whole(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    folds = gs.read_folds(path)
    assert [list(pair) for pair in splits(folds)] == expected["splits"]
    assert folds.labels().index.tolist() == expected["index"]
    assert folds.regions.crs == UTM or path.stem in ("stray", "torn", "undefined")
    folds.to_file("again.gpkg")
    assert splits(gs.read_folds("again.gpkg")) == splits(folds)


def test_other_layers_and_earlier_folds_are_safe():
    data = scattered()
    data.to_file("f.gpkg", layer="mine")
    first, second = gs.spatial_block_cv(data), gs.vfold_cv(data)
    first.to_file("f.gpkg")
    with pytest.raises(FileExistsError, match="already contains the folds"):
        second.to_file("f.gpkg")
    assert splits(gs.read_folds("f.gpkg")) == splits(first)
    second.to_file("f.gpkg", overwrite=True)
    assert splits(gs.read_folds("f.gpkg")) == splits(second)
    assert gpd.read_file("f.gpkg", layer="blocks").empty
    assert gpd.read_file("f.gpkg", layer="mine")["u"].equals(data["u"])


def test_a_foreign_layer_or_file_is_not_replaced():
    scattered().to_file("f.gpkg", layer="Regions")
    with pytest.raises(FileExistsError, match="did not write"):
        gs.vfold_cv(scattered()).to_file("f.gpkg", overwrite=True)
    Path("notes.gpkg").write_text("my notes")
    with pytest.raises(FileExistsError, match="not a GeoPackage"):
        gs.vfold_cv(scattered()).to_file("notes.gpkg")
    assert Path("notes.gpkg").read_text() == "my notes"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("UPDATE geosample_folds SET format_version = 99", "version 99, newer.*Upgrade"),
        ("DELETE FROM rows WHERE fid = 3", "added, removed or renumbered"),
        ("DELETE FROM gpkg_contents WHERE table_name = 'geosample_folds'", "contains no folds"),
        ("DELETE FROM geosample_folds", "has been changed"),
        ("ALTER TABLE rows RENAME COLUMN fold TO mine", "field is missing"),
    ],
)
def test_newer_foreign_and_damaged_files(sql, message):
    gs.vfold_cv(scattered()).to_file("f.gpkg")
    execute(sql)
    with pytest.raises(ValueError, match=message):
        gs.read_folds("f.gpkg")


def edit(name, change, path="f.gpkg"):
    change(gpd.read_file(path, layer=name)).to_file(path, layer=name)


@pytest.mark.parametrize("written", ["now", "in format 1"])
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("rows", lambda rows: rows.to_crs(4326), "'rows'.*another CRS"),
        ("rows", lambda rows: rows.to_crs(25833), "'rows'.*another CRS"),
        ("blocks", lambda rows: rows.to_crs(3857), "'blocks'.*another CRS"),
        ("blocks", lambda rows: rows.assign(fold=np.roll(rows["fold"], 1)), "the layer 'rows'"),
        ("regions", lambda rows: rows.assign(fold=np.roll(rows["fold"], 1)), "the layer 'rows'"),
    ],
)
def test_edits_that_would_mislead_are_refused(written, name, change, message):
    if written == "now":
        gs.spatial_block_cv(scattered(), buffer="2 km", random_state=0).to_file("f.gpkg")
    else:
        Path("f.gpkg").write_bytes((STORED / "blocks.gpkg").read_bytes())
    edit(name, change)
    with pytest.raises(ValueError, match=message):
        gs.read_folds("f.gpkg")


def test_rows_may_change_folds_but_not_places():
    folds = gs.spatial_block_cv(scattered(), n_splits=3, buffer="2 km", random_state=0)
    folds.to_file("f.gpkg")
    edit("rows", lambda rows: rows.assign(fold=2 - rows["fold"]))
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)[::-1]
    edit("rows", lambda rows: rows.set_geometry(rows.scale(2, 2, origin=rows.geometry[0])))
    with pytest.raises(ValueError, match="have been edited"):
        gs.read_folds("f.gpkg")


def scores(data, folds):
    return gs.evaluate(Ridge(), data, folds, target="u", features=["v"])


@pytest.mark.parametrize("other", [{"buffer": "2 km"}, {"radius": "1 km"}, {"random_state": 1}])
def test_scores_of_other_splits_are_told_apart(other):
    data = scattered()
    gs.spatial_block_cv(data, **{"random_state": 0, **other}).to_file("f.gpkg")
    scores(data, gs.read_folds("f.gpkg")).to_file("f.gpkg")
    with pytest.warns(UserWarning, match="different splits"):
        scores(data, gs.spatial_block_cv(data, random_state=0)).to_file("f.gpkg", overwrite=True)


@pytest.mark.parametrize("name", ["blocks", "nndm", "time"])
def test_scores_join_folds_of_format_1(name):
    Path("f.gpkg").write_bytes((STORED / f"{name}.gpkg").read_bytes())
    folds = gs.read_folds("f.gpkg")
    data = pd.DataFrame(scattered(len(folds.labels()))[["u", "v"]])
    scores(data, folds).to_file("f.gpkg")
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)


def test_rings_are_stored_as_lines():
    rings = scattered(20, "polygon").exterior
    assert isinstance(rings[0], shapely.LinearRing)
    folds = gs.spatial_block_cv(rings, n_splits=2, buffer="1 km", random_state=0)
    folds.to_file("f.gpkg")
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)


def test_a_file_without_folds_and_a_crs_that_can_not_be_stored():
    scattered().to_file("f.gpkg")
    with pytest.raises(ValueError, match="contains no folds"):
        gs.read_folds("f.gpkg")
    with pytest.raises(gs.CRSError, match="can't be written"):
        gs.vfold_cv(scattered().to_crs("+proj=eqearth +lon_0=9")).to_file("f.gpkg")
