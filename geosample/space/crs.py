"""The CRS check: whether a CRS gives true distances over the data, and if not, why."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array
from geosample.core.errors import CRSError
from geosample.space.distance import DistanceMetric, from_lon_lat, to_lon_lat, unit_of
from geosample.space.units import Unit

MAX_SCALE_ERROR = 0.05
# Equal-area projections defined on a sphere are off by up to 0.7% on the ellipsoid.
_MAX_AREA_ERROR = 0.01
# A map of the whole equator is torn once the gap across its seam is under a quarter of it.
_MAX_DETOUR = 3
_UNDEFINED = re.compile(r"undefined[ _](cartesian[ _]|geographic[ _])?srs", re.IGNORECASE)
_PROJECT = "Fix: data = gs.project(data)"
_RELABEL = "Fix, if they are lon/lat: data = gs.project(data.set_crs(4326, allow_override=True))"


@dataclass(frozen=True)
class CRSCheck:
    """How to measure in a CRS, and why blocks and buffers can't be built in it, if so."""

    metric: DistanceMetric
    problem: str | None = None
    scale_error: float = 0.0


def crs_name(crs: CRS | None) -> str:
    if crs is None:
        return "no CRS"
    code = crs.to_json_dict().get("id")
    return f"{code['authority']}:{code['code']} ({crs.name})" if code else str(crs.name)


def defined_crs(crs: CRS | None) -> CRS | None:
    """None for the placeholders that GeoPackage, GDAL and R write where there is no CRS."""
    if crs is None or _UNDEFINED.search(crs.name):
        return None
    has_no_unit = any(
        not axis.unit_conversion_factor or (crs.is_engineering and axis.unit_name == "unknown")
        for axis in crs.axis_info[:2]
    )
    return None if has_no_unit else crs


def check_crs(crs: CRS | None, probes: Array) -> CRSCheck:
    """Check a CRS at coordinates that span the data. Raises where nothing can be measured."""
    if crs is None:
        raise CRSError(
            "The data has no CRS, so the unit of its coordinates is unknown. Fix: "
            "data = gs.project(data.set_crs(..., allow_override=True)) with the CRS they are in, "
            "4326 for lon/lat."
        )
    if crs.is_geographic:
        check_degrees(probes)
        return CRSCheck(
            DistanceMetric.great_circle(crs, Unit()),
            f"The data is in {crs_name(crs)}, a geographic CRS: its lon/lat degrees are not "
            f"distances. {_PROJECT}",
        )
    if crs.is_projected:
        try:
            return _check_projection(crs, probes)
        except ProjError as error:
            raise CRSError(
                f"The data is in {crs_name(crs)}, which PROJ can't convert to lon/lat, so its "
                "distances can't be checked. Fix: start from the data in lon/lat or another CRS, "
                "and use gs.project(data)."
            ) from error
    if any(part.is_engineering for part in (crs, *crs.sub_crs_list)):
        return CRSCheck(DistanceMetric(unit_of(crs)))
    kind = "geocentric" if crs.is_geocentric else f"a {crs.type_name}"
    fix = _PROJECT if crs.is_geocentric else "Fix: give the data a geographic or projected CRS."
    raise CRSError(f"The data is in {crs_name(crs)}, which is {kind}, not a map plane. {fix}")


def check_degrees(xy: Array) -> None:
    """Refuse coordinates that can't be longitude and latitude."""
    if _fit_degrees(xy):
        return
    found = f"The CRS is lon/lat, but {_span(xy)}"
    if _fit_degrees(xy[:, ::-1]):
        raise CRSError(
            f"{found}, and latitude ends at 90: longitude and latitude look swapped. Fix: swap "
            "them, so that x is longitude and y is latitude."
        )
    raise CRSError(f"{found}, which can't be degrees. Fix: give the CRS the values are really in.")


def _check_projection(crs: CRS, probes: Array) -> CRSCheck:
    lon, lat = to_lon_lat(crs, probes)
    if _fit_degrees(probes) or _fit_degrees(probes[:, ::-1]):
        _refuse_mislabelled(crs, probes, lon, lat)
    axes = _tissot_axes(crs, lon, lat)
    if not np.isfinite(axes).all():
        raise CRSError(
            f"The data is in {crs_name(crs)}, but {_span(probes)}, which is off that CRS's map. "
            "Fix: data = data.set_crs(..., allow_override=True) with the CRS the values are "
            "really in."
        )
    worst = float(axes.flat[np.abs(axes - 1).argmax()])
    error = abs(worst - 1)
    if error <= MAX_SCALE_ERROR:
        return _check_seam(crs, probes, error)
    if np.abs(axes.prod(axis=1) - 1).max() <= _MAX_AREA_ERROR:
        return CRSCheck(DistanceMetric.great_circle(crs, unit_of(crs)), None, error)
    problem = (
        f"The data is in {crs_name(crs)}, whose scale error over the data reaches {error:.0%} "
        f"(the limit is {MAX_SCALE_ERROR:.0%}): 10 km on this map is {10 / worst:.1f} km on the "
        f"ground. {_PROJECT}"
    )
    return CRSCheck(DistanceMetric.great_circle(crs, Unit()), problem, error)


def _check_seam(crs: CRS, probes: Array, error: float) -> CRSCheck:
    """A map can be true at every row, yet put neighbours at its opposite edges."""
    sphere = DistanceMetric.great_circle(crs, unit_of(crs))
    pairs = np.triu_indices(len(probes), 1)
    on_map, chords = (
        np.linalg.norm(places[pairs[0]] - places[pairs[1]], axis=1)
        for places in (probes, sphere.place(probes))
    )
    on_ground = sphere.distance(chords)
    torn = (on_map > _MAX_DETOUR * on_ground + sphere.radius / 1_000).nonzero()[0]
    if not len(torn):
        return CRSCheck(DistanceMetric(sphere.unit), None, error)
    pair = torn[on_ground[torn].argmin()]
    problem = (
        f"The data is in {crs_name(crs)}, and lies across the edge of that map: places "
        f"{sphere.unit.show(on_ground[pair])} apart on the ground are "
        f"{sphere.unit.show(on_map[pair])} apart on it. {_PROJECT}"
    )
    return CRSCheck(replace(sphere, is_torn=True), problem, error)


def _refuse_mislabelled(crs: CRS, probes: Array, lon: Array, lat: Array) -> None:
    # Web Mercator covers the open sea at 0, 0 too, where a patch of fractions can only be degrees.
    is_patch = (
        np.abs(probes).min(axis=0).max() > np.ptp(probes, axis=0).max() and (probes % 1).any()
    )
    if _outside_area(crs, lon, lat) or ("Pseudo-Mercator" in crs.name and is_patch):
        raise CRSError(
            f"The data is in {crs_name(crs)}, but its values look like degrees ({_span(probes)}) "
            f"and lie where that CRS is not used. {_RELABEL}"
        )


def _tissot_axes(crs: CRS, lon: Array, lat: Array) -> Array:
    """The greatest and least map length of one unit on the ground, at each point."""
    if not np.isfinite(lon + lat).all():
        return np.full((len(lon), 2), np.nan)
    geod: Any = crs.get_geod()
    lat = np.clip(lat, -89.9, 89.9)  # World maps stretch the pole itself into a line.
    azimuths = np.repeat([90.0, 0, 270, 180], len(lon))
    there = geod.fwd(np.tile(lon, 4), np.tile(lat, 4), azimuths, np.ones(len(azimuths)))
    places = from_lon_lat(crs, np.append(lon, there[0]), np.append(lat, there[1])).reshape(5, -1, 2)
    with np.errstate(invalid="ignore"):
        ahead, back = np.split((places[1:] - places[0]) * unit_of(crs).metres, 2)
        # At the map's seam one of two opposite steps jumps to the far side.
        is_shorter = np.hypot(*ahead.T).T <= np.hypot(*back.T).T
    jacobian = np.where(is_shorter[..., None], ahead, -back).transpose(1, 2, 0)
    if not np.isfinite(jacobian).all():
        return np.full((len(lon), 2), np.nan)
    return np.linalg.svd(jacobian, compute_uv=False)


def could_be_degrees(xy: Array) -> Array:
    return (np.abs(xy[:, 0]) <= 360) & (np.abs(xy[:, 1]) <= 90 + 1e-9)


def _fit_degrees(xy: Array) -> bool:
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


def _span(xy: Array) -> str:
    (x0, y0), (x1, y1) = xy.min(axis=0), xy.max(axis=0)
    return f"x runs from {x0:.7g} to {x1:.7g} and y from {y0:.7g} to {y1:.7g}"
