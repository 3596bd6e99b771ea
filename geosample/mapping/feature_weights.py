"""The weight of each feature in the dissimilarity index: its importance on held-out rows."""

from collections.abc import Mapping

import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.evaluation.importance.permutation import HeldOutImportance
from geosample.folds.folds import Folds, rule_of
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions

# A feature of no measurable importance still counts a little, so that a new class of it is noticed.
_LEAST_WEIGHT = 1e-3


def importance_on(
    folds: Folds, learner: Learner, example: Predictions, seed: int
) -> HeldOutImportance | None:
    """None for a single feature, which needs no weight."""
    if len(learner.features) == 1:
        return None
    for_classes = "brier" if example.has_probabilities else "accuracy"
    metric = "rmse" if example.classes is None else for_classes
    return HeldOutImportance(learner, rule_of(folds), metric, seed)


def feature_weights(
    learner: Learner,
    importance: HeldOutImportance | None,
    measured: Mapping[int, Array | FoldError],
    n_jobs: int | None,
    progress: Progress,
) -> pd.Series:
    """Relative to the largest. `measured` has the importances of folds that are already fitted."""
    weights = pd.Series(1.0, pd.Index(learner.features, tupleize_cols=False), name="weight")
    if importance is not None and (found := importance.mean(measured, n_jobs, progress)).max() > 0:
        weights[:] = (found / found.max()).clip(_LEAST_WEIGHT)
    return weights
