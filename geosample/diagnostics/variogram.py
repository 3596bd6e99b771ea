"""The variogram, and the distance at which autocorrelation ends."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import Columns
from geosample.core.arguments import Seed, one_of
from geosample.core.errors import count
from geosample.core.result import Narrative, number
from geosample.diagnostics.lags import ByLag, Lags
from geosample.diagnostics.variables import Variables, places_note
from geosample.diagnostics.variogram_fit import MODELS, interpret
from geosample.space.measured import MeasuredArray
from geosample.space.units import Distance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Shape: TypeAlias = Literal["spherical", "exponential", "gaussian"]


@dataclass(frozen=True, eq=False, repr=False)
class Variogram(ByLag):
    """An empirical variogram with a fitted model, as returned by `variogram`.

    Attributes
    ----------
    table : DataFrame
        For each non-empty distance bin: the number of `pairs`, their mean `distance` and
        `semivariance`.
    range : float or None
        The distance at which the fitted curve levels off, in `unit`. To use it as `cellsize` or
        `buffer`, call `require_range()`, because those options treat None as their default.
    reason : str or None
        Why there is no range, if there is none.
    nugget, sill : float
        The fitted semivariance at zero distance, and in total beyond the range; NaN if unknown.
    n, n_rows, n_missing : int
        The number of locations used, of rows at those locations, and of rows with a missing value.

    See Also
    --------
    variogram : Compute a variogram.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.variogram(plots, "biomass").plot()
    """

    model: str
    nugget: float
    sill: float
    range: float | None

    @property
    def title(self) -> str:
        return f"Variogram of {self.column}"

    @property
    def notes(self) -> list[str]:
        fit = f"No range: {self.reason}"
        if self.range is not None:
            fit = (
                f"{self.model.capitalize()} fit: range {self._unit.show(self.range)}, "
                f"nugget {number(self.nugget, 3)}, sill {number(self.sill, 3)}"
            )
        return [fit, *places_note(self.n, self.n_rows)]

    def __repr__(self) -> str:
        return f"{self._caption}\n{count(len(self.table), 'distance bin')}; see summary() or plot()"

    def _narrative(self) -> Narrative:
        fit = f"A {self.model} variogram was fitted to {self.column} at {count(self.n, 'place')}"
        found = "no range" if self.range is None else f"a range of {self._unit.show(self.range)}"
        return Narrative(method=[f"{fit}, and showed {found}."])

    def require_range(self) -> float:
        """Return the range, or raise a ValueError with the reason why there is none.

        Returns
        -------
        float
            For use as `cellsize` or `buffer`. It keeps its unit, so it is also valid in another
            CRS.

        Examples
        --------
        >>> plots = gs.datasets.make_landscape().sample(1000)
        >>> fitted_range = gs.variogram(plots, "slope", max_lag="40 km").require_range()
        >>> folds = gs.spatial_block_cv(plots, cellsize=2 * fitted_range)
        >>> gs.variogram(plots, "noise").require_range()
        Traceback (most recent call last):
        ValueError: The variogram of 'noise' has no range: no spatial structure; ...
        """
        if self.range is None:
            raise ValueError(
                f"The variogram of {self.column!r} has no range: {self.reason}. Look at its "
                "plot(), and choose the distance yourself."
            )
        return self.range

    def plot(self, ax: Axes | None = None) -> Axes:
        """Semivariance against distance, with the fitted curve and its range.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        fit = None
        if self.range is not None:
            distances = np.linspace(0, self.table["distance"].max(), 200)
            rise = MODELS[self.model](distances / self.range)
            fit = distances, self.nugget + (self.sill - self.nugget) * rise, self.range
        return plotting.charts.lag_chart(
            self.table,
            "semivariance",
            self._unit,
            label="Semivariance",
            title=self._caption,
            fit=fit,
            ax=ax,
        )


def variogram(
    data: gpd.GeoDataFrame,
    column: Hashable,
    *,
    max_lag: Distance | None = None,
    n_lags: int = 15,
    model: Shape = "spherical",
    random_state: Seed = 0,
) -> Variogram:
    """Half the mean squared difference between rows, by distance, with a fitted curve.

    The fit weights each bin by pairs / distance². Distances are measured between centroids, along
    great circles for lon/lat data. Missing values are dropped. Rows with the same centroid are
    averaged and count as one location.

    Parameters
    ----------
    data : GeoDataFrame
    column : column name
    max_lag : distance, optional
        By default a third of the diagonal of the data's extent.
    n_lags : int
        The number of equal bins.
    model : "spherical", "exponential" or "gaussian"
        For the last two, `range` is where the curve reaches 95% of the partial sill.
    random_state : int or NumPy generator, optional
        The seed for the sample of 20,000 locations that is used for larger data.

    Returns
    -------
    Variogram

    See Also
    --------
    autocorrelation_range : The ranges of several columns.
    correlogram : Moran's I by distance.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(1000)
    >>> 8_000 < gs.variogram(plots, "slope", max_lag="40 km").range < 25_000
    True
    >>> gs.variogram(plots, "noise").reason
    'no spatial structure; nearby rows are not more similar than distant ones'
    """
    one_of("model", model, list(MODELS))
    lags = Lags(data, column, max_lag, n_lags, random_state)
    table = lags.means(lags.values, lambda a, b: (a - b) ** 2 / 2, "semivariance")
    nugget, sill, fitted_range, reason = interpret(lags, table, MODELS[model])
    return Variogram(
        table, column, reason, *lags.counts, lags.unit, model, nugget, sill, fitted_range
    )


def autocorrelation_range(
    data: gpd.GeoDataFrame,
    columns: Columns | None = None,
    *,
    max_lag: Distance | None = None,
    n_lags: int = 15,
    model: Shape = "spherical",
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Each column's variogram range, the usual guide to `cellsize`.

    Parameters
    ----------
    data : GeoDataFrame
    columns : column name or list, optional
        As in `morans_i`.
    max_lag, n_lags, model, random_state
        As in `variogram`.

    Returns
    -------
    DataFrame
        By column: `range`, `unit`, `nugget`, `sill`, the `reason` where the range is NaN, and the
        `n` places used for `n_rows` rows. Ranges keep their unit, as `Variogram.range` does.

    See Also
    --------
    variogram : One column's curve, which you should inspect before using its range.
    spatial_block_cv : Accepts a range as `cellsize` or `buffer`.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(1000)
    >>> ranges = gs.autocorrelation_range(plots, ["slope", "noise"], max_lag="40 km")
    >>> ranges["range"].notna().tolist()
    [True, False]
    """
    names = Variables(data, columns).names
    fits = [
        variogram(
            data, name, max_lag=max_lag, n_lags=n_lags, model=model, random_state=random_state
        )
        for name in names
    ]
    fields = ["range", "unit", "nugget", "sill", "reason", "n", "n_rows"]
    table = pd.DataFrame(
        [[getattr(fit, name) for name in fields] for fit in fits],
        index=pd.Index(names, name="column", tupleize_cols=False),
        columns=fields,
    )
    return table.assign(range=MeasuredArray(table["range"].astype(float), fits[0]._unit.metres))
