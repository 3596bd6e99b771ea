"""The block bootstrap of any statistic."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import Progress
from geosample.core.arguments import Seed, resolve_seed
from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.core.parallel import progress_bar
from geosample.core.result import Narrative, Result, level_text
from geosample.diagnostics.resampling import MAX_UNDEFINED, Resamples, repeated, resample
from geosample.folds.fold_warnings import warn_together
from geosample.space.sites import Sites
from geosample.space.units import Distance, Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Records = TypeVar("Records", gpd.GeoDataFrame, gpd.GeoSeries)


class Bootstrap(Result):
    """A statistic with its confidence interval, as returned by `block_bootstrap`.

    Attributes
    ----------
    estimate : float
        The statistic of the data itself.
    std_err : float
        The standard deviation of `distribution`, with the same correction as the interval.
    interval : tuple of float
        The low and high ends of the confidence interval.
    distribution : ndarray
        The statistic of each resample.
    level : float
    cellsize : float
        The side of a block, in `unit`.
    unit : str
    n_blocks : int
        The number of blocks that contain rows.
    random_state : int
        The seed that reproduces the result.

    See Also
    --------
    block_bootstrap : Compute the interval.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.block_bootstrap(plots, lambda rows: rows["biomass"].mean(), n_resamples=99).plot()
    """

    def __init__(self, estimate: float, resamples: Resamples, unit: Unit, seed: int) -> None:
        self._unit = unit
        self.estimate = estimate
        self.std_err, low, high = resamples.spread()[0].tolist()
        self.interval = low, high
        self._distribution = resamples.values[:, 0]
        self.level = resamples.level
        self.cellsize = resamples.cellsize
        self.unit = unit.name
        self.n_blocks = len(resamples.block_sizes)
        self.random_state = seed

    @property
    def distribution(self) -> Array:
        return self._distribution.copy()

    @property
    def title(self) -> str:
        return f"Block bootstrap, {level_text(self.level)} interval"

    @property
    def notes(self) -> list[str]:
        undefined = int((~np.isfinite(self._distribution)).sum())
        return [
            f"{count(len(self._distribution), 'resample')} of {count(self.n_blocks, 'block')} of "
            f"{self._unit.show(self.cellsize)}, seed {self.random_state}",
            *([f"Undefined in {count(undefined, 'resample')}"] if undefined else []),
        ]

    def _printed_table(self) -> pd.DataFrame:
        # The standard error sets the precision, so that the ends of the interval differ.
        decimals = 2 - int(np.floor(np.log10(self.std_err))) if self.std_err > 1e-12 else 6
        return self.summary().map(lambda value: f"{value:,.{max(decimals, 0)}f}")

    def _narrative(self) -> Narrative:
        return Narrative(method=[f"{self.title}: {'; '.join(self.notes)}."])

    def summary(self) -> pd.DataFrame:
        """The estimate and its uncertainty.

        Returns
        -------
        DataFrame
            One row: `estimate`, `std_err`, `low` and `high`.
        """
        row = [self.estimate, self.std_err, *self.interval]
        return pd.DataFrame([row], ["statistic"], ["estimate", "std_err", "low", "high"])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """A histogram of the resamples, with the estimate and the interval.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plotting.charts.resample_histogram(
            self._distribution, self.estimate, self.interval, title=self._caption, ax=ax
        )


def block_bootstrap(
    data: Records,
    statistic: Callable[[Records], float],
    *,
    cellsize: Distance | None = None,
    n_resamples: int = 999,
    level: float = 0.9,
    random_state: Seed = None,
    progress: Progress = "auto",
) -> Bootstrap:
    """A confidence interval for any statistic of rows that are not independent.

    Whole square blocks are drawn with replacement, so nearby rows and repeated visits stay
    together. The interval uses percentiles of the resamples. It is widened with Student's t for the
    number of blocks, and for the covariance across block edges. It describes how the statistic
    would vary over similar landscapes. It cannot correct for a sample that misses part of the
    landscape.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
        In a projected CRS. Lines and polygons are located by their centroids.
    statistic : callable
        Takes rows of `data`, some repeated, and returns one number; NaN where it is undefined.
        Resamples have a new index. If more than 10% of them give NaN, the interval is NaN.
    cellsize : distance, optional
        The side of a block. By default, the size starts at about 40 blocks, and increases (down to
        4 blocks) while neighbouring blocks influence the statistic in the same direction.
    n_resamples : int
    level : float
        The confidence level.
    random_state : int or NumPy generator, optional
    progress : "auto", True or False
        As in `evaluate`.

    Returns
    -------
    Bootstrap
        With `estimate`, `std_err`, `interval`, `distribution` and the `cellsize` used.

    See Also
    --------
    Evaluation.intervals : The same for cross-validated scores.
    variogram : The distance at which autocorrelation ends.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> mean = gs.block_bootstrap(plots, lambda rows: rows["elevation"].mean(), random_state=0)
    >>> bool(mean.std_err > 2 * plots["elevation"].sem())
    True
    """
    if not callable(statistic):
        raise TypeError(
            "statistic must be a function of the rows, such as lambda rows: rows['height'].mean(); "
            f"got {statistic!r}."
        )
    sites, seed = Sites(data), resolve_seed(random_state)
    estimate = _one_number(statistic(data.copy()))
    if not np.isfinite(estimate):
        raise ValueError(
            f"statistic gives {estimate} for the data itself. Drop the rows with missing values, "
            "or make the function skip them."
        )

    def of_rows(block_of: Array, times: Array) -> float:
        drawn = data.take(next(repeated(block_of, times[None])))
        drawn.index = pd.RangeIndex(len(drawn))  # Repeated labels would break alignment.
        return _one_number(statistic(drawn))

    with progress_bar(progress, unit="resample") as bar:

        def of_resamples(block_of: Array, counts: Array) -> Array:
            bar.total += len(counts)
            values = np.empty((len(counts), 1))
            for position, times in enumerate(counts):
                values[position] = of_rows(block_of, times)
                bar.update()
            return values

        resamples = resample(
            sites,
            np.arange(len(sites)),
            of_resamples,
            cellsize=cellsize,
            n_resamples=n_resamples,
            level=level,
            seed=seed,
        )
    warn_together(undefined_warning("The statistic", resamples.undefined[0]))
    return Bootstrap(estimate, resamples, sites.unit, seed)


def undefined_warning(name: str, share: float) -> str | None:
    if share <= MAX_UNDEFINED:
        return None
    return (
        f"{name} is undefined in {share:.0%} of the resamples, so it has no interval: it depends "
        "on too few blocks, as when a class is found in only one or two. A smaller cellsize "
        "may give one, if rows that far apart are independent."
    )


def _one_number(value: object) -> float:
    if value is pd.NA:
        return np.nan
    if isinstance(value, np.ndarray | pd.Series) and value.size == 1:
        value = value.item()
    if not isinstance(value, Real | np.bool_):
        raise TypeError(
            f"statistic must return one number; got a {type(value).__name__}. For several, call "
            "block_bootstrap once for each."
        )
    return float(value)
