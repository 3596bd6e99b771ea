"""Convert data frames to the names and types that a GeoPackage layer allows."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

_RESERVED_FIELDS = {"fid", "geom", "geometry"}


def field_names(wanted: list[Any], taken: list[str]) -> list[str]:
    """Make names unique and different from `taken`, ignoring letter case as SQLite does."""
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
    table = table.infer_objects()  # Otherwise the first batch of rows would decide a field's type.
    for name, kind in table.dtypes.items():
        is_huge = kind.kind == "u" and (table[name] >= 2**63).any()
        if is_huge or kind.kind in "mc" or isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
            table[name] = table[name].astype("string")  # A GeoPackage has no such types.
        elif kind == np.float16:
            table[name] = table[name].astype(np.float32)
        elif isinstance(kind, pd.DatetimeTZDtype):
            table[name] = table[name].dt.tz_convert("UTC")  # A GeoPackage stores times in UTC.
    shapes = np.asarray(geometry, dtype=object)
    # GDAL crashes on a LinearRing. A round trip through WKB converts it to a LineString.
    rings = shapely.get_type_id(shapes) == shapely.GeometryType.LINEARRING
    if rings.any():
        shapes = shapes.copy()
        shapes[rings] = shapely.from_wkb(shapely.to_wkb(shapes[rings]))
    column = pd.DataFrame({"geometry": gpd.array.GeometryArray(shapes, crs)}, copy=False)
    return gpd.GeoDataFrame(pd.concat([table, column], axis=1), copy=False)


def as_multi(areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Convert all areas to multipolygons, because ArcGIS needs one geometry type per layer."""
    parts, owner = shapely.get_parts(np.asarray(areas.geometry.array), return_index=True)
    is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    multi = np.full(len(areas), shapely.MultiPolygon(), dtype=object)
    shapely.multipolygons(parts[is_area], indices=owner[is_area], out=multi)
    return areas.set_geometry(gpd.array.from_shapely(multi, crs=areas.crs))
