"""The score from which a row is predicted positive, learned from the training rows only."""

from collections.abc import Collection
from numbers import Real
from typing import Final, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.errors import FoldError, argument, count, listing
from geosample.diagnostics.auc import roc_counts
from geosample.folds.design import groups_of
from geosample.folds.folds import Folds, rule_of
from geosample.models.estimators import parts
from geosample.models.fitted import Fitted
from geosample.models.outcomes import Outcomes, Predictions
from geosample.schemes.balance import balance
from geosample.schemes.groups import group_means
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

Threshold: TypeAlias = float | Literal["max_tss", "prevalence", "omission_10"]

# The default for presences and background, whose ratio is arbitrary, so that 0.5 means nothing.
PRESENCE_THRESHOLD: Final = "max_tss"
LEARNED_ON_FOLDS = ("max_tss", "omission_10")
_RULES = (*LEARNED_ON_FOLDS, "prevalence")
_INNER_FOLDS, _PATCHES, _CLUSTERED_ROWS = 5, 25, 2_000


class Trainable(Protocol):
    """The part of `Learner` that learning a threshold needs."""

    weights: Array | None

    @property
    def classes(self) -> tuple[Array, pd.Index, int | None]: ...
    def fit_model(self, train: Array, where: str) -> Fitted: ...
    def test(self, fitted: Fitted, rows: Array, where: str) -> Outcomes: ...


def check_threshold(threshold: Threshold | None) -> Threshold | None:
    if threshold is None or (isinstance(threshold, str) and threshold in _RULES):
        return threshold
    if isinstance(threshold, Real) and not isinstance(threshold, bool) and 0 <= threshold <= 1:
        return float(threshold)
    raise ValueError(
        f"{argument('threshold')} must be a probability from 0 to 1, or one of {listing(_RULES)}; "
        f"got {threshold!r}."
    )


def check_applicable(fitted: Fitted, threshold: Threshold) -> None:
    name = argument("threshold")
    if fitted.classes is None or len(fitted.classes) != 2:
        found = "is a regressor" if fitted.classes is None else f"has {len(fitted.classes)} classes"
        raise ValueError(f"{name} needs a binary classifier, but the model {found}. Remove {name}.")
    methods = ["predict_proba", *(["decision_function"] if threshold in LEARNED_ON_FOLDS else [])]
    if not any(hasattr(fitted.estimator, method) for method in methods):
        raise ValueError(
            f"{argument('threshold', threshold)} needs a classifier that has "
            f"{' or '.join(methods)}. Wrap the model in CalibratedClassifierCV, or remove {name}."
        )


def needs_threshold(fitted: Fitted, example: Predictions) -> bool:
    """Whether the model gives scores for two classes, and has no threshold chosen by the user."""
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

    if example.scores is None or example.scores.shape[1] != 2:
        return False
    with_threshold = FixedThresholdClassifier | TunedThresholdClassifierCV
    return not any(isinstance(part, with_threshold) for part in parts(fitted.estimator))


def places(data: pd.DataFrame, schemes: Collection[Folds], groups: Array | None) -> Array:
    """Coordinates for the inner folds. The rows of a group share one point, to stay together."""
    xy = (rule_of(next(iter(schemes))).sites if schemes else Sites(data)).xy
    groups = groups_of(data, xy, *schemes) if groups is None else groups
    return xy if groups is None else group_means(xy, groups)[groups]


def learn_threshold(
    learner: Trainable, train: Array, xy: Array | None, threshold: Threshold, where: str
) -> float:
    """The value of `threshold` on the rows `train`. `xy` has the coordinates of all rows.

    A forest fits its training rows almost perfectly, so the scores come from inner spatial folds.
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
            f"{argument('threshold', threshold)} needs two training rows of each class, but "
            f"{where} has {count(int(sizes.min()), 'row')} of class {classes[sizes.argmin()]}. "
            f"Use smaller blocks or buffers, or set {argument('threshold', 'prevalence')}."
        )
    train, present = train[weights > 0], present[weights > 0]
    inner, tested = _inner_folds(xy[train], present), []
    for fold in np.unique(inner):
        place = f"inner fold {fold} of {where}"
        fitted = learner.fit_model(train[inner != fold], place)
        tested.append(learner.test(fitted, train[inner == fold], place))
    held_out = Outcomes.join(tested)
    return _max_tss(held_out) if threshold == "max_tss" else tenth_percentile(held_out)


def tenth_percentile(outcomes: Outcomes) -> float:
    """The highest threshold that leaves at most a tenth of the presences below it."""
    present, score = outcomes.presence_scores
    if not (weights := outcomes.row_weights[present]).any():
        return np.nan
    return float(np.quantile(score[present], 0.1 + 1e-12, method="inverted_cdf", weights=weights))


def _max_tss(held_out: Outcomes) -> float:
    """Halfway between the lowest score that is positive at the best TSS and the next lower one."""
    present, score = held_out.presence_scores
    false, true = roc_counts(present, score, held_out.weights)
    best = (true / true[-1] - false / false[-1])[1:].round(12).argmax()
    return float(np.unique(score)[::-1][best : best + 2].mean())


def _inner_folds(xy: Array, present: Array) -> Array:
    """Folds of whole patches around the rarer class. Each leaves both classes for training."""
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
    # One class lies within a single patch, so the rows are assigned at random within each class.
    return np.lexsort((rng.random(len(xy)), present)).argsort() % _INNER_FOLDS
