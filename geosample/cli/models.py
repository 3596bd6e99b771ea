"""The built-in models. Each accepts text columns and missing values."""

from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

MODELS = ("forest", "boosting", "linear", "tree")
_MAX_LEVELS = 50


def make_model(name: str, *, classify: bool, seed: int, table: pd.DataFrame) -> Any:
    from sklearn import ensemble, linear_model, tree
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
    numeric = [label for label, kind in table.dtypes.items() if is_numeric_dtype(kind)]
    filled = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_LEVELS, sparse_output=False)
    columns = make_column_transformer(
        (make_pipeline(filled, StandardScaler()), numeric),
        (levels, [label for label in table if label not in numeric]),
    )
    return make_pipeline(columns, (classifier if classify else regressor)(**options))
