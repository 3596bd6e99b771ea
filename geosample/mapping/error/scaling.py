"""Features and targets moved towards a normal distribution, on which kriging works best."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array, one_hot
from geosample.core.columns import numbers, without_dates

_KNOTS = 64
_COMMONEST_LEVELS = 20
_FEATURE_LIMIT = 4.0
_FAR = 1e3


class Anamorphosis:
    """An increasing, piecewise linear map from values to scores of unit variance, and back.

    A score is a normal score plus `linear` times the standardised value. Ranks reduce skew, and
    the linear part preserves large gaps between values.
    """

    def __init__(self, values: Array, linear: float) -> None:
        distinct, counts = np.unique(values, return_counts=True)
        scores = scipy.special.ndtri((counts.cumsum() - counts / 2) / len(values))
        scores += linear * (distinct - values.mean()) / (values.std() or 1.0)
        scores -= np.average(scores, weights=counts)
        scores /= np.sqrt(np.average(scores**2, weights=counts)) or 1.0
        knots = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
        self.values, self.scores = distinct[knots], scores[knots]
        # Each tail is extrapolated with its slope over the last 1.5 standard deviations.
        ends = self.scores[[0, -1]]
        inner = np.interp(ends + np.array([1.5, -1.5]), self.scores, self.values)
        tails = self.values[[0, -1]] + (self.values[[0, -1]] - inner) / 1.5 * _FAR
        self._inverse = (
            np.r_[ends[0] - _FAR, self.scores, ends[1] + _FAR],
            np.r_[tails[0], self.values, tails[1]],
        )

    def transform(self, values: Array) -> Array:
        """Values outside the fitted range get the score of its nearest end."""
        return np.interp(values, self.values, self.scores)

    def inverse_transform(self, scores: Array) -> Array:
        return np.interp(scores, *self._inverse)


@dataclass(frozen=True)
class Points:
    """The scores of rows' features, and their location in units of the data's spread."""

    features: Array
    location: Array

    def __len__(self) -> int:
        return len(self.location)

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(self.features[rows], self.location[rows])


class Scaling:
    """Turns the model's features, including missing values, into `Points`.

    Numbers are ranked among the data and a sample of the domain together, so that conditions
    beyond the data's range stay distinct. Features that are constant in the data are dropped.
    """

    def __init__(self, table: pd.DataFrame, coords: Array, domain: pd.DataFrame) -> None:
        self._spread = float(np.sqrt(coords.var(axis=0).sum())) or 1.0
        self._numbers, self._levels = {}, {}
        for name, values in table.items():
            if not is_numeric_dtype(without_dates(values)):
                if values.nunique(dropna=False) > 1:
                    counts = values.astype(object).value_counts()
                    self._levels[name] = counts.index[:_COMMONEST_LEVELS]
                continue
            own, mapped = numbers(table, name, "data"), numbers(domain, name, "domain")
            own, mapped = own[np.isfinite(own)], mapped[np.isfinite(mapped)]
            if len(own) and np.ptp(own):
                self._numbers[name] = Anamorphosis(np.r_[own, mapped], 1.0), np.median(own)

    def features(self, table: pd.DataFrame) -> Array:
        """A missing number becomes the median, and a missing or rare level has no indicator."""
        axes = []
        for name, (anamorphosis, median) in self._numbers.items():
            values = numbers(table, name, "domain")
            scores = anamorphosis.transform(np.where(np.isfinite(values), values, median))
            axes.append(scores.clip(-_FEATURE_LIMIT, _FEATURE_LIMIT))
        for name, levels in self._levels.items():
            axes += list(one_hot(levels.get_indexer(table[name].astype(object)), len(levels)).T)
        return np.array(axes or [np.zeros(len(table))]).T

    def location(self, coords: Array) -> Array:
        return coords / self._spread

    def place(self, table: pd.DataFrame, coords: Array) -> Points:
        return Points(self.features(table), self.location(coords))
