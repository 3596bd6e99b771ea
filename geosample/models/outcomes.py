"""Predicted and observed values, in the form that all metrics and plots use."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, one_hot
from geosample.core.errors import listing
from geosample.models.classes import class_position


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The output of a model. For a classifier, `predicted` contains positions in `classes`.

    `scores` has a column per class, with probabilities if available and otherwise decision values.
    `decision` has the decision values of a model that gives both, if a metric may need them.
    """

    predicted: Array
    classes: pd.Index | None = None
    positive: int | None = None
    scores: Array | None = None
    has_probabilities: bool = False
    decision: Array | None = None

    def __len__(self) -> int:
        return len(self.predicted)

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._per_row})

    @property
    def _per_row(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Concatenate the parts, keeping only the scores that all of them have."""
        if len({(part.scores is None, part.has_probabilities) for part in parts}) > 1:
            parts = [replace(part, scores=None, has_probabilities=False) for part in parts]
        columns = {name: [getattr(part, name) for part in parts] for name in parts[0]._per_row}
        joined: dict[str, Any] = {
            name: None if any(piece is None for piece in pieces) else np.concatenate(pieces)
            for name, pieces in columns.items()
        }
        return replace(parts[0], **joined)

    def labels(self, values: Array) -> Array:
        """Convert `observed` or `predicted` to the user's own labels."""
        return values if self.classes is None else self.classes.to_numpy()[values]

    @property
    def decision_values(self) -> Array | None:
        return self.decision if self.has_probabilities else self.scores

    @property
    def probabilities(self) -> Array:
        """A column per class. Without `predict_proba`, the predicted class has probability 1."""
        assert self.classes is not None
        if self.scores is not None and self.has_probabilities:
            return self.scores
        return one_hot(self.predicted, len(self.classes))

    @property
    def pos_label(self) -> Any:
        if self.classes is None or self.positive is None:
            return None
        return self.classes.tolist()[self.positive]


@dataclass(frozen=True, kw_only=True)
class Outcomes(Predictions):
    """Predictions with the observed values.

    If the models of different folds have a prior shift, `comparable` has the scores on a common
    scale, and `chance_rates` has the rate at which each row's model predicts each class by chance.

    If a metric needs them, each row also has the distance to the nearest training presence, the
    training AUC of its fold, and the tenth percentile of the scores of its training presences.
    """

    observed: Array
    weights: Array | None = None
    comparable: Array | None = None
    chance_rates: Array | None = None
    to_presence: Array | None = None
    training_auc: Array | None = None
    training_p10: Array | None = None

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def ranking(self) -> Array | None:
        """The scores to rank the rows by."""
        return self.scores if self.comparable is None else self.comparable

    @property
    def presence_scores(self) -> tuple[Array, Array]:
        """Whether each row is of the positive class, and the score to rank it by."""
        return self.against_rest(None, probabilities=False)[:2]

    @property
    def as_predicted(self) -> Self:
        """The outcomes without the correction for prior shift."""
        return replace(self, comparable=None, chance_rates=None)

    def mean(self, values: Array) -> float:
        if self.weights is None:
            return float(values.mean())
        total = self.weights.sum()
        return float(values @ self.weights / total) if total else np.nan

    @property
    def residuals(self) -> Array:
        """Observed minus predicted; for classes, 0 or 1 minus the probability."""
        if self.classes is None:
            return self.observed - self.predicted
        if self.positive is None:
            return 1 - self.probabilities[np.arange(len(self)), self.observed]
        return (self.observed == self.positive) - self.probabilities[:, self.positive]

    def against_rest(self, label: Any, *, probabilities: bool) -> tuple[Array, Array, Any]:
        """One class against the rest: a mask of its rows, its scores, and its label."""
        if self.classes is None or self.scores is None or probabilities > self.has_probabilities:
            needed = "predict_proba" if probabilities else "predict_proba or decision_function"
            raise ValueError(f"This needs a classifier that has {needed}.")
        position = self.positive if label is None else class_position(self.classes, label, "label")
        if position is None:
            raise ValueError(f"Choose one of the classes {listing(self.classes, 20)} with label=.")
        scores = self.scores if probabilities or self.comparable is None else self.comparable
        return self.observed == position, scores[:, position], self.classes[position]
