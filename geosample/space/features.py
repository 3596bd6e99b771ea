"""Coordinates in feature space, where distance measures how different two rows are."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array, one_hot
from geosample.core.columns import column, column_names, numbers, per_row, without_dates
from geosample.core.errors import listing

MAX_LEVELS = 500


class FeatureSpace:
    """Standardises numeric features on the training rows, and one-hot encodes the others.

    Two rows with different levels are then as far apart as two typical rows are on one numeric
    feature.
    """

    def __init__(self, data: pd.DataFrame, features: Any, weights: Any = None) -> None:
        self.names = column_names(data, features, "features")
        self._weights = _weights(self.names, weights)
        self._scales: dict[Hashable, tuple[float, float]] = {}
        self.levels: dict[Hashable, pd.Index] = {}
        for name in self._weights:
            values = without_dates(per_row(name, "The feature", data, data.index))
            if not is_numeric_dtype(values):
                self.levels[name] = pd.Index(values.astype(object).unique())
                if len(self.levels[name]) > MAX_LEVELS:
                    raise ValueError(
                        f"The feature {name!r} has {len(self.levels[name]):,} levels, past the "
                        f"limit of {MAX_LEVELS}. Leave it out, or convert it to numbers."
                    )
            elif values.min() == values.max():
                self._scales[name] = (float(values.iloc[0]), 1.0)
            else:
                floats = values.to_numpy(dtype=float)
                self._scales[name] = (floats.mean(), floats.std(ddof=1))
        for name in (name for name in self.names if name not in self._weights):
            if not is_numeric_dtype(without_dates(data[name])):
                self.levels[name] = pd.Index(data[name].dropna().astype(object).unique())

    def place(self, table: pd.DataFrame, name: str = "data") -> Array:
        """Coordinates for each row, with NaN where a feature is missing."""
        axes = []
        for feature, weight in self._weights.items():
            if feature in self._scales:
                mean, deviation = self._scales[feature]
                axes.append(weight * (numbers(table, feature, name) - mean) / deviation)
            else:
                values = column(table, feature, name)
                if is_numeric_dtype(values) and self.levels[feature].inferred_type == "string":
                    raise ValueError(f"{name} has numbers for {feature!r}, but data has text.")
                codes = self.levels[feature].get_indexer(values.astype(object))
                is_level = one_hot(codes, len(self.levels[feature]))
                axes.append(np.where(values.isna().to_numpy()[:, None], np.nan, weight * is_level))
        return np.vstack([axis.T for axis in axes]).T.copy()  # Twice as fast as column_stack.


def has_unseen_level(table: pd.DataFrame, levels: Mapping[Hashable, pd.Index]) -> Array:
    unseen = np.zeros(len(table), dtype=bool)
    for name, known in levels.items():
        unseen |= (table[name].notna() & ~table[name].isin(known)).to_numpy()
    return unseen


def _weights(names: list[Hashable], weights: Any) -> dict[Hashable, float]:
    """The positive weights by name. A negative importance is noise, and counts as zero."""
    if weights is None:
        return dict.fromkeys(names, 1.0)
    if not isinstance(weights, Mapping | pd.Series):
        raise TypeError(
            "weights must map feature names to numbers: a dict, or a Series such as "
            "importance.table['importance']."
        )
    if missing := [name for name in names if not np.isfinite(weights.get(name, np.nan))]:
        raise ValueError(f"weights has no number for {listing(missing)}. Give one per feature.")
    positive = {name: float(weights[name]) for name in names if weights[name] > 0}
    if not positive:
        raise ValueError("weights must be above zero for at least one feature.")
    return positive
