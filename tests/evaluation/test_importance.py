import numpy as np
import pytest
from sklearn import inspection
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import geosample as gs
from tests.support import FEATURES, landscape, scattered


def evaluated(model, features=FEATURES, **options):
    plots = landscape().sample(600)
    folds = gs.spatial_block_cv(plots, n_splits=3, random_state=0)
    return plots, gs.evaluate(model, plots, folds, target="biomass", features=features, **options)


def test_permutation_agrees_with_scikit_learn():
    plots, result = evaluated(LinearRegression(), keep_models=True)
    ours = gs.permutation_importance(result, metric="rmse", n_repeats=40, random_state=0)
    for number, (fold, model) in enumerate(zip(result.folds, result.models, strict=True)):
        test = plots.iloc[fold.test]
        theirs = inspection.permutation_importance(
            model,
            test[FEATURES],
            test["biomass"],
            scoring="neg_root_mean_squared_error",
            n_repeats=40,
            random_state=0,
        )
        assert (
            np.abs(ours.by_fold.loc[number] - theirs.importances_mean) < theirs.importances_std
        ).all()
    refitted = gs.permutation_importance(
        evaluated(LinearRegression())[1], metric="rmse", n_repeats=40, random_state=0, n_jobs=2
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


def test_single_test_rows_can_not_be_shuffled():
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
def test_an_own_metric_may_point_either_way(sign):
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
