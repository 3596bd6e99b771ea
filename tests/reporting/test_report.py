import base64
import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, Ridge

import geosample as gs
from geosample.core.result import number
from geosample.reporting.items import as_items
from tests.reporting.pages import headings, text_of, written
from tests.support import FEATURES, landscape
from tests.test_results import HOSTILE, MAKERS, made


@pytest.fixture(scope="module")
def every_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    gs.report(
        [made(name) for name in ["Map", *sorted(set(MAKERS) - {"Map"})]],
        path,
        title=f"{HOSTILE}</title>{{{{7*7}}}}",
    )
    return path


def test_a_page_of_every_result_is_self_contained_and_keeps_text_as_text(every_result):
    page = every_result.read_text(encoding="utf-8")
    assert page.count("<section>") == len(MAKERS)
    sources = re.findall(r'(?:src|href)="([^"#][^"]*)"', page)
    assert len(sources) == page.count("<img") >= len(MAKERS)
    assert all(base64.b64decode(source.split("base64,")[1])[1:4] == b"PNG" for source in sources)
    assert "{{7*7}}" in page
    assert not plt.get_fignums()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_browser_it_fits_a_phone_and_shows_markup_as_text(every_result):
    probe = """<iframe src="report.html" width="360" height="740" onload="
      const d = this.contentDocument;
      document.body.textContent = JSON.stringify([d.querySelector('h1').textContent,
        d.documentElement.scrollWidth <= 360, [...d.images].every(i => i.naturalWidth > 0),
        [...d.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth),
        d.querySelector('#limits li').getBoundingClientRect().top < 740])">"""
    frame = every_result.with_name("frame.html")
    frame.write_text(probe)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), "--user-data-dir=profile"]
    dom = subprocess.run([*command, frame.as_uri()], capture_output=True, text=True, timeout=120)
    found = json.loads(unescape(re.search("<body>(.*)</body>", dom.stdout)[1]))
    assert found == [f"{HOSTILE}</title>{{{{7*7}}}}", True, True, True, True]


def test_tables_and_figures_are_shown_and_left_unchanged():
    result = made("Evaluation")
    table = pd.DataFrame({"year": [2024], "area_km2": [12345.6], HOSTILE: [None], "a": [HOSTILE]})
    figure, ax = plt.subplots()
    ax.set_title("My own plot")
    contents = {HOSTILE: table, "Series": table["year"], "Axes": ax, 7: figure, "Scores": result}
    page = written(contents)
    assert "year area (km²) a 2024 12,346 " + HOSTILE in text_of(page)
    assert "<img src=x" not in page
    assert page.count('alt="My own plot"') == 2
    assert headings(page) == list(map(str, contents))
    assert plt.get_fignums() == [figure.number]


def test_intervals_are_shown_with_their_level_and_units():
    plots = landscape().sample(100)
    result = gs.evaluate(Ridge(), plots, gs.vfold_cv(plots), target="biomass", features=FEATURES)
    table = result.intervals(0.8, cellsize="50 km", n_resamples=99)
    text = text_of(written(table))
    assert f"80% intervals in the table came from a bootstrap of {table.attrs['n_blocks']} " in text
    assert "blocks of 50 km" in text
    assert "RMSE (unit of the target) " + " ".join(number(v, 3) for v in table.loc["rmse"]) in text


def test_a_long_table_says_how_many_rows_are_left_out():
    page = written(pd.DataFrame({"a": range(250)}))
    assert "Rows not shown: 150." in page
    assert "How good" not in page


def test_results_with_one_title_are_named_by_what_differs():
    plots, study = landscape().sample(60), {"target": "biomass", "features": FEATURES}
    folds = gs.vfold_cv(plots, n_splits=2, random_state=0)
    results = [gs.evaluate(m, plots, folds, **study) for m in (Ridge(), Ridge(9), Lasso())]
    names = [item.name for item in as_items([*results, results[-1], folds])]
    assert [name.removeprefix("Evaluation of biomass: ") for name in names] == [
        "Ridge, 2 random folds, Ridge()",
        "Ridge, 2 random folds, Ridge(alpha=9)",
        "Lasso, 2 random folds (1)",
        "Lasso, 2 random folds (2)",
        folds.title,
    ]


@pytest.mark.parametrize(
    ("results", "path", "message"),
    [
        ([], "r.html", "empty"),
        ({}, "r.html", "empty"),
        ({"a": "map.tif"}, "r.html", "got 'str'"),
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
