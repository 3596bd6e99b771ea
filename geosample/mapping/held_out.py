"""A map's folds, and the fits on them: for the map error, and for the score of presences."""

from dataclasses import dataclass

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Progress
from geosample.core.arrays import Array
from geosample.domain.base import Domain
from geosample.folds.folds import Folds
from geosample.folds.training_polygons import SOURCE, polygon_groups
from geosample.mapping.error.holdouts import Holdouts, fit_holdouts, fold_sizes, matched_folds
from geosample.mapping.layers import APPLICABILITY, ERROR, includes_any
from geosample.mapping.presence_score import PresenceScore, score_presences
from geosample.models.learner import Learner
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.space.sites import Sites


@dataclass(frozen=True)
class HeldOutResults:
    """Each row's group, and the parts that the layers need. The others are None."""

    groups: Array | None
    holdouts: Holdouts | None
    folds: Folds | None
    presence_score: PresenceScore | None


def fit_held_out(
    learner: Learner,
    data: gpd.GeoDataFrame,
    sites: Sites,
    places: Domain,
    layers: list[str],
    *,
    folds: Folds | None,
    group: ColumnOrValues | None,
    groups: Array | None,
    presence: ColumnOrValues | None,
    scores_presences: bool,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> HeldOutResults:
    """Default folds resemble the `places`.

    `groups` are the codes of the user's `group`. Without it, any training polygons are the groups.
    """
    if group is None:
        groups = polygon_groups(data, sites.xy)

    # The folds of the area of applicability.
    is_reusable = False
    if folds is None and includes_any(APPLICABILITY, layers):
        options = fold_sizes(groups)
        options["group"] = SOURCE if group is None and groups is not None else group
        folds = spatial_knndm_cv(data, places, presence=presence, random_state=seed, **options)
        # Such folds are the same as those of `matched_folds`, so they need not be built again.
        uses_all_rows = presence is None and len(learner.weighted_rows) == len(sites)
        is_reusable = uses_all_rows and sites.all_points

    # Predictions for held-out rows, from which the error of any map is estimated.
    holdouts = None
    if includes_any(ERROR, layers):
        matched = folds if is_reusable else matched_folds(learner, sites, groups, places, seed)
        holdouts = fit_holdouts(learner, matched, groups, seed, n_jobs, progress)

    score = None
    if scores_presences and folds is not None:
        score = score_presences(learner, data, folds, n_jobs, progress)
    return HeldOutResults(groups, holdouts, folds, score)
