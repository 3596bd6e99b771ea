"""A model together with its data, to be fitted on some rows and tested on others."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from geosample.core.arguments import refuse_unused
from geosample.core.arrays import Array
from geosample.core.columns import column_names, feature_table, per_row
from geosample.core.errors import FoldError, listing
from geosample.folds.design import design_columns
from geosample.folds.folds import Folds
from geosample.models import early_stopping, estimators, thresholds
from geosample.models.classes import positive_position
from geosample.models.default_features import choose_features, describe_left_out
from geosample.models.description import ModelDescription
from geosample.models.fitted import Fitted
from geosample.models.outcomes import Outcomes, Predictions

_EXAMPLE_ROWS = 10


class Learner:
    """Everything that a worker needs to fit and predict, with its own copy of the data.

    The columns that define the folds in `schemes` are not used as default features, and their
    groups stay together when a threshold is learned. Without a `threshold`, `default_threshold`
    applies to a binary classifier that has no threshold of its own.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        target: Any,
        features: Any = None,
        pos_label: Any = None,
        sample_weight: Any = None,
        schemes: Collection[Folds] = (),
        threshold: thresholds.Threshold | None = None,
        default_threshold: thresholds.Threshold | None = None,
        validation: early_stopping.Validation | None = None,
        groups: Array | None = None,
        left_out: dict[Hashable, str] | None = None,
    ) -> None:
        """`groups` replace those of the schemes. `left_out` says why columns are not features."""
        from geosample.models.adapters import unfitted_copy

        design = design_columns(*schemes)
        if not isinstance(data, pd.DataFrame):
            raise TypeError(f"data must be a GeoDataFrame; got {type(data).__name__}.")
        if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
            raise TypeError(
                "model must be a scikit-learn estimator, such as RandomForestRegressor(), or a "
                f"function from the training rows to one; got {model!r}."
            )
        is_estimator = hasattr(model, "fit")
        self.model = unfitted_copy(model) if is_estimator else model
        values = per_row(target, "target", data, data.index)
        self.target: Hashable = "target" if values.name is None else values.name
        self.y = np.asarray(
            values.astype(object).infer_objects() if values.dtype.kind == "O" else values
        )
        self.weights = None if sample_weight is None else _weights(sample_weight, data)
        self.left_out = left_out or {}
        kept = estimators.kept_features(model)
        if kept is not None and (
            features is None or set(kept) <= set(column_names(data, features, "features"))
        ):
            features = kept
        if features is None:
            if values.name not in data.columns:
                # The values may be a copy of a column, which would then predict itself.
                raise ValueError("If target is given as values, you must also name the features.")
            weight = getattr(
                sample_weight, "name", None if is_list_like(sample_weight) else sample_weight
            )
            features, self.left_out = choose_features(data, values, design, skip=[weight])
            if not features:
                why = f" {describe_left_out(self.left_out)}." if self.left_out else ""
                raise ValueError(
                    f"The data has no columns to use as features.{why} Name the features."
                )
        self.features = column_names(data, features, "features")
        if values.name in self.features:
            raise ValueError(f"features includes the target, {values.name!r}. Remove it.")
        self.X = feature_table(data, self.features)
        self.threshold = thresholds.check_threshold(threshold)
        self.default_threshold = default_threshold
        early_stopping.check_validation(validation)
        self.validation = validation
        # Only the user's functions need the geometry, which is slow to send to workers.
        self._data: Any = None if is_estimator and validation is None else data.copy()
        self._xy = None
        if (threshold or default_threshold) in thresholds.LEARNED_ON_FOLDS:
            self._xy = thresholds.places(data, schemes, groups)
        self._pos_label = pos_label

    @cached_property
    def classes(self) -> tuple[Array, pd.Index, int | None]:
        """The class code of each row, the classes, and the code of the positive class."""
        codes, found = pd.factorize(self.y, sort=True)
        if len(found) < 2:
            raise ValueError(
                f"The target {self.target!r} has only one class, {listing(found)}. A classifier "
                "needs at least two: add other rows, such as absences or background points."
            )
        return codes, pd.Index(found), positive_position(pd.Index(found), self._pos_label)

    @cached_property
    def description(self) -> ModelDescription:
        return ModelDescription.of(self.model, stops_early=self.validation is not None)

    @cached_property
    def weighted_rows(self) -> Array:
        """The rows that the model learns from, which excludes rows of zero weight."""
        return np.arange(len(self.y)) if self.weights is None else self.weights.nonzero()[0]

    def table(self, rows: Array) -> pd.DataFrame:
        """The features of some rows, in a frame that a model may overwrite."""
        return self.X.take(rows).copy(deep=len(rows) == len(self.X))

    def fit(self, train: Array, where: str) -> Fitted:
        """Fit the model and its threshold. `where` names the rows in errors, such as "fold 3"."""
        fitted, rule = self.fit_model(train, where), self.threshold
        if rule is None and self.default_threshold is not None:
            example = self.test(fitted, train[:_EXAMPLE_ROWS], where)
            rule = self.default_threshold if thresholds.needs_threshold(fitted, example) else None
        if rule is None:
            return fitted
        thresholds.check_applicable(fitted, rule)
        threshold = thresholds.learn_threshold(self, train, self._xy, rule, where)
        return replace(fitted, threshold=threshold)

    def fit_model(self, train: Array, where: str) -> Fitted:
        """Like `fit`, but without a threshold."""
        from geosample.models.adapters import translate_to_codes, unfitted_copy
        from geosample.models.weighting import fit_weighted

        action = f"to fit {where}, on {len(train):,} rows"
        with self.naming_failure(action):
            is_estimator = hasattr(self.model, "fit")
            template = self.model if is_estimator else self.model(self._data.iloc[train])
        estimators.refuse_frozen(template)
        train, held = self._split_validation(template, train, where)

        def fitted_to(target_of: Callable[[Array], Array], labels: Array | None = None) -> Any:
            def part(rows: Array) -> early_stopping.FitData:
                weights = None if self.weights is None else self.weights[rows]
                return early_stopping.FitData(self.table(rows), target_of(rows), weights)

            with self.naming_failure(action):
                model = unfitted_copy(template)
                if labels is not None and labels.tolist() != list(range(len(labels))):
                    translate_to_codes(model, labels)
                if held is None:
                    fit_weighted(model, *part(train))
                else:
                    early_stopping.fit(model, part(train), part(held))
            return model

        if not estimators.is_classifier(template):
            model = fitted_to(self.y.take)
            if not estimators.is_classifier(
                model
            ):  # Some classifiers are only known after fitting.
                refuse_unused("to a regressor", pos_label=self._pos_label)
                return Fitted(model)
        codes, classes, positive = self.classes
        seen = np.bincount(codes[train]).nonzero()[0]
        if len(classes) == 2 and positive == 0 and classes.tolist() != [0, 1]:
            seen = seen[::-1]  # As codes, the positive class is 1.

        def on_codes() -> Fitted:
            labels = classes.to_numpy()[seen]
            model = fitted_to(lambda rows: pd.Index(seen).get_indexer(codes[rows]), labels)
            return Fitted(model, classes, positive, dict(enumerate(seen.tolist())))

        if estimators.needs_codes(template):
            return on_codes()
        try:
            learned = dict(zip(classes[np.sort(seen)], np.sort(seen).tolist(), strict=True))
            return Fitted(fitted_to(self.y.take), classes, positive, learned)
        except FoldError:
            # Other models may also need codes. Do not retry if weights are given by label.
            weights = (getattr(part, "class_weight", None) for part in estimators.parts(template))
            if classes[seen].tolist() != list(range(len(seen))) and dict not in map(type, weights):
                with suppress(FoldError):
                    return on_codes()
            raise

    def _split_validation(self, model: Any, train: Array, where: str) -> tuple[Array, Array | None]:
        """The rows to fit on, and the validation rows for early stopping, if any."""
        if self.validation is None:
            return train, None
        early_stopping.check_stoppable(model)
        parts = early_stopping.split(self.validation, self._data.iloc[train])
        train, held = (train[part] for part in parts)
        if estimators.is_classifier(model):
            # A class that occurs only in the validation rows cannot be scored, so it is trained on.
            is_known = np.isin(self.classes[0][held], self.classes[0][train])
            train, held = np.union1d(train, held[~is_known]), held[is_known]
        if not (len(held) if self.weights is None else self.weights[held].any()):
            raise FoldError(
                f"The validation rows of {where} have zero weight, or share no class with the "
                "other training rows. Use smaller blocks in validation, or stratify it."
            )
        return train, held

    def observe(self, predictions: Predictions, rows: Array) -> Outcomes:
        """Combine the predictions for `rows` with their observed values and weights."""
        observed = (
            self.y[rows].astype(float) if predictions.classes is None else self.classes[0][rows]
        )
        weights = None if self.weights is None else self.weights[rows]
        return Outcomes(**vars(predictions), observed=observed, weights=weights)

    def test(self, fitted: Fitted, rows: Array, where: str, *, decision: bool = False) -> Outcomes:
        with self.naming_failure(f"to predict {where}"):
            return self.observe(fitted.predict(self.table(rows), decision=decision), rows)

    @contextmanager
    def naming_failure(self, action: str) -> Iterator[None]:
        """Turn an error of the model into a `FoldError` that gives the likely cause."""
        try:
            yield
        except Exception as error:
            message = f"The model failed {action}. {type(error).__name__}: {error}"
            text = [name for name, kind in self.X.dtypes.items() if kind.kind == "O"]
            if text and "convert string" in message:
                message += f". Encode the text in {listing(text)} with a pipeline, or remove it."
            elif "NaN" in message and len(gaps := self.X.columns[self.X.isna().any()]):
                message += f" There are missing values in {listing(gaps)}."
            raise FoldError(message) from error


def _weights(sample_weight: Any, data: pd.DataFrame) -> Array:
    values = per_row(sample_weight, "sample_weight", data, data.index)
    if values.dtype.kind not in "biuf" or (values < 0).any() or not values.any():
        raise ValueError("sample_weight must be numbers of zero or more, and not all zero.")
    return values.to_numpy(dtype=float)
