"""Metrics for presence-background data."""

from typing import Any

import numpy as np
import scipy

from geosample.core.arrays import Array
from geosample.diagnostics.auc import roc_auc
from geosample.diagnostics.sorting_bias import match_absences
from geosample.models.outcomes import Outcomes

# With fewer presences, the Boyce index and matched AUC are often perfect by chance.
MIN_PRESENCES, MIN_PRESENCES_PER_SCORE = 10, 5
_WINDOWS, _WINDOW_SHARE = 101, 0.1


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


def boyce(o: Outcomes, *, equal_area: bool) -> float:
    """The continuous Boyce index, with windows of equal area or of equal width.

    For a rare species, most windows of equal width have almost no rows. Their ratios are mostly
    zero and otherwise large, so that index averages up to 0.3 for randomly placed presences.
    """
    (present, score), weights = o.presence_scores, o.row_weights
    present, score, weights = (each[weights > 0] for each in (present, score, weights))
    if present.sum() < MIN_PRESENCES_PER_SCORE or present.all() or not np.isfinite(score).all():
        return np.nan
    if equal_area:
        score = _percentiles(score, weights * ~present)
    return boyce_index(present, score, weights)


def _percentiles(score: Array, weights: Array) -> Array:
    """The share of the weight below each score. Equal scores count half."""
    level = np.unique(score, return_inverse=True)[1]
    shares = np.bincount(level, weights) / weights.sum()
    return (shares.cumsum() - shares / 2)[level]


def boyce_index(present: Array, score: Array, weights: Array) -> float:
    """The rank correlation of the score with presences per background, in a moving window."""
    low, high = score.min(), score.max()
    width = (high - low) * _WINDOW_SHARE
    starts = np.linspace(low, high - width, _WINDOWS)
    slack = width * 1e-9  # Windows include both ends, despite rounding.
    edges, ends = np.unique([starts - slack, starts + width + slack], return_inverse=True)
    (first, last), bins = ends.reshape(2, -1), edges.searchsorted(score, "right")
    shares = []
    for rows in (present, ~present):
        below = np.bincount(bins, weights * rows, len(edges) + 1).cumsum()
        shares.append((below[last] - below[first]) / below[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (shares[0] / shares[1]).round(10)  # Infinite where there is no background.
    ratios = ratios[~np.isnan(ratios)]
    ratios = ratios[ratios != np.append(ratios[1:], -1)]  # Equal neighbours count once.
    if len(ratios) < 2:
        return np.nan
    return float(np.corrcoef(scipy.stats.rankdata(ratios), np.arange(len(ratios)))[0, 1])


def _required(o: Outcomes, name: str) -> Any:
    if (values := getattr(o, name)) is None:
        raise ValueError(
            "This metric needs each fold's training rows, so it works only among the metrics of "
            "evaluate and compare. Use another metric here, such as roc_auc or boyce."
        )
    return values
