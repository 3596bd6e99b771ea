"""The CRS check: whether a CRS gives accurate distances for the data, and if not, why."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from pyproj import CRS
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array
from geosample.core.errors import CRSError, argument
from geosample.space.distance import DistanceMetric, from_lon_lat, to_lon_lat, unit_of
from geosample.space.units import Unit

MAX_SCALE_ERROR = 0.05
# Equal-area projections defined on a sphere are off by up to 0.7% on the ellipsoid.
_MAX_AREA_ERROR = 0.01
# Data crosses the map's seam if two rows are this many times farther apart on the map than on the
# ground. Around the equator, that means a gap of under a quarter of the circle.
_MAX_DETOUR = 3
_UNDEFINED = re.compile(r"undefined[ _](cartesian[ _]|geographic[ _])?srs", re.IGNORECASE)
_PROJECT = "Fix: data = gs.project(data)"
_RELABEL = "data = gs.project(data.set_crs(4326, allow_override=True))"


@dataclass(frozen=True)
class CRSCheck:
    """The distance metric of a CRS, and any `problem` that rules out blocks and buffers."""

    metric: DistanceMetric
    problem: str | None = None
    scale_error: float = 0.0


def crs_name(crs: CRS | None) -> str:
    if crs is None:
        return "no CRS"
    code = crs.to_json_dict().get("id")
    return f"{code['authority']}:{code['code']} ({crs.name})" if code else str(crs.name)


def defined_crs(crs: CRS | None) -> CRS | None:
    """The CRS, or None if it is a placeholder that GeoPackage, GDAL or R writes for no CRS."""
    if crs is None or _UNDEFINED.search(crs.name):
        return None
    has_no_unit = any(
        not axis.unit_conversion_factor or (crs.is_engineering and axis.unit_name == "unknown")
        for axis in crs.axis_info[:2]
    )
    return None if has_no_unit else crs


def check_crs(crs: CRS | None, sample: Array) -> CRSCheck:
    """Check a CRS at coordinates that span the data. Raises if it has no usable distances."""
    if crs is None:
        raise CRSError(
            "The data has no CRS, so the unit of its coordinates is unknown. Fix: "
            "data = gs.project(data.set_crs(..., allow_override=True)) with the CRS of the "
            "coordinates, such as 4326 for lon/lat."
        )
    if crs.is_geographic:
        check_degrees(sample)
        return CRSCheck(
            DistanceMetric.great_circle(crs, Unit()),
            f"The data is in {crs_name(crs)}, a geographic CRS: its lon/lat degrees are not "
            f"distances. {_PROJECT}",
        )
    if crs.is_projected:
        try:
            return _check_projection(crs, sample)
        except ProjError as error:
            raise CRSError(
                f"The data is in {crs_name(crs)}, which PROJ cannot convert to lon/lat, so its "
                "distances cannot be checked. Fix: start from the data in lon/lat or another CRS, "
                "and use gs.project(data)."
            ) from error
    if any(part.is_engineering for part in (crs, *crs.sub_crs_list)):
        return CRSCheck(DistanceMetric(unit_of(crs)))
    kind = "geocentric" if crs.is_geocentric else f"a {crs.type_name}"
    fix = _PROJECT if crs.is_geocentric else "Fix: give the data a geographic or projected CRS."
    raise CRSError(f"The data is in {crs_name(crs)}, which is {kind}, not a projected CRS. {fix}")


def check_degrees(xy: Array) -> None:
    """Raise if the coordinates cannot be longitude and latitude."""
    if _all_degrees(xy):
        return
    found = f"The CRS is lon/lat, but {_describe_range(xy)}"
    if _all_degrees(xy[:, ::-1]):
        raise CRSError(
            f"{found}. Latitude cannot exceed 90, so longitude and latitude look swapped. Fix: "
            "swap them, so that x is longitude and y is latitude."
        )
    raise CRSError(f"{found}, which cannot be degrees. Fix: set the correct CRS of the values.")


def _check_projection(crs: CRS, sample: Array) -> CRSCheck:
    lon, lat = to_lon_lat(crs, sample)
    if _all_degrees(sample) or _all_degrees(sample[:, ::-1]):
        _check_not_degrees(crs, sample, lon, lat)
    axes = _tissot_axes(crs, lon, lat)
    if not np.isfinite(axes).all():
        raise CRSError(
            f"The data is in {crs_name(crs)}, but {_describe_range(sample)}, which is outside the "
            "valid range of that CRS. Fix: data = data.set_crs(..., allow_override=True) with the "
            "correct CRS of the values."
        )
    worst = float(axes.flat[np.abs(axes - 1).argmax()])
    error = abs(worst - 1)
    if error <= MAX_SCALE_ERROR:
        return _check_seam(crs, sample, error)
    if np.abs(axes.prod(axis=1) - 1).max() <= _MAX_AREA_ERROR:
        return CRSCheck(DistanceMetric.great_circle(crs, unit_of(crs)), None, error)
    problem = (
        f"The data is in {crs_name(crs)}, whose scale error over the data reaches {error:.0%} "
        f"(the limit is {MAX_SCALE_ERROR:.0%}): 10 km on this map is {10 / worst:.1f} km on the "
        f"ground. {_PROJECT}"
    )
    return CRSCheck(DistanceMetric.great_circle(crs, Unit()), problem, error)


def _check_seam(crs: CRS, sample: Array, error: float) -> CRSCheck:
    """A projection can be accurate at every row, but put neighbours at opposite map edges."""
    sphere = DistanceMetric.great_circle(crs, unit_of(crs))
    on_map = scipy.spatial.distance.pdist(sample)
    on_ground = sphere.distance(scipy.spatial.distance.pdist(sphere.place(sample)))
    across_seam = (on_map > _MAX_DETOUR * on_ground + sphere.radius / 1_000).nonzero()[0]
    if not len(across_seam):
        return CRSCheck(DistanceMetric(sphere.unit), None, error)
    pair = across_seam[on_ground[across_seam].argmin()]
    problem = (
        f"The data is in {crs_name(crs)}, and crosses the edge of that map: points "
        f"{sphere.unit.show(on_ground[pair])} apart on the ground are "
        f"{sphere.unit.show(on_map[pair])} apart on the map. {_PROJECT}"
    )
    return CRSCheck(replace(sphere, is_torn=True), problem, error)


def _check_not_degrees(crs: CRS, sample: Array, lon: Array, lat: Array) -> None:
    # Web Mercator is also valid in the open sea at 0, 0. A small cluster of fractional values there
    # is almost certainly in degrees.
    is_patch = (
        np.abs(sample).min(axis=0).max() > np.ptp(sample, axis=0).max() and (sample % 1).any()
    )
    if _outside_area(crs, lon, lat) or ("Pseudo-Mercator" in crs.name and is_patch):
        raise CRSError(
            f"The data is in {crs_name(crs)}, but its values look like degrees "
            f"({_describe_range(sample)}) and are outside its area of use. "
            f"Fix, if they are lon/lat: {argument('crs', 4326, python=_RELABEL)}"
        )


def _tissot_axes(crs: CRS, lon: Array, lat: Array) -> Array:
    """The largest and smallest scale factor of the projection at each point."""
    if not np.isfinite(lon + lat).all():
        return np.full((len(lon), 2), np.nan)
    geod: Any = crs.get_geod()
    lat = np.clip(lat, -89.9, 89.9)  # World maps stretch the pole itself into a line.
    azimuths = np.repeat([90.0, 0, 270, 180], len(lon))
    there = geod.fwd(np.tile(lon, 4), np.tile(lat, 4), azimuths, np.ones(len(azimuths)))
    places = from_lon_lat(crs, np.append(lon, there[0]), np.append(lat, there[1])).reshape(5, -1, 2)
    with np.errstate(invalid="ignore"):
        ahead, back = np.split((places[1:] - places[0]) * unit_of(crs).metres, 2)
        # At the map's seam, one of two opposite steps jumps to the other edge.
        is_shorter = np.hypot(*ahead.T).T <= np.hypot(*back.T).T
    jacobian = np.where(is_shorter[..., None], ahead, -back).transpose(1, 2, 0)
    if not np.isfinite(jacobian).all():
        return np.full((len(lon), 2), np.nan)
    return np.linalg.svd(jacobian, compute_uv=False)


def could_be_degrees(xy: Array) -> Array:
    return (np.abs(xy[:, 0]) <= 360) & (np.abs(xy[:, 1]) <= 90 + 1e-9)


def _all_degrees(xy: Array) -> bool:
    return bool(could_be_degrees(xy).all())


def _outside_area(crs: CRS, lon: Array, lat: Array) -> bool:
    area = crs.area_of_use
    if area is None and (code := crs.to_authority()):
        area = CRS.from_authority(*code).area_of_use  # Files often store a CRS without its area.
    if area is None:
        return False
    width = (area.east - area.west) % 360 or 360
    with np.errstate(invalid="ignore"):
        inside = ((lon - area.west) % 360 <= width) & (lat >= area.south) & (lat <= area.north)
    return not inside.any()


def _describe_range(xy: Array) -> str:
    (x0, y0), (x1, y1) = xy.min(axis=0), xy.max(axis=0)
    return f"x runs from {x0:.7g} to {x1:.7g} and y from {y0:.7g} to {y1:.7g}"
