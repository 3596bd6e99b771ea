"""Open paths that pyogrio would misread."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyogrio.util import vsi_path


@contextmanager
def readable_path(path: Path) -> Iterator[Path]:
    """Yield `path` or a temporary link to it. pyogrio splits a path at "!" or ";", like a URL."""
    path = path.absolute()
    if vsi_path(str(path)) in (str(path), f"/vsizip/{path}"):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        # The parts of a Shapefile, and a database's journal, differ only in their suffixes.
        for part in path.parent.iterdir():
            if part.name == path.name or part.name.startswith(f"{path.stem}."):
                link = Path(folder, f"data{part.name.removeprefix(path.stem)}")
                # Few Windows users may create links. There, only network paths need this.
                shutil.copyfile(part, link) if os.name == "nt" else link.symlink_to(part)
        yield Path(folder, f"data{path.suffix}")
