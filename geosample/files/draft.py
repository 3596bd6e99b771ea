"""Write layers to a temporary GeoPackage with GDAL, and check that they are complete."""

import sqlite3
import warnings
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geosample.core.arrays import batches
from geosample.core.errors import CRSError, listing
from geosample.files import rtree
from geosample.files.transplant import names_in, quoted

_ROWS_PER_CALL = 25_000  # Python notices Ctrl-C only between calls to GDAL.


def write_draft(draft: Path, layers: dict[str, pd.DataFrame], version: str = "1.2") -> None:
    """Add layers to `draft`. If the file is new, it becomes a GeoPackage of that `version`."""
    synchronous = pyogrio.get_gdal_config_option("OGR_SQLITE_SYNCHRONOUS")
    try:
        # A draft need not survive a power failure, so GDAL need not wait for the disk.
        pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": False})
        for name, layer in layers.items():
            _write_layer(draft, name, layer, version)
        with closing(sqlite3.connect(draft)) as db:
            # GDAL finishes a layer when it closes the file, and does not report a failure there.
            if failed := [name for name in layers if not _is_complete(db, name, layers[name])]:
                raise OSError(f"the layer {listing(failed)} is incomplete")
    except pyproj.exceptions.CRSError as error:
        raise CRSError(
            "The data's CRS can't be written to a GeoPackage. Use data = gs.project(data, crs) "
            "with a CRS that has an EPSG code."
        ) from error
    except (DataSourceError, DataLayerError, sqlite3.Error, OSError) as error:
        raise OSError(
            f"Could not prepare the layers in {draft.parents[2]}, so nothing was written: "
            f"{error}. Is that disk full?"
        ) from error
    finally:
        pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": synchronous})


def _write_layer(draft: Path, name: str, layer: pd.DataFrame, version: str) -> None:
    options = {"dataset_options": {"VERSION": version}, "geometry_type": _geometry_type(layer)}
    write = partial(pyogrio.write_dataframe, path=draft, layer=name, driver="GPKG", **options)
    first, *others = batches(max(len(layer), 1), _ROWS_PER_CALL)
    with warnings.catch_warnings():
        # Random and grouped folds can have no CRS.
        warnings.filterwarnings("ignore", "'crs' was not provided")
        write(layer.iloc[first])
        if not others:
            return
        # Updating the spatial index would take three quarters of the time of each append.
        with closing(sqlite3.connect(draft)) as db, db:
            declarations = _drop_spatial_index(db, name)
        use_arrow = _suits_arrow(layer)
        for rows in others:
            write(layer.iloc[rows], append=True, use_arrow=use_arrow)
    with closing(sqlite3.connect(draft)) as db, db:
        _add_milliseconds(db, name)
        for statement in declarations:
            db.execute(statement)
        if isinstance(layer, gpd.GeoDataFrame):
            rtree.pack(db, f"rtree_{name}_geom", shapely.bounds(np.asarray(layer.geometry.array)))


def _suits_arrow(layer: pd.DataFrame) -> bool:
    """Arrow is faster, but only numbers, text and shapes are stored the same way with it."""
    return find_spec("pyarrow") is not None and all(
        dtype.kind in "bif" or dtype.name in ("str", "string", "geometry") for dtype in layer.dtypes
    )


def _drop_spatial_index(db: sqlite3.Connection, name: str) -> list[str]:
    """Return the statements that create the index and its triggers again."""
    query = (
        "SELECT type, name, sql FROM sqlite_master "
        "WHERE tbl_name IN (?, ?) AND name GLOB 'rtree_*' ORDER BY type"
    )
    parts = db.execute(query, (name, f"rtree_{name}_geom")).fetchall()
    for kind, part, _ in parts:
        db.execute(f"DROP {kind} {quoted(part)}")
    return [statement for *_, statement in parts]


def _geometry_type(layer: pd.DataFrame) -> str | None:
    """The type of the whole layer. pyogrio would infer it from the first batch alone."""
    if not isinstance(layer, gpd.GeoDataFrame):
        return None
    types = layer.geom_type.unique()
    return types[0] + " Z" * bool(layer.has_z.any()) if len(types) == 1 else "Unknown"


def _add_milliseconds(db: sqlite3.Connection, name: str) -> None:
    """GeoPackage 1.2 requires milliseconds, but GDAL omits ".000" in rows that it appends."""
    query = "SELECT name FROM pragma_table_info(?) WHERE type = 'DATETIME'"
    for field in [quoted(field) for (field,) in db.execute(query, (name,))]:
        db.execute(
            f"UPDATE {quoted(name)} SET {field} = substr({field}, 1, 19) || '.000' || "
            f"substr({field}, 20) WHERE substr({field}, 20, 1) != '.'"
        )


def _is_complete(db: sqlite3.Connection, name: str, layer: pd.DataFrame) -> bool:
    sizes, triggers = {name: len(layer)}, {f"trigger_delete_feature_count_{name}"}
    if isinstance(layer, gpd.GeoDataFrame):
        sizes[f"rtree_{name}_geom_rowid"] = (~layer.is_empty).sum()
        triggers.add(f"rtree_{name}_geom_delete")
    return triggers <= names_in(db) and all(
        db.execute(f"SELECT count(*) FROM {quoted(table)}").fetchone() == (size,)
        for table, size in sizes.items()
    )
