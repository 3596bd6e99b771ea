"""A command's files: checked before the work, and put in place together after it."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import geopandas as gpd

from geosample import plotting
from geosample.cli.forking import in_a_fork
from geosample.evaluation.evaluation import Evaluation
from geosample.files import geopackage, geotiff
from geosample.files.atomic import replacing
from geosample.files.draft import MANY_ROWS
from geosample.folds.folds import Folds

_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
_LAYERS = {"folds": ["rows", "regions"], "evaluation": ["scores", "predictions"]}


class Outputs(ExitStack):
    """Hands out drafts. They become the files in `finish`, and are removed if it isn't reached."""

    def __init__(self, overwrite: bool) -> None:
        super().__init__()
        self._overwrite = overwrite
        self._paths: list[Path] = []
        self._database: Path | None = None
        self._await_picture: Callable[[], None] = lambda: None

    def folder(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise ValueError(f"--out must be a folder, but {path} is a file.")
        for folder in [*reversed(path.parents), path]:
            if not folder.exists():
                folder.mkdir()
                self.callback(_remove_if_empty, folder)

    def file(self, path: Path) -> Path:
        return self._draft(path, replacing(path, self._overwrite))

    def picture(self, path: Path) -> Path:
        if path.suffix.lower() not in _PICTURES:
            raise ValueError(f"{path.name} must end in one of {', '.join(_PICTURES)}.")
        return self.file(path)

    def raster(self, path: Path, inputs: list[Path]) -> Path:
        geotiff.check_path(path, inputs, self._overwrite)
        return self._draft(path, geotiff.replacing_raster(path, self._overwrite))

    def database(self, path: Path, *kinds: str) -> None:
        for kind in kinds:
            geopackage.check_writable(path, kind, _LAYERS[kind], self._overwrite)
        if not geopackage.is_new(path):  # It may hold the user's layers.
            self._paths.append(path)
            self._database = path
        else:
            self._database = self._draft(path, replacing(path, False))

    def draw_meanwhile(self, draw: Callable[[], Any], draft: Path, n_rows: int) -> None:
        """Save a picture while the GeoPackage is being written, if that is worth a process."""

        def save() -> None:
            draw_without_a_display()
            save_picture(draw, draft)

        if self._database and n_rows >= MANY_ROWS:
            self._await_picture = self.enter_context(in_a_fork(save))
        else:
            save()

    def finish(
        self, folds: Folds, data: gpd.GeoDataFrame, result: Evaluation | None = None
    ) -> None:
        """Write the GeoPackage, and put the drafts in place."""
        with ExitStack() as uninterrupted:
            # Once one of the user's files has changed, stopping would mix old and new results.
            held = handling([signal.SIGINT, *fatal_signals()], lambda *_: None)
            if is_in_place := self._database in self._paths:
                self._await_picture()
                uninterrupted.enter_context(held)
            if self._database:
                with warnings.catch_warnings():
                    if result is not None:  # The matching evaluation comes next.
                        warnings.filterwarnings("ignore", "The folds and the evaluation")
                    folds.to_file(self._database, data=data, overwrite=self._overwrite)
                if result is not None:
                    result.to_file(self._database, overwrite=self._overwrite)
            if not is_in_place:
                self._await_picture()
                uninterrupted.enter_context(held)
            self.close()
        for path in self._paths:
            print(f"Wrote {path}")

    def _draft(self, path: Path, drafting: AbstractContextManager[Path]) -> Path:
        self._paths.append(path)
        return self.enter_context(drafting)


def save_picture(draw: Callable[[], Any], draft: Path) -> None:
    plotting.saving.save(draw, draft, dpi=150)


def draw_without_a_display() -> None:
    import matplotlib

    matplotlib.use("agg")


def fatal_signals() -> list[int]:
    """Those that would end the process with its drafts on the disk. Under nohup, SIGHUP won't."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Handle signals for a while. Only the main thread gets them."""
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
