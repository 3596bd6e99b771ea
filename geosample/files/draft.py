"""Write layers to a temporary GeoPackage with GDAL, and check that they are complete."""

import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import pyproj
from pyogrio.errors import DataLayerError, DataSourceError

from geosample.core.arrays import batches
from geosample.core.errors import CRSError, listing
from geosample.files.transplant import names_in, quoted

_ROWS_PER_CALL = 25_000  # Python notices Ctrl-C only between calls to GDAL.
_SQLITE_CACHE_MB = 128  # Appending is faster while the spatial index fits in the cache.


def write_draft(draft: Path, layers: dict[str, pd.DataFrame], version: str = "1.2") -> None:
    """Add layers to `draft`. If the file is new, it becomes a GeoPackage of that `version`."""
    cache = pyogrio.get_gdal_config_option("OGR_SQLITE_CACHE")
    try:
        pyogrio.set_gdal_config_options({"OGR_SQLITE_CACHE": _SQLITE_CACHE_MB})
        for name, layer in layers.items():
            _write_layer(draft, name, layer, version)
        with closing(sqlite3.connect(draft)) as db, db:
            # GDAL finishes a layer when it closes the file, and does not report a failure there.
            if failed := [name for name in layers if not _is_complete(db, name, layers[name])]:
                raise OSError(f"the layer {listing(failed)} is incomplete")
            for name in layers:
                _add_milliseconds(db, name)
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
        pyogrio.set_gdal_config_options({"OGR_SQLITE_CACHE": cache})


def _write_layer(draft: Path, name: str, layer: pd.DataFrame, version: str) -> None:
    options = {"dataset_options": {"VERSION": version}, "geometry_type": _geometry_type(layer)}
    with warnings.catch_warnings():
        # Random and grouped folds can have no CRS.
        warnings.filterwarnings("ignore", "'crs' was not provided")
        for rows in batches(max(len(layer), 1), _ROWS_PER_CALL):
            batch = layer.iloc[rows]
            pyogrio.write_dataframe(batch, draft, name, "GPKG", append=rows.start > 0, **options)


def _geometry_type(layer: pd.DataFrame) -> str | None:
    """The type of the whole layer. pyogrio would infer it from the first batch alone."""
    if not isinstance(layer, gpd.GeoDataFrame):
        return None
    types = layer.geom_type.unique()
    return types[0] + " Z" * bool(layer.has_z.any()) if len(types) == 1 else "Unknown"


def _add_milliseconds(db: sqlite3.Connection, name: str) -> None:
    """GeoPackage 1.2 requires milliseconds, but GDAL omits ".000" in rows that it appends."""
    # The triggers of the spatial index name these functions, but this update never calls them.
    for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
        db.create_function(function, 1, bool)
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
