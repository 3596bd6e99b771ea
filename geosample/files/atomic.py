"""Whole files that appear complete or not at all. A database in use has its own locks."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_permission(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file.")
    for place in (path.resolve(), path.resolve().parent):
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"{place} is read-only. Choose another, or make it writable.")


def check_replaceable(path: Path, overwrite: bool) -> None:
    check_permission(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if all goes well."""
    check_replaceable(path, overwrite)
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".geosample-") as folder:
        draft = Path(folder) / path.name
        yield draft
        _flush(draft)
        check_replaceable(path, overwrite)  # It may have appeared meanwhile.
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def create_from(draft: Path, path: Path) -> bool:
    """Make a draft appear as `path`. False if that exists, or the file system has no links."""
    try:
        _flush(draft)
        os.link(draft, path.resolve())  # Unlike a rename, it never replaces a newcomer.
    except OSError:
        return False
    return True


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())
