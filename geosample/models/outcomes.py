"""Predictions beside the truth, in the one form that every metric and picture reads."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, one_hot
from geosample.core.errors import listing
from geosample.models.classes import class_position


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """For a classifier, `predicted` holds positions in `classes`.

    `scores` has a column per class: probabilities, or else decision values. `decision` has those
    of a model that gives both, where a metric may need them.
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
        """The parts end to end, with only the scores that all of them have."""
        if len({(part.scores is None, part.has_probabilities) for part in parts}) > 1:
            parts = [replace(part, scores=None, has_probabilities=False) for part in parts]
        columns = {name: [getattr(part, name) for part in parts] for name in parts[0]._per_row}
        joined: dict[str, Any] = {
            name: None if any(piece is None for piece in pieces) else np.concatenate(pieces)
            for name, pieces in columns.items()
        }
        return replace(parts[0], **joined)

    def labels(self, values: Array) -> Array:
        """`observed` or `predicted` as the user's own values."""
        return values if self.classes is None else self.classes.to_numpy()[values]

    @property
    def decision_values(self) -> Array | None:
        return self.decision if self.has_probabilities else self.scores

    @property
    def pos_label(self) -> Any:
        return (
            None
            if self.classes is None or self.positive is None
            else self.classes.tolist()[self.positive]
        )


@dataclass(frozen=True, kw_only=True)
class Outcomes(Predictions):
    """Predictions beside the truth.

    Where the folds' models differ by a prior shift, `comparable` has the scores on one scale, and
    `chance_rates` how often each row's model predicts each class whatever the truth.

    For the metrics that need them, each row also has its distance to a training presence, and its
    fold's training AUC and tenth percentile of the training presences' scores.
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
    def as_predicted(self) -> Self:
        """With no correction for the shift between folds."""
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
        probabilities = self.scores
        if probabilities is None or not self.has_probabilities:
            probabilities = one_hot(self.predicted, len(self.classes))
        if self.positive is None:
            return 1 - probabilities[np.arange(len(self)), self.observed]
        return (self.observed == self.positive) - probabilities[:, self.positive]

    def against_rest(self, label: Any, *, probabilities: bool) -> tuple[Array, Array, Any]:
        """Whether each row is of one class, the score for that class, and the class."""
        if self.classes is None or self.scores is None or probabilities > self.has_probabilities:
            needed = "predict_proba" if probabilities else "predict_proba or decision_function"
            raise ValueError(f"This needs a classifier that has {needed}.")
        position = self.positive if label is None else class_position(self.classes, label, "label")
        if position is None:
            raise ValueError(f"Choose one of the classes {listing(self.classes, 20)} with label=.")
        scores = self.scores if probabilities or self.comparable is None else self.comparable
        return self.observed == position, scores[:, position], self.classes[position]


class OutOfFold:
    """The outcomes of all folds end to end, with the row and the fold of each.

    `on_model` has, by fold, the metrics that had to be scored on the fitted model itself.
    `thresholds` has each fold's, where `evaluate` was given one. `unlearned_folds` counts, by
    class, the folds that had none of it to train on. `probe_error` says why the shift between
    folds could not be measured.
    """

    thresholds: Array | None = None
    unlearned_folds: Array | None = None
    probe_error: str | None = None

    def __init__(
        self, tests: list[Array], outcomes: Outcomes, n_train: Array, on_model: pd.DataFrame
    ) -> None:
        self.on_model = on_model
        self.outcomes = outcomes
        self.n_train = n_train
        self.n_test = np.array([len(test) for test in tests])
        self.rows = np.concatenate(tests)
        self.fold = np.repeat(np.arange(len(tests)), self.n_test)
        self._starts = np.append(0, self.n_test.cumsum())

    def span(self, fold: int) -> slice:
        return slice(self._starts[fold], self._starts[fold + 1])

    def in_fold(self, fold: int) -> Outcomes:
        return self.outcomes.as_predicted[self.span(fold)]

    def pooled(self, entries: Array | slice = slice(None)) -> Outcomes:
        """Some entries, weighted so that each row counts once however often it was predicted."""
        outcomes = self.outcomes[entries]
        _, row, times = np.unique(self.rows[entries], return_inverse=True, return_counts=True)
        if times.min() == times.max():
            return outcomes
        weights = 1 if outcomes.weights is None else outcomes.weights
        return replace(outcomes, weights=weights / times[row])

    @property
    def row_weights(self) -> Array:
        """Each entry's part of its row's weight, or of 1."""
        weights = 1 if self.outcomes.weights is None else self.outcomes.weights
        return weights / np.bincount(self.rows)[self.rows]

    def row_means(self, values: Array, n_rows: int) -> Array:
        """One value per row of the data; NaN for a row that was never tested."""
        times = np.bincount(self.rows, minlength=n_rows)
        return np.bincount(self.rows, values, n_rows) / np.where(times, times, np.nan)
