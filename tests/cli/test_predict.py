import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import geosample as gs
from geosample.cli.models import MODELS, make_model
from tests.cli.landscape import files, read_map, write_landscape, write_raster

pytest.importorskip("skops")

MAP = "map plots.gpkg --rasters stack.tif --seed 0 --n-splits 2 --scheme random --out out"
QUICK = f"{MAP} --model linear --layers prediction"
PREDICT = "predict out/model.gsmodel --rasters wetter.tif --out new"


class Flat(DummyRegressor):
    """A type that is not trusted by default."""


@pytest.fixture(autouse=True)
def plots():
    plots = write_landscape()[0].query("row >= 4")
    plots = plots.assign(newt=(plots["wet"] > 0.3).astype(int), year=2000 + plots["row"] % 5)
    plots.assign(kind=np.where(plots["newt"], "bog", "heath")).to_file("plots.gpkg")
    bands = read_map("stack.tif")
    write_raster("wetter.tif", bands | {"rain": bands["rain"] + np.linspace(-1, 2, 40)})
    return gs.extract(plots, "stack.tif")


def save(model, plots, target="y", **options):
    Path("out").mkdir()
    fitted = gs.fit_map(model, plots, "stack.tif", target=target, layers="prediction", **options)
    fitted.to_file("out/model.gsmodel")
    return fitted


@pytest.mark.parametrize(
    "options",
    [
        "--model linear --target y --use-location",
        "--model tree --target kind",
        *(
            pytest.param(options, marks=pytest.mark.slow)
            for options in [
                "--model forest --target y --layers prediction",
                "--model forest --target kind --layers prediction prob_bog",
                "--model boosting --target y --layers prediction",
                "--model boosting --target kind --layers prediction prob_bog",
                "--model maxent --target kind --select --layers prediction prob_bog",
                "--model linear --target y --select backward --layers prediction mess",
            ]
        ),
        "--model maxent --target newt --presence --threshold 0.5",
    ],
)
@pytest.mark.usefixtures("small_forest")
def test_a_saved_model_gives_the_same_layers(run, options):
    run(f"{MAP} --categorical soil {options}")
    write_raster("reordered.tif", dict(reversed(read_map("stack.tif").items())))
    run("predict out --rasters reordered.tif --out new")
    np.testing.assert_equal(read_map("new/map.tif"), read_map())
    with zipfile.ZipFile("out/model.gsmodel") as archive:
        schema = zipfile.ZipFile(archive.open("estimator.skops")).read("schema.json")
    assert b"geosample" not in schema


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_a_class_that_it_has_not_seen(plots, name):
    table = plots[["rain", "soil"]].astype({"soil": "category"})
    is_known = table["soil"] != 3
    model = make_model(name, classify=True, seed=0, table=table)
    model.fit(table[is_known], plots["newt"][is_known])
    scores = pd.Series(model.predict_proba(table)[:, 1], table.index)[~is_known]
    assert scores[plots["newt"] == 1].mean() > scores[plots["newt"] == 0].mean()


def test_maxent_is_that_of_elapid_with_classes_as_categories(plots):
    elapid = pytest.importorskip("elapid", minversion="1.0.4")  # Its encoder fails before that.
    table = plots[["rain", "heat", "soil"]].astype({"soil": "category"})
    occurs = ((plots["soil"] == 2) & (plots["rain"] > -0.5)) ^ (plots["row"] % 9 == 0)
    ours = make_model("maxent", classify=True, seed=0, table=table).fit(table, occurs.astype(int))
    theirs = elapid.MaxentModel(use_sklearn=True).fit(table, occurs.astype(int))
    np.testing.assert_allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=0.01)


def test_a_saved_maxent_can_be_fitted_again(run):
    run(f"{QUICK} --target newt --presence --threshold 0.5 --model maxent")
    saved = gs.read_map_model("out/model.gsmodel")
    X, y = saved.data[saved.features], saved.data[saved.target]
    again = clone(saved.model).fit(X, y)
    np.testing.assert_allclose(again.predict_proba(X), saved.model.predict_proba(X), atol=0.01)


def test_a_categorical_band_is_not_interpolated(run):
    run(f"{QUICK} --target y --categorical soil --exclude heat")
    soil = np.random.default_rng(0).integers(1, 4, (20, 20))
    write_raster("rain.tif", {"rain": np.zeros((40, 40))})
    write_raster("soil.tif", {"soil": soil}, cell=2000)
    run("predict out --rasters rain.tif soil.tif --resample --out new")
    expected = 5 * (soil == 2).repeat(2, axis=0).repeat(2, axis=1)
    np.testing.assert_allclose(read_map("new/map.tif")["prediction"], expected, atol=0.3)


@pytest.mark.parametrize("baseline", ["out", "out/map.tif", "other.tif"])
def test_range_kept_lost_and_gained(run, baseline):
    run(f"{QUICK} --target newt --presence --threshold 0.5")
    before = read_map()["prediction"].astype(float)
    before[:4] = np.nan
    write_raster("other.tif", {"range": before})
    out = run(f"{PREDICT} --baseline {baseline}")
    change = 2 * before + read_map("new/map.tif")["prediction"]
    line = re.search(r"(\S+) km² kept, (\S+) km² lost, (\S+) km² gained", out)
    expected = [(change == code).sum() for code in (3, 2, 1)]
    assert [float(area) for area in line.groups()] == pytest.approx(expected, abs=1)
    assert min(expected) > 10
    assert line.group() in Path("new/report.html").read_text(encoding="utf-8")
    assert "another model" not in out
    stored = read_map("new/change.tif")["change"]
    np.testing.assert_array_equal(stored[4:], change[4:])


def test_the_change_of_a_number_and_a_baseline_from_another_model(run):
    run(f"{QUICK} --target y")
    run(f"{QUICK} --target y --features rain --out simple")
    assert "another model" in run(f"{PREDICT} --baseline simple")
    assert "another model" in Path("new/report.html").read_text(encoding="utf-8")
    difference = read_map("new/map.tif")["prediction"] - read_map("simple/map.tif")["prediction"]
    np.testing.assert_allclose(read_map("new/change.tif")["change"], difference, atol=1e-5)
    assert "not updated" in run(f"{PREDICT} --overwrite")


def test_constants(run, plots):
    save(LinearRegression(), plots.assign(y=plots["year"] * 2.0), constants={"year": 2003})
    run(PREDICT)
    np.testing.assert_allclose(read_map("new/map.tif")["prediction"][4:], 4006)
    run(f"{PREDICT} --constants YEAR=2070 --overwrite")
    np.testing.assert_allclose(read_map("new/map.tif")["prediction"][4:], 4140)


def test_an_unknown_type_loads_once_it_is_trusted(run, plots):
    save(Flat(), plots)
    name = re.search(r"use --trust (\S+Flat)", run(PREDICT, 1)).group(1)
    run(f"{PREDICT} --trust {name}")
    np.testing.assert_allclose(read_map("new/map.tif")["prediction"][4:], plots["y"].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rasters rain.tif", "--rasters: the rasters have no band 'heat', 'soil'"),
        ("--layers colour", "'colour'"),
        ("--layers applicable", "were not prepared"),
        ("--baseline coarse.tif", "Make both maps on one grid"),
        ("--baseline rain.tif", "the model has classes, but --baseline has numbers"),
        ("--baseline stack.tif", "no band 'prediction'"),
        ("--baseline probability.tif", "no band 'prediction'"),
        ("--baseline out", "There is no file"),
        ("--baseline rain.tif --layers prob_1", "needs the layer 'prediction'"),
        ("--constants rain", "NAME=VALUE"),
        ("--constants snow=1", "'snow'"),
        ("--constants rain=wet", "must be a number"),
    ],
)
def test_bad_options_are_refused_before_the_map_is_made(run, plots, monkeypatch, options, message):
    fitted = save(make_model("linear", classify=True, seed=0, table=plots[["rain"]]), plots, "newt")
    fitted.predict("stack.tif", layers="prob_1", out="probability.tif")
    write_raster("rain.tif", {"rain": read_map("stack.tif")["rain"]})
    write_raster("coarse.tif", {"range": np.eye(20)}, cell=2000)
    monkeypatch.delattr(gs.MapModel, "predict")
    before = files()
    assert message in run(f"{PREDICT} {options}", 1)
    assert files() == before


def test_inputs_are_never_replaced_and_a_late_failure_writes_nothing(run, monkeypatch):
    run(f"{QUICK} --target y")
    shutil.copy("out/model.gsmodel", "out/report.html")
    before = files()
    assert "being read" in run(f"{PREDICT} --baseline out --out out --overwrite", 1)
    assert "being read" in run("predict out/report.html --rasters wetter.tif -o out --overwrite", 1)
    assert "not a map model" in run("predict stack.tif --rasters wetter.tif --out new", 1)
    monkeypatch.delattr(gs, "report")
    assert "report" in run(f"{PREDICT} --baseline out", 1)
    assert files() == before


def test_missing_extras(run, monkeypatch):
    for module in ("geosample.models.persistence", "geosample.cli.maxent"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    for package in ("skops.io", "elapid"):
        monkeypatch.setitem(sys.modules, package, None)
    assert re.search(r'The model was not saved.*".\[models\]"', run(f"{QUICK} --target y"))
    assert not Path("out/model.gsmodel").exists()
    assert '".[maxent]"' in run(f"{MAP} --target newt --model maxent --overwrite", 1)
