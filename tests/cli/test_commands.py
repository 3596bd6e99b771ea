from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosample as gs
from tests.support import INPUTS, SCHEMES, scattered, splits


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
    run(f"folds {name} --scheme buffer --buffer 2km --seed 0 -o out.gpkg")
    expected = gs.spatial_buffer_vfold_cv(data, buffer="2 km", random_state=0)
    assert splits(gs.read_folds("out.gpkg")) == splits(expected)


@pytest.mark.usefixtures("pictures")
def test_pictures_and_reports_are_written(run):
    run("folds in.gpkg --map map.png")
    run("evaluate in.gpkg --target u --model linear --n-splits 3 --out results")
    written = sorted(path.name for path in Path("results").iterdir())
    assert written == ["folds.png", "report.html", "results.gpkg", "scores.png"]
    for path in ("map.png", "results/folds.png", "results/scores.png"):
        assert Path(path).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "target"),
    [("forest", "big"), ("linear", "big"), ("tree", "size"), ("boosting", "size")],
)
def test_evaluate_accepts_text_missing_values_and_identifiers(run, model, target):
    data = scattered().assign(plot_id=range(150), label=[f"p{n}" for n in range(150)], blank=np.nan)
    data[target] = (
        data["u"] + data["v"] / 9 if target == "size" else np.where(data["u"] > 0, "yes", "no")
    )
    data.loc[::9, ["kind", "v"]] = None
    data.to_file("messy.gpkg")
    out = run(
        f"evaluate messy.gpkg --target {target} --model {model} --n-splits 2 --seed 0 --out results"
    )
    assert "Features: kind, group, year, u, v\n" in out
    scores = gpd.read_file("results/results.gpkg", layer="scores")
    first = scores["r2" if target == "size" else "roc_auc"].mean()
    assert first > 0.8
    assert f"{first:.3f} +/-" in out


def test_results_are_replaced_only_when_asked(run):
    command = "evaluate in.gpkg --target u --model linear --n-splits 3 --out results"
    run(command)
    assert "--overwrite" in run(command, 1)
    run(f"{command} --overwrite --scheme cluster")
    assert "Cluster folds" in repr(gs.read_folds("results/results.gpkg"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("folds nowhere.gpkg", "no file nowhere.gpkg"),
        ("folds in.gpkg --crs 5070", "is EPSG:4326 (WGS 84), not EPSG:5070"),
        ("folds in.gpkg --layer roads", "has the layers 'in'"),
        ("folds in.gpkg --scheme cluster --cellsize 5km", "cluster, only to block, holdout"),
        ("folds in.gpkg --scheme location", "needs --group"),
        ("folds in.gpkg --scheme forecast", "needs --time"),
        ("folds in.gpkg --time-buffer 2", "--time-buffer does not apply"),
        ("folds in.gpkg --scheme knndm --domain area.geojson --cluster-on u", "does not apply"),
        ("folds in.gpkg --presence u", "1/0"),
        ("folds in.gpkg --thin cell", "Give a distance"),
        ("folds in.gpkg --grid 2 2", "Use --n-splits 4 or fewer"),
        ("folds in.gpkg --buffer 900km", "no training rows"),
        ("folds in.gpkg -o out.shp", "ending in .gpkg"),
        ("folds in.gpkg --map no/map.png", "folder no does not exist"),
        ("evaluate in.gpkg --target height", "no column 'height'"),
        ("evaluate in.gpkg --target kind --task regression", "should contain numbers"),
        ("evaluate in.gpkg --target u --features u v", "includes the target"),
    ],
)
def test_errors_are_one_line(run, command, message):
    assert message in run(command, 1)


def test_usage_errors_and_help(run):
    assert "--target" in run("evaluate in.gpkg", 2)
    assert "mean --buffer?). See 'geosample folds --help'" in run("folds in.gpkg --bufer 1", 2)
    assert "--cellsize DISTANCE" in run("folds --help")


def test_default_features_do_not_leak_and_the_positive_class_is_named(run):
    quick = "--model linear --n-splits 3 --seed 0"
    out = run(f"evaluate {INPUTS}/id_names.csv --crs 4326 --target present {quick}")
    assert "Features: elev\n" in out
    assert "Positive class: 1\n" in out
    out = run(f"evaluate in.gpkg --target u --scheme location --group group {quick}")
    assert "Features: kind, year, v\n" in out
    out = run(f"evaluate {INPUTS}/two_folders.kml --target folder --use-location {quick}")
    assert not {"Name", "tessellate", "visibility"} & set(
        out.split("Features:")[1].replace(",", "").split()
    )


def test_one_class_and_a_row_at_zero_are_refused(run):
    assert "one class" in run(f"evaluate {INPUTS}/one_class.csv --crs 4326 --target present", 1)
    assert "0, 0" in run(f"folds {INPUTS}/zero_zero.csv --crs 4326", 1)


@pytest.mark.parametrize(
    ("options", "scheme", "keywords"),
    [
        ("--group group --n-splits 3", gs.spatial_block_cv, {"group": "group", "n_splits": 3}),
        (
            "--scheme cluster --cluster-on u --spatial-weight 0.5",
            gs.spatial_clustering_cv,
            {"features": ["u"], "spatial_weight": 0.5},
        ),
        (
            "--scheme location --time year --period 1 --time-buffer 0",
            gs.spatial_leave_location_out_cv,
            {"group": None, "time": "year", "period": 1, "time_buffer": 0},
        ),
    ],
)
def test_groups_and_periods_equal_the_library(run, options, scheme, keywords):
    run(f"folds in.gpkg {options} --seed 3 -o out.gpkg")
    expected = scheme(gs.project(gpd.read_file("in.gpkg")), random_state=3, **keywords)
    assert splits(gs.read_folds("out.gpkg")) == splits(expected)


def test_a_forecast_trains_on_the_past_of_other_places(run):
    data = scattered().assign(day=pd.date_range("2020-01-01", periods=150).strftime("%Y-%m-%d"))
    data.to_file("days.gpkg")
    options = "--time day --horizon 20days --gap 5days --window 2months --n-splits 2 --group group"
    options += " --seed 0"
    run(f"evaluate days.gpkg --target u --model linear --scheme forecast {options} -o out")
    for train, test in gs.read_folds("out/results.gpkg").split():
        assert train.max() < test.min() - 5
        assert 45 < np.ptp(train) < 62
        assert np.ptp(test) < 20
        assert not set(data["group"].iloc[train]) & set(data["group"].iloc[test])


def test_presences_are_thinned_matched_and_thresholded(run):
    data = scattered().assign(seen=lambda rows: (rows["u"] > 0.3).astype(int))
    data.to_file("seen.gpkg")
    scheme = "--scheme knndm --domain area.geojson --n-splits 3 --presence --thin 8km"
    out = run(f"evaluate seen.gpkg --target seen --model linear {scheme} --threshold 0.25 -o out")
    rows = gpd.read_file("out/results.gpkg", layer="rows")
    assert (rows["seen"] == 0).sum() == (data["seen"] == 0).sum()
    assert pdist(rows[rows["seen"] == 1].get_coordinates()).min() > 8000
    assert gs.read_folds("out/results.gpkg").settings["presence"] == "seen"
    assert "Threshold for 'tss': 0.25" in out
    assert "Distance alone" in out


@pytest.mark.slow
def test_selection_is_nested(run):
    rng = np.random.default_rng(0)
    data = scattered()[["geometry"]].assign(**{name: rng.normal(size=150) for name in "abd"})
    data["y"] = data["a"] - data["d"] + rng.normal(size=150)
    data.to_file("three.gpkg")
    out = run("evaluate three.gpkg --target y --model linear --n-splits 2 --select --seed 0 -o out")
    assert "chose a and d" in out.replace(",", " and")

    def selected(train):
        inner = gs.spatial_block_cv(train, n_splits=5, random_state=0)
        return gs.select_features(ridge, train, inner, metric="rmse", **study).model

    ridge, study = make_pipeline(StandardScaler(), Ridge()), {"target": "y", "features": [*"abd"]}
    expected = gs.evaluate(selected, data, gs.read_folds("out/results.gpkg"), **study)
    found = gpd.read_file("out/results.gpkg", layer="predictions")
    assert np.allclose(found["predicted"], expected.predictions["predicted"])
