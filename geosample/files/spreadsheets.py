"""CSV files for spreadsheet programs, which must not take text for a formula."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from geosample.files.atomic import replacing

# Where the list separator is a semicolon, a spreadsheet also starts a cell after each semicolon.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"(?='*\s*[-+=@])"
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def write_csv(table: pd.DataFrame, path: Path, overwrite: bool) -> None:
    """Write the columns, with an apostrophe before any text that looks like a formula."""
    cells = table.astype(object).map(_escaped).rename(columns=_escaped)
    with replacing(path, overwrite) as draft:
        cells.to_csv(draft, index=False, encoding="utf-8-sig")  # Excel needs the byte order mark.


def unescaped(table: pd.DataFrame) -> pd.DataFrame:
    """The table without the apostrophes that `write_csv` adds."""
    table = table.copy()
    for name, values in table.items():
        if values.dtype.kind == "O":
            table[name] = values.map(_unescaped, na_action="ignore")
    return table.rename(columns=_unescaped)


def _escaped(cell: Any) -> Any:
    is_text = isinstance(cell, str) and not _NUMBER.fullmatch(cell)
    return re.sub(_CELL_START + _FORMULA, r"\1'", cell) if is_text else cell


def _unescaped(cell: Any) -> Any:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell) if isinstance(cell, str) else cell
