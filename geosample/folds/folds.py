"""The object that every scheme returns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pyproj import CRS

from geosample.core.aliases import ColumnOrValues, FilePath, Geometry
from geosample.core.arguments import refuse_unused, whole_number
from geosample.core.arrays import Array
from geosample.core.result import Narrative, Result, captioned
from geosample.folds import description, given, storage
from geosample.folds.alignment import check_split_arguments
from geosample.folds.description import Provenance
from geosample.folds.fold import Fold
from geosample.folds.given import Pairs, Splitter
from geosample.folds.layout import Layout
from geosample.folds.plots import FoldPlotter
from geosample.folds.rule import Rule
from geosample.space.units import Distance

if TYPE_CHECKING:
    from folium import Map
    from matplotlib.axes import Axes
    from sklearn.utils.metadata_routing import MetadataRequest


@dataclass(frozen=True, eq=False, repr=False)
class Folds(Result):
    """An immutable sequence of `Fold`s that works as scikit-learn's ``cv=``.

    Every cross-validation scheme returns one. With repeats, a fold's number is its position in the
    sequence: the folds of the second repeat follow those of the first.

    Attributes
    ----------
    scheme, settings, seed, n_repeats, crs, cautions
        How the folds were made.
    blocks, regions : GeoDataFrame
        The areas that the folds hold out.

    See Also
    --------
    Fold : One split.
    read_folds : Load stored folds.

    Examples
    --------
    >>> line = gs.from_xy({"x": range(500000, 509000, 1000), "y": 5e6}, crs=32633)
    >>> folds = gs.spatial_block_cv(line, cellsize="3 km", n_splits=None, buffer="1 km")
    >>> for train, test in folds.split(line):
    ...     print("".join("T" if i in test else "o" if i in train else "." for i in range(9)))
    TTT.ooooo
    oo.TTT.oo
    ooooo.TTT
    """

    _rule: Rule
    _layout: Layout
    _provenance: Provenance

    @classmethod
    def from_labels(
        cls,
        data: gpd.GeoDataFrame,
        labels: ColumnOrValues,
        *,
        radius: Distance | None = None,
        buffer: Distance | None = None,
    ) -> Folds:
        """Create folds from existing labels: one fold per distinct label, in sorted order.

        Parameters
        ----------
        data : GeoDataFrame
            The data to split.
        labels : column name or values
            The fold of each row. As in scikit-learn's `PredefinedSplit`, rows labelled -1 are never
            tested.
        radius, buffer
            As in `spatial_block_cv`.

        Returns
        -------
        Folds

        Examples
        --------
        >>> plots = gs.datasets.make_landscape().sample(6)
        >>> gs.Folds.from_labels(plots, list("bbaacc")).labels().tolist()
        [1, 1, 0, 0, 2, 2]
        """
        rule, provenance = given.from_labels(data, labels, radius, buffer)
        return cls(rule, Layout(rule, None), provenance)

    @classmethod
    def from_splits(
        cls,
        data: Geometry,
        splits: Splitter | Pairs,
        *,
        target: ColumnOrValues | None = None,
        group: ColumnOrValues | None = None,
    ) -> Folds:
        """Create folds from existing training and test rows. Any other rows are excluded.

        If a row is tested more than once, the splits are arranged in several repeats.

        Parameters
        ----------
        data : GeoDataFrame
            The data to split.
        splits : scikit-learn splitter, or pairs of training and test positions
            A splitter is run once, and its splits are stored.
        target, group : column name or values, optional
            The splitter's `y` and `groups`.

        Returns
        -------
        Folds

        Examples
        --------
        >>> from sklearn.model_selection import TimeSeriesSplit
        >>> gs.Folds.from_splits(gs.datasets.make_landscape().sample(8), TimeSeriesSplit(3))[1]
        <Fold 1: 4 train, 2 test, 2 excluded>
        """
        rule, provenance = given.from_splits(data, splits, target, group)
        return cls(rule, Layout(rule, None), provenance)

    def __len__(self) -> int:
        return len(self._rule)

    @overload
    def __getitem__(self, number: int) -> Fold: ...
    @overload
    def __getitem__(self, number: slice) -> list[Fold]: ...
    def __getitem__(self, number: int | slice) -> Fold | list[Fold]:
        if isinstance(number, slice):
            return [self[fold] for fold in range(len(self))[number]]
        if not -len(self) <= operator.index(number) < len(self):
            raise IndexError(f"There is no fold {number}. Use a number from 0 to {len(self) - 1}.")
        return Fold(self._rule, self._layout, int(number) % len(self))

    def __iter__(self) -> Iterator[Fold]:
        return (self[fold] for fold in range(len(self)))

    def __repr__(self) -> str:
        table, rest = description.preview(self._rule, self._provenance)
        return "\n".join([self._caption, table.to_string(index=False), *rest])

    def _repr_html_(self) -> str:
        table, rest = description.preview(self._rule, self._provenance)
        html = table.to_html(index=False, border=0) + "".join(rest)
        return captioned([self.title, *self.notes], html)

    def __sklearn_clone__(self) -> Folds:
        return self

    def __deepcopy__(self, memo: Any) -> Folds:
        return self

    def split(
        self, X: ArrayLike | None = None, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's sorted training and test positions.

        Parameters
        ----------
        X, y : optional
            A `FoldError` is raised unless these are the rows that the folds were built on, in the
            same order. If `X` confirms the order, `y` may be shuffled at random, as in a
            permutation test, but not sorted or reversed.
        groups : optional
            Ignored. Exists for compatibility with scikit-learn.

        Returns
        -------
        iterator of (train, test)
        """
        check_split_arguments(self._rule.sites, X, y)
        return map(self._rule.split, range(len(self)))

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds, over all repeats.

        Parameters
        ----------
        X, y, groups : optional
            Ignored. They exist for compatibility with scikit-learn.

        Returns
        -------
        int
        """
        return len(self)

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn's metadata routing that `split` needs no metadata.

        Returns
        -------
        MetadataRequest
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        return MetadataRequest(owner=type(self).__name__)

    @property
    def seed(self) -> int | None:
        """The `random_state` that reproduces these folds, or None if they are not random."""
        return self._provenance.seed

    @property
    def scheme(self) -> str:
        """The name of the scheme, such as "Block folds"."""
        return self._provenance.scheme

    @property
    def settings(self) -> dict[str, str]:
        """The scheme's options, as text."""
        return dict(self._provenance.settings)

    @property
    def cautions(self) -> list[str]:
        """The warnings that were raised when the folds were built."""
        return list(self._provenance.cautions)

    @property
    def n_repeats(self) -> int:
        """The number of times that the cross-validation is repeated."""
        return len(self._rule.labels)

    @property
    def crs(self) -> CRS | None:
        """The CRS of the data, and of the blocks and regions."""
        return self._rule.sites.crs

    @property
    def title(self) -> str:
        """The scheme and its number of folds."""
        return description.headline(self._rule, self._provenance)

    @property
    def notes(self) -> list[str]:
        """Lines of text that give the number of rows, CRS, settings, seed and warnings."""
        return description.notes(self._rule, self._provenance)

    def _narrative(self) -> Narrative:
        return description.narrative(self._rule, self._provenance)

    def _pictures(self) -> list[Callable[[], Axes]]:
        return [self.plot] if self._rule.timeline is None else [self.plot, self.plot_time]

    def in_repeat(self, repeat: int) -> range:
        """The numbers of the folds of one repeat.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.

        Returns
        -------
        range
        """
        repeat = whole_number("repeat", repeat, 0, self.n_repeats - 1)
        return range(repeat * self._rule.per_repeat, (repeat + 1) * self._rule.per_repeat)

    def labels(self, repeat: int = 0) -> pd.Series:
        """The fold of each row within a repeat, counted from 0; -1 for a row in no fold.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.

        Returns
        -------
        Series
            With the index of the data.
        """
        self.in_repeat(repeat)
        labels = self._rule.labels[repeat].astype(np.int64)
        return pd.Series(labels, index=self._rule.sites.index.copy(), name="fold")

    @property
    def blocks(self) -> gpd.GeoDataFrame | None:
        """The occupied blocks with their `fold`, once per repeat; None for other schemes.

        If you passed polygons as `blocks`, their index labels are in the column `name`.
        """
        return self._layout.block_frame()

    @property
    def regions(self) -> gpd.GeoDataFrame:
        """One row per fold, with the area that it holds out: its blocks or its rows' Voronoi cells.

        If that needs more than 100,000 cells, as for random folds of a large dataset, a region
        consists of the squares of a grid that contain rows of the fold. Such regions can overlap.
        """
        return self._layout.region_frame(self._provenance)

    def summary(self, target: ColumnOrValues | None = None) -> pd.DataFrame:
        """The sizes of each fold, and its minimum distance between test and training rows.

        Parameters
        ----------
        target : column name or values, optional
            Adds the number of test rows in each class, or in each quartile of a numeric target.

        Returns
        -------
        DataFrame
        """
        return description.summarise(self._rule, self._provenance, target)

    def plot(
        self,
        values: ArrayLike | None = None,
        *,
        presence: ColumnOrValues | None = None,
        repeat: int = 0,
        ax: Axes | None = None,
    ) -> Axes:
        """Map the folds of one repeat, or map one value per fold on the folds' regions.

        Parameters
        ----------
        values : one number per fold, optional
            A Series or dict may be keyed by the folds' numbers or names. For folds that split only
            by time, the values are plotted against time instead.
        presence : column name, mask or False, optional
            The rows to highlight. By default, those passed to the scheme as `where` or `presence`.
        repeat : int
            Which repeat, from 0.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        folds = self.in_repeat(repeat)
        if values is None:
            return self._plotter.fold_map(folds, presence, ax)
        refuse_unused("with values", presence=presence)
        return self._plotter.value_map(folds, values, ax)

    def plot_time(
        self,
        time: ColumnOrValues | None = None,
        *,
        repeat: int = 0,
        max_panels: int = 25,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot each fold's training, test and excluded rows by place and time.

        Parameters
        ----------
        time : column name or values, optional
            The time of each row. Needed if the folds were built without `time`.
        repeat : int
            Which repeat, from 0.
        max_panels : int
            If there are more folds than this, an evenly spaced selection is shown.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        return self._plotter.time_chart(self.in_repeat(repeat), time, max_panels, ax)

    def plot_folds(
        self, *, repeat: int = 0, max_panels: int = 12, ax: Sequence[Axes] | Array | None = None
    ) -> Array:
        """Draw one small map per fold, showing its training, test and excluded rows.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.
        max_panels : int
            The maximum number of folds to show, starting from the first.
        ax : array of Axes, optional
            Where to draw.

        Returns
        -------
        array of Axes
        """
        return self._plotter.panels(self.in_repeat(repeat), max_panels, ax)

    def explore(self, *, repeat: int = 0, **options: object) -> Map:
        """Show the folds on an interactive map. Requires the `explore` extra.

        A menu above the legend switches from all folds to the training, test and excluded rows of
        one fold. With more than 100 folds, the menu and the legend list an evenly spaced selection.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.
        **options
            Passed to `GeoDataFrame.explore`.

        Returns
        -------
        folium.Map
        """
        return self._plotter.web_map(self.in_repeat(repeat), options)

    @property
    def _plotter(self) -> FoldPlotter:
        return FoldPlotter(self._rule, self._layout, self._provenance)

    def to_file(
        self, path: FilePath, *, data: pd.DataFrame | None = None, overwrite: bool = False
    ) -> None:
        """Write the folds to a GeoPackage that can be opened in a GIS or with `read_folds`.

        Parameters
        ----------
        path
            A ``.gpkg`` file. If it exists, its other layers are kept.
        data : DataFrame, optional
            The data that the folds were built on. Its columns are stored with the fold numbers.
        overwrite : bool
            Whether to replace folds that are already in the file, or a file that is not a
            GeoPackage.
        """
        storage.write(path, self._rule, self._layout, self._provenance, data, overwrite)


def read_folds(path: FilePath) -> Folds:
    """Load folds written by `Folds.to_file`, with the same splits, index and CRS.

    Parameters
    ----------
    path
        A ``.gpkg`` file.

    Returns
    -------
    Folds

    See Also
    --------
    Folds.to_file : Write folds to a GeoPackage.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(200)
    >>> folds = gs.spatial_block_cv(plots, buffer="5 km", random_state=0)
    >>> folds.to_file("folds.gpkg")
    >>> gs.read_folds("folds.gpkg").labels().equals(folds.labels())
    True
    """
    return Folds(*storage.read(path))


def rule_of(folds: Any, name: str = "folds") -> Rule:
    """Check that an argument is a `Folds`, and return its rule."""
    if not isinstance(folds, Folds):
        raise TypeError(
            f"{name} must come from a scheme such as gs.spatial_block_cv(data); got "
            f"{type(folds).__name__}. To convert a scikit-learn splitter or pairs of positions, "
            f"use gs.Folds.from_splits(data, splits), with target= or group= if the splitter needs "
            f"them. For one label per row, use gs.Folds.from_labels(data, labels). To split by "
            f"date, use gs.forecast_cv(data, time)."
        )
    return folds._rule


def provenance_of(folds: Folds) -> Provenance:
    return folds._provenance


def folds_in_prose(folds: Folds) -> str:
    return description.short_description(folds._rule, folds._provenance)


def layout_of(folds: Folds) -> Layout:
    return folds._layout
