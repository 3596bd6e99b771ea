"""Numeric columns and their locations, prepared for autocorrelation statistics."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import column_names, numbers
from geosample.core.errors import count, refuse_rows
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

# Statistics over all pairs of rows take a seeded sample of this many.
MAX_PAIRED_ROWS = 20_000
MIN_ROWS = 4
# The key in `attrs` under which a frame may name the columns to measure by default.
MAIN_COLUMNS = "geosample_main_columns"


class Variables:
    """Columns as floats, averaged over the rows at each location. Missing values are NaN.

    A place visited or predicted several times would otherwise be its own nearest neighbour.
    """

    def __init__(self, data: Any, columns: Any) -> None:
        sites = Sites(data)
        if sites.table is None:
            raise TypeError("data must be a GeoDataFrame, with the columns to measure.")
        if columns is None:
            numeric = [name for name, kind in data.dtypes.items() if kind.kind in "biuf"]
            preferred = data.attrs.get(MAIN_COLUMNS, ())
            columns = [name for name in preferred if name in numeric] or numeric
        self.names: list[Hashable] = column_names(data, columns, "columns")
        self.values = np.column_stack([numbers(data, name, "columns") for name in self.names])
        refuse_rows(np.isinf(self.values).any(axis=1), data.index, "A value is infinite")
        self._missing = np.isnan(self.values)
        self._is_constant = np.fmin.reduce(self.values) == np.fmax.reduce(self.values)
        self.neighbours = sites.neighbours.centres
        self.unit = sites.unit
        self.place_of = _places(self.neighbours)
        if self.place_of.max() + 1 < len(data):
            self.values = pd.DataFrame(self.values).groupby(self.place_of).mean().to_numpy()
            self.neighbours = self.neighbours[np.unique(self.place_of, return_index=True)[1]]

    def by_missing_pattern(self) -> Iterator[tuple[Array, list[int]]]:
        """The locations with values, and the positions of the columns that have that pattern."""
        known = ~np.isnan(self.values)
        patterns: dict[bytes, list[int]] = {}
        for position in range(len(self.names)):
            patterns.setdefault(known[:, position].tobytes(), []).append(position)
        for positions in patterns.values():
            yield known[:, positions[0]].nonzero()[0], positions

    def sample_sizes(self, position: int, places: Array) -> tuple[int, int, int]:
        """The number of locations used, of rows at them, and of rows without a value."""
        is_used = np.zeros(len(self.values), dtype=bool)
        is_used[places] = True
        missing = self._missing[:, position]
        return len(places), int((is_used[self.place_of] & ~missing).sum()), int(missing.sum())

    def why_undefined(self, position: int, places: Array) -> str | None:
        values = self.values[places, position]
        if len(values) < MIN_ROWS:
            few_rows = (~self._missing[:, position]).sum() < MIN_ROWS
            return f"fewer than {MIN_ROWS} {'values' if few_rows else 'places'}"
        # Means of equal values can differ in their last digit.
        if np.ptp(values) > 4 * np.spacing(np.abs(values).max()):
            return None
        if self._is_constant[position]:
            return "the column is constant"
        return "all places have the same mean"


def places_note(n_places: int, n_rows: int) -> list[str]:
    note = f"{count(n_rows, 'row')} at {count(n_places, 'place')}, averaged by place"
    return [] if n_places == n_rows else [note]


def _places(neighbours: NeighbourIndex) -> Array:
    """Each row's place, numbered in order of appearance. Rounding errors are ignored."""
    steps = np.rint(neighbours.coords / (64 * neighbours.rounding)).astype(np.int64)
    return pd.DataFrame(steps).groupby(list(range(steps.shape[1])), sort=False).ngroup().to_numpy()
