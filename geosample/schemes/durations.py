"""Parsing of durations, and grouping of times into periods."""

import re
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, dense_codes
from geosample.core.errors import argument
from geosample.folds.dates import DECIMALS
from geosample.folds.timeline import Calendar

Duration: TypeAlias = str | float | timedelta | np.timedelta64 | pd.DateOffset

_MONTHS = {"M": 1, "Q": 3, "Y": 12}
_MONTH_NAMES = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WORDS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D", "hour": "h"}
_WORDS |= {"minute": "min", "second": "s", "d": "D", "w": "W", "y": "Y"}
_FREQUENCY = re.compile(r"\s*(\d*)\s*([A-Za-z]+)(-[A-Z]{3})?\s*")
_YEARS = (1000, 3000)


def parse_duration(name: str, given: Duration, calendar: Calendar, *, positive: bool) -> Any:
    """A duration in the form that can be added to the calendar's axis."""
    calendar.require(name)
    axis, length = calendar.axis, _length(given)
    if isinstance(length, float) and calendar.frequency and length.is_integer():
        length = _length(calendar.frequency) * int(length)
    if axis.dtype.kind == "f":
        if isinstance(length, pd.DateOffset) and _are_years(axis):
            length = (length.kwds.get("years", 0) + length.kwds.get("months", 0) / 12) * length.n
        if not isinstance(length, float):
            raise ValueError(
                f"time contains numbers or categories, so {argument(name)} must be a number of "
                f"those, such as {argument(name, 2)}; got {given!r}."
            )
    elif length == 0:
        length = pd.Timedelta(0)
    elif not isinstance(
        length, pd.Timedelta if axis.dtype.kind == "m" else pd.Timedelta | pd.DateOffset
    ):
        raise ValueError(
            f"{argument(name)} must be a duration with its unit, such as '30 days', '6 months' or "
            f"a pd.Timedelta; got {given!r}."
        )
    start = axis[0]
    if not (start + length > start or (start + length == start and not positive)):
        bound = "above" if positive else "at least"
        raise ValueError(f"{argument(name)} must be {bound} 0; got {given!r}.")
    return length


def shift(times: pd.Index, length: Any, by: int, *, keep_month_end: bool = False) -> pd.Index:
    """`times` moved by a multiple of a duration."""
    moved = times + length * by
    if isinstance(length, float):
        return pd.Index(np.round(moved.to_numpy(), DECIMALS))
    is_monthly = isinstance(length, pd.DateOffset) and {*length.kwds} <= {"months", "years"}
    if keep_month_end and is_monthly:
        return moved.where(~times.is_month_end, moved + pd.offsets.MonthEnd(0))
    return moved


def periods_of(calendar: Calendar, period: Duration) -> tuple[Array, pd.Index]:
    """Each row's period, counted in order over those that have rows, and their names."""
    calendar.require("period")
    clock, steps = calendar.clock, calendar.timeline.steps
    if isinstance(clock, pd.DatetimeIndex) and (frequency := _frequency(period)):
        multiple, unit = frequency
        try:
            spans = clock.to_period(unit)
        except ValueError as error:
            raise ValueError(
                f"period must be a pandas frequency, such as 'M', 'Y' or '10D'; got {period!r}."
            ) from error
        # pandas ignores the multiple in "10D".
        found, codes = dense_codes((spans.asi8 - spans.asi8.min()) // multiple)
        starts = pd.PeriodIndex.from_ordinals(spans.asi8.min() + found * multiple, freq=unit)
        names = starts.astype(str)
        if multiple > 1:
            names += " to " + (starts + multiple - 1).astype(str)
        return codes[steps], names
    width = parse_duration("period", period, calendar, positive=True)
    if isinstance(width, pd.DateOffset):
        raise ValueError(f"period must be a pandas frequency, such as 'M' or '2Y'; got {period!r}.")
    elapsed = np.asarray((calendar.axis - calendar.axis[0]) / width)
    found, codes = dense_codes(np.floor(elapsed.round(DECIMALS)).astype(np.int64))
    edges = np.searchsorted(codes, np.arange(len(found) + 1))
    return codes[steps], pd.Index(list(map(calendar.timeline.span, edges[:-1], edges[1:] - 1)))


def _are_years(numbers: pd.Index) -> bool:
    return bool(_YEARS[0] <= numbers[0] and numbers[-1] <= _YEARS[1])


def _frequency(given: Any) -> tuple[int, str] | None:
    """The multiple and the unit, as a pandas period names it, of "3MS", "Y-SEP" or "2 weeks"."""
    match = _FREQUENCY.fullmatch(given.freqstr if hasattr(given, "freqstr") else str(given))
    if not match or not int(match[1] or 1):
        return None
    unit, anchor = match[2], match[3] or ""
    if re.fullmatch("[MQY][SE]", unit):
        if unit[1] == "S" and anchor[1:] in _MONTH_NAMES:  # A period is named for its last month.
            anchor = "-" + _MONTH_NAMES[_MONTH_NAMES.index(anchor[1:]) - 1]
        unit = unit[0]
    return int(match[1] or 1), _WORDS.get(unit.lower().removesuffix("s"), unit) + anchor


def _length(given: Any) -> Any:
    """A number, a Timedelta or a DateOffset; None if `given` is none of them."""
    if isinstance(given, timedelta | np.timedelta64):
        return pd.Timedelta(given)
    if isinstance(given, Real):
        return float(given) if np.isfinite(float(given)) and not isinstance(given, bool) else None
    if type(given) is pd.DateOffset:
        return given
    if frequency := _frequency(given):
        multiple, unit = frequency[0], frequency[1].split("-")[0]
        if unit in _MONTHS:
            return pd.DateOffset(months=multiple * _MONTHS[unit])
        # pandas reads "3m" as three minutes, but users usually mean months.
        given = None if unit == "m" else f"{multiple}{unit}"
    if isinstance(given, str):
        with suppress(ValueError):
            return _length(float(given))
        with suppress(ValueError):
            return pd.Timedelta(given)
    return None
