"""A model with its table: fitted on some rows, and asked about others."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from geosample.arguments import refuse_unused
from geosample.arrays import Array
from geosample.errors import FoldError, listing
from geosample.evaluation.outcomes import Outcomes, class_position
from geosample.space.columns import column_names, per_row
from geosample.space.geometry import is_geometry


class Learner:
    """Everything a worker needs to fit and predict. It holds its own copy of the data."""

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        target: Any,
        features: Any = None,
        pos_label: Any = None,
        sample_weight: Any = None,
    ) -> None:
        from sklearn.base import clone

        if not isinstance(data, pd.DataFrame):
            raise TypeError(f"data must be a GeoDataFrame; got {type(data).__name__}.")
        if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
            raise TypeError(
                "model must be a scikit-learn estimator, such as RandomForestRegressor(), or a "
                f"function from the training rows to one; got {model!r}."
            )
        is_estimator = hasattr(model, "fit")
        self.model = clone(model) if is_estimator else model
        values = per_row(target, "target", data, data.index)
        self.target: Hashable = "target" if values.name is None else values.name
        self.y = np.asarray(
            values.astype(object).infer_objects() if values.dtype.kind == "O" else values
        )
        self.weights = None if sample_weight is None else _weights(sample_weight, data)
        self.features = _features(data, features, values, sample_weight)
        self.X = pd.DataFrame(data[self.features]).copy()
        # Only a function needs the geometry, which is slow to send to workers.
        self._data = None if is_estimator else data.copy()
        self._pos_label = pos_label

    @cached_property
    def _classes(self) -> tuple[Array, pd.Index, int | None]:
        codes, found = pd.factorize(self.y, sort=True)
        classes = pd.Index(found)
        if self._pos_label is None:
            return codes, classes, 1 if len(classes) == 2 else None
        return codes, classes, class_position(classes, self._pos_label, "pos_label")

    def fit(self, train: Array, fold: int) -> Any:
        from sklearn.base import clone

        try:
            model = clone(self.model if self._data is None else self.model(self._data.iloc[train]))
            options = {} if self.weights is None else {_weight_option(model): self.weights[train]}
            model.fit(self.X.take(train), self.y[train], **options)
        except Exception as error:
            raise self._failure(f"to fit fold {fold}, on {len(train):,} rows", error) from error
        return model

    def predict(self, model: Any, rows: Array, fold: int, X: Any = None) -> Outcomes:
        """The outcomes for `rows`, from their own features or from `X`."""
        from sklearn.base import is_classifier

        try:
            predicted, scores, has_probabilities = _ask(
                model, self.X.take(rows) if X is None else X
            )
        except Exception as error:
            raise self._failure(f"to predict fold {fold}", error) from error
        weights = None if self.weights is None else self.weights[rows]
        if not (is_classifier(model) or hasattr(model, "classes_")):
            refuse_unused("to a regressor", pos_label=self._pos_label)
            return Outcomes(self.y[rows].astype(float), predicted.astype(float), weights)
        codes, classes, positive = self._classes
        if scores is not None:
            # A training set can lack a class, which then gets the lowest score there is.
            aligned = np.full((len(rows), len(classes)), 0.0 if has_probabilities else -np.inf)
            aligned[:, classes.get_indexer(model.classes_)] = scores
            scores = aligned
        predicted = classes.get_indexer(pd.Index(predicted, dtype=predicted.dtype))
        return Outcomes(
            codes[rows], predicted, weights, classes, positive, scores, has_probabilities
        )

    def _failure(self, doing: str, error: Exception) -> FoldError:
        message = f"The model failed {doing}. {type(error).__name__}: {error}"
        text = [name for name, kind in self.X.dtypes.items() if kind.kind == "O"]
        if text and "convert string" in message:
            message += f". Encode the text in {listing(text)} with a pipeline, or leave it out."
        elif "NaN" in message and len(gaps := self.X.columns[self.X.isna().any()]):
            message += f" There are gaps in {listing(gaps)}."
        return FoldError(message)


def _ask(model: Any, X: Any) -> tuple[Array, Array | None, bool]:
    """Predictions, class scores if the model has any, and whether those are probabilities."""
    from sklearn.pipeline import Pipeline

    if type(model) is Pipeline and hasattr(model, "classes_"):
        # Transform once for both questions.
        for _, step in model.steps[:-1]:
            X = X if step is None or step == "passthrough" else step.transform(X)
        return _ask(model.steps[-1][1], X)
    predicted = np.asarray(model.predict(X)).reshape(X.shape[0])
    if hasattr(model, "classes_") and hasattr(model, "predict_proba"):
        # Some models give two columns even after training on one class.
        return predicted, model.predict_proba(X)[:, : len(model.classes_)], True
    # One-against-one values belong to pairs of classes, not to classes.
    by_pairs = getattr(model, "decision_function_shape", None) == "ovo" and len(model.classes_) > 2
    if hasattr(model, "classes_") and hasattr(model, "decision_function") and not by_pairs:
        values = model.decision_function(X)
        return predicted, np.column_stack([-values, values]) if values.ndim == 1 else values, False
    return predicted, None, False


def _features(data: pd.DataFrame, features: Any, target: pd.Series, weights: Any) -> list[Hashable]:
    if features is None:
        if target.name not in data.columns:
            # The values may well be a column in disguise, which would then predict itself.
            raise ValueError("With target given as values, name the features too.")
        weight_name = getattr(weights, "name", None if is_list_like(weights) else weights)
        features = [
            name
            for name, values in data.items()
            if not (name in (target.name, weight_name) or is_geometry(values))
        ]
        if not features:
            raise ValueError("The data has no columns to learn from but the target. Add features.")
        return column_names(data, features, "features")
    names = column_names(data, features, "features")
    if target.name in names:
        raise ValueError(f"features includes the target, {target.name!r}. Take it out.")
    return names


def _weights(sample_weight: Any, data: pd.DataFrame) -> Array:
    values = per_row(sample_weight, "sample_weight", data, data.index)
    if values.dtype.kind not in "biuf" or (values < 0).any() or not values.any():
        raise ValueError("sample_weight must be numbers of zero or more, and not all zero.")
    return values.to_numpy(dtype=float)


def _weight_option(model: Any) -> str:
    """The name under which `fit` passes weights on to the final estimator."""
    from sklearn import get_config

    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if hasattr(model, "steps"):
        name, final = model.steps[-1]
        return f"{name}__{_weight_option(final)}"
    is_search = hasattr(model, "refit") and hasattr(model, "estimator")
    return _weight_option(model.estimator) if is_search else "sample_weight"
