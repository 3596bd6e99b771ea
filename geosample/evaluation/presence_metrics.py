"""Metrics of presence and background, and what they need to know of a fold's training rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.diagnostics.auc import roc_auc
from geosample.diagnostics.sorting_bias import match_absences
from geosample.evaluation.outcomes import Outcomes

if TYPE_CHECKING:
    from geosample.evaluation.fitted import Fitted
    from geosample.evaluation.learner import Learner
    from geosample.space.sites import Sites

_WINDOWS, _WINDOW_SHARE = 101, 0.1


def training_facts(
    names: Collection[str | None],
    learner: Learner,
    fitted: Fitted,
    split: tuple[Array, Array],
    sites: Sites,
) -> dict[str, Any]:
    """The fields of `Outcomes` among `names` that come from the training rows, per test row."""
    (train, test), facts = split, {}
    if "to_presence" in names:
        presences = train[learner.classes[0][train] == fitted.positive]
        facts["to_presence"] = np.full(len(test), np.nan)
        if len(presences):
            facts["to_presence"] = sites.neighbours[presences].nearest(sites.neighbours[test])[0]
    if "training_auc" in names or "training_p10" in names:
        own = learner.test(fitted, train, "its training rows")
        facts["training_auc"] = np.full(len(test), roc_auc(*ranked(own), own.weights))
        facts["training_p10"] = np.full(len(test), tenth_percentile(own))
    return facts


def ranked(o: Outcomes) -> tuple[Array, Array]:
    """Whether each row is a presence, and the score to rank it by."""
    return o.against_rest(None, probabilities=False)[:2]


def tenth_percentile(o: Outcomes) -> float:
    """The highest threshold that leaves at most a tenth of the presences below it."""
    present, score = ranked(o)
    order = np.argsort(score[present])
    below = o.row_weights[present][order].cumsum()
    if not below.any():
        return np.nan
    return float(score[present][order][np.searchsorted(below, below[-1] * (0.1 + 1e-12), "right")])


def null_auc(o: Outcomes) -> float:
    distances = _fact(o, "to_presence")
    known = ~np.isnan(distances)
    if not known.any():
        return np.nan
    return roc_auc((o.observed == o.positive)[known], -distances[known], o.row_weights[known])


def matched_auc(o: Outcomes) -> float:
    (present, score), distances, weights = ranked(o), _fact(o, "to_presence"), o.row_weights
    usable = ~np.isnan(distances) & (weights > 0)
    presences, absences = (usable & present).nonzero()[0], (usable & ~present).nonzero()[0]
    if not (len(presences) and len(absences)):
        return np.nan
    # Laid along a line, rows of any folds keep their distances to one reference.
    line = np.column_stack([distances, np.zeros(len(o))])
    pairs = match_absences(line[presences], line[absences], [[0, 0]], random_state=0)
    rows = np.append(presences[pairs["presence"]], absences[pairs["absence"]])
    return roc_auc(present[rows], score[rows], weights[rows]) if len(rows) else np.nan


def omission_10(o: Outcomes) -> float:
    cuts = _fact(o, "training_p10")
    # Each row meets its own fold's cut, so the scores stay as that fold's model gave them.
    present, score = ranked(replace(o, comparable=None))
    rows = present & ~np.isnan(cuts)
    return o[rows].mean((score < cuts)[rows]) if rows.any() else np.nan


def auc_diff(o: Outcomes) -> float:
    training = _fact(o, "training_auc")
    rows = ~np.isnan(training)
    if not rows.any():
        return np.nan
    o = o[rows]
    return o.mean(training[rows]) - roc_auc(*ranked(o), o.weights)


def boyce(o: Outcomes) -> float:
    """The rank correlation of suitability with presences per background, in a moving window."""
    (present, score), weights = ranked(o), o.row_weights
    if not (weights[present].any() and weights[~present].any() and np.isfinite(score).all()):
        return np.nan
    low, high = score[weights > 0].min(), score[weights > 0].max()
    width = (high - low) * _WINDOW_SHARE
    starts = np.linspace(low, high - width, _WINDOWS)
    slack = width * 1e-9  # Windows are closed, whatever the rounding of their ends.
    shares = []
    for rows in (present, ~present):
        order = np.argsort(score[rows])
        scores, below = score[rows][order], np.append(0, weights[rows][order].cumsum())
        first, last = scores.searchsorted([starts - slack, starts + width + slack])
        shares.append((below[last] - below[first]) / below[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (shares[0] / shares[1]).round(10)  # Infinite above all the background.
    ratios = ratios[~np.isnan(ratios)]
    # A run of windows with one ratio, as where there is no presence, counts once.
    ranks = pd.Series(ratios[np.append(ratios[1:] != ratios[:-1], True)[: len(ratios)]]).rank()
    return float(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) if len(ranks) > 1 else np.nan


def _fact(o: Outcomes, name: str) -> Any:
    if (values := getattr(o, name)) is None:
        raise ValueError(
            "This metric needs each fold's training rows, so it works only among the metrics of "
            "evaluate and compare. Use another here, such as roc_auc or boyce."
        )
    return values
