"""The methods paragraph names everything that is needed to rebuild a model."""

import elapid
import numpy as np
import pytest
import scipy
import xgboost
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from geosample.evaluation.views.narrative import describe_model
from geosample.models.learner import Learner
from tests.support import scattered

SCALED = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge(3))
MEMBERS = [("linear", SCALED), ("trees", xgboost.XGBRegressor(max_depth=2)), ("unused", "drop")]
MODELS = {
    "pipeline": (
        SCALED,
        ["Ridge(alpha=3) predicted", "SimpleImputer(strategy='median'), then StandardScaler()."],
    ),
    "columns": (
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), ["kind"]), (StandardScaler(), [0]), remainder="passthrough"
            ),
            Ridge(),
        ),
        ["OneHotEncoder() for kind", "StandardScaler() for columns 0", "for the other features"],
    ),
    "union": (
        make_pipeline(make_union(StandardScaler(), FunctionTransformer(lambda X: X)), Ridge()),
        ["the union of StandardScaler() and FunctionTransformer(func=<lambda>)"],
    ),
    "voting": (
        ensemble.VotingRegressor(MEMBERS, weights=np.array([1, 2, 0])),
        [
            "VotingRegressor(weights=[1, 2, 0]) predicted",
            "StandardScaler(), then Ridge(alpha=3)]",
            f"XGBRegressor(max_depth=2) from xgboost {xgboost.__version__}",
        ],
    ),
    "stacking": (
        ensemble.StackingRegressor(MEMBERS, final_estimator=DecisionTreeRegressor(max_depth=1)),
        ["final_estimator=DecisionTreeRegressor(max_depth=1)", "Ridge(alpha=3)", "XGBRegressor"],
    ),
    "transformed target": (
        TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1),
        ["func=log1p, inverse_func=expm1", "built from Ridge()"],
    ),
    "grid": (
        GridSearchCV(SCALED, {"ridge__alpha": np.logspace(-2, 2, 200)}, cv=KFold(3), scoring="r2"),
        ["SimpleImputer", "n_splits=3", "scoring='r2'", "alpha (200 values from 0.01 to 100.0)"],
    ),
    "distribution": (
        RandomizedSearchCV(Ridge(), {"alpha": scipy.stats.loguniform(0.1, 9), "tol": [0.1, 0.2]}),
        ["alpha (loguniform(0.1, 9)) and tol (0.1, 0.2)"],
    ),
    "maxent": (elapid.MaxentModel(), ["feature_types=['linear', 'hinge', 'product']"]),
    "function": (lambda train: Ridge(), ["A model built by the function <lambda> predicted"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_preprocessing_members_and_tuning_are_named_briefly(name):
    model, phrases = MODELS[name]
    text = describe_model(Learner(model, scattered(20), target="u", features=["v", "kind"]))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert " at 0x" not in text
    assert "\n" not in text
    assert len(text) < 400
