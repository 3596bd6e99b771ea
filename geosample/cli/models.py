"""Ready-made models that cope with text columns and gaps, and the table they are given."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core import numerals
from geosample.core.columns import MAX_CLASS_CODES, is_geometry, without_dates
from geosample.core.errors import labels_of, listing
from geosample.files.tables.dates import as_dates, refuse_ambiguous_dates
from geosample.files.tables.inputs import refuse_respellings

MODELS = ("forest", "boosting", "linear", "tree")
_MAX_LEVELS = 50
_AROUND_NUMBERS = "%$€£<> ()"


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


def as_meant(values: pd.Series) -> pd.Series:
    """Text that stands for dates or numbers as those, so that it isn't taken for identifiers."""
    if values.dtype.kind != "O" or values.dtype == "category" or is_geometry(values):
        return values
    if _mostly_numbers(values):
        digits = numerals.tidy(values).str.replace(",", ".").str.strip(_AROUND_NUMBERS)
        return pd.to_numeric(digits, errors="coerce")
    return as_dates(numerals.tidy(values))


def as_feature(values: pd.Series) -> pd.Series:
    """Floats with NaN for gaps, or text in which a gap is one more level."""
    if values.dtype.kind == "O" and values.dtype != "category":
        values = as_dates(numerals.tidy(values))
        if values.dtype.kind == "O":
            refuse_ambiguous_dates(values)
    values = without_dates(values)
    if is_numeric_dtype(values):
        return values.astype(float).replace([np.inf, -np.inf], np.nan)
    if _mostly_numbers(values):
        return as_numbers(values)
    levels = numerals.tidy(values)
    refuse_respellings(levels, "--features")
    return levels.fillna("(missing)").astype(object)


def as_target(values: pd.Series, task: str | None) -> pd.Series:
    """Numbers where text stands for them, and declared classes as text; else as they are."""
    is_text = not is_numeric_dtype(values)
    if is_text and (task == "regression" or (task is None and _mostly_numbers(values))):
        return as_numbers(values)
    return values.astype(str) if values.dtype == "category" else values


def as_label(typed: str | None, observed: pd.Series) -> Any:
    """The class that the user means: 1 is also 1.0, and true is True."""
    if typed is None:
        return None
    classes = {str(label): label for label in observed.unique()}

    def meaning(text: str) -> Any:
        text = text.strip().casefold()
        number = pd.to_numeric({"true": "1", "false": "0"}.get(text, text), errors="coerce")
        return text if np.isnan(number) else number

    found = [label for text, label in classes.items() if meaning(text) == meaning(typed)]
    return found[0] if len(found) == 1 else classes.get(typed, typed)


def as_numbers(values: pd.Series) -> pd.Series:
    text = numerals.tidy(values)
    if marks := numerals.possible_marks(text):
        return numerals.read_numbers(
            text, marks, "." if numerals.all_match(text, "[^,]*") else None
        )
    bad = numerals.non_numbers(text)
    raise ValueError(
        f"Column {values.name!r} should hold numbers, but has {listing(bad, 3)} "
        f"({labels_of(bad.index[:3])}). Write plain numbers, name words for a gap with "
        "--missing, or name the column in --categorical or --exclude."
    )


def _mostly_numbers(values: pd.Series) -> bool:
    """Whether text stands for quantities, perhaps with a few cells such as "<5" or "12%"."""
    if values.dtype == "category":
        return False
    text = numerals.tidy(values).dropna().drop_duplicates().head(1_000)
    is_few = len(text) <= MAX_CLASS_CODES
    if numerals.all_match(text, r"\d+") and (is_few or text.str.match(r"0\d").any()):
        return False
    if is_few and 2 * len(text) <= values.count() and numerals.all_match(text, r"\d+(\.\d+)*"):
        return False  # Classes of a legend, such as 1.1 and 1.2.
    return len(numerals.non_numbers(text.str.strip(_AROUND_NUMBERS))) <= 0.4 * len(text)
