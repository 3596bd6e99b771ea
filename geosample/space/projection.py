"""Choosing a CRS that passes the CRS check, and reprojecting to it."""

from typing import Any, TypeVar

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array
from geosample.core.errors import CRSError
from geosample.space.crs import check_crs, crs_name
from geosample.space.distance import is_earth, unit_vectors
from geosample.space.geometry import geometry_of, outermost, transformed
from geosample.space.sites import Sites

Frame = TypeVar("Frame", gpd.GeoDataFrame, gpd.GeoSeries)

_WGS84 = CRS.from_epsg(4326)
_MAX_UTM_ERROR = 0.005
_HEMISPHERE = np.cos(np.radians(75))
# Equal Earth centred on Greenwich, the Pacific and the Americas, with the longitude of each seam.
_WORLD_MAPS = {8857: 180.0, 8859: -30.0, 8858: 90.0}


def project(data: Frame, crs: CRS | str | int | None = None) -> Frame:
    """Reproject the data to a CRS with accurate distances, as blocks and buffers need.

    Data that already passes the CRS check is returned unchanged. Other data is projected to its
    UTM zone if the scale error is at most 0.5%. Otherwise an equal-area projection centred on the
    data is used, or Equal Earth for worldwide data. Rows at 0, 0 that lie far from all other rows
    raise an error.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
    crs : CRS, str or int, optional
        The CRS to use instead, in any form that pyproj accepts. It must pass the CRS check.

    Returns
    -------
    GeoDataFrame or GeoSeries
        A copy, with the same rows, order and index.

    See Also
    --------
    from_xy : Points from a table of coordinates.
    CRSError : Raised by blocks and buffers if the data needs reprojecting.

    Examples
    --------
    >>> fiji = gs.from_xy({"lon": [179.99, -179.99], "lat": [-17.0, -17.0]}, crs=4326)
    >>> west, east = gs.project(fiji).geometry
    >>> round(west.distance(east) / 1000, 1)
    2.1
    """
    source = geometry_of(data).crs
    if source is not None and source.is_geocentric:
        data = transformed(data, 4979)
    sites = Sites(data)
    sites.check_strays()
    if sites.crs_check.problem is None and crs is None:
        return data.copy()
    _check_projectable(sites.crs)
    projected = transformed(data, _suitable_crs(sites) if crs is None else crs)
    result = Sites(projected)
    if problem := result.crs_check.problem:
        raise CRSError(
            f"{crs_name(result.crs)} is unsuitable for this data. After reprojection: {problem}"
        )
    return projected


def _check_projectable(crs: CRS) -> None:
    if not (crs.is_projected or crs.is_geographic):
        raise CRSError("The data is in a local CRS, which cannot be reprojected. Leave crs out.")
    if crs.is_geographic and any(axis.direction == "west" for axis in crs.axis_info):
        raise CRSError(
            f"{crs.name} counts longitude westward, and programs disagree about its axis order. "
            "Fix: give the data as east longitude and latitude, in a matching CRS."
        )


def _suitable_crs(sites: Sites) -> CRS:
    vertices = sites.vertices()
    # The extremes and a sample are enough to describe the extent.
    sample = np.concatenate(
        [vertices[outermost(vertices)], vertices[:: max(1, len(vertices) // 20_000)]]
    )
    geographic = _plain_lon_lat(sites.crs)
    lon, lat = _degrees(sites.crs, geographic, sample)
    directions = unit_vectors(lon, lat)
    centre = _centre(directions)
    if (directions @ centre).min() < _HEMISPHERE:
        return _world_map(sites, geographic)
    lon_0, lat_0 = np.degrees([np.arctan2(centre[1], centre[0]), np.arcsin(centre[2])])
    if (
        geographic is _WGS84
        and -80 < lat_0 < 84
        and (directions @ centre).min() > np.cos(np.radians(20))
    ):
        utm = CRS.from_epsg((32601 if lat_0 >= 0 else 32701) + int((lon_0 + 180) // 6) % 60)
        xy = np.column_stack(Transformer.from_crs(4326, utm, always_xy=True).transform(lon, lat))
        if check_crs(utm, xy[outermost(xy)]).scale_error <= _MAX_UTM_ERROR:
            return utm
    lon_0, lat_0 = round(float(lon_0), 1), round(float(lat_0), 1)
    return ProjectedCRS(
        LambertAzimuthalEqualAreaConversion(lat_0, lon_0),
        name=f"Lambert azimuthal equal-area at lon {lon_0:g}, lat {lat_0:g}",
        geodetic_crs=geographic,
    )


def _plain_lon_lat(crs: Any) -> CRS:
    """A plain lon/lat CRS for the same planet, with no rotated pole or other prime meridian."""
    if is_earth(crs):
        return _WGS84
    body = crs.ellipsoid
    return CRS(proj="longlat", a=body.semi_major_metre, b=body.semi_minor_metre)


def _degrees(crs: CRS, geographic: CRS, xy: Array) -> tuple[Array, Array]:
    try:
        return Transformer.from_crs(crs, geographic, always_xy=True).transform(*xy.T)
    except ProjError as error:
        raise CRSError(
            f"PROJ cannot convert {crs.name} to plain lon/lat. Fix: choose a projected CRS "
            "yourself, with gs.project(data, crs)."
        ) from error


def _centre(directions: Array) -> Array:
    """The middle of the extent, which, unlike the mean, does not depend on sampling density."""
    middle = (directions.min(axis=0) + directions.max(axis=0)) / 2
    length = np.linalg.norm(middle)
    return middle / length if length > 1e-9 else directions[0]


def _world_map(sites: Sites, geographic: CRS) -> CRS:
    """The Equal Earth map whose seam cuts the fewest lines and polygons."""
    vertices, owner = shapely.get_coordinates(sites.shapes, return_index=True)
    lon = _degrees(sites.crs, geographic, vertices)[0]

    def n_crossings(code: int) -> int:
        from_seam = (lon - _WORLD_MAPS[code]) % 360
        off_seam = from_seam != 0
        jumps = np.abs(np.diff(from_seam[off_seam])) > 180
        return int((jumps & (np.diff(owner[off_seam]) == 0)).sum())

    world = CRS.from_epsg(min(_WORLD_MAPS, key=n_crossings))
    if geographic is _WGS84:
        return world
    return ProjectedCRS(world.coordinate_operation, name="Equal Earth", geodetic_crs=geographic)
