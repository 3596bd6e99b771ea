import re
import signal
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely

import geosample as gs
from geosample.cli import main
from geosample.core.signals import fatal_signals
from tests.cli.landscape import files, read_map, write_landscape, write_raster
from tests.support import real_data, splits

rasterio = pytest.importorskip("rasterio")

MAP = "map plots.gpkg --rasters stack.tif --model linear --seed 0 --out out"
QUICK = f"{MAP} --target y --layers prediction --n-splits 2"


def read_rows():
    return gpd.read_file("out/results.gpkg", layer="rows")


@pytest.fixture(autouse=True)
def land():
    return write_landscape()


def test_a_class_that_lies_wholly_on_nodata_is_named(run, land):
    plots, _ = land
    kind = np.where(plots["row"] < 4, "marsh", np.where(plots["y"] > plots["y"].median(), "a", "b"))
    plots[["geometry"]].assign(kind=kind).to_file("plots.gpkg")
    assert "never show the class marsh" in run(f"{MAP} --target kind --layers prediction")


def test_a_mistyped_band_is_shown_the_bands(run, land):
    assert "no column or band is named 'soyl'. Bands: 'rain'" in run(
        f"{QUICK} --categorical soyl", 1
    )


def test_a_map_recovers_the_truth(run, land):
    plots, truth = land
    out = run(f"{MAP} --target Y --categorical SOIL --level 0.8")
    assert f"Dropped {(plots['row'] < 4).sum()} of 120 rows" in out
    assert sorted(p.name for p in Path("out").iterdir()) == [
        "map.qml",
        "map.tif",
        "model.gsmodel",
        "report.html",
        "results.gpkg",
    ]
    layers = read_map()
    assert [*layers][1:] == ["lower", "upper", "expected_error", "dissimilarity", "applicable"]
    np.testing.assert_allclose(layers["prediction"], truth, atol=0.3)
    expected = gs.spatial_knndm_cv(read_rows(), "stack.tif", n_splits=5, random_state=0)
    assert splits(gs.read_folds("out/results.gpkg")) == splits(expected)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ["Dropped", "kNNDM folds", "random folds"])


@pytest.mark.slow
def test_selection_and_location(run, land):
    out = run(f"{QUICK} --categorical soil --exclude heat --use-location --select --scheme random")
    assert "chose rain and soil" in out.replace(",", " and")
    np.testing.assert_allclose(read_map()["prediction"], land[1], atol=0.3)


@pytest.mark.parametrize("scale", [1, 100])
def test_own_columns_fill_gaps_only_if_they_agree_with_the_rasters(run, land, scale):
    plots = land[0]
    plots.assign(rain=plots["wet"] * scale).to_file("plots.gpkg")
    run(QUICK)
    kept = plots if scale == 1 else plots[plots["row"] >= 4]
    np.testing.assert_allclose(read_rows()["rain"], kept["wet"])


@pytest.mark.parametrize(
    ("options", "n_background"),
    [("", 36 * 40), ("--target species --background 300 --group row --categorical soil", 300)],
)
def test_presences_alone_get_background(run, land, options, n_background):
    plots = land[0].query("wet > 0.3 and row >= 4").assign(species="newt")
    plots.iloc[[*range(len(plots)), 0, 1]].to_file("plots.gpkg")
    run(f"{MAP} --thin cell --n-splits 2 --threshold prevalence {options}")
    assert read_rows()["presence"].value_counts().to_dict() == {0: n_background, 1: len(plots)}
    assert "presence" in gs.read_folds("out/results.gpkg").settings
    layers = read_map()
    assert "expected_error" not in layers
    with rasterio.open("stack.tif") as file:
        rain = file.read(1)
    assert layers["prediction"][rain > 1].mean() > 0.9 > 0.1 > layers["prediction"][rain < 0].mean()


@pytest.mark.parametrize("scheme", ["knndm", "block"])
def test_polygons_give_their_cells_and_stay_whole(run, scheme):
    x, y = (np.mgrid[0:4, 0:4].reshape(2, -1).T * 8000 + [501_000, 5_001_000]).T
    table = {"y": ["crop", "wood"] * 8, "source": range(100, 116)}
    shapes = shapely.box(x, y, x + 3000, y + 3000)
    gpd.GeoDataFrame(table, geometry=shapes, crs=32633).to_file("plots.gpkg")
    run(f"{QUICK} --scheme {scheme}")
    by_shape = read_rows().groupby("source")["fold"].agg(["size", "nunique"])
    assert by_shape.to_numpy().tolist() == [[9, 1]] * 16
    assert "cannot keep polygons whole" in run(f"{QUICK} --overwrite --scheme nndm", 1)
    run(f"{QUICK} --overwrite --shapes mean")
    assert len(read_rows()) == 16


def test_a_target_may_be_named_source(run, land):
    plots = land[0][["y", "geometry"]].rename(columns={"y": "source"})
    plots.set_geometry(plots.buffer(400)).to_file("plots.gpkg")
    run(QUICK.replace("--target y", "--target source"))
    assert read_rows()["source"].isin(plots["source"]).all()


def test_rasters_serve_as_a_domain(run):
    run("folds plots.gpkg --scheme knndm --domain stack.tif --n-splits 3 --seed 0 -o out.gpkg")
    plots = gs.project(gpd.read_file("plots.gpkg"))
    expected = gs.spatial_knndm_cv(plots, "stack.tif", n_splits=3, random_state=0)
    assert splits(gs.read_folds("out.gpkg")) == splits(expected)


def test_layers_on_other_grids_need_resample(run):
    write_raster("coarse.tif", {"wind": np.arange(400).reshape(20, 20)}, cell=2000)
    command = QUICK.replace("stack.tif", "stack.tif coarse.tif")
    assert "--resample" in run(command, 1)
    assert "soil, wind" in run(f"{command} --resample")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--features snow", "no band 'snow'"),
        ("--layers colour", "'colour'"),
        ("--level 0.8", "--level"),
        ("--background 10", "--background"),
        ("--shapes mean", "--shapes"),
        ("--threshold 0.5", "threshold"),
    ],
)
def test_errors_leave_nothing(run, options, message):
    before = files()
    assert message in run(f"{QUICK} {options}", 1)
    assert files() == before


@pytest.mark.parametrize("name", ["map.tif", "model.gsmodel", "results.gpkg", "report.html"])
def test_existing_files_are_checked_before_the_input_is_read(run, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine, " * 99)
    Path("plots.gpkg").unlink()
    assert "--overwrite" in run(QUICK, 1)
    assert [path.name for path in Path("out").iterdir()] == [name]


def test_an_input_is_never_replaced(run):
    Path("out").mkdir()
    Path("stack.tif").rename("out/map.tif")
    assert "being read" in run(f"{QUICK.replace('stack.tif', 'out')} --overwrite", 1)


@pytest.fixture
def _at_a_terminal():
    """A shell starts background jobs with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("_at_a_terminal")
@pytest.mark.parametrize("is_rerun", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, *fatal_signals()])
def test_an_interrupted_run_changes_nothing(run, monkeypatch, number, is_rerun):
    if is_rerun:
        run(f"{QUICK} --features rain")
    before, handler = files(), signal.getsignal(number)
    monkeypatch.setattr(gs, "report", lambda *_, **__: signal.raise_signal(number))
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main(f"{QUICK} --overwrite".split()))
    assert stop.value.code == 128 + number
    assert files() == before
    assert signal.getsignal(number) == handler


@pytest.mark.slow
def test_plots_of_a_continent_train_the_map_of_chile(run):
    plots, rasters = real_data("splotdata.csv"), real_data("chile_predictors.tif")
    study = "--target Species_richness --model linear --layers prediction --n-splits 3"
    assert "For 606 rows" in run(f"map {plots} --crs 4326 --rasters {rasters} {study} --out out")
    assert len(read_rows()) == 703


@pytest.mark.slow
def test_random_labels_of_polygons_give_a_map_error_of_chance(run):
    x, y = (np.mgrid[0:8, 0:7].reshape(2, -1).T * 5000 + [500_000, 5_000_000]).T
    labels = np.random.default_rng(0).permutation(["crop", "wood"] * 28)
    shapes = shapely.box(x, y, x + 3000, y + 3000)
    gpd.GeoDataFrame({"y": labels}, geometry=shapes, crs=32633).to_file("plots.gpkg")
    write_raster("stack.tif", dict(zip("ab", np.mgrid[:40, :40], strict=True)))
    out = run(f"{MAP} --target y --model forest --layers expected_error --n-splits 2")
    estimate = re.search(r"error: Accuracy (\S+) ", out)[1]
    random = gs.read_map_model("out/model.gsmodel").predict("stack.tif").error.random_cv
    # The forest is right inside its training polygons, and by chance elsewhere.
    true = 0.5 + 0.5 * shapely.area(shapes).sum() / 40_000**2
    assert [float(estimate), float(random)] == pytest.approx([true, 0.5], abs=0.15)
