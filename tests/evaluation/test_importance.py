import joblib
import numpy as np
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn import inspection
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import geosample as gs
from tests.support import FEATURES, landscape, scattered


def evaluated(model, features=FEATURES, **options):
    plots = landscape().sample(600)
    folds = gs.spatial_block_cv(plots, n_splits=3, random_state=0)
    return plots, gs.evaluate(model, plots, folds, target="biomass", features=features, **options)


def test_permutation_agrees_with_scikit_learn():
    plots, result = evaluated(LinearRegression(), keep_models=True)
    ours = gs.permutation_importance(result, metric="rmse", n_repeats=15, random_state=0)
    for number, (fold, model) in enumerate(zip(result.folds, result.models, strict=True)):
        test = plots.iloc[fold.test]
        theirs = inspection.permutation_importance(
            model,
            test[FEATURES],
            test["biomass"],
            scoring="neg_root_mean_squared_error",
            n_repeats=15,
            random_state=0,
        )
        assert (
            np.abs(ours.by_fold.loc[number] - theirs.importances_mean) < theirs.importances_std
        ).all()
    with joblib.parallel_config(backend="threading"):
        refitted = gs.permutation_importance(
            evaluated(LinearRegression())[1], metric="rmse", n_repeats=15, random_state=0, n_jobs=2
        )
    assert np.allclose(refitted.by_fold, ours.by_fold)


def test_a_group_is_shuffled_as_one():
    data = scattered(300).assign(twin=lambda d: d["u"] + d["v"] / 100)
    result = gs.evaluate(
        LinearRegression(),
        data,
        gs.vfold_cv(data, random_state=0),
        target="v",
        features=["u", "twin"],
    )
    groups = {"alone": "u", "both": ["u", "twin"]}
    table = gs.permutation_importance(result, groups=groups, random_state=0).table["importance"]
    assert table["both"] == pytest.approx(2, abs=0.4)
    assert table["alone"] > 1_000


def test_single_test_rows_cannot_be_shuffled():
    data = scattered(20)
    result = gs.evaluate(
        LinearRegression(), data, gs.vfold_cv(data, n_splits=None), target="v", features=["u"]
    )
    with pytest.raises(gs.FoldError, match="fewer, larger folds"):
        gs.permutation_importance(result, metric="mae")


def test_coefficients_are_standardised_and_gathered_by_feature():
    columns = make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough")
    model = GridSearchCV(make_pipeline(columns, LinearRegression()), {}, cv=2)
    plots, result = evaluated(model, [*FEATURES, "soil"])
    found = gs.model_importance(result).by_fold.loc[0]
    train = plots.iloc[result.folds[0].train]
    X = train[FEATURES].assign(clay=train["soil"] == "clay", loam=train["soil"] == "loam")
    plain = LinearRegression().fit(StandardScaler().fit_transform(X), train["biomass"])
    assert sorted(found.index) == sorted([*FEATURES, "soil"])
    assert found[FEATURES].to_numpy() == pytest.approx(np.abs(plain.coef_[:5]))


def test_a_model_gives_its_own_importances_or_says_it_has_none():
    _, result = evaluated(DecisionTreeRegressor(random_state=0), keep_models=True)
    expected = np.mean([model.feature_importances_ for model in result.models], axis=0)
    assert gs.model_importance(result).table["importance"][FEATURES].to_numpy() == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="permutation_importance"):
        gs.model_importance(evaluated(KNeighborsRegressor())[1])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_custom_metric_may_point_either_way(sign):
    _, result = evaluated(LinearRegression())
    own = gs.permutation_importance(
        result, metric=lambda a, b: sign * np.abs(a - b).mean(), random_state=0
    )
    assert np.allclose(
        own.by_fold, gs.permutation_importance(result, metric="mae", random_state=0).by_fold
    )
    assert own.table["importance"]["rainfall"] > 1


def test_a_step_named_like_a_feature_gets_no_credit():
    columns = make_column_transformer((StandardScaler(), ["slope", "noise"]))
    columns.transformers[0] = ("rainfall", *columns.transformers[0][1:])
    _, result = evaluated(make_pipeline(columns, LinearRegression()))
    assert list(gs.model_importance(result).table.index) == ["slope", "noise"]


def importances(model, target="y"):
    """Of `temp`, `temp_max` and `v`, only the first matters."""
    data = (
        scattered(400).rename(columns={"u": "temp"}).assign(temp_max=lambda d: np.roll(d["v"], 9))
    )
    data = data.assign(y=3 * data["temp"], band=np.digitize(data["temp"], [-0.5, 0.5]))
    folds = gs.vfold_cv(data, n_splits=2, random_state=0)
    result = gs.evaluate(model, data, folds, target=target, features=["v", "temp_max", "temp"])
    return gs.model_importance(result).table["importance"]


@pytest.mark.parametrize(
    "step",
    [
        PolynomialFeatures(2),
        SplineTransformer(),
        FunctionTransformer(lambda X: X.to_numpy()[:, ::-1]),
        FunctionTransformer(lambda X: X[["temp", "v"]].set_axis(["v", "temp"], axis=1)),
        make_pipeline(StandardScaler(copy=False), PolynomialFeatures(2)),
    ],
)
def test_credit_goes_to_the_feature_behind_a_column(step):
    found = importances(make_pipeline(step, LinearRegression()))
    assert found["temp"] == pytest.approx(3, abs=0.2)
    assert found.drop("temp").max() < 0.01


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (
            make_sampling_pipeline(RandomOverSampler(), StandardScaler(), LogisticRegression()),
            "band",
        ),
        (XGBRegressor(booster="gblinear", n_jobs=1), "y"),
        (XGBClassifier(booster="gblinear", n_jobs=1), "band"),
    ],
)
def test_samplers_and_linear_boosters(model, target):
    found = importances(model, target)
    assert found["temp"] > 5 * found.drop("temp").max()


def test_columns_that_mix_features_keep_their_own_name_or_are_refused():
    assert set(importances(make_pipeline(PCA(2), LinearRegression())).index) == {"pca0", "pca1"}
    with pytest.raises(ValueError, match="permutation_importance"):
        importances(
            make_pipeline(FunctionTransformer(lambda X: X.cumsum(axis=1)), LinearRegression())
        )


def test_mixed_dtypes_and_scorers_shuffle_as_floats_do():
    plots, result = evaluated(LinearRegression())
    mixed = gs.evaluate(
        LinearRegression(),
        plots.astype({"rainfall": int}),
        result.folds,
        target="biomass",
        features=FEATURES,
    )
    own = gs.permutation_importance(
        mixed, metric=lambda model, X, y: model.score(X, y), random_state=0
    )
    assert np.allclose(own.by_fold, gs.permutation_importance(result, random_state=0).by_fold)
