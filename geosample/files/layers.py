"""Frames in the form that a GeoPackage layer takes."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

_RESERVED_FIELDS = {"fid", "geom", "geometry"}


def field_names(wanted: list[Any], taken: list[str]) -> list[str]:
    """Names that differ from each other and from `taken` in any letter case, as SQLite needs."""
    used = _RESERVED_FIELDS | {name.lower() for name in taken}
    names = []
    for name in map(str, wanted):
        while name.lower() in used or not name:
            name += "_"
        used.add(name.lower())
        names.append(name)
    return names


def layer(columns: pd.DataFrame, geometry: Any, crs: Any) -> gpd.GeoDataFrame:
    table = columns.reset_index(drop=True).set_axis(field_names(list(columns), []), axis=1)
    for name, kind in table.dtypes.items():
        is_huge = kind.kind == "u" and (table[name] >= 2**63).any()
        if is_huge or kind.kind in "mc" or isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
            table[name] = table[name].astype("string")  # A GeoPackage has no such types.
        elif kind == np.float16:
            table[name] = table[name].astype(np.float32)
        elif isinstance(kind, pd.DatetimeTZDtype):
            table[name] = table[name].dt.tz_convert("UTC")  # Its times are in UTC.
    shapes = np.asarray(geometry, dtype=object)
    # Nor has it bare rings, on which GDAL crashes. WKB stores them as lines.
    rings = shapely.get_type_id(shapes) == shapely.GeometryType.LINEARRING
    if rings.any():
        shapes = shapes.copy()
        shapes[rings] = shapely.from_wkb(shapely.to_wkb(shapes[rings]))
    column = pd.DataFrame({"geometry": gpd.array.GeometryArray(shapes, crs)}, copy=False)
    return gpd.GeoDataFrame(pd.concat([table, column], axis=1), copy=False)


def as_multi(areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Areas as multipolygons throughout, since ArcGIS needs one geometry type in a layer."""
    parts, owner = shapely.get_parts(np.asarray(areas.geometry.array), return_index=True)
    is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    multi = np.full(len(areas), shapely.MultiPolygon(), dtype=object)
    shapely.multipolygons(parts[is_area], indices=owner[is_area], out=multi)
    return areas.set_geometry(gpd.array.from_shapely(multi, crs=areas.crs))
