"""What a column is taken for: numbers, classes, dates or gaps."""

import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import geosample as gs
from geosample.cli import main, models
from geosample.files.tables.inputs import read_input
from tests.support import real_data

INPUTS = Path(__file__).parents[1] / "inputs"
CLEAN = pd.read_csv(INPUTS / "clean.csv")


@pytest.fixture
def evaluate(capsys):
    def run(source, options="--target soc", status=0):
        if isinstance(source, pd.DataFrame):
            source = source.to_csv("in.csv", index=False) or "in.csv"
        common = "--crs 4326 --model linear --scheme random --n-splits 3 --seed 0"
        found = main(["evaluate", str(source), *shlex.split(f"{common} {options}")])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run


def r2(out):
    return float(re.search(r"^r2 .* (\S+)$", out, re.MULTILINE)[1])


def saved(table, name):
    if name.endswith("csv"):
        table.to_csv(name, index=False, quoting=csv.QUOTE_NONNUMERIC)
    else:
        gs.from_xy(table, crs=4326, keep=True).to_file(name)
    return Path(name)


def test_nodata_is_missing_and_said(evaluate):
    out = evaluate(INPUTS / "nodata.csv")
    assert "Read -9999 in 'elev' as missing: 2 rows" in out
    assert r2(out) == r2(evaluate(pd.read_csv(INPUTS / "nodata.csv", na_values=[-9999]))) > 0.9
    assert r2(evaluate(INPUTS / "nodata.csv", "--target soc --missing")) < 0


@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
@pytest.mark.parametrize("code", [-999, -32768, 9999, 65535, -3.4e38, 9.96921e36, -999.9])
def test_other_codes_in_a_feature_and_the_target(evaluate, name, code):
    table = CLEAN.astype({"elev": "float32"})
    table.loc[3, "elev"] = table.loc[5, "soc"] = code
    data = read_input(saved(table, name), crs="4326")
    assert np.argwhere(data.isna()).tolist() == [[3, 2], [5, 3]]
    assert "'soc' is missing or infinite in 1 row" in evaluate(name, status=1)


@pytest.mark.parametrize(
    "values",
    [[12, 640, 999], [900, 910, 999], [-99, -80, 100], [-9999, -7000, -20], [0, 40000, 65535]],
)
def test_real_values_that_look_like_codes_stay(values):
    path = saved(CLEAN.head(3).assign(a=values), "in.csv")
    assert read_input(path, crs="4326")["a"].tolist() == values


def test_quoted_codes_are_classes_unless_everything_is_quoted(evaluate):
    expected = r2(evaluate(INPUTS / "quoted_codes.csv"))
    assert expected > 0.98
    pd.read_csv(INPUTS / "quoted_codes.csv").to_csv("all.csv", index=False, quoting=csv.QUOTE_ALL)
    assert r2(evaluate("all.csv")) < 0.2
    assert r2(evaluate("all.csv", "--target soc --categorical Biome")) == expected


def test_meuse_has_three_factors():
    data = read_input(real_data("meuse.csv"), crs="28992")
    assert list(data.select_dtypes("category")) == ["ffreq", "soil", "lime"]
    assert models.as_feature(data["landuse"]).nunique() == 16


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y"])
def test_dates_are_as_from_a_geopackage(evaluate, form):
    table = CLEAN[["lon", "lat", "soc"]].assign(day=pd.to_datetime(CLEAN["elev"] // 1, unit="D"))
    expected = r2(evaluate(saved(table, "in.gpkg")))
    assert r2(evaluate(table.assign(day=table["day"].dt.strftime(form)))) == expected > 0.9


def test_ambiguous_dates_are_not_guessed(evaluate):
    table = CLEAN.assign(day=["01/02/2024", "03/02/2024"] * 30)
    assert "'01/02/2024' (line 2)" in evaluate(table, status=1)


@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
def test_text_classes_that_look_like_decimals(evaluate, name):
    path = saved(CLEAN.assign(kind=["1.1", "1.10", "2.1"] * 20), name)
    assert "Classification of kind" in evaluate(path, "--target kind")
    assert models.as_target(read_input(path, crs="4326")["kind"], None).nunique() == 3


@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
def test_the_positive_class_in_any_spelling(evaluate, name):
    path = saved(CLEAN.assign(high=(CLEAN["soc"] > 4) * 1.0), name)
    one, point, zero = (
        evaluate(path, f"--target high --metrics precision --pos-label {label}").split("precision")
        for label in ("1", "1.0", "0")
    )
    assert one[1] == point[1] != zero[1]


def test_incomplete_rows_are_named_and_can_be_dropped(evaluate):
    book, words = INPUTS / "no_coordinates.xlsx", INPUTS / "missing_word.csv"
    assert re.search(r"sheet row 6\b.*--drop-incomplete", evaluate(book, status=1))
    assert "(sheet row 6" in evaluate(book, "--target soc --drop-incomplete")
    assert re.search(r"'NM'.*line 4.*--missing", evaluate(words, status=1))
    assert "--drop-incomplete" in evaluate(words, "--target soc --missing NM", 1)
    out = evaluate(words, "--target soc --missing NM -3.4e38 --drop-incomplete")
    assert "Dropped 5 incomplete rows (line 4, 10, 22, 32, 42)" in out
    assert r2(out) == r2(evaluate(CLEAN.drop([2, 8, 20, 30, 40])))


def test_a_feature_spelled_two_ways_is_refused(evaluate):
    assert "'King', 'KING'" in evaluate(CLEAN.assign(county=["King", "KING"] * 30), status=1)


def test_names_are_shown_as_typed(evaluate):
    for name in ("max_distance.csv", "n_splits/my  test_size"):
        assert f"no file {Path(name)}." in evaluate(name, status=1)
    assert "no column 'n_points'" in evaluate(CLEAN, "--target n_points", 1)


def test_a_closed_pipe_is_quiet_and_the_file_is_written():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-um", "geosample", "folds", INPUTS / "clean.csv", "--crs", "4326"]
    done = subprocess.run([*command, "-o", "out.gpkg"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert len(gs.read_folds("out.gpkg")) == 10


@pytest.mark.parametrize("place", [(47.4, -122.3), (0, 0), (500_000, 5_200_000)])
@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
def test_a_row_that_is_out_of_place_is_dropped_and_counted(evaluate, name, place):
    table = CLEAN.assign(lon=CLEAN["lon"] - 132)
    table.loc[7, ["lon", "lat"]] = place
    table.to_csv("in.csv", index=False)
    gs.from_xy(CLEAN, crs=4326).set_geometry(
        gpd.points_from_xy(table["lon"], table["lat"], crs=4326)
    ).to_file("in.gpkg")
    evaluate(name, status=1)
    out = evaluate(name, "--target soc --drop-incomplete")
    assert "Dropped 1 incomplete row" in out
    assert "59 rows" in out
