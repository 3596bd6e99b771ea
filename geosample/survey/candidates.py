"""A large random subset of a domain, on which a sample is then designed in bounded memory."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS

from geosample.core.arrays import Array, members
from geosample.space.crs import check_crs
from geosample.space.geometry import probe_points

_CANDIDATES_PER_POINT = 100
_MIN_CANDIDATES, _MAX_CANDIDATES = 100_000, 2_000_000
_MIN_PER_POINT_IN_A_STRATUM = 20


@dataclass
class Candidates:
    """The locations that a sample is drawn from. A small domain has all its locations here.

    Each candidate represents the area in `weights`, which add up to the exact area of each
    stratum. Its own cell has the area in `cell_areas`. `strata` are positions in `classes`, or all
    0. A map of numbers has `values`, and their exact mean over the domain in `mean_value`.
    In a domain of points, the candidates are the `rows` at `positions`.
    """

    xy: Array
    crs: Any
    weights: Array
    cell_areas: Array
    strata: Array
    area_unit: str = "km2"
    classes: pd.Index | None = None
    values: Array | None = None
    mean_value: float = np.nan
    expected_error: Array | None = None
    predictors: pd.DataFrame | None = None
    rows: gpd.GeoDataFrame | None = None
    positions: Array | None = None

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def by_stratum(self) -> list[Array]:
        return members(self.strata, 1 if self.classes is None else len(self.classes))

    def points(self, chosen: Array) -> gpd.GeoDataFrame:
        """Some candidates, as rows of the domain if it has rows."""
        if self.rows is not None and self.positions is not None:
            return self.rows.take(self.positions[chosen])
        return gpd.GeoDataFrame(geometry=gpd.points_from_xy(*self.xy[chosen].T), crs=self.crs)


def ground_coordinates(xy: Array, crs: CRS | None) -> Array:
    """Coordinates in which straight lines follow ground distance, also across 180°."""
    if crs is None:
        return xy
    return check_crs(crs, probe_points(xy, xy)).metric.place(xy)


def n_candidates(n_points: int) -> int:
    """Enough candidates that choosing them adds almost no variance to the estimates."""
    wanted = int(np.clip(_CANDIDATES_PER_POINT * n_points, _MIN_CANDIDATES, _MAX_CANDIDATES))
    return max(wanted, 2 * n_points)


class Reservoir:
    """A random subset of each stratum, by area, from locations that arrive in chunks.

    Each location has an exponential key divided by its area, and the smallest keys are kept. Given
    the first key that is left out, every location's probability is known (Cohen and Kaplan's rank
    conditioning).
    """

    def __init__(self, n_points: int) -> None:
        self._size = n_candidates(n_points)
        self._min_per_stratum = min(_MIN_PER_POINT_IN_A_STRATUM * n_points, self._size)
        self.areas: Counter[float] = Counter()
        self._total = 0.0
        self._limits: dict[float, float] = {}
        self._chunks: list[tuple[Array, ...]] = []
        self._n_new = 0

    def add(self, ids: Array, areas: Array, strata: Array, values: Array, draws: Array) -> None:
        """Offer locations, each with a standard exponential number in `draws`."""
        codes, found = pd.factorize(strata)
        self.areas.update(dict(zip(found.tolist(), np.bincount(codes, areas), strict=True)))
        self._total += float(areas @ values)
        keys = draws / areas
        kept = np.flatnonzero(keys < self._limits_of(found)[codes])
        self._chunks.append(tuple(column[kept] for column in (ids, areas, strata, values, keys)))
        self._n_new += len(kept)
        if self._n_new > self._size:
            self._trim()

    @property
    def mean_value(self) -> float:
        return self._total / sum(self.areas.values())

    def kept(self) -> pd.DataFrame:
        """The subset, in the order of its ids, with the area that each location represents."""
        self._trim()
        ids, areas, strata, values, _ = self._chunks[0]
        found, codes = np.unique(strata, return_inverse=True)
        weights = areas / -np.expm1(-areas * self._limits_of(found)[codes])
        exact = np.array([self.areas[stratum] for stratum in found.tolist()])
        weights *= (exact / np.bincount(codes, weights))[codes]
        columns = {"area": areas, "weight": weights, "stratum": strata, "value": values}
        return pd.DataFrame(columns, ids).sort_index()

    def _limits_of(self, strata: Array) -> Array:
        return np.array([self._limits.get(stratum, np.inf) for stratum in strata.tolist()])

    def _trim(self) -> None:
        columns = [np.concatenate(parts) for parts in zip(*self._chunks, strict=True)]
        strata, keys = columns[2], columns[4]
        size = max(self._size // len(self.areas), self._min_per_stratum)
        codes, found = pd.factorize(strata)
        for stratum, rows in zip(found.tolist(), members(codes, len(found)), strict=True):
            if len(rows) > size:
                self._limits[stratum] = np.partition(keys[rows], size)[size]
        kept = keys < self._limits_of(found)[codes]
        self._chunks, self._n_new = [tuple(column[kept] for column in columns)], 0
