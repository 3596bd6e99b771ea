"""Every way to save the same 60 points gives the same table."""

import csv
import gzip
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geosample as gs
from tests.support import INPUTS

CLEAN = pd.read_csv(INPUTS / "clean.csv")
POINTS = shapely.points(CLEAN[["lon", "lat"]])


def read(name, **options):
    return gs.read_points(name, crs=4326, **options)


def assert_clean(data, columns=("elev", "soc")):
    np.testing.assert_allclose(data.get_coordinates(), CLEAN[["lon", "lat"]], rtol=1e-14)
    for name in columns:
        assert data[name].tolist() == CLEAN[name].tolist()


def zipped(name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member, source in members.items():
            archive.writestr(member, source.read_bytes() if isinstance(source, Path) else source)
    return name


def test_a_stray_quote_among_tabs_zipped_or_not():
    source = INPUTS / "stray_quote.csv"
    Path("in.csv.gz").write_bytes(gzip.compress(source.read_bytes()))
    gbif = {"meta.xml": "", "occurrence.txt": source, "verbatim.txt": source, "rights.txt": "CC0"}
    mac = {"a/in.csv": source, "__MACOSX/a/._in.csv": b"\xff", "README.txt": "Has lon lat"}
    plain = read(source)
    assert_clean(plain, [])
    assert plain["locality"][7] == '"Old Mill, north side'
    for name in ("in.csv.gz", zipped("gbif.zip", gbif)):
        pd.testing.assert_frame_equal(read(name), plain)
    with pytest.warns(UserWarning, match="Read a/in.csv in mac.zip"):
        pd.testing.assert_frame_equal(read(zipped("mac.zip", mac)), plain)


@pytest.mark.parametrize("rows", [(5,), (5, 6), (5, 40), (0, 59), (59,)])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_stray_quotes_never_swallow_rows(rows, place):
    table = CLEAN.copy()
    table.insert(place, "note", ['"' if row in rows else "a" for row in range(60)])
    lines = [table.columns, *table.astype(str).to_numpy()]
    Path("in.tsv").write_text("\n".join(map("\t".join, lines)))
    Path("in.csv").write_text("\n".join(map(",".join, lines)))
    assert_clean(read("in.tsv"))
    with pytest.raises(ValueError, match=f"Line {rows[0] + 2} of in.csv opens a quote"):
        read("in.csv")


@given(
    st.lists(st.text('ab ,;\t"\n', max_size=6).map("a{}b".format), min_size=3, max_size=3),
    st.sampled_from(",;\t| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_csv_module_writes_comes_back(notes, separator, quoting):
    table = CLEAN.head(3).assign(note=notes, n=[1, 1, 1])
    table.to_csv("in.csv", sep=separator, quoting=quoting, index=False)
    data = read("in.csv")
    assert data[list(table)].to_numpy().tolist() == table.to_numpy().tolist()
    assert data.index[-1] == 4 + "".join(notes[:2]).count("\n")


def test_what_r_writes():
    assert_clean(read(INPUTS / "write_table.txt"))
    for separator in " \t":
        text = '"site"|"lon"|"lat"\n"4"|"a \\"b\\" c"|1.5|2\n"9"|NA|3|4\n'.replace("|", separator)
        Path("in.txt").write_text(text)
        data = read("in.txt")
        assert data[["lon", "lat"]].to_numpy().tolist() == [[1.5, 2], [3, 4]]
        assert data["site"][2] == 'a "b" c'


def test_aligned_columns():
    Path("in.txt").write_text(CLEAN.to_string(index=False).replace("\n", "  \n"))
    assert_clean(read("in.txt"))


def test_a_very_long_cell():
    CLEAN.assign(outline=["x " * 100_000, *"a" * 59]).to_csv("in.csv", index=False)
    assert_clean(read("in.csv"))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("WKT", shapely.to_wkt(POINTS)),
        ("geometry", [f"SRID=4326;{point}" for point in POINTS]),
        (".geo", [f'{{"geodesic":false,{text[1:]}' for text in shapely.to_geojson(POINTS)]),
        ("geom", shapely.to_wkb(shapely.set_srid(POINTS, 4326), hex=True, include_srid=True)),
    ],
)
def test_geometry_as_text(name, cells, separator):
    text = CLEAN[["elev", "soc"]].assign(**{name: cells}).to_csv(index=False, sep=separator)
    Path("in.csv").write_text(f"A title{separator * 2}\n{text}")
    assert_clean(read("in.csv"))
    assert list(read("in.csv")) == ["elev", "soc", "geometry"]


def test_geometry_that_is_absent_broken_or_in_another_crs():
    assert_clean(read(INPUTS / "wkt.csv"))
    Path("in.csv").write_text('a,wkt\n1,\n2,"POLYGON ((0 0, 1 0, 1 1, 0 0))"\n')
    with pytest.warns(UserWarning, match="Dropped 1"):
        assert read("in.csv", drop_incomplete=True).geom_type.to_dict() == {3: "Polygon"}
    for cell, message in (
        ("POINT (1", r"not a valid geometry.*line 3"),
        ("SRID=5070;POINT (1 1)", "5070"),
    ):
        Path("in.csv").write_text(f"a,wkt\n1,POINT (1 2)\n2,{cell}\n")
        with pytest.raises(ValueError, match=message):
            read("in.csv")


@pytest.mark.parametrize("name", ["wkt", "place"])
def test_a_first_row_without_geometry_is_not_the_header(name):
    Path("in.csv").write_text(f"site,{name}\na,unknown\nb,POINT (1 2)\n")
    with pytest.raises(ValueError, match=r"not a valid geometry.*line 2"):
        read("in.csv")


def test_degrees_minutes_and_seconds():
    found = read(INPUTS / "dms.csv").get_coordinates()
    np.testing.assert_allclose(found, [10, 47] - CLEAN[["lon", "lat"]], atol=2e-5)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_workbook_equals_the_csv(suffix):
    table = CLEAN.assign(code="007", day=pd.date_range("2024-01-01", periods=60), note="a, b")
    table.to_csv("in.csv", index=False)
    name = f"in.{suffix}"
    pyogrio.write_dataframe(table, name)
    for found in (read(name), read(zipped("in.zip", {name: Path(name)}))):
        pd.testing.assert_frame_equal(found, read("in.csv"), check_names=False)


def test_titles_and_sheets():
    with pd.ExcelWriter("in.xlsx") as book:
        pd.DataFrame({"Notes": ["lon", "lat"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        CLEAN.to_excel(book, sheet_name="Plots", startrow=4, startcol=1, index=False)
        book.sheets["Plots"]["A2"] = "Soil survey,\nspring"
    with pytest.warns(UserWarning, match="Read sheet 'Plots'"):
        data = read("in.xlsx")
    assert_clean(data)
    assert (list(data), data.index[0]) == ([*CLEAN, "geometry"], 6)
    with pd.ExcelWriter("in.xlsx", mode="a") as book:
        CLEAN.head(3).to_excel(book, sheet_name="More", index=False)
    with pytest.raises(ValueError, match=r"'Plots', 'More'\. Choose one with layer"):
        read("in.xlsx")
    assert len(read("in.xlsx", layer="More")) == 3


@pytest.mark.parametrize("folder", ["", "plots/"])
def test_a_zipped_shapefile(folder):
    gpd.GeoDataFrame(CLEAN, geometry=POINTS, crs=4326).to_file("in.shp")
    members = {f"{folder}{path}": path for path in Path().glob("in.*")}
    assert_clean(gs.read_points(zipped("all.zip", {**members, "README.txt": "lon,lat\n1,2"})))


def test_kml_folders_are_a_column():
    source = INPUTS / "two_folders.kml"
    for name in (source, zipped("in.kmz", {"doc.kml": source})):
        data = read(name)
        assert_clean(data, {"elev", "soc"} & set(data))  # Not every GDAL reads extended data.
        assert data["folder"].tolist() == ["forest"] * 30 + ["crop"] * 30
        assert len(read(name, layer="crop")) == 30


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [("123", "007", "007"), ("5", '"1,000.5"', 1000.5), ("", "007", "007"), ("1", "x", "x")],
)
def test_a_late_row_counts_as_much_as_an_early_one(first, last, expected):
    Path("in.csv").write_text("lon,lat,a\n" + f"1.5,2,{first}\n" * 3_000 + f"1.5,2,{last}\n")
    assert read("in.csv")["a"][3_002] == expected
