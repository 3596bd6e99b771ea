"""Everything that `fit_map` learns. None of it belongs to a domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.files.layers import field_names
from geosample.folds.folds import Folds
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.changed_rows import changed_rows
from geosample.mapping.error.holdouts import Holdouts
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.presence_score import PresenceScore
from geosample.mapping.schema import FeatureSchema
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions


@dataclass(frozen=True, eq=False)
class FittedState:
    """`learner` has the training table, and `fitted` the model that was fitted on all of it.

    `layers` are mapped by default. `holdouts` are None unless one of them needs the map error.
    `folds`, `weights` and `dissimilarity` are None unless one needs the area of applicability.
    `lost_classes` had training rows only on nodata.
    """

    learner: Learner
    fitted: Fitted
    schema: FeatureSchema
    groups: Array | None
    layers: list[str]
    level: float
    metric: str
    seed: int
    has_background: bool
    threshold_rule: str | None
    tuned_parameters: str | None
    selection_warning: str | None
    holdouts: Holdouts | None
    folds: Folds | None
    weights: pd.Series | None
    dissimilarity: Dissimilarity | None
    class_colors: list[str] | None
    lost_classes: Sequence[str] = ()
    presence_score: PresenceScore | None = None

    def predict(self, table: pd.DataFrame) -> Predictions:
        """The model's predictions for rows of a domain. It may overwrite `table`."""
        with self.learner.naming_failure("to predict the domain"):
            return self.fitted.predict(table)

    def error_model(self, domain: FeatureDomain, level: float | None) -> ErrorModel:
        """The errors to expect in a domain. With `level`, a regressor gets prediction intervals."""
        assert self.holdouts is not None
        return ErrorModel(
            self.learner,
            self.schema.sites,
            self.holdouts,
            domain,
            self.predict,
            changed_rows(domain),
            metric=self.metric,
            level=level,
            rng=np.random.default_rng([self.seed, 1]),
        )

    @cached_property
    def example(self) -> Predictions:
        """One prediction, which shows whether the model gives classes and probabilities."""
        return self.predict(self.learner.X.head(1).copy())

    @property
    def data(self) -> gpd.GeoDataFrame:
        """In this order: the features, the target, any weights and groups, and the geometry."""
        learner, table = self.learner, self.learner.X.copy()
        table[learner.target] = learner.y
        for name, values in (("sample_weight", learner.weights), ("group", self.groups)):
            if values is not None:
                table[field_names([name], list(map(str, table)))[0]] = values
        name = "geometry_" if "geometry" in table else "geometry"
        table[name] = self.schema.sites.series().array
        return gpd.GeoDataFrame(table, geometry=name)
