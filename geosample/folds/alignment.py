"""The check that folds are used with the rows they were built on."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.arrays import Array
from geosample.errors import FoldError
from geosample.space.columns import is_default_index
from geosample.space.geometry import centroids
from geosample.space.sites import Sites

_FIX = "Use the rows the folds were built on, in the same order, or build the folds again."


def check_same_rows(sites: Sites, rows: Any, name: str) -> None:
    """Compare the row count, then geometry if `rows` has any, else an index it was given."""
    n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    if n_rows != len(sites):
        raise FoldError(
            f"The folds were built on {len(sites):,} rows, but {name} has {n_rows:,}. {_FIX} "
            "Inner folds for tuning come from a function: see gs.evaluate."
        )
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return
    table = rows.to_frame() if isinstance(rows, pd.Series) else rows
    columns = [table.iloc[:, i] for i, kind in enumerate(table.dtypes) if kind.name == "geometry"]
    other_index = not (rows.index.equals(sites.index) or is_default_index(rows.index))
    if columns:
        moved = min((_moved(sites, gpd.GeoSeries(column)) for column in columns), key=len)
        if len(moved):
            raise FoldError(
                f"The geometry of {name} differs from the folds' in {len(moved):,} rows, first at "
                f"position {moved[0]}: it is other data, or re-sorted. {_FIX}"
            )
    if other_index and (not columns or _swapped_in_place(sites, rows.index)):
        raise FoldError(
            f"The index of {name} differs from the folds': it is other data, or re-sorted. {_FIX}"
        )


def _moved(sites: Sites, geometry: gpd.GeoSeries) -> Array:
    # Shapes are immutable, so the very same objects (an object array's bytes) need no measuring.
    shapes = np.asarray(geometry.array)
    if "shapes" in vars(sites) and shapes.tobytes() == sites.shapes.tobytes():
        return np.empty(0, dtype=np.intp)
    tolerance = 1e-9 * np.abs(sites.bounds).max()
    if geometry.crs is not None and sites.crs is not None and geometry.crs != sites.crs:
        tolerance *= 100  # A datum shift there and back is not exact.
        geometry = geometry.to_crs(sites.crs)
    try:
        xy = centroids(np.asarray(geometry.array), geometry.index)[0]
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
