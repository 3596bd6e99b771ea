"""Metrics of presence and background, and what they need to know of a fold's training rows."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array
from geosample.diagnostics.auc import roc_auc
from geosample.diagnostics.sorting_bias import match_absences
from geosample.models.outcomes import Outcomes

if TYPE_CHECKING:
    from geosample.models.fitted import Fitted
    from geosample.models.learner import Learner
    from geosample.space.sites import Sites

# With fewer presences, the Boyce index and matched AUC are often perfect by chance.
FEWEST_IN_ALL, FEWEST_IN_A_SCORE = 10, 5
_WINDOWS, _WINDOW_SHARE, _SHUFFLES = 101, 0.1, 200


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
    rows = matched_rows(o)
    if len(rows) < 2 * FEWEST_IN_A_SCORE:
        return np.nan
    return roc_auc(*ranked(o[rows]), o.row_weights[rows])


def matched_rows(o: Outcomes) -> Array:
    """The presences and absences that can be paired by their distance to a training presence."""
    present, distances = o.observed == o.positive, _fact(o, "to_presence")
    usable = ~np.isnan(distances) & (o.row_weights > 0)
    presences, absences = (usable & present).nonzero()[0], (usable & ~present).nonzero()[0]
    if not (len(presences) and len(absences)):
        return presences[:0]
    # Laid along a line, rows of any folds keep their distances to one reference.
    line = np.column_stack([distances, np.zeros(len(o))])
    pairs = match_absences(line[presences], line[absences], [[0, 0]], random_state=0)
    return np.append(presences[pairs["presence"]], absences[pairs["absence"]])


def omission_10(o: Outcomes) -> float:
    cuts = _fact(o, "training_p10")
    # Each row meets its own fold's cut, so the scores stay as that fold's model gave them.
    present, score = ranked(o.as_predicted)
    rows = present & ~np.isnan(cuts)
    return o[rows].mean((score < cuts)[rows]) if rows.any() else np.nan


def auc_diff(o: Outcomes) -> float:
    training = _fact(o, "training_auc")
    rows = ~np.isnan(training)
    if not rows.any():
        return np.nan
    o = o[rows]
    return o.mean(training[rows]) - roc_auc(*ranked(o), o.weights)


def boyce(o: Outcomes, chance: float | None = None) -> float:
    """The continuous Boyce index, rescaled so that it averages 0 where presences fall at random.

    The plain index averages `chance` there: up to 0.3 if most scores are low, as for rare species.
    """
    if chance is None:
        chance = boyce_of_chance(o)
    if not chance < 1 - 1e-9:
        return np.nan
    return float(np.maximum((_plain_boyce(o, 0)[0] - chance) / (1 - chance), -1))


def boyce_of_chance(o: Outcomes) -> float:
    return float(pd.Series(_plain_boyce(o, _SHUFFLES)[1:]).mean())


def _plain_boyce(o: Outcomes, n_shuffles: int) -> Array:
    (present, score), weights = ranked(o), o.row_weights
    present, score, weights = (each[weights > 0] for each in (present, score, weights))
    if present.sum() < FEWEST_IN_A_SCORE or present.all() or not np.isfinite(score).all():
        return np.full(1 + n_shuffles, np.nan)
    return boyce_indices(present, score, weights, n_shuffles)


def boyce_indices(present: Array, score: Array, weights: Array, n_shuffles: int) -> Array:
    """The plain index, followed by its values with the presences shuffled among the rows."""
    low, high = score.min(), score.max()
    width = (high - low) * _WINDOW_SHARE
    starts = np.linspace(low, high - width, _WINDOWS)
    slack = width * 1e-9  # Windows are closed, whatever the rounding of their ends.
    edges, ends = np.unique([starts - slack, starts + width + slack], return_inverse=True)
    first, last = ends.reshape(2, -1)
    bins, size = edges.searchsorted(score, "right"), len(edges) + 1
    everyone = np.bincount(bins, minlength=size)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(
        everyone, present.sum(), n_shuffles
    )
    shares = []
    for rows, shuffled in ((present, drawn), (~present, everyone - drawn)):
        below = np.vstack([np.bincount(bins, weights * rows, size), shuffled]).cumsum(axis=1)
        shares.append((below[:, last] - below[:, first]) / below[:, -1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (shares[0] / shares[1]).round(10)  # Infinite above all the background.
    return _rise(ratios[:, ~np.isnan(ratios[0])])


def _rise(ratios: Array) -> Array:
    """The rank correlation of each row with its order. A run of equal ratios counts once."""
    kept = np.ones(ratios.shape, dtype=bool)
    kept[:, :-1] = ratios[:, 1:] != ratios[:, :-1]
    middle = (kept.sum(axis=1, keepdims=True) + 1) / 2
    ranks = scipy.stats.rankdata(np.where(kept, -ratios, 1), axis=1)  # The others rank last.
    x, y = kept * (kept.cumsum(axis=1) - middle), kept * (middle - ranks)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (x * y).sum(axis=1) / np.sqrt((x**2).sum(axis=1) * (y**2).sum(axis=1))


def _fact(o: Outcomes, name: str) -> Any:
    if (values := getattr(o, name)) is None:
        raise ValueError(
            "This metric needs each fold's training rows, so it works only among the metrics of "
            "evaluate and compare. Use another here, such as roc_auc or boyce."
        )
    return values
