"""The out-of-fold predictions of all folds."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.folds.rule import Rule
from geosample.models.outcomes import Outcomes


class OutOfFold:
    """The concatenated outcomes of all folds, with the row and the fold of each entry.

    `on_model` has the scores, by fold, of metrics that need the fitted model. `thresholds` has the
    threshold of each fold, if one was applied. `unlearned_folds` counts, for each class, the folds
    without training rows of that class. `probe_error` says why prior shift could not be measured.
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

    def in_fold(self, fold: int) -> Outcomes:
        return self.outcomes.as_predicted[self._starts[fold] : self._starts[fold + 1]]

    def with_presence_distances(self, rule: Rule, codes: Array) -> Self:
        """A copy whose outcomes have `to_presence`. `codes` has the class of every row."""
        distances = [d for _, d, _ in rule.nearest_training(codes == self.outcomes.positive)]
        result = copy(self)
        result.outcomes = replace(self.outcomes, to_presence=np.concatenate(distances))
        return result

    def pooled(self, entries: Array | slice = slice(None)) -> Outcomes:
        """The given entries, weighted so that a row with several predictions counts once."""
        outcomes = self.outcomes[entries]
        _, row, times = np.unique(self.rows[entries], return_inverse=True, return_counts=True)
        if times.min() == times.max():
            return outcomes
        weights = 1 if outcomes.weights is None else outcomes.weights
        return replace(outcomes, weights=weights / times[row])

    @property
    def row_weights(self) -> Array:
        """The weight of each entry: its row's weight, divided among the row's predictions."""
        weights = 1 if self.outcomes.weights is None else self.outcomes.weights
        return weights / np.bincount(self.rows)[self.rows]

    def row_means(self, values: Array, n_rows: int) -> Array:
        """One value per row of the data; NaN for a row that was never tested."""
        times = np.bincount(self.rows, minlength=n_rows)
        return np.bincount(self.rows, values, n_rows) / np.where(times, times, np.nan)
