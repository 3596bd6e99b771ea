import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from geosample.models.estimators import leaf_order
from geosample.models.fitted import Fitted

X = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 3)), columns=list("abc"))
GAPPED = X.assign(c=X["c"].mask(X["a"] > 1))


@pytest.mark.parametrize(
    "wrap", [lambda forest: forest, lambda f: make_pipeline(StandardScaler(), f)]
)
def test_a_forest_answers_many_rows_in_their_own_order(wrap):
    forest = RandomForestRegressor(20, random_state=0)
    model = wrap(forest).fit(GAPPED[:200], X["a"][:200] * X["b"][:200])
    assert sorted(leaf_order(forest, GAPPED)) == list(range(len(X)))
    assert (Fitted(model).predict(GAPPED).predicted == model.predict(GAPPED)).all()


def test_so_does_a_forest_of_classes():
    model = ExtraTreesClassifier(20, random_state=0).fit(X[:200], (X["a"] > X["b"])[:200] + 0)
    found = Fitted(model, pd.Index([0, 1]), 1, {0: 0, 1: 1}).predict(X)
    assert (found.predicted == model.predict(X)).all()
    assert (found.scores == model.predict_proba(X)).all()


def test_nullable_columns_with_gaps():
    table = GAPPED.assign(c=GAPPED["c"].round().astype("Int64"))
    model = RandomForestRegressor(20, random_state=0).fit(table[:200], X["a"][:200])
    assert (Fitted(model).predict(table).predicted == model.predict(table)).all()
