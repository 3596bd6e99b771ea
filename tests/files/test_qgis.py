"""What QGIS shows when a saved file is dragged into it. These tests need Debian's python3-qgis."""

import json
import subprocess
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.cli.sample_files import write_sample
from tests.files.maps import AWKWARD_NAMES, LAND, PLOTS, STUDY, class_map, plotted_cells
from tests.support import scattered

PYTHON = Path("/usr/bin/python3")


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    """A function that opens a layer in one running QGIS, and returns what it shows."""
    if not PYTHON.exists():
        pytest.skip("QGIS is not installed")
    home = tmp_path_factory.mktemp("qgis")
    # A clean environment keeps the GDAL and PROJ of this Python apart from those of QGIS.
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(home), "LANG": "C.UTF-8"}
    command = [PYTHON, Path(__file__).with_name("qgis_driver.py")]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        if process.stdout.readline() != "ready\n":
            pytest.skip("QGIS is not installed")

        def show(path, name=None, **options):
            request = {"path": str(Path(path).absolute()), "name": name, "png": str(home / "a.png")}
            print(json.dumps(request | options), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline()) | {"image": plt.imread(home / "a.png")}

        yield show


@pytest.fixture(scope="module")
def biomass():
    return gs.predict_map(Ridge(), PLOTS, LAND.rasters, target="biomass", random_state=0, **STUDY)


def assert_same_picture(shown, ax):
    plotted = plotted_cells(ax)
    np.testing.assert_allclose(shown["image"][..., 3], plotted[..., 3])
    is_drawn = plotted[..., 3] > 0
    assert is_drawn.any()
    np.testing.assert_allclose(shown["image"][is_drawn], plotted[is_drawn], atol=0.04)


@pytest.mark.parametrize("layers", [None, "prediction"])
@pytest.mark.parametrize(
    "classes", [["water", "forest", "urban"], [1, 3, 300], [-5, 0, 70_000], AWKWARD_NAMES]
)
def test_a_class_map_shows_its_classes_in_the_colours_of_the_plot(qgis, classes, layers):
    mapped = class_map(classes)
    mapped.to_file("map.tif", layers=layers)
    shown = qgis("map.tif")
    assert (shown["type"], shown["bands"]) == ("paletted", [1])
    assert [label for label, _ in shown["legend"]] == list(map(str, sorted(classes)))
    assert_same_picture(shown, mapped.plot())


def test_the_raster_alone_has_the_colours_and_names(qgis):
    mapped = class_map(["water", "forest", "urban"])
    mapped.to_file("map.tif", layers="prediction", colors={"urban": "black"})
    Path("map.qml").unlink()
    shown = qgis("map.tif")
    assert ["urban", "#000000"] in shown["legend"]
    assert_same_picture(shown, mapped.plot(colors={"urban": "black"}))


def test_a_streamed_map_has_the_chosen_colours(qgis):
    colors = {"water": "navy", "urban": "none"}
    mapped = class_map(["water", "forest", "urban"], out="map.tif", colors=colors)
    assert ["water", "#000080"] in qgis("map.tif")["legend"]
    assert_same_picture(qgis("map.tif"), mapped.plot())


@pytest.mark.parametrize(
    ("layers", "cmap", "band"),
    [(None, None, 1), (["upper", "prediction"], "magma", 2), (["dissimilarity"], None, 1)],
)
def test_a_quantity_has_the_colours_of_the_plot(qgis, biomass, layers, cmap, band):
    biomass.to_file("map.tif", layers=layers, cmap=cmap)
    shown = qgis("map.tif")
    assert (shown["type"], shown["bands"]) == ("singlebandpseudocolor", [band])
    assert_same_picture(shown, biomass.plot(layers and layers[-1], cmap=cmap))


@pytest.mark.parametrize("kind", ["point", "line", "polygon"])
def test_folds_are_coloured_by_fold_as_in_their_plot(qgis, kind):
    folds = gs.spatial_block_cv(scattered(60, kind), n_splits=4, n_repeats=2, random_state=0)
    folds.to_file("f.gpkg")
    palette = [to_hex(dot.get_color()) for dot in folds.plot().get_legend().legend_handles]
    for name in ("rows", "blocks", "regions"):
        shown, numbers = qgis("f.gpkg", name), gpd.read_file("f.gpkg", layer=name)["fold"]
        assert [label for label, _ in shown["legend"]] == [f"Fold {n}" for n in range(4)]
        assert shown["colors"] == [palette[n] if n < 4 else None for n in numbers]
        assert shown["image"][..., 3].any()


def test_every_row_is_drawn_with_untested_rows_or_very_many_folds(qgis):
    gs.Folds.from_splits(scattered(), [(range(100), range(100, 150))]).to_file("a.gpkg")
    assert qgis("a.gpkg", "rows")["legend"][-1] == ["In no fold", "#8c8c8c"]
    gs.vfold_cv(scattered(), n_splits=150).to_file("b.gpkg")
    assert all(qgis("a.gpkg", "rows")["colors"] + qgis("b.gpkg", "rows")["colors"])


def test_scores_are_coloured_by_the_headline_score(qgis):
    folds = gs.spatial_block_cv(PLOTS, n_splits=6, random_state=0)
    data = PLOTS.assign(y=(PLOTS["slope"] > PLOTS["slope"].median()) & (folds.labels() != 2))
    result = gs.evaluate(GaussianNB(), data, folds, target="y", metrics=["roc_auc"], **STUDY)
    folds.to_file("f.gpkg")
    result.to_file("f.gpkg")
    shown = qgis("f.gpkg", "scores")
    assert (shown["type"], shown["fields"][-1]) == ("graduatedSymbol", "roc_auc")
    assert all(shown["colors"])
    is_undefined = result.scores["roc_auc"].isna().tolist()
    assert is_undefined[2]
    assert [color == "#8c8c8c" for color in shown["colors"]] == is_undefined
    shown = qgis("f.gpkg", "predictions")
    colors = dict(shown["legend"])
    assert shown["colors"] == [colors[str(name)] for name in result.predictions["predicted"]]
    assert qgis("f.gpkg", "rows")["fields"] == ["fold"]


@pytest.mark.parametrize("classes", [AWKWARD_NAMES, [1.0, 2.0, 30.0], [7, 8, 9]])
def test_a_class_map_of_points_is_coloured_by_prediction(qgis, classes):
    mapped = class_map(classes, LAND.grid, colors={classes[0]: "red"})
    mapped.to_file("map.gpkg")
    shown = qgis("map.gpkg", "map")
    colors = dict(shown["legend"])
    assert colors[str(classes[0])] == "#ff0000"
    assert shown["colors"] == [colors[str(name)] for name in mapped["prediction"]]


def test_a_quantity_on_points_gets_darker_with_its_value(qgis):
    mapped = gs.predict_map(
        Ridge(), PLOTS, LAND.grid, target="biomass", layers="prediction", **STUDY
    )
    mapped.to_file("map.gpkg", cmap="Greys")
    shown = qgis("map.gpkg", "map")
    lightness = np.array([to_rgb(color)[0] for color in shown["colors"]])
    assert (np.diff(lightness[np.argsort(mapped["prediction"].to_numpy())]) <= 0).all()
    assert 5 <= len(set(lightness)) <= len(shown["legend"]) <= 10


def test_zones_have_their_names_and_a_legend_with_the_unit(qgis):
    zones = gs.spatial_block_cv(PLOTS, cellsize="200 km", n_splits=2).blocks.rename_axis("name")
    class_map(["water", "forest", "urban"]).aggregate(zones).to_file("zones.gpkg")
    shown = qgis("zones.gpkg", "zones")
    assert shown["labels"] == "name"
    assert "(km²)" in shown["legend"][0][0]
    assert all(shown["colors"])


def test_styles_that_a_user_saved_in_qgis_are_kept(qgis, biomass):
    folds = gs.vfold_cv(scattered(), n_splits=3)
    biomass.to_file("map.tif")
    folds.to_file("f.gpkg")
    qgis("map.tif", save_opacity=0.25)
    qgis("f.gpkg", "rows", save_opacity=0.25)
    biomass.to_file("map.tif", overwrite=True)
    gs.vfold_cv(scattered(), n_splits=5).to_file("f.gpkg", overwrite=True)
    assert qgis("map.tif")["opacity"] == qgis("f.gpkg", "rows")["opacity"] == 0.25
    assert len(qgis("f.gpkg", "regions")["legend"]) == 5


def test_a_sample_shows_which_points_are_labelled_and_not_their_mapped_class(qgis):
    sample = gs.design_sample(LAND.rasters, 12, mapped="soil", random_state=0)
    write_sample(sample, Path("points.gpkg"), overwrite=False)
    labelled = gpd.read_file("points.gpkg", layer="sample")
    labelled.loc[:3, "observed"] = "clay"
    labelled.to_file("points.gpkg", layer="sample")
    shown = qgis("points.gpkg", "sample")
    legend = dict(shown["legend"])
    assert set(shown["fields"]).intersection(labelled) == {"observed"}
    assert shown["colors"] == [legend["Labelled"]] * 4 + [legend["Not labelled yet"]] * 8
