"""The rows under a header, split by pandas and checked against the lines that they came from."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from geosample.arrays import Array
from geosample.cli.header import Header, split
from geosample.errors import listing
from geosample.space.numerals import MISSING

_SAMPLE_LINES = 1_000


class Rows:
    """Columns go by position here; `names` has their headings."""

    def __init__(self, content: bytes, header: Header, source: str, unit: str) -> None:
        self.source, self.unit, self.separator = source, unit, header.separator
        self._first = header.line + 1
        self._content = content if content.endswith(b"\n") else content + b"\n"
        self._bytes = np.frombuffer(self._content, np.uint8)
        # Line i of the rows runs from _starts[i] to _starts[i + 1].
        self._starts = np.flatnonzero(self._bytes == ord("\n"))[header.line - 1 :] + 1
        self._n_lines = len(self._starts) - 1
        self._quoting: dict[str, Any] = {}
        if self.separator in "\t " and re.search(rb'\\"[^\t \n]', self._text(0, self._n_lines)):
            self._quoting = {"escapechar": "\\"}  # As R's write.table has it.
        names = header.names[: max(at for at, name in enumerate(header.names) if name) + 1]
        names = [""] * self._has_row_names(len(names)) + names
        self.names = pd.Index([name or f"unnamed_{at + 1}" for at, name in enumerate(names)])
        self.unnamed = [at for at, name in enumerate(names) if not name]
        if self.names.has_duplicates:
            twice = listing(self.names[self.names.duplicated()])
            raise ValueError(f"{source} has two columns {twice}. Rename one.")

    def sample(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The first rows as text, and which of their cells are numbers in quotes."""
        text = self._text(0, _SAMPLE_LINES)
        marked = re.sub(rb'(?<!")"( *[-+]?[\d.][-+\d.,eE ]*)"(?!")', rb'"=\1"', text)
        # A last quote may close further down. One that never does is found by `read`.
        try:
            cells, others = (self._parse(t + b'"\n') for t in (text, marked))
        except pd.errors.ParserError:
            cells, others = (self._parse(t + b"\n") for t in (text, marked))
        return cells.iloc[:-1], (cells != others.reindex(cells.index)).iloc[:-1]

    def read(self, numeric: Collection[int], mark: str, missing: Collection[str]) -> pd.DataFrame:
        """All rows on their line numbers: text, but `numeric` columns as pandas finds them."""
        options = {"decimal": mark, "na_values": dict.fromkeys(numeric, (*MISSING, *missing))}
        text = self._text(0, self._n_lines)
        try:
            table = self._parse(text, numeric, **options)
            is_open = False
        except pd.errors.ParserError:
            table, is_open = self._parse(text[:-1] + b'"\n', numeric, **options), True
        if mixed := [at for at in numeric if table[at].dtype.kind not in "if"]:
            return self.read(set(numeric) - set(mixed), mark, missing)
        spans = 1 + self._count_in_cells(table, "\n", len(table) != self._n_lines)
        lines = np.cumsum(spans) - spans
        stray = [line for line in lines[spans > 1] if self._starts_two_rows(line)]
        if stray := stray or list(lines[-1:] if is_open else []):
            if self.separator != "\t":
                raise ValueError(f"{self._place(stray[0])} opens a quote that it never closes.")
            self._quoting = {"quoting": csv.QUOTE_NONE}  # As GBIF and databases write tabs.
            return self.read(numeric, mark, missing)
        self._check_lengths(table, np.append(lines, self._n_lines))
        if "quoting" in self._quoting:
            for at in table.columns.difference(list(numeric)):
                table[at] = table[at].str.replace(r'^"(.*)"$', r"\1", regex=True).astype(object)
        table.index = pd.Index(lines + self._first, name=self.unit)
        return table

    def _text(self, start: int, stop: int) -> bytes:
        return self._content[self._starts[start] : self._starts[min(stop, self._n_lines)]]

    def _place(self, line: int) -> str:
        return f"{self.unit.capitalize()} {line + self._first} of {self.source}"

    def _parse(self, text: bytes, numeric: Collection[int] = (), **options: Any) -> pd.DataFrame:
        places = range(len(self.names))
        heading = self.separator.join(map(str, places)).encode() + b"\n"
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(heading + text),
                sep=self.separator,
                header=0,
                names=places,
                usecols=places,
                index_col=False,
                dtype={at: object for at in places if at not in numeric},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **self._quoting,
                **options,
            )

    def _has_row_names(self, width: int) -> bool:
        """Whether each row starts with a label that has no heading, as R writes them."""
        lines = [line for line in self._text(0, 50).decode().split("\n") if line.strip()]
        rows = [split(line.replace('\\"', ""), self.separator) for line in lines]
        longer = [row for row in rows if len(row) == width + 1]
        labels = [row[0] for row in longer]
        if len(longer) <= len(rows) / 2 or len(set(labels)) < len(labels):
            return False
        is_count = labels == [str(number + 1) for number in range(len(labels))]
        looks_so = is_count or self.separator in "\t " or lines[0].startswith('"')
        return looks_so and any(row[-1] for row in longer)

    def _starts_two_rows(self, line: int) -> bool:
        """Whether a value that runs over several lines joins what look like whole rows."""
        parts = [part for part in self._text(line, line + 5).decode().split("\n") if part.strip()]
        return all(
            part.count(self.separator) >= len(self.names) - 1 and any(map(str.isdigit, part))
            for part in parts[:2]
        )

    def _count_in_cells(self, table: pd.DataFrame, character: str, possible: bool) -> Array:
        counts = np.zeros(len(table), dtype=np.int64)
        texts = [values.to_numpy() for _, values in table.items() if values.dtype == object]
        for cells in texts if possible else []:
            if character in "".join(cells):
                codes, distinct = pd.factorize(cells)
                if character == " ":  # A run of spaces is one separator.
                    distinct = [re.sub(" +", " ", cell) for cell in distinct]
                counts += np.array([cell.count(character) for cell in distinct])[codes]
        return counts

    def _check_lengths(self, table: pd.DataFrame, lines: Array) -> None:
        """pandas pads a short row and cuts a long one in silence, so count their separators."""
        is_separator = self._bytes == ord(self.separator)
        if self.separator == " ":
            is_separator[:-1] &= ~is_separator[1:] & (self._bytes[1:] != ord("\n"))
        starts, width = self._starts[lines], len(self.names)
        lengths = 1 + np.diff(np.searchsorted(np.flatnonzero(is_separator), starts))
        lengths -= self._count_in_cells(table, self.separator, b'"' in self._content)
        if self.separator == " ":
            lengths -= self._bytes[starts[:-1]] == ord(" ")
        ends_empty = self._bytes[starts[1:] - 2] == ord(self.separator)
        is_padded = (lengths == width + 1) & ends_empty & (self.separator != " ")
        for row in np.flatnonzero((lengths != width) & ~is_padded):
            text = self._text(lines[row], lines[row + 1]).decode()
            filled = text.rstrip(f'{self.separator}"\t \n')
            spare = 0 if self.separator == " " else text[len(filled) :].count(self.separator)
            if filled and not lengths[row] - spare <= width <= lengths[row]:
                raise ValueError(
                    f"{self._place(lines[row])} has {lengths[row]} values where the header has "
                    f"{width}: {text.strip()[:80]!r}. Mend or remove that {self.unit}; a value "
                    f"that holds {self.separator!r} needs quotes."
                )
