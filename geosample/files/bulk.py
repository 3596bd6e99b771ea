"""Many rows into SQLite at once. GDAL takes twice as long over points, and holds the GIL."""

import sqlite3
from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array, batches
from geosample.files.transplant import quoted

_VALUES_PER_STATEMENT = 8_000
_XY_BYTES = 16


def insert(db: sqlite3.Connection, table: str, columns: dict[str, Array]) -> None:
    """Add rows. A column of void type holds blobs, and NaN and None are stored as NULL."""
    names = sorted(columns, key=lambda name: columns[name].dtype.kind != "V")
    blobs = [columns[name] for name in names if columns[name].dtype.kind == "V"]
    others = [columns[name] for name in names[len(blobs) :]]
    into, statements = f"INSERT INTO main.{quoted(table)} ({', '.join(map(quoted, names))})", {}
    n_values = min(_VALUES_PER_STATEMENT, db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))
    for rows in batches(len(columns[names[0]]), n_values // len(names)):
        if (n_rows := rows.stop - rows.start) not in statements:
            statements[n_rows] = f"{into} VALUES {_placeholders(n_rows, blobs, len(others))}"
        values: list[Any] = [None] * (n_rows * len(others))
        for at, column in enumerate(others):
            values[at :: len(others)] = column[rows].tolist()
        db.execute(statements[n_rows], [*(column[rows].tobytes() for column in blobs), *values])


def _placeholders(n_rows: int, blobs: Sequence[Array], n_others: int) -> str:
    """A column of blobs is bound once, and cut up by SQLite."""
    sizes = list(enumerate((column.itemsize for column in blobs), 1))
    rows = (
        [f"substr(?{at}, {row * size + 1}, {size})" for at, size in sizes] + ["?"] * n_others
        for row in range(n_rows)
    )
    return ", ".join(f"({', '.join(row)})" for row in rows)


def are_plain_points(layer: gpd.GeoDataFrame) -> bool:
    shapes = np.asarray(layer.geometry.array)
    has_more_axes = shapely.get_coordinate_dimension(shapes).max() > 2
    return not has_more_axes and not shapely.get_type_id(shapes).any()


def append_points(db: sqlite3.Connection, name: str, layer: gpd.GeoDataFrame, xy: Array) -> None:
    """Add the rest of a layer, of which GDAL has written the first row."""
    # Each point's blob is a header that all share, and then its coordinates.
    (first,) = db.execute(f"SELECT geom FROM main.{quoted(name)}").fetchone()
    blobs = np.empty(len(xy), [("header", f"V{len(first) - _XY_BYTES}"), ("xy", "=f8", 2)])
    blobs["header"], blobs["xy"] = first[:-_XY_BYTES], xy
    fields = {str(field): _plain(values) for field, values in layer.items() if field != "geometry"}
    columns = {"geom": blobs.view(f"V{len(first)}"), **fields}
    # GDAL's trigger would count the rows one by one.
    counter = f"trigger_insert_feature_count_{name}"
    (trigger,) = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", (counter,)).fetchone()
    db.execute(f"DROP TRIGGER {quoted(counter)}")
    insert(db, name, {field: values[1:] for field, values in columns.items()})
    db.execute(trigger)
    x, y = xy.T
    db.execute(
        "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ? WHERE table_name = ?",
        (x.min(), y.min(), x.max(), y.max(), name),
    )
    db.execute(
        "UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?", (len(xy), name)
    )


def _plain(values: pd.Series) -> Array:
    if isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    return values.to_numpy(dtype=object, na_value=None)
