"""The area of applicability: where conditions are similar to those of the training rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import Columns, FilePath, Progress
from geosample.core.arrays import Array, subsample
from geosample.core.columns import column_names
from geosample.core.parallel import thread_limit
from geosample.core.result import Narrative, percent
from geosample.diagnostics.variables import MAX_PAIRED_ROWS
from geosample.domain.base import Chunk, Domain
from geosample.domain.opening import open_domain
from geosample.folds.alignment import check_same_rows
from geosample.folds.folds import Folds, folds_in_prose, rule_of
from geosample.folds.rule import Rule
from geosample.mapping.applying import Output, compute_surface
from geosample.mapping.layered import Layered
from geosample.mapping.map_features import declared_table
from geosample.mapping.schema import EXTRAPOLATION_LIMIT
from geosample.mapping.surface import Layer, LayerStatistics, Surface
from geosample.raster.rasters import RasterLike
from geosample.space.feature_index import FeatureIndex, mean_distance
from geosample.space.features import FeatureSpace, has_unseen_level

APPLICABLE = Layer(
    "Area of applicability",
    pd.Index([False, True]),
    {"palette": ["#bd1f01", "#3f90da"]},
    legend=["Outside", "Inside"],
)


class Dissimilarity:
    """The dissimilarity index and its threshold, fitted to the training rows."""

    def __init__(
        self,
        table: pd.DataFrame,
        weights: Any,
        threshold: Rule | float,
        rows: Array | None = None,
    ) -> None:
        """`threshold` is a number, or the folds to derive it from.

        Given `rows`, only those that also have every feature are used.
        """
        is_used = np.ones(len(table), dtype=bool)
        if rows is not None:
            is_used = np.isin(np.arange(len(table)), rows) & table.notna().to_numpy().all(axis=1)
        self.is_weighted = weights is not None
        self.space = FeatureSpace(table[is_used], list(table.columns), weights)
        known = self.space.place(table[is_used])
        paired = subsample(len(known), MAX_PAIRED_ROWS, np.random.default_rng(0))
        self._scale = mean_distance(known[paired]) if len(known) > 1 else 0.0
        if self._scale == 0:
            raise ValueError("Every feature is constant in data, so dissimilarity is undefined.")
        self._index = FeatureIndex(known)
        self.threshold = (
            self._threshold_from(threshold, is_used) if isinstance(threshold, Rule) else threshold
        )

    def _threshold_from(self, rule: Rule, is_used: Array) -> float:
        place = is_used.cumsum() - 1
        roles = (
            (test, np.append(test, near)) for test, near in map(rule.held_out, range(len(rule)))
        )
        used = ((place[test[is_used[test]]], place[held[is_used[held]]]) for test, held in roles)
        own = self._index.distances_outside(pair for pair in used if len(pair[0])) / self._scale
        low, high = np.quantile(own, [0.25, 0.75])
        return float(min(high + 1.5 * (high - low), own.max()))

    @property
    def layers(self) -> dict[str, Layer]:
        ceiling = (self.threshold, "Outside the area")
        return {
            "dissimilarity": Layer("Dissimilarity to the training rows", look={"ceiling": ceiling}),
            "applicable": APPLICABLE,
            "density": Layer("Training rows within the threshold"),
        }

    def predict(
        self, chunk: Chunk, *, density: bool = False, extrapolation: Array | None = None
    ) -> dict[str, Array]:
        """Places whose `extrapolation` exceeds the limit are outside, whatever the weights.

        A feature's weight is measured only within its training range. Far beyond that range, even
        a small slope can dominate the prediction.
        """
        new = self.space.place(chunk.table, "new_data")
        values = np.full(len(new), np.nan)
        complete = np.isfinite(new).all(axis=1)
        values[complete] = (
            self._index.distances(new if complete.all() else new[complete]) / self._scale
        )
        values += has_unseen_level(chunk.table, self.space.levels) * max(self.threshold, 1)
        if extrapolation is not None:
            is_far = complete & (extrapolation > EXTRAPOLATION_LIMIT)
            least = self.threshold * extrapolation[is_far] / EXTRAPOLATION_LIMIT
            values[is_far] = np.maximum(values[is_far], least)
        inside = values <= self.threshold
        found = {"dissimilarity": values, "applicable": inside.astype(np.float32)}
        if density:
            found["density"] = np.where(complete, 0.0, np.nan)
            counts = self._index.count_within(new[inside], self.threshold * self._scale)
            found["density"][inside] = counts.clip(1)  # The nearest counts, whatever the rounding.
        return found


class Applicability(Layered):
    """The result of `area_of_applicability`: Series for points, and 2-D arrays for rasters.

    Attributes
    ----------
    dissimilarity : Series or ndarray
        NaN where a feature is missing.
    threshold : float
        The largest dissimilarity that cross-validation covered, without outliers.

    See Also
    --------
    area_of_applicability : Returns it.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300, design="clustered")
    >>> folds = gs.spatial_block_cv(plots)
    >>> ax = gs.area_of_applicability(plots, land.grid, folds, features=land.features).plot()
    """

    def __init__(
        self, model: Dissimilarity, domain: Domain, surface: Surface, folds: Folds
    ) -> None:
        super().__init__(surface)
        self._model, self._domain, self._folds = model, domain, folds
        self.threshold = model.threshold

    @property
    def dissimilarity(self) -> pd.Series | Array:
        return self["dissimilarity"]

    @property
    def inside(self) -> pd.Series | Array:
        """Whether each place is within the threshold, so that the score applies to it.

        It is NA for a point that lacks every feature, and in a raster 1, 0 or NaN.
        """
        inside = self["applicable"]
        return inside.rename("inside") if isinstance(inside, pd.Series) else inside

    @property
    def density(self) -> pd.Series | Array:
        """How many training rows lie within the threshold of each place.

        Unless it was asked for with ``density=True``, it is counted on first use.
        """
        return self["density"] if "density" in self.layers else self._counted["density"]

    @cached_property
    def _counted(self) -> Surface:
        layers = {"density": self._model.layers["density"]}
        return compute_surface(
            self._domain, layers, partial(self._model.predict, density=True), Output()
        )

    @property
    def title(self) -> str:
        return (
            f"Area of applicability: {percent(self._surface.statistics['applicable'].mean)} inside"
        )

    @property
    def notes(self) -> list[str]:
        return [f"Threshold {self.threshold:.3g}", *super().notes]

    def _narrative(self) -> Narrative:
        inside = self._surface.statistics["applicable"]
        return applicability_narrative(
            inside, self._folds, weighted=self._model.is_weighted, limits_extrapolation=False
        )


def applicability_narrative(
    inside: LayerStatistics, folds: Folds, *, weighted: bool, limits_extrapolation: bool = True
) -> Narrative:
    method = (
        "The area of applicability (Meyer and Pebesma 2021, doi:10.1111/2041-210X.13650) was found "
        f"on {'weighted' if weighted else 'equally weighted'} features, with its threshold from "
        f"{folds_in_prose(folds)}."
    )
    if limits_extrapolation:
        method += (
            " Places where a feature exceeds its training range by more than the width of that "
            "range were also counted as outside, and their dissimilarity was raised to match."
        )
    limit = "All of the map lies inside the area of applicability."
    if inside.low < 1:
        limit = (
            f"{percent(1 - inside.mean).capitalize()} of the map lies outside the area of "
            "applicability. Conditions there are unlike the training data, so errors may be much "
            "larger."
        )
    return Narrative(method=[method], limits=[limit])


def area_of_applicability(
    data: gpd.GeoDataFrame,
    new_data: pd.DataFrame | RasterLike,
    folds: Folds,
    *,
    features: Columns,
    weights: Mapping[Hashable, float] | pd.Series | None = None,
    density: bool = False,
    out: FilePath | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Applicability:
    """Find the new rows whose features are similar enough to the data for its score to apply.

    Dissimilarity is the distance in feature space to the nearest row of `data`, over the mean
    distance between its rows. The threshold is Q3 + 1.5 IQR of the rows' own dissimilarities, each
    measured to its fold's training rows, capped at their maximum. Above 20,000 rows, that mean
    is taken over a fixed sample.

    Parameters
    ----------
    data : GeoDataFrame
        The rows the model is trained on.
    new_data : GeoDataFrame or rasters
        The places it will predict.
    folds : Folds
        The folds of `data` that the model was scored on.
    features : list of column names
        Numbers are standardised. A row with a category that `data` lacks is always outside.
    weights : dict or Series, optional
        A multiplier by feature name, such as ``importance.table["importance"]``. Negative ones
        count as zero.
    density : bool
        Make `density` a layer too, to be drawn and saved.
    out, overwrite, n_jobs, progress
        As in `predict_map`.

    Returns
    -------
    Applicability

    See Also
    --------
    mess : Checks each feature separately, and names the one that is out of range.
    predict_map : Maps applicability beside the prediction.

    References
    ----------
    Meyer and Pebesma (2021), doi:10.1111/2041-210X.13650.
    For the density, Schumacher et al. (2025), doi:10.5194/gmd-18-10185-2025.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> new = plots.head(2).assign(elevation=[900, 8000])
    >>> folds = gs.spatial_block_cv(plots, random_state=0)
    >>> gs.area_of_applicability(plots, new, folds, features=["elevation"]).inside.tolist()
    [True, False]
    """
    rule = rule_of(folds)
    check_same_rows(rule.sites, data, "data")
    names = column_names(data, features, "features")
    domain = open_domain(new_data, None, names, "new_data")
    model = Dissimilarity(declared_table(data, names, domain), weights, rule)
    layers = {name: layer for name, layer in model.layers.items() if density or name != "density"}
    compute, output = (
        partial(model.predict, density=density),
        Output(out, overwrite, n_jobs, progress),
    )
    with thread_limit(n_jobs):
        return Applicability(model, domain, compute_surface(domain, layers, compute, output), folds)
