import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from geosample.models.estimators import leaf_order
from geosample.models.fitted import Fitted

X = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 3)), columns=list("abc"))
Y = X["a"] * X["b"]
WHOLE = X["c"].round().mask(X["a"] > 1).astype("Int64")


@pytest.mark.parametrize(
    ("table", "steps"),
    [
        (X, []),
        (X.assign(c=WHOLE), []),
        (X.assign(c=WHOLE.fillna(0).astype(int).astype("category")), []),
        (X, [StandardScaler()]),
        (X.round(), [OneHotEncoder(handle_unknown="ignore")]),
    ],
    ids=["plain", "nullable", "categories", "array", "sparse"],
)
def test_predictions_keep_the_order_of_the_rows(table, steps):
    model = make_pipeline(*steps, RandomForestRegressor(20, random_state=0))
    model.fit(table[:100], Y[:100])
    assert (Fitted(model).predict(table).predicted == model.predict(table)).all()


def test_classes_and_probabilities_keep_the_order_of_the_rows():
    model = ExtraTreesClassifier(20, random_state=0).fit(X[:100], (Y[:100] > 0) + 0)
    found = Fitted(model, pd.Index([0, 1]), 1, {0: 0, 1: 1}).predict(X)
    assert (found.predicted == model.predict(X)).all()
    assert (found.scores == model.predict_proba(X)).all()
    leaves = model.apply(X)[leaf_order(model, X), :3]
    assert np.diff(leaves, axis=0).any(axis=1).sum() == len(np.unique(leaves, axis=0)) - 1
