"""The times of the rows: their order, and the intervals between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from geosample.core.arrays import Array
from geosample.core.columns import categories
from geosample.core.errors import listing
from geosample.folds.dates import as_dates_or_numbers, interpretations, local_clock

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Timeline:
    """The distinct `times` (dates, numbers or names), and each row's position among them.

    That position is the row's step. For each step, `reach` is the last step in its time buffer.
    """

    steps: Array
    times: pd.Index
    reach: Array | None = None

    def near(self, rows: Array) -> Array:
        """A mask of the rows within the time buffer of any of `rows`."""
        assert self.reach is not None
        own, n = self.steps[rows], len(self.times) + 1
        opened = np.bincount(np.searchsorted(self.reach, own), minlength=n)
        return ((opened - np.bincount(self.reach[own] + 1, minlength=n)).cumsum() > 0)[self.steps]

    def span(self, first: int, last: int) -> str:
        """A range of steps as text."""
        form = "%Y-%m-%d" if self._is_daily else "%Y-%m-%d %H:%M:%S"
        ends = (
            f"{t:{form}}" if isinstance(t, pd.Timestamp) else str(t).removesuffix(".0")
            for t in self.times[[first, last]]
        )
        return " to ".join(dict.fromkeys(ends))

    @cached_property
    def _is_daily(self) -> bool:
        return isinstance(self.times, pd.DatetimeIndex) and self.times.is_normalized


class Calendar:
    """The interpretation of the values of a `time` option.

    `axis` has the date or number of each step, on which durations are measured. It is None if the
    values are plain names. `clock` is the same in local time. `frequency` is set for pandas
    periods.
    """

    def __init__(self, values: pd.Series) -> None:
        self.codes, self.labels = categories(values)
        labels = self.labels
        if isinstance(labels, pd.CategoricalIndex):  # These categories are ordered.
            plain = labels.astype(labels.categories.dtype)
            labels = plain if plain.dtype.kind != "O" and plain.is_monotonic_increasing else labels
        self.frequency = labels.freqstr if isinstance(labels, pd.PeriodIndex) else None
        found = _positions(labels)
        orders = {pd.factorize(each, sort=True)[0].tobytes() for each in found}
        self.is_ambiguous = len(orders) > 1
        self._has_uncertain_days = any(not each.equals(found[0]) for each in found)
        self.axis: Any = None
        if len(orders) != 1:
            self.timeline = Timeline(self.codes, labels.astype(str))
            return
        clock = instants = found[0]
        if isinstance(clock, pd.DatetimeIndex):
            clock = local_clock(labels, instants)
            # Daily values stay whole days apart when daylight saving time starts or ends.
            is_daily = (clock - clock.normalize()).nunique() == 1
            is_local = is_daily and clock.nunique() == instants.nunique()
            instants = clock if is_local or instants.tz is None else instants.tz_convert(None)
        rank, self.axis = pd.factorize(instants, sort=True)
        first = np.unique(rank, return_index=True)[1]
        self.clock = clock[first]
        is_named = clock.dtype.kind == "f" and infer_dtype(labels) not in _NUMBERS
        shown = labels[first].astype(str) if is_named or self._has_uncertain_days else self.clock
        if shown.dtype.kind == "m":
            shown = shown / pd.Timedelta(days=1)
        self.timeline = Timeline(rank[self.codes], shown)

    def check_order(self, *, measured_by: str | None = None) -> None:
        """Raise if the order of the dates is ambiguous or, with `measured_by`, their days are."""
        if self.is_ambiguous or (measured_by and self._has_uncertain_days):
            raise ValueError(
                f"The dates in time ({listing(self.labels, 3)}) can be read in more than one "
                "order. Write them as in 2020-03-25, or convert them with "
                "pd.to_datetime(..., format=...)."
            )

    def require(self, option: str, *, measured: bool = True) -> None:
        """Raise if the values have no order in time."""
        self.check_order(measured_by=option if measured else None)
        if self.axis is None:
            raise ValueError(
                f"{option} needs dates, numbers or ordered categories as time; got "
                f"{listing(self.labels, 3)}. Convert them with pd.to_datetime, or with "
                "pd.Categorical(..., categories=[...], ordered=True)."
            )

    def buffered(self, ends: pd.Index) -> Timeline:
        """The timeline with a time buffer, which runs from each step to its value in `ends`."""
        reach = self.axis.searchsorted(ends, side="right") - 1
        return replace(self.timeline, reach=np.maximum.accumulate(reach))


def _positions(labels: pd.Index) -> list[pd.Index]:
    """The labels as dates, durations or numbers, once for each way to read them."""
    if isinstance(labels, pd.CategoricalIndex):
        return [pd.Index(labels.codes, dtype=float)]
    if isinstance(labels, pd.PeriodIndex):
        return [labels.to_timestamp()]
    if labels.dtype.kind in "mM":
        return [labels]
    if isinstance(labels, pd.IntervalIndex) or infer_dtype(labels) == "time":
        return [pd.Index(np.arange(len(labels)), dtype=float)]
    if infer_dtype(labels) in _NUMBERS:
        return [as_dates_or_numbers(labels)]
    return interpretations(labels)
