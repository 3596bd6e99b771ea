"""The ground area of raster cells, in any CRS."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.space.distance import EARTH_RADIUS, is_earth, to_lon_lat, unit_vectors

if TYPE_CHECKING:
    from affine import Affine

# At this spacing, interpolation is off by about 0.01% on a Mercator map of the world.
_LATTICE_SPACING_METRES = 100_000
_MAX_LATTICE_NODES = 402
_DERIVATIVE_STEP_METRES = 10
# Two-point Gaussian quadrature along each side of a cell, which keeps large cells accurate.
_GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


def area_lattice(crs: CRS, transform: "Affine", shape: tuple[int, int]) -> Array:
    """The areas in km² of evenly spaced cells, from the first row and column to the last.

    The areas of the cells in between can be interpolated linearly. A plain lon/lat grid gets one
    value for every row, and a local CRS gets a single value.
    """
    t, unit = transform, crs.axis_info[0].unit_conversion_factor
    if not (crs.is_geographic or crs.is_projected):
        return np.full((1, 1), abs(t.determinant) * unit**2 / 1e6)
    metres = unit * EARTH_RADIUS if crs.is_geographic else unit
    cell_metres = metres * np.hypot([t.b, t.a], [t.e, t.d])
    if crs.is_geographic and not (t.b or t.d or crs.is_derived):
        n_nodes = np.array([shape[0], 1])
    else:
        needed = cell_metres * shape // _LATTICE_SPACING_METRES + 3
        n_nodes = np.minimum(shape, needed.clip(max=_MAX_LATTICE_NODES)).astype(int)
    axes = (np.linspace(0, size - 1, n) for size, n in zip(shape, n_nodes, strict=True))
    rows, columns = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    steps = _DERIVATIVE_STEP_METRES / cell_metres
    samples = [
        _area_per_cell(crs, t, rows + down, columns + across, steps)
        for down, across in product(_GAUSS_POINTS, repeat=2)
    ]
    areas = np.mean(samples, axis=0).reshape(n_nodes)
    off_map = ~np.isfinite(areas)  # Such as the corners of a Mollweide map.
    if off_map.all():
        return np.full((1, 1), cell_metres.prod() / 1e6)
    nearest = scipy.ndimage.distance_transform_edt(off_map, return_indices=True)[1]
    return areas[tuple(nearest)]


def _area_per_cell(crs: CRS, t: "Affine", rows: Array, columns: Array, steps: Array) -> Array:
    """The local scale in km² per cell, at fractional rows and columns."""

    def direction(down: Array, across: Array) -> Array:
        xy = np.column_stack([t.a * across + t.b * down + t.c, t.d * across + t.e * down + t.f])
        return unit_vectors(*to_lon_lat(crs, xy))

    with np.errstate(invalid="ignore"):
        here = direction(rows, columns)
        below, right = direction(rows + steps[0], columns), direction(rows, columns + steps[1])
        on_unit_sphere = np.linalg.norm(np.cross(right - here, below - here), axis=1) / steps.prod()
    # A CRS on a sphere, such as the MODIS grid, still has latitudes of the real, flattened Earth.
    body: Any = (CRS.from_epsg(4326) if is_earth(crs) else crs).ellipsoid
    eccentricity_squared = 1 - (body.semi_minor_metre / body.semi_major_metre) ** 2
    radii = body.semi_minor_metre / 1_000 / (1 - eccentricity_squared * here[:, 2] ** 2)
    return on_unit_sphere * radii**2
