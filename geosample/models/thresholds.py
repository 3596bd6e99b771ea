"""The score from which a row counts as positive, learned from training rows alone."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.errors import FoldError, count, listing
from geosample.diagnostics.auc import tallies
from geosample.folds.design import groups_of
from geosample.folds.folds import Folds, rule_of
from geosample.metrics.presence_metrics import ranked, tenth_percentile
from geosample.models.estimators import parts
from geosample.models.outcomes import Outcomes, Predictions
from geosample.schemes.balance import balance
from geosample.schemes.groups import group_means
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from geosample.models.fitted import Fitted
    from geosample.models.learner import Learner

Threshold: TypeAlias = float | Literal["max_tss", "prevalence", "omission_10"]

LEARNED_ON_FOLDS = ("max_tss", "omission_10")
_RULES = (*LEARNED_ON_FOLDS, "prevalence")
_INNER_FOLDS, _PATCHES, _CLUSTERED_ROWS = 5, 25, 2_000
_AVERAGED_ROWS = 20_000


def check_threshold(threshold: Threshold | None) -> Threshold | None:
    if threshold is None or (isinstance(threshold, str) and threshold in _RULES):
        return threshold
    if isinstance(threshold, Real) and not isinstance(threshold, bool) and 0 <= threshold <= 1:
        return float(threshold)
    raise ValueError(
        f"threshold must be a probability from 0 to 1, or one of {listing(_RULES)}; "
        f"got {threshold!r}."
    )


def check_cuttable(fitted: Fitted, threshold: Threshold) -> None:
    if fitted.classes is None or len(fitted.classes) != 2:
        what = "a regressor" if fitted.classes is None else f"{len(fitted.classes)} classes"
        raise ValueError(f"threshold parts two classes, and can't apply to {what}. Leave it out.")
    methods = ["predict_proba", *(["decision_function"] if threshold in LEARNED_ON_FOLDS else [])]
    if not any(hasattr(fitted.estimator, method) for method in methods):
        raise ValueError(
            f"threshold={threshold!r} needs a classifier that has {' or '.join(methods)}. "
            "Wrap the model in CalibratedClassifierCV, or leave threshold out."
        )


def places(data: pd.DataFrame, schemes: Collection[Folds]) -> Array:
    """Where each row counts for the inner folds: a group's rows at one place, to stay whole."""
    xy = (rule_of(next(iter(schemes))).sites if schemes else Sites(data)).xy
    groups = groups_of(data, xy, *schemes)
    return xy if groups is None else group_means(xy, groups)[groups]


def learn_threshold(
    learner: Learner, train: Array, xy: Array | None, threshold: Threshold, where: str
) -> float:
    """The number that `threshold` stands for, given the rows `train` of the learner, at `xy`.

    A forest fits its own rows almost perfectly, so scores come from inner spatial folds.
    """
    if not isinstance(threshold, str):
        return threshold
    codes, classes, positive = learner.classes
    present = codes[train] == positive
    weights = np.ones(len(train)) if learner.weights is None else learner.weights[train]
    if threshold == "prevalence":
        # Without a presence the share is 0, which every probability would reach.
        return float(np.average(present, weights=weights)) or float(np.finfo(float).tiny)
    assert xy is not None
    sizes = np.bincount(codes[train][weights > 0], minlength=2)
    if sizes.min() < 2:
        raise FoldError(
            f"threshold={threshold!r} takes two training rows of each class, but {where} has "
            f"{count(int(sizes.min()), 'row')} of class {classes[sizes.argmin()]}. Use smaller "
            "blocks or buffers, or give the threshold as a number."
        )
    train, present = train[weights > 0], present[weights > 0]
    inner, tested = _inner_folds(xy[train], present), []
    for fold in np.unique(inner):
        place = f"inner fold {fold} of {where}"
        fitted = learner.fit_model(train[inner != fold], place)
        tested.append(learner.test(fitted, train[inner == fold], place))
    held_out = Outcomes.join(tested)
    return _max_tss(held_out) if threshold == "max_tss" else tenth_percentile(held_out)


def needs_threshold(fitted: Fitted, example: Predictions) -> bool:
    """Whether the model scores two classes, and the user has not chosen where it cuts them."""
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

    if example.scores is None or example.scores.shape[1] != 2:
        return False
    with_threshold = FixedThresholdClassifier | TunedThresholdClassifierCV
    return not any(isinstance(part, with_threshold) for part in parts(fitted.estimator))


def at_mean_score(learner: Learner, fitted: Fitted, train: Array) -> Fitted:
    """A binary classifier cut at its training rows' mean score; any other model as it is.

    For a calibrated model that is the prevalence. It also suits Maxent and balanced classes.
    """
    if fitted.classes is None or len(fitted.classes) != 2:
        return fitted
    rows = train[subsample(len(train), _AVERAGED_ROWS, np.random.default_rng(0))]
    own = learner.test(fitted, rows, "its training rows")
    if not needs_threshold(fitted, own):
        return fitted
    score = ranked(own)[1]
    # Without a presence the mean is 0, which every probability would reach.
    cut = np.clip(own.mean(score), score.min(), score.max()) or np.finfo(float).tiny
    return replace(fitted, threshold=float(cut) if np.isfinite(cut) else 0.0)


def _inner_folds(xy: Array, present: Array) -> Array:
    """Folds of whole patches around the rarer class, each leaving both classes to train on."""
    from sklearn.cluster import kmeans_plusplus

    rng = np.random.default_rng(0)
    rare = xy[present == (present.mean() <= 0.5)]
    spots = np.unique(rare[subsample(len(rare), _CLUSTERED_ROWS, rng)], axis=0)
    n_patches = min(len(spots), _PATCHES)
    seeds = kmeans_plusplus(spots - spots.mean(axis=0), n_patches, random_state=0)[1]
    patch = NeighbourIndex(spots[seeds]).nearest(NeighbourIndex(xy))[1]
    if n_patches > 1:
        counts = np.bincount(2 * patch + present, minlength=2 * n_patches).reshape(-1, 2)
        folds = balance(counts, np.ones(min(n_patches, _INNER_FOLDS)), rng)[patch]
        if all(np.ptp(folds[rows]) for rows in (present, ~present)):
            return folds
    # A class lies in one patch, so only its rows can be parted.
    return np.lexsort((rng.random(len(xy)), present)).argsort() % _INNER_FOLDS


def _max_tss(held_out: Outcomes) -> float:
    """Midway between the lowest score that the best cut lets through and the next below."""
    present, score = ranked(held_out)
    false, true = tallies(present, score, held_out.weights)
    best = (true / true[-1] - false / false[-1])[1:].round(12).argmax()
    return float(np.unique(score)[::-1][best : best + 2].mean())
