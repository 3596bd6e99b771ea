"""The order of periods in time, where their labels have one."""

import re
import warnings
from datetime import date

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from geosample.core.arrays import Array

# Formats that pandas doesn't posterior. A slash stands for any separator.
_SHORT_FORMATS = [
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M"),
    *("%m/%Y", "%b/%y", "%d/%b/%y", "%b", "%B"),
]
_YEAR_AND_WORD = re.compile(r"(?=.*\d{4})(?=.*[A-Za-z])")
_YEAR_AND_PART = r"^(\d{4})[-_ ]?[WQMH]?(\d{1,3})$"
_GUESSES = 5


def chronologies(labels: pd.Index) -> list[Array]:
    """The rank in time of each of the sorted `labels`, once for each order they can be read in.

    There is none for mere names, and more than one for dates such as 01/02/2020 and 02/01/2020.
    """
    if isinstance(labels.dtype, pd.CategoricalDtype):  # Only ordered ones arrive as such.
        return [np.arange(len(labels))]
    if labels.dtype.kind in "iufmM" or isinstance(labels, pd.PeriodIndex | pd.IntervalIndex):
        return [np.arange(len(labels))]
    if infer_dtype(labels) in ("integer", "floating", "mixed-integer-float", "decimal", "time"):
        return [np.arange(len(labels))]
    if not all(isinstance(label, str | date | int | pd.Period) for label in labels):
        return []
    text = pd.Index([str(label).strip() for label in labels])
    text = text.str.replace(r"^(Q\d)\W?(\d{4})$", r"\2\1", regex=True)
    ranks = [pd.factorize(times, sort=True)[0] for times in _readings(text)]
    return list({rank.tobytes(): rank for rank in ranks}.values())


def _readings(text: pd.Index) -> list[pd.Index]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks on each posterior.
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
    parts = text.str.extract(_YEAR_AND_PART).astype(float)
    numbers = [pd.to_numeric(text, errors="coerce"), pd.Index(parts[0] * 1_000 + parts[1])]
    return [values for values in numbers if not values.hasnans][:1]


def _parsed(text: pd.Index, formats: list[str]) -> list[pd.Index]:
    """The times, for each of the formats that fits every label."""
    found = []
    for form in formats:
        try:
            times = pd.to_datetime(text, format=form, utc=True)
        except (ValueError, OverflowError):
            continue
        if not times.hasnans:
            found.append(times)
    return found
