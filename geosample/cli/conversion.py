"""Converting the columns of a file to features, a target and its classes."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core import numerals
from geosample.core.columns import MAX_CLASS_CODES, is_geometry, without_dates
from geosample.core.errors import labels_of, listing
from geosample.files.tables.dates import as_dates, date_readings
from geosample.files.tables.names import check_label_spelling

_AROUND_NUMBERS = "%$€£<> ()"


def as_probable_type(values: pd.Series) -> pd.Series:
    """Convert text that looks like dates or numbers, so that it is not taken for identifiers."""
    if values.dtype.kind != "O" or values.dtype == "category" or is_geometry(values):
        return values
    if _mostly_numbers(values):
        digits = numerals.tidy(values).str.replace(",", ".").str.strip(_AROUND_NUMBERS)
        return pd.to_numeric(digits, errors="coerce")
    return as_dates(numerals.tidy(values))


def as_feature(values: pd.Series) -> pd.Series:
    """Floats with NaN for missing values, or text in which "missing" is one more level."""
    if values.dtype.kind == "O" and values.dtype != "category":
        values = as_dates(numerals.tidy(values))
        if values.dtype.kind == "O" and len(date_readings(values)) > 1:
            first = values.dropna().head(1)
            raise ValueError(
                f"Column {values.name!r} has dates such as {listing(first)} "
                f"({labels_of(first.index)}), which could start with the day or the month. Write "
                "them as 2024-01-31, or name the column in --categorical or --exclude."
            )
    values = without_dates(values)
    if is_numeric_dtype(values):
        return values.astype(float).replace([np.inf, -np.inf], np.nan)
    if _mostly_numbers(values):
        return _as_numbers(values)
    levels = numerals.tidy(values)
    check_label_spelling(levels, "--features")
    return levels.fillna("(missing)").astype(object)


def as_target(values: pd.Series, task: str | None) -> pd.Series:
    """Convert numbers stored as text to numbers, and declared classes to text."""
    is_text = not is_numeric_dtype(values)
    if is_text and (task == "regression" or (task is None and _mostly_numbers(values))):
        return _as_numbers(values)
    return values.astype(str) if values.dtype == "category" else values


def as_label(typed: str | None, observed: pd.Series) -> Any:
    """The class that the user typed. 1 matches 1.0, and true matches True."""
    if typed is None:
        return None
    classes = {str(label): label for label in observed.unique()}

    def meaning(text: str) -> Any:
        text = text.strip().casefold()
        number = pd.to_numeric({"true": "1", "false": "0"}.get(text, text), errors="coerce")
        return text if np.isnan(number) else number

    found = [label for text, label in classes.items() if meaning(text) == meaning(typed)]
    return found[0] if len(found) == 1 else classes.get(typed, typed)


def as_constant(typed: str, feature: pd.Series, *, is_class: bool) -> Any:
    """The value that the user typed for a feature, in the type of its training values."""
    if is_class or feature.dtype.kind == "b":
        known = feature.dropna().unique().tolist()
        if (label := as_label(typed, feature.dropna())) in known:
            return label
        expected = f"one of {listing(known, 20)}"
    elif feature.dtype.kind in "mM":
        return typed
    elif np.isfinite(number := pd.to_numeric(typed, errors="coerce")):
        return number
    else:
        expected = "a number"
    raise ValueError(f"--constants: {feature.name!r} must be {expected}; got {typed!r}.")


def _as_numbers(values: pd.Series) -> pd.Series:
    text = numerals.tidy(values)
    if marks := numerals.possible_marks(text):
        return numerals.read_numbers(
            text, marks, "." if numerals.all_match(text, "[^,]*") else None
        )
    bad = numerals.non_numbers(text)
    raise ValueError(
        f"Column {values.name!r} should contain numbers, but has {listing(bad, 3)} "
        f"({labels_of(bad.index[:3])}). Write plain numbers, list words for missing values in "
        "--missing, or name the column in --categorical or --exclude."
    )


def _mostly_numbers(values: pd.Series) -> bool:
    """Whether the text is numeric, perhaps with a few cells such as "<5" or "12%"."""
    if values.dtype == "category":
        return False
    text = numerals.tidy(values).dropna().drop_duplicates().head(1_000)
    is_few = len(text) <= MAX_CLASS_CODES
    if numerals.all_match(text, r"\d+") and (is_few or text.str.match(r"0\d").any()):
        return False
    if is_few and 2 * len(text) <= values.count() and numerals.all_match(text, r"\d+(\.\d+)*"):
        return False  # Class codes from a legend, such as 1.1 and 1.2.
    return len(numerals.non_numbers(text.str.strip(_AROUND_NUMBERS))) <= 0.4 * len(text)
