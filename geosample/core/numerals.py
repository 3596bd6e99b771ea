"""Numbers written as text: with a decimal point or comma, or as degrees, minutes and seconds."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from geosample.core.errors import CRSError, argument, labels_of, listing

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"])
_SAMPLE_SIZE = 1_000
_MINUS = "\u2212"
_GROUPING = " '\u00a0\u202f\u2019"
_TICKS = "'\"`\u00b4\u2018\u2019\u201c\u201d\u2032\u2033"
_FRACTION = r"(?:[.,]\d+)?"
_ANGLE = (
    rf"(?P<before>[NSEWnsew])?\s*(?P<sign>[-+{_MINUS}])?\s*(?P<degrees>\d{{1,3}}{_FRACTION})"
    r"(?:\s*(?:[°\u00ba\u02da:dD]|deg|[-\s](?=\s*\d))\s*"
    rf"(?:(?P<minutes>[0-5]?\d{_FRACTION})"
    rf"(?:\s*(?:[{_TICKS}:]|min|(?P<m>m)|[-\s](?=\s*\d))\s*"
    # After "m", a small "s" is for seconds rather than south.
    rf"(?:(?P<seconds>(?:[0-5]?\d|60){_FRACTION})\s*(?:[{_TICKS}]{{1,2}}|sec|(?(m)s))?)?)?)?)?"
    r"\s*(?P<after>[NSEWnsew])?"
)


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)"
    mark = re.escape(mark)
    return rf"[-+{_MINUS}]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def all_match(text: pd.Series, pattern: str) -> bool:
    """Whether every value that is not missing matches."""
    text = text.dropna().astype("string")
    # Most long columns that do not match fail in their first values.
    parts = [text] if len(text) <= _SAMPLE_SIZE else [text.head(100), text]
    return all(part.str.fullmatch(f"(?:{pattern})").all() for part in parts)


def tidy(text: pd.Series) -> pd.Series:
    """Strip whitespace, and convert the common markers of missing data to missing values."""
    text = text.astype("string").str.replace("\u00a0", " ", regex=False).str.strip()
    is_missing = text.isin(MISSING)
    if not is_missing.any():
        return text
    others = text[~is_missing].head(_SAMPLE_SIZE)
    if len(others) and all_match(others, "[A-Z]{2}"):
        is_missing &= text != "NA"  # In a column of country codes, NA is Namibia.
    return text.mask(is_missing)


def possible_marks(text: pd.Series, decimal: str | None = None) -> set[str]:
    """The decimal marks with which every value is a number. `text` comes from `tidy`."""
    return {mark for mark in decimal or ".," if all_match(text, _PATTERNS[mark])}


def decimal_mark(
    columns: Iterable[pd.Series], degrees: Iterable[pd.Series] = (), default: str | None = None
) -> str | None:
    """The decimal mark that all columns agree on, or None if they conflict."""
    found = [marks for marks in map(possible_marks, columns) if len(marks) == 1]
    # Degrees never reach a thousand, so a separator in them can only mark decimals.
    found += [{m for m in ".," if text.str.contains(m, regex=False).any()} for text in degrees]
    marks = set().union(*found)
    return default if not marks else marks.pop() if len(marks) == 1 else None


def non_numbers(text: pd.Series, decimal: str | None = None) -> pd.Series:
    """The values that are not numbers, using the decimal mark that fits the most values."""
    text = text.dropna()
    return min((text[~text.str.fullmatch(_PATTERNS[mark])] for mark in decimal or ".,"), key=len)


def read_numbers(text: pd.Series, marks: set[str], usual: str | None = None) -> pd.Series:
    """Parse text as floats. If both `marks` are possible, the table's `usual` mark is used."""
    mark = usual if len(marks) > 1 else min(marks)
    if mark is None:
        marked = text[text.str.contains("[.,]").fillna(False)]
        if len(marked):
            option = argument("decimal", python="the decimal option")
            raise ValueError(
                f"Column {text.name!r} is ambiguous: in {listing(marked, 1)} "
                f"({labels_of(marked.index[:1])}) the separator could mark "
                f"decimals or thousands. Give the decimal mark, '.' or ',', with {option}."
            )
    plain = text.str.replace(f"[{'.' if mark == ',' else ','}{_GROUPING}]", "", regex=True)
    return _floats(plain.str.replace(_MINUS, "-", regex=False))


def read_degrees(text: pd.Series, hemispheres: str) -> pd.Series:
    """Parse text as decimal degrees, with NaN if invalid. `hemispheres` is "EW" or "NS"."""
    is_plain = text.str.fullmatch(rf"[-+{_MINUS}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
    is_plain = is_plain.to_numpy(dtype=bool, na_value=True)
    values = _floats(text.where(is_plain).str.replace(_MINUS, "-", regex=False))
    angles = text[~is_plain]
    parts = angles.astype(object).str.extract(f"^{_ANGLE}$").astype("string")
    letters = (parts["before"].fillna("") + parts["after"].fillna("")).str.upper()
    swapped = angles[letters.isin(set("NSEW") - set(hemispheres))]
    if len(swapped):
        raise CRSError(
            f"Column {text.name!r} should be {' or '.join(hemispheres)}, but has "
            f"{listing(swapped, 3)} ({labels_of(swapped.index[:3])}). Are x and y swapped?"
        )
    degrees, minutes, seconds = (_floats(parts[n]) for n in ("degrees", "minutes", "seconds"))
    has_minus = parts["sign"].isin(["-", _MINUS])
    is_valid = (
        letters.isin(["", *hemispheres])
        & ~(has_minus & letters.isin(["N", "E"]))
        & ~((degrees % 1 > 0) & minutes.notna())
        & ~((minutes % 1 > 0) & seconds.notna())
        & ~(seconds > 60)
    )
    size = (degrees + minutes.fillna(0) / 60 + seconds.fillna(0) / 3600).where(is_valid)
    values[~is_plain] = np.where(has_minus | letters.isin(["S", "W"]), -size, size)
    return values


def _floats(text: pd.Series) -> pd.Series:
    plain = text.str.replace(",", ".", regex=False).to_numpy(dtype=object, na_value=np.nan)
    return pd.Series(plain.astype(float), index=text.index, name=text.name)
