"""Rows that are the cells of training polygons, as `extract(how="cells")` gives them.

Files keep no mark of that but the column `source`, a name that is also used for museums and
surveys. So the rows' places decide: a polygon's cells lie beside each other, on a grid.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array, dense_codes, subsample
from geosample.core.columns import categories

SOURCE = "source"

_SAMPLED_ROWS, _SAMPLED_PAIRS = 20_000, 500
_SEPARATE = 0.3  # The share of a source's rows whose nearest row is its own, beyond chance.
_FILLED = 0.98  # The share of all rows that lie one cell from another.
_COMPACT = 0.05  # A source's share of the variance of all the rows' places.


def polygon_groups(table: pd.DataFrame | None, xy: Array, column: Any = SOURCE) -> Array | None:
    """Each row's polygon, or None if the column names no polygons.

    Polygons that share a cell count as one. A row without a source is a group by itself.
    """
    if table is None or list(table.columns).count(column) != 1:
        return None
    try:
        sources, labels = pd.factorize(table[column], sort=True)
    except TypeError:  # Lists and the like.
        return None
    if not 1 < len(labels) < (sources >= 0).sum():
        return None
    places, known = pd.factorize(xy @ [1, 1j])[0], (sources >= 0).nonzero()[0]
    # A polygon's cell counts once, however many dates it was read on.
    rows = known[~pd.Index(places[known] * len(labels) + sources[known]).duplicated()]
    if not _are_cells(table.drop(columns=[column]), labels, sources, rows, places, xy):
        return None
    # Sources and places are the nodes of a graph, and each row joins one of each.
    size = len(labels) + places.max() + 1
    links = np.array([sources[rows], len(labels) + places[rows]], dtype=np.int32)
    graph = scipy.sparse.coo_array((np.ones(len(rows)), tuple(links)), shape=(size, size))
    parts = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return dense_codes(parts[len(labels) + places])[1]


def group_codes(values: pd.Series, table: pd.DataFrame | None, xy: Array) -> Array:
    """The groups that the user gave. If they are the polygons, those that share a cell are one."""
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


def _are_cells(
    others: pd.DataFrame, labels: pd.Index, sources: Array, rows: Array, places: Array, xy: Array
) -> bool:
    sizes = np.bincount(sources[rows])
    asked, rng = rows[sizes[sources[rows]] > 1], np.random.default_rng(0)
    if not len(asked):
        return False
    asked = asked[subsample(len(asked), _SAMPLED_ROWS, rng)]
    spots = rows[~pd.Index(places[rows]).duplicated()]
    tree = scipy.spatial.KDTree(xy[spots], balanced_tree=False)
    gaps, nearest = (found[:, 1] for found in tree.query(xy[asked], 2))
    own, beside = sources[asked], places[spots[nearest]]
    is_own = np.isin(beside * len(labels) + own, places[rows] * len(labels) + sources[rows])
    chance = (sizes[own] - 1) / len(rows)
    by_source = pd.Series((is_own - chance) / (1 - chance)).groupby(own).mean()
    if by_source.quantile(0.5, interpolation="lower") < _SEPARATE:
        return False
    # On a grid, different pairs of neighbours lie at the same distance.
    pairs = (~pd.DataFrame(np.sort([places[asked], beside], axis=0).T).duplicated()).to_numpy()
    steps = np.sort(gaps[pairs][subsample(pairs.sum(), _SAMPLED_PAIRS, rng)])
    is_tie = np.diff(steps) <= 1e-4 * steps[1:]
    is_gridded = (np.append(is_tie, False) | np.append(False, is_tie)).mean() >= 0.5
    cell = pd.Series(gaps).groupby(own).transform("min").to_numpy()
    is_filled = (gaps <= 1.05 * cell).mean() >= _FILLED
    spreads = pd.DataFrame(xy[asked]).groupby(own).var(ddof=0).sum(axis=1)
    is_compact = spreads.median() <= _COMPACT * xy[rows].var(axis=0).sum()
    is_filled &= is_gridded
    if not (is_filled or is_compact):
        return False
    if (is_filled and is_compact) or (is_gridded and labels.dtype.kind in "iuf"):
        return True
    # Cells that were sampled or moved still carry their polygon's class. The largest source may be
    # the background, which alone would make presence such a class.
    rest = asked[own != sizes.argmax()] if len(labels) > 2 else asked
    return _has_attribute(others.iloc[rest], sources[rest])


def _has_attribute(table: pd.DataFrame, sources: Array) -> bool:
    """Whether some column varies between the sources, but never within one."""
    for _, values in table.items():
        if values.dtype.name != "geometry":
            codes = pd.factorize(values.astype(str))[0]
            if codes.any() and (pd.Series(codes).groupby(sources).nunique() == 1).all():
                return True
    return False
