"""A DataFrame as the text of a table that people can read."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.columns import is_geometry
from geosample.core.result import number
from geosample.metrics.meanings import label_with_unit

_MAX_ROWS = 100
_CELL_PADDING = 2  # In characters.
_COLUMN_NAMES = {"std_err": "std. error"}
_MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    """Each row has its keys and its cells. `n_more` rows were left out."""

    caption: str
    key_names: list[str]
    columns: list[str]
    rows: list[tuple[list[str], list[str]]]
    n_more: int

    @property
    def width(self) -> int:
        """The characters that a row needs, if text wraps between words."""
        lines = [self.key_names + self.columns, *(keys + cells for keys, cells in self.rows)]
        words = (" ".join(column).split() for column in zip(*lines, strict=True))
        return sum(max(map(len, column), default=0) + _CELL_PADDING for column in words)


def readable(caption: str, frame: pd.DataFrame) -> Table:
    shown = pd.DataFrame(frame).head(_MAX_ROWS)
    shown = shown.loc[:, [v.notna().any() and not is_geometry(v) for _, v in shown.items()]]
    index = shown.index
    is_row_number = isinstance(index, pd.RangeIndex) and index.name is None
    levels = [] if is_row_number else [index.get_level_values(n) for n in range(index.nlevels)]
    keys = [
        list(map(label_with_unit if level.name == "metric" else str, level)) for level in levels
    ]
    cells = [list(map(_cell, values)) for _, values in shown.items()]
    rows = [([key[at] for key in keys], [cell[at] for cell in cells]) for at in range(len(shown))]
    key_names = ["" if level.name is None else str(level.name) for level in levels]
    columns = list(map(_column_name, shown.columns))
    return Table(caption, key_names, columns, rows, len(frame) - len(shown))


def _column_name(name: Any) -> str:
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return _COLUMN_NAMES.get(text, re.sub("_km2$", " (km²)", text))


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return _MISSING
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return number(float(value), 3)
    # Years have no thousands separator.
    return f"{value:,}" if type(value) is int and abs(value) >= 10_000 else str(value)
