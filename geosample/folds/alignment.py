"""The check that folds are used with the rows they were built on."""

from collections import Counter
from contextlib import suppress
from itertools import chain
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from geopandas.array import GeometryDtype
from pandas.util import hash_array, hash_pandas_object

from geosample.core.arrays import Array
from geosample.core.columns import is_default_index
from geosample.core.errors import FoldError, listing
from geosample.space.geometry import centroids
from geosample.space.sites import Sites

_FIX = "Use the rows the folds were built on, in the same order, or build the folds again."
_MIN_DESCENTS = 10  # A shuffle can sort a column by chance if it is out of order in fewer places.


def check_split_arguments(sites: Sites, X: Any, y: Any) -> None:
    """Check the arguments of `split`. Permutation tests shuffle y on purpose, but never X."""
    if X is not None:
        check_same_rows(sites, X, "X")
    if y is None:
        return
    _check_length(sites, y, "y")
    is_indexed = isinstance(y, pd.Series | pd.DataFrame)
    if not (is_indexed and _has_other_index(sites, y)):
        return
    if not _confirms_order(sites, X) or _was_sorted(sites, X, y):
        raise FoldError(
            f"The index of y differs from the folds': it is other data, or re-sorted. {_FIX} If y "
            f"is shuffled on purpose, as in a permutation test, pass y.to_numpy()."
        )


def check_same_rows(sites: Sites, rows: Any, name: str) -> None:
    """Compare the row count, any geometry, an index that was given, and any shared columns."""
    _check_length(sites, rows, name)
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return
    table = rows.to_frame() if isinstance(rows, pd.Series) else rows
    columns = [values for _, values in table.items() if isinstance(values.dtype, GeometryDtype)]

    if columns:
        moved = min((_moved(sites, column) for column in columns), key=len)
        if len(moved):
            raise FoldError(
                f"The geometry of {name} differs from the folds' in {len(moved):,} rows, first at "
                f"position {moved[0]}: it is other data, or re-sorted. {_FIX}"
            )
    if _has_other_index(sites, rows) and (not columns or _swapped_in_place(sites, rows.index)):
        raise FoldError(
            f"The index of {name} differs from the folds': it is other data, or re-sorted. {_FIX}"
        )
    if resorted := _resorted(sites, table, has_geometry=bool(columns)):
        raise FoldError(
            f"{name} was re-sorted: its columns ({listing(resorted)}) have the same values as when "
            f"the folds were built, in another order. {_FIX}"
        )


def _check_length(sites: Sites, rows: Any, name: str) -> None:
    n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if n_rows != len(sites):
        raise FoldError(
            f"The folds were built on {len(sites):,} rows, but {name} has {n_rows:,}. {_FIX} "
            "For tuning on inner folds, pass a function that builds them: see gs.evaluate."
        )


def _has_other_index(sites: Sites, rows: pd.DataFrame | pd.Series) -> bool:
    return not (rows.index.equals(sites.index) or is_default_index(rows.index))


def _confirms_order(sites: Sites, X: Any) -> bool:
    """Whether X, having passed `check_same_rows`, has an index or a column that shows its order."""
    if not isinstance(X, pd.DataFrame):
        return False
    original = {} if sites.table is None else _attributes(sites.table)
    return not is_default_index(X.index) or any(
        label in original and values.array.equals(original[label].array) and values.nunique() > 1
        for label, values in X.items()
    )


def _was_sorted(sites: Sites, X: pd.DataFrame, y: pd.Series | pd.DataFrame) -> bool:
    """Whether y is the rows reversed, or sorted by its values, its index or a column of the data.

    Any other order could be the random shuffle of a permutation test.
    """
    labels = sites.index if is_default_index(X.index) else X.index
    if not labels.is_unique or labels.nlevels != y.index.nlevels:
        return False
    source = labels.get_indexer(y.index)
    if (source < 0).any():
        return False
    columns = _attributes(X if sites.table is None else sites.table).values()
    own = _attributes(pd.DataFrame(y)).values()
    for key in chain([source, y.index.to_flat_index()], own, (c.iloc[source] for c in columns)):
        values = pd.Series(key).set_axis(source).dropna()
        with suppress(TypeError):  # Cells such as lists cannot be ranked.
            if values.is_monotonic_increasing or values.is_monotonic_decreasing:
                ranks = values.factorize()[0][values.index.argsort()]
                if (np.diff(ranks) < 0).sum() >= _MIN_DESCENTS:
                    return True
    return False


def _resorted(sites: Sites, table: pd.DataFrame, *, has_geometry: bool) -> list[Any]:
    """The columns whose order changed, if whole rows changed places.

    A column with other values, as after scaling, is ignored. A column that was shuffled on its own
    is allowed: it creates rows that the original data does not have.
    """
    if sites.table is None:
        return []
    before, after = _attributes(sites.table), _attributes(table)
    moved, kept, keys = [], [], []
    for label in (label for label in after if label in before):
        if before[label].array.equals(after[label].array):
            kept.append(before[label])
            continue
        old, new = _keys(before[label]), _keys(after[label])
        if old.sum() == new.sum():
            keys.append((old, new))
            moved += [] if np.array_equal(old, new) else [label]
    if not moved:
        return []
    fixed = [*map(_keys, kept), *(map(hash_array, sites.xy.T) if has_geometry else ())]
    rows = np.zeros((2, len(sites)), dtype=np.uint64)
    for pair in [*keys, *((same, same) for same in fixed)]:
        rows = hash_array((rows + pair).ravel(), categorize=False).reshape(2, -1)
    return moved if rows[0].sum() == rows[1].sum() else []


def _attributes(table: pd.DataFrame) -> dict[Any, pd.Series]:
    """The columns that have a unique name, other than geometry."""
    uses = Counter(table.columns)
    return {k: v for k, v in table.items() if uses[k] == 1 and v.dtype.name != "geometry"}


def _keys(values: pd.Series) -> Array:
    """An integer for each value that does not depend on the column's dtype."""
    if values.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            numbers = values.to_numpy(dtype=np.float32, na_value=np.nan)
        return numbers.view(np.uint32).astype(np.uint64)
    try:
        return hash_pandas_object(values, index=False).to_numpy()
    except (TypeError, ValueError, NotImplementedError):  # Cells such as lists have no hash.
        return np.zeros(len(values), dtype=np.uint64)


def _moved(sites: Sites, column: pd.Series) -> Array:
    # Shapes are immutable, so identical objects (equal pointers) need no comparison.
    shapes = np.asarray(column.array)
    if "shapes" in vars(sites) and shapes.tobytes() == sites.shapes.tobytes():
        return np.empty(0, dtype=np.intp)
    geometry = gpd.GeoSeries(column)
    tolerance = 1e-9 * np.abs(sites.bounds).max()
    if geometry.crs is not None and sites.crs is not None and geometry.crs != sites.crs:
        tolerance *= 100  # A datum shift there and back is not exact.
        geometry = geometry.to_crs(sites.crs)
    try:
        xy = centroids(np.asarray(geometry.array), geometry.index, crs=sites.crs)[0]
    except ValueError:
        return np.arange(len(sites))
    gap = np.abs(xy - sites.xy)
    return (np.maximum(gap[:, 0], gap[:, 1]) > tolerance).nonzero()[0]


def _swapped_in_place(sites: Sites, index: pd.Index) -> bool:
    """Whether rows that share a location, such as yearly visits, have changed places."""
    if not sites.index.is_unique or index.nlevels != sites.index.nlevels:
        return False
    source = sites.index.get_indexer(index)
    return bool((source >= 0).all() and (sites.xy[source] == sites.xy).all())
