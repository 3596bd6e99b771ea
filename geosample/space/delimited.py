"""Tables of coordinates as people save them: any usual separator, decimal mark and preamble."""

import csv
import io
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from geosample.errors import listing
from geosample.space import numerals
from geosample.space.points import coordinate_columns, matching_names

_SEPARATORS = ",;\t| "
_LINES_TO_SEARCH = 200
# Codes such as 007, and whole numbers too long for a float, would lose digits as numbers.
_CODE = r"0\d+|\d{16,}"


def read_table(
    path: Path,
    x: str | None,
    y: str | None,
    *,
    degrees: bool,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    labels: Collection[str] = (),
) -> pd.DataFrame:
    """The table on an index of line numbers. Its header is the line that names the coordinates.

    `labels` names columns of groups, in which 1.1 and 1.10 are two.
    """
    try:
        lines = io.StringIO(path.read_text(encoding=encoding)).readlines()
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text ({error}). Save it as CSV "
            "UTF-8, or name its encoding, such as cp1252 or utf-16, with the encoding option."
        ) from None
    start, separator, coordinates = _find_header(path, lines, x, y, degrees)
    table = _cells(path, lines, start, separator).apply(numerals.tidy)
    marks = {name: numerals.possible_marks(text, decimal) for name, text in table.items()}
    hints = {mark for found in marks.values() if len(found) == 1 for mark in found}
    if degrees:
        # Degrees never reach a thousand, so their separator shows the decimal mark.
        hints |= {
            m for m in ".," for c in coordinates if table[c].str.contains(m, regex=False).any()
        }
    if not hints and separator == ",":
        hints = {"."}
    columns: dict[Any, Any] = {}
    for name, text in table.items():
        if name in coordinates and (degrees or not marks[name]):
            columns[name] = text  # from_xy reads these, and names what is wrong with them.
        elif marks[name] and (name in coordinates or not text.str.fullmatch(_CODE).any()):
            values = numerals.read_numbers(text, marks[name], hints)
            is_whole = ((values % 1 == 0) & (values.abs() < 2**53)).all()
            merges = matching_names(labels, name) and values.nunique() < text.nunique()
            columns[name] = text if merges else values.astype("int64") if is_whole else values
        else:
            columns[name] = text
    return pd.DataFrame(columns)


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(
    path: Path, lines: list[str], x: str | None, y: str | None, degrees: bool
) -> tuple[int, str, tuple[Any, Any]]:
    filled = (number for number, line in enumerate(lines) if line.strip(f'{_SEPARATORS}"\n'))
    numbers = list(islice(filled, _LINES_TO_SEARCH))
    candidates = []
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(_reader([lines[number]], separator))]
            if pairs := coordinate_columns(names, x, y, degrees=degrees):
                below = [] if following is None else next(_reader([lines[following]], separator))
                cells = dict(zip(names, below, strict=False))
                # A title can name the coordinates too, but has no numbers under them.
                if all(any(map(str.isdigit, cells.get(name, ""))) for name in pairs[0]):
                    return number, separator, pairs[0]
                candidates.append((separator != " ", number, separator, pairs[0]))
    if candidates:
        return max(candidates, key=lambda candidate: candidate[:2])[1:]
    if not numbers:
        raise ValueError(f"{path.name} is empty.")
    wanted = (
        " and ".join(repr(name) for name in (x, y) if name) or "such as lon and lat, or x and y"
    )
    raise ValueError(
        f"No line of {path.name} names the coordinate columns, {wanted}; it starts "
        f"{lines[numbers[0]].strip()[:120]!r}. Name them with x and y."
    )


def _cells(path: Path, lines: list[str], start: int, separator: str) -> pd.DataFrame:
    # Spaces after a closing quote are harmless, so only a quote left open is an error.
    reader = _reader(lines[start:], separator)
    header = [name.strip() for name in next(reader)]
    width = max(place for place, name in enumerate(header) if name) + 1
    rows, line_numbers, line = [], [], start + reader.line_num
    for row in reader:
        first, line = line + 1, start + reader.line_num
        if not "".join(row).strip():
            continue
        if line > first and _swallowed(row, separator, width):
            raise ValueError(f"Line {first} of {path.name} opens a quote that it never closes.")
        if len(row) < width or "".join(row[width:]).strip():
            raise ValueError(
                f"Line {first} of {path.name} has {len(row)} values where the header has {width}: "
                f"{lines[first - 1].strip()[:80]!r}. Mend or remove that line; a value that holds "
                f"{separator!r} needs quotes."
            )
        rows.append(row[:width])
        line_numbers.append(first)
    if not rows:
        raise ValueError(f"{path.name} has a header but no rows.")
    names = pd.Index([name or f"unnamed_{place + 1}" for place, name in enumerate(header[:width])])
    if names.has_duplicates:
        raise ValueError(
            f"{path.name} has two columns {listing(names[names.duplicated()])}. Rename one."
        )
    table = pd.DataFrame(rows, pd.Index(line_numbers, name="line"), names)
    return table.loc[
        :,
        [
            bool(name) or table.iloc[:, at].str.strip().any()
            for at, name in enumerate(header[:width])
        ],
    ]


def _swallowed(row: list[str], separator: str, width: int) -> bool:
    """Whether a value that runs over several lines holds what look like whole rows."""
    later_lines = (part for cell in row for part in cell.split("\n")[1:])
    return any(
        part.count(separator) >= width - 1 and any(map(str.isdigit, part)) for part in later_lines
    )
