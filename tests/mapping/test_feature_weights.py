"""A map's feature weights follow what the model depends on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import geosample as gs
from geosample.mapping.feature_weights import feature_weights
from geosample.models.learner import Learner
from tests.support import points, real_data

APPLICABILITY = {"layers": ["prediction", "applicable"], "random_state": 0, "progress": False}


def weights_of(model, data, **options):
    learner = Learner(model, data, target="y", features=["a", "b", "c"], **options)
    return feature_weights(learner, learner.fit(np.arange(len(data)), "the data"), 0)


def plots(n=300):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, n)) * [[1], [50], [0.1]]
    return points(rng.uniform(0, 1e5, (n, 2)), a=a, b=b, c=c)


@given(st.lists(st.floats(0.1, 3), min_size=3, max_size=3), st.sampled_from([40, 3_000, 12_000]))
def test_an_exact_linear_model_gets_the_deviation_of_each_term(slopes, n):
    data = plots(n)
    terms = data[["a", "b", "c"]] * slopes / [1, -50, 0.1]
    found = weights_of(LinearRegression(), data.assign(y=terms.sum(axis=1)))
    np.testing.assert_allclose(found, terms.std() / terms.std().max(), rtol=0.06)


def test_a_noisy_linear_model_agrees_with_the_permutation_importance_of_scikit_learn():
    data = plots(3_000)
    X, noise = data[["a", "b", "c"]], np.random.default_rng(1).normal(size=len(data))
    y, scoring = X @ [2, 0.02, 5] + noise, "neg_root_mean_squared_error"
    model = LinearRegression().fit(X, y)
    theirs = permutation_importance(model, X, y, scoring=scoring, random_state=0).importances_mean
    np.testing.assert_allclose(weights_of(model, data.assign(y=y)), theirs / theirs.max(), rtol=0.1)


@pytest.mark.parametrize("n_visits", [1, 3])
def test_boosted_trees_give_little_weight_to_the_noise_that_they_fit(n_visits):
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("noise")
    data = plots().assign(**noise, y=lambda d: d["a"] + rng.normal(size=300), site=range(300))
    data = pd.concat([data] * n_visits, ignore_index=True)
    study = {"target": "y", "features": ["a", *noise], "group": "site"}
    fitted = gs.fit_map(XGBRegressor(n_jobs=1), data, data, **study, **APPLICABILITY)
    assert fitted.weights["a"] == 1
    assert fitted.weights[noise.columns].median() < 0.03


def test_a_sample_weight_counts_as_repeated_rows():
    data = plots().assign(w=np.where(np.arange(300) < 250, 1, 20))
    data = data.assign(b=data["b"] / 50 / data["w"], y=lambda d: d["a"] + d["b"])
    weighted = weights_of(LinearRegression(), data, sample_weight="w")
    repeated = weights_of(LinearRegression(), data.loc[data.index.repeat(data["w"])])
    np.testing.assert_allclose(weighted, repeated, rtol=0.1)
    assert weighted["b"] < 0.6


def test_features_that_the_model_refuses_when_shuffled_count_fully():
    data = plots().assign(y=lambda d: d["a"], b=np.arange(300) % 2, c=lambda d: 1 - d["b"])
    ratio = FunctionTransformer(lambda X: X.assign(b=X["b"] / (X["b"] + X["c"])))
    assert weights_of(make_pipeline(ratio, LinearRegression()), data).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(class_weight="balanced"),
        XGBClassifier(n_estimators=10, max_depth=2, scale_pos_weight=10, n_jobs=1),
        LinearSVC(),
        OutputCodeClassifier(LogisticRegression(), random_state=1, code_size=3),
    ],
    ids=["class weights", "XGBoost", "decision values", "labels only"],
)
def test_any_classifier_depends_on_the_feature_that_sets_the_class(model):
    data = plots()
    found = weights_of(model, data.assign(y=data["a"] > 1.3))
    assert found["a"] == 1
    assert found[["b", "c"]].max() < 0.1


def test_a_class_without_weight_and_categories_are_handled():
    data = plots().assign(y=lambda d: np.digitize(d["a"], [0, 1]))
    assert weights_of(LinearSVC(), data, sample_weight=data["y"] < 2).idxmax() == "a"
    data = data.assign(y=1.0 * (data["c"] > 0), c=pd.Categorical(np.where(data["c"] > 0, "u", "v")))
    model = XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1)
    assert weights_of(model, data).tolist() == [0.001, 0.001, 1]


def test_a_constant_model_weights_all_features_equally():
    assert weights_of(DummyRegressor(), plots().assign(y=np.arange(300.0))).tolist() == [1, 1, 1]


def test_a_map_says_when_it_is_applicable_beyond_the_range_of_a_weak_feature():
    data = plots().assign(y=lambda d: d["a"])
    study = {"target": "y", "features": ["a", "b"], **APPLICABILITY}
    fitted = gs.fit_map(LinearRegression(), data, data, **study)
    assert "although" not in repr(fitted.predict(data))
    beyond = data.assign(b=np.where(data.index < 120, data["b"].max() + 1, data["b"]))
    assert "40% of the map counts as applicable although" in repr(fitted.predict(beyond))


@pytest.mark.parametrize("option", [{"progress": "often"}, {"n_jobs": 0}])
def test_options_are_checked_although_no_fold_is_fitted(option):
    data = plots().assign(y=lambda d: d["a"])
    with pytest.raises(ValueError, match=next(iter(option))):
        gs.fit_map(LinearRegression(), data, data, target="y", **APPLICABILITY | option)


@pytest.mark.slow
def test_class_weights_do_not_hide_a_warmer_climate():
    survey = pd.read_parquet(real_data("disdat/CAN_test.parquet")).drop_duplicates(["x", "y"])
    survey = gs.project(gs.from_xy(survey.sample(1_000, random_state=0), x="x", y="y", crs=4008))
    features = ["alt", "ontprec", "ontprec4", "ontprecsd", "onttemp", "onttmin4", "watdist"]
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    fitted = gs.fit_map(model, survey, survey, target="can18", features=features, **APPLICABILITY)
    slopes = pd.Series(model.fit(survey[features], survey["can18"])[-1].coef_[0], features)
    assert abs(slopes["onttmin4"]) > 0.7 * slopes.abs().max()
    assert fitted.weights["onttmin4"] > 0.4
    warmer = survey.assign(onttmin4=survey["onttmin4"] + 4 * survey["onttmin4"].std())
    assert fitted.predict(warmer)["applicable"].mean() < 0.5
