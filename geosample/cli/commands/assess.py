"""The `geosample assess` command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

import geosample as gs
from geosample.cli import labelled_sample, reading
from geosample.cli.outputs import CommandOutputs, command_outputs
from geosample.cli.sample_files import OBSERVED
from geosample.cli.zones import named_zones
from geosample.core.arguments import refuse_unused
from geosample.core.errors import listing
from geosample.files.spreadsheets import write_csv
from geosample.files.tables.names import find_column, matching_columns
from geosample.files.tables.sources import has_rows
from geosample.raster.rasters import bands_of, files_of
from geosample.survey.raster_candidates import only_map_band

SUMMARY = "Estimate a map's accuracy and the true class areas or mean from a labelled sample."
USAGE = "INPUT [--observed COLUMN] [--out DIR]"
EXAMPLE = "points.gpkg --observed observed --out validation"

_TABLES = ("estimates.csv", "classes.csv", "error_matrix.csv")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--observed", default=OBSERVED, metavar="COLUMN", help="the true values (%(default)s)")
    add("-o", "--out", type=Path, metavar="DIR", help="a folder for all results, or a .html file")
    add("--mapped", metavar="COLUMN|RASTER", help="the map to assess, or 'none' (mapped)")
    add("--band", metavar="NAME", help="the band of the --mapped raster")
    add("--categorical", action="store_true", help="the values are class codes, even if over 20")
    add("--by", metavar="COLUMN|FILE", help="also estimate by zone: a column, or polygons")
    add("--zones-layer", metavar="NAME", help="the layer of the --by file")
    add("--zone-names", metavar="COLUMN", help="the column that names the --by polygons")
    add("--level", type=float, default=0.95, metavar="SHARE", help="the confidence level (0.95)")
    add = parser.add_argument_group("samples drawn with other software").add_argument
    add("--strata", metavar="COLUMN", help="the strata, or 'none' for a simple random sample")
    add(
        "--areas",
        metavar="FILE|COLUMN|TOTAL",
        help="a table of the strata's areas, the raster of strata, the column with the area that "
        "each point represents, or the total area of a simple random sample",
    )
    add("--area-unit", choices=["ha", "km2"], help="the unit of --areas, and of the CSV tables")
    reading.add_arguments(parser)


def run(arguments: Namespace) -> None:
    table, observed = labelled_sample.read_sample(arguments)
    strata = _column(table, arguments.strata, "--strata", default="stratum")
    mapped, by = _mapped(table, arguments), _zones(table, arguments)
    areas = _areas(table, strata, arguments)
    if isinstance(mapped, gs.Rasters) or isinstance(by, gpd.GeoSeries):
        table = labelled_sample.with_locations(table, arguments)
    if arguments.categorical:
        for name in matching_columns(table, [str(observed), str(mapped)]):
            table[name] = table[name].astype("category")
    is_measured = isinstance(areas, gs.Rasters) or (
        areas is None and "km2" in set(table.get("area_unit", ()))
    )
    inputs = [Path(given) for given in (arguments.areas, arguments.by) if given]
    inputs += [path for r in (mapped, areas) if isinstance(r, gs.Rasters) for path in files_of(r)]
    with command_outputs(arguments, None, inputs) as outputs:
        checked = gs.assess_map(
            table,
            observed=observed,
            mapped=mapped,
            strata=strata,
            areas=areas,
            by=by,
            level=arguments.level,
            area_unit=arguments.area_unit or ("ha" if is_measured else None),
        )
        print(checked)
        if checked.classes and checked.total_area and not checked.area_unit:
            outputs.notes.append("To report hectares, give the unit of --areas with --area-unit.")
        if arguments.out:
            _save(checked, arguments.out, outputs, arguments.overwrite)


def _column(table: pd.DataFrame, given: str | None, option: str, default: str) -> Hashable:
    if given is None:
        return default  # If the column is absent, assess_map explains the choices.
    return None if given.lower() == "none" else find_column(table, given, option)


def _is_file(table: pd.DataFrame, given: str | None, option: str) -> bool:
    """Whether an option names a file, rather than a column."""
    if given is None or given.lower() == "none" or matching_columns(table, [given]):
        return False
    if not Path(given).exists():
        raise ValueError(
            f"{option}: {given!r} is neither a file nor a column. The columns are "
            f"{listing(table, 30)}."
        )
    return True


def _mapped(table: pd.DataFrame, arguments: Namespace) -> Any:
    if not _is_file(table, arguments.mapped, "--mapped"):
        refuse_unused("unless --mapped is a raster", band=arguments.band)
        return _column(table, arguments.mapped, "--mapped", default="mapped")
    rasters = gs.Rasters(arguments.mapped)
    named = arguments.band and bands_of(rasters, [arguments.band], "--band")[0]
    band: Any = named or only_map_band(rasters, "mapped")
    return gs.Rasters(band, categorical=[band.name] if arguments.categorical else [])


def _zones(table: pd.DataFrame, arguments: Namespace) -> Any:
    if not _is_file(table, arguments.by, "--by"):
        options = {name: getattr(arguments, name) for name in ("zone_names", "zones_layer")}
        refuse_unused("unless --by is a file of polygons", **options)
        return arguments.by and find_column(table, arguments.by, "--by")
    shapes = reading.read_second_file(Path(arguments.by), arguments.zones_layer, "--zones-layer")
    return named_zones(shapes, arguments.zone_names)


def _areas(table: pd.DataFrame, strata: Hashable, arguments: Namespace) -> Any:
    if (given := arguments.areas) is None:
        return None
    with suppress(ValueError):
        return float(given)
    if not _is_file(table, given, "--areas"):
        return find_column(table, given, "--areas")
    if has_rows(path := Path(given)):
        return labelled_sample.read_stratum_areas(path, strata, arguments)
    return gs.Rasters(path)


def _save(checked: gs.Assessment, out: Path, outputs: CommandOutputs, overwrite: bool) -> None:
    if out.suffix.lower() == ".html":
        gs.report(checked, outputs.file(out), overwrite=overwrite)
        return
    outputs.folder(out)
    page, tables = outputs.file(out / "report.html"), _tables(checked)
    for name in _TABLES:
        if name in tables:
            write_csv(tables[name], outputs.file(out / name), overwrite)
        else:
            outputs.note_if_left_over(out / name)
    gs.report(checked, page, overwrite=overwrite)


def _tables(checked: gs.Assessment) -> dict[str, pd.DataFrame]:
    """The tables that apply to this kind of map, by file name."""
    tables = {}
    if checked._headline is not None:
        tables["estimates.csv"] = checked.summary().assign(level=checked.level)
    if checked.classes is not None:
        unit = checked.area_unit or ("as given" if checked.total_area else "share")
        classes = checked.class_report().assign(level=checked.level)
        is_area = classes.index.get_level_values("measure") == "area"
        tables["classes.csv"] = classes.assign(unit=[unit if a else "share" for a in is_area])
    if checked._headline == "accuracy":
        tables["error_matrix.csv"] = checked.confusion_matrix().add_prefix("observed ")
    return {name: table.reset_index(allow_duplicates=True) for name, table in tables.items()}
