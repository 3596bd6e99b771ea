"""Metrics for presence-background data."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array
from geosample.diagnostics.auc import roc_auc
from geosample.diagnostics.sorting_bias import match_absences
from geosample.models.outcomes import Outcomes

# With fewer presences, the Boyce index and matched AUC are often perfect by chance.
MIN_PRESENCES, MIN_PRESENCES_PER_SCORE = 10, 5
_WINDOWS, _WINDOW_SHARE, _SHUFFLES = 101, 0.1, 200


def null_auc(o: Outcomes) -> float:
    distances = _required(o, "to_presence")
    known = ~np.isnan(distances)
    if not known.any():
        return np.nan
    return roc_auc((o.observed == o.positive)[known], -distances[known], o.row_weights[known])


def matched_auc(o: Outcomes) -> float:
    rows = matched_rows(o)
    if len(rows) < 2 * MIN_PRESENCES_PER_SCORE:
        return np.nan
    return roc_auc(*o[rows].presence_scores, o.row_weights[rows])


def matched_rows(o: Outcomes) -> Array:
    """The presences and absences that can be paired by their distance to a training presence."""
    present, distances = o.observed == o.positive, _required(o, "to_presence")
    usable = ~np.isnan(distances) & (o.row_weights > 0)
    presences, absences = (usable & present).nonzero()[0], (usable & ~present).nonzero()[0]
    if not (len(presences) and len(absences)):
        return presences[:0]
    # Placing the rows on a line gives rows of all folds their distances to one reference point.
    line = np.column_stack([distances, np.zeros(len(o))])
    pairs = match_absences(line[presences], line[absences], [[0, 0]], random_state=0)
    return np.append(presences[pairs["presence"]], absences[pairs["absence"]])


def omission_10(o: Outcomes) -> float:
    thresholds = _required(o, "training_p10")
    # Each row is compared with its own fold's threshold, so the scores are not corrected.
    present, score = o.as_predicted.presence_scores
    rows = present & ~np.isnan(thresholds)
    return o[rows].mean((score < thresholds)[rows]) if rows.any() else np.nan


def auc_diff(o: Outcomes) -> float:
    training = _required(o, "training_auc")
    rows = ~np.isnan(training)
    if not rows.any():
        return np.nan
    o = o[rows]
    return o.mean(training[rows]) - roc_auc(*o.presence_scores, o.weights)


def boyce(o: Outcomes, chance: float | None = None) -> float:
    """The continuous Boyce index B, rescaled to (B - chance) / (1 - chance), and at least -1.

    `chance` is the mean of B for randomly placed presences. It is up to 0.3 if most scores are
    low, as for rare species, so the published index finds skill in noise.
    """
    if chance is None:
        chance = boyce_of_chance(o)
    if not chance < 1 - 1e-9:
        return np.nan
    return float(np.maximum((_unscaled_boyce(o, 0)[0] - chance) / (1 - chance), -1))


def boyce_of_chance(o: Outcomes) -> float:
    return float(pd.Series(_unscaled_boyce(o, _SHUFFLES)[1:]).mean())


def _unscaled_boyce(o: Outcomes, n_shuffles: int) -> Array:
    (present, score), weights = o.presence_scores, o.row_weights
    present, score, weights = (each[weights > 0] for each in (present, score, weights))
    if present.sum() < MIN_PRESENCES_PER_SCORE or present.all() or not np.isfinite(score).all():
        return np.full(1 + n_shuffles, np.nan)
    return boyce_indices(present, score, weights, n_shuffles)


def boyce_indices(present: Array, score: Array, weights: Array, n_shuffles: int) -> Array:
    """The unscaled index, followed by its values with the presences shuffled among the rows."""
    low, high = score.min(), score.max()
    width = (high - low) * _WINDOW_SHARE
    starts = np.linspace(low, high - width, _WINDOWS)
    slack = width * 1e-9  # Windows include both ends, despite rounding.
    edges, ends = np.unique([starts - slack, starts + width + slack], return_inverse=True)
    first, last = ends.reshape(2, -1)
    bins, size = edges.searchsorted(score, "right"), len(edges) + 1
    all_rows = np.bincount(bins, minlength=size)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(
        all_rows, present.sum(), n_shuffles
    )
    shares = []
    for rows, shuffled in ((present, drawn), (~present, all_rows - drawn)):
        below = np.vstack([np.bincount(bins, weights * rows, size), shuffled]).cumsum(axis=1)
        shares.append((below[:, last] - below[:, first]) / below[:, -1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (shares[0] / shares[1]).round(10)  # Infinite where there is no background.
    return _rank_trend(ratios[:, ~np.isnan(ratios[0])])


def _rank_trend(ratios: Array) -> Array:
    """The rank correlation of each row with its order. Consecutive equal ratios count once."""
    kept = np.ones(ratios.shape, dtype=bool)
    kept[:, :-1] = ratios[:, 1:] != ratios[:, :-1]
    middle = (kept.sum(axis=1, keepdims=True) + 1) / 2
    ranks = scipy.stats.rankdata(np.where(kept, -ratios, 1), axis=1)  # The others rank last.
    x, y = kept * (kept.cumsum(axis=1) - middle), kept * (middle - ranks)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (x * y).sum(axis=1) / np.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=1))


def _required(o: Outcomes, name: str) -> Any:
    if (values := getattr(o, name)) is None:
        raise ValueError(
            "This metric needs each fold's training rows, so it works only among the metrics of "
            "evaluate and compare. Use another metric here, such as roc_auc or boyce."
        )
    return values
