import shlex
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest

import geosample as gs
from geosample.cli import main
from tests.support import INPUTS, SCHEMES, scattered, splits, study_area


@pytest.fixture
def run(capsys):
    scattered().to_crs(4326).to_file("in.gpkg")
    study_area().to_file("area.geojson")

    def run(command, status=0):
        try:
            assert main(shlex.split(command)) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == bool(status)
        return err if status else out

    return run


@pytest.mark.parametrize(
    ("options", "scheme"),
    [
        ("--cellsize 25km --shape hexagon --n-splits 4", "hexagons"),
        ("--grid 3 3 --n-splits each", "each block"),
        ("--n-splits 4 --stratify KIND --n-repeats 2", "stratified repeats"),
        ("--scheme cluster --n-splits 4 --cluster-on u v", "feature clusters"),
        ("--scheme location --group group --time year", "time pairs"),
        ("--scheme holdout", "holdout"),
        ("--scheme random --n-splits 4", "random"),
        ("--scheme nndm --domain area.geojson --n-points 200", "nndm"),
        ("--scheme knndm --domain area.geojson --n-points 200 --n-splits 4", "knndm"),
    ],
)
def test_folds_equal_the_library(run, options, scheme):
    assert "to EPSG:32633" in run(f"folds in.gpkg {options} --seed 3 -o out.gpkg")
    data = gs.project(gpd.read_file("in.gpkg"))
    assert splits(gs.read_folds("out.gpkg")) == splits(SCHEMES[scheme](data, random_state=3))


@pytest.mark.parametrize("name", ["in.shp", "in.geojson", "in.parquet"])
def test_file_formats(run, name):
    data = scattered()
    data.to_parquet(name) if name.endswith("parquet") else data.to_file(name)
    run(f"folds {name} --scheme buffer --buffer 2km --seed 0 -o out.gpkg --map map.png")
    expected = gs.spatial_buffer_vfold_cv(data, buffer="2 km", random_state=0)
    assert splits(gs.read_folds("out.gpkg")) == splits(expected)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "target"),
    [("forest", "big"), ("linear", "big"), ("tree", "size"), ("boosting", "size")],
)
def test_evaluate_copes_with_text_gaps_and_identifiers(run, model, target):
    data = scattered().assign(plot_id=range(150), label=[f"p{n}" for n in range(150)], blank=np.nan)
    data[target] = (
        data["u"] + data["v"] / 9 if target == "size" else np.where(data["u"] > 0, "yes", "no")
    )
    data.loc[::9, ["kind", "v"]] = None
    data.to_file("messy.gpkg")
    out = run(
        f"evaluate messy.gpkg --target {target} --model {model} --n-splits 3 --seed 0 --out results"
    )
    assert "Features: kind, group, year, u, v\n" in out
    scores = gpd.read_file("results/results.gpkg", layer="scores")
    first = scores["r2" if target == "size" else "roc_auc"].mean()
    assert first > 0.8
    assert f"{first:.3f} +/-" in out
    assert sorted(path.name for path in Path("results").iterdir()) == [
        "folds.png",
        "results.gpkg",
        "scores.png",
    ]


def test_results_are_replaced_only_when_asked(run):
    command = "evaluate in.gpkg --target u --model linear --out results"
    run(command)
    assert "--overwrite" in run(command, 1)
    run(f"{command} --overwrite --scheme cluster")
    assert "Cluster folds" in repr(gs.read_folds("results/results.gpkg"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("folds nowhere.gpkg", "no file nowhere.gpkg"),
        ("folds in.gpkg --crs 5070", "says it is in EPSG:4326"),
        ("folds in.gpkg --layer roads", "has the layers 'in'"),
        ("folds in.gpkg --scheme cluster --cellsize 5km", "--cellsize can't apply"),
        ("folds in.gpkg --scheme location", "needs --group"),
        ("folds in.gpkg --grid 2 2", "Use --n-splits 4 or fewer"),
        ("folds in.gpkg --buffer 900km", "no training rows"),
        ("folds in.gpkg -o out.shp", "ending in .gpkg"),
        ("folds in.gpkg --map no/map.png", "folder no does not exist"),
        ("evaluate in.gpkg --target height", "no column 'height'"),
        ("evaluate in.gpkg --target kind --task regression", "should hold numbers"),
        ("evaluate in.gpkg --target u --features u v", "includes the target"),
    ],
)
def test_errors_are_one_line(run, command, message):
    assert message in run(command, 1)


def test_usage_errors_and_help(run):
    assert "--target" in run("evaluate in.gpkg", 2)
    assert "--cellsize DISTANCE" in run("folds --help")


def test_default_features_do_not_leak_and_the_positive_class_is_named(run):
    out = run(f"evaluate {INPUTS}/id_names.csv --crs 4326 --target present --model linear --seed 0")
    assert "Features: elev\n" in out
    assert "Positive class: 1\n" in out
    out = run("evaluate in.gpkg --target u --scheme location --group group --model linear")
    assert "Features: kind, year, v\n" in out
    out = run(f"evaluate {INPUTS}/two_folders.kml --target folder --model linear --use-location")
    assert not {"Name", "tessellate", "visibility"} & set(
        out.split("Features:")[1].replace(",", "").split()
    )


def test_one_class_and_a_row_at_zero_are_refused(run):
    assert "one class" in run(f"evaluate {INPUTS}/one_class.csv --crs 4326 --target present", 1)
    assert "0, 0" in run(f"folds {INPUTS}/zero_zero.csv --crs 4326", 1)
