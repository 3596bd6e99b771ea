"""Write the files of one run so that either all of them appear or none does.

Every writer works inside a `writing()` block. Nested blocks belong to the same run. Files are first
written as drafts, and are moved into place when the outermost block ends. If a move fails, the
earlier moves are undone. The last change is never undone, so a GeoPackage is committed last.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from geosample.core.errors import argument
from geosample.core.signals import uninterrupted
from geosample.files.draft_folder import DraftFolder, clean_up, flush, stamp


class LastChange(NamedTuple):
    """The atomic step that completes a run. `evidence` tells a later run whether it happened."""

    make: Callable[[], None]
    evidence: dict[str, Any]


class Database(Protocol):
    def prepare(self) -> AbstractContextManager[LastChange | None]:
        """Do all the work except the last change, and return that change if there is one."""


class Outputs:
    """The drafts of one run, and the input files that it must not replace."""

    def __init__(self) -> None:
        self.database: Database | None = None
        self.is_committed = False
        self.inputs: list[Path] = []
        self._folders: dict[Path, DraftFolder] = {}
        self._drafts: dict[Path, tuple[Path, bool]] = {}

    def check(self, path: Path, overwrite: bool) -> None:
        """Raise an error if `path` cannot be written or replaced."""
        self.check_permission(path)
        if not path.exists():
            return
        if not overwrite:
            raise FileExistsError(
                f"{path} exists. Choose another name, or use {argument('overwrite', True)}."
            )
        if os.name == "nt":
            try:
                path.rename(path)  # Windows refuses this while any program has the file open.
            except PermissionError:
                raise PermissionError(
                    f"{path} is open in another program, so it can't be replaced. Close it there, "
                    "or choose another name."
                ) from None

    def check_permission(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
        clean_up(path.resolve().parent)  # A killed run may have moved the file away.
        if path.exists() and any(other.exists() and path.samefile(other) for other in self.inputs):
            raise ValueError(f"{path} is one of the files being read. Choose another name.")
        for place in (path.resolve(), path.resolve().parent):
            if place.exists() and not os.access(place, os.W_OK):
                raise PermissionError(
                    f"{place} is read-only. Make it writable, or write elsewhere."
                )

    def draft(self, path: Path, overwrite: bool) -> Path:
        """Return the path of a draft for `path`. If no draft is written, `path` is removed."""
        self.check(path, overwrite)
        draft = self.folder_beside(path) / path.name
        self._drafts[path.resolve()] = draft, overwrite
        return draft

    def folder_beside(self, path: Path) -> Path:
        """Return a folder on the same file system as `path`, so that a move is atomic."""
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
                self.check(target, overwrite)  # The file may have been created or opened since.
                if draft.exists():
                    flush(draft)
                    if target.exists():
                        shutil.copymode(target, draft)
            moves = {t: d for t, (d, _) in self._drafts.items() if d.exists() or t.exists()}
            if last is None and moves:
                target = next(target for target, draft in moves.items() if draft.exists())
                last = _replacement(target, moves.pop(target))
            if last is not None:
                self._move_into_place(moves, last)

    def _move_into_place(self, moves: dict[Path, Path], last: LastChange) -> None:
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
    """Join the current run, or start a new run that is committed when this block ends."""
    running = _RUN.get()
    outputs = running or Outputs()
    outputs.inputs += inputs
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
    """Yield a draft to write to, which replaces `path` if the whole run succeeds."""
    with writing() as outputs:
        yield outputs.draft(path, overwrite)


def check_replaceable(path: Path, overwrite: bool) -> None:
    with writing() as outputs:
        outputs.check(path, overwrite)


def latest(path: Path) -> Path:
    """Return the draft of `path` if the current run has one, and otherwise `path` itself."""
    outputs = _RUN.get()
    return outputs._drafts[path][0] if outputs and path in outputs._drafts else path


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
