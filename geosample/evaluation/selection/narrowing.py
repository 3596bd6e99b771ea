"""Adapting a model that was written for all features to a subset of them.

This module loads scikit-learn, so import it inside functions.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from geosample.core.arrays import Array
from geosample.core.columns import column_names, feature_table
from geosample.models.adapters import unfitted_copy
from geosample.models.estimators import parts
from geosample.models.selected_rows import SelectedRows

FeatureNames = list[Hashable]

# Parameters of trees and boosters that list columns, and those with one value per column.
_LISTS = ("categorical_features", "categorical_feature", "cat_features")
_PER_COLUMN = ("monotonic_cst", "monotone_constraints", "feature_types", "feature_weights")


class KeepFeatures(TransformerMixin, BaseEstimator):
    """Pass on the named columns of a DataFrame, with their dtypes."""

    def __init__(self, features: FeatureNames, selected_on: SelectedRows | None = None) -> None:
        self.features = features
        self.selected_on = selected_on

    @property
    def kept_features(self) -> FeatureNames:
        return list(self.features)

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.features_ = list(self.features)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            raise TypeError(
                "This model selects its features by name, so it needs a DataFrame; got "
                f"{type(X).__name__}."
            )
        return feature_table(X, column_names(X, self.features, "features"))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.features, dtype=object)


def selecting(model: Any, features: FeatureNames, kept: FeatureNames, rows: SelectedRows) -> Any:
    """Like `narrowed`, but the result also selects its columns from any table that has them."""
    if not hasattr(model, "fit"):
        built = partial(_built, partial(selecting, rows=rows), model, features, kept)
        name = getattr(model, "__name__", "given")
        vars(built).update(kept_features=kept, selected_on=rows, __name__=name)
        return built
    keep = KeepFeatures(kept, rows)
    return Pipeline([("keep", keep), ("model", narrowed(model, features, kept))])


def narrowed(model: Any, features: FeatureNames, kept: FeatureNames) -> Any:
    """An unfitted copy of a model for `features`, adapted to a table of the `kept` features."""
    if not hasattr(model, "fit"):
        return partial(_built, narrowed, model, features, kept)
    model = unfitted_copy(model)
    readers = {id(part) for part in _readers(model)}
    for part in list(parts(model)):
        narrow = partial(_columns, features=features, kept=kept, reads_table=id(part) in readers)
        if isinstance(part, ColumnTransformer):
            part.transformers = [(name, step, narrow(at)) for name, step, at in part.transformers]
            continue
        for option, value in part.get_params(deep=False).items():
            if option in _LISTS and np.ndim(value) == 1:
                nothing: Any = [] if option == "cat_features" else None  # CatBoost rejects None.
                part.set_params(**{option: narrow(value) or nothing})
            elif option in _PER_COLUMN and isinstance(value, Mapping):
                part.set_params(**{option: {name: value[name] for name in narrow(list(value))}})
            elif option in _PER_COLUMN and _is_per_column(part, value, features):
                found = [value[at] for at in _positions(kept, features, id(part) in readers)]
                part.set_params(**{option: tuple(found) if isinstance(value, tuple) else found})
    return unfitted_copy(model)


def ignored(model: Any, features: FeatureNames) -> FeatureNames:
    """The features that the model's column transformers drop before any step uses them."""
    ends = [part for part in _readers(model) if not _inner_readers(part)]
    if not ends or not all(isinstance(part, ColumnTransformer) for part in ends):
        return []
    choices = [at for part in ends for _, step, at in part.transformers if step != "drop"]
    if any(part.remainder != "drop" for part in ends) or any(map(callable, choices)):
        return []
    return [
        name
        for name in features
        if not any(np.size(_columns(at, features, [name], reads_table=True)) for at in choices)
    ]


def _built(
    adapt: Any, function: Any, features: FeatureNames, kept: FeatureNames, train: Any
) -> Any:
    return adapt(function(train), features, kept)


def _readers(model: Any) -> Iterator[Any]:
    """The estimators that receive the feature table unchanged."""
    if hasattr(model, "get_params"):
        yield model
        for inner in _inner_readers(model):
            yield from _readers(inner)


def _inner_readers(model: Any) -> list[Any]:
    if hasattr(model, "steps"):
        return [step for _, step in model.steps if step not in (None, "passthrough")][:1]
    options = model.get_params(deep=False)
    named = [*(options.get("estimators") or []), *(options.get("transformer_list") or [])]
    inner = [options.get("estimator"), options.get("regressor"), *(step for _, step in named)]
    return [part for part in inner if hasattr(part, "get_params")]


def _columns(chosen: Any, features: FeatureNames, kept: FeatureNames, reads_table: bool) -> Any:
    """A column selection, in any of scikit-learn's forms, restricted to the kept features."""
    if callable(chosen) or (isinstance(chosen, slice) and chosen == slice(None)):
        return chosen
    if isinstance(chosen, slice):
        if isinstance(chosen.start, str) or isinstance(chosen.stop, str):
            chosen = pd.Index(features).slice_indexer(chosen.start, chosen.stop)
        chosen = list(range(len(features))[chosen])
    if np.ndim(chosen) == 0:
        return next(iter(_columns([chosen], features, kept, reads_table)), [])
    if all(isinstance(name, str) for name in chosen):
        return [name for name in chosen if name in kept or name not in features]
    old = _positions(kept, features, reads_table)
    return [old.index(at) for at in np.arange(len(features))[np.asarray(chosen)] if at in old]


def _is_per_column(part: Any, value: Any, features: FeatureNames) -> bool:
    is_maxent = type(part).__module__.startswith("elapid")  # Its feature_types are transforms.
    return not is_maxent and np.ndim(value) == 1 and len(value) == len(features)


def _positions(kept: FeatureNames, features: FeatureNames, reads_table: bool) -> list[int]:
    if not reads_table:
        raise ValueError(
            "A later step of the pipeline selects columns by position, but positions change when "
            'features are removed. Select them by name, after set_output(transform="pandas").'
        )
    return [features.index(name) for name in kept]
