"""Scores of predicted classes, corrected for models that differ in their chance agreement."""

from dataclasses import replace

import numpy as np

from geosample.core.arrays import Array, one_hot
from geosample.metrics.metric_inputs import ScoreFunction, score_or_nan
from geosample.models.outcomes import Outcomes


def beyond_chance(score: ScoreFunction, o: Outcomes) -> float:
    """Rescale a score as in Cohen's kappa, so that its chance level is that of a single model."""
    if o.chance_rates is None or not o.row_weights.any():
        return score(o)
    size = o.chance_rates.shape[1]
    by_chance = (one_hot(o.observed, size).T * o.row_weights) @ o.chance_rates
    observed = by_chance.sum(axis=1)
    single = np.outer(observed, by_chance.sum(axis=0)) / observed.sum()
    best, chance, shifted = (score(_of_table(t, o)) for t in (np.diag(observed), single, by_chance))
    if best == shifted:
        return np.nan
    found = score(replace(o, chance_rates=None))
    return round(best - (best - found) * (best - chance) / (best - shifted), 12) + 0.0


def has_fixed_chance(score: ScoreFunction, like: Outcomes) -> bool:
    """Whether random guessing gets the same score for any class frequencies, as with kappa."""
    assert like.classes is not None
    shares = np.arange(1.0, len(like.classes) + 1) ** 2
    tables = [np.outer(shares, shares), np.outer(shares, shares[::-1]), np.diag(shares)]
    first, second, best = (score_or_nan(score, _of_table(table, like)) for table in tables)
    return abs(first - second) < 0.01 * abs(best - first)


def _of_table(table: Array, like: Outcomes) -> Outcomes:
    """One weighted row for each cell of a confusion matrix."""
    observed, predicted = table.nonzero()
    return Outcomes(
        observed=observed,
        predicted=predicted,
        weights=table[observed, predicted],
        classes=like.classes,
        positive=like.positive,
    )
