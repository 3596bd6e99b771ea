"""One fold: its training, test and excluded rows, as positions and as geometry."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import geopandas as gpd
import shapely

from geosample.core.aliases import ColumnOrValues
from geosample.core.arrays import Array, complement
from geosample.folds import plots
from geosample.folds.layout import Layout
from geosample.folds.rule import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Fold:
    """One split into training, test and excluded rows. Index a `Folds` to get one.

    Attributes
    ----------
    train, test, excluded : ndarray
        The positions of the training, test and excluded rows.
    analysis, assessment : GeoSeries
        The geometry of the training and the test rows.
    region : Polygon or MultiPolygon
        The area that is held out.

    See Also
    --------
    Folds : All the folds of a scheme.

    Examples
    --------
    >>> line = gs.from_xy({"x": range(500000, 508000, 1000), "y": 5e6}, crs=32633)
    >>> fold = gs.spatial_block_cv(line, cellsize="2 km", n_splits=None, buffer="1 km")[1]
    >>> fold.train, fold.test, fold.excluded
    (array([0, 5, 6, 7]), array([2, 3]), array([1, 4]))
    """

    def __init__(self, rule: Rule, layout: Layout, number: int) -> None:
        self._rule = rule
        self._layout = layout
        self._number = number

    @cached_property
    def _held_out(self) -> tuple[Array, Array]:
        return self._rule.held_out(self._number)

    @property
    def train(self) -> Array:
        """Sorted positions of the rows to fit on."""
        return complement(len(self._rule.sites), *self._held_out)

    @property
    def test(self) -> Array:
        """Sorted positions of the rows to score."""
        return self._held_out[0].copy()

    @property
    def excluded(self) -> Array:
        """Sorted positions of the rows that are neither trained on nor tested."""
        return self._held_out[1].copy()

    @property
    def analysis(self) -> gpd.GeoSeries:
        """The geometry of the training rows, on the data's index."""
        return self._rule.sites.series(self.train)

    @property
    def assessment(self) -> gpd.GeoSeries:
        """The geometry of the test rows, on the data's index."""
        return self._rule.sites.series(self.test)

    @property
    def region(self) -> shapely.Geometry:
        """The area that is held out: the fold's blocks, or the Voronoi cells of its rows."""
        return self._layout.regions(range(self._number, self._number + 1))[0]

    def plot(self, ax: Axes | None = None, *, legend: bool = True) -> Axes:
        """Map the training, test and excluded rows in three colours.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw.
        legend : bool
            Whether to draw a legend with the number of rows of each kind.

        Returns
        -------
        Axes
        """
        return plots.role_map(self._rule, self._layout, self._number, ax, legend=legend)

    def plot_time(self, time: ColumnOrValues | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the training, test and excluded rows by place and time.

        Parameters
        ----------
        time : column name or values, optional
            The time of each row. Needed if the folds were built without `time`.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        return plots.role_chart(self._rule, [self._number], time, f"Fold {self._number}", ax)

    def __repr__(self) -> str:
        n_test, n_excluded = map(len, self._held_out)
        n_train = len(self._rule.sites) - n_test - n_excluded
        return f"<Fold {self._number}: {n_train:,} train, {n_test:,} test, {n_excluded:,} excluded>"
