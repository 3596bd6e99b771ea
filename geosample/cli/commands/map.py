"""The `geosample map` command."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import geosample as gs
from geosample.cli import bands, rasters, schemes, scoring, training_data, zones
from geosample.cli.outputs import MAP_FILE, MODEL_FILE, CommandOutputs, command_outputs
from geosample.core.arguments import inner_fraction, refuse_unused
from geosample.folds.training_polygons import group_codes
from geosample.mapping.layers import APPLICABILITY, ERROR, INTERVAL, choose_layers, includes_any
from geosample.models.outcomes import Predictions
from geosample.space.sites import Sites

SUMMARY = "Map a model's predictions over rasters, and save the model, its scores and a report."
USAGE = "INPUT --rasters FILE... [--target COLUMN] --out DIR"
EXAMPLE = "plots.gpkg --rasters climate.tif soil.tif --target biomass --out biomass"
_DEFAULT_LEVEL = 0.9


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COLUMN", help="the column to predict; omit it for presence records")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="the folder for all results")
    add("--layers", nargs="+", metavar="NAME", help="the map's bands, such as prediction or mess")
    add(
        "--level", type=float, metavar="SHARE", help="the coverage of cell and zone intervals (0.9)"
    )
    add("--shapes", choices=["cells", "mean"], help="use each cell of a polygon, or their mean")
    add("--background", type=int, metavar="N", help="background cells for presence records (10000)")
    rasters.add_arguments(parser)
    zones.add_arguments(parser)
    scoring.add_arguments(parser)
    training_data.add_arguments(parser)
    schemes.add_arguments(parser, default="knndm", omit="domain")


def run(arguments: Namespace) -> None:
    all_bands = rasters.open_rasters(arguments)
    features = rasters.feature_bands(all_bands, arguments)
    out, overwrite = arguments.out, arguments.overwrite
    with command_outputs(arguments, all_bands) as outputs:
        outputs.folder(out)
        map_file, model_file = outputs.raster(out / MAP_FILE), _model_file(out, outputs)
        results = outputs.geopackage(out / "results.gpkg", "folds", "evaluation")
        page = outputs.file(out / "report.html")
        by_zone = zones.open_zones(arguments, outputs, features)
        outputs.note_if_left_over(out / "change.tif")
        training = training_data.TrainingData(arguments, outputs.notes, all_bands.names)
        bands.prepare_for_map(training, features, arguments)
        if arguments.scheme == "knndm" and "test_size" not in arguments:
            vars(arguments).setdefault("n_splits", schemes.FEW_FOLDS)
        scheme = schemes.choose_scheme(training, arguments, features)
        setup = scoring.ModelSetup(training, scheme, arguments, features.names)
        layers = _layers(setup, arguments)
        level = _level(setup, layers, arguments)
        if by_zone:
            by_zone.check_map(layers, has_classes=setup.classifies)

        evaluation, lines, sections = setup.score()
        options = _map_options(setup, training, arguments, layers, level)
        mapped = gs.predict_map(
            setup.model, setup.table, features, out=map_file, overwrite=overwrite, **options
        )
        # The output starts with the same score as the report: the map's own, if it has one.
        is_scored = mapped.error is not None and not setup.has_background
        if not is_scored:
            outputs.print_scores(lines)
        outputs.show(mapped)
        if is_scored:
            outputs.print_scores(["Cross-validation on the training rows", *lines])
        if by_zone:
            sections.insert(0, by_zone.summarise(mapped, level))
        if model_file:
            mapped.map_model.to_file(model_file, overwrite=overwrite)
        gs.report([mapped, *sections], page, overwrite=overwrite)
        outputs.save_evaluation(evaluation, training.data, results)


def _model_file(out: Path, outputs: CommandOutputs) -> Path | None:
    try:
        import_module("geosample.models.persistence")
    except ImportError as error:
        outputs.notes.append(f"The model was not saved. {error}")
        outputs.note_if_left_over(out / MODEL_FILE)
        return None
    return outputs.file(out / MODEL_FILE)


def _layers(setup: scoring.ModelSetup, arguments: Namespace) -> list[str]:
    """The layers, checked before any fit. Every built-in classifier gives probabilities."""
    classes = pd.Index(np.unique(setup.observed)) if setup.classifies else None
    example = Predictions(
        predicted=np.empty(0), classes=classes, has_probabilities=setup.classifies
    )
    return choose_layers(arguments.layers, example, has_background=setup.has_background)


def _level(setup: scoring.ModelSetup, layers: list[str], arguments: Namespace) -> float:
    has_zone_intervals = (
        arguments.zones and includes_any(ERROR, layers) and not setup.has_background
    )
    if not (includes_any(INTERVAL, layers) or has_zone_intervals):
        refuse_unused(
            "without the layer 'lower' or 'upper', or zone estimates", level=arguments.level
        )
    return _DEFAULT_LEVEL if arguments.level is None else inner_fraction("level", arguments.level)


def _map_options(
    setup: scoring.ModelSetup,
    training: training_data.TrainingData,
    arguments: Namespace,
    layers: list[str],
    level: float,
) -> dict[str, Any]:
    """The arguments of `predict_map`, which rejects those that no requested layer uses."""
    options = setup.options | {"layers": layers, "random_state": arguments.seed}
    if includes_any(APPLICABILITY, layers):
        options["folds"] = setup.folds
    if includes_any(ERROR, layers) and training.group is not None:
        data = training.data
        options["group"] = group_codes(data[training.group], data, Sites(data).xy)
    if includes_any(INTERVAL, layers):
        options["level"] = level
    if setup.has_background:
        options["presence"] = setup.observed
    return options | {"coordinates": scoring.LOCATION if arguments.use_location else None}
