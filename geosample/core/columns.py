"""Per-row values, given as a column name or as the values themselves."""

from collections.abc import Hashable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pandas.api.types import infer_dtype, is_bool_dtype, is_list_like, is_number, is_numeric_dtype

from geosample.core.arrays import Array
from geosample.core.errors import listing, refuse_rows

MAX_CLASS_CODES = 20
_MAX_LABELS = 100
_KINDS_OF_LABELS = ("string", "categorical", "integer", "floating", "boolean")
CELLS_MARKER = "geosample_cells"  # The key in attrs that marks a result of extract(how="cells").
CLASS_COLORS = "geosample_colors"  # The key in attrs of the [class, colour] pairs of each band.
LOST_CLASSES = "geosample_lost"  # The key in attrs of the classes that were only on nodata.


def column(table: pd.DataFrame, label: Hashable, name: str) -> pd.Series:
    if label not in table.columns:
        known = {str(other).lower(): other for other in table.columns}
        close = get_close_matches(str(label).lower(), known, n=1)
        hint = f"Did you mean {known[close[0]]!r}?" if close else f"It has {listing(table, 30)}."
        raise ValueError(f"{name}: the data has no column {label!r}. {hint}")
    values = table[label]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{name}: the data has {values.shape[1]} columns {label!r}. Rename one.")
    return without_arrow(values)


def without_arrow(values: pd.Series) -> pd.Series:
    """The same values in the dtype that pandas would give them without Arrow."""
    if not isinstance(values.dtype, pd.ArrowDtype):
        return values
    plain = values.array.__arrow_array__().to_pandas(date_as_object=False)
    if plain.dtype == object and values.dtype.kind in "bO" and plain.dropna().map(is_number).all():
        plain = plain.astype("boolean" if values.dtype.kind == "b" else float)  # Or decimals.
    return plain.set_axis(values.index).rename(values.name)


def feature_table(table: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    """A copy of some columns, in the form that is passed to models."""
    features = pd.DataFrame(table[names]).copy()
    for at, kind in enumerate(features.dtypes):
        if isinstance(kind, pd.ArrowDtype):
            features.isetitem(at, without_arrow(features.iloc[:, at]))
    return features


def column_names(table: pd.DataFrame, given: Any, name: str) -> list[Hashable]:
    """One or several column names as a list, checked to be attribute columns of the table."""
    labels = list(dict.fromkeys(given)) if is_list_like(given) else [given]
    if not labels:
        raise ValueError(f"{name} is empty. Name at least one column.")
    for label in labels:
        if is_geometry(column(table, label, name)):
            raise ValueError(
                f"{name}: {label!r} is a geometry column. To use location, add coordinate "
                "columns: data.assign(x=data.centroid.x, y=data.centroid.y)."
            )
    return labels


def is_default_index(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _is_aligned(given: pd.Index, index: pd.Index) -> bool:
    if given.equals(index):
        return True
    # If the data's index is a permutation of 0, 1, 2..., values with a default index probably come
    # from the data before it was sorted.
    is_reordering = index.dtype.kind in "iu" and is_default_index(index.sort_values())
    return is_default_index(given) and not is_reordering


def snapshot(table: Any) -> Any:
    """A copy that later edits do not affect. From pandas 3, a shallow copy is enough."""
    return table.copy(deep=int(pd.__version__.split(".")[0]) < 3)


def without_dates(values: pd.Series) -> pd.Series:
    """Convert dates and durations to seconds. Other values are returned unchanged."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=values.dt.tz)
    return values.dt.total_seconds() if values.dtype.kind == "m" else values


def per_row(given: Any, name: str, table: pd.DataFrame | None, index: pd.Index) -> pd.Series:
    """One value per row, none missing. Values are taken in order and never realigned."""
    if not is_list_like(given):
        if table is None:
            raise ValueError(
                f"{name}={given!r} names a column, but only the geometry is available here. "
                f"Pass the values instead: data[{given!r}]."
            )
        values = column(table, given, name)
    elif np.ndim(given) != 1 or len(given) != len(index):
        raise ValueError(
            f"{name} must be a column name or one value for each of the {len(index):,} rows; "
            f"got values of shape {np.shape(given)}."
        )
    else:
        values = without_arrow(pd.Series(given))
        if isinstance(given, pd.Series) and not _is_aligned(given.index, index):
            raise ValueError(
                f"{name} has a different index from the data, or the same index in another order. "
                "Reorder it with .loc[data.index], or use .to_numpy() if its order is correct."
            )
    missing = values.isna().to_numpy()
    if values.dtype.kind == "f":
        missing = missing | np.isinf(values.to_numpy(dtype=float, na_value=np.nan))
    label = name if values.name is None else f"{name} {values.name!r}"
    refuse_rows(missing, index, f"{label} is missing or infinite")
    return values


def flags(values: pd.Series, name: str) -> Array:
    """True/False or 1/0 values as a mask."""
    if not values.isin([0, 1]).all() and not is_bool_dtype(values):
        raise ValueError(
            f"{name} must be True/False or 1/0 for each row; got {listing(values.unique())}. "
            "Pass a comparison, such as data['status'] == 'present'."
        )
    return values.to_numpy(dtype=bool)


def numbers(table: pd.DataFrame, label: Hashable, name: str) -> Array:
    """A numeric column as floats, with NaN for missing values."""
    values = without_dates(column(table, label, name))
    if not is_numeric_dtype(values):
        raise ValueError(
            f"{name}: column {label!r} has {values.dtype} values, not numbers. Convert it, or "
            "for a class use a comparison, such as data[column] == 'yes'."
        )
    return values.to_numpy(dtype=float, na_value=np.nan)


def categories(values: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's code, and the distinct values in sorted order."""
    if isinstance(values.dtype, pd.CategoricalDtype) and not values.dtype.ordered:
        values = values.astype(values.dtype.categories.dtype)
    return pd.factorize(values, sort=True)


def is_measurement(values: pd.Series) -> bool:
    """Whether values are continuous, rather than class labels or a few integer class codes."""
    if not is_numeric_dtype(values) or is_bool_dtype(values):
        return False
    distinct = values.dropna().unique()
    if len(distinct) <= 2:
        return False
    return len(distinct) > MAX_CLASS_CODES or bool((distinct % 1 != 0).any())


def lost_classes(values: pd.Series, is_kept: Array) -> list[str]:
    """The classes that none of the kept rows has. Measurements and identifiers have no classes."""
    values = without_arrow(values)
    dropped = values[~is_kept].dropna()
    if infer_dtype(dropped) not in _KINDS_OF_LABELS or is_measurement(dropped):
        return []
    if len(labels := list(dropped.unique())) > _MAX_LABELS:
        return []
    lost = set(labels).difference(values[is_kept & values.isin(labels)].unique())
    if not lost or is_measurement(values) or values.astype(str).is_unique:
        return []
    return sorted(map(str, lost))


def strata(values: pd.Series) -> tuple[Array, list[Any]]:
    """Class codes and names. Continuous values are binned into quartiles."""
    if not is_measurement(without_dates(values)):
        codes, names = categories(values)
        return codes, list(names)
    # Mean ranks put a large group of equal values in a bin of its own.
    quartile = ((values.rank().to_numpy(dtype=float) - 0.5) * 4 / len(values)).astype(np.intp)
    found, codes = np.unique(quartile, return_inverse=True)
    return codes, [f"q{number + 1}" for number in found]


def is_geometry(column: pd.Series) -> bool:
    """Whether a column contains geometries, even if it has lost its geometry dtype."""
    if column.dtype == object:
        return bool(shapely.is_geometry(column.to_numpy()).any())
    return bool(column.dtype.name == "geometry")
