"""The observed and mapped values of a sample's points."""

from collections.abc import Hashable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_list_like

from geosample.core.arrays import Array
from geosample.core.columns import column
from geosample.core.errors import CRSError, argument, listing
from geosample.mapping.map import Map
from geosample.raster.rasters import as_rasters, is_raster_like
from geosample.raster.reading import values_at
from geosample.space.sites import Sites
from geosample.survey.labels import (
    Labels,
    as_numbers,
    in_sorted_order,
    is_classes,
    required_numbers,
    without_fill_values,
)
from geosample.survey.map_layers import is_on_points
from geosample.survey.raster_candidates import only_map_band

_SIMILAR_SPELLING = 0.85  # Includes "forrest" for "forest", but not "nonforest".


@dataclass(frozen=True)
class Observations:
    """The values of the labelled rows: numbers, or positions in `classes` with -1 for no value."""

    name: str
    is_labelled: Array
    observed: Array
    mapped: Array | None
    classes: pd.Index | None
    fill_values: list[float]

    @property
    def is_unmapped(self) -> Array:
        if self.mapped is None:
            return np.zeros(len(self.observed), dtype=bool)
        return np.isnan(self.mapped) if self.classes is None else self.mapped < 0

    @property
    def unmapped_classes(self) -> dict[Hashable, str | None]:
        """The observed classes that no point is mapped as, each with a similar mapped name."""
        if self.classes is None or self.mapped is None:
            return {}
        mapped = self.classes[np.unique(self.mapped[~self.is_unmapped])]
        names = {name.casefold(): name for name in mapped if isinstance(name, str)}
        similar = {
            label: get_close_matches(str(label).casefold(), names, 1, _SIMILAR_SPELLING)
            for label in self.classes[np.setdiff1d(self.observed, self.mapped)]
        }
        return {label: names[close[0]] if close else None for label, close in similar.items()}


def row_values(table: pd.DataFrame, given: Any, name: str) -> pd.Series:
    """A column, or one value for each row, with gaps allowed."""
    if not is_list_like(given):
        return column(table, given, argument(name))
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        raise ValueError(
            f"{name} has another index than the sample. Put it in the sample's order with "
            ".loc[sample.index] or, if it is in that order already, use .to_numpy()."
        )
    if np.ndim(given) != 1 or len(given) != len(table):
        raise ValueError(
            f"{name} must be a column name or one value for each of the {len(table):,} rows; got "
            f"values of shape {np.shape(given)}."
        )
    return given if isinstance(given, pd.Series) else pd.Series(given, table.index, name=name)


def _mapped_values(table: pd.DataFrame, mapped: Any) -> pd.Series | None:
    """The map's value at each point, from a column or from a raster."""
    if mapped is None:
        return None
    if isinstance(mapped, str) and mapped == "mapped" and mapped not in table:
        raise ValueError(
            f"The sample has no column 'mapped'. Name the column of the map's values with "
            f"{argument('mapped')}, or use {argument('mapped', None)} if there is no map."
        )
    is_name = isinstance(mapped, str) and (mapped in table or "." not in mapped)
    if is_name or not is_raster_like(mapped):
        return row_values(table, mapped, "mapped")
    if isinstance(mapped, Map) and is_on_points(mapped):
        raise ValueError(
            "A map on points has no value between them. Give its values at the sample's rows: "
            "mapped=other['prediction'].loc[sample.index]."
        )
    return _raster_values(table, mapped)


def _raster_values(table: pd.DataFrame, raster: Any) -> pd.Series:
    band, points = only_map_band(as_rasters(raster), "mapped"), located_points(table, "mapped")
    numbers = values_at([band], points.xy, points.crs)[0][0]
    if np.isnan(numbers).all():
        raise ValueError(
            f"The raster given as {argument('mapped')} has no value at any point of the sample. "
            "Check its extent, and the CRS of both."
        )
    return pd.Series(band.column(numbers), table.index, name=band.name)


def located_points(table: pd.DataFrame, name: str) -> Sites:
    points = Sites(table, "sample") if isinstance(table, gpd.GeoDataFrame) else None
    if points is None or points.crs is None:
        raise CRSError(
            f"To place the points on {argument(name)}, the sample must be a GeoDataFrame with a "
            "CRS. Read it with gs.read_points, or give a column name."
        )
    return points


def read_observations(
    table: pd.DataFrame,
    observed: Any,
    mapped: Any,
    strata: Hashable,
    labels: Labels,
    categorical: bool | None,
) -> Observations:
    """The values that the arguments `observed` and `mapped` of `assess_map` refer to."""
    observed, mapped = row_values(table, observed, "observed"), _mapped_values(table, mapped)
    observed, fills = without_fill_values(observed)
    if mapped is not None:
        mapped, more = without_fill_values(mapped)
        fills = sorted({*fills, *more})
        numbers = as_numbers(mapped)
        mapped = None if numbers is not None and numbers.isna().all() else mapped
    classes, predicted = None, None
    if _has_classes(table, observed, mapped, strata) if categorical is None else categorical:
        columns = [labels.codes(values) for values in (mapped, observed) if values is not None]
        is_labelled = columns[-1] >= 0
        classes, codes = in_sorted_order(labels.names, *(each[is_labelled] for each in columns))
        values, predicted = codes[-1], None if mapped is None else codes[0]
    else:
        fix = (
            "Leave a cell empty where there is no observation. If these are classes, use "
            f"{argument('categorical', True)}"
        )
        values = required_numbers(observed, fix).to_numpy()
        is_labelled = ~np.isnan(values)
        values = values[is_labelled]
        if mapped is not None:
            predicted = required_numbers(mapped, "Correct the values").to_numpy()[is_labelled]
    if is_labelled.sum() < 2:
        raise ValueError(
            f"Estimates need at least 2 labelled points, but {observed.name!r} has a value in "
            f"{is_labelled.sum()} of {len(observed):,} rows. Fill in the observations first."
        )
    if classes is not None and predicted is not None:
        _check_shared_classes(classes, values, predicted)
    return Observations(str(observed.name), is_labelled, values, predicted, classes, fills)


def _has_classes(
    table: pd.DataFrame, observed: pd.Series, mapped: pd.Series | None, strata: Hashable
) -> bool:
    leading = observed if mapped is None else mapped
    if (numbers := as_numbers(leading)) is None:
        # Mostly numbers with a remark among them are a mistake to report, not classes.
        parsed = pd.to_numeric(leading.astype(object), errors="coerce").dropna()
        return len(parsed) < leading.count() / 2 or is_classes(parsed)
    if isinstance(leading.dtype, pd.CategoricalDtype) or is_bool_dtype(leading):
        return True

    def repeats(name: Hashable) -> bool:
        other = as_numbers(table[name]) if mapped is not None and name in table else None
        return other is not None and np.array_equal(other, numbers)

    truth = as_numbers(observed)
    truth = numbers if truth is None else truth
    if repeats("map_value"):
        return False
    if is_classes(pd.concat([numbers, truth])):
        return True
    # Many codes are classes if the observations are drawn from the same codes as the strata.
    unmapped = np.setdiff1d(truth.dropna(), numbers)
    return repeats(strata) and len(unmapped) <= numbers.nunique() / 3


def _check_shared_classes(classes: pd.Index, observed: Array, mapped: Array) -> None:
    if mapped.max() < 0:
        raise ValueError("The map has no value at any labelled point.")
    if not np.isin(observed, mapped).any():
        raise ValueError(
            f"No observed class is a mapped class: the observations have "
            f"{listing(classes[np.unique(observed)])}, and the map has "
            f"{listing(classes[np.unique(mapped[mapped >= 0])])}. Use the same names or codes. If "
            f"the map shows something else, use {argument('mapped', None)}."
        )
