"""Write a named set of layers to a GeoPackage that may have other layers and other users.

GDAL writes the layers to a draft, and one SQLite transaction copies them to the file. No other code
may open the file during the transaction: closing any handle to it releases this process's locks.
"""

import errno
import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from geosample.core.errors import argument, listing
from geosample.files import qgis
from geosample.files.atomic import LastChange, Outputs, writing
from geosample.files.draft import write_draft
from geosample.files.draft_folder import flush
from geosample.files.styles import Checklist, Style
from geosample.files.transplant import fields_of, names_in, quoted, transplant
from geosample.files.vector_paths import readable_path

FORMAT_VERSION = 2
LOCK_SECONDS = 10.0
_PREFIX = "geosample_"
# Every layer that geosample writes has one of these fields.
_KEY_FIELDS = {"fold", "position", "strat_area"}


class _NotADatabase(FileExistsError):
    pass


def write(
    path: str | PathLike[str],
    kind: str,
    layers: dict[str, pd.DataFrame],
    contents: dict[str, Any],
    overwrite: bool,
    styles: Mapping[str, Style | Checklist] | None = None,
) -> dict[str, dict[str, Any]]:
    """Write `layers`, and a table ``geosample_<kind>`` that lists them and stores `contents`.

    `styles` are the default styles in QGIS, by layer. Returns the contents of the other
    sets in the file, by kind.
    """
    target = Path(path).expanduser()
    record = [FORMAT_VERSION, json.dumps(list(layers)), json.dumps(contents)]
    manifest = pd.DataFrame([record], columns=["format_version", "layers", "contents"])
    with writing() as outputs:
        existing = check_writable(target, kind, list(layers), overwrite)
        update = outputs.database = outputs.database or _Update(outputs, target, existing)
        assert isinstance(update, _Update)
        assert update.target == target, "Only one database can end a run."
        write_draft(update.draft, {**layers, _PREFIX + kind: manifest}, existing.version)
        update.sets[kind] = list(layers), overwrite
        update.contents[kind] = contents
        for name, style in (styles or {}).items():
            update.styles[name] = qgis.vector_style(style, layers[name])
    return {other: theirs for other, theirs in update.contents.items() if other != kind}


@dataclass
class ExistingFile:
    """The file at the target path. `contents` has the contents of its layer sets, by kind."""

    is_other_format: bool = False
    version: str = "1.2"  # The newest version that older GIS programs open without a warning.
    contents: dict[str, dict[str, Any]] = field(default_factory=dict)


class _Update:
    """The layer sets that a run adds to one file. `sets` has their layer names and `overwrite`."""

    def __init__(self, outputs: Outputs, target: Path, existing: ExistingFile) -> None:
        self._outputs, self._is_other_format = outputs, existing.is_other_format
        self.target, self.contents = target, existing.contents
        # The draft is on a local disk, because GDAL's many small writes are slow over a network.
        self.draft = outputs.temporary_folder() / "layers.draft.gpkg"
        self.sets: dict[str, tuple[list[str], bool]] = {}
        self.styles: dict[str, str] = {}

    @contextmanager
    def prepare(self) -> Iterator[LastChange | None]:
        with _connection(self.draft) as db:
            (written,) = db.execute("SELECT max(last_change) FROM gpkg_contents").fetchone()
            qgis.store_styles(db, self.styles)
        evidence = {"path": str(self.target.resolve()), "written": written}
        if self._is_other_format:
            self._copy_to(self._outputs.draft(self.target, overwrite=True))
            yield None
        elif _is_new(self.target):
            copy = self._outputs.folder_beside(self.target) / "whole.draft.gpkg"
            self._copy_to(copy)
            yield LastChange(partial(self._create_from, copy), evidence)
        else:
            with self._transaction() as commit:
                yield LastChange(commit, evidence)

    def _copy_to(self, copy: Path) -> None:
        try:
            shutil.copyfile(self.draft, copy)
            flush(copy)
        except OSError as error:
            message = f"Could not write {self.target}, so no file was changed: {error.strerror}."
            raise OSError(error.errno, message) from error

    def _create_from(self, copy: Path) -> None:
        try:
            os.link(copy, self.target.resolve())  # Unlike a rename, this never replaces a file.
        except OSError:  # Another process created the file, or the file system has no links.
            with self._transaction() as commit:
                commit()

    @contextmanager
    def _transaction(self) -> Iterator[Callable[[], None]]:
        with _connection(self.target) as db:
            db.execute("ATTACH ? AS draft", (str(self.draft),))
            db.execute("BEGIN EXCLUSIVE")
            for kind, (layers, overwrite) in self.sets.items():
                stale = _check_contents(db, self.target, kind, layers, overwrite)
                transplant(db, [*layers, _PREFIX + kind])
                for name in stale:  # The empty layer stays, so that GIS projects still open.
                    db.execute(f"DELETE FROM main.{quoted(name)}")
                listed = json.dumps([*layers, *stale])
                db.execute(f"UPDATE main.{_PREFIX}{kind} SET layers = ?", (listed,))
            qgis.store_styles(db, self.styles)
            yield db.commit


def _is_new(target: Path) -> bool:
    """Whether there is no file, and no leftover journal that SQLite would apply to a new one."""
    return not any(Path(f"{target.resolve()}{end}").exists() for end in ("", "-journal", "-wal"))


def check_writable(
    target: Path, kind: str, names: Collection[str], overwrite: bool
) -> ExistingFile:
    """Raise an error if the write would lose data, or if another program has locked the file."""
    if target.suffix.lower() != ".gpkg" or target.is_dir():
        raise ValueError(f"{target.name} must be a GeoPackage file, with a name ending in .gpkg.")
    with writing() as outputs:
        outputs.check_permission(target)
        if not target.exists():
            return ExistingFile()
        try:
            with _connection(target) as db:
                db.execute("BEGIN IMMEDIATE")
                _check_contents(db, target, kind, names, overwrite)
                (version,) = db.execute("PRAGMA user_version").fetchone()
                # Version 1.4 changed the triggers of the spatial index.
                return ExistingFile(False, "1.4" if version >= 10400 else "1.2", _contents(db))
        except _NotADatabase:
            if not overwrite:
                raise
        outputs.check(target, overwrite)
        return ExistingFile(is_other_format=True)


def read_contents(path: Path, kind: str) -> dict[str, Any] | None:
    """Return the `contents` of a layer set, or None if the file has no such set."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    # Opening the file with SQLite rolls back a crashed write. GDAL's reader cannot do that.
    with suppress(OSError), _connection(path) as db:
        registered = "SELECT 1 FROM gpkg_contents WHERE table_name = ?"
        if not db.execute(registered, (_PREFIX + kind,)).fetchone():
            return None
    try:
        with readable_path(path) as readable:
            table = pyogrio.read_dataframe(readable, layer=_PREFIX + kind)
    except DataLayerError:
        return None
    except DataSourceError as error:
        raise ValueError(f"{path} is not a GeoPackage that can be read: {error}") from error
    return _manifest(table, path, kind)[1]


@contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the database, and roll back uncommitted changes after an error."""
    was_absent = not path.exists()
    try:
        # SQLite rejects a URI that names a file server, so this is a plain path.
        with closing(sqlite3.connect(path.resolve(), LOCK_SECONDS, isolation_level=None)) as db:
            try:
                yield db
            except BaseException:
                with suppress(sqlite3.Error, OSError):
                    _roll_back(db, path, was_absent)
                raise
    except sqlite3.Error as error:
        raise _as_os_error(error, path) from error


def _roll_back(db: sqlite3.Connection, path: Path, was_absent: bool) -> None:
    db.rollback()
    db.execute("PRAGMA busy_timeout = 0")
    # After a failed write, SQLite rolls its journal back only on the next read.
    if not names_in(db) and was_absent:
        db.execute("PRAGMA main.journal_mode = MEMORY")
        db.execute("BEGIN EXCLUSIVE")  # This fails if another process is writing to the file.
        if not path.stat().st_size:
            if os.name == "nt":  # Windows cannot remove an open file.
                db.close()
            path.resolve().unlink()


def _as_os_error(error: sqlite3.Error, path: Path) -> OSError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_NOTADB:
        return _NotADatabase(
            f"{path} exists and is not a GeoPackage. Choose another name, or use "
            f"{argument('overwrite', True)}."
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
    """Protect the user's tables, and return the set's earlier layers that are not in `names`."""
    existing, ours = names_in(db), []
    if existing and "gpkg_contents" not in existing:
        raise FileExistsError(f"{target} is a database, but not a GeoPackage. Choose another name.")
    if _PREFIX + kind in existing:
        if not overwrite:
            raise FileExistsError(
                f"{target} already contains the {kind}. Choose another name, or use "
                f"{argument('overwrite', True)}."
            )
        listed = _manifest(pd.read_sql(f"SELECT * FROM main.{_PREFIX}{kind}", db), target, kind)[0]
        # The user may have replaced one of these layers with their own.
        layers = {name for (name,) in db.execute("SELECT table_name FROM main.gpkg_contents")}
        ours = [name for name in listed if name in layers and _KEY_FIELDS & {*fields_of(db, name)}]
    if taken := [name for name in names if name in existing and name not in ours]:
        raise FileExistsError(
            f"{target} has a layer or table {listing(taken)} that geosample did not write and "
            "will not replace. Choose another file."
        )
    return [name for name in ours if name not in names]


def _contents(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    found = {}
    for table in (name for name in names_in(db) if name.startswith(_PREFIX)):
        with suppress(sqlite3.OperationalError, TypeError, ValueError):  # A user's table.
            (text,) = db.execute(f"SELECT contents FROM main.{quoted(table)}").fetchone()
            found[table.removeprefix(_PREFIX)] = json.loads(text)
    return found


def _manifest(table: pd.DataFrame, path: Path, kind: str) -> tuple[list[str], dict[str, Any]]:
    if len(table) != 1 or not {"format_version", "layers", "contents"} <= set(table):
        raise ValueError(f"{path} is damaged: its table {_PREFIX}{kind} has been changed.")
    manifest = table.iloc[0]
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {manifest['format_version']}, newer than the "
            f"supported version {FORMAT_VERSION}. Upgrade geosample."
        )
    return json.loads(manifest["layers"]), json.loads(manifest["contents"])
