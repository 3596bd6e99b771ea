"""The `geosample evaluate` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import geosample as gs
from geosample.cli import schemes, scoring, training_data
from geosample.cli.outputs import command_outputs

SUMMARY = "Score a model on spatial folds and on random folds, and map the scores."
USAGE = "INPUT --target COLUMN [--out DIR]"
EXAMPLE = "plots.gpkg --target forest --scheme cluster --out results"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("-o", "--out", type=Path, metavar="DIR", help="the folder for maps, results and a report")
    scoring.add_arguments(parser)
    training_data.add_arguments(parser)
    schemes.add_arguments(parser)


def run(arguments: Namespace) -> None:
    rasters, out = schemes.domain_rasters(arguments), arguments.out
    with command_outputs(arguments, rasters) as outputs:
        if out:
            outputs.folder(out)
            folds_picture = outputs.picture(out / "folds.png")
            scores_picture = outputs.picture(out / "scores.png")
            results = outputs.geopackage(out / "results.gpkg", "folds", "evaluation")
            page = outputs.file(out / "report.html")
        training = training_data.TrainingData(arguments, outputs.notes)
        training.project()
        training.thin()
        scheme = schemes.choose_scheme(training, arguments, rasters)
        evaluation, lines, sections = scoring.ModelSetup(training, scheme, arguments).score()
        outputs.print_scores(lines)
        if out:
            outputs.save_folds_picture(evaluation.folds, training.presence, folds_picture)
            outputs.save_picture(evaluation.plot_scores, scores_picture)
            gs.report(sections, page, title=evaluation.title, overwrite=arguments.overwrite)
            outputs.save_evaluation(evaluation, training.data, results)
