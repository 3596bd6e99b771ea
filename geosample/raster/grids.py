"""Raster grids: the location and the ground area of each cell."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import scipy
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geosample.core.arrays import Array
from geosample.core.errors import CRSError
from geosample.raster.cell_areas import area_lattice
from geosample.space.crs import crs_name
from geosample.space.distance import transformer_input

if TYPE_CHECKING:
    from affine import Affine

Window: TypeAlias = tuple[slice, slice]

# Tolerances, in cells.
_SAME_PLACE = 0.01
_ROUNDING = 1e-7
_UNIFORM_AREAS = 0.99


def window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def overlap(a: Window, b: Window) -> Window | None:
    rows, columns = (
        slice(max(s.start, t.start), min(s.stop, t.stop)) for s, t in zip(a, b, strict=True)
    )
    return (rows, columns) if min(window_shape((rows, columns))) > 0 else None


def relative_to(window: Window, outer: Window) -> Window:
    """`window`, counted from the first row and column of `outer`."""
    rows, columns = (
        slice(s.start - t.start, s.stop - t.start) for s, t in zip(window, outer, strict=True)
    )
    return rows, columns


@lru_cache(maxsize=32)
def _transformer(source: CRS, target: CRS) -> Transformer:
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError as error:
        raise CRSError(
            f"PROJ has no transformation from {crs_name(source)} to {crs_name(target)}. Fix: give "
            "the data and the rasters geographic or projected CRSs of the same planet."
        ) from error


def crs_of_data(crs: CRS | None) -> CRS:
    """Check that data which is combined with rasters has a CRS."""
    if crs is None:
        raise CRSError(
            "The data has no CRS, so it cannot be aligned with the rasters. Fix: "
            "data = data.set_crs(..., allow_override=True) with its correct CRS."
        )
    return crs


def reprojected(xy: Array, source: CRS, target: CRS) -> Array:
    """The coordinates in another CRS. They are infinite outside that CRS's valid range."""
    if source is target or source == target:
        return xy
    x, y = transformer_input(xy)
    return np.column_stack(_transformer(source, target).transform(x, y, inplace=True))


@dataclass(frozen=True)
class Grid:
    """A grid of `shape` (rows, columns). `transform` maps (column, row) to (x, y) in `crs`."""

    crs: CRS
    transform: "Affine"
    shape: tuple[int, int]

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @cached_property
    def turn(self) -> float:
        """A full circle of longitude in the CRS's unit, or 0 if the CRS is not geographic."""
        size = self.crs.axis_info[0].unit_conversion_factor
        return round(2 * np.pi / size, 9) if self.crs.is_geographic else 0.0

    @cached_property
    def corners(self) -> Array:
        height, width = self.shape
        return self.place(np.array([0, 0, height, height]), np.array([0, width, width, 0]))

    def place(self, rows: Array, columns: Array) -> Array:
        """The x and y of fractional rows and columns."""
        t = self.transform
        return np.column_stack([t.a * columns + t.b * rows + t.c, t.d * columns + t.e * rows + t.f])

    def coarsened(self, shape: tuple[int, int]) -> "Affine":
        """The transform of a grid of `shape` with the same extent."""
        t, (down, across) = self.transform, np.divide(self.shape, shape).tolist()
        return type(t)(t.a * across, t.b * down, t.c, t.d * across, t.e * down, t.f)

    def centres(self, rows: Array, columns: Array, crs: CRS) -> Array:
        return reprojected(self.place(rows + 0.5, columns + 0.5), self.crs, crs)

    def in_cells(self, xy: Array) -> Array:
        """The fractional column and row of coordinates in the grid's CRS."""
        t = self.transform
        x, y = xy[:, 0] - t.c, xy[:, 1] - t.f
        if not (t.b or t.d):
            return np.column_stack([x / t.a, y / t.e])
        return np.column_stack([t.e * x - t.b * y, t.a * y - t.d * x]) / t.determinant

    def cells_at(self, xy: Array, crs: CRS) -> tuple[Array, Array, Array]:
        """Which points lie on the grid, and the row and column of each that does."""
        xy = reprojected(xy, crs, self.crs)
        with np.errstate(invalid="ignore"):
            if self.turn:
                x, slack = xy[:, 0], _ROUNDING * abs(self.transform.a)
                west, east = self.corners[:, 0].min() - slack, self.corners[:, 0].max() + slack
                turns = np.where((x < west) | (x > east), (x - west) // self.turn, 0)
                xy = np.column_stack([x - turns * self.turn, xy[:, 1]])
            return self.cells_holding(self.in_cells(xy))

    def cells_holding(self, at: Array) -> tuple[Array, Array, Array]:
        """Like `cells_at`, for fractional columns and rows."""
        size, t = np.array(self.shape[::-1]), self.transform
        inside = ((at >= -_ROUNDING) & (at <= size + _ROUNDING)).all(axis=1)
        # An edge belongs to the cell right of it or below it, whichever way the axes run.
        at = np.where([t.a < 0, t.e > 0], np.ceil(at[inside]) - 1, np.floor(at[inside]))
        columns, rows = at.clip(0, size - 1).astype(np.int64).T
        return inside, rows, columns

    def matches(self, other: "Grid") -> bool:
        """Whether the cells are the same, allowing for rounding and equivalent CRS definitions."""
        if self is other or self == other:
            return True
        if self.shape != other.shape:
            return False
        there = other.in_cells(reprojected(self.corners, self.crs, other.crs))
        return bool(np.abs(there - self.in_cells(self.corners)).max() <= _SAME_PLACE)

    def window_areas_km2(self, window: Window) -> Array:
        """The ground area in km² of each cell of a window, as an array of the window's shape."""
        lattice = self._area_lattice
        if lattice.shape == (self.shape[0], 1):
            return np.repeat(lattice[window[0]], window_shape(window)[1], axis=1)
        # Linear interpolation along each axis, as a matrix of weights for the lattice's nodes.
        down, across = (
            (1 - np.abs(np.c_[side] * (n - 1) / max(size - 1, 1) - np.arange(n))).clip(0)
            for side, size, n in zip(window, self.shape, lattice.shape, strict=True)
        )
        return down @ lattice @ across.T

    def areas_km2(self, rows: Array, columns: Array) -> Array:
        """The ground area in km² of the cells at these integer rows and columns."""
        lattice = self._area_lattice
        if lattice.shape == (self.shape[0], 1):
            return lattice[rows, 0]
        steps = (np.array(lattice.shape) - 1) / np.maximum(np.array(self.shape) - 1, 1)
        return scipy.ndimage.map_coordinates(
            lattice, [rows * steps[0], columns * steps[1]], order=1, mode="nearest"
        )

    @cached_property
    def is_uneven(self) -> bool:
        """Whether the ground areas of the cells differ by more than 1%."""
        return bool(self._area_lattice.min() < _UNIFORM_AREAS * self._area_lattice.max())

    def areas(self, rows: Array, columns: Array) -> Array | None:
        """Ground areas relative to the largest cell, as weights. None unless `is_uneven`."""
        if not self.is_uneven:
            return None
        return (self.areas_km2(rows, columns) / self._area_lattice.max()).clip(1e-12)

    @cached_property
    def _area_lattice(self) -> Array:
        return area_lattice(self.crs, self.transform, self.shape)

    def __str__(self) -> str:
        t, unit = self.transform, self.crs.axis_info[0].unit_name
        return (
            f"{self.shape[0]:,} by {self.shape[1]:,} cells of {np.hypot(t.a, t.d):.6g} "
            f"({unit}) from ({t.c:.10g}, {t.f:.10g}) in {crs_name(self.crs)}"
        )
