"""Recognises rows that are the cells of training polygons, as returned by `extract(how="cells")`.

`extract` marks its result in `attrs`. Files and `pd.concat` lose that mark, and keep only the
column `source`, a name that is also used for museums and surveys. The layout of the rows then
decides.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array, dense_codes, subsample
from geosample.core.columns import CELLS_MARKER, categories

SOURCE = "source"

_SAMPLED_ROWS, _SAMPLED_PAIRS = 20_000, 500
_MIN_OWN_NEIGHBOURS = 0.3  # The share of rows, above chance, whose nearest row has their source.
_MIN_ADJACENT = 0.98  # The share of all rows that are one cell away from another row.
_MAX_VARIANCE_SHARE = 0.05  # The spatial variance of a source, relative to that of all rows.
_MAX_ISLAND_SIZE = 0.25  # The radius of a source, relative to its distance from the next.


def polygon_groups(table: pd.DataFrame | None, xy: Array, column: Any = SOURCE) -> Array | None:
    """Each row's polygon, or None if the column does not identify polygons.

    Polygons that share a cell count as one. A row without a source is a group by itself.
    """
    if table is None or list(table.columns).count(column) != 1:
        return None
    try:
        sources, labels = pd.factorize(table[column], sort=True)
    except TypeError:  # Unhashable values, such as lists.
        return None
    if not 1 < len(labels) < (sources >= 0).sum():
        return None
    places, known = pd.factorize(xy @ [1, 1j])[0], (sources >= 0).nonzero()[0]
    # A polygon's cell counts once, however many dates it was read on.
    rows = known[~pd.Index(places[known] * len(labels) + sources[known]).duplicated()]
    is_marked = column == SOURCE and table.attrs.get(CELLS_MARKER)
    if not (is_marked or _look_like_cells(labels, sources, rows, places, xy)):
        return None
    # Sources and places are the nodes of a graph, and each row joins one of each.
    size = len(labels) + places.max() + 1
    links = np.array([sources[rows], len(labels) + places[rows]], dtype=np.int32)
    graph = scipy.sparse.coo_array((np.ones(len(rows)), tuple(links)), shape=(size, size))
    parts = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return dense_codes(parts[len(labels) + places])[1]


def group_codes(values: pd.Series, table: pd.DataFrame | None, xy: Array) -> Array:
    """Codes for the user's groups. If these are polygons, those that share a cell are merged."""
    polygons = given_polygons(values, table, xy)
    return categories(values)[0] if polygons is None else polygons


def given_polygons(values: pd.Series, table: pd.DataFrame | None, xy: Array) -> Array | None:
    if table is not None and str(values.name).startswith(SOURCE) and values.name in table:
        column = values.name
    elif table is not None and list(table.columns).count(SOURCE) == 1:
        column = SOURCE
    else:
        return None
    is_same = np.array_equal(pd.factorize(values)[0], pd.factorize(table[column].astype(str))[0])
    return polygon_groups(table, xy, column) if is_same else None


def _look_like_cells(
    labels: pd.Index, sources: Array, rows: Array, places: Array, xy: Array
) -> bool:
    sizes = np.bincount(sources[rows])
    sampled, rng = rows[sizes[sources[rows]] > 1], np.random.default_rng(0)
    if not len(sampled):
        return False
    sampled = sampled[subsample(len(sampled), _SAMPLED_ROWS, rng)]
    distinct = rows[~pd.Index(places[rows]).duplicated()]
    tree = scipy.spatial.KDTree(xy[distinct], balanced_tree=False)
    gaps, nearest = (found[:, 1] for found in tree.query(xy[sampled], 2))
    own, nearest_place = sources[sampled], places[distinct[nearest]]
    is_own = np.isin(nearest_place * len(labels) + own, places[rows] * len(labels) + sources[rows])
    chance = (sizes[own] - 1) / len(rows)
    by_source = pd.Series((is_own - chance) / (1 - chance)).groupby(own).mean()
    if by_source.quantile(0.5, interpolation="lower") < _MIN_OWN_NEIGHBOURS:
        return False
    # On a grid, different pairs of neighbours lie at the same distance.
    pairs = (
        ~pd.DataFrame(np.sort([places[sampled], nearest_place], axis=0).T).duplicated()
    ).to_numpy()
    steps = np.sort(gaps[pairs][subsample(pairs.sum(), _SAMPLED_PAIRS, rng)])
    is_tie = np.diff(steps) <= 1e-4 * steps[1:]
    is_gridded = (np.append(is_tie, False) | np.append(False, is_tie)).mean() >= 0.5
    cell = pd.Series(gaps).groupby(own).transform("min").to_numpy()
    is_filled = is_gridded and (gaps <= 1.05 * cell).mean() >= _MIN_ADJACENT
    spreads = pd.DataFrame(xy[sampled]).groupby(own).var(ddof=0).sum(axis=1)
    is_compact = spreads.median() <= _MAX_VARIANCE_SHARE * xy[rows].var(axis=0).sum()
    # Index labels are usually numbers, and museums have names, so names need both kinds of
    # evidence.
    is_numbered = np.asarray(labels).dtype.kind in "iuf"
    if is_numbered or is_filled:
        return bool(is_compact or (is_filled and is_numbered))
    # A sample of each polygon's cells forms an island, whereas museums' regions adjoin.
    centres = pd.DataFrame(xy[sampled]).groupby(own).mean()
    to_other = scipy.spatial.KDTree(centres).query(centres, 2)[0][:, 1]
    is_island = (spreads / to_other.clip(1e-9) ** 2).median() <= _MAX_ISLAND_SIZE**2
    return bool(is_gridded and is_compact and is_island)
