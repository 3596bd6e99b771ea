"""How a command interprets a column: as numbers, classes, dates or missing values."""

import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import geosample as gs
from geosample.cli import conversion, main
from tests.support import INPUTS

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
    return float(re.search(r"^r2 +(\S+)", out, re.MULTILINE)[1])


def saved(table, name):
    if name.endswith("csv"):
        table.to_csv(name, index=False, quoting=csv.QUOTE_NONNUMERIC)
    else:
        gs.from_xy(table, crs=4326, keep=True).to_file(name)
    return Path(name)


def test_nodata_is_missing_and_reported(evaluate):
    out = evaluate(INPUTS / "nodata.csv")
    assert "Read -9999 in 'elev' as missing: 2 rows" in out
    assert r2(out) == r2(evaluate(pd.read_csv(INPUTS / "nodata.csv", na_values=[-9999]))) > 0.9
    assert r2(evaluate(INPUTS / "nodata.csv", "--target soc --missing")) < 0


@pytest.mark.parametrize("name", ["in.csv", "in.gpkg"])
def test_nodata_in_the_target_is_an_error_and_its_cause_is_printed(capsys, name):
    table = CLEAN.copy()
    table.loc[5, "soc"] = -999
    assert main(["evaluate", str(saved(table, name)), "--crs", "4326", "--target", "soc"]) == 1
    out, err = capsys.readouterr()
    assert "Read -999 in 'soc' as missing" in out
    assert "'soc' is missing or infinite in 1 row" in err


def test_quoted_codes_are_classes_unless_everything_is_quoted(evaluate):
    expected = r2(evaluate(INPUTS / "quoted_codes.csv"))
    assert expected > 0.98
    pd.read_csv(INPUTS / "quoted_codes.csv").to_csv("all.csv", index=False, quoting=csv.QUOTE_ALL)
    assert r2(evaluate("all.csv")) < 0.2
    assert r2(evaluate("all.csv", "--target soc --categorical Biome")) == expected


def test_a_stray_word_does_not_turn_numbers_into_classes():
    with pytest.raises(ValueError, match=r"'lead' should contain numbers, but has '<5' \(index 2"):
        conversion.as_feature(pd.Series(["1.5", "2.5", "<5", "7"], name="lead"))


def test_a_class_spelled_two_ways_is_refused(evaluate):
    table = CLEAN.assign(forest=["Yes", "No", "yes"] * 20)
    assert "'Yes', 'yes'" in evaluate(table, "--target Forest", 1)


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
    assert conversion.as_target(gs.read_points(path, crs=4326)["kind"], None).nunique() == 3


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


def test_a_row_with_an_invalid_location_is_dropped_and_counted(evaluate):
    table = CLEAN.copy()
    table.loc[7, ["lon", "lat"]] = 0
    evaluate(table, status=1)
    out = evaluate(table, "--target soc --drop-incomplete")
    assert "Dropped 1 incomplete row" in out
    assert "59 rows" in out
