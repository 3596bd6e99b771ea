"""Which points lie in each zone, from a column or from polygons."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array
from geosample.core.errors import refuse_rows
from geosample.domain.sampling import checked_polygons
from geosample.space.sites import Sites
from geosample.survey.observations import located_points, row_values


def polygons_beside(sites: Sites, polygons: Any, name: str) -> gpd.GeoSeries:
    """Polygons in the CRS of `sites`. In lon/lat, they are repeated 360° to the west and east."""
    placed = checked_polygons(sites.beside(polygons, name), name).series()
    if not placed.crs.is_geographic:
        return placed
    return pd.concat([placed.translate(shift) for shift in (0, -360, 360)])


def read_zones(
    table: pd.DataFrame, by: Any, is_labelled: Array
) -> tuple[Hashable, dict[Any, Array]]:
    """The name of the zones, and a mask of the labelled points in each zone."""
    if isinstance(by, gpd.GeoDataFrame | gpd.GeoSeries):
        points = located_points(table, "by")
        zones = polygons_beside(points, by, "by")
        zone_of, inside = shapely.STRtree(points.shapes).query(zones.array, "intersects")
        codes, names = pd.factorize(zones.index)
        masks = np.zeros((len(names), len(table)), dtype=bool)
        masks[codes[zone_of], inside] = True
        return by.index.name or "zone", dict(zip(names, masks[:, is_labelled], strict=True))
    values = row_values(table, by, "by")
    codes, names = pd.factorize(values.mask(values.astype(str).str.strip() == ""), sort=True)
    fix = "Give those points a zone, such as 'other'"
    refuse_rows((codes < 0) & is_labelled, table.index, "The zone is missing", fix)
    zone_name = "zone" if values.name in (None, "by") else values.name
    return zone_name, {name: codes[is_labelled] == at for at, name in enumerate(names)}
