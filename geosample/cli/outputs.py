"""What a command writes: files that are checked before the work and saved together after it."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd

import geosample as gs
from geosample import plotting
from geosample.core.errors import in_prose
from geosample.core.result import Result
from geosample.files import geopackage, geotiff
from geosample.files.atomic import check_replaceable, replacing, writing
from geosample.raster.rasters import files_of

MAP_FILE, MODEL_FILE = "map.tif", "model.gsmodel"
_INPUT_ARGUMENTS = ("input", "blocks", "domain", "zones")
_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
_LAYERS = {
    "folds": ["rows", "regions"],
    "evaluation": ["scores", "predictions"],
    "zones": ["zones"],
}


class CommandOutputs:
    """The files that a command will write, and the `notes` that it prints after its result."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._overwrite = arguments, arguments.overwrite
        self.paths: list[Path] = []
        self.new_folders: list[Path] = []
        self.notes: list[str] = []
        self._printed: set[str] = set()

    def show(self, result: Result) -> None:
        """Print a result, without the notes that an earlier one had."""
        repeated = self._printed.intersection(result.notes)
        print(*(line for line in repr(result).split("\n") if line not in repeated), "", sep="\n")
        self._printed.update(result.notes)

    def print_scores(self, lines: list[str]) -> None:
        print(*lines, "", sep="\n")
        self._printed.update(lines)

    def print_notes(self) -> None:
        for note in dict.fromkeys(self.notes):
            if note not in self._printed:
                print(note)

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

    def geopackage(self, path: Path, *kinds: str) -> Path:
        for kind in kinds:
            geopackage.check_writable(path, kind, _LAYERS[kind], self._overwrite)
        self.paths.append(path)
        return path

    def note_if_left_over(self, path: Path, *companions: str) -> None:
        """This run does not write `path`. If an earlier run did, the user may still want it."""
        if path.exists():
            files = in_prose([str(path), *companions])
            self.notes.append(f"Left from an earlier run, and not updated: {files}")

    def save_picture(self, draw: Callable[[], Any], path: Path) -> None:
        with replacing(path, self._overwrite) as draft:
            plotting.saving.save(draw, draft, dpi=150)

    def save_folds_picture(self, folds: gs.Folds, presence: Hashable, path: Path) -> None:
        # A forecast tests the same places repeatedly, which a map cannot show.
        is_forecast = self._arguments.scheme == "forecast"
        draw = folds.plot_time if is_forecast else partial(folds.plot, presence=presence)
        self.save_picture(draw, path)

    def save_evaluation(self, result: gs.Evaluation, data: gpd.GeoDataFrame, path: Path) -> None:
        # This would warn that an older evaluation does not match, but that is replaced next.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            result.folds.to_file(path, data=data, overwrite=self._overwrite)
        result.to_file(path, overwrite=self._overwrite)


@contextmanager
def command_outputs(
    arguments: Namespace, rasters: gs.Rasters | None, other_inputs: Iterable[Path] = ()
) -> Iterator[CommandOutputs]:
    """Save all files written in this block together, and protect the input files and `rasters`."""
    import matplotlib

    matplotlib.use("agg")
    inputs = [Path(path) for name in _INPUT_ARGUMENTS if (path := getattr(arguments, name, None))]
    outputs, run = CommandOutputs(arguments), None
    try:
        with writing([*inputs, *other_inputs, *(files_of(rasters) if rasters else ())]) as run:
            yield outputs
    except (KeyboardInterrupt, SystemExit):
        if not (run and run.is_committed):  # Otherwise the signal came after the files were saved.
            raise
    finally:
        for folder in reversed(outputs.new_folders):
            with suppress(OSError):
                folder.rmdir()  # Only if it is empty.
        outputs.print_notes()
    for path in dict.fromkeys(outputs.paths):
        print(f"Wrote {path}")
