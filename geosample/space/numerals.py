"""Numbers written as text, with a decimal point or a decimal comma."""

import re

import numpy as np
import pandas as pd

from geosample.errors import labels_of, listing

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"])
_MINUS = "\u2212"
_GROUPING = " '\u00a0\u202f\u2019"


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)"
    mark = re.escape(mark)
    return rf"[-+{_MINUS}]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def tidy(text: pd.Series) -> pd.Series:
    """Text without stray spaces, and with the usual words for a gap as missing values."""
    text = text.astype("string").str.strip()
    is_gap = text.isin(MISSING)
    others = text[~is_gap].head(1_000)
    if len(others) and others.str.fullmatch("[A-Z]{2}").all():
        is_gap &= text != "NA"  # Among country codes, that is Namibia.
    return text.mask(is_gap)


def possible_marks(text: pd.Series, decimal: str | None = None) -> set[str]:
    """The decimal marks under which every value of tidy text is a number."""
    distinct = text.dropna().drop_duplicates()
    return {mark for mark in decimal or ".," if distinct.str.fullmatch(_PATTERNS[mark]).all()}


def non_numbers(text: pd.Series, decimal: str | None = None) -> pd.Series:
    """The values of tidy text that are not numbers, under the mark that fits most of them."""
    text = text.dropna()
    return min((text[~text.str.fullmatch(_PATTERNS[mark])] for mark in decimal or ".,"), key=len)


def read_numbers(text: pd.Series, marks: set[str], hints: set[str]) -> pd.Series:
    """Tidy text as floats. `hints` are the marks that the values around it are known to use."""
    if len(marks) > 1:
        marked = text[text.str.contains("[.,]").fillna(False)]
        if len(marked) and len(hints) != 1:
            raise ValueError(
                f"Column {text.name!r} is ambiguous: in {listing(marked, 1)} "
                f"({labels_of(marked.index[:1])}) the separator could mark "
                "decimals or thousands. Give the mark, '.' or ',', with the decimal option."
            )
        marks = hints if len(marked) else {"."}
    (mark,) = marks
    other = "," if mark == "." else "."
    plain = text.str.replace(f"[{other}{_GROUPING}]", "", regex=True)
    plain = plain.str.replace(mark, ".", regex=False).str.replace(_MINUS, "-", regex=False)
    values = plain.to_numpy(dtype=object, na_value=np.nan).astype(float)
    return pd.Series(values, index=text.index, name=text.name)
