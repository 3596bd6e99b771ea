"""Points from a table's coordinate columns."""

import re
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype
from pyproj import CRS
from pyproj.exceptions import CRSError as UnknownCRS

from geosample.core import numerals
from geosample.core.arguments import one_of
from geosample.core.arrays import Array
from geosample.core.columns import column, is_geometry
from geosample.core.errors import CRSError, argument, labels_of, listing, refuse_rows
from geosample.space.crs import check_degrees, could_be_degrees
from geosample.space.strays import stray_rows

_DEGREE_WORDS = {"lon": "lat", "long": "lat", "lng": "lat", "longitude": "latitude"}
_PLANE_WORDS = {"x": "y", "easting": "northing", "east": "north", "xcoord": "ycoord"}


def from_xy(
    table: pd.DataFrame | Mapping[str, ArrayLike] | Iterable[Mapping[str, object]],
    x: Hashable | None = None,
    y: Hashable | None = None,
    *,
    crs: CRS | str | int,
    keep: bool = False,
    decimal: Literal[".", ","] | None = None,
) -> gpd.GeoDataFrame:
    """Make a GeoDataFrame of points from a table's coordinate columns.

    Parameters
    ----------
    table : DataFrame, or anything `pandas.DataFrame` takes
    x, y : column names, optional
        By default they are detected by name, in any letter case: lon/lat, long, longitude, x/y,
        easting/northing, and longer names such as gauge_lon or decimalLongitude. Longitude and
        latitude may be text in degrees, minutes and seconds, with a sign or a hemisphere:
        47°36'22"N, W 122 19.9.
    crs : int, str or pyproj.CRS
        The CRS of the coordinates, such as 4326 for GPS longitude and latitude.
    keep : bool
        Keep the coordinate columns. They are dropped by default so that they are not used as
        features by accident.
    decimal : "." or ",", optional
        The decimal mark of coordinates given as text. Needed only if it is ambiguous ("1,234").

    Returns
    -------
    GeoDataFrame
        A point for each row, with the table's index.

    See Also
    --------
    project : Reproject the points to a CRS with accurate distances.

    Examples
    --------
    >>> gs.from_xy({"Lon": ["-122,33"], "Lat": ["47,61"], "city": ["Seattle"]}, crs=4326)
          city               geometry
    0  Seattle  POINT (-122.33 47.61)
    """
    if isinstance(table, str | PathLike):
        raise TypeError("table must be a table, not a path. To read a file, use gs.read_points.")
    table, crs = pd.DataFrame(table), known_crs(crs)
    coordinates = read_coordinates(table, x, y, crs, decimal)
    names, xy = list(coordinates), checked_xy(table, coordinates, crs)
    attributes = table.copy() if keep else table.drop(columns=names)
    if keep:
        attributes[names] = xy
    return gpd.GeoDataFrame(attributes, geometry=gpd.points_from_xy(*xy.T, crs=crs))


def checked_xy(table: pd.DataFrame, coordinates: pd.DataFrame, crs: CRS) -> Array:
    """The coordinates as an array, after checking that they are valid points for the table."""
    if "geometry" in table and not is_geometry(table["geometry"]):
        raise ValueError("The table already has a column named 'geometry'. Rename or drop it.")
    xy = coordinates.to_numpy()
    refuse_rows(
        ~np.isfinite(xy[:, 0] + xy[:, 1]), table.index, "A coordinate is missing or infinite"
    )
    if crs.is_geographic:
        out_of_range = ~could_be_degrees(xy)
        # A few bad rows, such as a total, rather than swapped columns or a wrong CRS.
        if out_of_range.mean() < 0.5:
            refuse_rows(
                out_of_range,
                table.index,
                "Longitude or latitude is out of range, or swapped,",
                error=CRSError,
            )
        check_degrees(xy)
    return xy


def misplaced(xy: Array, crs: CRS) -> Array:
    """A mask of the few rows with impossible coordinates: out of range, swapped, or at 0, 0."""
    known = np.isfinite(xy).all(axis=1)
    wrong = known & ~could_be_degrees(xy) if crs.is_geographic else np.zeros(len(xy), dtype=bool)
    if 2 * wrong.sum() >= known.sum():  # Dropping rows does not fix swapped columns or a wrong CRS.
        return np.zeros(len(xy), dtype=bool)
    others = known & ~wrong
    wrong[others] = stray_rows(crs, xy[others])
    return wrong


def matching_names(names: Iterable[Hashable], wanted: Hashable) -> list[Hashable]:
    """The exact name if present, else the names that differ in case, spaces or punctuation."""
    names = list(dict.fromkeys(names))
    if wanted in names:
        return [wanted]
    return [name for name in names if _normalised(name) == _normalised(wanted)]


def coordinate_columns(
    names: Iterable[Hashable], x: Hashable | None, y: Hashable | None, *, degrees: bool
) -> list[tuple[Hashable, Hashable]]:
    """The pairs of column names that are most likely to be x and y. Ties are all returned."""
    names = list(dict.fromkeys(names))
    xs = names if x is None else matching_names(names, x)
    ys = names if y is None else matching_names(names, y)
    if x is not None and y is not None:
        return [(a, b) for a in xs for b in ys if a != b]
    words = {name: _words(name) for name in names}
    ranked: dict[tuple[bool, bool], list[tuple[Hashable, Hashable]]] = {}
    for a in xs:
        for place, word in enumerate(words[a]):
            is_degree = word in _DEGREE_WORDS
            partners = _DEGREE_WORDS.values() if is_degree else [_PLANE_WORDS.get(word)]
            y_names = [(*words[a][:place], other, *words[a][place + 1 :]) for other in partners]
            for b in ys:
                if words[b] in y_names:
                    # Prefer names that match the type of CRS, and then names of one word.
                    ranked.setdefault((is_degree != degrees, len(words[a]) > 1), []).append((a, b))
    return ranked[min(ranked)] if ranked else []


def _named_as_lat_lon(x: Hashable, y: Hashable) -> bool:
    says_latitude = any(word in _DEGREE_WORDS.values() for word in _words(x))
    return says_latitude and any(word in _DEGREE_WORDS for word in _words(y))


def _words(name: Hashable) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def _normalised(name: Hashable) -> str:
    return "".join(_words(name))


def known_crs(crs: Any) -> CRS:
    try:
        return CRS.from_user_input(crs)
    except UnknownCRS:
        raise CRSError(
            f"{argument('crs', crs)} is not a known CRS. Give the CRS of the coordinates, such as "
            "4326 for lon/lat or 'EPSG:32610' for UTM zone 10N."
        ) from None


def read_coordinates(
    table: pd.DataFrame, x: Hashable | None, y: Hashable | None, crs: CRS, decimal: str | None
) -> pd.DataFrame:
    """The x and y columns as floats, with NaN for missing values."""
    one_of("decimal", decimal, [None, ".", ","])
    found = coordinate_columns(table.columns, x, y, degrees=crs.is_geographic)
    if len(found) != 1:
        problem = f"could be {listing(found)}" if found else f"are not among {listing(table, 30)}"
        asked = "".join(f" {axis}={name!r}" for axis, name in (("x", x), ("y", y)) if name)
        raise ValueError(
            f"The coordinate columns{asked} {problem}. Name them with {argument('x')} and "
            f"{argument('y')}."
        )
    if _named_as_lat_lon(*found[0]):
        raise CRSError(f"x is longitude and y is latitude, so {listing(found[0])} look swapped.")
    columns = [column(table, name, "coordinates") for name in found[0]]
    texts = {axis: numerals.tidy(c) for axis, c in enumerate(columns) if not is_numeric_dtype(c)}
    for axis, text in texts.items():
        if crs.is_geographic:
            columns[axis] = numerals.read_degrees(text, ("EW", "NS")[axis])
            bad = text[text.notna() & columns[axis].isna()]
        elif marks := numerals.possible_marks(text, decimal):
            usual = numerals.decimal_mark(texts.values())
            columns[axis] = numerals.read_numbers(text, marks, usual)
            continue
        else:
            bad = numerals.non_numbers(text, decimal)
        if len(bad):
            problem = "is not a valid angle" if crs.is_geographic else "mixes decimal marks"
            raise ValueError(
                f"Coordinate column {text.name!r} contains text that is not a number, or "
                f"{problem}: {listing(bad)} ({labels_of(bad.index)}). "
                "Write each coordinate as a plain decimal number."
            )
    xy = np.column_stack([c.to_numpy(dtype=float, na_value=np.nan) for c in columns])
    return pd.DataFrame(xy, table.index, list(found[0]), copy=False)
