"""The ROC curve and the area under it."""

import numpy as np

from geosample.core.arrays import Array


def roc_counts(
    is_positive: Array, score: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """The false and true positive counts at each distinct threshold, from highest to lowest."""
    order = np.argsort(-score)
    ranked, hits = score[order], is_positive[order]
    weights = np.ones(len(score)) if weights is None else weights[order]
    last_of_tie = np.append(ranked[1:] != ranked[:-1], True)
    false, true = (np.append(0, (weights * rows).cumsum()[last_of_tie]) for rows in (~hits, hits))
    return false, true


def roc_auc(is_positive: Array, score: Array, weights: Array | None = None) -> float:
    """The probability that a positive scores above a negative (ties count half), or NaN."""
    false, true = roc_counts(is_positive, score, weights)
    if not (false[-1] and true[-1]):
        return np.nan
    return float(np.diff(false) @ (true[1:] + true[:-1]) / (2 * false[-1] * true[-1]))
