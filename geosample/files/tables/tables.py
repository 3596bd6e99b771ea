"""A table's text as typed columns: numbers, codes, dates or words."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from geosample.core import numerals
from geosample.core.arrays import Array
from geosample.files.tables.dates import as_dates
from geosample.files.tables.header import Header
from geosample.files.tables.options import ReadOptions, among
from geosample.files.tables.rows import Rows

# Codes such as 007, and whole numbers too long for a float, would lose digits as numbers.
_CODE = r"(?:0\d+|\d{16,})"


def read_table(rows: Rows, header: Header, options: ReadOptions, degrees: bool) -> pd.DataFrame:
    """The first rows show which columns pandas can read as numbers; the rest are judged as text."""
    names, missing = rows.names, options.missing or ()
    words = [word for word in missing if not numerals.possible_marks(pd.Series([word]))]
    coordinates = {names.get_loc(name) for name in header.coordinates}
    classes, labels, quantities = (
        {names.get_loc(name) for name in among(names, typed)}
        for typed in (options.categorical, options.labels, options.quantities)
    )
    cells, in_quotes = rows.sample()
    sample = {at: _tidy(text, words).dropna() for at, text in cells.items()}
    quoted = _quoted_codes(sample, in_quotes) - coordinates - quantities
    angles = coordinates if degrees else set()

    def settled_mark(texts: dict[int, pd.Series]) -> str | None:
        return options.decimal or numerals.decimal_mark(
            [text for at, text in texts.items() if at not in quoted | classes],
            [texts[at] for at in angles],
            default="." if rows.separator == "," else None,
        )

    mark = settled_mark(sample)
    # Cells that hold the separator stay text at first, so that the rows' lengths can be checked.
    fast = None if mark == rows.separator else mark
    plain = rf"[-+]?\d*{re.escape(fast)}?\d+([eE][-+]?\d+)?" if fast else r"[-+]?\d+"
    numeric = {
        at
        for at, text in sample.items()
        if at not in classes | labels | quoted
        and numerals.all_match(text, plain)
        and (at in coordinates or not _has_codes(text))
    }
    table = rows.read(numeric, fast or ".", words)
    numeric = {at for at in numeric if table[at].dtype.kind in "if"}
    if uncertain := {at for at in numeric if _may_be_misread(table[at], sample[at], fast)}:
        table = rows.read(numeric := numeric - uncertain, fast or ".", words)
    texts = {at: _distinct(table[at].rename(names[at]), words) for at in set(table) - numeric}
    mark = mark or settled_mark(sample | {at: text for at, (text, _) in texts.items()})
    for at, (text, codes) in texts.items():
        is_code = (
            at in quoted and 2 * text.nunique() <= len(table) and numerals.all_match(text, r"\d+")
        )
        if at in classes or is_code:
            text = text.astype(object).astype("category")
        elif at not in angles | quoted:
            values = typed(text, options.decimal, mark, keep_codes=at not in coordinates)
            text = text if at in labels and values.nunique() < text.nunique() else values
        table[at] = text.array if codes is None else text.array.take(codes)
    return _without_blanks(table, rows)


def typed(
    text: pd.Series, decimal: str | None = None, mark: str | None = ".", keep_codes: bool = True
) -> pd.Series:
    """Tidy text as numbers or dates, if all of it is."""
    marks = numerals.possible_marks(text, decimal)
    if not marks:
        return as_dates(text)
    return text if keep_codes and _has_codes(text) else numerals.read_numbers(text, marks, mark)


def _has_codes(text: pd.Series) -> bool:
    return bool(text.str.fullmatch(_CODE).any())


def _tidy(text: pd.Series, missing: Collection[str]) -> pd.Series:
    text = numerals.tidy(text)
    return text.mask(text.isin(missing)) if missing else text


def _distinct(cells: pd.Series, missing: Collection[str]) -> tuple[pd.Series, Array | None]:
    """Tidy text. Where it repeats: each spelling on its first line, and each row's place there."""
    if cells.dtype != "category":
        return _tidy(cells, missing), None
    codes = cells.cat.codes.to_numpy()
    firsts = np.empty(len(cells.cat.categories), dtype=np.int64)
    firsts[codes[::-1]] = cells.index[::-1]
    order = np.argsort(firsts)
    lines = pd.Index(firsts[order], name=cells.index.name)
    text = pd.Series(cells.cat.categories[order], lines, name=cells.name)
    return _tidy(text, missing), np.argsort(order)[codes]


def _quoted_codes(sample: dict[int, pd.Series], in_quotes: pd.DataFrame) -> set[int]:
    """Columns of numbers that the writer took for text. One that quotes them all says nothing."""
    marked = {at: in_quotes[at][text.index] for at, text in sample.items() if len(text)}
    has_bare_numbers = any(
        not cells.any() and numerals.possible_marks(sample[at]) for at, cells in marked.items()
    )
    # A number with a comma may be quoted for that alone.
    return {
        at
        for at, cells in marked.items()
        if has_bare_numbers and cells.all() and not sample[at].str.contains(",").any()
    }


def _may_be_misread(values: pd.Series, sample: pd.Series, mark: str | None) -> bool:
    """Whether later rows may have held a code, or a separator that nothing has settled."""
    if mark is None and (values.dtype.kind == "f" or sample.empty):
        return bool(values.notna().any())
    if not numerals.all_match(sample, r"\d+"):
        return False
    widths = sample.str.len().unique()
    has_shrunk = len(widths) == 1 and widths[0] > 1 and 0 <= values.min() < 10 ** (widths[0] - 1)
    return bool(has_shrunk or values.max() >= 2**53 or (sample.empty and values.notna().any()))


def _without_blanks(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    is_blank = np.ones(len(table), dtype=bool)
    for _, values in table.items():
        if is_blank.any():
            is_blank &= values.isna().to_numpy()
    if is_blank.all():
        raise ValueError(f"{rows.source} has a header but no rows.")
    table = table[~is_blank] if is_blank.any() else table
    columns = {
        rows.names[at]: _whole_if_possible(values)
        for at, values in table.items()
        if at not in rows.unnamed or values.notna().any()
    }
    return pd.DataFrame(columns, copy=False)


def _whole_if_possible(values: pd.Series) -> pd.Series:
    is_whole = values.dtype.kind == "f" and all(
        ((part == np.trunc(part)) & (np.abs(part) < 2**53)).all()
        for part in (values.to_numpy()[:100], values.to_numpy())
    )
    return values.astype("int64") if is_whole else values
