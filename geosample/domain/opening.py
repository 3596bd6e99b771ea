"""Opening every `domain` and `new_data` argument."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import pandas as pd
import shapely

from geosample.core.aliases import Geometry
from geosample.core.arrays import Array
from geosample.core.columns import column_names
from geosample.core.errors import listing, refuse_rows
from geosample.domain.base import Domain
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.domain.polygons import PolygonDomain
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

DomainLike: TypeAlias = Geometry | shapely.Geometry | RasterLike


def open_domain(
    given: Any, sites: Sites | None, features: Sequence[Hashable] = (), name: str = "domain"
) -> Domain:
    """Open a domain with the given `features`, and with coordinates in the CRS of `sites`.

    If only the features matter, `sites` is None, and the coordinates are not reprojected.
    """
    if given is None:
        raise ValueError(f"{name} is required: the locations where the model will predict.")
    if is_raster_like(given):
        rasters = as_rasters(given)
        return RasterDomain(rasters, rasters.crs if sites is None else sites.crs, features, name)
    if features:
        columns = given.columns if isinstance(given, pd.DataFrame) else []
        if missing := [feature for feature in features if feature not in columns]:
            raise ValueError(
                f"{name} must be rasters, or a GeoDataFrame of points with the features, but it "
                f"lacks {listing(missing)}. Add them, or choose the features with features=."
            )
        if not len(given):
            raise ValueError(f"{name} is empty: it has no rows.")
        return PointDomain(given, sites, column_names(given, features, name), name)
    placed = Sites(given, name) if sites is None else sites.beside(given, name)
    dimensions = shapely.get_dimensions(placed.shapes)
    if dimensions.any():
        problem = f"{name} must be all points or all polygons, but is neither"
        refuse_rows(dimensions != 2, placed.index, problem)
        return PolygonDomain(placed)
    domain = PointDomain(
        given if isinstance(given, pd.DataFrame) else placed.frame({}), sites, [], name
    )
    domain.sites = placed
    return domain


def prediction_distances(sites: Sites, domain: Any, n_points: int | None) -> Array:
    """The distance from each point that represents the domain to its nearest row of the data."""
    if is_raster_like(domain):  # Only locations matter, so the grids may differ.
        domain = RasterDomain(as_rasters(domain), sites.crs, resample=True)
    opened = domain if isinstance(domain, Domain) else open_domain(domain, sites)
    places = NeighbourIndex(opened.matching_points(n_points), sites.metric)
    return sites.neighbours.nearest(places)[0]
