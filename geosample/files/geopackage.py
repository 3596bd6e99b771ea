"""A named set of layers in a GeoPackage, beside whatever else it holds and whoever has it open.

GDAL writes the layers to a private draft, and one SQLite transaction copies them over. While that
runs nothing else here may open the file: closing any handle on it would drop this process's locks.
"""

import errno
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from geosample.core.errors import listing
from geosample.files.atomic import check_permission, create_from, replacing
from geosample.files.draft import write_draft
from geosample.files.transplant import fields_of, names_in, quoted, transplant

FORMAT_VERSION = 2
LOCK_SECONDS = 10.0
_PREFIX = "geosample_"
_KEYS = {"fold", "position"}  # Each layer of ours has one of these fields.


class _NotADatabase(FileExistsError):
    pass


def write(
    path: str | PathLike[str],
    kind: str,
    layers: dict[str, pd.DataFrame],
    contents: dict[str, Any],
    overwrite: bool,
) -> dict[str, dict[str, Any]]:
    """Write `layers`, and a table ``geosample_<kind>`` that lists them and holds `contents`.

    Returns the contents of the other sets in the file, by kind.
    """
    target, table = Path(path).expanduser(), _PREFIX + kind
    is_database = check_writable(target, kind, list(layers), overwrite)
    record = [FORMAT_VERSION, json.dumps(list(layers)), json.dumps(contents)]
    manifest = pd.DataFrame([record], columns=["format_version", "layers", "contents"])
    # A new file is drafted in its own folder, from where it need not be copied; but pyogrio takes
    # a "!" in a path for the end of an archive's name.
    home = target.resolve().parent
    beside = home if is_new(target) and "!" not in str(home) else None
    with tempfile.TemporaryDirectory(prefix=".geosample-", dir=beside) as folder:
        draft = Path(folder) / "draft.gpkg"
        write_draft(draft, {**layers, table: manifest})
        if not is_database:
            with replacing(target, overwrite) as replacement:
                shutil.copyfile(draft, replacement)
            return {}
        if is_new(target) and create_from(draft, target):
            return {}
        with _connection(target) as db:
            db.execute("ATTACH ? AS draft", (f"{draft.resolve().as_uri()}?mode=ro",))
            db.execute("BEGIN EXCLUSIVE")
            stale = _check_contents(db, target, kind, layers, overwrite)
            transplant(db, [*layers, table])
            for name in stale:  # Emptied, not dropped, so that a GIS project still finds them.
                db.execute(f"DELETE FROM main.{quoted(name)}")
            db.execute(f"UPDATE main.{table} SET layers = ?", (json.dumps([*layers, *stale]),))
            others = _other_contents(db, table)
            db.execute("COMMIT")
    return others


def is_new(target: Path) -> bool:
    """Whether a whole file can be put here. SQLite would play a stray journal into it."""
    return not any(Path(f"{target.resolve()}{end}").exists() for end in ("", "-journal", "-wal"))


def check_writable(target: Path, kind: str, names: Collection[str], overwrite: bool) -> bool:
    """Refuse a write that would lose something. False if it replaces a file that is no database."""
    if target.suffix.lower() != ".gpkg" or target.is_dir():
        raise ValueError(f"{target.name} must be a GeoPackage file, with a name ending in .gpkg.")
    check_permission(target)
    try:
        if target.exists():
            with _connection(target) as db:
                db.execute("BEGIN")
                _check_contents(db, target, kind, names, overwrite)
    except _NotADatabase:
        if not overwrite:
            raise
        return False
    return True


def read_contents(path: Path, kind: str) -> dict[str, Any] | None:
    """The `contents` that were written with a set; None if the file has no such set."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    # Opening it here first undoes what a crashed writer left, which GDAL's reader can't.
    with suppress(OSError), _connection(path) as db:
        registered = "SELECT 1 FROM gpkg_contents WHERE table_name = ?"
        if not db.execute(registered, (_PREFIX + kind,)).fetchone():
            return None
    try:
        table = pyogrio.read_dataframe(path, layer=_PREFIX + kind)
    except DataLayerError:
        return None
    except DataSourceError as error:
        raise ValueError(f"{path} is not a GeoPackage that can be read: {error}") from error
    return _manifest(table, path, kind)[1]


@contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    """An open file, in which whatever is not committed is undone."""
    was_absent, uri = not path.exists(), path.resolve().as_uri()
    try:
        with closing(sqlite3.connect(uri, LOCK_SECONDS, isolation_level=None, uri=True)) as db:
            try:
                yield db
            except BaseException:
                with suppress(sqlite3.Error, OSError):
                    _undo(db, path, was_absent)
                raise
    except sqlite3.Error as error:
        raise _explained(error, path) from error


def _undo(db: sqlite3.Connection, path: Path, was_absent: bool) -> None:
    db.rollback()
    db.execute("PRAGMA busy_timeout = 0")
    # After a failed write SQLite plays its journal back only on the next read.
    if not names_in(db) and was_absent:
        db.execute("PRAGMA main.journal_mode = MEMORY")
        db.execute("BEGIN EXCLUSIVE")  # Nobody else has started on it, then.
        if not path.stat().st_size:
            path.resolve().unlink()


def _explained(error: sqlite3.Error, path: Path) -> OSError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_NOTADB:
        return _NotADatabase(
            f"{path} exists and is not a GeoPackage. Choose another name, or pass overwrite=True."
        )
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return TimeoutError(
            f"{path} is locked by another program, and was left as it was. Save or stop the edits "
            "there, and try again."
        )
    message = f"Could not write to {path}, which was left as it was: {error}."
    return OSError(errno.ENOSPC, message) if code == sqlite3.SQLITE_FULL else OSError(message)


def _check_contents(
    db: sqlite3.Connection, target: Path, kind: str, names: Collection[str], overwrite: bool
) -> list[str]:
    """Refuse to replace what isn't ours to. Returns our earlier layers that `names` lacks."""
    existing, ours = names_in(db), []
    if existing and "gpkg_contents" not in existing:
        raise FileExistsError(f"{target} is a database, but not a GeoPackage. Choose another name.")
    if _PREFIX + kind in existing:
        if not overwrite:
            raise FileExistsError(
                f"{target} holds {kind} already. Choose another name, or pass overwrite=True."
            )
        listed = _manifest(pd.read_sql(f"SELECT * FROM main.{_PREFIX}{kind}", db), target, kind)[0]
        # A user may have put a table of their own in the place of one of ours.
        layers = {name for (name,) in db.execute("SELECT table_name FROM main.gpkg_contents")}
        ours = [name for name in listed if name in layers and _KEYS & {*fields_of(db, name)}]
    if taken := [name for name in names if name in existing and name not in ours]:
        raise FileExistsError(
            f"{target} has a layer or table {listing(taken)} that geosample did not write, and "
            "will not replace. Choose another file."
        )
    return [name for name in ours if name not in names]


def _other_contents(db: sqlite3.Connection, own: str) -> dict[str, dict[str, Any]]:
    found = {}
    for table in (name for name in names_in(db) if name.startswith(_PREFIX) and name != own):
        with suppress(sqlite3.OperationalError, TypeError, ValueError):  # Not one of ours.
            (text,) = db.execute(f"SELECT contents FROM main.{quoted(table)}").fetchone()
            found[table.removeprefix(_PREFIX)] = json.loads(text)
    return found


def _manifest(table: pd.DataFrame, path: Path, kind: str) -> tuple[list[str], dict[str, Any]]:
    if len(table) != 1 or not {"format_version", "layers", "contents"} <= set(table):
        raise ValueError(f"{path} is damaged: its table {_PREFIX}{kind} has been changed.")
    manifest = table.iloc[0]
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {manifest['format_version']}, newer than this geosample "
            f"knows ({FORMAT_VERSION}). Upgrade geosample."
        )
    return json.loads(manifest["layers"]), json.loads(manifest["contents"])
