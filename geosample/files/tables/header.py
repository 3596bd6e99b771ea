"""Finding the header of a table: the line that names its coordinates, or another known column."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from geosample.core.arguments import refuse_unused
from geosample.core.errors import argument, listing, warn
from geosample.core.numerals import MISSING
from geosample.files.tables.shapes import SHAPE
from geosample.files.tables.sources import TableSource
from geosample.space.coordinates import coordinate_columns, matching_names

_SEPARATORS = ",;\t| "
_LINES_TO_SEARCH = 200
_OPEN_QUOTE = re.compile(rf'(^|[{_SEPARATORS}])"[^"]*\Z')
_SHAPE_NAME = re.compile(r"geo|wk[tb]|shape", re.IGNORECASE)


class NoHeaderError(ValueError):
    """No line names the required columns."""


@dataclass(frozen=True)
class TableHeader:
    line: int
    separator: str
    names: list[str]
    coordinates: tuple[str, ...] = ()
    has_values: bool = True


def split(line: str, separator: str) -> list[str]:
    csv.field_size_limit(max(len(line), csv.field_size_limit()))
    cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def choose_table(
    path: Path,
    sources: list[TableSource],
    layer: str | None,
    find_header: Callable[[bytes, str], TableHeader],
    wanted: str = "coordinates",
) -> tuple[TableSource, bytes, TableHeader]:
    """The sheet or archive member named `layer`, or else the only one with what is `wanted`."""
    layers = [source.layer for source in sources]
    if layers == [None]:
        refuse_unused("to a text table", layer=layer)
    elif layer is not None:
        sources = [s for s in sources if layer in (s.layer, Path(str(s.layer)).stem)]
    found, errors = [], []
    for source in sources:
        try:
            content = source.load()
            found.append((source, content, find_header(content, source.name)))
        except (NoHeaderError, UnicodeError) as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    found = [entry for entry in found if entry[2].has_values] or found  # Skip sheets of notes.
    if len(found) != 1:
        choices = listing([source.layer for source, *_ in found] or layers, 20)
        raise ValueError(f"{path} has the tables {choices}. Choose one with {argument('layer')}.")
    if len(sources) > 1:
        warn(f"Read {found[0][0].name}, the only table with {wanted}")
    return found[0]


def header_with_column(content: bytes, name: str, columns: Sequence[str]) -> TableHeader:
    """The widest line that names one of the `columns`. A title can name it too, but is narrower."""
    lines = _first_lines(content, name)
    headers = [TableHeader(at, sep, split(line, sep)) for at, line in lines for sep in _SEPARATORS]

    def width(header: TableHeader) -> tuple[bool, int]:
        n_names = sum(map(bool, header.names))
        return n_names > 1 and header.separator != " ", n_names

    if found := [h for h in headers if any(matching_names(h.names, c) for c in columns)]:
        return max(found, key=width)
    raise NoHeaderError(
        f"{name} has no column {' or '.join(map(repr, columns))}. Its columns seem to be "
        f"{listing(max(headers, key=width).names, 30)}."
    )


def header_with_locations(
    content: bytes, name: str, x: str | None, y: str | None, degrees: bool
) -> TableHeader:
    lines, candidates = _first_lines(content, name), []
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=True):
        for separator in _SEPARATORS:
            names = split(line, separator)
            if pairs := coordinate_columns(names[:10_000], x, y, degrees=degrees):
                header = TableHeader(number, separator, names, tuple(map(str, pairs[0])))
                below = dict(zip(names, split(following, separator), strict=False))
                # A title can name the coordinates too, but has no numbers under them.
                if all(any(map(str.isdigit, below.get(n, ""))) for n in header.coordinates):
                    return header
                candidates.append(replace(header, has_values=False))
        if not (x or y or candidates) and SHAPE.search(line):
            above = [pair for pair in lines if pair[0] < number]
            if found := _above_shape(line, above):
                return found
    if candidates:
        return max(candidates, key=lambda header: (header.separator != " ", header.line))
    wanted = " and ".join(repr(n) for n in (x, y) if n) or "such as lon and lat, or x and y"
    raise NoHeaderError(
        f"No line of {name} names the coordinate columns, {wanted}. The file starts with "
        f"{lines[0][1].strip()[:120]!r}. Name them with {argument('x')} and {argument('y')}."
    )


def _first_lines(content: bytes, name: str) -> list[tuple[int, str]]:
    numbered = enumerate(map(bytes.decode, io.BytesIO(content)), 1)
    filled = ((number, line) for number, line in numbered if line.strip(f'{_SEPARATORS}"\n'))
    if not (lines := _unwrapped(list(islice(filled, _LINES_TO_SEARCH)))):
        raise NoHeaderError(f"{name} is empty.")
    return lines


def _unwrapped(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Join the lines of a quoted heading that spans several, keeping the last line number."""
    joined: list[tuple[int, str]] = []
    for number, line in lines:
        last = joined[-1][1] if joined else ""
        if '"' in line and last.count('"') % 2 and _OPEN_QUOTE.search(last):
            line = f"{joined.pop()[1].rstrip()} {line}"
        joined.append((number, line))
    return joined


def _above_shape(line: str, above: list[tuple[int, str]]) -> TableHeader | None:
    """The header above the first line with geometry. Rows in between may have no geometry."""
    for separator in _SEPARATORS:
        cells = split(re.sub(r"SRID=\d+;", "", line), separator)
        ranked = []
        for place in (at for at, cell in enumerate(cells) if SHAPE.fullmatch(cell)):
            for number, earlier in above:
                names = split(earlier, separator)
                at = place - (len(cells) == len(names) + 1)  # R's row names have no heading.
                if 0 <= at < len(names) and names[at] not in MISSING:
                    words = sum(bool(re.search(r"[^\W\d]", name)) for name in names)
                    is_named = bool(_SHAPE_NAME.search(names[at])) and " " not in names[at]
                    ranked.append(
                        ((is_named, words > 1, -number), TableHeader(number, separator, names))
                    )
        if ranked:
            return max(ranked, key=lambda entry: entry[0])[1]
    return None
