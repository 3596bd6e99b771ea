"""The held-out fits behind a map's error and its features' weights, shared where they can be."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from geosample.core.aliases import ColumnOrValues
from geosample.core.arrays import Array, dense_codes
from geosample.core.errors import FoldError
from geosample.domain.base import Domain
from geosample.evaluation.importance.permutation import HeldOutImportance
from geosample.folds.folds import Folds, rule_of
from geosample.folds.training_polygons import SOURCE, group_codes, polygon_groups
from geosample.mapping.applying import Output
from geosample.mapping.error.holdouts import Holdouts, fold_sizes, matched_folds
from geosample.mapping.error.model import ErrorModel
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.space.sites import Sites

# A feature of no measurable importance still counts a little, so that a new class of it shows.
_LEAST_WEIGHT = 1e-3


@dataclass
class HeldOutFits:
    """Choose any folds before the rest. Without a `group`, training polygons are the groups."""

    learner: Learner
    data: gpd.GeoDataFrame
    sites: Sites
    group: ColumnOrValues | None
    seed: int
    output: Output

    def __post_init__(self) -> None:
        if self.group is None:
            self._groups = polygon_groups(self.data, self.sites.xy)
            self.group = None if self._groups is None else SOURCE
        else:
            values = self.sites.values(self.group, "group")
            self._groups = group_codes(values, self.data, self.sites.xy)
        self._importance: HeldOutImportance | None = None
        self._shared: Folds | None = None
        self._measured: dict[int, Array | FoldError] = {}

    def choose_folds(
        self,
        domain: Domain,
        folds: Folds | None,
        presence: ColumnOrValues | None,
        example: Predictions,
    ) -> Folds:
        """The folds that the features are weighed on: those given, or else kNNDM's.

        `example` shows what kind of answer the model gives.
        """
        if folds is None:
            options = fold_sizes(self._groups)
            options.update(group=self.group, presence=presence)
            folds = spatial_knndm_cv(self.data, domain, random_state=self.seed, **options)
            all_count = len(self.learner.weighted_rows) == len(self.sites)
            if presence is None and self.sites.all_points and all_count:
                self._shared = folds  # They serve as well as those of `matched_folds`.
        if len(self.learner.features) > 1:
            for_classes = "brier" if example.has_probabilities else "accuracy"
            metric = "rmse" if example.classes is None else for_classes
            self._importance = HeldOutImportance(self.learner, rule_of(folds), metric, self.seed)
        return folds

    def error_model(
        self, fitted: Fitted, domain: Domain, metric: str | None, level: float | None
    ) -> ErrorModel:
        """`fitted` is the model on all rows. With `level`, a regressor gets intervals."""
        learner, rng = self.learner, np.random.default_rng(self.seed)
        groups = self._groups
        if groups is not None:
            groups = dense_codes(groups[learner.weighted_rows])[1]
        folds = self._shared or matched_folds(learner, self.sites, groups, domain, self.seed)
        holdouts = Holdouts(learner, folds, groups, rng, self._importance if self._shared else None)
        self._measured = holdouts.importances
        return ErrorModel(
            learner,
            self.sites,
            fitted,
            domain,
            holdouts,
            metric=metric or ("rmse" if fitted.classes is None else "accuracy"),
            level=level,
            rng=rng,
            n_jobs=self.output.n_jobs,
            progress=self.output.progress,
        )

    def feature_weights(self) -> pd.Series:
        """Each feature's weight in the dissimilarity."""
        weights = pd.Series(
            1.0, pd.Index(self.learner.features, tupleize_cols=False), name="weight"
        )
        if self._importance is not None:
            found = self._importance.mean(self._measured, self.output.n_jobs, self.output.progress)
            if found.max() > 0:
                weights[:] = (found / found.max()).clip(_LEAST_WEIGHT)
        return weights


def without_group(domain: Any, group: ColumnOrValues | None) -> Any:
    """The domain without the column that names the groups, so that it is no default feature."""
    if isinstance(domain, pd.DataFrame) and not is_list_like(group):
        return domain.drop(columns=[group], errors="ignore")
    return domain
