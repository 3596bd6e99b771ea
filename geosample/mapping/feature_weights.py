"""The weight of each feature in a map's dissimilarity."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.mapping.error.holdouts import random_folds
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

_FEWEST_ROWS, _MOST_ROWS = 2_000, 10_000
# A feature that the model ignores still counts a little, so that a new class of it is noticed.
_LEAST_WEIGHT = 1e-3


def feature_weights(
    learner: Learner, fitted: Fitted, seed: int, groups: Array | None = None
) -> pd.Series:
    """How much the model's output changes when each feature is shuffled; the largest is 1.

    The change in a held-out score would not do. It can be zero for the main feature if the model
    has class weights, or if it extrapolates that feature badly.
    """
    weights = pd.Series(1.0, pd.Index(learner.features, tupleize_cols=False), name="weight")
    if len(weights) == 1:
        return weights
    rng = np.random.default_rng(seed)
    rows = _rows_by_weight(learner, rng)
    table, order = learner.X.take(rows).reset_index(drop=True), rng.permutation(len(rows))

    def output(X: pd.DataFrame) -> Array:
        with learner.naming_failure("to predict the data"):
            found = fitted.predict(X)
        if found.scores is not None:
            return np.nan_to_num(found.scores, neginf=0)  # A class that the model did not learn.
        return found.predicted.astype(float) if found.classes is None else found.probabilities

    def squared_change(at: int) -> float:
        X = table.copy()
        X.isetitem(at, table.iloc[order, at].reset_index(drop=True))
        try:
            return float(np.mean((output(X) - before) ** 2))
        except FoldError:  # Such as 0 / 0 in a ratio of two features. Their weights stay at 1.
            return np.nan

    before = output(table.copy())
    changes = pd.Series(map(squared_change, range(len(weights))), weights.index)
    if fitted.classes is None:
        # This is linear in an effect that exceeds the residuals, and quadratic in a smaller one.
        residual = np.mean((learner.y[rows].astype(float) - before) ** 2)
        residual = max(residual, _held_out_residual(learner, groups, rng))
        changes = (residual + changes) ** 0.5 - residual**0.5
    if changes.max() > 0:
        weights[:] = (changes / changes.max()).clip(_LEAST_WEIGHT).fillna(1).to_numpy()
    return weights


def _held_out_residual(learner: Learner, groups: Array | None, rng: np.random.Generator) -> float:
    """The mean squared error on a fifth of the groups, since trees fit their own rows exactly."""
    rows, is_held = learner.weighted_rows, random_folds(learner, groups, rng) == 0
    try:
        held = learner.test(learner.fit(rows[~is_held], "a hold-out"), rows[is_held], "a hold-out")
    except FoldError:  # The held rows can contain a whole category.
        return 0.0
    return float(np.average((held.observed - held.predicted) ** 2, weights=held.row_weights))


def _rows_by_weight(learner: Learner, rng: np.random.Generator) -> Array:
    """A systematic sample, in which each row is repeated in proportion to its weight."""
    rows = rng.permutation(learner.weighted_rows)
    totals = (np.ones(len(rows)) if learner.weights is None else learner.weights[rows]).cumsum()
    size = min(len(rows) * -(-_FEWEST_ROWS // len(rows)), _MOST_ROWS)
    return rows[np.searchsorted(totals, (np.arange(size) + 0.5) * totals[-1] / size)]
