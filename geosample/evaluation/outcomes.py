"""Predictions beside the truth, in the one form that every metric and picture reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geosample.arrays import Array, one_hot
from geosample.errors import listing

_PER_ROW = ("observed", "predicted", "scores", "weights")


@dataclass(frozen=True)
class Outcomes:
    """For a classifier, `observed` and `predicted` are positions in `classes`.

    `scores` has a column per class: probabilities, or else decision values.
    """

    observed: Array
    predicted: Array
    weights: Array | None = None
    classes: pd.Index | None = None
    positive: int | None = None
    scores: Array | None = None
    has_probabilities: bool = False

    def __len__(self) -> int:
        return len(self.observed)

    def __getitem__(self, rows: Array | slice) -> "Outcomes":
        present = [name for name in _PER_ROW if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[rows] for name in present})

    @staticmethod
    def join(parts: "list[Outcomes]") -> "Outcomes":
        if len({(part.scores is None, part.has_probabilities) for part in parts}) > 1:
            parts = [replace(part, scores=None, has_probabilities=False) for part in parts]
        present = [name for name in _PER_ROW if getattr(parts[0], name) is not None]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in present
        }
        return replace(parts[0], **joined)

    def mean(self, values: Array) -> float:
        if self.weights is None:
            return float(values.mean())
        total = self.weights.sum()
        return float(values @ self.weights / total) if total else np.nan

    def labels(self, values: Array) -> Array:
        """`observed` or `predicted` as the user's own values."""
        return values if self.classes is None else self.classes.to_numpy()[values]

    @property
    def residuals(self) -> Array:
        """Observed less predicted; for classes, 0 or 1 less the probability."""
        if self.classes is None:
            return self.observed - self.predicted
        chances = self.scores
        if chances is None or not self.has_probabilities:
            chances = one_hot(self.predicted, len(self.classes))
        if self.positive is None:
            return 1 - chances[np.arange(len(self)), self.observed]
        return (self.observed == self.positive) - chances[:, self.positive]

    def against_rest(self, label: Any, *, probabilities: bool) -> tuple[Array, Array, Any]:
        """Whether each row is of one class, the score for that class, and the class."""
        if self.classes is None or self.scores is None or probabilities > self.has_probabilities:
            needed = "predict_proba" if probabilities else "predict_proba or decision_function"
            raise ValueError(f"This needs a classifier that has {needed}.")
        position = self.positive if label is None else class_position(self.classes, label, "label")
        if position is None:
            raise ValueError(f"Choose one of the classes {listing(self.classes, 20)} with label=.")
        return self.observed == position, self.scores[:, position], self.classes[position]


def class_position(classes: pd.Index, label: Any, name: str) -> int:
    if label not in classes.tolist():
        raise ValueError(
            f"{name} must be one of the classes {listing(classes, 20)}; got {label!r}."
        )
    return int(classes.tolist().index(label))


class HeldOut:
    """The outcomes of all folds end to end, with the row and the fold of each."""

    def __init__(self, tests: list[Array], outcomes: Outcomes, n_train: Array) -> None:
        self.outcomes = outcomes
        self.n_train = n_train
        self.n_test = np.array([len(test) for test in tests])
        self.rows = np.concatenate(tests)
        self.fold = np.repeat(np.arange(len(tests)), self.n_test)
        self._starts = np.append(0, self.n_test.cumsum())

    @property
    def is_leave_one_out(self) -> bool:
        return bool(self.n_test.max() == 1)

    def span(self, fold: int) -> slice:
        return slice(self._starts[fold], self._starts[fold + 1])

    def in_fold(self, fold: int) -> Outcomes:
        return self.outcomes[self.span(fold)]

    def pooled(self, entries: Array | slice = slice(None)) -> Outcomes:
        """Some entries, weighted so that each row counts once however often it was predicted."""
        outcomes = self.outcomes[entries]
        _, row, times = np.unique(self.rows[entries], return_inverse=True, return_counts=True)
        if times.min() == times.max():
            return outcomes
        weights = 1 if outcomes.weights is None else outcomes.weights
        return replace(outcomes, weights=weights / times[row])

    def row_means(self, values: Array, n_rows: int) -> Array:
        """One value per row of the data; NaN for a row that was never tested."""
        times = np.bincount(self.rows, minlength=n_rows)
        return np.bincount(self.rows, values, n_rows) / np.where(times, times, np.nan)
