"""The one place where an estimator's output becomes classes and scores, and is checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.models.estimators import leaf_order, scores_pairs
from geosample.models.outcomes import Predictions


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator, to be asked about any rows.

    `learned` has the position in `classes` of each label that the estimator was trained on.
    With a `threshold`, a row is predicted positive if its score is at least that.
    """

    estimator: Any
    classes: pd.Index | None = None
    positive: int | None = None
    learned: dict[Any, int] | None = None
    threshold: float | None = None

    def predict(self, X: Any, *, decision: bool = False) -> Predictions:
        """With `decision`, decision values too beside any probabilities. `X` may be overwritten."""
        n_rows, (model, X) = len(X), _last_step(self.estimator, X)
        if (order := leaf_order(model, X)) is None:
            return self._answers(model, X, n_rows, decision)
        back = np.empty_like(order)
        back[order] = np.arange(n_rows)
        return self._answers(model, X.take(order, axis=0), n_rows, decision)[back]

    def _answers(self, model: Any, X: Any, n_rows: int, decision: bool) -> Predictions:
        if self.classes is None:
            predicted = np.asarray(model.predict(X), dtype=float).reshape(n_rows)
            return Predictions(predicted=_finite(predicted, "predict"))
        has_probabilities = hasattr(model, "predict_proba")
        probabilities = self._probabilities(model, X) if has_probabilities else None
        values = self._decision_values(model, X) if decision or not has_probabilities else None
        scores = probabilities if has_probabilities else values
        if self.threshold is None:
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
        """The estimator, speaking in the target's labels even if it was trained on codes."""
        if self.classes is None or self.learned is None:
            return self.estimator
        labels = self.classes.to_numpy()[list(self.learned.values())]
        if self.threshold is not None:
            return _AtThreshold(self, labels)
        is_plain = labels.tolist() == list(self.learned)
        return self.estimator if is_plain else Decoded(self.estimator, labels)

    @cached_property
    def _columns(self) -> list[int]:
        """The class of each column of the estimator's scores."""
        assert self.learned is not None
        labels = getattr(self.estimator, "classes_", self.learned)
        # Some models count two classes even after training on one.
        return [self.learned[label] for label in list(labels)[: len(self.learned)]]

    def _aligned(self, scores: Array, lowest: float) -> Array:
        """A column per class. One that the training rows lacked gets the lowest score there is."""
        assert self.classes is not None
        aligned = np.full((len(scores), len(self.classes)), lowest)
        aligned[:, self._columns] = scores
        return aligned

    def _probabilities(self, model: Any, X: Any) -> Array:
        if len(self._columns) == 1:
            return self._aligned(np.ones((X.shape[0], 1)), 0.0)
        # A copy for each question, since a model may scale its input in place.
        found = _finite(np.asarray(model.predict_proba(X.copy())), "predict_proba")
        if found.ndim == 1 or found.shape[1] == 1:
            found = np.column_stack([1 - found, found])
        if found.shape[1] != len(self._columns) or found.min() < -1e-6 or found.max() > 1 + 1e-6:
            raise ValueError(
                f"predict_proba gave {found.shape[1]} columns from {found.min():.3g} to "
                f"{found.max():.3g}, not a probability for each of {len(self._columns)} classes"
            )
        return self._aligned(found.clip(0, 1), 0.0)

    def _decision_values(self, model: Any, X: Any) -> Array | None:
        n_learned = len(self._columns)
        if not hasattr(model, "decision_function") or (n_learned > 2 and scores_pairs(model)):
            return None
        values = _finite(np.asarray(model.decision_function(X.copy())), "decision_function")
        if values.ndim == 1 or values.shape[1] == 1:
            values = np.column_stack([-values, values])[:, :n_learned]
        return self._aligned(values, -np.inf) if values.shape[1] == n_learned else None

    def _positions(self, answers: Array, probabilities: Array | None) -> Array:
        assert self.learned is not None
        codes, distinct = pd.factorize(answers, use_na_sentinel=False)
        is_continuous = answers.dtype.kind == "f" and bool((distinct % 1 > 0).any())
        if is_continuous and not set(distinct[: len(self.learned) + 1]) <= set(self.learned):
            if probabilities is None:
                raise ValueError("predict gave quantities, and there is no predict_proba to cut")
            return probabilities.argmax(axis=1)  # As with Maxent, which predicts suitability.
        if unknown := [answer for answer in distinct.tolist() if answer not in self.learned]:
            raise ValueError(
                f"predict gave {listing(unknown)}, but the classes are {listing(self.learned, 20)}"
            )
        return np.array([self.learned[answer] for answer in distinct.tolist()])[codes]


def _finite(values: Array, method: str) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(f"{method} gave NaN or infinite values")
    return values


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator that answers, and its input: transformed once for all the questions."""
    from sklearn.pipeline import Pipeline

    if hasattr(model, "best_estimator_") and type(model).__module__.startswith("sklearn."):
        return _last_step(model.best_estimator_, X)
    if type(model) is not Pipeline:
        return model, X
    for _, step in model.steps[:-1]:
        X = X if step is None or step == "passthrough" else step.transform(X)
    return _last_step(model.steps[-1][1], X)


class Decoded:
    """An estimator that was trained on the positions of `classes_`."""

    def __init__(self, estimator: Any, labels: Array) -> None:
        self._estimator, self.classes_ = estimator, labels

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_estimator"), name)  # Absent while unpickling.

    def predict(self, X: Any) -> Array:
        answers = np.asarray(self._estimator.predict(X))
        return answers if answers.dtype.kind == "f" else self.classes_[answers]

    def score(self, X: Any, y: Any, **options: Any) -> float:
        return self._estimator.score(X, pd.Index(self.classes_).get_indexer(y), **options)


class _AtThreshold(Decoded):
    """A classifier that predicts by our threshold, in place of its own."""

    def __init__(self, fitted: Fitted, labels: Array) -> None:
        super().__init__(fitted.estimator, labels)
        self._fitted = fitted

    def predict(self, X: Any) -> Array:
        predictions = self._fitted.predict(X.copy())
        return predictions.labels(predictions.predicted)

    def score(self, X: Any, y: Any, **options: Any) -> float:
        return float(np.average(self.predict(X) == y, weights=options.get("sample_weight")))
