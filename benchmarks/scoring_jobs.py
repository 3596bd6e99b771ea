"""Thresholds, early stopping, presence metrics and responses, beside scikit-learn's own."""

import numpy as np
from jobs import OURS, centres, make_rows
from scipy.spatial import KDTree
from sklearn import inspection, metrics, model_selection
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import geosample as gs
from geosample.evaluation.evaluation import run_of
from geosample.evaluation.views.response import partial_dependence

FEATURES = ["a", "b", "c"]
STUDY = {"target": "present", "features": FEATURES}


def study(n_rows):
    data, rng = make_rows("uniform", n_rows, 0), np.random.default_rng(0)
    data[FEATURES] = rng.normal(size=(n_rows, 3))
    data["present"] = (data["a"] + rng.normal(size=n_rows) > 1.5).astype(int)
    folds = gs.spatial_block_cv(data, n_splits=5, random_state=0)
    return data, folds, data[FEATURES], data["present"].to_numpy()


def thresholds():
    data, folds, X, y = study(50_000)
    tuned = model_selection.TunedThresholdClassifierCV(LogisticRegression())
    return {
        OURS: lambda: gs.evaluate(LogisticRegression(), data, folds, threshold="max_tss", **STUDY),
        "TunedThresholdClassifierCV": lambda: model_selection.cross_val_predict(
            tuned, X, y, cv=folds
        ),
    }


def null_auc():
    data, folds, _, y = study(500_000)
    result, xy = gs.evaluate(LogisticRegression(), data, folds, **STUDY), centres(data)

    def notes():
        vars(run_of(result)).pop("null_auc", None)
        return result.notes

    def by_hand():
        for train, test in folds.split():
            distances = KDTree(xy[train[y[train] == 1]]).query(xy[test])[0]
            metrics.roc_auc_score(y[test], -distances)

    return {OURS: notes, "KD-tree loop": by_hand}


def early_stopping():
    data, folds, X, y = study(50_000)
    model = HistGradientBoostingClassifier(early_stopping=True)

    def by_hand():
        for train, test in folds.split():
            own, held = (train[part] for part in next(validation(data.iloc[train]).split()))
            model.fit(X.iloc[own], y[own], X_val=X.iloc[held], y_val=y[held])
            model.predict_proba(X.iloc[test])

    def validation(train):
        return gs.spatial_holdout(train, random_state=0)

    return {
        OURS: lambda: gs.evaluate(model, data, folds, validation=validation, **STUDY),
        "bare loop": by_hand,
    }


def responses():
    data, folds, X, _ = study(5_000)
    result = gs.evaluate(LogisticRegression(), data, folds, keep_models=True, **STUDY)
    return {
        OURS: lambda: partial_dependence(run_of(result), "a", None),
        "partial_dependence": lambda: [
            inspection.partial_dependence(model, X[:500], ["a"], grid_resolution=40)
            for model in result.models
        ],
    }


JOBS = {
    "scoring: max_tss threshold, 50,000 rows": (thresholds, {}),
    "scoring: AUC of distance alone, 500,000 rows": (null_auc, {}),
    "scoring: early stopping, 50,000 rows": (early_stopping, {}),
    "scoring: response curves": (responses, {}),
}
