"""Reading the user's file, and finding the columns they name."""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from geosample.arguments import refuse_unused
from geosample.errors import CRSError, listing, needs_extra
from geosample.space.columns import column
from geosample.space.crs import crs_name
from geosample.space.delimited import read_table
from geosample.space.points import coordinate_columns, from_xy, known_crs, matching_names

_TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat"}


def read_input(
    path: Path,
    *,
    crs: str | None = None,
    x: str | None = None,
    y: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    layer: str | None = None,
    labels: Collection[str] = (),
) -> gpd.GeoDataFrame:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    given = None if crs is None else known_crs(crs)
    is_text = path.suffix.lower() in _TABLES
    if is_text:
        refuse_unused("to a table", **{"--layer": layer})
    else:
        refuse_unused("unless the input is a CSV", **{"--encoding": encoding})
        table = _read_layer(path, layer)
    if is_text or not isinstance(table, gpd.GeoDataFrame):
        if given is None:
            raise CRSError(f"{path.name} is a table, so give its CRS with --crs: 4326 for lon/lat.")
        if is_text:
            codec = encoding or "utf-8-sig"
            table = read_table(
                path,
                x,
                y,
                degrees=given.is_geographic,
                decimal=decimal,
                encoding=codec,
                labels=labels,
            )
        return from_xy(table, x, y, crs=given, keep=True, decimal=decimal)
    refuse_unused("to a file with geometry", **{"--x": x, "--y": y, "--decimal": decimal})
    if table.crs is None:
        if given is None:
            raise CRSError(f"{path.name} has no CRS. Give it with --crs: 4326 for lon/lat.")
        return table.set_crs(given)
    if given is not None and not given.equals(table.crs, ignore_axis_order=True):
        raise CRSError(
            f"{path.name} says it is in {crs_name(table.crs)}, not {crs}. Leave --crs out."
        )
    return table


def read_areas(path: Path, table_options: dict[str, Any]) -> gpd.GeoDataFrame:
    """A second file. If it is a table, it is read as the input is."""
    return read_input(path, **(table_options if path.suffix.lower() in _TABLES else {}))


def find_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """The column of that name, give or take letter case, spaces and punctuation."""
    found = matching_names(data.columns, name)
    if not found and "," in name:
        raise ValueError(f"{option}: there is no column {name!r}. Separate names with spaces.")
    if len(found) > 1:
        raise ValueError(f"{option}: {name!r} could be {listing(found)}. Spell it exactly.")
    return column(data, found[0] if found else name, option).name


def label_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """A column of classes or groups, in which no label is also spelled another way."""
    found = find_column(data, name, option)
    labels = pd.Series(
        [label for label in data[found].unique() if isinstance(label, str)], dtype=object
    )
    twins = labels[labels.map(lambda label: label.strip().casefold()).duplicated(keep=False)]
    if len(twins):
        raise ValueError(
            f"{option}: column {found!r} has labels that differ only in case or spaces, "
            f"{listing(sorted(twins, key=str.casefold))}. Spell each one way."
        )
    return found


def location_columns(data: pd.DataFrame, x: str | None, y: str | None) -> set[Hashable]:
    """The columns that hold coordinates, which are no predictors unless asked for."""
    searches = [(x, y, True), (None, None, True), (None, None, False)]
    pairs = [coordinate_columns(data.columns, a, b, degrees=degrees) for a, b, degrees in searches]
    return {name for found in pairs for pair in found for name in pair}


def _read_layer(path: Path, layer: str | None) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".geoparquet"):
        refuse_unused("to GeoParquet", **{"--layer": layer})
        with needs_extra("parquet", "GeoParquet"):
            import pyarrow  # noqa: F401
        return gpd.read_parquet(path)
    layers = gpd.list_layers(path)
    if layers["geometry_type"].notna().any():
        layers = layers.dropna()
    names = layers["name"].tolist()
    if layer not in names and (layer is not None or len(names) != 1):
        raise ValueError(
            f"{path.name} has the layers {listing(names, 20)}. Choose one with --layer."
        )
    return gpd.read_file(path, layer=layer or names[0])
