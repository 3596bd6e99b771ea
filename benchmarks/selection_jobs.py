"""Forward selection, beside a loop of `cross_val_score` over the very sets that it tries."""

from functools import partial

import numpy as np
import pandas as pd
from jobs import OURS, make_rows
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score

import geosample as gs


def forward_selection(model, n_rows, n_features, metric="neg_root_mean_squared_error"):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("f")
    y = X.to_numpy() @ 0.6 ** np.arange(n_features) + rng.normal(size=n_rows)
    y = y > 0 if metric == "roc_auc" else y
    data = make_rows("uniform", n_rows, 0)[["geometry"]].join(X).assign(target=y)
    folds = gs.spatial_block_cv(data, n_splits=5, random_state=0)
    study = {"target": "target", "features": list(X), "progress": False}
    ours = partial(gs.select_features, model, data, folds, **study)
    tried, splits = ours().table["features"], list(folds.split(data))

    def loop(form):
        for features in tried:
            cross_val_score(model, form(X[list(features)]), y, cv=splits, scoring=metric)

    return {
        OURS: ours,
        "cross_val_score on frames": partial(loop, pd.DataFrame),
        "cross_val_score on arrays": partial(loop, np.asarray),
    }


_CASES = {
    "linear, 1,000 rows": (LinearRegression(), 1_000, 12),
    "linear, 50,000 rows": (LinearRegression(), 50_000, 8),
    "logistic, 1,000 rows": (LogisticRegression(), 1_000, 8, "roc_auc"),
    "forest, 500 rows": (RandomForestRegressor(10, random_state=0), 500, 5),
}
JOBS = {
    f"selection: {name}": (partial(forward_selection, *case), {}) for name, case in _CASES.items()
}
