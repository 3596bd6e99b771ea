"""Spatial thinning: removing rows that are too close to each other."""

import re
from pathlib import Path
from typing import Any, TypeVar, cast

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy

from geosample.core.aliases import ColumnOrValues
from geosample.core.arguments import Seed, resolve_seed
from geosample.core.arrays import Array, members
from geosample.core.errors import count, warn
from geosample.domain.cells import RasterDomain
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites
from geosample.space.units import Distance, Unit

Records = TypeVar("Records", gpd.GeoDataFrame, gpd.GeoSeries)

# Pairs are listed only while the rows that share a grid cell make no more than this many.
_PAIRS_AT_ONCE = 200_000
_PAIRS_PER_ROW = 3
_MAX_REMAINING_SHARE = 0.99
_CELL_HASH = np.array([1, 2_654_435_761, 7_046_029_254_386_353_131])


def thin(
    data: Records,
    distance: Distance | RasterLike,
    *,
    by: ColumnOrValues | None = None,
    priority: ColumnOrValues | None = None,
    random_state: Seed = None,
) -> Records:
    """Drop rows until no two lie within a distance, keeping as many rows as possible.

    Rows with the fewest neighbours are kept first. No dropped row could be added back without
    breaking the minimum distance. Memory use is linear in the number of rows.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
        The records. Lines and polygons are measured edge to edge.
    distance : distance or rasters
        Kept rows are farther apart than this; 0 drops only rows at the same place. Given rasters,
        one row is kept in each cell, in any CRS. A line or polygon then belongs to the cell of its
        centroid. Rows outside the grid are all kept, with a warning.
    by : column name or values, optional
        Thin the rows of each value, such as each species, separately.
    priority : column name or values, optional
        Numbers, dates or ordered categories. A row is dropped only in favour of a row with the same
        or a higher priority.
    random_state : int, Generator or RandomState, optional
        Breaks ties. The seed is kept in the result's ``attrs["random_state"]``.

    Returns
    -------
    GeoDataFrame or GeoSeries
        A copy of the kept rows, in their order and with their index.

    See Also
    --------
    spatial_knndm_cv : Folds for presences and background.

    Examples
    --------
    >>> line = gs.from_xy({"x": [500000, 500800, 501600, 509000], "y": 5e6}, crs=32633)
    >>> gs.thin(line, "1 km").index.tolist()
    [0, 2, 3]
    >>> gs.thin(line, "1 km", priority=[1990, 2020, 1990, 1990]).index.tolist()
    [1, 3]
    """
    sites = Sites(data)
    rng = np.random.default_rng(seed := resolve_seed(random_state))
    ranks = _ranks(sites, priority)
    species = np.zeros(len(sites), dtype=np.intp)
    if by is not None:
        species = pd.factorize(sites.values(by, "by"))[0]
    shuffled = rng.permutation(len(sites))
    if _is_rasters(distance):
        order = shuffled[np.argsort(ranks[shuffled], kind="stable")]
        cells = pd.DataFrame({"cell": _cells(sites, distance)[order], "species": species[order]})
        kept = order[~cells.duplicated().to_numpy()]
    else:
        sites.check_crs(edge_to_edge=True)
        limit = sites.unit.parse("distance", cast(Distance, distance)) + sites.neighbours.rounding
        thinner = _Thinner(sites.neighbours, limit, ranks)
        groups = members(species[shuffled], species.max() + 1)
        kept = np.concatenate([thinner.keep(shuffled[rows]) for rows in groups])
    thinned = data.take(np.sort(kept))
    thinned.attrs["random_state"] = seed
    return thinned


def _is_rasters(distance: object) -> bool:
    """Text may be either: "5 km" is a distance, and "5km.tif" or a folder "30s" is not."""
    if isinstance(distance, str) and re.fullmatch(r"[-+\d., e]*\d\s*[a-z ]*", distance, re.I):
        try:
            Unit().parse("distance", distance)
        except ValueError:
            return Path(distance).exists()
        return False
    return is_raster_like(distance)


def _cells(sites: Sites, rasters: Any) -> Array:
    """Each row's cell number. Each row outside the grid gets a unique number."""
    grid = RasterDomain(as_rasters(rasters), sites.crs, name="distance").grid
    sites.crs_check  # noqa: B018 - raises for swapped or mislabelled coordinates
    inside, rows, columns = grid.cells_at(sites.xy, sites.crs)
    if not inside.any():
        raise ValueError(f"No row lies on the rasters, which have {grid}. Check the CRS of both.")
    if not inside.all():
        warn(f"Kept {count(int((~inside).sum()), 'row')} outside the rasters without thinning.")
    cells = -1 - np.arange(len(sites), dtype=np.int64)
    cells[inside] = rows * grid.shape[1] + columns
    return cells


def _ranks(sites: Sites, priority: ColumnOrValues | None) -> Array:
    """The rank of each row's priority, where 0 is the highest."""
    if priority is None:
        return np.zeros(len(sites), dtype=np.intp)
    values = sites.values(priority, "priority").infer_objects()
    is_ordered = getattr(values.dtype, "ordered", isinstance(values.dtype, pd.PeriodDtype))
    is_date = pd.api.types.infer_dtype(values) in ("date", "datetime")
    if values.dtype.kind not in "biufmM" and not is_ordered and not is_date:
        raise ValueError(
            f"priority must be numbers, dates or ordered categories; got {values.dtype} values. "
            "Convert them with pd.to_datetime, pd.to_numeric or pd.Categorical(..., ordered=True)."
        )
    codes = pd.factorize(values, sort=True)[0]
    return codes.max() - codes


class _Thinner:
    """A greedy maximal independent set of the rows within `limit` of each other."""

    def __init__(self, neighbours: NeighbourIndex, limit: float, ranks: Array) -> None:
        self.neighbours, self.limit, self.ranks = neighbours, limit, ranks
        coords = neighbours.coords
        cells = (coords - coords.min(axis=0)) // (limit + 2 * neighbours.reach)
        # A hash collision is harmless: it only overestimates the number of rows in a cell.
        self.cell_of = cells.astype(np.int64) @ _CELL_HASH[: coords.shape[1]]

    def keep(self, rows: Array) -> Array:
        """The subset of `rows` to keep. Ties go to the row that comes first."""
        if len(rows) < 2:
            return rows
        cell = pd.factorize(self.cell_of[rows])[0]
        crowding = np.bincount(cell)[cell]
        if crowding.sum() <= max(_PAIRS_AT_ONCE, _PAIRS_PER_ROW * len(rows)):
            return rows[_least_crowded(*self._pairs(rows), self.ranks[rows])]
        # Too many pairs to list: thin the preferred half, which eliminates most of the other.
        order = np.lexsort((np.log2(crowding).astype(np.int8), self.ranks[rows]))
        better, worse = (rows[np.sort(half)] for half in np.array_split(order, 2))
        kept = self.keep(better)
        gaps = self.neighbours[kept].nearest(self.neighbours[worse], self.limit)[0]
        return np.concatenate([kept, self.keep(worse[gaps > self.limit])])

    def _pairs(self, rows: Array) -> tuple[Array, Array]:
        """Each near pair of `rows` once, by position among them."""
        near = self.neighbours[rows]
        if near.shapes is None:
            pairs = near.tree.query_pairs(near.metric.chord(self.limit), output_type="ndarray")
            return pairs[:, 0], pairs[:, 1]
        left, right, _ = near.pairs(np.arange(len(rows)), self.limit)
        return left[left < right], right[left < right]


def _least_crowded(left: Array, right: Array, ranks: Array) -> Array:
    """A mask of the rows to keep. Each round keeps some that come before all their neighbours."""
    n = len(ranks)
    is_kept, is_undecided = np.zeros(n, dtype=bool), np.ones(n, dtype=bool)
    n_pairs = np.inf
    while True:
        crowding = np.bincount(left, minlength=n) + np.bincount(right, minlength=n)
        order_key = ranks * n + crowding
        if not len(left) or len(left) > _MAX_REMAINING_SHARE * n_pairs:
            break
        n_pairs = len(left)
        wins = is_undecided.copy()
        wins[np.where(order_key[left] <= order_key[right], right, left)] = False
        # Postpone rows with many neighbours, because a neighbour may become a better choice.
        wins &= crowding <= np.quantile(crowding[wins & (crowding > 0)], 0.25)
        is_kept |= wins
        is_undecided[wins] = is_undecided[right[wins[left]]] = is_undecided[left[wins[right]]] = (
            False
        )
        remains = is_undecided[left] & is_undecided[right]
        left, right = left[remains], right[remains]
    # On a track sorted by date, each round decides only one row. Process the rest sequentially.
    ends = np.append(left, right), np.append(right, left)
    graph = scipy.sparse.csr_array((np.ones(2 * len(left), dtype=bool), ends), shape=(n, n))
    is_kept |= is_undecided & (crowding == 0)
    rest = (is_undecided & (crowding > 0)).nonzero()[0]
    for row in rest[np.argsort(order_key[rest], kind="stable")].tolist():
        if is_undecided[row]:
            is_kept[row] = True
            is_undecided[graph.indices[graph.indptr[row] : graph.indptr[row + 1]]] = False
    return is_kept
