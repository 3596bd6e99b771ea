from pathlib import Path

import numpy as np
import pytest
from pyproj import CRS
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import geosample as gs
from geosample.mapping.domain_description import describe_crs
from tests.support import FEATURES, landscape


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
        "120 rows", "EPSG:32633", "into 3 kNNDM folds", "seed 7",
        "gmd-17-5897-2024",
        "slope and noise",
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
    assert "For the map of biomass, Ridge() was fitted" in text


def test_a_model_that_is_scored_and_mapped_is_described_once():
    plots, features = landscape().sample(60), ["slope", "soil"]
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"])), Ridge())
    result = gs.evaluate(model, plots, gs.vfold_cv(plots), target="biomass", features=features)
    mapped = gs.predict_map(
        model, plots, plots, target="biomass", features=features[::-1], layers="prediction"
    )
    for text in (gs.methods([result, mapped]), gs.methods([mapped, result]), gs.methods(mapped)):
        assert text.count("Ridge") == text.count("; soil was categorical)") == 1
        assert "the model was fitted on all 60 rows" in text


def test_a_categorical_band_that_the_data_holds_as_numbers_is_named():
    plots, study = landscape().sample(60), {"features": "elevation", "layers": "prediction"}
    is_high = (plots["elevation"] > plots["elevation"].median()).rename("high")
    gs.predict_map(GaussianNB(), plots, landscape().rasters, target=is_high, out="z.tif", **study)
    zones = gs.Rasters({"zone": "z.tif"}, categorical="zone")
    plots = gs.extract(plots, zones).astype({"zone": int})
    mapped = gs.predict_map(Ridge(), plots, zones, target="biomass", layers="prediction")
    assert "zone was categorical, but reached the model as numbers" in gs.methods(mapped)


def mapped_by(model):
    land = landscape()
    options = {"target": "biomass", "features": FEATURES, "layers": "prediction"}
    return gs.predict_map(model, land.sample(60), land.rasters, **options)


def test_preprocessing_and_the_members_of_an_ensemble_are_named():
    members = [("a", Ridge(alpha=3)), ("b", DecisionTreeRegressor(max_depth=2))]
    text = gs.methods(mapped_by(make_pipeline(StandardScaler(), PCA(2), VotingRegressor(members))))
    assert "StandardScaler(), then PCA(n_components=2)." in text
    assert "Ridge(alpha=3) and DecisionTreeRegressor(max_depth=2)" in text


def test_a_search_gives_its_choice():
    mapped = mapped_by(GridSearchCV(Ridge(), {"alpha": np.array([0.5, 1e9])}, cv=2))
    assert "the search chose alpha=0.5." in gs.methods(mapped)


def test_rasters_are_given_with_their_resolution_and_crs_but_not_their_whole_path():
    Path("2030").mkdir()
    mapped = mapped_by(Ridge())
    mapped.to_file("2030/first.tif")
    stack = gs.Rasters({"first": "2030/first.tif"})
    plots = gs.extract(landscape().sample(60), stack)
    text = gs.methods(gs.predict_map(Ridge(), plots, stack, target="biomass", layers="prediction"))
    (height, width), size = stack.shape, np.diff(mapped.to_xarray()["x"])[0] / 1000
    assert "read from first.tif in 2030/." in text
    assert f"{height} rows and {width} columns of {size:.4g} km in EPSG:32633" in text
    assert "weighted by the ground area" in text
    assert Path.cwd().name not in text


def test_names_label_results_of_one_kind_and_plain_tables_add_nothing():
    plots = landscape().sample(60)
    few, many = gs.vfold_cv(plots, n_splits=2), gs.vfold_cv(plots, n_splits=3)
    text = gs.methods({"Few": few, "Many": many, "Plots": plots})
    assert text.startswith("Few: The 60 rows")
    assert text.replace("Few: ", "").replace("Many: ", "") == gs.methods([few, many])


@pytest.mark.parametrize("shift", ["", "+towgs84=1,2,3"])
def test_a_projection_without_a_code_is_given_by_its_parameters(shift):
    crs = CRS(f"+proj=laea +lat_0=47.25 +lon_0=8.5 +ellps=GRS80 {shift}")
    assert "Lambert Azimuthal Equal Area" in describe_crs(crs)
    assert "latitude of natural origin 47.25, longitude of natural origin 8.5" in describe_crs(crs)
