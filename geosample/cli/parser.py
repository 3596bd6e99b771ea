"""The commands' arguments and help."""

import argparse
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from geosample.cli.models import MODELS
from geosample.folds.folds import Folds
from geosample.schemes.block import METHODS, spatial_block_cv
from geosample.schemes.clustering import spatial_clustering_cv
from geosample.schemes.holdout import spatial_holdout
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.schemes.location import spatial_leave_location_out_cv
from geosample.schemes.nndm import spatial_nndm_cv
from geosample.schemes.vfold import spatial_buffer_vfold_cv, vfold_cv

SCHEMES: dict[str, Callable[..., Folds]] = {
    "block": spatial_block_cv,
    "cluster": spatial_clustering_cv,
    "buffer": spatial_buffer_vfold_cv,
    "location": spatial_leave_location_out_cv,
    "holdout": spatial_holdout,
    "nndm": spatial_nndm_cv,
    "knndm": spatial_knndm_cv,
    "random": vfold_cv,
}


def number_or_each(text: str) -> int | None:
    return None if text.lower() in ("each", "none") else int(text)


def _option(metavar: Any, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


# By the keyword that the scheme's function takes, except that --cluster-on is its `features`.
SCHEME_OPTIONS = {
    "n_splits": _option(
        "N", "number of folds (10), or 'each' for one per block, group or row", type=number_or_each
    ),
    "n_repeats": _option("N", "draw the folds this many times", type=int),
    "buffer": _option("DISTANCE", "don't train on rows this near a test row, as in 10km"),
    "radius": _option("DISTANCE", "also test the rows this near a held-out row"),
    "stratify": _option("COLUMN", "even out this column's classes over the folds"),
    "method": _option("NAME", f"block: {', '.join(METHODS)}; cluster: kmeans, ward"),
    "cellsize": _option("DISTANCE", "block, holdout: the size of a block, as in 50km"),
    "grid": _option(
        ("NX", "NY"), "block, holdout: columns and rows instead (10 10)", type=int, nargs=2
    ),
    "blocks": _option("FILE", "block, holdout: your own polygons instead", type=Path),
    "shape": _option("NAME", "block, holdout: square or hexagon"),
    "origin": _option(
        ("X", "Y"), "block, holdout: a grid corner, in the projected CRS", type=float, nargs=2
    ),
    "test_size": _option("SHARE", "holdout: the share of rows to test (0.2)", type=float),
    "n_clusters": _option("N", "cluster: make more clusters than folds", type=int),
    "cluster_on": _option("COLUMN", "cluster: use these columns instead of location", nargs="+"),
    "where": _option(
        "COLUMN", "buffer: hold out the rows where this is 1, and those within --radius"
    ),
    "group": _option("COLUMN", "location: each row's county, station or the like"),
    "time": _option("COLUMN", "location: each row's period, to hold out as well"),
    "domain": _option("FILE", "nndm, knndm: the points or polygons to predict", type=Path),
    "n_points": _option("N", "nndm, knndm: points to stand for the polygons (1000)", type=int),
    "min_train": _option("SHARE", "nndm: the least share of rows to train on (0.5)", type=float),
    "max_distance": _option("DISTANCE", "nndm: match distances only up to here"),
    "max_fold": _option("SHARE", "knndm: the largest share of rows in a fold (0.5)", type=float),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -3.4e38 is a value, not an option.

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"geosample: error: {message}. See '{self.prog} --help'.\n")


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="geosample", description="Spatial cross-validation for GIS files and tables."
    )
    parser.add_argument("--version", action="version", version=version("geosample-cv"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, required: str, summary: str, example: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"%(prog)s INPUT {required} [options]",
            epilog=f"example:\n  geosample {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        sub.prog = f"geosample {name}"
        sub.add_argument(
            "input",
            type=Path,
            metavar="INPUT",
            help="a GIS file, a CSV or a workbook, zipped or not",
        )
        sub.add_argument("--overwrite", action="store_true", help="replace earlier results")
        return sub

    folds = command(
        "folds",
        "[-o FILE.gpkg] [--map FILE.png]",
        "make spatial folds, as a GeoPackage and a map",
        "plots.csv --crs 4326 --cellsize 50km -o folds.gpkg --map folds.png",
    )
    folds.add_argument("-o", "--out", type=Path, metavar="FILE", help="the GeoPackage to write")
    folds.add_argument(
        "--map", type=Path, metavar="FILE", help="the fold map to draw: .png, .pdf or .svg"
    )
    evaluate = command(
        "evaluate",
        "--target COLUMN [--out DIR]",
        "score a model on random and on spatial folds, and map the scores",
        "plots.gpkg --target forest --scheme cluster --out results",
    )
    evaluate.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder for folds.png, scores.png and results.gpkg",
    )
    _add_model_options(evaluate.add_argument_group("model"))
    for sub in (folds, evaluate):
        _add_input_options(sub.add_argument_group("reading INPUT"))
        group = sub.add_argument_group(
            "scheme",
            "A distance is a number in the projected CRS's unit, or has a unit: m, km, ft, mi.",
        )
        group.add_argument(
            "--scheme",
            choices=SCHEMES,
            default="block",
            metavar="NAME",
            help=f"{', '.join(SCHEMES)} (block)",
        )
        group.add_argument(
            "--seed",
            type=int,
            metavar="N",
            help="for the same result every time; else one is drawn and printed",
        )
        for keyword, options in SCHEME_OPTIONS.items():
            group.add_argument(flag(keyword), default=argparse.SUPPRESS, **options)
    return parser


def _add_input_options(group: Any) -> None:
    add = group.add_argument
    add("--crs", help="the CRS of a table, or of a file that has none: 4326 for lon/lat")
    add("--x", metavar="COLUMN", help="a table's longitude or easting, if unusually named")
    add("--y", metavar="COLUMN", help="a table's latitude or northing, if unusually named")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="a table's decimal mark, . or , where it is ambiguous",
    )
    add("--encoding", metavar="NAME", help="a table's text encoding (utf-8)")
    add("--layer", metavar="NAME", help="the layer, sheet or zipped table, among several")
    add(
        "--categorical",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns whose numbers are classes",
    )
    add(
        "--missing",
        nargs="*",
        action="extend",
        metavar="VALUE",
        help="more values that mean a gap; with none, codes such as -9999 stay numbers",
    )
    add(
        "--drop-incomplete",
        action="store_true",
        help="leave out rows that lack a location, the target or a scheme's column",
    )


def _add_model_options(group: Any) -> None:
    add = group.add_argument
    add("--target", required=True, metavar="COLUMN", help="what to predict")
    add(
        "--features",
        nargs="+",
        metavar="COLUMN",
        help="what to predict from (all columns but those that would leak)",
    )
    add("--exclude", nargs="+", default=[], metavar="COLUMN", help="columns not to predict from")
    add("--use-location", action="store_true", help="add the projected x and y as features")
    add(
        "--model",
        choices=MODELS,
        default="forest",
        metavar="NAME",
        help=f"{', '.join(MODELS)} (forest)",
    )
    add(
        "--task",
        choices=["classification", "regression"],
        metavar="KIND",
        help="classification or regression (told from the target)",
    )
    add(
        "--metrics",
        nargs="+",
        metavar="NAME",
        help="such as roc_auc, tss or rmse; the first is mapped",
    )
    add(
        "--pos-label",
        metavar="CLASS",
        help="the positive class (the presence, or else the last in sorted order)",
    )
    add("--jobs", type=int, metavar="N", help="fit this many folds at once; -1 for all cores")
