"""The `geosample predict` command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Hashable
from pathlib import Path

import geosample as gs
from geosample.cli import conversion, rasters, zones
from geosample.cli.baseline import comparable, is_of_another_model
from geosample.cli.outputs import MAP_FILE, MODEL_FILE, command_outputs
from geosample.core.result import Result
from geosample.files.tables.names import find_column
from geosample.mapping.change_inputs import check_layers
from geosample.raster.rasters import files_of

SUMMARY = "Map other rasters with a saved model, and report the change from a baseline map."
USAGE = "MODEL --rasters FILE... [--baseline MAP] --out DIR"
EXAMPLE = "today/model.gsmodel --rasters climate_2070 --baseline today --out 2070"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model, or the folder of a map run")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="the folder for all results")
    add("--baseline", type=Path, metavar="MAP", help="a map to compare with, or its run's folder")
    add("--layers", nargs="+", metavar="NAME", help="the map's bands (those of the model's map)")
    add("--constants", nargs="+", default=[], metavar="NAME=VALUE", help="such as year=2070")
    add("--trust", nargs="+", default=[], metavar="TYPE", help="further Python types to load")
    add("--jobs", type=int, metavar="N", help="how many tiles to compute at once (one per core)")
    rasters.add_arguments(parser)
    zones.add_arguments(parser)


def run(arguments: Namespace) -> None:
    all_bands = rasters.open_rasters(arguments)
    out, overwrite = arguments.out, arguments.overwrite
    model_file = _file_in(arguments.model, MODEL_FILE)
    baseline_file = arguments.baseline and _file_in(arguments.baseline, MAP_FILE)
    baseline = baseline_file and gs.Rasters(baseline_file)
    inputs = [model_file, *(files_of(baseline) if baseline else ())]
    with command_outputs(arguments, all_bands, inputs) as outputs:
        outputs.folder(out)
        map_file, page = outputs.raster(out / MAP_FILE), outputs.file(out / "report.html")
        model = gs.read_map_model(model_file, trusted=arguments.trust)
        constants = _constants(arguments.constants, model)
        features = rasters.model_bands(all_bands, model, constants)
        layers = model._choose_layers(arguments.layers)
        if by_zone := zones.open_zones(arguments, outputs, features):
            by_zone.check_map(layers, has_classes=model.classes is not None)
        if baseline:
            outputs.raster(out / "change.tif")
            check_layers(layers)
            baseline = comparable(baseline, model, features)
        else:
            outputs.note_if_left_over(out / "change.tif")

        shared = {"overwrite": overwrite, "n_jobs": arguments.jobs}
        mapped = model.predict(features, layers=layers, constants=constants, out=map_file, **shared)
        outputs.show(mapped)
        sections: dict[str, Result] = {"Map": mapped}
        if baseline:
            heading = f"Change from {arguments.baseline.resolve().name}"
            if is_of_another_model(baseline_file, model_file):
                heading += ", a map from another model"
                outputs.notes.append(
                    "The baseline was made with another model, so part of the change is a "
                    "difference between the models"
                )
            change = gs.map_change(baseline, mapped, out=out / "change.tif", **shared)
            outputs.show(change)
            sections = {heading: change} | sections  # The report opens with its first map.
        if by_zone:
            sections["Zones"] = by_zone.summarise(mapped, model._state.level)
        gs.report(sections, page, overwrite=overwrite)


def _file_in(path: Path, name: str) -> Path:
    """The file itself, or the file of that name in the folder of an earlier run."""
    if not (file := path / name if path.is_dir() else path).exists():
        raise FileNotFoundError(f"There is no file {file}.")
    return file


def _constants(typed: list[str], model: gs.MapModel) -> dict[Hashable, object]:
    schema = model._state.schema
    constants: dict[Hashable, object] = {}
    for pair in typed:
        name, _, text = pair.partition("=")
        if not text:
            raise ValueError(f"--constants needs NAME=VALUE, such as year=2070; got {pair!r}.")
        feature = find_column(schema.table, name, "--constants")
        constants[feature] = conversion.as_constant(
            text, schema.table[feature], is_class=feature in schema.levels
        )
    return constants
