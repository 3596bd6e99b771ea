"""The variogram, and the distance at which autocorrelation ends."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.arguments import Seed, one_of
from geosample.arrays import Array
from geosample.diagnostics.lags import Lags
from geosample.diagnostics.moran import DEFAULT_K, standard_scores, statistics
from geosample.diagnostics.variables import Variables
from geosample.diagnostics.weights import nearest_neighbours
from geosample.display import Tabular
from geosample.space.units import Distance, Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The share of the partial sill reached at distance / range. The last two reach 95% at the range.
MODELS: dict[str, Callable[[Array], Array]] = {
    "spherical": lambda h: np.where(h < 1, 1.5 * h - 0.5 * h**3, 1.0),
    "exponential": lambda h: 1 - np.exp(-3 * h),
    "gaussian": lambda h: 1 - np.exp(-3 * h**2),
}
_MIN_LAGS = 4
_SIGNIFICANT = 0.001
_MIN_STRUCTURE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Variogram(Tabular):
    """What `variogram` returns.

    Attributes
    ----------
    table : DataFrame
        For each distance bin that has any: the `pairs`, their mean `distance` and `semivariance`.
    range : float or None
        Where the fitted curve levels off, in `unit`. It can be passed as `cellsize` or `buffer`.
    reason : str or None
        Why there is no range, if there is none.
    nugget, sill : float
        The fitted semivariance at zero distance, and in total beyond the range; NaN if unknown.
    n, n_missing : int
        The rows used, and those dropped for a missing value.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.variogram(plots, "biomass").plot()
    """

    table: pd.DataFrame
    column: Hashable
    model: str
    nugget: float
    sill: float
    range: float | None
    reason: str | None
    n: int
    n_missing: int
    _unit: Unit = field(repr=False)

    @property
    def unit(self) -> str:
        return self._unit.name

    @property
    def _caption(self) -> str:
        if self.range is None:
            return f"Variogram of {self.column}\nNo range: {self.reason}"
        return (
            f"Variogram of {self.column}\n{self.model.capitalize()} fit: range "
            f"{self._unit.show(self.range)}, nugget {self.nugget:.3g}, sill {self.sill:.3g}"
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Semivariance against distance, with the fitted curve and its range."""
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
    data: Any,
    column: Hashable,
    *,
    max_lag: Distance | None = None,
    n_lags: int = 15,
    model: str = "spherical",
    random_state: Seed = 0,
) -> Variogram:
    """Half the mean squared difference between rows, by distance, with a fitted curve.

    The fit weighs each bin by pairs / distance². Distances run between centroids, along great
    circles in lon/lat. Missing values are dropped.

    Parameters
    ----------
    max_lag : distance, optional
        By default a third of the diagonal of the data's extent.
    n_lags : int
        The number of equal bins.
    model : "spherical", "exponential" or "gaussian"
        For the last two, `range` is where the curve has made 95% of its rise.
    random_state : int or NumPy generator, optional
        Seeds the sample of 20,000 rows that stands for larger data.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(1000)
    >>> 8_000 < gs.variogram(plots, "slope", max_lag="40 km").range < 25_000
    True
    >>> gs.variogram(plots, "noise").reason
    'no spatial structure; near rows are no more alike than far ones'
    """
    one_of("model", model, list(MODELS))
    lags = Lags(data, column, max_lag, n_lags, random_state)
    table = lags.means(lags.values, _squared_difference, "semivariance")
    table["semivariance"] /= 2
    nugget, sill, reach, reason = _interpret(lags, table, MODELS[model])
    n = len(lags.values)
    return Variogram(
        table, column, model, nugget, sill, reach, reason, n, lags.n_missing, lags.unit
    )


def autocorrelation_range(data: Any, columns: Any = None, **options: Any) -> pd.DataFrame:
    """Each column's variogram range, the usual guide to `cellsize`. `options` go to `variogram`.

    Returns
    -------
    DataFrame
        By column: `range`, `unit`, `nugget`, `sill`, and the `reason` where the range is NaN.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(1000)
    >>> ranges = gs.autocorrelation_range(plots, ["slope", "noise"], max_lag="40 km")
    >>> ranges["range"].notna().tolist()
    [True, False]
    """
    names = Variables(data, columns).names
    fits = [variogram(data, name, **options) for name in names]
    fields = ["range", "unit", "nugget", "sill", "reason"]
    return pd.DataFrame(
        [[getattr(fit, name) for name in fields] for fit in fits],
        index=pd.Index(names, name="column", tupleize_cols=False),
        columns=fields,
    ).astype({"range": float})


def _squared_difference(first: Array, second: Array, out: Array) -> Array:
    return np.square(np.subtract(first, second, out=out), out=out)


def _interpret(
    lags: Lags, table: pd.DataFrame, model: Callable[[Array], Array]
) -> tuple[float, float, float | None, str | None]:
    """The nugget, sill and range, or the reason why the data shows no range."""
    table = table[table["distance"] > 0]
    if lags.reason or len(table) < _MIN_LAGS:
        too_few = f"fewer than {_MIN_LAGS} bins have pairs; choose another max_lag, or more n_lags"
        return np.nan, np.nan, None, lags.reason or too_few
    pairs, distances, semivariance = table.to_numpy(dtype=float).T
    if not _is_autocorrelated(lags):
        level = float(np.average(semivariance, weights=pairs))
        return level, level, None, "no spatial structure; near rows are no more alike than far ones"
    nugget, rise, reach = _fit(distances, semivariance, pairs / distances**2, model)
    if reach > distances[-1]:
        within = lags.unit.show(lags.max_lag)
        return nugget, np.nan, None, f"no sill within {within}; it is still rising, as with a trend"
    if reach <= distances[0] or rise <= _MIN_STRUCTURE * (nugget + rise):
        first = lags.unit.show(distances[0])
        return (
            np.nan,
            nugget + rise,
            None,
            f"no rise beyond the first bin, at {first}; lower max_lag",
        )
    return nugget, nugget + rise, lags.unit.measured(reach), None


def _is_autocorrelated(lags: Lags) -> bool:
    """A curve can be fitted to any noise, so first ask whether neighbours are alike at all."""
    scores = standard_scores(lags.values)
    weights = nearest_neighbours(lags.cloud, min(DEFAULT_K, len(scores) // 2))
    test = statistics(scores, weights.lag(scores), weights)
    return test["I"] > 0 and test["p_value"] < _SIGNIFICANT


def _fit(
    distances: Array, semivariance: Array, weights: Array, model: Callable[[Array], Array]
) -> tuple[float, float, float]:
    """Weighted least squares. For each range it is linear in the nugget and the partial sill."""
    from scipy.optimize import nnls

    root, scale = np.sqrt(weights / weights.max()), semivariance.max() or 1.0

    def solve(reach: float) -> tuple[Array, float]:
        design = np.column_stack([root, root * model(distances / reach)])
        return nnls(design, root * semivariance / scale)

    low, high = distances[0] / 2, distances[-1] * 10
    for _ in range(4):
        reaches = np.geomspace(low, high, 40)
        best = int(np.argmin([solve(reach)[1] for reach in reaches]))
        low, high = reaches[max(best - 1, 0)], reaches[min(best + 1, 39)]
    nugget, rise = solve(reaches[best])[0] * scale
    return float(nugget), float(rise), float(reaches[best])
