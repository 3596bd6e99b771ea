"""Partial dependence: each fold's mean prediction as one feature is varied."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.core.arrays import Array, subsample
from geosample.evaluation.run import EvaluationRun

_MAX_FOLDS, _MAX_ROWS, _STEPS, _MAX_LEVELS = 20, 500, 20, 30


def is_ordered(values: pd.Series) -> bool:
    return values.dtype.kind in "iufM"


def partial_dependence(run: EvaluationRun, feature: Hashable, label: Hashable) -> pd.DataFrame:
    """A row per value and a column per fold; NaN outside the fold's training values."""
    learner = run.learner
    one_of("feature", feature, learner.features)
    if run.outcomes.classes is not None:
        run.detected(label)  # Check the label before any fit.
    values, rng = learner.X[feature], np.random.default_rng(0)
    if values.isna().all():
        raise ValueError(f"The feature {feature!r} has only missing values.")
    grid = _grid(values.dropna())
    folds = subsample(len(run.folds), _MAX_FOLDS, rng).tolist()
    table = np.full((len(grid), len(folds)), np.nan)
    for column, fold in enumerate(folds):
        train = run.rule.split(fold)[0]
        seen = values.iloc[train].dropna()
        known = grid.between(seen.min(), seen.max()) if is_ordered(grid) else grid.isin(seen)
        if len(steps := known.fillna(False).to_numpy(dtype=bool).nonzero()[0]):
            table[steps, column] = _means(run, fold, train, grid.iloc[steps], label)
    return pd.DataFrame(table, pd.Index(grid), folds)


def _means(run: EvaluationRun, fold: int, train: Array, grid: pd.Series, label: Hashable) -> Array:
    learner, where = run.learner, f"fold {fold}"
    fitted = learner.fit_model(train, where) if run.fitted is None else run.fitted[fold]
    if learner.weights is not None:
        train = train[learner.weights[train] > 0]
    rows = train[subsample(len(train), _MAX_ROWS, np.random.default_rng(0))]
    repeated = np.tile(rows, len(grid))
    X = learner.table(repeated).reset_index(drop=True)
    X[grid.name] = grid.repeat(len(rows)).array
    with learner.naming_failure(f"to predict {where}"):
        outcomes = learner.observe(fitted.predict(X), repeated)
    found = outcomes.predicted
    if outcomes.classes is not None:
        found = outcomes.against_rest(label, probabilities=False)[1]
    weights = None if learner.weights is None else learner.weights[rows]
    return np.average(found.reshape(len(grid), -1), axis=1, weights=weights)


def _grid(values: pd.Series) -> pd.Series:
    """Evenly spaced values and quantiles. They are observed values, to keep the column's dtype."""
    if not is_ordered(values):
        common = values[values.isin(values.value_counts().index[:_MAX_LEVELS])].drop_duplicates()
        return common.sort_values(key=lambda levels: levels.astype(str))
    values = values.sort_values()
    if values.nunique() <= 2 * _STEPS:
        return values.drop_duplicates()
    numbers = pd.to_numeric(values).to_numpy(dtype=float)
    even = numbers.searchsorted(np.linspace(numbers[0], numbers[-1], _STEPS))
    quantiles = np.linspace(0, len(values) - 1, _STEPS).astype(int)
    return values.iloc[np.union1d(even, quantiles)].drop_duplicates()
