"""Converting the text of a table to typed columns: numbers, classes, dates or text."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from geosample.core import numerals
from geosample.files.tables.dates import as_dates
from geosample.files.tables.names import matching_columns
from geosample.files.tables.rows import RowParser

# Codes such as 007, and whole numbers too long for a float, would lose digits as numbers.
_CODE = r"(?:0\d+|\d{16,})"
_INTEGER = r"0|-?[1-9][0-9]{0,14}"


def read_table(
    parser: RowParser,
    degrees: bool,
    decimal: str | None,
    missing: Collection[str] | None,
    categorical: Collection[str],
    label_names: Collection[str],
    numeric_names: Collection[str],
) -> pd.DataFrame:
    """Convert each column to the type that fits all its values."""
    names = parser.names
    words = [word for word in missing or () if not numerals.possible_marks(pd.Series([word]))]
    coordinates, classes, labels, quantities = (
        {names.get_loc(name) for name in matching_columns(names, given)}
        for given in (parser.header.coordinates, categorical, label_names, numeric_names)
    )
    first_rows, in_quotes = parser.sample()
    sample = {at: _tidy(text, words).dropna() for at, text in first_rows.items()}
    quoted = _quoted_codes(sample, in_quotes) - coordinates - quantities
    angles = coordinates if degrees else set()

    def decimal_mark(texts: dict[int, pd.Series]) -> str | None:
        return decimal or numerals.decimal_mark(
            [text for at, text in texts.items() if at not in quoted | classes],
            [texts[at] for at in angles],
            default="." if parser.separator == "," else None,
        )

    first_mark = decimal_mark(sample) or "."
    plain = set(sample) - quoted - classes - labels
    floats = [at for at in plain if _has_fractions(sample[at], decimal, first_mark)]
    table = parser.read(floats, first_mark, [*numerals.MISSING, *words])
    texts, codes = {}, {}
    for at, cells in table.select_dtypes(exclude="float").items():
        # Each distinct value is converted once. It keeps its first line number for error messages.
        codes[at] = cells.factorize(use_na_sentinel=False)[0]
        is_first = np.diff(np.maximum.accumulate(codes[at]), prepend=-1) > 0
        distinct = cells[is_first].rename(names[at])
        if at in plain and all(numerals.all_match(t, _INTEGER) for t in (sample[at], distinct)):
            table[at] = distinct.astype("int64").to_numpy()[codes[at]]
        else:
            texts[at] = _tidy(distinct, words)
    mark = decimal_mark(sample | texts)
    for at, text in texts.items():
        is_code = (
            at in quoted and 2 * text.nunique() <= len(table) and numerals.all_match(text, r"\d+")
        )
        if at in classes or is_code:
            text = text.astype(object).astype("category")
        elif at not in angles | quoted:
            values = convert_text(text, decimal, mark, keep_codes=at not in coordinates)
            text = text if at in labels and values.nunique() < text.nunique() else values
        table[at] = text.array.take(codes[at])
    return _without_blanks(table, parser)


def convert_text(
    text: pd.Series, decimal: str | None = None, mark: str | None = ".", keep_codes: bool = True
) -> pd.Series:
    """Convert tidy text to numbers or dates, if every value is one."""
    marks = numerals.possible_marks(text, decimal)
    if not marks:
        return as_dates(text)
    is_code = keep_codes and text.str.fullmatch(_CODE).any()
    return text if is_code else numerals.read_numbers(text, marks, mark)


def _tidy(text: pd.Series, missing: Collection[str]) -> pd.Series:
    text = numerals.tidy(text)
    return text.mask(text.isin(missing)) if missing else text


def _has_fractions(text: pd.Series, decimal: str | None, mark: str) -> bool:
    """Whether the text is certainly numbers with this decimal mark, and not whole-number codes."""
    return (
        numerals.possible_marks(text, decimal) == {mark}
        and text.str.contains(mark, regex=False).mean() > 0.5
        and not text.str.fullmatch(_CODE).any()
    )


def _quoted_codes(sample: dict[int, pd.Series], in_quotes: pd.DataFrame) -> set[int]:
    """Columns of quoted numbers. Quotes mean text only if the file also has unquoted numbers."""
    marked = {at: in_quotes[at][text.index] for at, text in sample.items() if len(text)}
    has_bare_numbers = any(
        not cells.any() and numerals.possible_marks(sample[at]) for at, cells in marked.items()
    )
    # A number may be quoted only because it contains a comma.
    return {
        at
        for at, cells in marked.items()
        if has_bare_numbers and cells.all() and not sample[at].str.contains(",").any()
    }


def _without_blanks(table: pd.DataFrame, parser: RowParser) -> pd.DataFrame:
    is_blank = table.isna().all(axis=1)
    if is_blank.all():
        raise ValueError(f"{parser.source.name} has a header but no rows.")
    columns = {
        parser.names[at]: _whole_if_possible(values)
        for at, values in table[~is_blank].items()
        if at not in parser.unnamed or values.notna().any()
    }
    return pd.DataFrame(columns, copy=False)


def _whole_if_possible(values: pd.Series) -> pd.Series:
    is_whole = (
        values.dtype.kind == "f" and ((values == values.round()) & (values.abs() < 2**53)).all()
    )
    return values.astype("int64") if is_whole else values
