"""Selection against CAST, and against brute force through scikit-learn and `evaluate`."""

import pickle
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from elapid import MaxentModel
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import geosample as gs
from tests.support import EXPECTED, reference

FEW = ["noise", "smooth", "wave", "patchy"]
STUDY = {"target": "response", "features": FEW}


@cache
def survey():
    data = reference("selection")[:150]
    return data.assign(
        kind=np.where(data["response"] > data["response"].median(), "present", "absent"),
        soil=np.where(data["smooth"] > 0, "clay", "sand"),
        weight=np.random.default_rng(0).uniform(0.1, 3, len(data)),
    )


def halves(data):
    return gs.vfold_cv(data, n_splits=2, random_state=0)


def select(model, data=None, folds=None, **options):
    data = survey() if data is None else data
    return gs.select_features(model, data, folds or halves(data), **(STUDY | options))


def unguarded(found):
    """The chosen model, without its record of the rows that `evaluate` would reject."""
    if callable(found.model):
        return lambda train: found.model(train).set_params(keep__selected_on=None)
    return found.model.set_params(keep__selected_on=None)


def assert_scored_as_evaluate(found, model, data=None, column="mean", **options):
    """Every set that was tried, with `model` an estimator or a function from features to one."""
    for row in found.table.itertuples():
        features = list(row.features)
        result = gs.evaluate(
            model if hasattr(model, "fit") else model(features),
            survey() if data is None else data,
            found.folds,
            **(STUDY | {"features": features, "metrics": found.metric} | options),
        )
        assert row.score == pytest.approx(result.summary()[column].item(), 1e-9, nan_ok=True)


def test_forward_matches_cast():
    data = reference("selection")
    folds, features = gs.Folds.from_labels(data, "district"), list(data.loc[:, "smooth":"small"])
    found = select(LinearRegression(), data, folds, features=features)
    assert found.features == EXPECTED["selection"]["features"]
    np.testing.assert_allclose(found.summary()["score"][:3], EXPECTED["selection"]["rmse"], 1e-9)
    assert found.summary()["chosen"].tolist() == [False, False, True, False]
    assert len(found.table) == 28 + 6 + 5 + 4
    assert "optimistic" in repr(found)
    assert "gs.evaluate(lambda train" in repr(found)
    assert [tick.get_text() for tick in found.plot().get_yticklabels()][1] == "+ rough  (3)"


@pytest.mark.parametrize("model", [Ridge(30), RandomForestRegressor(2, random_state=0)])
def test_exhaustive_and_backward_against_brute_force(model):
    data, options = survey(), {"cv": halves(survey()), "scoring": "neg_root_mean_squared_error"}
    errors = {
        subset: -cross_val_score(model, data[list(subset)], data["response"], **options).mean()
        for size in range(1, 5)
        for subset in combinations(FEW, size)
    }
    found = select(model, method="exhaustive")
    assert found.table.set_index("features")["score"].to_dict() == pytest.approx(errors, 1e-9)
    assert tuple(found.features) == min(errors, key=errors.get)
    kept = tuple(FEW)
    while len(kept) > 1:
        fewer = min(combinations(kept, len(kept) - 1), key=errors.get)
        if errors[fewer] > errors[kept]:
            break
        kept = fewer
    assert tuple(select(model, method="backward").features) == kept


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(fit_intercept=False)])
def test_linear_models_on_awkward_columns(model):
    data = survey().assign(
        twice=2 * survey()["smooth"],
        flat=0.1,
        far=5e6 + survey().geometry.x,
        tiny=lambda d: d["wave"] / 1e4,
    )
    features = ["smooth", "twice", "flat", "far", "tiny"]
    features = features if isinstance(model, LinearRegression) else features[:3]
    found = select(model, data, features=features, sample_weight="weight")
    assert_scored_as_evaluate(found, model, data, sample_weight="weight")


def test_a_copy_of_a_feature_is_not_kept():
    data = survey().assign(copy=survey()["smooth"] * 3)
    for method in ("forward", "backward", "exhaustive"):
        found = select(
            LinearRegression(), data, features=["smooth", "patchy", "copy"], method=method
        )
        assert len(found.features) == 2


@pytest.mark.parametrize(
    "metric",
    [
        *("r2", "mae", "neg_mean_squared_error", metrics.median_absolute_error, metrics.r2_score),
        metrics.make_scorer(metrics.mean_absolute_error, greater_is_better=False),
        lambda observed, predicted: observed.std() / max((observed - predicted).std(), 1e-300),
        lambda observed, predicted: np.corrcoef(observed, predicted)[0, 1] ** 2,
        lambda estimator, X, y: estimator.score(X[list(estimator.feature_names_in_)], y),
    ],
)
def test_the_direction_of_any_metric(metric):
    assert {"smooth", "patchy"} <= set(select(Ridge(), metric=metric, method="backward").features)


@pytest.mark.parametrize("size", [abs, float])
def test_bias_is_brought_near_zero(size):
    def bias(observed, predicted):
        return size(np.mean(predicted - observed))

    folds = gs.Folds.from_labels(survey(), "district")
    found = select(Ridge(), folds=folds, metric=bias, method="exhaustive")
    assert abs(found.score) == found.table["score"].abs().min()


@pytest.mark.parametrize(
    ("model", "target"), [(Ridge(), "response"), (LogisticRegression(), "kind")]
)
def test_leave_one_out_is_pooled(model, target):
    data = survey()[:10]
    folds = gs.Folds.from_labels(data, np.arange(10))
    found = select(model, data, folds, target=target, features=FEW[:3])
    assert_scored_as_evaluate(found, model, data, "pooled", target=target)


def test_folds_that_do_not_define_the_metric():
    data, model = survey(), LogisticRegression()
    is_present, turn = (data["kind"] == "present").to_numpy(), np.arange(150) % 3
    some = gs.Folds.from_labels(data, np.where(is_present, turn % 2, turn))
    study = {"target": "kind", "features": FEW[:2], "min_features": 1}
    found = select(model, folds=some, **study)
    assert_scored_as_evaluate(found, model, target="kind")
    assert "defined in 2 of 3 folds" in repr(found)
    found = select(model, folds=gs.Folds.from_labels(data, turn % 2 + 2 * is_present), **study)
    assert_scored_as_evaluate(found, model, column="pooled", target="kind")
    with pytest.raises(gs.FoldError, match="undefined in every fold"):
        select(Ridge(), metric=lambda observed, predicted: np.nan)


def test_a_set_cannot_win_by_leaving_a_fold_undefined():
    def scorer(estimator, X, y):
        return (np.nan if 0 in X.index else 9) if "noise" in X else estimator.score(X, y)

    assert "noise" not in select(Ridge(), metric=scorer, method="exhaustive").features


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (XGBClassifier(n_estimators=3, n_jobs=1), {"metrics": "brier"}),
        (MaxentModel(feature_types=["linear"], use_sklearn=True), {}),
        (LogisticRegression(), {"metrics": "tss", "threshold": "max_tss"}),
        (LogisticRegression(), {"metrics": "matched_auc"}),
        (
            XGBClassifier(n_estimators=5, n_jobs=1),
            {"validation": lambda train: gs.spatial_holdout(train, random_state=0)},
        ),
        (LinearSVC(), {"metrics": "f1", "pos_label": "absent", "sample_weight": "weight"}),
    ],
)
def test_classifiers(model, options):
    options = {"target": "kind", **options}
    named = {key.replace("metrics", "metric"): value for key, value in options.items()}
    found = select(model, features=FEW[1:3], min_features=1, **named)
    column = "pooled" if found.metric == "matched_auc" else "mean"
    assert_scored_as_evaluate(found, model, column=column, **options)
    again = gs.evaluate(unguarded(found), survey(), found.folds, features=FEW, **options)
    assert again.summary().loc[found.metric, column] == pytest.approx(found.score)


@pytest.mark.parametrize(
    "text",
    [
        ["soil"],
        [1],
        [-2],
        slice(1, 2),
        slice("soil", "soil"),
        [False, True, False],
        make_column_selector("soil"),
    ],
)
def test_column_transformers_in_every_form(text):
    def model(at):
        encode = make_column_transformer((OneHotEncoder(), at), remainder=StandardScaler())
        pipeline = make_pipeline(encode, Ridge())
        return GridSearchCV(pipeline, {"ridge__alpha": [1]}, cv=2) if text == [1] else pipeline

    features = ["noise", "soil", "patchy"]
    found = select(model(text), features=features, method="backward", min_features=2)
    assert found.features == ["soil", "patchy"]
    assert_scored_as_evaluate(found, lambda kept: model(["soil"] if "soil" in kept else []))


def test_features_that_the_pipeline_drops_are_not_candidates():
    scale = make_column_transformer((StandardScaler(), ["smooth", "patchy"]))
    found = select(make_pipeline(scale, Ridge()), method="exhaustive")
    assert len(found.table) == 3
    assert "dropped by the model: 'noise', 'wave'" in repr(found)


def test_options_by_column_follow_their_features():
    def model(kept):
        signs = [-1 if name == "smooth" else 0 for name in kept]
        text = [name for name in kept if name == "soil"] or None
        return HistGradientBoostingRegressor(
            max_iter=2, monotonic_cst=signs, categorical_features=text
        )

    data, features = survey().astype({"soil": "category"}), ["soil", "smooth", "patchy"]
    assert_scored_as_evaluate(select(model(features), data, features=features), model, data)


def test_the_model_is_unfitted_and_uses_only_the_chosen():
    data, found = survey(), pickle.loads(pickle.dumps(select(Ridge())))
    model = pickle.loads(pickle.dumps(clone(found.model))).fit(data, data["response"])
    plain = Ridge().fit(data[found.features], data["response"])
    np.testing.assert_allclose(
        model.predict(data[found.features[::-1]]), plain.predict(data[found.features])
    )
    found.model.fit(data, data["response"])
    assert not hasattr(found.model[-1], "coef_")


def test_nesting_removes_the_optimism():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 7))).add_prefix("f")
    data, study = survey()[:40].join(noise), {"target": "f0", "features": list(noise)[1:]}
    search = {"min_features": 1, **study}
    result = gs.evaluate(
        lambda train: select(Ridge(), train, **search).model,
        data,
        folds := halves(data),
        keep_models=True,
        **study,
    )
    assert result.summary().loc["rmse", "mean"] > select(Ridge(), data, **search).score
    for fold, model in zip(folds, result.models, strict=True):
        assert model["keep"].features == select(Ridge(), data.iloc[fold.train], **search).features
    assert set(gs.model_importance(result).table.index) <= set(noise)


def test_refusals():
    wide = survey().join(pd.DataFrame(np.eye(150, 13)).add_prefix("f"))
    by_position = make_column_transformer((StandardScaler(), [0]))
    for model, options, message in [
        (Ridge(), {"method": "best"}, "method must be one of"),
        (Ridge(), {"metric": ["rmse", "r2"]}, "one metric"),
        (Ridge(), {"metric": "roc_auc"}, "needs a classifier"),
        (Ridge(), {"pos_label": 1}, "pos_label can"),
        (Ridge(), {"threshold": 0.5}, "threshold"),
        (Ridge(), {"metric": "null_auc"}, "same for any features"),
        (Ridge(), {"min_features": 5}, "from 1 to 4"),
        (Ridge(), {"data": survey()[::-1], "folds": halves(survey())}, "order"),
        (Ridge(), {"data": wide, "features": list(wide)[-13:], "method": "exhaustive"}, "4,095"),
        (Ridge(), {"features": ["soil", "wave"]}, "'soil', 'wave'.*Encode the text"),
        (Ridge(-1), {}, "alpha"),
        (make_pipeline(PCA(3), Ridge()), {}, "min_features"),
        (make_pipeline(PCA(), by_position, Ridge()), {}, "by position"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(model, **options)
