"""The commands `sample` and `assess`, and the programs that a sample passes through in between."""

import csv
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import geosample as gs
from geosample.cli import main
from geosample.files.spreadsheets import unescaped, write_csv

CODES = np.random.default_rng(0).choice([1, 2, 3], (30, 40), p=[0.6, 0.3, 0.1]).astype("uint8")
TRUTH = np.where(np.random.default_rng(1).random(CODES.shape) < 0.2, 2, CODES).astype("uint8")
WEST, NORTH, CRS = 500_000, 5_000_000, 32633
DRAW = "sample map.tif -n 60 --seed 1"


def write_raster(path, values):
    profile = {"count": 1, "height": 30, "width": 40, "dtype": values.dtype, "crs": CRS}
    transform = rasterio.Affine(100, 0, WEST, 0, -100, NORTH)
    with rasterio.open(path, "w", transform=transform, **profile) as raster:
        raster.write(values, 1)


def values_at(values, x, y):
    return values[((NORTH - y) // 100).astype(int), ((x - WEST) // 100).astype(int)]


@pytest.fixture(autouse=True)
def _map():
    write_raster("map.tif", CODES)


@pytest.fixture
def sample():
    """The sample that DRAW writes, labelled."""
    points = gs.design_sample("map.tif", 60, random_state=1)
    return points.assign(observed=values_at(TRUTH, points.geometry.x, points.geometry.y))


@pytest.fixture
def table(run, sample):
    run(f"{DRAW} -o points.csv")
    return pd.read_csv("points.csv").assign(observed=sample["observed"].to_numpy())


def assert_estimates(run, command, sample, **options):
    """The command gives the class report that the library gives for `sample`."""
    printed = run(f"assess {command} -o out --overwrite")
    expected = gs.assess_map(sample, observed="observed", **{"area_unit": "ha"} | options)
    columns = ["estimate", "std_err", "low", "high"]
    found = pd.read_csv("out/classes.csv")[columns]
    np.testing.assert_allclose(found, expected.class_report()[columns], rtol=1e-6, atol=1e-9)
    return printed


def test_a_csv_has_both_kinds_of_coordinates_and_an_empty_column(run, sample):
    assert "60 points (seed 1)" in run(f"{DRAW} -o points.csv")
    table = pd.read_csv("points.csv")
    assert list(table)[:6] == ["point", "observed", "lon", "lat", "x", "y"]
    assert table["observed"].isna().all()
    assert (values_at(CODES, table["x"], table["y"]) == table["mapped"]).all()
    degrees = sample.to_crs(4326).get_coordinates()
    np.testing.assert_allclose(table[["lon", "lat"]], degrees, rtol=0, atol=1e-8)


def test_a_labelled_geopackage_gives_hectares_an_error_matrix_and_methods(run, sample, pictures):
    run(f"{DRAW} -o points.gpkg")
    points = gpd.read_file("points.gpkg", layer="sample")
    assert points.crs == CRS
    assert points["observed"].isna().all()
    points["observed"] = sample["observed"].astype(str).to_numpy()
    points.to_file("points.gpkg", layer="sample")
    printed = assert_estimates(run, "points.gpkg --observed OBSERVED", sample)
    assert printed.startswith("Accuracy")
    areas = pd.read_csv("out/classes.csv").query("measure == 'area'")
    assert set(areas["unit"]) == {"ha"}
    assert areas["estimate"].sum() == pytest.approx(1200, rel=1e-3)
    assert pd.read_csv("out/error_matrix.csv", index_col=0).to_numpy().sum() == pytest.approx(1)
    assert "Olofsson" in Path("out/report.html").read_text("utf-8")


def test_a_csv_survives_a_european_spreadsheet(run, sample, table):
    edited = table.drop(index=[3, 7]).sort_values("mapped")
    edited.columns = edited.columns.str.replace("_", " ").str.title()
    text = edited.to_csv(sep=";", decimal=",", index=False, float_format="%.10g")
    Path("back.csv").write_text(f"Observed;in 2024;;\n\n{text}")
    printed = assert_estimates(run, "back.csv", sample.drop(index=sample.index[[3, 7]]))
    assert "2 deleted" in printed


def test_rounded_longitudes_are_refused_where_the_locations_matter(run, sample, table):
    table.round({"lon": 2, "lat": 2}).to_csv("back.csv", index=False)
    assert "rounded" in run("assess back.csv --mapped map.tif", status=1)
    assert_estimates(run, f"back.csv --mapped map.tif --x x --y y --crs {CRS}", sample)


def test_a_workbook_is_read_and_words_can_mean_unlabelled(run, sample, table):
    table["observed"] = table["observed"].astype(object).mask(table["point"] == 5, "cloud")
    table.to_excel("back.xlsx", index=False, startrow=2)
    unlabelled = sample.assign(observed=sample["observed"].mask(sample["point"] == 5))
    assert_estimates(run, "back.xlsx --missing cloud", unlabelled)


def labelled_kml(labels, tag):
    tree = ElementTree.parse("points.kml")
    for placemark, label in zip(tree.findall(".//{*}Placemark"), labels, strict=True):
        if tag == "value":
            placemark.find(".//{*}Data[@name='observed']/{*}value").text = str(label)
        else:
            ElementTree.SubElement(placemark, tag).text = f"<div>{label}&nbsp;</div>"
    return ElementTree.tostring(tree.getroot())


@pytest.mark.parametrize("tag", ["value", "description"])
def test_labels_come_from_a_kml_field_or_description(run, sample, tag):
    run(f"{DRAW} -o points.kml")
    with zipfile.ZipFile("back.kmz", "w") as archive:
        archive.writestr("doc.kml", labelled_kml(sample["observed"], tag))
    printed = assert_estimates(run, "back.kmz --mapped map.tif", sample)
    assert ("from the descriptions" in printed) == (tag == "description")


def test_gdal_reads_the_kml(run, sample):
    run(f"{DRAW} -o points.kml")
    opened = gpd.read_file("points.kml")
    assert opened["Name"].tolist() == [str(number) for number in range(1, 61)]
    assert opened.to_crs(CRS).distance(sample.geometry, align=False).max() < 0.01


def test_a_kml_with_the_typed_fields_that_qgis_exports(run, sample):
    placemarks = ""
    for row in sample.drop(columns="geometry").to_dict("records"):
        data = "".join(f'<SimpleData name="{k}">{v}</SimpleData>' for k, v in row.items())
        data = f"<ExtendedData><SchemaData>{data}</SchemaData></ExtendedData>"
        placemarks += f"<Folder><Placemark>{data}</Placemark></Folder>"
    Path("exported.kml").write_text(f"<kml><Document>{placemarks}</Document></kml>")
    assert_estimates(run, "exported.kml", sample)


def test_descriptions_are_not_mixed_with_labels_in_the_field(run, sample, capsys):
    run(f"{DRAW} -o points.kml")
    Path("points.kml").write_bytes(labelled_kml(["", *sample["observed"][1:]], "value"))
    Path("points.kml").write_bytes(labelled_kml(["remark"] * 60, "description"))
    assert main(["assess", "points.kml"]) == 0
    printed, warned = capsys.readouterr()
    assert "59 points" in printed
    assert "'remark' are not read as observations" in warned


@pytest.mark.parametrize("suffix", ["csv", "kml", "gpkg"])
def test_class_names_stay_text(run, suffix):
    names = np.array(["=1+1", "@a;=b", "<b>é & ]]>"])[np.arange(30) % 3]
    places = gpd.points_from_xy(WEST + 100 * np.arange(30), [NORTH] * 30, crs=CRS)
    columns = {"cover": names, "observed": "old", "description": "old", "x": 0}
    gpd.GeoDataFrame(columns, geometry=places).to_file("frame.gpkg")
    run(f"sample frame.gpkg --mapped Cover -n 12 -o points.{suffix}")
    assert "0 of 12 rows" in run(f"assess points.{suffix}", status=1)
    printed = run(f"assess points.{suffix} --observed stratum -o out")
    assert all(f"\n{name} " in printed for name in names)
    for path in Path().rglob("*.csv"):
        for separator in ",;":
            rows = csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=separator)
            assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]


def test_any_text_returns_from_a_csv_unchanged():
    rng = np.random.default_rng(0)
    text = ["".join(rng.choice(list("'=+-@;a1 "), 4)) for _ in range(500)]
    write_csv(pd.DataFrame({"=name": text}), Path("text.csv"), overwrite=False)
    assert unescaped(pd.read_csv("text.csv", dtype=str))["=name"].tolist() == text


@pytest.mark.parametrize("suffix", ["csv", "kml", "gpkg"])
def test_overwrite_replaces_only_an_unlabelled_sample(run, sample, suffix):
    path = Path(f"points.{suffix}")
    run(f"{DRAW} -o {path}")
    assert "--overwrite" in run(f"{DRAW} -o {path}", status=1)
    run(f"{DRAW} -o {path} --overwrite")
    if suffix == "csv":
        pd.read_csv(path).assign(truth=1).to_csv(path, index=False, sep=";")
    elif suffix == "kml":
        path.write_bytes(labelled_kml(sample["observed"], "description"))
    else:
        sample.to_file(path, layer="sample")
    before = path.read_bytes()
    assert "may have observations" in run(f"{DRAW} -o {path} --overwrite", status=1)
    assert path.read_bytes() == before


def test_a_sample_keeps_the_other_layers_of_a_geopackage(run):
    run(f"{DRAW} -o in.gpkg")
    with closing(sqlite3.connect("in.gpkg")) as db:
        assert {("in",), ("sample",)} <= set(db.execute("SELECT table_name FROM gpkg_contents"))


def test_inputs_are_never_replaced(run, table):
    west = shapely.box(WEST, NORTH - 3000, WEST + 2000, NORTH)
    gpd.GeoSeries([west], crs=CRS).to_file("west.gpkg")
    assert "being read" in run(f"{DRAW} --within west.gpkg -o west.gpkg --overwrite", status=1)
    table.to_csv("classes.csv", index=False)
    assert "being read" in run("assess classes.csv -o . --overwrite", status=1)
    assert not Path("report.html").exists()


def test_the_options_of_sample(run):
    west = shapely.box(WEST, NORTH - 3000, WEST + 2000, NORTH)
    gpd.GeoSeries([west], crs=CRS).to_crs(4326).to_file("west.gpkg")
    run("sample map.tif --margin 0.1 --within west.gpkg --min-per-class 20 -o a.csv")
    table = pd.read_csv("a.csv")
    assert table["x"].max() < WEST + 2000
    assert table["stratum"].value_counts().min() >= 20
    write_raster("many.tif", np.arange(1200, dtype="int16").reshape(30, 40) % 25)
    run("sample many.tif --band MANY --categorical -n 75 -o b.csv")
    assert pd.read_csv("b.csv")["stratum"].nunique() == 25
    run("sample west.gpkg -n 10 -o c.csv")
    assert pd.read_csv("c.csv")["area"].sum() == pytest.approx(6, rel=0.01)


def test_zones_and_another_map_are_found_by_location(run, sample, table):
    write_raster("other.tif", TRUTH[::-1].copy())
    halves = [shapely.box(WEST + at, NORTH - 3000, WEST + at + 2000, NORTH) for at in (0, 2000)]
    gpd.GeoDataFrame({"side": ["a", "b"]}, geometry=halves, crs=CRS).to_file("zones.gpkg")
    table.to_csv("back.csv", index=False)
    x, y = sample.geometry.x, sample.geometry.y
    options = {"mapped": values_at(TRUTH[::-1], x, y), "by": np.where(x < WEST + 2000, "a", "b")}
    command = "back.csv --mapped other.tif --by zones.gpkg --zone-names side --level 0.9"
    assert_estimates(run, command, sample, level=0.9, **options)
    assert set(pd.read_csv("out/estimates.csv")["zone"]) == {"a", "b"}


def test_a_sample_from_elsewhere_with_rasters(run, sample, table):
    table[["x", "y", "observed", "stratum"]].to_csv("theirs.csv", index=False)
    theirs = sample[["observed", "stratum", "mapped"]]
    command = f"theirs.csv --crs {CRS} --mapped map.tif --areas map.tif"
    assert_estimates(run, command, theirs, areas="map.tif")


def test_a_simple_random_sample_needs_only_its_observations(run):
    Path("labels.csv").write_text("Survey of 2024\ncover\n" + "forest\n" * 30 + "Water\n" * 10)
    options = "--observed cover --mapped none --strata none"
    run(f"assess labels.csv {options} --areas 200 --area-unit ha -o out")
    assert pd.read_csv("out/classes.csv")["estimate"].tolist() == pytest.approx([50, 150])
    assert {path.name for path in Path("out").iterdir()} == {"classes.csv", "report.html"}


def test_the_example_of_olofsson_2014(run):
    names = ["loss", "gain", "forest", "other"]
    counts = [66, 0, 5, 4, 0, 55, 8, 12, 1, 0, 153, 11, 2, 1, 9, 313]
    pairs = pd.MultiIndex.from_product([names, names], names=["Map", "Reference"])
    pairs.repeat(counts).to_frame().to_csv("theirs.csv", index=False)
    Path("areas.csv").write_text("Map,ha\nloss,18000\ngain,13500\nforest,288000\nother,580500\n")
    options = "--observed reference --mapped map --strata map --areas areas.csv --area-unit ha"
    assert "21,158" in run(f"assess theirs.csv {options} -o out")
    areas = pd.read_csv("out/classes.csv", index_col=0).query("measure == 'area'").loc[names]
    assert areas["estimate"].round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert (1.96 * areas["std_err"]).round().tolist() == [6_158, 3_756, 15_510, 16_282]


def test_a_map_of_numbers_names_the_tables_left_from_an_earlier_run(run, table):
    table.to_csv("back.csv", index=False)
    run("assess back.csv -o out")
    heights = np.random.default_rng(0).gamma(4, 5, CODES.shape)
    write_raster("height.tif", heights)
    run("sample height.tif -n 40 -o heights.csv")
    table = pd.read_csv("heights.csv")
    table.assign(observed=table["mapped"] - 2).to_csv("back.csv", sep=";", decimal=",")
    printed = run("assess back.csv -o out --overwrite")
    estimates = pd.read_csv("out/estimates.csv", index_col=0)["estimate"]
    assert estimates[["mean", "bias"]].tolist() == pytest.approx([heights.mean() - 2, 2], 1e-4)
    assert f"not updated: {Path('out/classes.csv')}" in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{DRAW} -o points.shp", "must end in .gpkg, .csv or .kml"),
        (f"{DRAW} -o theirs.csv --overwrite", "may have observations"),
        (
            "assess theirs.csv --observed truth",
            "columns seem to be 'stratum', 'mapped', 'observed'",
        ),
        ("assess theirs.csv", "--areas is needed"),
        ("assess theirs.csv --areas lost.csv", "neither a file nor a column"),
        ("assess theirs.csv --areas two.csv", "one column of numbers"),
        ("assess theirs.csv --mapped map.tif --strata none", "has no CRS"),
        ("assess broken.kml", "is damaged"),
    ],
)
def test_bad_input_names_its_cause(run, command, message):
    Path("theirs.csv").write_text("stratum,mapped,observed\n" + "a,a,a\nb,b,a\n" * 3)
    Path("two.csv").write_text("stratum,cells,ha\na,1,2\nb,3,4\n")
    Path("broken.kml").write_text("<kml><Placemark>")
    assert message in run(command, status=1)
