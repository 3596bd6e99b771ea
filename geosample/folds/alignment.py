"""The check that folds are used with the rows they were built on."""

import traceback
from collections import Counter
from inspect import currentframe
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

_Columns = list[tuple[Any, pd.Series]]
_FIX = "Use the rows the folds were built on, in the same order, or build the folds again."


def check_same_rows(sites: Sites, rows: Any, name: str, *, by_values: bool = True) -> None:
    """Compare the row count, any geometry, an index that was given, and any shared columns."""
    n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if n_rows != len(sites):
        raise FoldError(
            f"The folds were built on {len(sites):,} rows, but {name} has {n_rows:,}. {_FIX} "
            "Inner folds for tuning come from a function: see gs.evaluate."
        )
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return
    table = rows.to_frame() if isinstance(rows, pd.Series) else rows
    items = list(table.items())
    columns = [values for _, values in items if isinstance(values.dtype, GeometryDtype)]
    other_index = not (rows.index.equals(sites.index) or is_default_index(rows.index))
    if columns:
        moved = min((_moved(sites, column) for column in columns), key=len)
        if len(moved):
            raise FoldError(
                f"The geometry of {name} differs from the folds' in {len(moved):,} rows, first at "
                f"position {moved[0]}: it is other data, or re-sorted. {_FIX}"
            )
    if other_index and (not columns or _swapped_in_place(sites, rows.index)):
        raise FoldError(
            f"The index of {name} differs from the folds': it is other data, or re-sorted. {_FIX}"
        )
    if by_values and (resorted := _resorted(sites, items, has_geometry=bool(columns))):
        raise FoldError(
            f"{name} was re-sorted: its columns ({listing(resorted)}) hold the same values as when "
            f"the folds were built, in another order. {_FIX}"
        )


def in_permutation_test() -> bool:
    """Whether scikit-learn's `permutation_test_score` is asking, with y shuffled on purpose.

    Its y, index and all, can't be told from one that was re-sorted by mistake.
    """
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(currentframe()))
    return "_permutation_test_score" in callers


def _resorted(sites: Sites, items: _Columns, *, has_geometry: bool) -> list[Any]:
    """The columns whose order changed, if whole rows changed places.

    A column with other values, as after scaling, says nothing. One that was shuffled on its own
    makes rows that the original doesn't have.
    """
    if sites.table is None:
        return []
    before, after = _attributes(list(sites.table.items())), _attributes(items)
    moved, kept, keys = [], [], []
    for label in (label for label in after if label in before):
        if _is_same(before[label], after[label]):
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


def _attributes(items: _Columns) -> dict[Any, pd.Series]:
    """The columns that have a name to themselves, other than geometry."""
    uses = Counter(label for label, _ in items)
    return {k: v for k, v in items if uses[k] == 1 and not isinstance(v.dtype, GeometryDtype)}


def _is_same(old: pd.Series, new: pd.Series) -> bool:
    a, b = old.values, new.values
    # A column that is still the snapshot's own memory needs no reading.
    are_plain = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return (are_plain and a.__array_interface__ == b.__array_interface__) or old.array.equals(
        new.array
    )


def _keys(values: pd.Series) -> Array:
    """An integer for each value, the same whatever the type that holds it."""
    if values.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            numbers = values.to_numpy(dtype=np.float32, na_value=np.nan)
        return numbers.view(np.uint32).astype(np.uint64)
    try:
        return hash_pandas_object(values, index=False).to_numpy()
    except (TypeError, ValueError, NotImplementedError):  # Cells such as lists have no hash.
        return np.zeros(len(values), dtype=np.uint64)


def _moved(sites: Sites, column: pd.Series) -> Array:
    # Shapes are immutable, so the very same objects (an object array's bytes) need no measuring.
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
