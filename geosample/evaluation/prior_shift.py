"""Scores of different folds, made fit to be ranked together.

Holding out a presence leaves fewer presences to train on, so its fold's model scores every row a
little lower. Where folds test one class each, pooling would read that as skill in reverse, down to
an AUC of 0. How far a model moves with the class shares is measured on the same probe rows in every
fold, and that much is taken out.
"""

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array
from geosample.evaluation.outcomes import Predictions

_PROBES = 32
_TINY = 1e-12


def tests_classes_apart(labels: Array, codes: Array) -> bool:
    """Whether most folds of a repeat, given by its `labels`, hold one class only."""
    tested = labels >= 0
    pairs = pd.unique(labels[tested].astype(np.int64) * (codes.max() + 1) + codes[tested])
    return bool((np.bincount(pairs // (codes.max() + 1)) == 1).mean() > 0.5)


def probe_rows(X: pd.DataFrame) -> pd.DataFrame:
    """Rows of real values in new combinations, so that no fold has trained on them."""
    rng = np.random.default_rng(0)
    columns = [values.take(rng.integers(len(X), size=_PROBES)) for _, values in X.items()]
    return pd.concat([values.reset_index(drop=True) for values in columns], axis=1)


def log_odds(predictions: Predictions) -> Array:
    assert predictions.scores is not None
    if predictions.has_probabilities:
        return scipy.special.logit(predictions.scores.clip(_TINY, 1 - _TINY))
    return predictions.scores


def comparable_scores(predictions: Predictions, fold: Array, levels: Array, shares: Array) -> Array:
    """`levels` has each fold's mean log odds on the probes, and `shares` its training classes."""
    scores = log_odds(predictions).copy()
    for position, (level, share) in enumerate(zip(levels.T, shares.T, strict=True)):
        usable = (share > 0) & (share < 1)
        if not usable.any() or np.ptp(share[usable]) < _TINY:
            continue
        prior = scipy.special.logit(np.where(usable, share, share[usable].mean()))
        prior -= prior.mean()
        shifts = np.polyfit(prior[usable], level[usable], 1)[0] * prior[fold]
        # Equal scores, as from a tree, move together: parting them by class would be a leak.
        scores[:, position] -= pd.Series(shifts).groupby(scores[:, position]).transform("mean")
    return (
        scipy.special.expit(scores.round(9)) if predictions.has_probabilities else scores.round(9)
    )
