"""The area of applicability: where new rows are like enough to the training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.columns import column_names
from geosample.core.result import Result
from geosample.diagnostics.variables import MAX_PAIRED_ROWS
from geosample.domain.base import Chunk
from geosample.domain.opening import open_domain
from geosample.folds.alignment import check_same_rows
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.mapping.surface import Layer, Surface, empty_note, make_surface
from geosample.space.feature_index import FeatureIndex, mean_distance
from geosample.space.features import FeatureSpace

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Dissimilarity:
    """The dissimilarity index and its threshold, fitted to the training rows."""

    def __init__(self, data: Any, rule: Rule, features: Any, weights: Any) -> None:
        self.space = FeatureSpace(data, features, weights)
        known = self.space.place(data)
        paired = subsample(len(known), MAX_PAIRED_ROWS, np.random.default_rng(0))
        self._scale = mean_distance(known[paired])
        if self._scale == 0:
            raise ValueError("Every feature is constant in data, so dissimilarity is undefined.")
        self._index = FeatureIndex(known)
        roles = (
            (test, np.append(test, near)) for test, near in map(rule.held_out, range(len(rule)))
        )
        own = self._index.distances_outside(roles) / self._scale
        low, high = np.quantile(own, [0.25, 0.75])
        self.threshold = float(min(high + 1.5 * (high - low), own.max()))

    @property
    def layers(self) -> dict[str, Layer]:
        ceiling = (self.threshold, "Outside the area")
        return {
            "dissimilarity": Layer("Dissimilarity to the training rows", look={"ceiling": ceiling}),
            "applicable": Layer("Applicable", pd.Index([False, True])),
        }

    def predict(self, chunk: Chunk) -> dict[str, Array]:
        new = self.space.place(chunk.table, "new_data")
        values = np.full(len(new), np.nan)
        complete = np.isfinite(new).all(axis=1)
        values[complete] = (
            self._index.distances(new if complete.all() else new[complete]) / self._scale
        )
        values += self.space.has_unseen_level(chunk.table) * max(self.threshold, 1)
        return {
            "dissimilarity": values,
            "applicable": (values <= self.threshold).astype(np.float32),
        }


class Applicability(Result):
    """What `area_of_applicability` returns.

    Attributes
    ----------
    dissimilarity : Series
        On the index of `new_data`; NaN where a feature is missing.
    threshold : float
        The greatest dissimilarity that the folds put to the test, outliers aside.
    n_empty : int
        The new rows that lack every feature, as sea cells do. They are neither inside nor outside.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300, design="clustered")
    >>> folds = gs.spatial_block_cv(plots)
    >>> ax = gs.area_of_applicability(plots, land.grid, folds, features=land.features).plot()
    """

    def __init__(self, model: Dissimilarity, surface: Surface) -> None:
        self._surface = surface
        self.threshold = model.threshold
        self.n_empty = surface.n_empty

    @property
    def dissimilarity(self) -> pd.Series:
        return self._surface["dissimilarity"]

    @property
    def inside(self) -> pd.Series:
        """Whether each new row is within the threshold, so that the score applies to it.

        It is NA for a row that lacks every feature, so the mean is the share of the others.
        """
        return self._surface["applicable"].rename("inside")

    @property
    def title(self) -> str:
        return f"Area of applicability: {self._surface.tallies['applicable'].mean:.0%} inside"

    @property
    def notes(self) -> list[str]:
        return empty_note(self._surface)

    def summary(self) -> pd.DataFrame:
        """How many places there are, the share of them inside, and the dissimilarities."""
        inside, index = (self._surface.tallies[name] for name in ("applicable", "dissimilarity"))
        row = {"n": inside.count, "share_inside": inside.mean, "threshold": self.threshold}
        return pd.DataFrame(row | {"mean": index.mean, "max": index.high}, ["dissimilarity"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Map the dissimilarity, with the places outside the area in a colour of their own."""
        return self._surface.plot("dissimilarity", self.title, ax)


def area_of_applicability(
    data: Any, new_data: Any, folds: Folds, *, features: Any, weights: Any = None
) -> Applicability:
    """Find the new rows whose features are near enough to the data's for the score to apply.

    Dissimilarity is the distance in feature space to the nearest row of `data`, over the mean
    distance between its rows. The threshold is Q3 + 1.5 IQR of the rows' own dissimilarities, each
    measured to its fold's training rows, capped at their maximum (Meyer and Pebesma 2021,
    doi:10.1111/2041-210X.13650). Past 20,000 rows, that mean is taken over a fixed sample.

    Parameters
    ----------
    data, new_data : GeoDataFrame
        The rows the model is trained on, and those it will predict.
    folds : Folds
        The folds of `data` that the model was scored on.
    features : list of column names
        Numbers are standardised. A row with a category that `data` lacks is always outside.
    weights : dict or Series, optional
        A multiplier by feature name, such as ``importance.table["importance"]``. Negative ones
        count as zero.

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
    domain = open_domain(new_data, rule.sites, column_names(data, features, "features"), "new_data")
    model = Dissimilarity(data, rule, features, weights)
    return Applicability(model, make_surface(domain, model.layers, model.predict))
