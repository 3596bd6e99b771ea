"""A command's files: checked before the work, and put in place together after it."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from geosample import plotting
from geosample.cli.rasters import domain_rasters
from geosample.files import geopackage, geotiff
from geosample.files.atomic import check_replaceable, replacing, writing
from geosample.raster.rasters import Rasters, files_of

_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
_LAYERS = {"folds": ["rows", "regions"], "evaluation": ["scores", "predictions"]}


class CommandOutputs:
    """The files that a command will write. Each is checked as it is named."""

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self.paths: list[Path] = []
        self.new_folders: list[Path] = []

    def folder(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise ValueError(f"--out must be a folder, but {path} is a file.")
        for folder in [*reversed(path.parents), path]:
            if not folder.exists():
                folder.mkdir()
                self.new_folders.append(folder)

    def file(self, path: Path) -> Path:
        check_replaceable(path, self._overwrite)
        self.paths.append(path)
        return path

    def picture(self, path: Path) -> Path:
        if path.suffix.lower() not in _PICTURES:
            raise ValueError(f"{path.name} must end in one of {', '.join(_PICTURES)}.")
        return self.file(path)

    def raster(self, path: Path) -> Path:
        geotiff.check_path(path, self._overwrite)
        self.paths.append(path)
        return path

    def database(self, path: Path, *kinds: str) -> Path:
        for kind in kinds:
            geopackage.check_writable(path, kind, _LAYERS[kind], self._overwrite)
        self.paths.append(path)
        return path

    def save_picture(self, draw: Callable[[], Any], path: Path) -> None:
        draw_without_a_display()
        with replacing(path, self._overwrite) as draft:
            plotting.saving.save(draw, draft, dpi=150)


@contextmanager
def command_outputs(
    arguments: Namespace, rasters: Rasters | None = None
) -> Iterator[CommandOutputs]:
    """Everything written inside this block is one run."""
    outputs, run = CommandOutputs(arguments.overwrite), None
    try:
        with writing(_inputs(arguments, rasters)) as run:
            yield outputs
    except (KeyboardInterrupt, SystemExit):
        if not (run and run.is_committed):  # Otherwise the signal came too late to stop anything.
            raise
    finally:
        for folder in reversed(outputs.new_folders):
            with suppress(OSError):
                folder.rmdir()  # Only if it is empty.
    for path in outputs.paths:
        print(f"Wrote {path}")


def _inputs(arguments: Namespace, rasters: Rasters | None) -> list[Path]:
    named = [getattr(arguments, name, None) for name in ("input", "blocks", "domain")]
    rasters = domain_rasters(arguments) or rasters
    return [*map(Path, filter(None, named)), *(files_of(rasters) if rasters else ())]


def draw_without_a_display() -> None:
    import matplotlib

    matplotlib.use("agg")
