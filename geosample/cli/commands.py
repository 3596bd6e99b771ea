"""What each command does."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from geosample.cli import bands
from geosample.cli.outputs import command_outputs, draw_without_a_display
from geosample.cli.rasters import open_rasters
from geosample.cli.sample import Sample
from geosample.cli.schemes import choose_scheme
from geosample.cli.study import LOCATION, Study
from geosample.core.arguments import fraction, refuse_unused
from geosample.evaluation.evaluation import Evaluation
from geosample.folds.folds import Folds, rule_of
from geosample.folds.forecast_rule import ForecastRule
from geosample.folds.training_polygons import group_codes
from geosample.mapping.layers import APPLICABILITY, ERROR, INTERVAL, choose_layers
from geosample.mapping.predict import predict_map
from geosample.reporting.page import report
from geosample.space.sites import Sites


def run_folds(arguments: Namespace) -> None:
    with command_outputs(arguments) as outputs:
        if arguments.out:
            outputs.database(arguments.out, "folds")
        picture = arguments.map and outputs.picture(arguments.map)
        sample = _sample(arguments)
        folds = choose_scheme(sample.data, arguments, sample.presence)(sample.data)
        print(folds)
        if picture:
            outputs.save_picture(_fold_picture(folds, sample), picture)
        if arguments.out:
            folds.to_file(arguments.out, data=sample.data, overwrite=arguments.overwrite)


def run_evaluate(arguments: Namespace) -> None:
    with command_outputs(arguments) as outputs:
        if out := arguments.out:
            outputs.folder(out)
            pictures = [outputs.picture(out / name) for name in ("folds.png", "scores.png")]
            database = outputs.database(out / "results.gpkg", "folds", "evaluation")
            page = outputs.file(out / "report.html")
        sample = _sample(arguments)
        study = Study(sample, choose_scheme(sample.data, arguments, sample.presence), arguments)
        result, shown = study.score()
        if out:
            outputs.save_picture(_fold_picture(study.folds, sample), pictures[0])
            outputs.save_picture(result.plot_scores, pictures[1])
            report([sample, *shown], page, overwrite=arguments.overwrite)
            _save_results(result, sample, database, arguments.overwrite)


def run_map(arguments: Namespace) -> None:
    given, rasters = open_rasters(arguments)
    overwrite = arguments.overwrite
    with command_outputs(arguments, given) as outputs:
        outputs.folder(out := arguments.out)
        raster = outputs.raster(out / "map.tif")
        database = outputs.database(out / "results.gpkg", "folds", "evaluation")
        page = outputs.file(out / "report.html")
        sample = Sample(arguments, given.names)
        is_alone = bands.is_presences_alone(sample, arguments)
        bands.add_bands(sample, rasters, arguments)
        sample.thin(rasters)
        if is_alone:
            bands.add_background(sample, rasters, arguments)
        sample.project()
        scheme = choose_scheme(
            sample.data, arguments, sample.presence, rasters=rasters, group=sample.group
        )
        study = Study(sample, scheme, arguments, rasters.names)
        options = _map_options(study, arguments)
        if sample.group is not None and not set(options["layers"]).isdisjoint(ERROR):
            options["group"] = group_codes(
                sample.data[sample.group], sample.data, Sites(sample.data).xy
            )
        result, shown = study.score()
        mapped = predict_map(
            study.model, study.table, rasters, out=raster, overwrite=overwrite, **options
        )
        print(f"{mapped}\n")
        draw_without_a_display()
        report([mapped, sample, *shown], page, title=mapped.title, overwrite=overwrite)
        _save_results(result, sample, database, overwrite)


def _sample(arguments: Namespace) -> Sample:
    sample = Sample(arguments)
    sample.project()
    sample.thin()
    return sample


def _save_results(result: Evaluation, sample: Sample, path: Path, overwrite: bool) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The folds and the evaluation")  # That comes next.
        result.folds.to_file(path, data=sample.data, overwrite=overwrite)
    result.to_file(path, overwrite=overwrite)


def _fold_picture(folds: Folds, sample: Sample) -> Callable[[], Any]:
    """A forecast tests the same places again and again, which a map can't show."""
    is_forecast = isinstance(rule_of(folds), ForecastRule)
    return folds.plot_time if is_forecast else partial(folds.plot, presence=sample.presence)


def _map_options(study: Study, arguments: Namespace) -> dict[str, Any]:
    """The keywords of `predict_map`, checked before anything is fitted."""
    classes = pd.Index(study.observed.unique()).sort_values() if study.classifies else None
    answers: Any = SimpleNamespace(classes=classes, has_probabilities=study.classifies)
    layers = choose_layers(arguments.layers, answers, has_background=study.has_background)
    options = study.options | {"layers": layers, "random_state": arguments.seed}
    if set(layers).isdisjoint(INTERVAL):
        refuse_unused("without a regression's lower or upper", **{"--level": arguments.level})
    elif arguments.level is not None:
        options["level"] = fraction("--level", arguments.level)
    if not set(layers).isdisjoint(APPLICABILITY):
        options["folds"] = study.folds
    if study.has_background:
        options["presence"] = study.observed
    return options | {"coordinates": LOCATION if arguments.use_location else None}


COMMANDS = {"folds": run_folds, "evaluate": run_evaluate, "map": run_map}
