"""The `geosample folds` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from geosample.cli import schemes, training_data
from geosample.cli.outputs import command_outputs

SUMMARY = "Create spatial folds, as a GeoPackage and a map."
USAGE = "INPUT [-o FILE.gpkg] [--map FILE.png]"
EXAMPLE = "plots.csv --crs 4326 --cellsize 50km -o folds.gpkg --map folds.png"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help="the GeoPackage to write")
    parser.add_argument("--map", type=Path, metavar="FILE", help="the map: .png, .pdf or .svg")
    training_data.add_arguments(parser)
    schemes.add_arguments(parser)


def run(arguments: Namespace) -> None:
    rasters = schemes.domain_rasters(arguments)
    with command_outputs(arguments, rasters) as outputs:
        if arguments.out:
            outputs.geopackage(arguments.out, "folds")
        if arguments.map:
            outputs.picture(arguments.map)
        training = training_data.TrainingData(arguments, outputs.notes)
        training.project()
        training.thin()
        folds = schemes.choose_scheme(training, arguments, rasters).split(training.data)
        print(folds)
        if arguments.map:
            outputs.save_folds_picture(folds, training.presence, arguments.map)
        if arguments.out:
            folds.to_file(arguments.out, data=training.data, overwrite=arguments.overwrite)
