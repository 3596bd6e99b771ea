"""The locations of a frame's rows: a private copy of their geometry, index and CRS."""

from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array
from geosample.core.columns import per_row, snapshot
from geosample.core.errors import CRSError, refuse_rows
from geosample.space.crs import CRSCheck, check_crs, crs_name, defined_crs
from geosample.space.distance import DistanceMetric
from geosample.space.geometry import (
    centroids,
    geometry_of,
    outermost,
    probe_points,
    transformed,
    with_curved_edges,
)
from geosample.space.neighbours import NeighbourIndex
from geosample.space.strays import stray_rows
from geosample.space.units import Unit


class Sites:
    """Validated geometry that later edits to the user's frame do not affect."""

    def __init__(self, data: Any, name: str = "data") -> None:
        geometry = geometry_of(data, name)
        self.shapes = np.array(geometry.array, dtype=object)
        self.index = geometry.index.copy()
        self.crs: Any = defined_crs(geometry.crs)
        self.table = snapshot(data) if isinstance(data, pd.DataFrame) else None
        # Stored folds come as bare geometry, and may have buffers measured in a placeholder CRS.
        is_stored = self.crs is None and geometry.crs is not None and self.table is None
        self.unnamed_plane = geometry.crs if is_stored and geometry.crs.is_engineering else None
        self.xy, self.all_points, self.bounds = centroids(self.shapes, self.index, name, self.crs)

    def __len__(self) -> int:
        return len(self.xy)

    def __getstate__(self) -> dict[str, Any]:
        # Folds are sent to every worker, so the user's columns and the search trees are left out.
        # Points are sent as coordinates, which pickle about a hundred times faster.
        state = {**self.__dict__, "table": None}
        state.pop("neighbours", None)
        if "shapes" in state and self.all_points and not shapely.has_z(self.shapes).any():
            del state["shapes"]
        return state

    @cached_property
    def shapes(self) -> Array:
        return shapely.points(self.xy)

    @cached_property
    def crs_check(self) -> CRSCheck:
        return check_crs(self.crs, probe_points(self.xy, self.vertices(outermost(self.xy))))

    def vertices(self, rows: Array | slice = slice(None)) -> Array:
        return self.xy[rows] if self.all_points else shapely.get_coordinates(self.shapes[rows])

    @property
    def unit(self) -> Unit:
        return self.metric.unit

    @property
    def metric(self) -> DistanceMetric:
        return DistanceMetric(Unit("CRS units")) if self.unnamed_plane else self.crs_check.metric

    @cached_property
    def neighbours(self) -> NeighbourIndex:
        """A search index on the rows, with edge-to-edge distances."""
        return NeighbourIndex(self.xy, self.metric, None if self.all_points else self.shapes)

    def check_strays(self) -> None:
        """Raise if any rows are at 0, 0 and far from all other rows."""
        if self.crs is not None:
            refuse_rows(
                stray_rows(self.crs, self.xy),
                self.index,
                "The data lies at 0, 0 (in lon/lat or in its CRS), far from all its other rows,",
                "Missing coordinates are often written as zeros: drop or correct those rows. If "
                "a site is really there, move it by a few metres",
                CRSError,
            )

    def check_crs(self, *, edge_to_edge: bool = False) -> None:
        """Run before building any blocks, buffers, clusters or distance-matched folds."""
        self.check_strays()
        if self.crs_check.problem:
            raise CRSError(self.crs_check.problem)
        if edge_to_edge and not self.all_points and self.crs_check.metric.sphere is not None:
            raise CRSError(
                f"The data is in {crs_name(self.crs)}, whose scale error over the data reaches "
                f"{self.crs_check.scale_error:.0%}, so buffers on lines or polygons would be "
                "wrong. Fix: data = data.set_geometry(data.centroid), or work region by region "
                "with gs.project(region.to_crs(4326))."
            )

    def beside(self, other: Any, name: str) -> "Sites":
        """Validate another geometry argument, and reproject it to the CRS of these rows."""
        if isinstance(other, shapely.Geometry):
            other = gpd.GeoSeries([other], crs=self.crs)
        geometry = geometry_of(other, name)
        if defined_crs(geometry.crs) is None:
            raise CRSError(
                f"{name} has no CRS, so it cannot be aligned with data in {crs_name(self.crs)}. "
                f"Fix: {name} = {name}.set_crs(..., allow_override=True) with its correct CRS."
            )
        sites = Sites(other, name)
        sites.crs_check  # noqa: B018 - raises for swapped or mislabelled coordinates
        if sites.crs != self.crs:
            sites = Sites(transformed(with_curved_edges(geometry), self.crs, name), name)
        sites.crs_check = self.crs_check  # One metric measures both sets.
        return sites

    def subset(self, mask: Array) -> "Sites":
        """Some of the rows, measured with the same metric."""
        return self if mask.all() else self.beside(self.series(mask), "data")

    def values(self, given: Any, name: str) -> pd.Series:
        """One value per row, none missing, from a column name or from the values themselves."""
        return per_row(given, name, self.table, self.index)

    def series(self, rows: Array | slice = slice(None)) -> gpd.GeoSeries:
        return gpd.GeoSeries(self.shapes[rows].copy(), index=self.index[rows].copy(), crs=self.crs)

    def frame(self, columns: dict[str, Any], rows: Array | slice = slice(None)) -> gpd.GeoDataFrame:
        """A GeoDataFrame of the given arrays, with the geometry and index of `rows`."""
        geometry = self.series(rows)
        return gpd.GeoDataFrame(columns, index=geometry.index, geometry=geometry.array)

    def extent(self) -> str:
        x0, y0, x1, y1 = self.bounds
        return f"{self.unit.show(x1 - x0)} by {self.unit.show(y1 - y0)}"
