"""The `geosample map` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import geosample as gs
from geosample.cli import bands, rasters, schemes, scoring, training_data
from geosample.cli.outputs import command_outputs
from geosample.folds.training_polygons import group_codes
from geosample.mapping.layers import APPLICABILITY, ERROR
from geosample.space.sites import Sites

SUMMARY = "Map a model's predictions over rasters, with its scores and a report."
USAGE = "INPUT --rasters FILE... [--target COLUMN] --out DIR"
EXAMPLE = "plots.gpkg --rasters climate.tif soil.tif --target biomass --out biomass"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COLUMN", help="the column to predict; omit it for presence records")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="the folder for all results")
    add("--layers", nargs="+", metavar="NAME", help="the map's bands, such as prediction or mess")
    add("--level", type=float, metavar="SHARE", help="the coverage of prediction intervals (0.9)")
    add("--shapes", choices=["cells", "mean"], help="use each cell of a polygon, or their mean")
    add("--background", type=int, metavar="N", help="background cells for presence records (10000)")
    rasters.add_arguments(parser)
    scoring.add_arguments(parser)
    training_data.add_arguments(parser)
    schemes.add_arguments(parser, default="knndm", omit="domain")


def run(arguments: Namespace) -> None:
    all_bands = rasters.open_rasters(arguments)
    features = rasters.feature_bands(all_bands, arguments)
    out, overwrite = arguments.out, arguments.overwrite
    with command_outputs(arguments, all_bands) as outputs:
        outputs.folder(out)
        map_file = outputs.raster(out / "map.tif")
        results = outputs.geopackage(out / "results.gpkg", "folds", "evaluation")
        page = outputs.file(out / "report.html")
        training = training_data.TrainingData(arguments, outputs.notes, all_bands.names)
        bands.prepare_for_map(training, features, arguments)
        if arguments.scheme == "knndm" and "test_size" not in arguments:
            vars(arguments).setdefault("n_splits", schemes.FEW_FOLDS)
        scheme = schemes.choose_scheme(training, arguments, features)
        setup = scoring.ModelSetup(training, scheme, arguments, features.names)
        evaluation, sections = setup.score()
        options = _map_options(setup, training, arguments)
        mapped = gs.predict_map(
            setup.model, setup.table, features, out=map_file, overwrite=overwrite, **options
        )
        print(f"{mapped}\n")
        outputs.notes[:] = [note for note in outputs.notes if note not in mapped.notes]
        gs.report([mapped, *sections], page, title=mapped.title, overwrite=overwrite)
        outputs.save_evaluation(evaluation, training.data, results)


def _map_options(
    setup: scoring.ModelSetup, training: training_data.TrainingData, arguments: Namespace
) -> dict[str, Any]:
    """The arguments of `predict_map`, which rejects those that no requested layer uses."""
    options = setup.options | {"layers": arguments.layers, "random_state": arguments.seed}
    layers = set(arguments.layers or [*APPLICABILITY, *(() if setup.has_background else ERROR)])
    if layers.intersection(APPLICABILITY):
        options["folds"] = setup.folds
    if layers.intersection(ERROR) and training.group is not None:
        data = training.data
        options["group"] = group_codes(data[training.group], data, Sites(data).xy)
    if arguments.level is not None:
        options["level"] = arguments.level
    if setup.has_background:
        options["presence"] = setup.observed
    return options | {"coordinates": scoring.LOCATION if arguments.use_location else None}
