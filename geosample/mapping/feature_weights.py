"""The weight of each feature in a map's dissimilarity."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

_FEWEST_ROWS, _MOST_ROWS = 2_000, 10_000
# A feature that the model ignores still counts a little, so that a new class of it is noticed.
_LEAST_WEIGHT = 1e-3


def feature_weights(learner: Learner, fitted: Fitted, seed: int) -> pd.Series:
    """The mean squared change in the model's output when a feature is shuffled; the largest is 1.

    The change in a held-out score would not do. It can be zero for the main feature if the model
    has class weights, or if it extrapolates that feature badly.
    """
    weights = pd.Series(1.0, pd.Index(learner.features, tupleize_cols=False), name="weight")
    if len(weights) == 1:
        return weights
    rng, rows = np.random.default_rng(seed), learner.weighted_rows
    rows = rows[subsample(len(rows), _MOST_ROWS, rng)]
    table = learner.X.take(np.tile(rows, -(-_FEWEST_ROWS // len(rows)))).reset_index(drop=True)
    order = rng.permutation(len(table))

    def output(shuffled: int | None) -> Array:
        X = table.copy()
        if shuffled is not None:
            X.isetitem(shuffled, table.iloc[order, shuffled].reset_index(drop=True))
        with learner.naming_failure("to predict rows with a shuffled feature"):
            found = fitted.predict(X)
        if found.scores is not None:
            return np.nan_to_num(found.scores, neginf=0)  # A class that the model did not learn.
        return found.predicted if found.classes is None else found.probabilities

    before = output(None)
    changes = np.array([np.mean((output(at) - before) ** 2) for at in range(len(weights))])
    if changes.max() > 0:
        weights[:] = (changes / changes.max()).clip(_LEAST_WEIGHT)
    return weights
