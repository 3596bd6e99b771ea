"""The multivariate environmental similarity surface."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.aliases import Columns, FilePath, Progress
from geosample.core.arrays import Array
from geosample.core.columns import column, column_names, numbers, without_dates
from geosample.core.errors import refuse_rows
from geosample.core.result import Narrative, percent
from geosample.domain.base import Chunk
from geosample.domain.opening import open_domain
from geosample.mapping.applying import Output, compute_surface
from geosample.mapping.layered import Layered
from geosample.mapping.map_features import declared_table
from geosample.mapping.surface import Layer, LayerStatistics, Surface
from geosample.raster.rasters import RasterLike


class Envelope:
    """Each feature's distribution in the training rows."""

    def __init__(self, data: pd.DataFrame, features: list[Hashable]) -> None:
        self._known: dict[Hashable, Array | pd.Index] = {}
        for name in features:
            values = without_dates(column(data, name, "features")).dropna()
            if values.empty:
                raise ValueError(f"The feature {name!r} is missing in every row of data.")
            if is_numeric_dtype(values):
                refuse_rows(
                    np.isinf(numbers(data, name, "data")), data.index, f"{name!r} is infinite"
                )
                self._known[name] = np.sort(values.to_numpy(dtype=float))
            else:
                self._known[name] = pd.Index(values.astype(object).unique())

    @property
    def layers(self) -> dict[str, Layer]:
        look = {"limits": (-100, 100), "parted": True}
        return {
            "mess": Layer("Similarity (below 0 is outside the training range)", look=look),
            "limiting": Layer(
                "Least similar feature",
                pd.Index(list(self._known), tupleize_cols=False),
                keeps_codes=False,
            ),
        }

    def predict(self, chunk: Chunk) -> dict[str, Array]:
        lowest, limiting = np.full(len(chunk), np.inf), np.zeros(len(chunk))
        for position, (name, known) in enumerate(self._known.items()):
            if isinstance(known, pd.Index):
                values = chunk.table[name]
                scores = np.where(values.isna(), np.nan, np.where(values.isin(known), 100, -100))
            else:
                scores = _similarity(known, numbers(chunk.table, name, "new_data"))
            limiting[scores < lowest] = position
            lowest = np.minimum(lowest, scores)
        limiting[np.isnan(lowest)] = np.nan
        return {
            "mess": lowest,
            "limiting": limiting,
            "novel": np.where(np.isnan(lowest), np.nan, lowest < 0),
        }


def _similarity(known: Array, values: Array) -> Array:
    low, high = known[0], known[-1]
    if low == high:  # No range to scale by: as with a class, a value is known or it is not.
        return np.where(np.isnan(values), np.nan, np.where(values == low, 100, -100))
    share = known.searchsorted(values, "right") / len(known)
    beyond = np.minimum(values - low, high - values) / (high - low)
    return 100 * np.where((share > 0) & (share < 1), 2 * np.minimum(share, 1 - share), beyond)


class Similarity(Layered):
    """The result of `mess`: Series for points, and 2-D arrays for rasters.

    Attributes
    ----------
    similarity : Series or ndarray
        From 100, at the training median of every feature, to 0 at the end of some feature's range.
        Below 0, it is how far beyond that range a place lies, in percent of its width.
    limiting : Series or ndarray
        The feature with the lowest similarity: its name, or in a raster its position in `features`.
    features : list of column names

    See Also
    --------
    mess : Returns it.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300, design="preferential")
    >>> ax = gs.mess(plots, land.grid, features=land.features).plot("limiting")
    """

    def __init__(self, surface: Surface, features: list[Hashable]) -> None:
        super().__init__(surface)
        self.features = features

    @property
    def similarity(self) -> pd.Series | Array:
        return self["mess"]

    @property
    def limiting(self) -> pd.Series | Array:
        return self["limiting"]

    @property
    def title(self) -> str:
        return f"MESS: {percent(self._surface.statistics['novel'].mean)} outside the training range"

    def _narrative(self) -> Narrative:
        return mess_narrative(self._surface.statistics["novel"])


def mess_narrative(novel: LayerStatistics) -> Narrative:
    return Narrative(
        method=["Extrapolation was mapped by MESS (Elith et al. 2010)."],
        limits=[
            f"On {percent(novel.mean)} of the map, some feature is outside its range in the sample."
        ],
    )


def mess(
    data: pd.DataFrame,
    new_data: pd.DataFrame | RasterLike,
    *,
    features: Columns,
    out: FilePath | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Similarity:
    """Find where some feature lies outside the range that the model was trained on, and which.

    With f the share of training values at or below a value v, a feature scores 200 min(f, 1 - f);
    at f = 0, 100 (v - min) / range; and at f = 1, 100 (max - v) / range. A place takes its lowest
    score. A categorical or constant feature scores 100 if the data has that value, else -100.

    Parameters
    ----------
    data : GeoDataFrame
        The reference rows. Missing values are dropped feature by feature.
    new_data : GeoDataFrame or rasters
        The places to compare. One with a missing feature gets no value.
    features : list of column names
    out, overwrite, n_jobs, progress
        As in `predict_map`.

    Returns
    -------
    Similarity

    See Also
    --------
    area_of_applicability : Also finds new combinations of values that are each within range.

    References
    ----------
    Elith, Kearney and Phillips (2010). The art of modelling range-shifting species.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(5).assign(rain=[0, 10, 20, 30, 40])
    >>> gs.mess(plots, plots.head(3).assign(rain=[-10, 15, 60]), features="rain").similarity.values
    array([-25.,  80., -50.])
    """
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a GeoDataFrame; got {type(data).__name__}.")
    names = column_names(data, features, "features")
    domain = open_domain(new_data, None, names, "new_data")
    model = Envelope(declared_table(data, names, domain), names)
    output = Output(out, overwrite, n_jobs, progress)
    return Similarity(compute_surface(domain, model.layers, model.predict, output), names)
