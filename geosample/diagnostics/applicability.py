"""The area of applicability: where new rows are like enough to the training rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.arrays import Array, subsample
from geosample.diagnostics.variables import MAX_PAIRED_ROWS
from geosample.errors import count
from geosample.folds.alignment import check_same_rows
from geosample.folds.folds import Folds, check_is_folds
from geosample.space.columns import snapshot
from geosample.space.feature_index import FeatureIndex, mean_distance
from geosample.space.features import FeatureSpace
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Applicability:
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

    dissimilarity: pd.Series
    threshold: float
    _rows: Any = field(repr=False)
    _is_empty: Array = field(repr=False)

    @property
    def n_empty(self) -> int:
        return int(self._is_empty.sum())

    @property
    def inside(self) -> pd.Series:
        """Whether each new row is within the threshold, so that the score applies to it.

        It is NA for a row that lacks every feature, so the mean is the share of the others.
        """
        inside = (self.dissimilarity <= self.threshold).rename("inside")
        return inside.astype("boolean").mask(self._is_empty) if self.n_empty else inside

    def __repr__(self) -> str:
        left_out = f"; {count(self.n_empty, 'row')} with no features left out" * (self.n_empty > 0)
        return (
            f"<Applicability: {self.inside.sum():,} of {self.inside.count():,} rows inside, "
            f"threshold {self.threshold:.3g}{left_out}>"
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Map the dissimilarity, with the rows outside the area in a colour of their own."""
        return plotting.maps.value_map(
            Sites(self._rows, "new_data"),
            self.dissimilarity.to_numpy(),
            label="Dissimilarity to the training rows",
            title=f"Area of applicability: {self.inside.mean():.0%} inside",
            ceiling=(self.threshold, "Outside the area"),
            ax=ax,
        )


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
    check_same_rows(check_is_folds(folds).rule.sites, data, "data")
    if not isinstance(new_data, pd.DataFrame) or not len(new_data):
        raise ValueError("new_data must be a frame that carries the features, and not be empty.")
    space = FeatureSpace(data, features, weights)
    known, new = space.place(data), space.place(new_data, "new_data")
    is_empty = new_data.loc[:, new_data.columns.isin(space.names)].isna().to_numpy().all(axis=1)
    if is_empty.all():
        raise ValueError("Every feature is missing in every row of new_data. Fill them in first.")
    scale = mean_distance(known[subsample(len(known), MAX_PAIRED_ROWS, np.random.default_rng(0))])
    if scale == 0:
        raise ValueError("Every feature is constant in data, so dissimilarity is undefined.")
    index = FeatureIndex(known)
    roles = map(folds.rule.held_out, range(len(folds)))
    own = index.distances_outside((test, np.append(test, near)) for test, near in roles) / scale
    low, high = np.quantile(own, [0.25, 0.75])
    threshold = float(min(high + 1.5 * (high - low), own.max()))
    values = np.full(len(new), np.nan)
    complete = np.isfinite(new).all(axis=1)
    values[complete] = index.distances(new[complete]) / scale
    values += space.has_unseen_level(new_data) * max(threshold, 1)
    dissimilarity = pd.Series(values, new_data.index.copy(), name="dissimilarity")
    return Applicability(dissimilarity, threshold, snapshot(new_data), is_empty)
