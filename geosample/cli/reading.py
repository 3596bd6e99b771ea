"""The options of `read_points`, for every command that reads a table or a GIS file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import geopandas as gpd

import geosample as gs
from geosample.core.errors import COMMAND_OPTIONS
from geosample.files.tables.sources import table_sources

_TABLE_OPTIONS = ("crs", "x", "y", "decimal", "encoding")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("input", type=Path, metavar="INPUT", help="a GIS file, CSV or workbook; may be zipped")
    add("--crs", help="the CRS of a table, or of a file without one: 4326 for lon/lat")
    add("--x", metavar="COLUMN", help="the longitude or easting column (found by name)")
    add("--y", metavar="COLUMN", help="the latitude or northing column (found by name)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="a table's text encoding (utf-8)")
    add("--layer", metavar="NAME", help="the layer, sheet or zipped table to read")
    add(
        "--missing",
        nargs="*",
        action="extend",
        metavar="VALUE",
        help="more values that mean 'missing'; with no value, codes such as -9999 stay numbers",
    )
    add("--drop-incomplete", action="store_true", help="drop rows that lack a required value")


def read_input(arguments: Namespace, **options: Any) -> gpd.GeoDataFrame:
    """Read INPUT. `options` are further arguments of `read_points`."""
    names = (*_TABLE_OPTIONS, "layer", "missing", "drop_incomplete")
    given = {name: getattr(arguments, name) for name in names}
    return gs.read_points(arguments.input, **given, **options)


def read_areas(path: Path, arguments: Namespace) -> gpd.GeoDataFrame:
    """Read a second file, such as --blocks. A table is read with the same options as INPUT."""
    names = _TABLE_OPTIONS if path.exists() and table_sources(path) else ()
    return gs.read_points(path, **{name: getattr(arguments, name) for name in names}, missing=())


def read_second_file(path: Path, layer: str | None, layer_option: str) -> gpd.GeoDataFrame:
    """Read a GIS file whose layer is chosen with `layer_option`, which messages then name."""
    options = dict(COMMAND_OPTIONS)
    COMMAND_OPTIONS["layer"] = layer_option
    try:
        return gs.read_points(path, layer=layer, missing=())
    finally:
        COMMAND_OPTIONS.update(options)
