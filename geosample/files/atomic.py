"""The files of one run, which all appear together or not at all.

Every writer works inside `writing()`, and so joins any run that is under way. Files are first
written as drafts. They are moved into place when the outermost block ends, and moved back if a
later one fails. The last change needs no undoing, so a GeoPackage's transaction goes there.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from geosample.core.signals import uninterrupted
from geosample.files.draft_folder import DraftFolder, clean_up, flush, stamp


class LastChange(NamedTuple):
    """`make` is atomic. From `evidence`, a later run can tell whether it happened."""

    make: Callable[[], None]
    evidence: dict[str, Any]


class Database(Protocol):
    def prepare(self) -> AbstractContextManager[LastChange | None]:
        """Do all the work but the last change, if there is any to make."""


class Outputs:
    def __init__(self) -> None:
        self.database: Database | None = None
        self.is_committed = False
        self._inputs: list[Path] = []
        self._folders: dict[Path, DraftFolder] = {}
        self._drafts: dict[Path, tuple[Path, bool]] = {}

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse to write to these files, which the run reads."""
        self._inputs += inputs

    def check(self, path: Path, overwrite: bool) -> None:
        """Refuse a file that can't be replaced."""
        self.check_permission(path)
        if not path.exists():
            return
        if not overwrite:
            raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
        if os.name == "nt":
            try:
                path.rename(path)  # Windows refuses this while the file is open anywhere.
            except PermissionError:
                raise PermissionError(
                    f"{path} is open in another program, so it can't be replaced. Close it there, "
                    "or choose another name."
                ) from None

    def check_permission(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Name a file.")
        clean_up(path.resolve().parent)  # A killed run may have left the file out of its place.
        if path.exists() and any(other.exists() and path.samefile(other) for other in self._inputs):
            raise ValueError(f"{path} is one of the files being read. Choose another name.")
        for place in (path.resolve(), path.resolve().parent):
            if place.exists() and not os.access(place, os.W_OK):
                raise PermissionError(f"{place} is read-only. Choose another, or make it writable.")

    def draft(self, path: Path, overwrite: bool) -> Path:
        """Where to write the new `path`. If nothing is written there, `path` is removed."""
        self.check(path, overwrite)
        draft = self.folder_beside(path) / path.name
        self._drafts[path.resolve()] = draft, overwrite
        return draft

    def folder_beside(self, path: Path) -> Path:
        """A folder from which a file can be moved to `path`."""
        return self._folder(path.resolve().parent).new

    def temporary_folder(self) -> Path:
        return self._folder(Path(tempfile.gettempdir()).resolve(), 0o700).new

    def _folder(self, parent: Path, mode: int = 0o777) -> DraftFolder:
        if parent not in self._folders:
            with uninterrupted():
                self._folders[parent] = DraftFolder(parent, mode)
        return self._folders[parent]

    def _commit(self) -> None:
        with self.database.prepare() if self.database else nullcontext() as last:
            for target, (draft, overwrite) in self._drafts.items():
                self.check(target, overwrite)  # It may have appeared or been opened meanwhile.
                if draft.exists():
                    flush(draft)
                    if target.exists():
                        shutil.copymode(target, draft)
            moves = {t: d for t, (d, _) in self._drafts.items() if d.exists() or t.exists()}
            if last is None and moves:
                last = _replacement(*_pop_written(moves))
            if last is not None:
                self._swap(moves, last)

    def _swap(self, moves: dict[Path, Path], last: LastChange) -> None:
        for parent, folder in self._folders.items():
            if names := {t.name: draft for t, draft in moves.items() if t.parent == parent}:
                folder.write_journal(names, last.evidence)
        with uninterrupted():
            for target, draft in moves.items():
                with _replacing_errors(target):
                    if target.exists():
                        target.replace(self._folders[target.parent].old / target.name)
                    if draft.exists():
                        draft.replace(target)
            last.make()
            self.is_committed = True

    def _close(self) -> None:
        with uninterrupted(), ExitStack() as stack:
            for folder in self._folders.values():
                stack.callback(folder.close, is_committed=self.is_committed)


_RUN: ContextVar[Outputs | None] = ContextVar("outputs", default=None)


@contextmanager
def writing(inputs: Iterable[Path] = ()) -> Iterator[Outputs]:
    """The run that is under way, or else a new one that ends with this block."""
    running = _RUN.get()
    outputs = running or Outputs()
    outputs.protect(inputs)
    if running:
        yield outputs
        return
    token = _RUN.set(outputs)
    try:
        yield outputs
        outputs._commit()
    finally:
        _RUN.reset(token)
        outputs._close()


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if the whole run goes well."""
    with writing() as outputs:
        yield outputs.draft(path, overwrite)


def check_replaceable(path: Path, overwrite: bool) -> None:
    with writing() as outputs:
        outputs.check(path, overwrite)


def latest(path: Path) -> Path:
    """The draft of `path` while its run is under way, and otherwise the file itself."""
    outputs = _RUN.get()
    return outputs._drafts[path][0] if outputs and path in outputs._drafts else path


def _pop_written(moves: dict[Path, Path]) -> tuple[Path, Path]:
    target = next(target for target, draft in moves.items() if draft.exists())
    return target, moves.pop(target)


def _replacement(target: Path, draft: Path) -> LastChange:
    def make() -> None:
        with _replacing_errors(target):
            draft.replace(target)

    return LastChange(make, {"path": str(target), "file": stamp(draft)})


@contextmanager
def _replacing_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(
            f"Could not replace {target}, so no file was changed: {error.strerror or error}."
        ) from error
