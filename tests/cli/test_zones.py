import re
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geosample as gs
from tests.cli.landscape import files, read_map, write_landscape
from tests.reporting.pages import first_screen, text_of

MAP = "map plots.gpkg --rasters stack.tif --target y --model linear --seed 0 --n-splits 2 --out out"
QUICK = f"{MAP} --layers prediction --zones zones.gpkg"


@pytest.fixture(autouse=True)
def zones():
    """Four strips of ten columns each."""
    write_landscape()
    west = 500_000 + 10_000 * np.arange(4)
    table = {"side": ["west", "west", "east", "east"], "name": ["=A1", "<b>Ås", "C", "D"]}
    shapes = shapely.box(west, 5_000_000, west + 10_000, 5_040_000)
    zones = gpd.GeoDataFrame(table, geometry=shapes, crs=32633)
    zones.to_file("zones.gpkg", layer="strips")
    return zones


def test_totals_are_printed_saved_and_reported(run):
    out = run(f"{MAP} --zones zones.gpkg --per ha --level 0.8")
    assert "Total y in 4 zones" in out
    assert "80% intervals" in out
    headline = re.match(r"Map of y\nMap error: (.*), a model-based", out)[1]
    assert headline in text_of(first_screen(Path("out/report.html").read_text(encoding="utf-8")))
    lines = [line for line in out.splitlines() if line]
    assert len(lines) == len(set(lines))
    table, layer = pd.read_csv("out/zones.csv"), gpd.read_file("out/results.gpkg", layer="zones")
    assert table["zone"].tolist() == ["'=A1", "<b>Ås", "C", "D"]
    assert layer["zone"].tolist() == ["=A1", "<b>Ås", "C", "D"]
    assert set(table["unit"]) == {"unit of y \u00d7 ha"}
    by_strip = np.nansum(read_map()["prediction"].reshape(40, 4, 10), axis=(0, 2))
    hectares = 100 / 0.9996**2  # On the central meridian of a UTM zone.
    np.testing.assert_allclose(table["mapped"], hectares * by_strip, rtol=1e-3)
    np.testing.assert_allclose(table[["estimate", "low"]], layer[["estimate", "low"]])
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Total y in 4 zones" in page
    assert "&lt;b&gt;Ås" in page

    run("predict out --rasters stack.tif --zones zones.gpkg --per ha --out again")
    pd.testing.assert_frame_equal(pd.read_csv("again/zones.csv"), table)


def test_polygons_with_one_name_form_one_zone(run, zones):
    zones.head(1).to_file("zones.gpkg", layer="other")
    assert "Choose one with --zones-layer" in run(QUICK, 1)
    run(f"{QUICK} --zones-layer strips --zone-names SIDE")
    table = pd.read_csv("out/zones.csv")
    assert table["zone"].tolist() == ["west", "east"]
    np.testing.assert_allclose(table["area_km2"], 20 * 36, rtol=1e-3)


def test_unnamed_zones_are_numbered_and_a_later_run_says_that_they_are_old(run, zones):
    zones[["side", "geometry"]].to_crs(4326).to_file("zones.gpkg", layer="strips")
    run(QUICK)
    assert pd.read_csv("out/zones.csv")["zone"].tolist() == [1, 2, 3, 4]
    assert "Left from an earlier run" in run(f"{MAP} --layers prediction --overwrite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--per ha", "--per can't apply without --zones"),
        ("--zones plots.gpkg", "not a polygon"),
        ("--zones far.gpkg", "do not overlap the rasters"),
        ("--zones absent.gpkg", "no file absent.gpkg"),
        ("--zones zones.gpkg --zone-names district", "'district'"),
        ("--zones zones.gpkg --layers applicable", "needs the layer 'prediction'"),
        ("--zones zones.gpkg --per ha --target row --task classification", "to classes"),
        ("--layers prediction colour", "'colour'"),
        ("--layers prob_1", "'prob_1'"),
        ("--level 90", "--level"),
        ("--level 0.8 --layers prediction --zones zones.gpkg", "--level"),
        ("--model maxent", "two classes"),
    ],
)
def test_bad_options_are_refused_before_any_fit(run, zones, monkeypatch, options, message):
    zones.translate(1e5).to_file("far.gpkg")
    monkeypatch.delattr(gs, "compare")
    before = files()
    assert message in run(f"{MAP} {options}", 1)
    assert files() == before


def test_the_zones_file_is_never_written_to(run):
    Path("out").mkdir()
    shutil.move("zones.gpkg", "out/results.gpkg")
    assert "being read" in run(f"{MAP} --zones out/results.gpkg --overwrite", 1)
