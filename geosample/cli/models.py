"""The built-in models. Each accepts text columns and missing values."""

from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

MODELS = ("forest", "boosting", "linear", "tree", "maxent")
_MAX_LEVELS = 50


def make_model(name: str, *, classify: bool, seed: int, table: pd.DataFrame) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if name == "maxent":
        from geosample.cli.maxent import model_of_features, numeric_features

        on_numbers, estimator = numeric_features(), model_of_features(seed)
    else:
        filled = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        on_numbers = make_pipeline(filled, StandardScaler())
        estimator = _scikit_learn_model(name, classify, seed)
    numeric = [label for label, kind in table.dtypes.items() if is_numeric_dtype(kind)]
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_LEVELS, sparse_output=False)
    columns = make_column_transformer(
        (on_numbers, numeric),
        (levels, [label for label in table if label not in numeric]),
    )
    return make_pipeline(columns, estimator)


def _scikit_learn_model(name: str, classify: bool, seed: int) -> Any:
    from sklearn import ensemble, linear_model, tree

    forest: Any = {
        "min_samples_leaf": 2,
        "max_features": "sqrt" if classify else 0.5,
        "random_state": seed,
    }
    pruned: Any = {"min_samples_leaf": 10, "random_state": seed}
    regressor, classifier, options = {
        "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, forest),
        "boosting": (
            ensemble.HistGradientBoostingRegressor,
            ensemble.HistGradientBoostingClassifier,
            pruned,
        ),
        "linear": (linear_model.Ridge, linear_model.LogisticRegression, {"max_iter": 2000}),
        "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, pruned),
    }[name]
    return (classifier if classify else regressor)(**options)
