"""The commands' arguments and help."""

import argparse
import re
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from geosample.cli.models import MODELS
from geosample.cli.schemes import SCHEME_OPTIONS, SCHEMES, flag
from geosample.models.thresholds import LEARNED_ON_FOLDS

_RULES = (*LEARNED_ON_FOLDS, "prevalence")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -3.4e38 is a value, not an option.

    def parse_known_args(self, *given: Any, **options: Any) -> Any:
        """A command refuses what it doesn't know itself, so that the error points to its help."""
        arguments, unknown = super().parse_known_args(*given, **options)
        if unknown:
            near = get_close_matches(unknown[0].partition("=")[0], self._option_string_actions, 1)
            hint = f" (did you mean {near[0]}?)" if near and unknown[0].startswith("-") else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return arguments, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"geosample: error: {message}. See '{self.prog} --help'.\n")


def threshold(text: str) -> float | str:
    return text if text in _RULES else float(text)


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
        help="the folder for folds.png, scores.png, results.gpkg and report.html",
    )
    mapping = command(
        "map",
        "--rasters FILE... [--target COLUMN] --out DIR",
        "map a model's predictions over rasters, with its scores and a report",
        "plots.gpkg --rasters climate.tif soil.tif --target biomass --out biomass",
    )
    mapping.add_argument(
        "-o",
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for map.tif, results.gpkg and report.html",
    )
    _add_map_options(mapping.add_argument_group("map"))
    for sub in (evaluate, mapping):
        _add_model_options(sub.add_argument_group("model"), is_map=sub is mapping)
    for sub in (folds, evaluate, mapping):
        scheme = "knndm" if sub is mapping else "block"
        _add_presence_options(sub.add_argument_group("presences"), is_map=sub is mapping)
        _add_input_options(sub.add_argument_group("reading INPUT"))
        group = sub.add_argument_group(
            "scheme",
            "A distance is a number in the projected CRS's unit, or has a unit: m, km, ft, mi.",
        )
        group.add_argument(
            "--scheme",
            choices=SCHEMES,
            default=scheme,
            metavar="NAME",
            help=f"{', '.join(SCHEMES)} ({scheme})",
        )
        group.add_argument(
            "--seed",
            type=int,
            metavar="N",
            help="for the same result every time; else one is drawn and printed",
        )
        for keyword, options in SCHEME_OPTIONS.items():
            if not (sub is mapping and keyword == "domain"):
                group.add_argument(flag(keyword), default=argparse.SUPPRESS, **options)
    return parser


def _add_input_options(group: Any) -> None:
    add = group.add_argument
    add("--crs", help="the CRS of a table, or of a file that has none: 4326 for lon/lat")
    add("--raster-crs", metavar="CRS", help="the CRS of rasters that have none")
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
        help="columns or bands whose numbers are classes",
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
        help="leave out rows that lack a valid location, the target or a scheme's column",
    )


def _add_presence_options(group: Any, is_map: bool) -> None:
    add = group.add_argument
    add(
        "--presence",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="1 for a presence and 0 for background (the target)",
    )
    add(
        "--species",
        nargs="+",
        metavar="NAME",
        help="use only the records of this species, as in 'Lynx lynx'",
    )
    add(
        "--thin",
        metavar="DISTANCE",
        help="drop presences, or else rows, until none are this near"
        + "; 'cell' keeps one in each cell" * is_map,
    )
    if is_map:
        add("--background", type=int, metavar="N", help="cells to draw for presences alone (10000)")


def _add_map_options(group: Any) -> None:
    add = group.add_argument
    add(
        "--rasters",
        nargs="+",
        required=True,
        metavar="FILE",
        help="files, folders or patterns such as *.tif",
    )
    add("--names", nargs="+", metavar="NAME", help="other names for the bands, in order")
    add("--nodata", type=float, metavar="VALUE", help="a value that marks gaps in the rasters")
    add("--resample", action="store_true", help="read all layers on the grid of the first")
    add(
        "--shapes",
        choices=["cells", "mean"],
        metavar="HOW",
        help="a polygon or line gives its cells, or their mean (cells)",
    )
    add("--layers", nargs="+", metavar="NAME", help="the map's bands, such as prediction or mess")
    add("--level", type=float, metavar="SHARE", help="how often the intervals should hold (0.9)")


def _add_model_options(group: Any, is_map: bool) -> None:
    add = group.add_argument
    alone = "; without it, every row is a presence" * is_map
    add("--target", required=not is_map, metavar="COLUMN", help=f"what to predict{alone}")
    add(
        "--features",
        nargs="+",
        metavar="COLUMN",
        help="what to predict from "
        + ("(all bands)" if is_map else "(all columns but those that would leak)"),
    )
    add("--exclude", nargs="+", default=[], metavar="COLUMN", help="columns not to predict from")
    add(
        "--select",
        nargs="?",
        const="forward",
        choices=["forward", "backward", "exhaustive"],
        metavar="HOW",
        help="choose features within each fold: forward, backward or exhaustive (forward)",
    )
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
        help="such as roc_auc, tss or rmse; the first is the headline, and is mapped",
    )
    add(
        "--pos-label",
        metavar="CLASS",
        help="the positive class (the presence, or else the last in sorted order)",
    )
    add(
        "--threshold",
        type=threshold,
        metavar="VALUE",
        help=f"the probability that makes a positive, or a rule: {', '.join(_RULES)}",
    )
    add("--jobs", type=int, metavar="N", help="fit this many folds at once; -1 for all cores")
