"""Numeric columns with their places, ready for autocorrelation statistics."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.arrays import Array
from geosample.space.columns import column_names, numbers
from geosample.space.geometry import refuse_rows
from geosample.space.sites import Sites

# Statistics over all pairs of rows take a seeded sample of this many.
MAX_PAIRED_ROWS = 20_000
MIN_ROWS = 4
_PREDICTION_COLUMNS = {"row", "fold", "observed", "predicted"}


class Variables:
    """Columns as floats with NaN for gaps, on the rows' centroids."""

    def __init__(self, data: Any, columns: Any) -> None:
        sites = Sites(data)
        if sites.table is None:
            raise TypeError("data must be a GeoDataFrame, with the columns to measure.")
        is_predictions = set(data.columns) >= _PREDICTION_COLUMNS
        if columns is None:
            numeric = [name for name, kind in data.dtypes.items() if is_numeric_dtype(kind)]
            columns = ["residual"] if is_predictions and "residual" in numeric else numeric
        self.names: list[Hashable] = column_names(data, columns, "columns")
        self.values = np.column_stack([numbers(data, name, "columns") for name in self.names])
        refuse_rows(np.isinf(self.values).any(axis=1), data.index, "A value is infinite")
        self.cloud = sites.cloud.centres
        self.unit = sites.unit
        if is_predictions and data["row"].duplicated().any():
            # A row tested in several folds would otherwise be its own nearest neighbour.
            rows = data["row"].to_numpy()
            self.values = pd.DataFrame(self.values).groupby(rows).mean().to_numpy()
            self.cloud = self.cloud[np.unique(rows, return_index=True)[1]]

    def by_gaps(self) -> Iterator[tuple[Array, list[int]]]:
        """The rows that have values, once for all the columns that share them."""
        known = ~np.isnan(self.values)
        patterns: dict[bytes, list[int]] = {}
        for position in range(len(self.names)):
            patterns.setdefault(known[:, position].tobytes(), []).append(position)
        for positions in patterns.values():
            yield known[:, positions[0]].nonzero()[0], positions


def why_undefined(values: Array) -> str | None:
    if len(values) < MIN_ROWS:
        return f"fewer than {MIN_ROWS} values"
    return "the column is constant" if values.min() == values.max() else None
