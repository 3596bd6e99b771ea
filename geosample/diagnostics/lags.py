"""Sums over pairs of rows, binned by the distance between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from geosample import plotting
from geosample.core.arguments import Seed, resolve_seed, whole_number
from geosample.core.arrays import Array, subsample
from geosample.core.result import Result, number
from geosample.diagnostics.moran import standard_scores
from geosample.diagnostics.variables import MAX_PAIRED_ROWS, Variables, places_note
from geosample.space.pairs import sum_over_pairs
from geosample.space.units import Distance, Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LAGS = 1_000


class Lags:
    """One column's known values, with equal bins of distance: (0, w], (w, 2w], and so on."""

    def __init__(
        self, data: Any, column: Hashable, max_lag: Distance | None, n_lags: int, seed: Seed
    ) -> None:
        if is_list_like(column):
            raise TypeError("column must be one name. For several, see gs.autocorrelation_range.")
        variables = Variables(data, [column])
        self.n_lags = whole_number("n_lags", n_lags, 1, MAX_LAGS)
        self.unit = variables.unit
        known = (~np.isnan(variables.values[:, 0])).nonzero()[0]
        rng = np.random.default_rng(resolve_seed(seed))
        rows = known[subsample(len(known), MAX_PAIRED_ROWS, rng)]
        self.values, self.neighbours = variables.values[rows, 0], variables.neighbours[rows]
        self.counts = variables.sample_sizes(0, rows)
        self.reason = variables.why_undefined(0, rows)
        if max_lag is not None:
            self.max_lag = self.unit.parse("max_lag", max_lag, positive=True)
        else:
            self.max_lag = self.neighbours.diagonal() / 3 if len(rows) else 0.0

    def means(self, values: Array, of_pair: Callable[..., Array], name: str) -> pd.DataFrame:
        """The pair count, mean distance and mean of `of_pair`, for each bin that has pairs."""
        n_lags, sums = self.n_lags, np.zeros((3, self.n_lags))
        # The small reduction puts a pair that is exactly on a bin edge in the lower bin.
        per_width = n_lags / (self.max_lag or 1) * (1 - 1e-12)

        def summand(rows: Array, columns: Array, distances: Array) -> Array:
            flat = np.minimum(distances, 1.001 * self.max_lag).ravel()
            bins = (flat * per_width).astype(np.intp)
            terms = None, flat, of_pair(values[rows, None], values[columns]).ravel()
            return np.array([np.bincount(bins, term, n_lags)[:n_lags] for term in terms])

        if len(values) > 1 and self.max_lag:
            sums = sum_over_pairs(self.neighbours, summand, self.max_lag)
        pairs, distances, totals = sums[:, sums[0] > 0]
        return pd.DataFrame(
            {"pairs": pairs.astype(np.int64), "distance": distances / pairs, name: totals / pairs}
        )


@dataclass(frozen=True, eq=False, repr=False)
class ByLag(Result):
    """A statistic of one column in each bin of distance."""

    _table: pd.DataFrame
    column: Hashable
    reason: str | None
    n: int
    n_rows: int
    n_missing: int
    _unit: Unit = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def unit(self) -> str:
        return self._unit.name

    def _printed_table(self) -> pd.DataFrame:
        pairs, distances, values = (column for _, column in self.table.items())
        columns = {"pairs": pairs.to_numpy(), values.name: [number(v, 3) for v in values]}
        return pd.DataFrame(columns, distances.map(self._unit.show)).rename_axis(None)

    def summary(self) -> pd.DataFrame:
        """The result as a table.

        Returns
        -------
        DataFrame
            The same as `table`.
        """
        return self.table


@dataclass(frozen=True, eq=False, repr=False)
class Correlogram(ByLag):
    """Moran's I by distance, as returned by `correlogram`.

    Attributes
    ----------
    table : DataFrame
        For each non-empty distance bin: the number of `pairs`, their mean `distance`, and Moran's
        `I`.
    reason : str or None
        Why I is undefined, if it is.
    n, n_rows, n_missing : int
        The number of locations used, of rows at those locations, and of rows with a missing value.

    See Also
    --------
    correlogram : Compute a correlogram.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.correlogram(plots, "elevation").plot()
    """

    @property
    def title(self) -> str:
        return f"Correlogram of {self.column}"

    @property
    def notes(self) -> list[str]:
        undefined = [f"Undefined: {self.reason}"] if self.reason else []
        return undefined + places_note(self.n, self.n_rows)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Moran's I against distance.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plotting.charts.lag_chart(
            self._table, "I", self._unit, label="Moran's I", title=self._caption, ax=ax
        )


def correlogram(
    data: gpd.GeoDataFrame,
    column: Hashable,
    *,
    max_lag: Distance | None = None,
    n_lags: int = 15,
    random_state: Seed = 0,
) -> Correlogram:
    """Moran's I in each distance bin, with equal weights for all pairs of locations in the bin.

    Parameters
    ----------
    data, column, max_lag, n_lags, random_state
        As in `variogram`.

    Returns
    -------
    Correlogram

    See Also
    --------
    variogram : Semivariance by distance, with a fitted range.
    morans_i : One value for each of many columns, with a test.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> by_distance = gs.correlogram(plots, "elevation").table["I"]
    >>> bool(by_distance.iloc[0] > 0.7 > 0.2 > by_distance.iloc[-1])
    True
    """
    lags = Lags(data, column, max_lag, n_lags, random_state)
    scores = np.full(len(lags.values), np.nan) if lags.reason else standard_scores(lags.values)
    table = lags.means(scores, np.multiply, "I")
    return Correlogram(table, column, lags.reason, *lags.counts, lags.unit)
