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

from geosample import plotting
from geosample.core.aliases import ColumnOrValues, FilePath, Geometry
from geosample.core.arguments import refuse_unused, whole_number
from geosample.core.arrays import Array
from geosample.core.result import Narrative, Result
from geosample.folds import description, given, pictures, storage
from geosample.folds.alignment import check_same_rows, in_permutation_test
from geosample.folds.description import Provenance
from geosample.folds.fold import Fold
from geosample.folds.foreign import advice_for
from geosample.folds.given import Pairs, Splitter
from geosample.folds.layout import Layout
from geosample.folds.rule import Rule
from geosample.space.units import Distance

if TYPE_CHECKING:
    from folium import Map
    from matplotlib.axes import Axes
    from sklearn.utils.metadata_routing import MetadataRequest

MAX_PANELS = 36


@dataclass(frozen=True, eq=False, repr=False)
class Folds(Result):
    """An immutable sequence of `Fold`s that works as scikit-learn's ``cv=``.

    Schemes make it. With repeats, a fold's number is its position in the sequence: the folds of
    the second repeat follow those of the first.

    Attributes
    ----------
    scheme, settings, seed, n_repeats, crs, cautions
        How the folds were made.
    blocks, regions : GeoDataFrame
        Where they lie.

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
        """Folds made elsewhere: one per distinct label, in sorted order.

        Parameters
        ----------
        data : GeoDataFrame
            The rows.
        labels : column name or values
            Each row's fold. As in scikit-learn's `PredefinedSplit`, -1 is never tested.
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
        """Folds with exactly the training and test rows given. Any other rows are excluded.

        Splits that test a row again count as further repeats.

        Parameters
        ----------
        data : GeoDataFrame
            The rows.
        splits : scikit-learn splitter, or pairs of training and test positions
            A splitter is run once, now.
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
            raise IndexError(f"There is no fold {number}: they run from 0 to {len(self) - 1}.")
        return Fold(self._rule, self._layout, int(number) % len(self))

    def __iter__(self) -> Iterator[Fold]:
        return (self[fold] for fold in range(len(self)))

    def __repr__(self) -> str:
        return description.as_text(self._rule, self._provenance)

    def _repr_html_(self) -> str:
        return description.as_html(self._rule, self._provenance)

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
            Raises `FoldError` if they are not the rows the folds were built on, in their order.
        groups : optional
            Part of scikit-learn's protocol, and unused.

        Returns
        -------
        iterator of (train, test)
        """
        if X is not None:
            check_same_rows(self._rule.sites, X, "X")
        on_checked_index = isinstance(X, pd.DataFrame) and X.index.equals(getattr(y, "index", None))
        if y is not None and not on_checked_index and not in_permutation_test():
            check_same_rows(self._rule.sites, y, "y", by_values=False)
        return map(self._rule.split, range(len(self)))

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds, over all repeats.

        Parameters
        ----------
        X, y, groups : optional
            Part of scikit-learn's protocol, and unused.

        Returns
        -------
        int
        """
        return len(self)

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn's metadata routing that `split` needs nothing passed to it.

        Returns
        -------
        MetadataRequest
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        return MetadataRequest(owner=type(self).__name__)

    @property
    def seed(self) -> int | None:
        """The `random_state` that builds these folds again; None if nothing was drawn at random."""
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
        """Why these folds may mislead, if they may."""
        return list(self._provenance.cautions)

    @property
    def n_repeats(self) -> int:
        """How many times the folds were drawn."""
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
        """The rows, CRS, settings, seed and cautions, a line each."""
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
        """Each row's fold within a repeat, from 0, on the data's index; -1 if it is in none.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.

        Returns
        -------
        Series
        """
        self.in_repeat(repeat)
        labels = self._rule.labels[repeat].astype(np.int64)
        return pd.Series(labels, index=self._rule.sites.index.copy(), name="fold")

    @property
    def blocks(self) -> gpd.GeoDataFrame | None:
        """The occupied blocks with their `fold`, once per repeat; None for other schemes.

        Your own polygons carry their index label as `name`.
        """
        return self._layout.block_frame()

    @property
    def regions(self) -> gpd.GeoDataFrame:
        """One row per fold, with the territory it holds out."""
        return self._layout.region_frame(self._provenance)

    def summary(self, target: ColumnOrValues | None = None) -> pd.DataFrame:
        """Per fold: its sizes, and the least distance from a test row to a training row.

        Parameters
        ----------
        target : column name or values, optional
            Adds the test rows' count of each class, or of each quartile if it is a quantity.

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
        """Map the folds of one repeat or, given one value per fold, map those on their regions.

        Parameters
        ----------
        values : one number per fold, optional
            A Series or dict may be keyed by the folds' numbers or names. For a forecast, or periods
            alone, they are charted against time instead.
        presence : column name, mask or False, optional
            The rows to mark. By default, those that the scheme got as `where` or `presence`.
        repeat : int
            Which repeat, from 0.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        folds, title = self.in_repeat(repeat), self._title_of(repeat)
        if values is not None:
            refuse_unused("with values", presence=presence)
            scores = pictures.in_fold_order(values, self._provenance)
            return pictures.plot_values(self._rule, self._layout, folds, scores, title, ax)
        return plotting.maps.fold_map(
            self._rule.sites,
            self._rule.labels[repeat],
            pictures.fold_names(self._provenance, folds),
            self._layout.block_polygons,
            self._layout.block_labels(repeat),
            title=f"{title}\n{self._provenance.details}".strip(),
            marked=pictures.presences(self._rule, self._provenance, presence),
            ax=ax,
        )

    def plot_time(
        self,
        time: ColumnOrValues | None = None,
        *,
        repeat: int = 0,
        max_panels: int = 25,
        ax: Axes | None = None,
    ) -> Axes:
        """Chart each fold's training, test and excluded rows by place and time.

        Parameters
        ----------
        time : column name or values, optional
            Each row's time, for folds that were not built with one.
        repeat : int
            Which repeat, from 0.
        max_panels : int
            Of more folds than this, an evenly spaced choice is shown.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        folds, title = self.in_repeat(repeat), self._title_of(repeat)
        shown = folds[:: -(-len(folds) // whole_number("max_panels", max_panels, 1, MAX_PANELS))]
        title += f" ({len(shown)} shown)" * (len(shown) < len(folds))
        title = f"{title}\n{self._provenance.details}".strip()
        return pictures.plot_time(self._rule, shown, time, title, ax)

    def _title_of(self, repeat: int) -> str:
        return self.title + f" (repeat {repeat})" * (self.n_repeats > 1)

    def plot_folds(
        self, *, repeat: int = 0, max_panels: int = 12, ax: Sequence[Axes] | Array | None = None
    ) -> Array:
        """One small map per fold, up to `max_panels`.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.
        max_panels : int
            How many of the first folds to show.
        ax : array of Axes, optional
            Where to draw.

        Returns
        -------
        array of Axes
        """
        folds = self.in_repeat(repeat)
        shown = folds[: whole_number("max_panels", max_panels, 1, MAX_PANELS)]
        title = self.title
        if len(shown) < len(folds):
            title += f" (the first {len(shown)})"
        panels = [self[fold].plot for fold in shown]
        return plotting.maps.role_panels(self._rule.sites, panels, title=title, ax=ax)

    def explore(self, *, repeat: int = 0, **options: object) -> Map:
        """An interactive fold map; needs the `explore` extra.

        Parameters
        ----------
        repeat : int
            Which repeat, from 0.
        **options
            For GeoPandas' `explore`.

        Returns
        -------
        folium.Map
        """
        folds = self.in_repeat(repeat)
        names = pictures.fold_names(self._provenance, folds)
        blocks = gpd.GeoSeries(self._layout.block_polygons, crs=self._rule.sites.crs)
        return plotting.interactive.fold_map(
            self._rule.sites.series(),
            self._rule.labels[repeat],
            names,
            blocks,
            self._layout.block_labels(repeat),
            options,
        )

    def to_file(
        self, path: FilePath, *, data: pd.DataFrame | None = None, overwrite: bool = False
    ) -> None:
        """Write the folds to a GeoPackage that a GIS shows and `read_folds` loads back.

        Parameters
        ----------
        path
            A ``.gpkg`` file. If it exists, its other layers are kept.
        data : DataFrame, optional
            The rows the folds were built on, to store their columns beside the fold numbers.
        overwrite : bool
            Replace folds stored in the file before, or a file that is not a GeoPackage.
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
    Folds.to_file : Write them.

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
    """The rule behind a `folds` argument, for the layers that compute with it."""
    if not isinstance(folds, Folds):
        raise TypeError(
            f"{name} must come from a scheme such as gs.spatial_block_cv(data); got "
            f"{type(folds).__name__}. {advice_for(folds)}"
        )
    return folds._rule


def provenance_of(folds: Folds) -> Provenance:
    return folds._provenance


def folds_in_prose(folds: Folds) -> str:
    return description.in_sentence(folds._rule, folds._provenance)


def layout_of(folds: Folds) -> Layout:
    return folds._layout
