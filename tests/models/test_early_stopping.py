from functools import partial

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import geosample as gs
from tests.support import FEATURES, landscape

ROUNDS = 120
validation_split = partial(gs.spatial_holdout, test_size=0.3, buffer="3 km", random_state=0)


@pytest.fixture
def plots():
    plots = landscape().sample(300)
    return plots.assign(weight=np.arange(300) % 3 + 1.0, code=(plots["forest"] == "yes") * 5 + 2)


@pytest.fixture
def folds(plots):
    return gs.spatial_block_cv(plots, n_splits=2, random_state=0)


def booster(library, kind, **options):
    options |= {"learning_rate": 0.6, "max_depth": 3, "random_state": 0}
    if library == "histogram":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=ROUNDS, **options)
    if library == "staged":
        return getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=ROUNDS, **options)
    prefix, quiet = ("XGB", {}) if library == "xgboost" else ("LGBM", {"verbose": -1})
    model = getattr(pytest.importorskip(library), prefix + kind)
    return model(n_estimators=ROUNDS, n_jobs=1, **options, **quiet)


def rounds(model):
    names = ("best_iteration", "best_iteration_", "n_iter_", "n_estimators_")
    return next(getattr(model, name) for name in names if hasattr(model, name))


def stopped(model, plots, folds, target="biomass", validation=validation_split, **options):
    options |= {"features": FEATURES, "validation": validation, "keep_models": True}
    return gs.evaluate(model, plots, folds, target=target, **options)


@pytest.mark.parametrize("target", ["biomass", "forest", "soil", "code"])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram", "staged"])
def test_every_library_stops_with_any_labels(plots, folds, library, target):
    model = booster(library, "Regressor" if target == "biomass" else "Classifier")
    pipeline = Pipeline([("skip", "passthrough"), ("rest", make_pipeline(StandardScaler(), model))])
    result = stopped(pipeline, plots, folds, target, sample_weight="weight")
    for fold, fitted in zip(folds, result.models, strict=True):
        train = plots.iloc[fold.train]
        own = train.iloc[validation_split(train)[0].train]
        np.testing.assert_allclose(fitted[-1][0].mean_, own[FEATURES].mean())
        assert rounds(fitted[-1][-1]) < ROUNDS / 2


@pytest.mark.parametrize("library", ["xgboost", "histogram"])
def test_the_same_as_by_hand(plots, folds, library):
    own = {"xgboost": {"early_stopping_rounds": 4}, "histogram": {"early_stopping": True}}
    model = booster(library, "Regressor", **own[library])
    result = stopped(model, plots, folds, sample_weight="weight").predictions.query("fold == 0")
    train = plots.iloc[folds[0].train]
    (X, y, w), (Xv, yv, wv) = (
        (rows[FEATURES], rows["biomass"], rows["weight"])
        for rows in (train.iloc[part] for part in next(validation_split(train).split()))
    )
    options = {
        "xgboost": {"eval_set": [(Xv, yv)], "sample_weight_eval_set": [wv], "verbose": False},
        "histogram": {"X_val": Xv, "y_val": yv, "sample_weight_val": wv},
    }
    expected = clone(model).fit(X, y, sample_weight=w, **options[library])
    test = plots[FEATURES].iloc[folds[0].test]
    np.testing.assert_allclose(result["predicted"], expected.predict(test))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram", "staged"])
def test_the_names_of_the_classes_change_nothing(plots, folds, library):
    plots["plain"] = (plots["forest"] == "yes").astype(int)
    plain, *renamed = (
        stopped(booster(library, "Classifier"), plots, folds, target).fold_scores
        for target in ("plain", "code", "forest")
    )
    np.testing.assert_allclose(renamed, [plain, plain])


def test_gradient_boosting_stops_its_patience_after_the_best_stage(plots, folds):
    model = stopped(booster("staged", "Regressor", n_iter_no_change=4), plots, folds).models[0]
    train = plots.iloc[folds[0].train]
    held = train.iloc[validation_split(train)[0].test]
    losses = [mean_squared_error(held["biomass"], p) for p in model.staged_predict(held[FEATURES])]
    assert np.argmin(losses) == len(losses) - 5


def test_no_test_row_is_seen_while_fitting_or_learning_a_threshold(plots):
    folds, seen = gs.spatial_holdout(plots, random_state=1), []
    spy = FunctionTransformer(lambda X: seen.append(set(X.index)) or X)
    model = make_pipeline(spy, booster("histogram", "Classifier"))
    stopped(model, plots, folds, "forest", threshold="max_tss")
    assert seen.pop() == set(plots.index[folds[0].test])
    assert set.union(*seen) == set(plots.index[folds[0].train])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram", "staged"])
def test_a_class_that_only_validation_has_is_learned(plots, library):
    folds = gs.spatial_holdout(plots, random_state=1)
    train = plots.iloc[folds[0].train]
    plots["soil"] = plots["soil"].astype(str)
    plots.loc[train.index[validation_split(train)[0].test[:3]], "soil"] = "bog"
    result = stopped(booster(library, "Classifier"), plots, folds, "soil")
    assert len(result.models[0].classes_) == plots["soil"].nunique()


@pytest.mark.parametrize(
    ("model", "validation", "message"),
    [
        (Ridge(), validation_split, "cannot be used with Ridge"),
        (GridSearchCV(booster("staged", "Regressor"), {}), validation_split, "with GridSearchCV"),
        (
            booster("histogram", "Regressor", early_stopping=False),
            validation_split,
            "early_stopping=",
        ),
        (booster("staged", "Regressor"), 0.2, "must be a function"),
        (booster("staged", "Regressor"), gs.vfold_cv, "got 10 splits"),
        (booster("staged", "Regressor"), lambda train: validation_split(train[::2]), "rows"),
        (booster("staged", "Regressor"), lambda train: validation_split(train[::-1]), "order"),
    ],
)
def test_refusals(plots, folds, model, validation, message):
    with pytest.raises((TypeError, ValueError, gs.FoldError), match=message):
        stopped(model, plots, folds, validation=validation)
