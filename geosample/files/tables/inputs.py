"""Reading the user's file, and finding the columns they name."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from geosample.core.arguments import refuse_unused
from geosample.core.columns import column
from geosample.core.errors import CRSError, listing
from geosample.files.tables import gaps
from geosample.files.tables.header import NoHeaderError, find_header
from geosample.files.tables.layers import read_layer
from geosample.files.tables.options import ReadOptions, among
from geosample.files.tables.rows import Rows
from geosample.files.tables.shapes import read_shapes, shape_column
from geosample.files.tables.sources import Source, table_sources
from geosample.files.tables.tables import read_table
from geosample.space.coordinates import (
    checked_xy,
    coordinate_columns,
    known_crs,
    matching_names,
    misplaced,
    read_coordinates,
)
from geosample.space.crs import crs_name, defined_crs
from geosample.space.projection import projected_points

TABLE_OPTIONS = ("crs", "x", "y", "decimal", "encoding")


def read_input(path: Path, **given: Any) -> gpd.GeoDataFrame:
    """Any supported file, read as the fields of `ReadOptions` say."""
    options = ReadOptions(**given)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if sources := table_sources(path, options.encoding):
        table = _read_source(path, sources, options)
    else:
        refuse_unused("unless the input is a CSV", **{"--encoding": options.encoding})
        table = read_layer(path, options.layer)
    if isinstance(table, gpd.GeoDataFrame):
        return _complete(_with_crs(table, path, options), options)
    crs, x, y = _table_crs(path, options), options.x, options.y
    has_pair = x or y or coordinate_columns(table, x, y, degrees=crs.is_geographic)
    shapes = None if has_pair else shape_column(table)
    if shapes != "geometry":
        table = table.rename(columns={"geometry": "geometry_text"})
    if shapes is not None:
        geometry = read_shapes(table.pop(shapes), crs)
        return _complete(gpd.GeoDataFrame(table, geometry=geometry), options)
    coordinates = read_coordinates(table, x, y, crs, options.decimal)
    table[list(coordinates)] = coordinates
    table = _complete(table, options, *coordinates, crs=crs)
    xy = checked_xy(table, table[list(coordinates)], crs)
    if options.projected:
        points = projected_points(xy, table.index, crs)
    else:
        points = gpd.points_from_xy(*xy.T, crs=crs)
    return gpd.GeoDataFrame(table, geometry=points)


def read_areas(path: Path, options: dict[str, Any]) -> gpd.GeoDataFrame:
    """A second file. If it is a table, it is read as the input is."""
    shared = TABLE_OPTIONS if path.exists() and table_sources(path) else ()
    return read_input(path, **{name: options[name] for name in shared}, missing=())


def _table_crs(path: Path, options: ReadOptions) -> CRS:
    if options.crs is None:
        raise CRSError(f"{path} is a table, so give its CRS with --crs: 4326 for lon/lat.")
    return known_crs(options.crs)


def _read_source(path: Path, sources: list[Source], options: ReadOptions) -> pd.DataFrame:
    """The one sheet or member that has coordinates, or the one that the user chose."""
    degrees = _table_crs(path, options).is_geographic
    layers = [source.layer for source in sources]
    if layers == [None]:
        refuse_unused("to a table", **{"--layer": options.layer})
    elif options.layer is not None:
        sources = [s for s in sources if options.layer in (s.layer, Path(str(s.layer)).stem)]
    found, errors = [], []
    for source in sources:
        try:
            content = source.load()
            header = find_header(content, source.name, options.x, options.y, degrees)
            found.append((source, content, header))
        except (NoHeaderError, UnicodeError) as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    found = [entry for entry in found if entry[2].has_values] or found  # Not a sheet of notes.
    if len(found) != 1:
        choices = listing([source.layer for source, *_ in found] or layers, 20)
        raise ValueError(f"{path} has the tables {choices}. Choose one with --layer.")
    source, content, header = found[0]
    if len(sources) > 1:
        print(f"Read {source.name}")
    return read_table(Rows(content, header, source.name, source.unit), header, options, degrees)


def _with_crs(data: gpd.GeoDataFrame, path: Path, options: ReadOptions) -> gpd.GeoDataFrame:
    unused = {"--x": options.x, "--y": options.y, "--decimal": options.decimal}
    refuse_unused("to a file with geometry", **unused)
    given = None if options.crs is None else known_crs(options.crs)
    if defined_crs(data.crs) is None:
        if given is None:
            raise CRSError(f"{path} has no CRS. Give it with --crs: 4326 for lon/lat.")
        return data.set_crs(given, allow_override=True)
    if given is not None and not given.equals(data.crs, ignore_axis_order=True):
        raise CRSError(
            f"{path} says it is in {crs_name(data.crs)}, not {options.crs}. Leave --crs out."
        )
    return data


def _complete(
    table: pd.DataFrame, options: ReadOptions, *coordinates: Hashable, crs: CRS | None = None
) -> pd.DataFrame:
    """The table with its gaps marked and its classes declared, and no row that can't be used."""
    for name in options.categorical if options.bands else ():
        if not matching_names(table.columns, name):
            raise ValueError(
                f"--categorical: {name!r} is no band or column. The bands are "
                f"{listing(options.bands, 30)}."
            )
    classes = [find_column(table, name, "--categorical") for name in options.categorical]
    labels = among(table, options.labels).union(classes)
    gaps.mask_missing(table, options.missing, labels=labels, coordinates=coordinates)
    if coordinates:
        x, y = (gaps.is_gap(table[name]) for name in coordinates)
        lacking = {"A coordinate": x | y}
    else:
        lacking = {"The geometry": (table.geometry.isna() | table.geometry.is_empty).to_numpy()}
    if options.drop_incomplete:  # Otherwise the checks of the CRS refuse such rows.
        if coordinates:
            xy = table[list(coordinates)].to_numpy(dtype=float)
        else:
            xy, crs = shapely.bounds(np.asarray(table.geometry.array))[:, :2], table.crs
        lacking["A valid place"] = misplaced(xy, known_crs(crs))
    for option, name in options.required:
        lacking[f"{option} {name!r}"] = gaps.is_gap(table[find_column(table, name, option)])
    table = gaps.complete_rows(table, lacking, options.drop_incomplete)
    for label in [*classes, *table.select_dtypes("category")]:
        table[label] = table[label].astype("category").cat.remove_unused_categories()
    return table


def find_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """The column of that name, give or take letter case, spaces and punctuation."""
    found = matching_names(data.columns, name)
    if not found and "," in name:
        raise ValueError(f"{option}: there is no column {name!r}. Separate names with spaces.")
    if len(found) > 1:
        raise ValueError(f"{option}: {name!r} could be {listing(found)}. Spell it exactly.")
    return column(data, found[0] if found else name, option).name


def label_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """A column of classes or groups, in which no label is also spelled another way."""
    found = find_column(data, name, option)
    refuse_respellings(data[found], option)
    return found


def refuse_respellings(values: pd.Series, option: str) -> None:
    labels = pd.Series([label for label in values.unique() if isinstance(label, str)], dtype=object)
    twins = labels[labels.map(lambda label: label.strip().casefold()).duplicated(keep=False)]
    if len(twins):
        raise ValueError(
            f"{option}: column {values.name!r} has labels that differ only in case or spaces, "
            f"{listing(sorted(twins, key=str.casefold))}. Spell each one way."
        )
