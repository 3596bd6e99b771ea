"""Correcting the predictions of different folds for prior shift, so that they can be pooled.

A fold that tests many presences trains on few, so its model gives every row a lower score. Pooled
without correction, such scores have negative skill, down to an AUC of 0. The model of each fold
therefore also predicts the same probe rows. These show how the models differ, without using the
classes of the test rows.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array, members, subsample
from geosample.evaluation.out_of_fold import OutOfFold
from geosample.models.outcomes import Outcomes, Predictions

_MIN_PROBES, _MAX_PROBES, _PROBES_IN_ALL_FOLDS = 500, 5_000, 1_000_000
_MIXED_ROWS = 8
# A bias below this share of the AUC's standard error is not corrected.
_NEGLIGIBLE = 0.25


def probe_rows(X: pd.DataFrame, n_folds: int) -> pd.DataFrame:
    """New rows with the features' distributions and rank correlations, by a Gaussian copula.

    Real rows are unsuitable, since a forest memorises its training rows.
    """
    rng = np.random.default_rng(0)
    n = int(np.clip(len(X) // n_folds, _MIN_PROBES, _MAX_PROBES))
    n = min(n, max(_PROBES_IN_ALL_FOLDS // n_folds, 32))
    X = X.take(rng.permutation(subsample(len(X), _MAX_PROBES, rng)))
    mixed, columns = rng.integers(len(X), size=(n, _MIXED_ROWS)), []
    for _, values in X.items():
        is_number = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM"
        order = np.argsort(values.to_numpy() if is_number else values.factorize()[0], kind="stable")
        normal = scipy.special.ndtri((order.argsort() + 0.5) / len(X))
        places = scipy.special.ndtr(normal[mixed].sum(axis=1) / _MIXED_ROWS**0.5) * (len(X) - 1)
        column = values.take(order[places.round().astype(int)]).reset_index(drop=True)
        if is_number and values.dtype.kind == "f" and values.nunique() > len(X) / 2:
            between = np.interp(places, np.arange(len(X)), values.to_numpy()[order])
            column = column.mask(np.isfinite(between), between.astype(values.dtype))
        columns.append(column)
    return pd.concat(columns, axis=1)


def without_shift(held: OutOfFold, probes: list[Predictions]) -> Outcomes:
    """The outcomes, with `comparable` and `chance_rates` if the folds' models differ enough."""
    outcomes = held.outcomes
    assert outcomes.classes is not None
    size = len(outcomes.classes)
    totals = np.bincount(held.fold * size + outcomes.observed, held.row_weights, len(probes) * size)
    totals = totals.reshape(-1, size)
    counts = np.bincount(outcomes.observed, 1 / np.bincount(held.rows)[held.rows], size)
    with np.errstate(invalid="ignore", divide="ignore"):
        others = totals.sum(axis=1, keepdims=True) - totals
        # By fold and class: its share of the class, minus its share of the other classes.
        excess = totals / totals.sum(axis=0) - others / others.sum(axis=0)
        allowed = _NEGLIGIBLE * np.sqrt((1 / counts + 1 / (counts.sum() - counts)) / 12)

    def is_biased(levels: Array, outputs: Array) -> bool:
        """`levels` has, by fold and class, the mean rank of the `outputs` among all folds'."""
        bias = np.abs((excess * levels).sum(axis=0))
        is_constant = (outputs == outputs[:, :1]).all()  # Then the score is pure bias.
        return bool((bias > (1e-12 if is_constant else allowed)).any())

    predicted = np.array([each.predicted for each in probes])
    rates = np.array([np.bincount(row, minlength=size) for row in predicted]) / predicted.shape[1]
    if is_biased(rates / 2, predicted):
        outcomes = replace(outcomes, chance_rates=rates[held.fold])
    if outcomes.scores is not None:
        scores = np.array([each.scores for each in probes])
        ranks = scipy.stats.rankdata(scores.reshape(-1, size), axis=0).reshape(scores.shape)
        if is_biased(ranks.mean(axis=1) / predicted.size, scores):
            outcomes = replace(outcomes, comparable=_on_one_scale(outcomes, held.fold, scores))
    return outcomes


def _on_one_scale(outcomes: Outcomes, fold: Array, probes: Array) -> Array:
    """Replace each score by the mean, over folds, of the probe score at the same rank.

    This is quantile normalisation. `probes` has their scores by fold, probe and class.
    """
    assert outcomes.scores is not None
    # A class that a fold could not learn has decision values of minus infinity.
    lowest = min(each[np.isfinite(each)].min() for each in (probes, outcomes.scores)) - 1
    probes, scores = np.sort(probes.clip(lowest), axis=1), outcomes.scores.clip(lowest)
    common, draws = probes.mean(axis=0), np.random.default_rng(0).random(len(fold))
    for own, entries in zip(probes, members(fold, len(probes)), strict=True):
        for column, (known, wanted) in enumerate(zip(own.T, common.T, strict=True)):
            given = scores[entries, column]
            found = np.interp(given, known, wanted) + (given - given.clip(known[0], known[-1]))
            if len(tied := np.isin(given, known[1:][known[1:] == known[:-1]]).nonzero()[0]):
                # Ties get a random rank, since a fixed rank would differ between folds.
                first = known.searchsorted(given[tied])
                stop = known.searchsorted(given[tied], "right")
                found[tied] = wanted[first + (draws[entries[tied]] * (stop - first)).astype(int)]
            scores[entries, column] = found
    return scores
