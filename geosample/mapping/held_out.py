"""The fits on part of the data: for the area of applicability, and for the map error."""

from collections.abc import Mapping
from dataclasses import dataclass

import geopandas as gpd
import pandas as pd

from geosample.core.aliases import ColumnOrValues, Progress
from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.domain.base import Domain
from geosample.evaluation.importance.permutation import HeldOutImportance
from geosample.folds.folds import Folds, rule_of
from geosample.folds.training_polygons import SOURCE, polygon_groups
from geosample.mapping.error.holdouts import Holdouts, fit_holdouts, fold_sizes, matched_folds
from geosample.mapping.layers import APPLICABILITY, ERROR, includes_any
from geosample.mapping.presence_score import PresenceScore, score_presences
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.space.sites import Sites

# A feature of no measurable importance still counts a little, so that a new class of it is noticed.
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class HeldOutResults:
    """Each row's group, and the parts that the layers need. The others are None."""

    groups: Array | None
    holdouts: Holdouts | None
    folds: Folds | None
    weights: pd.Series | None
    presence_score: PresenceScore | None = None


def fit_held_out(
    learner: Learner,
    data: gpd.GeoDataFrame,
    sites: Sites,
    places: Domain,
    layers: list[str],
    example: Predictions,
    *,
    folds: Folds | None,
    group: ColumnOrValues | None,
    groups: Array | None,
    presence: ColumnOrValues | None,
    has_background: bool,
    scores_presences: bool,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> HeldOutResults:
    """Default folds resemble the `places`. `example` shows what kind of model this is.

    `groups` are the codes of the user's `group`. Without it, any training polygons are the groups.
    """
    if group is None:
        groups = polygon_groups(data, sites.xy)

    # The folds of the area of applicability, on which the features are weighted.
    is_reusable = False
    if folds is None and includes_any(APPLICABILITY, layers):
        options = fold_sizes(groups)
        options["group"] = SOURCE if group is None and groups is not None else group
        folds = spatial_knndm_cv(data, places, presence=presence, random_state=seed, **options)
        # Such folds are the same as those of `matched_folds`, so one fit serves both purposes.
        uses_all_rows = presence is None and len(learner.weighted_rows) == len(sites)
        is_reusable = uses_all_rows and sites.all_points
    importance = (
        None if folds is None else _importance_on(folds, learner, example, has_background, seed)
    )

    # Predictions for held-out rows, from which the error of any map is estimated.
    holdouts = None
    known_importances: dict[int, Array | FoldError] = {}
    if includes_any(ERROR, layers):
        matched = folds if is_reusable else matched_folds(learner, sites, groups, places, seed)
        holdouts, known_importances = fit_holdouts(
            learner, matched, groups, importance if is_reusable else None, seed, n_jobs, progress
        )

    if folds is None:
        return HeldOutResults(groups, holdouts, None, None)
    score = None
    if scores_presences:
        score, measured = score_presences(learner, data, folds, importance, n_jobs, progress)
        known_importances |= measured
    weights = _feature_weights(learner, importance, known_importances, n_jobs, progress)
    return HeldOutResults(groups, holdouts, folds, weights, score)


def _importance_on(
    folds: Folds, learner: Learner, example: Predictions, has_background: bool, seed: int
) -> HeldOutImportance | None:
    """None for a single feature, which needs no weight."""
    if len(learner.features) == 1:
        return None
    for_classes = "brier" if example.has_probabilities else "accuracy"
    if has_background and example.positive is not None and example.scores is not None:
        # Suitability is not a probability, so a shuffled feature can even lower the Brier score.
        for_classes = "roc_auc"
    metric = "rmse" if example.classes is None else for_classes
    return HeldOutImportance(learner, rule_of(folds), metric, seed)


def _feature_weights(
    learner: Learner,
    importance: HeldOutImportance | None,
    known: Mapping[int, Array | FoldError],
    n_jobs: int | None,
    progress: Progress,
) -> pd.Series:
    """Relative to the largest. `known` has the importances of folds that are already fitted."""
    weights = pd.Series(1.0, pd.Index(learner.features, tupleize_cols=False), name="weight")
    if importance is not None and (found := importance.mean(known, n_jobs, progress)).max() > 0:
        weights[:] = (found / found.max()).clip(_LEAST_WEIGHT)
    return weights
