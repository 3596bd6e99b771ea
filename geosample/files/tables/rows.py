"""Parsing the rows below a header with pandas, and checking them against the file's lines."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.files.tables.header import TableHeader, split
from geosample.files.tables.sources import TableSource

_SAMPLE_LINES = 200
# Before version 3.1, pandas drops the last digits of long numbers by default.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


class RowParser:
    """Parses a table into columns that are labelled by position. `names` has their headings."""

    def __init__(self, source: TableSource, content: bytes, header: TableHeader) -> None:
        self.source, self.header, self.separator = source, header, header.separator
        self._content = content if content.endswith(b"\n") else content + b"\n"
        self._bytes = np.frombuffer(self._content, np.uint8)
        # Line i of the rows runs from _starts[i] to _starts[i + 1].
        self._starts = np.flatnonzero(self._bytes == ord("\n"))[header.line - 1 :] + 1
        self._n_lines = len(self._starts) - 1
        self._quoting: dict[str, Any] = {}
        if self.separator in "\t " and re.search(rb'\\"[^\t \n]', self._text(0, self._n_lines)):
            self._quoting = {"escapechar": "\\"}  # R's write.table escapes quotes.
        names = header.names[: max(at for at, name in enumerate(header.names) if name) + 1]
        names = [""] * self._has_row_names(len(names)) + names
        self.names = pd.Index([name or f"unnamed_{at + 1}" for at, name in enumerate(names)])
        self.unnamed = [at for at, name in enumerate(names) if not name]
        if self.names.has_duplicates:
            twice = listing(self.names[self.names.duplicated()])
            raise ValueError(f"{source.name} has two columns named {twice}. Rename one.")

    def sample(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The first rows as text, and which of their cells are numbers in quotes."""
        text = self._text(0, _SAMPLE_LINES)
        marked = re.sub(rb'(?<!")"( *[-+]?[\d.][-+\d.,eE ]*)"(?!")', rb'"=\1"', text)
        cells = self._parse(text)[0]
        others = cells if marked == text else self._parse(marked)[0].reindex(cells.index)
        return cells, cells != others

    def read(self, floats: Collection[int], mark: str, missing: Collection[str]) -> pd.DataFrame:
        """All rows, indexed by line number.

        Columns are text. If the `floats` columns have only finite numbers with that decimal `mark`
        and `missing` values, pandas parses them, which is several times as fast.
        """
        if floats and mark != self.separator:
            mixed_types = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
            with mixed_types, suppress(ValueError):
                return self._read(floats, decimal=mark, na_values=dict.fromkeys(floats, missing))
        return self._read()

    def _read(self, floats: Collection[int] = (), **options: Any) -> pd.DataFrame:
        table, is_open = self._parse(self._text(0, self._n_lines), floats, **options)
        if any(table[at].dtype != float or np.isinf(table[at]).any() for at in floats):
            raise ValueError("A value is not a finite number.")
        lines = np.arange(len(table) + 1)  # The line that each row starts on, and the end.
        if len(table) != self._n_lines:
            lines[1:] += np.cumsum(_count_in_cells(table, "\n"))
        if floats and lines[-1] != self._n_lines:
            raise ValueError("A quoted number contains a line break.")
        stray = [line for line in lines[:-1][np.diff(lines) > 1] if self._starts_two_rows(line)]
        if stray := stray or ([lines[-2]] if is_open else []):
            if self.separator != "\t":
                raise ValueError(
                    f"{self._describe_line(stray[0])} opens a quote that it never closes."
                )
            self._quoting = {"quoting": csv.QUOTE_NONE}  # GBIF and databases do not quote.
            return self._read(floats, **options)
        self._check_lengths(table, lines)
        if "quoting" in self._quoting:
            for at in table.columns.difference(floats):
                table[at] = table[at].str.replace(r'^"(.*)"$', r"\1", regex=True)
        table.index = pd.Index(self.header.line + 1 + lines[:-1], name=self.source.unit)
        return table

    def _text(self, start: int, stop: int) -> bytes:
        return self._content[self._starts[start] : self._starts[min(stop, self._n_lines)]]

    def _describe_line(self, line: int) -> str:
        return (
            f"{self.source.unit.capitalize()} {self.header.line + 1 + line} of {self.source.name}"
        )

    def _parse(
        self, text: bytes, floats: Collection[int] = (), **options: Any
    ) -> tuple[pd.DataFrame, bool]:
        """The cells, and whether the last quote is never closed."""
        positions = range(len(self.names))
        heading = self.separator.join(map(str, positions)).encode() + b"\n"
        parse = partial(
            pd.read_csv,
            sep=self.separator,
            header=0,
            names=positions,
            usecols=positions,
            index_col=False,
            dtype={at: str for at in positions if at not in floats},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **_EXACT_FLOATS,
            **self._quoting,
            **options,
        )
        try:
            return parse(io.BytesIO(heading + text)), False
        except pd.errors.ParserError:
            return parse(io.BytesIO(heading + text[:-1] + b'"\n')), True

    def _has_row_names(self, width: int) -> bool:
        """Whether each row starts with a label that has no heading, as R writes them."""
        lines = [line for line in self._text(0, 50).decode().split("\n") if line.strip()]
        rows = [split(line.replace('\\"', ""), self.separator) for line in lines]
        longer = [row for row in rows if len(row) == width + 1]
        labels = [row[0] for row in longer]
        if len(longer) <= len(rows) / 2 or len(set(labels)) < len(labels):
            return False
        is_count = labels == [str(number + 1) for number in range(len(labels))]
        is_plausible = is_count or self.separator in "\t " or lines[0].startswith('"')
        return is_plausible and any(row[-1] for row in longer)

    def _starts_two_rows(self, line: int) -> bool:
        """Whether a quoted value spans several lines that each look like a complete row."""
        parts = [part for part in self._text(line, line + 5).decode().split("\n") if part.strip()]
        return all(
            part.count(self.separator) >= len(self.names) - 1 and any(map(str.isdigit, part))
            for part in parts[:2]
        )

    def _check_lengths(self, table: pd.DataFrame, lines: Array) -> None:
        """Count separators, because pandas silently pads short rows and truncates long ones."""
        is_separator = self._bytes == ord(self.separator)
        if self.separator == " ":
            is_separator[:-1] &= ~is_separator[1:] & (self._bytes[1:] != ord("\n"))
        starts, width = self._starts[lines], len(self.names)
        lengths = 1 + np.diff(np.searchsorted(np.flatnonzero(is_separator), starts))
        if b'"' in self._content:  # Only a quoted cell can contain a separator.
            lengths -= _count_in_cells(table, self.separator)
        if self.separator == " ":
            lengths -= self._bytes[starts[:-1]] == ord(" ")
        odd = np.flatnonzero(lengths != width)
        ends_empty = self._bytes[starts[odd + 1] - 2] == ord(self.separator)
        is_padded = (lengths[odd] == width + 1) & ends_empty & (self.separator != " ")
        for row in odd[~is_padded]:
            text = self._text(lines[row], lines[row + 1]).decode()
            filled = text.rstrip(f'{self.separator}"\t \n')
            spare = 0 if self.separator == " " else text[len(filled) :].count(self.separator)
            if filled and not lengths[row] - spare <= width <= lengths[row]:
                raise ValueError(
                    f"{self._describe_line(lines[row])} has {lengths[row]} values where the header "
                    f"has {width}: {text.strip()[:80]!r}. Correct or remove it. A value that "
                    f"contains {self.separator!r} must be quoted."
                )


def _count_in_cells(table: pd.DataFrame, character: str) -> Array:
    """How often a character occurs in each row. Consecutive spaces count as one."""
    counts = np.zeros(len(table), dtype=np.int64)
    pattern = " +(?:[^ \n]|$)" if character == " " else re.escape(character)
    for _, text in table.select_dtypes(exclude="float").items():
        if text.str.contains(character, regex=False).any():
            counts += text.str.count(pattern).to_numpy(dtype=np.int64)
    return counts
