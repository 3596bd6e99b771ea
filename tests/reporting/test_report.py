import base64
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import geosample as gs
from tests.support import FEATURES, landscape
from tests.test_results import HOSTILE, MAKERS


@pytest.fixture(scope="module")
def every_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    gs.report([make() for make in MAKERS.values()], path, title=f"{HOSTILE}</title>{{{{7*7}}}}")
    return path


def test_a_page_of_every_result_is_self_contained_and_keeps_text_as_text(every_result):
    page = every_result.read_text(encoding="utf-8")
    assert page.count("<section>") == len(MAKERS)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == page.count("<img") >= len(MAKERS)
    assert all(base64.b64decode(source.split("base64,")[1])[1:4] == b"PNG" for source in sources)
    assert "{{7*7}}" in page
    assert not plt.get_fignums()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_browser_it_fits_a_phone_and_shows_markup_as_text(every_result):
    probe = """<iframe src="report.html" width="360" onload="const d = this.contentDocument;
      document.body.textContent = JSON.stringify([d.querySelector('h1').textContent,
        d.documentElement.scrollWidth <= 360, [...d.images].every(i => i.naturalWidth > 0)])">"""
    frame = every_result.with_name("frame.html")
    frame.write_text(probe)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), "--user-data-dir=profile"]
    dom = subprocess.run([*command, frame.as_uri()], capture_output=True, text=True, timeout=120)
    found = json.loads(unescape(re.search("<body>(.*)</body>", dom.stdout)[1]))
    assert found == [f"{HOSTILE}</title>{{{{7*7}}}}", True, True]


def test_it_leads_with_the_maps_own_figures():
    land = landscape()
    plots, study = (
        land.sample(100, design="preferential"),
        {"target": "biomass", "features": FEATURES},
    )
    mapped = gs.predict_map(Ridge(), plots, land.rasters, random_state=0, **study)
    result = gs.evaluate(Ridge(), plots, mapped.folds, **study)
    gs.report([result, mapped], "report.html")
    lead = Path("report.html").read_text(encoding="utf-8").split("<section>")[0]
    assert f"estimated at {mapped.error.estimate:.2f}" in lead
    assert f"RMSE {result.summary().loc['rmse', 'pooled']:.2f}" in lead
    assert lead.index("estimated at") < lead.index("pooled over")
    assert f"Of the map, {1 - mapped.summary()['mean']['applicable']:.0%} lies outside" in lead


def test_methods_are_read_from_the_results_and_said_once():
    import xgboost

    plots = landscape().sample(120)
    folds = gs.spatial_knndm_cv(plots, landscape().area, n_splits=3, random_state=7)
    model = XGBClassifier(n_estimators=2, n_jobs=1)
    result = gs.evaluate(
        model, plots, folds, target="forest", features=["slope", "noise"], metrics="kappa"
    )
    text = gs.methods([folds, result])
    for fact in (
        "120 rows", "EPSG:32633", "3 kNNDM folds", "seed 7", "gmd-17-5897-2024", "slope and noise",
        f"xgboost {xgboost.__version__}", "Cohen's kappa", "yes as the positive class",
        f"geosample {gs.__version__}",
    ):  # fmt: skip
        assert text.count(fact) == 1, fact


def test_each_sentence_names_its_own_model_and_folds():
    plots, study = landscape().sample(120), {"target": "biomass", "features": FEATURES}
    blocks, random = gs.spatial_block_cv(plots, n_splits=4), gs.vfold_cv(plots)
    results = [
        gs.compare({"a": Ridge(), "b": Ridge(alpha=9)}, plots, {"blocks": blocks}, **study),
        random,
        gs.select_features(Ridge(), plots, blocks, **study),
        gs.predict_map(Ridge(), plots, plots, layers="prediction", **study),
    ]
    text = gs.methods(results)
    assert "on 4 block folds and kept" in text
    assert text.count("Ridge() predicted") == 1
    assert "For the map of biomass, Ridge() was given" in text


def test_a_model_that_is_scored_and_mapped_is_described_once():
    plots, features = landscape().sample(60), ["slope", "soil"]
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"])), Ridge())
    result = gs.evaluate(model, plots, gs.vfold_cv(plots), target="biomass", features=features)
    mapped = gs.predict_map(
        model, plots, plots, target="biomass", features=features[::-1], layers="prediction"
    )
    for text in (gs.methods([result, mapped]), gs.methods([mapped, result]), gs.methods(mapped)):
        assert text.count("Ridge") == text.count("; soil was categorical)") == 1
        assert "the model was given all 60 rows" in text


def test_a_categorical_band_that_the_data_holds_as_numbers_is_named():
    plots, study = landscape().sample(60), {"features": "elevation", "layers": "prediction"}
    is_high = (plots["elevation"] > plots["elevation"].median()).rename("high")
    gs.predict_map(GaussianNB(), plots, landscape().rasters, target=is_high, out="z.tif", **study)
    zones = gs.Rasters({"zone": "z.tif"}, categorical="zone")
    plots = gs.extract(plots, zones).astype({"zone": int})
    mapped = gs.predict_map(Ridge(), plots, zones, target="biomass", layers="prediction")
    assert "zone was categorical, but reached the model as numbers" in gs.methods(mapped)


@pytest.mark.parametrize(
    ("results", "path", "message"),
    [
        ([], "r.html", "empty"),
        ([1], "r.html", "got 'int'"),
        (None, "r.pdf", "html"),
        (None, "old.html", "exists"),
    ],
)
def test_refusals(results, path, message):
    Path("old.html").write_text("mine")
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        gs.report(MAKERS["Folds"]() if results is None else results, path)
    assert [file.read_text() for file in Path().iterdir()] == ["mine"]
