"""Dates written as text."""

import pandas as pd

from geosample.core.numerals import all_match

_TIME = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
_YEAR_FIRST = rf"\d{{4}}[-/]\d\d?[-/]\d\d?{_TIME} ?(Z|[-+]\d\d(:?\d\d)?)?"
_YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}"
_MONTH_NAMED = rf"(\d\d?[- ][A-Za-z]{{3,9}}[- ]|[A-Za-z]{{3,9}} \d\d?,? )\d{{4}}{_TIME}"


def as_dates(text: pd.Series) -> pd.Series:
    """Convert tidy text to dates if there is exactly one way to read it."""
    readings = date_readings(text)
    return readings[0] if len(readings) == 1 else text


def date_readings(text: pd.Series) -> list[pd.Series]:
    """Every way to read the text as dates: two if the order of day and month is unclear."""
    spellings, form = [], "ISO8601"
    if all_match(text, _YEAR_FIRST):
        spellings = [text.str.replace("/", "-", regex=False)]
    elif all_match(text, _YEAR_LAST):
        is_dotted = all_match(text, r"\d+\..*")  # Dates with dots always start with the day.
        orders = [r"\3-\2-\1\4"] if is_dotted else [r"\3-\2-\1\4", r"\3-\1-\2\4"]
        spellings = [text.str.replace(_YEAR_LAST, order, regex=True) for order in orders]
    elif all_match(text, _MONTH_NAMED):
        spellings, form = [text], "mixed"
    dates = [pd.to_datetime(s, format=form, errors="coerce", utc=True) for s in spellings]
    return [found.dt.tz_localize(None) for found in dates if found.count() == text.count() > 0]
