"""Recognising the rows that were used for feature selection, which would give a biased score."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.models.estimators import parts
from geosample.models.learner import Learner

NESTED_CALL = (
    "gs.evaluate(lambda train: gs.select_features(model, train, make_folds(train), ...).model, "
    "data, folds, ...)"
)
_BY_COINCIDENCE = 0.02  # The share of independent rows that may equal a known row by chance.


class SelectedRows:
    """A hash of each row's features and target, which survives sorting, filtering and saving."""

    def __init__(self, learner: Learner, features: list[Hashable], xy: Array) -> None:
        self._features, self._by_place = features, False
        keys = self._keys(learner, xy)
        # If rows have duplicate values, rows of another sample could match them too.
        self._by_place = len(pd.unique(keys)) < (1 - _BY_COINCIDENCE / 4) * len(keys)
        self._known = self._keys(learner, xy) if self._by_place else keys

    def __repr__(self) -> str:
        return f"<{len(self._known):,} rows>"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def among(self, learner: Learner, xy: Array) -> Array:
        """A mask of the learner's rows that the features were selected on."""
        if not set(self._features) <= set(learner.features):
            return np.zeros(len(xy), dtype=bool)
        return np.isin(self._keys(learner, xy), self._known)

    def leak(self, learner: Learner, xy: Array, train: Array, test: Array) -> bool:
        """Whether the selection used test rows, and not just duplicates in the training rows."""
        known = self.among(learner, xy)
        is_nested = known[train].sum() >= len(self._known)
        return bool(not is_nested and known[test].mean() > _BY_COINCIDENCE)

    def _keys(self, learner: Learner, xy: Array) -> Array:
        columns = [learner.X[name].reset_index(drop=True) for name in self._features]
        columns += map(pd.Series, [learner.y, *(xy.T if self._by_place else ())])
        plain = [
            pd.Series(values.to_numpy(dtype=np.float32, na_value=np.nan))
            if values.dtype.kind in "biuf"
            else values.astype(str)
            for values in columns
        ]
        return pd.util.hash_pandas_object(pd.concat(plain, axis=1), index=False).to_numpy()


def _selections(model: Any) -> list[SelectedRows]:
    found = (getattr(part, "selected_on", None) for part in [model, *parts(model)])
    return [rows for rows in dict.fromkeys(found) if rows is not None]


def refuse_selected(model: Any, learner: Learner, xy: Array, train: Array, test: Array) -> None:
    if any(rows.leak(learner, xy, train, test) for rows in _selections(model)):
        raise ValueError(
            "The model's features were selected on the test rows, so its score would be "
            f"optimistic. Repeat the selection inside each fold: {NESTED_CALL}"
        )


def selection_warning(learner: Learner, xy: Array) -> str | None:
    """A warning if the map error is estimated on the rows used for feature selection."""
    shares = (rows.among(learner, xy).mean() for rows in _selections(learner.model))
    if max(shares, default=0) <= _BY_COINCIDENCE:
        return None
    return (
        "The features were selected on these same rows. The estimated error ignores that "
        "selection, so it is too low. To include it, pass as the model a function that selects "
        "features on its training rows"
    )
