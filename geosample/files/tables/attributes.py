"""Reading the columns of a table or a GIS file that need not have coordinates."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from geosample.files import kml
from geosample.files.spreadsheets import unescaped
from geosample.files.tables.column_types import read_table
from geosample.files.tables.header import choose_table, header_with_column
from geosample.files.tables.layers import read_layer
from geosample.files.tables.rows import RowParser
from geosample.files.tables.sources import table_sources


def read_attributes(
    path: Path,
    columns: Sequence[str],
    *,
    labels: Sequence[str] = (),
    layer: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a file as `read_points` does. A table's header is the line with one of `columns`."""
    if not (sources := table_sources(path, encoding)):
        is_kml = path.suffix.lower() in kml.SUFFIXES
        return kml.read_placemarks(path) if is_kml else read_layer(path, layer)
    find_header = partial(header_with_column, columns=columns)
    parser = RowParser(*choose_table(path, sources, layer, find_header, f"a column {columns[0]!r}"))
    return unescaped(read_table(parser, False, decimal, None, (), labels, ()))
