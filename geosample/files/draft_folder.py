"""The hidden folder in which a run prepares its files, and recovery after a killed run.

The drafts are in the subfolder `new`. While they are moved into place, the files that they replace
are kept in `old`, and a journal records how to restore them.
"""

import json
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

_PREFIX = ".geosample-"
_ABANDONED_SECONDS = 24 * 3600


class DraftFolder:
    """A folder that is locked while its process runs. An SQLite lock works on every system."""

    def __init__(self, parent: Path, mode: int = 0o777) -> None:
        clean_up(parent)
        # `tempfile` is unsuitable: on Windows, its files stay private after they are moved.
        self._path = parent / f"{_PREFIX}{secrets.token_hex(4)}"
        self._path.mkdir(mode)
        self._lock = _lock(self._path)
        self.new, self.old = self._path / "new", self._path / "old"
        try:
            self.old.mkdir()
            self.new.mkdir()
        except OSError:
            self.close()
            raise

    def write_journal(self, names: dict[str, Path], last_change: dict[str, Any]) -> None:
        """Record each file and its draft, and the evidence of the run's last change."""
        stamps = {
            name: [stamp(self._path.parent / name), stamp(new)] for name, new in names.items()
        }
        draft = self._path / "journal.part"
        draft.write_text(json.dumps({"stamps": stamps, "last_change": last_change}), "utf-8")
        flush(draft)
        draft.replace(self._path / "journal.json")

    def close(self, *, is_committed: bool = False) -> None:
        """Undo the moves of a run that did not finish, and remove the folder."""
        _close(self._path, self._lock, lambda _: is_committed)


def clean_up(parent: Path) -> None:
    """Undo the moves of runs that were killed, and remove their folders."""
    for folder in parent.glob(_PREFIX + "[0-9a-z_]" * 8):
        with suppress(OSError, ValueError, KeyError):  # The folder may belong to another user.
            if folder.is_symlink() or not folder.is_dir():
                continue
            # A folder without `new` may belong to a run that is about to take the lock.
            is_old = time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
            if (is_old or (folder / "new").exists()) and (lock := _lock(folder)):
                _close(folder, lock, lambda change: _was_made(**change))


def stamp(path: Path) -> list[int] | None:
    """Identify a version of a file by its size and time, which a move does not change."""
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _lock(folder: Path) -> sqlite3.Connection | None:
    """Lock `folder`. Return None if another run has the lock or the file system has no locks."""
    db = None
    try:
        db = sqlite3.connect(folder / "lock", 0, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        if db:
            db.close()
        return None
    return db


def _close(
    folder: Path, lock: sqlite3.Connection | None, was_made: Callable[[dict[str, Any]], bool]
) -> None:
    """Remove `folder`. If the old files cannot be restored, keep it for a later run to retry."""
    try:
        if (path := folder / "journal.json").exists():
            journal = json.loads(path.read_text("utf-8"))
            if not was_made(journal["last_change"]):
                _undo(folder, journal["stamps"])
    finally:
        if lock:
            lock.close()
    with suppress(OSError):
        path.unlink(missing_ok=True)  # The journal must be removed before the old files.
        shutil.rmtree(folder)


def _undo(folder: Path, stamps: dict[str, list[list[int] | None]]) -> None:
    for name, (before, written) in stamps.items():
        target, old = folder.parent / Path(name).name, folder / "old" / Path(name).name
        if stamp(target) not in (written, None):  # It was not replaced, or has been changed since.
            continue
        if old.exists():
            old.replace(target)
        elif before is None:
            target.unlink(missing_ok=True)


def _was_made(path: str, file: list[int] | None = None, written: str | None = None) -> bool:
    """Whether `path` has the stamp `file`, or contains a table last changed at `written`."""
    if written is None or not Path(path).exists():
        return written is None and stamp(Path(path)) == file
    try:
        with closing(sqlite3.connect(path)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                return False
            query = "SELECT 1 FROM gpkg_contents WHERE last_change = ?"
            return db.execute(query, (written,)).fetchone() is not None
    except sqlite3.Error as error:
        raise OSError(f"Could not read {path}: {error}.") from error
