"""Curves of one class against the rest: ROC, calibration, and rates by threshold."""

from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.diagnostics.auc import roc_counts
from geosample.metrics.catalogue import rates
from geosample.models.outcomes import Outcomes

_HUNDREDTHS = np.arange(101) / 100


def roc(outcomes: Outcomes, label: Any) -> tuple[Array, Array]:
    """False and true positive rates; empty if all rows are of one class."""
    is_positive, score, _ = outcomes.against_rest(label, probabilities=False)
    false, true = roc_counts(is_positive, score, outcomes.weights)
    return (false / false[-1], true / true[-1]) if false[-1] and true[-1] else (false[:0], true[:0])


def calibration(outcomes: Outcomes, label: Any, n_bins: int) -> tuple[Array, Array]:
    """The mean prediction and the mean observation, in bins with equal numbers of rows."""
    if outcomes.classes is None:
        observed, predicted = outcomes.observed, outcomes.predicted
    else:
        observed, predicted, _ = outcomes.against_rest(label, probabilities=True)
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, n_bins) / n_bins), predicted)
    weights = outcomes.row_weights
    totals = np.bincount(bins, weights)
    x, y = (
        np.bincount(bins, weights * v)[totals > 0] / totals[totals > 0]
        for v in (predicted, observed)
    )
    return x, y


def by_threshold(outcomes: Outcomes, label: Any) -> pd.DataFrame:
    """The rates when a probability of at least each threshold counts as positive.

    The thresholds are the multiples of 0.01 and all predicted probabilities.
    """
    is_positive, probability, _ = outcomes.against_rest(label, probabilities=True)
    weights = outcomes.row_weights
    thresholds = np.union1d(_HUNDREDTHS, probability)
    passed = np.searchsorted(thresholds, probability, "right")
    cells = []
    for rows in (is_positive, ~is_positive):
        counts = np.bincount(passed, weights * rows, len(thresholds) + 1)
        cells += [counts[::-1].cumsum()[::-1][1:], counts.cumsum()[:-1]]
    return pd.DataFrame({"threshold": thresholds, **rates(*cells)}).drop(columns="f1")
