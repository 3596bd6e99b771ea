"""The features of a model: their order, types and classes, and those that no domain supplies."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array
from geosample.core.columns import numbers, without_dates
from geosample.space.sites import Sites

# The `extrapolation` above which the training data says nothing about a place.
EXTRAPOLATION_LIMIT = 1.0
# The hold-outs show how well the model does without a feature only if so many rows lack it, and
# if their share is at least this part of the domain's.
_FEWEST_TESTED_GAPS, _LEAST_GAP_RATIO = 5, 2 / 3


@dataclass(frozen=True, eq=False)
class FeatureSchema:
    """The form in which a model received its training `table`. It belongs to no domain.

    `categorical` names the bands that were declared categorical, `constants` has the default value
    of each constant feature, and `coordinates` names the features that hold x and y in the CRS of
    `sites`.
    """

    table: pd.DataFrame
    weighted_rows: Array
    sites: Sites
    categorical: list[Hashable]
    constants: Mapping[Hashable, object]
    coordinates: tuple[Hashable, ...]

    @property
    def names(self) -> list[Hashable]:
        return list(self.table.columns)

    @cached_property
    def levels(self) -> dict[Hashable, pd.Index]:
        """The classes of each categorical feature that occur in the training rows."""
        return {
            name: pd.Index(values.dropna().astype(object).unique())
            for name, values in self.table.items()
            if name in self.categorical or not is_numeric_dtype(without_dates(values))
        }

    @property
    def declared_table(self) -> pd.DataFrame:
        """The training table, with categorical bands as categories even if they hold numbers."""
        return self.table.astype(dict.fromkeys(self.categorical, "category"))

    def extrapolation(self, table: pd.DataFrame) -> Array:
        """How far each row lies beyond any feature's training range, as a share of that range."""
        farthest = np.zeros(len(table))
        for name, (low, high) in self._ranges.items():
            values = numbers(table, name, "domain")
            rows = np.flatnonzero((values < low) | (values > high))
            excess = np.maximum(low - values[rows], values[rows] - high)
            farthest[rows] = np.maximum(farthest[rows], excess / (high - low))
        return farthest

    @cached_property
    def _ranges(self) -> dict[Hashable, tuple[float, float]]:
        """The range of each numeric feature that varies among the rows that have weight."""
        ranges = {}
        for name in self.table.columns.drop(list(self.levels)):
            values = numbers(self.table, name, "data")[self.weighted_rows]
            if len(known := values[np.isfinite(values)]) and np.ptp(known):
                ranges[name] = known.min(), known.max()
        return ranges

    def rarely_missing(self, table: pd.DataFrame) -> pd.Index:
        """The features that too few training rows lack to represent the gaps in `table`."""
        n_gaps = self.table.isna().to_numpy()[self.weighted_rows].sum(axis=0)
        expected = len(self.weighted_rows) * table.isna().mean().to_numpy()
        needed = np.maximum(_FEWEST_TESTED_GAPS, _LEAST_GAP_RATIO * expected)
        return self.table.columns[n_gaps < needed]

    def imputed(self, table: pd.DataFrame, names: pd.Index, position: float) -> pd.DataFrame:
        """`table` with the gaps in these features filled. Dates become numbers.

        Each value is from the training row at `position`, from 0 to 1, among those that have one.
        """
        filled, gaps = table.copy(), table[names].isna()
        for name in gaps.columns[gaps.any()]:
            donors = self.weighted_rows[self.table[name].notna().to_numpy()[self.weighted_rows]]
            is_number = is_numeric_dtype(without_dates(self.table[name]))
            own, given = (
                numbers(rows, name, "domain") if is_number else rows[name].to_numpy(object)
                for rows in (table, self.table.take([donors[int(position * len(donors))]]))
            )
            filled[name] = np.where(gaps[name], given, own)
        return filled

    def coordinate_features(self, xy: Array) -> dict[Hashable, Array]:
        x, y = xy.T
        if self.sites.crs is not None and self.sites.crs.is_geographic:
            # Longitudes start at 0 or at -180, and the domain need not follow the data.
            west = 0 if self.sites.bounds[2] > 180 else -180
            x = x + 360 * (x < west) - 360 * (x > west + 360)
        return dict(zip(self.coordinates, (x, y), strict=True))

    def conform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Convert `table` in place, since models read categories by code and dates as integers."""
        for name, dtype in self._time_dtypes.items():
            try:
                if table[name].dtype.kind in "iuf":
                    raise TypeError("it has numbers")
                table[name] = table[name].astype(dtype)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{name!r} is {dtype} in data, but not in the domain: {error}"
                ) from error
        for name in self.levels:
            dtype, values = self.table[name].dtype, table[name]
            if isinstance(dtype, pd.CategoricalDtype):
                found = pd.Index(values.dropna().unique().tolist())
                new = found[~found.isin(dtype.categories)]
                levels = dtype.categories.append(new) if len(new) else dtype.categories
                codes = levels.get_indexer(values.astype(object))
                table[name] = pd.Categorical.from_codes(codes, levels, dtype.ordered)
            elif isinstance(values.dtype, pd.CategoricalDtype):
                table[name] = np.asarray(values)
        return table

    @cached_property
    def _time_dtypes(self) -> dict[Hashable, np.dtype]:
        return {name: dtype for name, dtype in self.table.dtypes.items() if dtype.kind in "mM"}
