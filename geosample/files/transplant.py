"""Copy layers with plain SQL from an attached GeoPackage, `draft`, to the open GeoPackage.

GDAL commits each layer on its own, so a crash could leave only some of them written. These
statements all run in the caller's one transaction.
"""

import sqlite3
import sys
from collections.abc import Collection
from typing import Any

_CATALOGS = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_ogr_contents", "gpkg_extensions")
_ANNOTATIONS = ("gpkg_data_columns", "gpkg_metadata_reference")
_CRS_TABLE = "gpkg_spatial_ref_sys"
_WKT2 = "definition_12_063"
_FIRST_CUSTOM_ID = 100_000


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def names_in(db: sqlite3.Connection) -> set[str]:
    """Every table, view, index and trigger, in lower case as SQLite compares them."""
    return {name.lower() for (name,) in db.execute("SELECT name FROM main.sqlite_master")}


def fields_of(db: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    return [row[1] for row in db.execute(f"PRAGMA {schema}.table_info({quoted(table)})")]


def transplant(db: sqlite3.Connection, layers: Collection[str]) -> None:
    """Replace `layers`, with their spatial indexes, triggers and entries in the catalog tables."""
    existing = names_in(db)
    if not existing:
        for pragma in ("application_id", "user_version"):
            (value,) = db.execute(f"PRAGMA draft.{pragma}").fetchone()
            db.execute(f"PRAGMA main.{pragma} = {value}")
    for table in {_CRS_TABLE, *_CATALOGS} - existing:
        _create(db, table, "table")
    if _CRS_TABLE not in existing:
        db.execute(f"INSERT INTO main.{_CRS_TABLE} SELECT * FROM draft.{_CRS_TABLE}")
    for name in layers:
        _drop(db, name)
        _copy(db, name)


def _create(db: sqlite3.Connection, table: str, kind: str) -> None:
    query = "SELECT sql FROM draft.sqlite_master WHERE tbl_name = ? AND type = ?"
    for (statement,) in db.execute(query, (table, kind)).fetchall():
        db.execute(statement)


def _drop(db: sqlite3.Connection, name: str) -> None:
    query = "SELECT column_name FROM main.gpkg_geometry_columns WHERE lower(table_name) = ?"
    indexes = [f"rtree_{name}_{column}" for (column,) in db.execute(query, (name,))]
    for table in (name, *indexes):
        db.execute(f"DROP TABLE IF EXISTS main.{quoted(table)}")
    for table in names_in(db) & {*_CATALOGS, *_ANNOTATIONS}:
        db.execute(f"DELETE FROM main.{table} WHERE lower(table_name) = ?", (name,))


def _copy(db: sqlite3.Connection, name: str) -> None:
    query = "SELECT srs_id FROM draft.gpkg_geometry_columns WHERE table_name = ?"
    spatial = db.execute(query, (name,)).fetchone()
    srs_id, values = spatial and _register_crs(db, spatial[0]), "*"
    if spatial and srs_id != spatial[0]:
        # Each geometry repeats the id, in bytes 5 to 8 of its header.
        header = srs_id.to_bytes(4, sys.byteorder, signed=True).hex()
        geometry = f"CAST(substr(geom, 1, 4) || x'{header}' || substr(geom, 9) AS BLOB)"
        fields = fields_of(db, name, "draft")
        values = ", ".join(geometry if field == "geom" else quoted(field) for field in fields)
    _create(db, name, "table")
    db.execute(f"INSERT INTO main.{quoted(name)} SELECT {values} FROM draft.{quoted(name)}")
    if spatial:
        _create(db, f"rtree_{name}_geom", "table")
        # Copying the pages of the index is ten times as fast as rebuilding it.
        for part in (quoted(f"rtree_{name}_geom_{end}") for end in ("node", "parent", "rowid")):
            db.execute(f"INSERT OR REPLACE INTO main.{part} SELECT * FROM draft.{part}")
    _create(db, name, "trigger")
    for table in _CATALOGS:
        for row in _records(db, f"SELECT * FROM draft.{table} WHERE table_name = ?", name):
            _insert(db, table, row | ({"srs_id": srs_id} if spatial and "srs_id" in row else {}))


def _register_crs(db: sqlite3.Connection, srs_id: int) -> int:
    """Return the id of the draft's CRS in the open file, where it may differ. Add it if absent."""
    (wanted,) = _records(db, f"SELECT * FROM draft.{_CRS_TABLE} WHERE srs_id = ?", srs_id)
    known = {row["srs_id"]: row for row in _records(db, f"SELECT * FROM main.{_CRS_TABLE}")}
    if same := [key for key, row in known.items() if _identity(row) == _identity(wanted)]:
        return srs_id if srs_id in same else same[0]
    if srs_id in known:
        wanted["srs_id"] = max(*known, _FIRST_CUSTOM_ID) + 1
    if _WKT2 in fields_of(db, _CRS_TABLE):
        wanted.setdefault(_WKT2, "undefined")
    elif _WKT2 in wanted:
        db.execute(f"ALTER TABLE {_CRS_TABLE} ADD COLUMN {_WKT2} TEXT NOT NULL DEFAULT 'undefined'")
        query = "SELECT * FROM draft.gpkg_extensions WHERE column_name = ?"
        for row in _records(db, query, _WKT2):
            _insert(db, "gpkg_extensions", row)
    _insert(db, _CRS_TABLE, wanted)
    return int(wanted["srs_id"])


def _identity(system: dict[str, Any]) -> tuple[Any, ...]:
    authority, definition = system["organization"].upper(), system["definition"]
    if authority != "NONE" or system["srs_id"] <= 0:
        return authority, system["organization_coordsys_id"]
    return (system.get(_WKT2) if definition == "undefined" else definition,)


def _records(db: sqlite3.Connection, query: str, *values: Any) -> list[dict[str, Any]]:
    cursor = db.execute(query, values)
    return [dict(zip((c[0] for c in cursor.description), row, strict=True)) for row in cursor]


def _insert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    fields = [field for field in fields_of(db, table) if field in row]
    names, marks = ", ".join(map(quoted, fields)), ", ".join("?" * len(fields))
    db.execute(f"INSERT INTO main.{table} ({names}) VALUES ({marks})", [row[f] for f in fields])
