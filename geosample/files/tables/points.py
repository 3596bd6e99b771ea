"""Reading a GIS file, a text table or a workbook as a GeoDataFrame."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pyproj import CRS

from geosample.core.aliases import FilePath
from geosample.core.arguments import one_of, refuse_unused
from geosample.core.errors import CRSError, argument, warn
from geosample.files.tables.column_types import read_table
from geosample.files.tables.header import choose_table, header_with_locations
from geosample.files.tables.layers import read_layer
from geosample.files.tables.missing import complete_rows, mask_missing
from geosample.files.tables.names import find_column, matching_columns
from geosample.files.tables.rows import RowParser
from geosample.files.tables.shapes import read_shapes, shape_column
from geosample.files.tables.sources import table_sources
from geosample.space.coordinates import (
    checked_xy,
    coordinate_columns,
    known_crs,
    misplaced,
    read_coordinates,
)
from geosample.space.crs import crs_name, defined_crs


def read_points(
    path: FilePath,
    *,
    crs: CRS | str | int | None = None,
    x: str | None = None,
    y: str | None = None,
    layer: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    categorical: str | Iterable[str] = (),
    labels: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    missing: str | float | Iterable[str | float] | None = None,
    drop_incomplete: bool = False,
    row_filter: Callable[[pd.DataFrame], ArrayLike] | None = None,
) -> gpd.GeoDataFrame:
    """Read a table, a workbook or a GIS file exactly as the command line does.

    A table may separate values with commas, semicolons, tabs, bars or spaces. It may have decimal
    commas, thousands separators, blank rows, R's row names and a title above the header. The header
    is the line that names the coordinates. Longitude and latitude may be angles such as
    ``47°24'16.6"N``. Without coordinate columns, a column of WKT, GeoJSON or hexadecimal WKB is
    the geometry. Dates are parsed if the order of day and month is clear, and codes such as ``007``
    stay text, unless most of the first 200 values of their column have decimals. A line with the
    wrong number of values raises an error that gives its number.

    Column names in the arguments match in any letter case.

    Parameters
    ----------
    path : str or Path
        A ``.csv``, ``.tsv``, ``.tab``, ``.txt`` or ``.dat`` file, plain or compressed (``.zip``,
        ``.gz``, ``.bz2``, ``.xz``); an ``.xlsx`` or ``.ods`` workbook; or any file that GeoPandas
        reads. Lines and polygons are read too. KML folders become a `folder` column.
    crs : int, str or pyproj.CRS, optional
        The CRS of the coordinates: 4326 for longitude and latitude. Required for a table, and for a
        GIS file that has no CRS.
    x, y : str, optional
        The coordinate columns of a table. By default they are found by name, as in `from_xy`.
    layer : str, optional
        The layer, sheet or zipped table to read. By default, the only one with coordinates, or
        ``occurrence.txt`` in a GBIF download.
    decimal : "." or ",", optional
        The decimal mark of a table. Required only if the values are ambiguous, as ``1,234`` is.
    encoding : str, optional
        The encoding of a text table, such as "cp1252". The default is UTF-8.
    categorical : str or list of str
        Columns to return as pandas categoricals. In a table that leaves other numbers unquoted, as
        R does, repeated whole numbers in quotes are categorical too.
    labels : str or list of str
        Columns that identify groups or periods. Values such as ``1.1`` and ``1.10`` stay distinct.
    numeric : str or list of str
        Columns of a table to read as numbers or dates even if they are quoted.
    missing : str, number or list, optional
        More values that mean "missing", in every column. Empty cells, ``NA``, ``N/A``, ``NaN`` and
        ``NULL`` in a table always do, except for ``NA`` among two-letter codes. So do nodata codes
        such as -9999 that are far from a column's other values, except in `categorical` and
        `labels`. With an empty list, nodata codes stay numbers. A number within ±360 is never a
        missing coordinate.
    drop_incomplete : bool
        Drop rows without a location, instead of raising an error. This also drops single rows whose
        longitude or latitude is out of range, and isolated rows at (0, 0).
    row_filter : callable, optional
        Takes the table and returns a boolean mask of the rows to keep. It runs before the
        coordinates are checked, so errors in the other rows do not matter.

    Returns
    -------
    GeoDataFrame
        All columns, including the coordinate columns, in the CRS of the file. The index of a table
        is its line numbers or sheet row numbers, so later errors point to the place in the file.

    Warns
    -----
    UserWarning
        If nodata codes are read as missing, rows are dropped, or one of several tables is chosen.

    See Also
    --------
    from_xy : Points from a table that is already in memory.
    project : Move the points to a CRS with true distances.

    Examples
    --------
    >>> from pathlib import Path
    >>> lines = ["Soil survey", "Lon;Lat;pH", "15,25;45,5;6,8", "15,5;45,75;NM"]
    >>> _ = Path("plots.csv").write_text("\\n".join(lines))
    >>> gs.read_points("plots.csv", crs=4326, missing="NM")
            Lon    Lat   pH            geometry
    line
    3     15.25  45.50  6.8  POINT (15.25 45.5)
    4     15.50  45.75  NaN  POINT (15.5 45.75)
    """
    path, given_crs = Path(path).expanduser(), None if crs is None else known_crs(crs)
    one_of("decimal", decimal, [None, ".", ","])
    categorical, labels, numeric = map(_as_list, (categorical, labels, numeric))
    missing_values = None if missing is None else _as_list(missing)
    if sources := table_sources(path, encoding):
        degrees = _required_crs(path, given_crs).is_geographic
        find_header = partial(header_with_locations, x=x, y=y, degrees=degrees)
        parser = RowParser(*choose_table(path, sources, layer, find_header))
        table = read_table(parser, degrees, decimal, missing_values, categorical, labels, numeric)
    else:
        refuse_unused("unless the file is a text table", encoding=encoding)
        table = read_layer(path, layer)
    if row_filter is not None:
        table = table.loc[np.asarray(row_filter(table), dtype=bool)].copy()
        if table.empty:
            raise ValueError(f"row_filter kept no rows of {path}.")
    for option, names in {"categorical": categorical, "labels": labels, "numeric": numeric}.items():
        for name in names:
            find_column(table, name, argument(option))

    coordinates: list[str] = []
    if isinstance(table, gpd.GeoDataFrame):
        refuse_unused("to a file with geometry", x=x, y=y, decimal=decimal)
        table = _with_crs(table, path, given_crs)
        crs = known_crs(table.crs)
    else:
        crs = _required_crs(path, given_crs)
        table, coordinates = _with_locations(table, crs, x, y, decimal)
    keep_codes = matching_columns(table, [*categorical, *labels])
    for note in mask_missing(table, missing_values, labels=keep_codes, coordinates=coordinates):
        warn(note)
    table = _located_rows(table, coordinates, crs, drop_incomplete)
    for label in matching_columns(table, categorical).union(table.select_dtypes("category")):
        table[label] = table[label].astype("category").cat.remove_unused_categories()
    if not coordinates:
        return table
    xy = checked_xy(table, table[coordinates], crs)
    return gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(*xy.T, crs=crs))


def _as_list(values: object) -> list[str]:
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value) for value in (values if is_several else [values])]  # type: ignore[attr-defined]


def _required_crs(path: Path, crs: CRS | None) -> CRS:
    if crs is None:
        raise CRSError(
            f"{path} has no CRS. Give the CRS of its coordinates, such as "
            f"{argument('crs', 4326)} for longitude and latitude."
        )
    return crs


def _with_crs(data: gpd.GeoDataFrame, path: Path, crs: CRS | None) -> gpd.GeoDataFrame:
    if defined_crs(data.crs) is None:
        return data.set_crs(_required_crs(path, crs), allow_override=True)
    if crs is not None and not crs.equals(data.crs, ignore_axis_order=True):
        raise CRSError(
            f"The CRS of {path} is {crs_name(data.crs)}, not {crs_name(crs)}. "
            f"Omit {argument('crs')}."
        )
    return data


def _with_locations(
    table: pd.DataFrame, crs: CRS, x: str | None, y: str | None, decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table with numeric coordinates and their names, or else with geometry and no names."""
    has_pair = x or y or coordinate_columns(table, x, y, degrees=crs.is_geographic)
    shapes = None if has_pair else shape_column(table)
    if shapes != "geometry":
        table = table.rename(columns={"geometry": "geometry_text"})
    if shapes is not None:
        geometry = read_shapes(table.pop(shapes), crs)
        return gpd.GeoDataFrame(table, geometry=geometry), []
    coordinates = read_coordinates(table, x, y, crs, decimal)
    table[list(coordinates)] = coordinates
    return table, list(coordinates)


def _located_rows(
    table: pd.DataFrame, coordinates: list[str], crs: CRS, drop: bool
) -> pd.DataFrame:
    xy = (table[coordinates] if coordinates else table.bounds).to_numpy(dtype=float)[:, :2]
    problems = {"A coordinate" if coordinates else "The geometry": ~np.isfinite(xy).all(axis=1)}
    if drop:  # Otherwise the CRS checks raise an error for these rows.
        problems["A valid location"] = misplaced(xy, crs)
    return complete_rows(table, problems, drop)
