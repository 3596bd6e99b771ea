"""Layers written by GDAL to a private GeoPackage, and checked to be whole."""

import sqlite3
import warnings
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geosample.core.arrays import batches
from geosample.core.errors import CRSError, listing
from geosample.files import bulk, rtree
from geosample.files.transplant import names_in, quoted

MANY_ROWS = 50_000
_ROWS_PER_CALL = 25_000
_LARGEST_COORDINATE = 1e38  # The index is in single precision.
_PLAIN_TYPES = {"geometry", "bool", "int16", "int32", "int64", "Int32", "Int64", "float64", "str"}


def write_draft(draft: Path, layers: dict[str, pd.DataFrame], version: str = "1.2") -> None:
    """Add layers to `draft`. If it is new, it becomes a GeoPackage of that `version`."""
    try:
        for name, layer in layers.items():
            _write_layer(draft, name, layer, version)
        with closing(sqlite3.connect(draft)) as db:
            # GDAL finishes a layer as it closes the file, and keeps quiet if that fails.
            if short := [name for name in layers if not _is_whole(db, name, layers[name])]:
                raise OSError(f"the layer {listing(short)} is incomplete")
    except pyproj.exceptions.CRSError as error:
        raise CRSError(
            "The data's CRS can't be written to a GeoPackage. Fix: data = gs.project(data, crs) "
            "with a CRS that has an EPSG code."
        ) from error
    except (DataSourceError, DataLayerError, sqlite3.Error, OSError) as error:
        raise OSError(
            f"Could not prepare the layers in {draft.parents[2]}, so nothing was written: "
            f"{error}. Is that disk full?"
        ) from error


def _write_layer(draft: Path, name: str, layer: pd.DataFrame, version: str) -> None:
    is_large = len(layer) >= MANY_ROWS and isinstance(layer, gpd.GeoDataFrame)
    bounds = shapely.bounds(np.asarray(layer.geometry.array)) if is_large else None
    # Empty shapes have no entry in the index, and GDAL knows how to leave them out.
    if bounds is None or not max(bounds.max(), -bounds.min()) < _LARGEST_COORDINATE:
        _through_gdal(draft, name, layer, version)
        return
    # The quick ways would store other types than these in ways of their own.
    is_plain = all(kind in _PLAIN_TYPES for kind in layer.dtypes.astype(str))
    is_appended = is_plain and bulk.are_plain_points(layer)
    options = {
        "use_arrow": is_plain and not is_appended and find_spec("pyarrow") is not None,
        "geometry_type": _geometry_type(layer),
        "layer_options": {"SPATIAL_INDEX": "NO"},
    }
    # Python notices Ctrl-C only between calls to GDAL.
    for rows in batches(1 if is_appended else len(layer), _ROWS_PER_CALL):
        _through_gdal(draft, name, layer.iloc[rows], version, append=rows.start > 0, **options)
    # An empty twin shows how this GDAL declares an index and its triggers.
    twin, tree = draft.with_name(f"{name}.twin.gpkg"), f"rtree_{name}_geom"
    _through_gdal(twin, name, layer.iloc[:0], version)
    with closing(sqlite3.connect(draft)) as db, db:
        db.execute("PRAGMA synchronous = OFF")  # A draft need not outlast a crash.
        db.execute("ATTACH ? AS twin", (str(twin),))
        if is_appended:
            bulk.append_points(db, name, layer, bounds[:, :2])
        else:
            _add_milliseconds(db, name)
        register = "" if "gpkg_extensions" in names_in(db) else "gpkg_extensions"
        declared = db.execute(
            "SELECT sql FROM twin.sqlite_master "
            "WHERE name IN (?, ?) OR (type = 'trigger' AND name GLOB ?) ORDER BY type",
            (tree, register, f"{tree}_*"),
        )
        for (statement,) in declared.fetchall():
            db.execute(statement)
        db.execute(
            "INSERT INTO main.gpkg_extensions SELECT * FROM twin.gpkg_extensions "
            "WHERE extension_name = 'gpkg_rtree_index'"
        )
        rtree.pack(db, tree, bounds)


def _add_milliseconds(db: sqlite3.Connection, name: str) -> None:
    """GeoPackage 1.2 requires them, but GDAL leaves out ".000" in rows that it appends."""
    query = "SELECT name FROM pragma_table_info(?, 'main') WHERE type = 'DATETIME'"
    for field in [quoted(field) for (field,) in db.execute(query, (name,))]:
        db.execute(
            f"UPDATE main.{quoted(name)} SET {field} = substr({field}, 1, 19) || '.000' || "
            f"substr({field}, 20) WHERE substr({field}, 20, 1) != '.'"
        )


def _geometry_type(layer: gpd.GeoDataFrame) -> str:
    shapes = np.asarray(layer.geometry.array)
    if np.ptp(shapely.get_type_id(shapes)):
        return "Unknown"
    return shapes[0].geom_type + " Z" * bool(shapely.has_z(shapes).any())


def _through_gdal(path: Path, name: str, layer: pd.DataFrame, version: str, **options: Any) -> None:
    with warnings.catch_warnings():
        # Random and grouped folds may have no CRS, and are stored as they are.
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_dataframe(
            layer, path, name, "GPKG", dataset_options={"VERSION": version}, **options
        )


def _is_whole(db: sqlite3.Connection, name: str, layer: pd.DataFrame) -> bool:
    sizes, triggers = {name: len(layer)}, {f"trigger_delete_feature_count_{name}"}
    if isinstance(layer, gpd.GeoDataFrame):
        sizes[f"rtree_{name}_geom_rowid"] = (~layer.is_empty).sum()
        triggers.add(f"rtree_{name}_geom_delete")
    return triggers <= names_in(db) and all(
        db.execute(f"SELECT count(*) FROM {quoted(table)}").fetchone() == (size,)
        for table, size in sizes.items()
    )
