"""Converting the output of a fitted estimator to checked classes and scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.models.estimators import has_pairwise_decisions, leaf_order
from geosample.models.outcomes import Predictions

# Their `predict` would only evaluate every tree a second time.
_PREDICT_THE_MOST_PROBABLE = ("RandomForestClassifier", "ExtraTreesClassifier")


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator with its classes.

    `learned` maps each label that the estimator was trained on to its position in `classes`.
    With a `threshold`, a row is predicted positive if its score is at least the threshold.
    """

    estimator: Any
    classes: pd.Index | None = None
    positive: int | None = None
    learned: dict[Any, int] | None = None
    threshold: float | None = None

    def predict(self, X: Any, *, decision: bool = False) -> Predictions:
        """With `decision`, add decision values to the probabilities. `X` may be overwritten."""
        n_rows, (model, X) = len(X), _last_step(self.estimator, X)
        if (order := leaf_order(model, X)) is None:
            return self._predict(model, X, n_rows, decision)
        inverse = np.empty_like(order)
        inverse[order] = np.arange(n_rows)
        return self._predict(model, X.take(order, axis=0), n_rows, decision)[inverse]

    def _predict(self, model: Any, X: Any, n_rows: int, decision: bool) -> Predictions:
        if self.classes is None:
            predicted = np.asarray(model.predict(X), dtype=float).reshape(n_rows)
            return Predictions(predicted=_finite(predicted, "predict"))
        has_probabilities = hasattr(model, "predict_proba")
        probabilities = self._probabilities(model, X) if has_probabilities else None
        values = self._decision_values(model, X) if decision or not has_probabilities else None
        scores = probabilities if has_probabilities else values
        if self.threshold is None and type(model).__name__ in _PREDICT_THE_MOST_PROBABLE:
            assert probabilities is not None
            predicted = np.take(self._columns, probabilities[:, self._columns].argmax(axis=1))
        elif self.threshold is None:
            predicted = self._positions(np.asarray(model.predict(X)).reshape(n_rows), probabilities)
        else:
            assert scores is not None
            assert self.positive is not None
            is_positive = scores[:, self.positive] >= self.threshold
            predicted = np.where(is_positive, self.positive, 1 - self.positive)
        return Predictions(
            predicted=predicted,
            classes=self.classes,
            positive=self.positive,
            scores=scores,
            has_probabilities=has_probabilities,
            decision=values if has_probabilities else None,
        )

    @property
    def with_own_labels(self) -> Any:
        """The estimator, wrapped to predict the target's labels if it was trained on codes."""
        if self.classes is None or self.learned is None:
            return self.estimator
        labels = self.classes.to_numpy()[list(self.learned.values())]
        if self.threshold is not None:
            return _ThresholdedClassifier(self, labels)
        is_plain = labels.tolist() == list(self.learned)
        return self.estimator if is_plain else LabelledClassifier(self.estimator, labels)

    @cached_property
    def _columns(self) -> list[int]:
        """The class of each column of the estimator's scores."""
        assert self.learned is not None
        labels = getattr(self.estimator, "classes_", self.learned)
        # Some models report two classes even when trained on one.
        return [self.learned[label] for label in list(labels)[: len(self.learned)]]

    def _aligned(self, scores: Array, lowest: float) -> Array:
        """One column per class. A class missing from the training rows gets the score `lowest`."""
        assert self.classes is not None
        aligned = np.full((len(scores), len(self.classes)), lowest)
        aligned[:, self._columns] = scores
        return aligned

    def _probabilities(self, model: Any, X: Any) -> Array:
        if len(self._columns) == 1:
            return self._aligned(np.ones((X.shape[0], 1)), 0.0)
        # Each call gets a copy, since a model may scale its input in place.
        found = _finite(np.asarray(model.predict_proba(X.copy())), "predict_proba")
        if found.ndim == 1 or found.shape[1] == 1:
            found = np.column_stack([1 - found, found])
        if found.shape[1] != len(self._columns) or found.min() < -1e-6 or found.max() > 1 + 1e-6:
            raise ValueError(
                f"predict_proba returned {found.shape[1]} columns with values from "
                f"{found.min():.3g} to {found.max():.3g}, which is not a probability for each of "
                f"the {len(self._columns)} classes"
            )
        return self._aligned(found.clip(0, 1), 0.0)

    def _decision_values(self, model: Any, X: Any) -> Array | None:
        n_learned = len(self._columns)
        if not hasattr(model, "decision_function") or (
            n_learned > 2 and has_pairwise_decisions(model)
        ):
            return None
        values = _finite(np.asarray(model.decision_function(X.copy())), "decision_function")
        if values.ndim == 1 or values.shape[1] == 1:
            values = np.column_stack([-values, values])[:, :n_learned]
        return self._aligned(values, -np.inf) if values.shape[1] == n_learned else None

    def _positions(self, predicted: Array, probabilities: Array | None) -> Array:
        assert self.learned is not None
        codes, distinct = pd.factorize(predicted, use_na_sentinel=False)
        is_continuous = predicted.dtype.kind == "f" and bool((distinct % 1 > 0).any())
        if is_continuous and not set(distinct[: len(self.learned) + 1]) <= set(self.learned):
            if probabilities is None:
                raise ValueError("predict returned continuous values, and predict_proba is missing")
            return probabilities.argmax(axis=1)  # Maxent predicts a suitability.
        if unknown := [label for label in distinct.tolist() if label not in self.learned]:
            raise ValueError(
                f"predict returned {listing(unknown)}, but the classes are "
                f"{listing(self.learned, 20)}"
            )
        return np.array([self.learned[label] for label in distinct.tolist()])[codes]


def _finite(values: Array, method: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(f"{method} returned NaN or infinite values")
    return values


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The final estimator and its input, which is transformed once for all prediction methods."""
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline

    if type(model) in (GridSearchCV, RandomizedSearchCV) and model.refit:
        return _last_step(model.best_estimator_, X)
    if type(model) is not Pipeline:
        return model, X
    for _, step in model.steps[:-1]:
        X = X if step is None or step == "passthrough" else step.transform(X)
    return _last_step(model.steps[-1][1], X)


class LabelledClassifier:
    """Wraps an estimator that was trained on positions in `classes_`, to predict the labels."""

    def __init__(self, estimator: Any, labels: Array) -> None:
        self._estimator, self.classes_ = estimator, labels

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_estimator"), name)  # Absent while unpickling.

    def predict(self, X: Any) -> Array:
        predicted = np.asarray(self._estimator.predict(X))
        return predicted if predicted.dtype.kind == "f" else self.classes_[predicted]

    def score(self, X: Any, y: Any, **options: Any) -> float:
        return self._estimator.score(X, pd.Index(self.classes_).get_indexer(y), **options)


class _ThresholdedClassifier(LabelledClassifier):
    """Wraps a classifier to predict with the threshold of a `Fitted`, instead of its own."""

    def __init__(self, fitted: Fitted, labels: Array) -> None:
        super().__init__(fitted.estimator, labels)
        self._fitted = fitted

    def predict(self, X: Any) -> Array:
        predictions = self._fitted.predict(X.copy())
        return predictions.labels(predictions.predicted)

    def score(self, X: Any, y: Any, **options: Any) -> float:
        return float(np.average(self.predict(X) == y, weights=options.get("sample_weight")))
