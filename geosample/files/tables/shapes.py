"""Geometry written as text in a column: WKT, GeoJSON or hexadecimal WKB."""

import re
from collections.abc import Hashable

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from geosample.core.errors import CRSError, argument, listing, refuse_rows
from geosample.space.crs import crs_name

_WKB = r"(?:\\x|0x)?0[01][0-9a-f]{40,}"
SHAPE = re.compile(
    r"(?:SRID=\d+;)?(?:(?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)"
    r"\s*Z?M?\s*(?:\([-+\w\s.,()]*\)|EMPTY)"
    rf'|\{{.*"coordinates".*\}}|{_WKB}',
    re.IGNORECASE,
)
_USUAL_NAMES = ("geometry", "geom", "the_geom", "wkt", ".geo")


def shape_column(table: pd.DataFrame) -> Hashable | None:
    firsts = {name: values.dropna().head(20) for name, values in table.items()}
    found = [name for name, first in firsts.items() if any(map(_is_shape, first))]
    found = [name for name in found if str(name).lower() in _USUAL_NAMES] or found
    if len(found) > 1:
        raise ValueError(
            f"Several columns contain geometry: {listing(found)}. Name one 'geometry'."
        )
    return found[0] if found else None


def _is_shape(cell: object) -> bool:
    return isinstance(cell, str) and bool(SHAPE.fullmatch(cell))


def read_shapes(text: pd.Series, crs: CRS) -> gpd.GeoSeries:
    text = text.astype("string")
    codes = set(text.str.extract(r"^SRID=(\d+);", expand=False).dropna().astype(int))
    bare = text.str.replace(r"^(SRID=\d+;|\\x|0x)", "", regex=True)
    cells = bare.to_numpy(dtype=object, na_value=None)
    is_json, is_wkb = (bare.str.startswith(c).to_numpy(dtype=bool, na_value=False) for c in "{0")
    shapes = np.full(len(cells), None)
    for rows, read in (
        (is_json, shapely.from_geojson),
        (is_wkb, shapely.from_wkb),
        (~is_json & ~is_wkb, shapely.from_wkt),
    ):
        shapes[rows] = read(cells[rows], on_invalid="ignore")
    unread = shapely.is_missing(shapes) & text.notna().to_numpy()
    refuse_rows(unread, text.index, f"Column {text.name!r} has text that is not a valid geometry")
    for code in codes.union(shapely.get_srid(shapes).tolist()) - {0, -1}:
        if not crs.equals(CRS.from_epsg(code), ignore_axis_order=True):
            raise CRSError(
                f"The CRS of column {text.name!r} is EPSG:{code}, not {crs_name(crs)}. "
                f"Use {argument('crs', code)}."
            )
    return gpd.GeoSeries(shapes, index=text.index, crs=crs)
