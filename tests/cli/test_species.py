"""Occurrence tables as GBIF gives them, overlapping polygons, and what a command prints first."""

import re
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from geosample.cli import species
from tests.cli.test_map import read_rows, write_raster
from tests.reporting.pages import first_screen, text_of

MAP = "--rasters stack.tif --model linear --seed 0 --layers prediction --out out --overwrite"
RECORDS = f"map gbif.csv --crs 4326 --background 200 --scheme random --n-splits 2 {MAP}"


@pytest.fixture(autouse=True)
def records():
    rng = np.random.default_rng(0)
    write_raster("stack.tif", {"rain": rng.normal(size=(40, 40))})
    x, y = rng.uniform(1_000, 39_000, (2, 80)) + np.array([[500_000], [5_000_000]])
    places = gpd.GeoSeries.from_xy(x, y, crs=32633).to_crs(4326)
    table = pd.DataFrame({"decimalLongitude": places.x, "decimalLatitude": places.y})
    table["species"] = ["Lynx lynx"] * 50 + ["Canis lupus"] * 30
    table["scientificName"] = table["species"] + np.tile([" (L., 1758)", " minor"], 40)
    table["occurrenceStatus"] = ["ABSENT"] * 15 + ["PRESENT"] * 65
    table.to_csv("gbif.csv", index=False)
    return table


@pytest.mark.parametrize("dropped", [[], ["species"]])
def test_several_species_need_a_choice_and_absences_are_no_presences(run, records, dropped):
    records.drop(columns=dropped).to_csv("gbif.csv", index=False)
    assert "'Lynx lynx' (50), 'Canis lupus' (30). Choose one with --species" in run(RECORDS, 1)
    assert "no record matches 'Lynx'" in run(f"{RECORDS} --species Lynx", 1)
    assert "Dropped 15 absence records" in run(f"{RECORDS} --species 'lynx lynx'")
    assert read_rows()["presence"].sum() == 35


def test_absences_can_be_the_other_class(run):
    command = f"map gbif.csv --crs 4326 {MAP} --target occurrenceStatus"
    assert "--species" in run(command, 1)
    assert "Positive class: PRESENT" in run(f"{command} --species 'Lynx lynx'")
    assert len(read_rows()) == 50


@pytest.mark.parametrize("latitude", [None, 400, "unknown"])
def test_invalid_coordinates_matter_only_for_the_chosen_species(run, records, latitude):
    records = records.astype(object)
    records.loc[70, "decimalLatitude"] = latitude
    records.to_csv("gbif.csv", index=False)
    command = "folds gbif.csv --crs 4326 --scheme random --species"
    assert "50 rows in" in run(f"{command} 'Lynx lynx'")
    assert "line 72" in run(f"{command} 'Canis lupus'", 1)


def test_presences_get_the_max_tss_threshold(run, records):
    records.assign(occ=records.index % 2, u=records.index)[:50].to_csv("gbif.csv", index=False)
    options = "--target occ --presence --features u --model linear --scheme random --n-splits 2"
    assert "max_tss" in run(f"evaluate gbif.csv --crs 4326 {options} --seed 0")


def test_absences_alone_are_refused(run, records):
    records[:15].to_csv("gbif.csv", index=False)
    assert "no presences" in run(RECORDS, 1)


def test_a_species_keeps_the_background_that_all_share(run, records):
    records["occ"] = (records.index >= 15) * 1
    records.loc[:14, ["species", "scientificName"]] = None
    records.to_csv("gbif.csv", index=False)
    command = "folds gbif.csv --crs 4326 --scheme random --presence occ --species 'Canis lupus'"
    assert "45 rows in" in run(command)


@pytest.mark.parametrize("columns", [{}, {"source": "survey"}])
def test_cells_that_polygons_share_are_in_one_fold(run, columns):
    x, y = (np.mgrid[0:4, 0:3].reshape(2, -1).T * 9000 + [501_000, 5_001_000]).T
    x, y = np.append(x, x + 2000), np.append(y, y + 2000)
    shapes = shapely.box(x, y, x + 3000, y + 3000)
    table = {"y": ["crop", "wood"] * 12, **columns}
    gpd.GeoDataFrame(table, geometry=shapes, crs=32633).to_file("shapes.gpkg")
    run(f"map shapes.gpkg --target y --scheme random --n-splits 4 {MAP}")
    by_cell = read_rows().groupby(read_rows().to_wkb()["geometry"])["fold"]
    assert by_cell.size().max() == 2
    assert by_cell.nunique().max() == 1


def test_the_command_and_its_report_lead_with_the_schemes_pooled_score(run):
    out = run("evaluate in.gpkg --target u --features v --model linear --seed 0 --out out")
    first, *others = filter(None, out.splitlines())
    assert len(set(others)) == len(others)
    assert re.search("block pooled +random pooled +block mean +random mean", out)
    assert first.startswith("R²")
    assert first.endswith("pooled over 10 block folds")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(part in text_of(first_screen(page)) for part in first.split(", "))


def test_selection_shows_progress_in_a_terminal(run, capsys, monkeypatch):
    shown = []
    monkeypatch.setattr("geosample.core.parallel._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "write", shown.append)
    run("evaluate in.gpkg --target u --features v year --model linear --n-splits 2 --select")
    assert "set/s" in "".join(shown)


def test_other_words_for_absence_and_records_without_a_species():
    statuses = ["detected", "notDetected", "not detected", "PRESENT"]
    found = species.absences(pd.DataFrame({"occurrenceStatus": statuses}))
    assert found.tolist() == [False, True, True, False]
    names = {"species": ["Lynx lynx", None], "scientificName": ["Lynx lynx (L.)", "Felidae"]}
    with pytest.raises(ValueError, match="'Felidae'"):
        species.check_single_species(pd.DataFrame(names))
