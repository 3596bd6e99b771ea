"""Ways in which plots and rasters could disagree, or leak, without a sign."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from geosample.cli import main

SIDE, CELL, CORNER = 60, 100, (500_000, 5_000_000)
RNG = np.random.default_rng(0)
HEIGHT, RAIN = RNG.uniform(100, 900, (2, SIDE, SIDE))
ROCK = np.repeat([1, 4, 9], SIDE // 3)[None].repeat(SIDE, axis=0)


def write(folder, **bands):
    transform = rasterio.Affine(CELL, 0, CORNER[0], 0, -CELL, CORNER[1])
    profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "float32", "crs": 32633}
    for name, values in bands.items():
        with rasterio.open(folder / f"{name}.tif", "w", transform=transform, **profile) as file:
            file.write(values.astype("float32"), 1)
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bands").mkdir()
    return write(tmp_path / "bands", height=HEIGHT, rain=RAIN)


@pytest.fixture
def plots(folder):
    rows = gs.sample_domain(folder, 80, random_state=0)
    return rows.assign(y=rows["height"] + np.random.default_rng(1).normal(0, 50, len(rows)))


def predicted(data, rasters, **options):
    return gs.predict_map(
        LinearRegression(), data, rasters, target="y", layers="prediction", **options
    )


def test_an_earlier_map_is_no_feature(folder, plots, capsys):
    predicted(plots, folder, out=folder / "map.tif")
    with pytest.warns(UserWarning, match=r"Left out 'map\.tif' of the folder"):
        assert gs.Rasters(folder).names == ["height", "rain"]
    files = sorted(folder.iterdir())
    stacked = gs.extract(plots[["y", "geometry"]], files)
    with pytest.raises(ValueError, match=r"include 'map\.tif', a map that geosample made"):
        predicted(stacked, files)
    named = predicted(stacked, files, features=["prediction", "rain"])
    assert list(named.model.feature_names_in_) == ["prediction", "rain"]
    plots.to_file(folder.parent / "plots.gpkg")
    command = ["map", folder.parent / "plots.gpkg", "--target", "y", "-o", folder.parent / "out"]
    assert main([*map(str, command), "--rasters", *map(str, files)]) == 1
    assert "name the bands with --features" in capsys.readouterr().err


def test_a_folder_of_maps_alone_opens(tmp_path, folder, plots):
    (tmp_path / "maps").mkdir()
    predicted(plots, folder, out=tmp_path / "maps" / "map.tif")
    assert gs.Rasters(tmp_path / "maps").names == ["prediction"]


def test_records_and_background_join_as_classes(folder):
    stack = gs.Rasters(write(folder, rock=ROCK), categorical="rock")
    background = gs.sample_domain(stack, 200, random_state=0)
    records = gs.extract(background.loc[background["rock"] == 4, ["geometry"]], stack)
    assert set(records["rock"]) == {4}
    for rows in (records, gs.sample_domain(stack, 1)):
        assert list(pd.concat([rows, background])["rock"].cat.categories) == [1, 4, 9]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(height=d["height"] / 0.3048), r"'height' is 3\.2808 times its band"),
        (lambda d: d.assign(rain=(d["rain"] / 10).round()), r"'rain' is 0\.(1|099)\d* times"),
        (lambda d: d.assign(height=-d["height"]), "'height' is -1 times its band"),
        (
            lambda d: d.assign(rain=d["height"], height=d["rain"]),
            "'rain' has the values of the band 'height'",
        ),
    ],
)
def test_columns_in_other_units_than_their_bands(folder, plots, change, message):
    with pytest.warns(UserWarning, match=message):
        mapped = predicted(change(plots), folder)
    assert "the map is wrong" in repr(mapped)


def test_other_units_are_noticed_if_some_rows_are_zero(folder, plots):
    rain, dry = RAIN.copy(), plots.geometry[:12:4]
    rain[((CORNER[1] - dry.y) // CELL).astype(int), ((dry.x - CORNER[0]) // CELL).astype(int)] = 0
    few = gs.extract(plots[:12].drop(columns=["height", "rain"]), write(folder, rain=rain))
    assert (few["rain"][::4] == 0).all()
    with pytest.warns(UserWarning, match="'rain' is 10 times its band"):
        predicted(few.assign(rain=10 * few["rain"]), folder)


def test_another_year_or_a_field_measurement_draws_no_caution(folder, plots):
    noise = np.random.default_rng(2).normal(0, 150, len(plots))
    other = plots.assign(rain=1.2 * plots["rain"] + 40, height=plots["height"] + noise)
    assert "Caution" not in repr(predicted(other, folder))


def test_cells_that_one_band_leaves_blank_are_counted(folder, plots):
    height, rain = HEIGHT.copy(), RAIN.copy()
    height[:10] = rain[:10] = np.nan  # The sea is no hole.
    assert "blank" not in repr(predicted(plots, write(folder, height=height, rain=rain)))
    rain[-10:] = np.nan
    mapped = predicted(plots, write(folder, rain=rain))
    assert "About 20% of the cells with data are blank: rain had nodata" in mapped.notes


@pytest.fixture
def cells(folder):
    x, y = np.random.default_rng(0).uniform(400, SIDE * CELL - 400, (2, 30))
    shapes = shapely.buffer(shapely.points(CORNER[0] + x, CORNER[1] - y), 300)
    stands = gpd.GeoDataFrame({"cover": ["oak", "pine"] * 15}, geometry=shapes, crs=32633)
    with pytest.warns(UserWarning, match="conflicting values of 'cover'"):
        return gs.extract(stands, folder, how="cells")


def test_a_maps_own_folds_keep_training_polygons_whole(folder, cells):
    mapped = gs.predict_map(DecisionTreeClassifier(), cells, folder, target="cover")
    assert mapped.folds.labels().groupby(cells["source"]).nunique().max() == 1


def test_scores_say_when_folds_cut_through_training_polygons(cells):
    def scored(folds):
        study = {"target": "cover", "features": ["height", "rain"]}
        return gs.evaluate(DecisionTreeClassifier(), cells, folds, **study)

    cut = gs.spatial_block_cv(cells.geometry, random_state=0)
    with pytest.warns(UserWarning, match="group='source'"):
        assert "Cells of the same polygon" in repr(scored(cut))
    for folds in (gs.spatial_block_cv(cells, group="source", random_state=0), gs.vfold_cv(cells)):
        assert "Cells of the same polygon" not in repr(scored(folds))


def test_the_museums_that_records_came_from_are_no_polygons(folder):
    rows = gs.sample_domain(folder, 400, random_state=0).assign(occ=np.arange(400) % 3 == 0)
    rows["source"] = np.where(rows["occ"], (np.arange(400) // 3 % 12).astype(str), "background")
    study = {"target": "occ", "features": ["height", "rain"]}
    mapped = gs.predict_map(DecisionTreeClassifier(), rows, folder, **study)
    assert "group" not in mapped.folds.settings
    assert "polygon" not in repr(gs.evaluate(DecisionTreeClassifier(), rows, mapped.folds, **study))


def test_a_map_says_that_its_error_ignores_a_selection_on_the_same_rows(folder, plots):
    folds, study = gs.vfold_cv(plots, n_splits=3, random_state=0), {"target": "y"}
    chosen = gs.select_features(
        LinearRegression(), plots, folds, features=["height", "rain"], **study
    )
    for function in (gs.predict_map, gs.estimate_map_error):
        assert "ignores that selection" in repr(function(chosen.model, plots, folder, **study))
        assert "selection" not in repr(function(LinearRegression(), plots, folder, **study))
