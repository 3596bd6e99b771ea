"""Checks of zones and options, which need no map and so can be made before it is computed."""

from collections.abc import Collection
from typing import Any

import shapely

from geosample.core.arguments import one_of, refuse_unused
from geosample.core.errors import CRSError, argument, refuse_rows
from geosample.raster.coverage import Footprints
from geosample.raster.grids import Grid, window_shape
from geosample.space.sites import Sites

PER_KM2 = {"ha": 100.0, "km2": 1.0, "m2": 1e6, "acre": 1e6 / 4046.8564224}


def check_options(layers: Collection[str], per: str | None, *, has_classes: bool) -> None:
    one_of("per", per, [None, *PER_KM2])
    if has_classes:
        refuse_unused("to classes, whose areas are in km² (1 km² is 100 ha)", per=per)
    if "prediction" not in layers:
        raise ValueError(
            f"A summary by zone needs the layer 'prediction'. Add it to {argument('layers')}."
        )


def zone_polygons(zones: Any) -> Sites:
    polygons = Sites(zones, name := argument("zones"))
    if polygons.crs is None:
        raise CRSError(f"{name} has no CRS. Set the CRS that it is in, with zones.set_crs(...).")
    is_polygon = shapely.get_dimensions(polygons.shapes) == 2
    refuse_rows(~is_polygon, polygons.index, f"{name}: the geometry is not a polygon")
    polygons.crs_check  # noqa: B018 - raises for swapped or mislabelled coordinates
    return polygons


def footprints_on(grid: Grid, zones: Sites) -> Footprints:
    """The zones in the grid's cells. At least one must overlap the grid."""
    footprints = Footprints(zones.shapes, zones.crs, grid)
    if 0 in window_shape(footprints.window()):
        raise ValueError(
            f"The zones do not overlap the rasters, which have {grid}. Check the CRS of the zones."
        )
    return footprints
