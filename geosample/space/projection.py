"""Choosing a CRS that passes the check."""

from typing import Any, TypeVar

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from geosample.arrays import Array
from geosample.errors import CRSError
from geosample.space.crs import judge
from geosample.space.geometry import geometry_of, outermost
from geosample.space.ruler import to_lon_lat, unit_vectors
from geosample.space.sites import Sites

Frame = TypeVar("Frame", gpd.GeoDataFrame, gpd.GeoSeries)

_MAX_UTM_ERROR = 0.005
_HEMISPHERE = np.cos(np.radians(75))
# Equal Earth centred on Greenwich, the Pacific and the Americas, with the longitude of each seam.
_WORLD_MAPS = {8857: 180.0, 8859: -30.0, 8858: 90.0}


def project(data: Frame, crs: Any = None) -> Frame:
    """Return the data in a CRS whose distances are true, ready for blocks and buffers.

    Data that already passes the CRS check comes back unchanged. Otherwise it goes to its UTM zone
    if that is true to 0.5%, else to an equal-area projection centred on it, or to Equal Earth if
    it spans the world.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
    crs : optional
        A CRS of your own choice, in any form pyproj takes. It must pass the check.

    Examples
    --------
    >>> fiji = gs.from_xy({"lon": [179.99, -179.99], "lat": [-17.0, -17.0]}, crs=4326)
    >>> west, east = gs.project(fiji).geometry
    >>> round(west.distance(east) / 1000, 1)
    2.1
    """
    source = geometry_of(data).crs
    if source is not None and source.is_geocentric:
        data = data.to_crs(4979)
    sites = Sites(data)
    if sites.verdict.objection is None and crs is None:
        return data.copy()
    if not (sites.crs.is_projected or sites.crs.is_geographic):
        raise CRSError("The data is in a local CRS with no place on the Earth. Leave crs out.")
    projected = data.to_crs(_suitable_crs(sites) if crs is None else crs)
    if objection := Sites(projected).verdict.objection:
        raise CRSError(f"crs={crs!r} can't serve. Once in it: {objection}")
    return projected


def _suitable_crs(sites: Sites) -> CRS:
    vertices = shapely.get_coordinates(sites.shapes)
    # The extremes and a sample say as much about the extent as a million vertices do.
    sample = np.concatenate(
        [vertices[outermost(vertices)], vertices[:: max(1, len(vertices) // 20_000)]]
    )
    lon, lat = to_lon_lat(sites.crs, sample)
    meridian: Any = sites.crs.prime_meridian
    lon = lon + np.degrees(meridian.longitude * meridian.unit_conversion_factor)
    directions = unit_vectors(lon, lat)
    centre = _centre(directions)
    if (directions @ centre).min() < _HEMISPHERE:
        return _world_map(sites)
    lon_0, lat_0 = np.degrees([np.arctan2(centre[1], centre[0]), np.arcsin(centre[2])])
    if -80 < lat_0 < 84 and (directions @ centre).min() > np.cos(np.radians(20)):
        utm = CRS.from_epsg((32601 if lat_0 >= 0 else 32701) + int((lon_0 + 180) // 6) % 60)
        xy = np.column_stack(Transformer.from_crs(4326, utm, always_xy=True).transform(lon, lat))
        if judge(utm, xy[outermost(xy)]).scale_error <= _MAX_UTM_ERROR:
            return utm
    lon_0, lat_0 = round(float(lon_0), 1), round(float(lat_0), 1)
    return ProjectedCRS(
        LambertAzimuthalEqualAreaConversion(lat_0, lon_0),
        name=f"Lambert azimuthal equal-area at lon {lon_0:g}, lat {lat_0:g}",
        geodetic_crs=CRS.from_epsg(4326),
    )


def _centre(directions: Array) -> Array:
    """The middle of the extent, which unlike the mean is not drawn towards dense sampling."""
    middle = (directions.min(axis=0) + directions.max(axis=0)) / 2
    length = np.linalg.norm(middle)
    return middle / length if length > 1e-9 else directions[0]


def _world_map(sites: Sites) -> CRS:
    """The Equal Earth map whose seam tears the fewest lines and polygons."""
    vertices, owner = shapely.get_coordinates(sites.shapes, return_index=True)
    lon = to_lon_lat(sites.crs, vertices)[0]

    def tears(code: int) -> int:
        from_seam = (lon - _WORLD_MAPS[code]) % 360
        off_seam = from_seam != 0
        jumps = np.abs(np.diff(from_seam[off_seam])) > 180
        return int((jumps & (np.diff(owner[off_seam]) == 0)).sum())

    return CRS.from_epsg(min(_WORLD_MAPS, key=tears))
