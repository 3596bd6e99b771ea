"""Parsing of dates that are given as text or as numbers."""

import re
import warnings
from datetime import date

import pandas as pd
from pandas.tseries.api import guess_datetime_format

# Formats that pandas does not guess. A slash matches any separator.
_SHORT_FORMATS = [
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M"),
    *("%m/%Y", "%b/%y", "%d/%b/%y", "%b", "%B"),
]
_YEAR_AND_WORD = re.compile(r"(?=.*\d{4})(?=.*[A-Za-z])")
_YEAR_AND_PART = r"^(\d{4})[-_ ]?[WQMH]?(\d{1,3})$"
_UTC_OFFSET = r"(:\d\d(?:\.\d+)?) ?[+-]\d\d(?::?\d\d)?$"
_GUESSES = 5
# Decimal years are rounded, so that a year plus a duration can equal another year exactly.
DECIMALS = 9


def interpretations(labels: pd.Index) -> list[pd.Index]:
    """Labels as dates or numbers, once for each way in which they can be read.

    The list is empty for plain names, and has several items for dates such as 01/02/2020 and
    02/01/2020.
    """
    if not all(isinstance(label, str | date | int | pd.Period) for label in labels):
        return []
    text = _text(labels).str.replace(r"^(Q\d)\W?(\d{4})$", r"\2\1", regex=True)
    return [text.astype(float)] if text.str.fullmatch(r"\d{1,4}").all() else _interpretations(text)


def as_dates_or_numbers(labels: pd.Index) -> pd.Index:
    """Numbers as floats, unless all are dates such as 20200325 or months such as 202003."""
    numbers = labels.to_numpy(dtype=float)
    for form, year in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if 1800 * year < numbers.min() <= numbers.max() < 2200 * year and not (numbers % 1).any():
            for dates in _parsed(pd.Index(numbers.astype(int).astype(str)), [form]):
                return dates.tz_localize(None)
    return pd.Index(numbers.round(DECIMALS))


def local_clock(labels: pd.Index, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The `times` that were parsed from `labels`, in local time and without a time zone."""
    if labels.dtype.kind == "O" and not isinstance(labels, pd.PeriodIndex):
        text = _text(labels)
        local = text.str.replace(_UTC_OFFSET, r"\1", regex=True)
        if not local.equals(text):
            times = next(iter(_parsed(local, ["ISO8601"])), times)
    return times.tz_localize(None)


def _text(labels: pd.Index) -> pd.Index:
    return pd.Index([str(label).strip() for label in labels])


def _interpretations(text: pd.Index) -> list[pd.Index]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns about each guessed format.
        if found := _parsed(text, ["ISO8601"]):
            return found
        guesses = {
            guess_datetime_format(label, dayfirst=dayfirst)
            for label in text[:: max(1, len(text) // _GUESSES)]
            for dayfirst in (False, True)
        }
        formats = sorted(form for form in guesses if form and not re.match(r"%Y.?%d", form))
        found = _parsed(text, formats) or _parsed(
            text.str.replace(r"[-.]", "/", regex=True), _SHORT_FORMATS
        )
        if not found and all(map(_YEAR_AND_WORD.match, text)):
            found = _parsed(text, ["mixed"])  # Months by name, and quarters.
    if found:
        return found
    if not (numbers := pd.to_numeric(text, errors="coerce")).hasnans:
        return [as_dates_or_numbers(numbers)]
    if text.str.fullmatch(r"\d{4}-?W\d\d?").all():
        weeks = text.str.replace(r"-?W", " ", regex=True) + " 1"
        if found := _parsed(weeks, ["%G %V %u"]):
            return found
    # Other parts of a year have an order, but no known length: they count as ordered categories.
    parts = text.str.extract(_YEAR_AND_PART).astype(float)
    order = parts[0] * 1_000 + parts[1]
    return [] if order.hasnans else [pd.Index(order.rank(method="dense"))]


def _parsed(text: pd.Index, formats: list[str]) -> list[pd.Index]:
    """The parsed times, once for each format that matches every label."""
    found = []
    for form in formats:
        try:
            times = pd.to_datetime(text, format=form, utc=True)
        except (ValueError, OverflowError):
            continue
        if not times.hasnans:
            found.append(times)
    return found
