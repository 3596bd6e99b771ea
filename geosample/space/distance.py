"""How distance is measured in a CRS: in the plane, or along great circles."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS, Transformer

from geosample.core.arrays import Array
from geosample.space.units import Unit

EARTH_RADIUS = 6_371_000


@lru_cache(maxsize=32)
def _to_geodetic(crs: CRS) -> tuple[Transformer, float]:
    geodetic: Any = crs.geodetic_crs
    degrees = float(np.degrees(geodetic.axis_info[0].unit_conversion_factor))
    return Transformer.from_crs(crs, geodetic, always_xy=True), round(degrees, 12)


def to_lon_lat(crs: CRS, xy: Array) -> tuple[Array, Array]:
    """Longitude and latitude in degrees, on the CRS's own datum."""
    transformer, degrees = _to_geodetic(crs)
    x, y = transformer_input(xy)
    lon, lat = transformer.transform(x, y, inplace=True)
    return np.multiply(lon, degrees), np.multiply(lat, degrees)


def from_lon_lat(crs: CRS, lon: Array, lat: Array) -> Array:
    transformer, degrees = _to_geodetic(crs)
    x, y = transformer_input(np.column_stack([lon, lat]) / degrees)
    return np.column_stack(transformer.transform(x, y, direction="INVERSE"))


def transformer_input(xy: Array) -> Any:
    """A copy of x and y. One point becomes lists, since older pyproj takes it for a scalar."""
    return xy.T.tolist() if len(xy) == 1 else np.array(xy.T, dtype=float, order="C")


def unit_vectors(lon: Array, lat: Array) -> Array:
    lon, lat = np.radians(lon), np.radians(lat)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def is_earth(crs: CRS) -> bool:
    """Whether a geographic or projected CRS belongs to the Earth, and not to another planet."""
    body: Any = crs.ellipsoid
    return abs(body.semi_major_metre / EARTH_RADIUS - 1) < 0.01


def unit_of(crs: CRS) -> Unit:
    axis = crs.axis_info[0]
    return Unit.sized(axis.unit_name, axis.unit_conversion_factor)


@dataclass(frozen=True)
class DistanceMetric:
    """Converts coordinates to a space where Euclidean distance preserves the order of distances.

    For a sphere that is 3D space, where a chord converts to an arc. The same KD-tree search then
    works for the plane and for the sphere.
    """

    unit: Unit = field(default_factory=Unit)
    sphere: CRS | None = None
    radius: float = 0.0
    # Whether the data crosses the seam of a projection that is otherwise accurate.
    is_torn: bool = False

    @classmethod
    def great_circle(cls, crs: CRS, unit: Unit) -> "DistanceMetric":
        body: Any = crs.ellipsoid
        mean_radius = (2 * body.semi_major_metre + body.semi_minor_metre) / 3
        return cls(unit, crs, mean_radius / unit.metres)

    def place(self, xy: Array) -> Array:
        if self.sphere is None:
            return xy
        return self.radius * unit_vectors(*to_lon_lat(self.sphere, xy))

    def chord(self, distance: float) -> float:
        if self.sphere is None:
            return distance
        if distance >= np.pi * self.radius:
            return 3 * self.radius
        return float(2 * self.radius * np.sin(distance / (2 * self.radius)))

    def distance(self, chords: Array) -> Array:
        if self.sphere is None:
            return chords
        arcs = 2 * self.radius * np.arcsin(np.minimum(chords / (2 * self.radius), 1))
        return np.where(np.isinf(chords), np.inf, arcs)
