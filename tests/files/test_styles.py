"""Class rasters, colours and style files, as GDAL, SQLite and matplotlib see them."""

import colorsys
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.files import qgis
from geosample.files.styles import Categories, Ramp
from geosample.plotting.palettes import class_colors
from geosample.raster.class_names import as_vrt
from tests.files.maps import AWKWARD_NAMES, LAND, PLOTS, STUDY, class_map, plotted_cells
from tests.raster.rasters import write
from tests.support import scattered

COVERS = ["water", "forest", "urban"]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def query(sql):
    with closing(sqlite3.connect("f.gpkg")) as db, db:
        return db.execute(sql).fetchall()


def hue(color):
    return 360 * colorsys.rgb_to_hsv(*to_rgb(color))[0]


@pytest.mark.parametrize("out", [None, "streamed.tif"])
@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        ([0, 3, 254], "uint8"),
        ([1, 3, 255], "uint16"),
        ([1, 3, 65_535], "int32"),
        ([-4, 0, 2**31 - 1], "int32"),
        ([1, 3, 2**40], "float64"),
    ],
)
def test_a_class_layer_alone_has_the_users_codes_as_integers(classes, dtype, out):
    expected = class_map(classes)["prediction"]
    assert np.isnan(expected).any()
    mapped = class_map(classes, layers=["prediction"], out=out)
    np.testing.assert_array_equal(mapped["prediction"], expected)
    mapped.to_file("map.tif")
    with rasterio.open("map.tif") as file:
        assert file.dtypes == (dtype,)
        stored = file.read(1, masked=True).astype(float).filled(np.nan)
    np.testing.assert_array_equal(stored, expected)
    read_back = gs.extract(LAND.grid[["geometry"]], "map.tif")
    assert sorted(read_back["prediction"].unique()) == classes


@pytest.mark.parametrize("classes", [COVERS, AWKWARD_NAMES, [2, 5, 9]])
def test_gdal_reads_the_colour_table_and_the_class_names(classes):
    mapped = class_map(classes)
    mapped.to_file("map.tif", layers=["prediction"])
    with rasterio.open("map.tif") as file:
        codes, table = file.read(1, masked=True), file.colormap(1)
        band = ElementTree.fromstring(as_vrt(file))
    names = [category.text for category in band.iter("Category")]
    assert [names[code] for code in np.unique(codes.compressed())] == list(
        map(str, sorted(classes))
    )
    assert [row[1].text for row in band.iter("Row")] == list(map(str, sorted(classes)))
    colored = np.array([table[code] for code in range(256)])[codes.data] / 255
    np.testing.assert_allclose(
        colored[~codes.mask], plotted_cells(mapped.plot())[~codes.mask], atol=0.005
    )


@pytest.mark.filterwarnings("ignore:In the data")  # The raster's values are arbitrary.
def test_class_names_join_a_crs_that_needs_the_same_sidecar():
    crs = "+proj=eqearth +lon_0=10 +datum=WGS84"
    paths = [write(f"{name}.tif", crs=crs) for name in STUDY["features"]]
    class_map(COVERS, gs.Rasters(paths), layers=["prediction"], out="map.tif")
    with rasterio.open("map.tif") as file:
        assert file.crs == rasterio.CRS.from_string(crs)
        assert "<Category>urban</Category>" in as_vrt(file)


def test_booleans_are_read_back_as_zero_and_one():
    class_map([False, True]).to_file("map.tif", layers="prediction")
    assert set(gs.extract(PLOTS[["geometry"]], "map.tif")["prediction"]) == {0, 1}


@given(st.lists(st.text("a<>&\"'{}%-] \n\x00\x1b\ud800é森"), min_size=1, max_size=4, unique=True))
def test_any_class_name_gives_valid_xml(names):
    style = Categories("a", names, names, class_colors(names))
    root = ElementTree.fromstring(qgis.raster_style(style, 1))
    entries = list(root.iter("paletteEntry"))
    assert len(entries) == len(names)
    assert all(e.get("label") == n for e, n in zip(entries, names, strict=True) if n.isprintable())


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=20))
def test_the_ranges_of_a_vector_style_cover_every_value(values):
    layer = scattered(len(values)).assign(value=values)
    root = ElementTree.fromstring(qgis.vector_style(Ramp.of("value", values), layer))
    bounds = [(float(r.get("lower")), float(r.get("upper"))) for r in root.iter("range")]
    for value in layer["value"].dropna():
        assert any(low <= value <= high for low, high in bounds)


def test_sidecars_follow_their_raster_on_overwrite():
    mapped = class_map(COVERS)
    mapped.to_file("map.tif", layers="prediction")
    assert sorted(files()) == ["map.qml", "map.tif", "map.tif.aux.xml"]
    mapped.to_file("map.tif", layers="prob_water", overwrite=True)
    assert sorted(files()) == ["map.qml", "map.tif"]
    assert b"singlebandpseudocolor" in files()["map.qml"]


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("failing", ["map.tif", "map.qml", "map.tif.aux.xml"])
def test_a_failure_leaves_the_raster_and_its_sidecars_old(monkeypatch, failing, is_streamed):
    class_map(COVERS).to_file("map.tif")
    before, replace = files(), Path.replace

    def refuse(source, target):
        if source.parent.name == "new" and source.name == failing:
            raise OSError(28, "No space left on device")
        return replace(source, target)

    def save():
        if is_streamed:
            class_map([1, 2], out="map.tif", overwrite=True)
        else:
            class_map([1, 2]).to_file("map.tif", overwrite=True)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match="No space"):
        save()
    assert files() == before


def test_a_style_that_was_edited_is_kept():
    mapped = class_map(COVERS)
    mapped.to_file("map.tif")
    edited = Path("map.qml").read_bytes().replace(b'"urban"', b'"Stadt \xfc"')
    Path("map.qml").write_bytes(edited)
    mapped.to_file("map.tif", overwrite=True)
    with pytest.warns(UserWarning, match=r"your own style map\.qml was kept"):
        mapped.to_file("map.tif", cmap="Set1", overwrite=True)
    assert Path("map.qml").read_bytes() == edited


def test_a_streamed_map_is_saved_again_in_other_colours():
    mapped = class_map(COVERS, layers=["prediction"], out="a.tif", colors={"water": "red"})
    mapped.to_file("b.tif")
    mapped.to_file("c.tif", colors={"forest": "lime"})
    for name, is_lime in [("a", False), ("b", False), ("c", True)]:
        with rasterio.open(f"{name}.tif") as file:
            assert file.colormap(1)[2] == (255, 0, 0, 255)
            assert (file.colormap(1)[0] == (0, 255, 0, 255)) == is_lime
        assert ("#00ff00" in Path(f"{name}.qml").read_text()) == is_lime


def test_styles_in_a_geopackage_are_replaced_unless_they_were_edited():
    for n_splits in (2, 3):
        gs.vfold_cv(scattered(), n_splits=n_splits).to_file("f.gpkg", overwrite=True)
    listed = "SELECT f_table_name, useAsDefault, styleQML LIKE '%Fold 3%' FROM layer_styles"
    assert sorted(query(listed)) == [("regions", 1, 0), ("rows", 1, 0)]
    query("UPDATE layer_styles SET styleQML = '<qgis/>' WHERE f_table_name = 'rows'")
    gs.vfold_cv(scattered(), n_splits=4).to_file("f.gpkg", overwrite=True)
    assert sorted(query(listed)) == [("regions", 1, 1), ("rows", 0, 1), ("rows", 1, 0)]


def test_an_unrelated_table_called_layer_styles_is_left_alone():
    scattered().to_file("f.gpkg", layer="layer_styles")
    before = query("SELECT * FROM layer_styles")
    gs.vfold_cv(scattered()).to_file("f.gpkg")
    assert query("SELECT * FROM layer_styles") == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"colors": {"lake": "blue"}}, ValueError, "unknown class 'lake'.*'forest', 'urban'"),
        ({"colors": {"water": "bleu"}}, ValueError, "'bleu' for the class 'water'"),
        ({"colors": {"water": (0, 0, 255)}}, ValueError, "three numbers from 0 to 1"),
        ({"colors": ["red", "green", "blue"]}, TypeError, "dict of colours by class"),
        ({"cmap": "virides"}, ValueError, "matplotlib colormap"),
        ({"layers": ["prob_water"], "colors": {"water": "red"}}, ValueError, "Use cmap"),
        ({"layers": ["predicted"]}, ValueError, "Each of layers"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, error, message):
    with pytest.raises(error, match=message):
        class_map(COVERS).to_file("map.tif", **options)
    with pytest.raises(error, match=message):
        class_map(COVERS, out="map.tif", **options)
    assert not os.listdir()


@pytest.mark.parametrize("n_classes", [3, 12, 30])
def test_a_plot_shows_the_chosen_colours_for_any_number_of_classes(n_classes):
    mapped = class_map(list(range(n_classes)))
    has_data = ~np.isnan(mapped["prediction"])
    codes, colors = mapped["prediction"][has_data].astype(int), {0: "red", "1": (0, 0, 1)}
    expected = colormaps["cividis"](np.linspace(0, 1, n_classes))
    expected[:2] = [(1, 0, 0, 1), (0, 0, 1, 1)]
    ax = mapped.plot(colors=colors, cmap="cividis")
    np.testing.assert_allclose(plotted_cells(ax)[has_data], expected[codes], atol=0.005)
    if n_classes <= 20:
        legend = [to_hex(dot.get_color()) for dot in ax.get_legend().legend_handles]
        assert legend == list(map(to_hex, expected))


def test_default_colours_follow_class_names():
    names = ["Open Water", "lakes", "Deciduous_forest", "evergreen forest", "Built-up", "seasonal"]
    colors = class_colors(names)
    assert all(200 < hue(color) < 230 for color in colors[:2])
    assert all(90 < hue(color) < 150 for color in colors[2:4])
    assert not any(70 < hue(color) < 250 for color in colors[4:])
    for pair in (["forest", "non-forest"], ["Forest", "Nonforest"], ["forest", "other"]):
        assert [90 < hue(color) < 150 for color in class_colors(pair)] == [True, False]
    assert 200 < hue(class_colors(["crops", "lake"])[1]) < 230
    assert 200 < hue(class_colors([False, True], subject="Predicted is_water")[1]) < 230
    assert 90 < hue(class_colors(["Yes", "No"], subject="forested")[0]) < 150


@pytest.mark.parametrize("n", [2, 10, 11, 20, 44])
@pytest.mark.parametrize("name", ["class", "forest"])
def test_default_colours_differ_between_classes(name, n):
    assert len(set(class_colors([f"{name} {at}" for at in range(n)]))) == n


def test_a_label_rasters_colour_table_gives_the_default_colours():
    colors = {2: "#112233", 5: "#aa5500", 9: "#00ffee"}
    class_map([2, 5, 9]).to_file("labels.tif", layers="prediction", colors=colors)
    data = gs.extract(PLOTS, "labels.tif")
    study = {"target": "prediction", "layers": "prediction", **STUDY}
    ax = gs.predict_map(GaussianNB(), data, LAND.rasters, **study).plot()
    assert [to_hex(dot.get_color()) for dot in ax.get_legend().legend_handles] == [*colors.values()]


def test_the_prediction_and_wide_intervals_are_readable_on_one_scale():
    noise = np.random.default_rng(0).normal(0, 2 * PLOTS["biomass"].std(), len(PLOTS))
    data, layers = PLOTS.assign(y=PLOTS["biomass"] + noise), ["prediction", "lower", "upper"]
    study = {"target": "y", "layers": layers, "random_state": 0, **STUDY}
    mapped = gs.predict_map(Ridge(), data, LAND.rasters, cmap="gray", **study)
    has_data = ~np.isnan(mapped["prediction"])
    values = np.concatenate([mapped[name][has_data] for name in layers])
    greys = [plotted_cells(mapped.plot(name))[has_data, 0] for name in layers]
    assert (np.diff(np.concatenate(greys)[np.argsort(values)]) >= 0).all()
    spans = [np.ptp(np.quantile(grey, [0.05, 0.95])) for grey in greys]
    linear = np.ptp(np.nanquantile(mapped["prediction"], [0.05, 0.95])) / np.ptp(values)
    assert spans[0] > max(0.35, 1.5 * linear)
    assert min(spans) > 0.15
