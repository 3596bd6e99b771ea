"""Finding the line of a table that names the coordinates, or the column of geometry."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import islice

from geosample.core.numerals import MISSING
from geosample.files.tables.shapes import SHAPE
from geosample.space.coordinates import coordinate_columns

_SEPARATORS = ",;\t| "
_LINES_TO_SEARCH = 200
_OPEN_QUOTE = re.compile(rf'(^|[{_SEPARATORS}])"[^"]*\Z')
_SHAPE_NAME = re.compile(r"geo|wk[tb]|shape", re.IGNORECASE)


class NoHeaderError(ValueError):
    """No line says where the rows are."""


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    coordinates: tuple[str, ...] = ()
    has_values: bool = True


def split(line: str, separator: str) -> list[str]:
    csv.field_size_limit(max(len(line), csv.field_size_limit()))
    cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_header(content: bytes, name: str, x: str | None, y: str | None, degrees: bool) -> Header:
    numbered = enumerate(map(bytes.decode, io.BytesIO(content)), 1)
    filled = ((number, line) for number, line in numbered if line.strip(f'{_SEPARATORS}"\n'))
    lines = _unwrapped(list(islice(filled, _LINES_TO_SEARCH)))
    if not lines:
        raise NoHeaderError(f"{name} is empty.")
    candidates = []
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=True):
        for separator in _SEPARATORS:
            names = split(line, separator)
            if pairs := coordinate_columns(names[:10_000], x, y, degrees=degrees):
                header = Header(number, separator, names, tuple(map(str, pairs[0])))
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
        f"No line of {name} names the coordinate columns, {wanted}; it starts "
        f"{lines[0][1].strip()[:120]!r}. Name them with x and y."
    )


def _unwrapped(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Lines that a quoted heading runs over as one, under the last one's number."""
    joined: list[tuple[int, str]] = []
    for number, line in lines:
        last = joined[-1][1] if joined else ""
        if '"' in line and last.count('"') % 2 and _OPEN_QUOTE.search(last):
            line = f"{joined.pop()[1].rstrip()} {line}"
        joined.append((number, line))
    return joined


def _above_shape(line: str, above: list[tuple[int, str]]) -> Header | None:
    """The line that names this line's geometry. Rows between them may lack theirs."""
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
                        ((is_named, words > 1, -number), Header(number, separator, names))
                    )
        if ranked:
            return max(ranked, key=lambda entry: entry[0])[1]
    return None
