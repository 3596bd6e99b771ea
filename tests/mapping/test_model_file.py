import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import elapid
import geopandas as gpd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import geosample as gs

LAND = gs.datasets.make_landscape(resolution=16)
NUMBERS = ["elevation", "rainfall", "slope"]
GRID = LAND.grid.astype({"soil": "category"})
PLOTS = GRID.sample(70, random_state=0).set_axis([f"plot {n}" for n in range(70)])
FIXTURES = Path(__file__).parent / "models_1"


def fit(model, data=PLOTS, domain=GRID, **options):
    options = {"target": "biomass", "features": NUMBERS, "layers": "prediction"} | options
    return gs.fit_map(model, data, domain, random_state=0, **options)


def assert_same_maps(ours, theirs):
    assert ours.layers == theirs.layers
    for layer in ours.layers:
        pd.testing.assert_series_equal(ours[layer], theirs[layer], check_exact=True)


def reopened(fitted, **options):
    fitted.to_file("model.gsmodel", overwrite=True)
    return gs.read_map_model("model.gsmodel", **options)


def rewritten(change):
    """The saved file with its members changed, and valid checksums."""
    with zipfile.ZipFile("model.gsmodel") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile("changed.gsmodel", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "changed.gsmodel"


def encoded(model):
    soil = (OneHotEncoder(), make_column_selector(dtype_include="category"))
    return make_pipeline(make_column_transformer(soil, remainder=StandardScaler()), model)


WITH_SOIL = {"features": [*NUMBERS, "soil"], "layers": None}
MODELS = {
    "pipeline": (encoded(RandomForestRegressor(3, random_state=0)), WITH_SOIL),
    "xgboost": (
        xgboost.XGBClassifier(n_estimators=3, enable_categorical=True),
        WITH_SOIL | {"target": "forest", "pos_label": "no", "sample_weight": "elevation"},
    ),
    "lightgbm": (lightgbm.LGBMRegressor(n_estimators=3, verbose=-1), WITH_SOIL | {"level": 0.8}),
    "maxent": (
        elapid.MaxentModel(feature_types=["linear", "hinge"], n_hinge_features=3, n_cpus=1),
        {"target": "forest", "threshold": "prevalence", "layers": ["prediction", "prob_yes"]},
    ),
    "boosting": (HistGradientBoostingClassifier(max_iter=2), {"target": "soil"}),
    "decision": (
        RidgeClassifier(),
        {"target": "forest", "layers": None, "group": np.arange(70) // 3},
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::elapid", "ignore:::sklearn")
def test_another_process_makes_the_same_maps():
    expected = {}
    for name, (model, options) in MODELS.items():
        fitted = fit(model, **options)
        fitted.to_file(f"{name}.gsmodel")
        expected[name] = fitted.predict(GRID)
    script = f"""
import pickle, geosample as gs
grid = gs.datasets.make_landscape(resolution=16).grid
maps = {{name: gs.read_map_model(name + ".gsmodel").predict(grid) for name in {list(MODELS)}}}
found = {{k: ({{n: m[n] for n in m.layers}}, repr(m)) for k, m in maps.items()}}
open("maps.pickle", "wb").write(pickle.dumps(found))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for name, (layers, text) in pickle.loads(Path("maps.pickle").read_bytes()).items():
        assert list(layers) == expected[name].layers
        for layer, values in layers.items():
            pd.testing.assert_series_equal(values, expected[name][layer], check_exact=True)
        assert text == repr(expected[name])


def test_the_training_data_keeps_its_types_and_opens_in_a_gis():
    n = len(PLOTS)
    columns = {
        "day": pd.date_range("2020-01-01", periods=n, tz="Europe/Oslo"),
        "fid": np.arange(n, dtype=np.int8),
        "owner": np.where(np.arange(n) % 3, "state", None),
        "count": pd.array([None, *range(n - 1)], "Int32"),
        "wet": np.arange(n) % 2 == 0,
        "single": np.linspace(0, 1, n, dtype=np.float32),
        "zone": pd.Categorical(np.arange(n) % 2, [1, 0, 7], ordered=True),
    }
    data = PLOTS.assign(**columns)
    data = data.set_geometry(data.buffer(50))
    model = make_pipeline(make_column_transformer(("passthrough", ["single"])), Ridge())
    constants = {"day": data["day"].iloc[3], "owner": "state", "wet": True}
    fitted = fit(model, data, data, features=list(columns), constants=constants)
    again = reopened(fitted)
    pd.testing.assert_frame_equal(again.data, fitted.data, check_exact=True)
    assert again.data.crs == data.crs
    assert again._state.schema.constants == constants
    stored = gpd.read_file(zipfile.ZipFile("model.gsmodel").extract("training.gpkg"))
    assert stored["biomass"].tolist() == PLOTS["biomass"].tolist()


def test_no_class_of_geosample_is_stored():
    folds = gs.vfold_cv(PLOTS, n_splits=2, random_state=0)
    study = {"target": "biomass", "features": NUMBERS}
    selected = gs.select_features(Ridge(), PLOTS, folds, **study).model
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e5]}, cv=folds, scoring=lambda m, *_: m.alpha)
    calibrated = CalibratedClassifierCV(GaussianNB(), cv=folds)
    for fitted in (fit(selected, features=None), fit(search), fit(calibrated, target="forest")):
        assert_same_maps(reopened(fitted).predict(GRID), fitted.predict(GRID))
        assert gs.methods(gs.read_map_model("model.gsmodel")) == gs.methods(fitted)
        estimator = zipfile.ZipFile("model.gsmodel").read("estimator.skops")
        assert b"geosample" not in zipfile.ZipFile(io.BytesIO(estimator)).read("schema.json")


def test_data_without_a_crs_and_with_a_feature_named_geometry():
    data = PLOTS.set_crs(None, allow_override=True).rename_geometry("shape")
    data["geometry"] = data["slope"]
    fitted = fit(Ridge(), data, data, features=["elevation", "geometry"])
    pd.testing.assert_frame_equal(reopened(fitted).data, fitted.data)
    assert fitted.data["geometry"].equals(data["slope"].rename("geometry"))


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = float(np.mean(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_other_types_are_named_and_load_once_trusted():
    fitted = fit(Mean())
    with pytest.raises(TypeError, match=r"not trusted.*test_model_file\.Mean"):
        reopened(fitted)
    assert reopened(fitted, trusted=[Mean]).model.mean_ == fitted.model.mean_


def test_a_function_in_the_file_is_never_called():
    fit(Ridge()).to_file("model.gsmodel")
    model = make_pipeline(FunctionTransformer(np.save, kw_args={"arr": 1}), Ridge())
    path = rewritten(lambda members: members.update({"estimator.skops": skops.io.dumps(model)}))
    with pytest.raises(TypeError, match=r"not trusted.*numpy\.save"):
        gs.read_map_model(path)


def test_a_model_that_cannot_be_stored_leaves_no_file():
    fitted = fit(make_pipeline(FunctionTransformer(lambda X: X), Ridge()))
    with pytest.raises(ValueError, match=r"cannot be stored.*lambda"):
        fitted.to_file("model.gsmodel")
    assert not list(Path().iterdir())


def test_damaged_and_foreign_files_are_refused():
    fitted = fit(RandomForestRegressor(2, random_state=0))
    fitted.to_file("model.gsmodel")
    with pytest.raises(FileExistsError):
        fitted.to_file("model.gsmodel")
    whole = Path("model.gsmodel").read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 3] ^= 1
    contents = {
        "damaged": [whole[: len(whole) // 2], flipped],
        "not a map model": [b"", pickle.dumps(Ridge()), skops.io.dumps(Ridge())],
    }
    for message, files in contents.items():
        for content in files:
            Path("other").write_bytes(content)
            with pytest.raises(ValueError, match=message):
                gs.read_map_model("other")

    def newer(members):
        manifest = json.loads(members["manifest.json"]) | {"format_version": 2}
        members["manifest.json"] = json.dumps(manifest)

    def with_estimator(change):
        model = pickle.loads(pickle.dumps(fitted.model))
        change(model.estimators_[0].tree_)
        return lambda members: members.update({"estimator.skops": skops.io.dumps(model)})

    changes = [
        ("Upgrade geosample", newer),
        ("damaged", lambda members: members.pop("arrays.npz")),
        ("damaged", lambda members: members.update({"training.gpkg": b"<OGRVRTDataSource/>"})),
        ("other predictions.*training.gpkg", with_estimator(lambda tree: tree.value.fill(0))),
        ("nodes that", with_estimator(lambda tree: tree.children_left.fill(10**9))),
        ("features that", with_estimator(lambda tree: tree.feature.fill(10**9))),
    ]
    for message, change in changes:
        with pytest.raises(ValueError, match=message):
            gs.read_map_model(rewritten(change))


@pytest.mark.parametrize("name", ["biomass", "forest"])
def test_files_of_format_1_open(name):
    fitted = gs.read_map_model(FIXTURES / f"{name}.gsmodel")
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    domain = fitted.data.head(len(expected)).assign(elevation=expected["elevation"].to_numpy())
    mapped = fitted.predict(domain)
    assert "expected_error" in mapped.layers
    assert len(fitted.folds) == 5
    for layer in expected.columns[1:]:
        assert mapped[layer].tolist() == pytest.approx(expected[layer].tolist())
