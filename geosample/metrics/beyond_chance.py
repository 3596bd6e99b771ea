"""Pooled scores of predicted classes, corrected for the shift between the folds' models."""

from dataclasses import replace

import numpy as np

from geosample.core.arrays import Array, one_hot
from geosample.metrics.metric_inputs import Score, tried
from geosample.models.outcomes import Outcomes


def beyond_chance(score: Score, o: Outcomes) -> float:
    """A score rescaled as in Cohen's kappa, so that chance is the same as for a single model."""
    if o.chance_rates is None or not o.row_weights.any():
        return score(o)
    size = o.chance_rates.shape[1]
    by_fold = (one_hot(o.observed, size).T * o.row_weights) @ o.chance_rates
    observed = by_fold.sum(axis=1)
    single = np.outer(observed, by_fold.sum(axis=0)) / observed.sum()
    best, chance, shifted = (score(_of_table(t, o)) for t in (np.diag(observed), single, by_fold))
    if best == shifted:
        return np.nan
    found = score(replace(o, chance_rates=None))
    return round(best - (best - found) * (best - chance) / (best - shifted), 12) + 0.0


def has_fixed_chance(score: Score, like: Outcomes) -> bool:
    """Whether all guessing scores alike, however often it gives each class, as with kappa."""
    assert like.classes is not None
    shares = np.arange(1.0, len(like.classes) + 1) ** 2
    tables = [np.outer(shares, shares), np.outer(shares, shares[::-1]), np.diag(shares)]
    first, second, best = (tried(score, _of_table(table, like)) for table in tables)
    return abs(first - second) < 0.01 * abs(best - first)


def _of_table(table: Array, like: Outcomes) -> Outcomes:
    """A weighted row for each cell of a confusion table."""
    observed, predicted = table.nonzero()
    return Outcomes(
        observed=observed,
        predicted=predicted,
        weights=table[observed, predicted],
        classes=like.classes,
        positive=like.positive,
    )
