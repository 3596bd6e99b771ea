"""What each command does."""

import gc
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

from geosample.cli import bands
from geosample.cli.outputs import Outputs, draw_without_a_display, save_picture
from geosample.cli.rasters import open_rasters
from geosample.cli.sample import Sample
from geosample.cli.schemes import choose_scheme
from geosample.cli.study import LOCATION, Study
from geosample.core.arguments import fraction, refuse_unused
from geosample.domain.cells import RasterDomain
from geosample.folds.folds import Folds, rule_of
from geosample.folds.forecast_rule import ForecastRule
from geosample.mapping.plan import APPLICABILITY, INTERVAL, choose_layers
from geosample.mapping.predict import predict_map
from geosample.reporting.page import report


def run_folds(arguments: Namespace) -> None:
    with Outputs(arguments.overwrite) as outputs:
        if arguments.out:
            outputs.database(arguments.out, "folds")
        picture = arguments.map and outputs.picture(arguments.map)
        sample = _sample(arguments)
        folds = choose_scheme(sample.data, arguments, sample.presence)(sample.data)
        print(folds)
        if picture:
            outputs.draw_meanwhile(_fold_picture(folds, sample), picture, len(sample.data))
        outputs.finish(folds, sample.data)


def run_evaluate(arguments: Namespace) -> None:
    with Outputs(arguments.overwrite) as outputs:
        if out := arguments.out:
            outputs.folder(out)
            pictures = [outputs.picture(out / name) for name in ("folds.png", "scores.png")]
            outputs.database(out / "results.gpkg", "folds", "evaluation")
            page = outputs.file(out / "report.html")
        sample = _sample(arguments)
        study = Study(sample, choose_scheme(sample.data, arguments, sample.presence), arguments)
        result, shown = study.score()
        if out:
            draw_without_a_display()
            save_picture(_fold_picture(study.folds, sample), pictures[0])
            save_picture(result.plot_scores, pictures[1])
            report([sample, *shown], page)
            outputs.finish(study.folds, sample.data, result)


def run_map(arguments: Namespace) -> None:
    given, rasters = open_rasters(arguments)
    with Outputs(arguments.overwrite) as outputs:
        outputs.folder(out := arguments.out)
        inputs = RasterDomain(given, given.crs, resample=True).paths
        raster = outputs.raster(out / "map.tif", inputs)
        outputs.database(out / "results.gpkg", "folds", "evaluation")
        page = outputs.file(out / "report.html")
        with _never_collected():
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
        result, shown = study.score()
        mapped = predict_map(study.model, study.table, rasters, out=raster, **options)
        print(f"{mapped}\n")
        draw_without_a_display()
        report([mapped, sample, *shown], page, title=mapped.title)
        outputs.finish(study.folds, sample.data, result)


def _sample(arguments: Namespace) -> Sample:
    with _never_collected() as kept:
        sample = Sample(arguments)
        sample.project()
        kept.append(sample.data)
    sample.thin()
    return sample


@contextmanager
def _never_collected() -> Iterator[list[Any]]:
    """Each row's geometry is an object, which the garbage collector would visit again and again.

    What is put in the list is not even freed on the way out: the list holds itself, and is frozen.
    """
    gc.disable()
    kept: list[Any] = []
    kept.append(kept)
    try:
        yield kept
    finally:
        gc.freeze()
        gc.enable()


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
