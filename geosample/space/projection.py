"""Choosing a CRS that passes the check."""

from typing import Any, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from geopandas.array import GeometryArray
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array, batches
from geosample.core.errors import CRSError
from geosample.core.parallel import in_threads
from geosample.space.crs import check_crs
from geosample.space.distance import is_earth, unit_vectors
from geosample.space.geometry import geometry_of, outermost, refuse_non_finite, transformed
from geosample.space.sites import Sites

Frame = TypeVar("Frame", gpd.GeoDataFrame, gpd.GeoSeries)

_WGS84 = CRS.from_epsg(4326)
_POINTS_PER_JOB = 100_000
_MAX_UTM_ERROR = 0.005
_HEMISPHERE = np.cos(np.radians(75))
# Equal Earth centred on Greenwich, the Pacific and the Americas, with the longitude of each seam.
_WORLD_MAPS = {8857: 180.0, 8859: -30.0, 8858: 90.0}


def project(data: Frame, crs: CRS | str | int | None = None) -> Frame:
    """Return the data in a CRS whose distances are true, ready for blocks and buffers.

    Data that already passes the CRS check comes back unchanged. Otherwise it goes to its UTM zone
    if that is true to 0.5%, else to an equal-area projection centred on it, or to Equal Earth if
    it spans the world. Rows at 0, 0 that lie far from all others are refused.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
    crs : CRS, str or int, optional
        A CRS of your own choice, in any form pyproj takes. It must pass the check.

    Returns
    -------
    GeoDataFrame or GeoSeries
        A copy, with the same rows, order and index.

    See Also
    --------
    from_xy : Points from a table of coordinates.
    CRSError : What blocks and buffers raise on data that needs this.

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
    if (target := _target_crs(sites, crs)) is None:
        return data.copy()
    if not sites.all_points or shapely.has_z(sites.shapes).any():
        projected = transformed(data, target)
        _check_projected(Sites(projected), crs)
        return projected
    points = _moved_points(sites, target, crs)
    if isinstance(data, gpd.GeoSeries):
        return gpd.GeoSeries(points, data.index, name=data.name).__finalize__(data)
    return data.set_geometry(points)


def projected_points(xy: Array, index: pd.Index, crs: CRS) -> GeometryArray:
    """The points that `project` would give, without making them in `crs` first."""
    sites = Sites.of_points(xy, index, crs)
    if crs.is_geocentric or (target := _target_crs(sites, None)) is None:
        return gpd.points_from_xy(*xy.T, crs=crs)
    return _moved_points(sites, target, None)


def _target_crs(sites: Sites, asked: Any) -> Any:
    """None if the data may stay as it is."""
    sites.check_strays()
    if sites.crs_check.problem is None and asked is None:
        return None
    if not (sites.crs.is_projected or sites.crs.is_geographic):
        raise CRSError("The data is in a local CRS with no place on the Earth. Leave crs out.")
    if sites.crs.is_geographic and any(axis.direction == "west" for axis in sites.crs.axis_info):
        raise CRSError(
            f"{sites.crs.name} counts longitude westward, and programs differ on which axis comes "
            "first in it. Fix: give the data as east longitude and latitude, in a CRS that says so."
        )
    return _suitable_crs(sites) if asked is None else asked


def _moved_points(sites: Sites, crs: Any, asked: Any) -> GeometryArray:
    """As `to_crs`, but made anew from the coordinates, which is twice as fast."""
    target = transformed(gpd.GeoSeries.from_xy(*sites.xy[:1].T, crs=sites.crs), crs).crs
    transformer, xy = Transformer.from_crs(sites.crs, target, always_xy=True), sites.xy.copy("F")

    def move(rows: slice) -> None:
        xy[rows, 0], xy[rows, 1] = transformer.transform(*xy[rows].T)

    list(in_threads(move, list(batches(len(xy), _POINTS_PER_JOB))))
    refuse_non_finite(~np.isfinite(xy[:, 0] + xy[:, 1]), sites.index)
    _check_projected(Sites.of_points(xy, sites.index, target), asked)
    return gpd.points_from_xy(*xy.T, crs=target)


def _check_projected(sites: Sites, asked: Any) -> None:
    if problem := sites.crs_check.problem:
        raise CRSError(f"crs={asked!r} can't serve. Once in it: {problem}")


def _suitable_crs(sites: Sites) -> CRS:
    vertices = sites.vertices()
    # The extremes and a sample say as much about the extent as a million vertices do.
    sample = np.concatenate(
        [vertices[outermost(vertices)], vertices[:: max(1, len(vertices) // 20_000)]]
    )
    globe = _globe(sites.crs)
    lon, lat = _degrees(sites.crs, globe, sample)
    directions = unit_vectors(lon, lat)
    centre = _centre(directions)
    if (directions @ centre).min() < _HEMISPHERE:
        return _world_map(sites, globe)
    lon_0, lat_0 = np.degrees([np.arctan2(centre[1], centre[0]), np.arcsin(centre[2])])
    if (
        globe is _WGS84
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
        geodetic_crs=globe,
    )


def _globe(crs: Any) -> CRS:
    """Plain lon/lat on the CRS's planet: with no rotated pole or other meridian."""
    if is_earth(crs):
        return _WGS84
    body = crs.ellipsoid
    return CRS(proj="longlat", a=body.semi_major_metre, b=body.semi_minor_metre)


def _degrees(crs: CRS, globe: CRS, xy: Array) -> tuple[Array, Array]:
    try:
        return Transformer.from_crs(crs, globe, always_xy=True).transform(*xy.T)
    except ProjError as error:
        raise CRSError(
            f"PROJ can't convert {crs.name} to plain lon/lat. Fix: choose a projected CRS for it "
            "yourself, with gs.project(data, crs)."
        ) from error


def _centre(directions: Array) -> Array:
    """The middle of the extent, which unlike the mean is not drawn towards dense sampling."""
    middle = (directions.min(axis=0) + directions.max(axis=0)) / 2
    length = np.linalg.norm(middle)
    return middle / length if length > 1e-9 else directions[0]


def _world_map(sites: Sites, globe: CRS) -> CRS:
    """The Equal Earth map whose seam tears the fewest lines and polygons."""
    vertices, owner = shapely.get_coordinates(sites.shapes, return_index=True)
    lon = _degrees(sites.crs, globe, vertices)[0]

    def tears(code: int) -> int:
        from_seam = (lon - _WORLD_MAPS[code]) % 360
        off_seam = from_seam != 0
        jumps = np.abs(np.diff(from_seam[off_seam])) > 180
        return int((jumps & (np.diff(owner[off_seam]) == 0)).sum())

    world = CRS.from_epsg(min(_WORLD_MAPS, key=tears))
    if globe is _WGS84:
        return world
    return ProjectedCRS(world.coordinate_operation, name="Equal Earth", geodetic_crs=globe)
