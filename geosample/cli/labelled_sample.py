"""Reading a labelled sample, and the areas of its strata."""

from argparse import Namespace
from collections.abc import Hashable
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.cli import reading
from geosample.core.errors import listing, warn
from geosample.core.numerals import tidy
from geosample.files import kml
from geosample.files.tables.attributes import read_attributes
from geosample.files.tables.column_types import convert_text
from geosample.files.tables.missing import mask_missing
from geosample.files.tables.names import find_column, matching_columns

_COARSE_DECIMALS = 4


def read_sample(arguments: Namespace) -> tuple[pd.DataFrame, Hashable]:
    """The rows of INPUT, including those without an observation, and the observed column."""
    names = [arguments.observed, arguments.mapped, arguments.strata, arguments.by]
    names += ["mapped", "stratum"]
    table = read_attributes(
        arguments.input,
        [arguments.observed],
        labels=[name for name in names if name],
        layer=arguments.layer,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
    )
    if arguments.input.suffix.lower() in kml.SUFFIXES and "description" in table:
        table = _with_descriptions(table, arguments.observed)
    observed = find_column(table, arguments.observed, "--observed")
    values = table[[observed]].copy()
    mask_missing(values, arguments.missing or (), labels=[observed])
    table[observed] = values[observed]
    if table[observed].dtype.kind == "O" and arguments.decimal and not arguments.categorical:
        table[observed] = convert_text(tidy(table[observed]), arguments.decimal)
    # The columns that record the design may have been restyled, as in "Strat Area".
    lowered = table.columns.str.lower().str.replace(r"[ .-]", "_", regex=True)
    is_kept = lowered.duplicated(keep=False) | (table.columns == observed)
    return table.set_axis(table.columns.where(is_kept, lowered), axis=1), observed


def _with_descriptions(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Google Earth cannot edit data fields, so its users type their labels as descriptions."""
    descriptions = tidy(table["description"])
    field = next(iter(matching_columns(table, [name])), None)
    if field is None:
        return table
    is_empty = tidy(table[field]).isna()
    if is_empty.all() and descriptions.notna().any():
        print(f"Read the observations from the descriptions, because {field!r} is empty.")
        table[field] = descriptions
    elif (is_unread := is_empty & descriptions.notna()).any():
        warn(
            f"Descriptions such as {listing(descriptions[is_unread], 3)} are not read as "
            f"observations, because other points have theirs in the field {field!r}"
        )
    return table


def with_locations(table: pd.DataFrame, arguments: Namespace) -> gpd.GeoDataFrame:
    """The sample as points. `geosample sample` writes lon and lat in EPSG:4326."""
    if isinstance(table, gpd.GeoDataFrame) and table.crs is not None:
        return table
    options = Namespace(**vars(arguments) | {"missing": ()})
    if {"strat_area", "lon", "lat"} <= set(table) and not (options.crs or options.x or options.y):
        options.crs, options.x, options.y = 4326, "lon", "lat"
        _refuse_rounded(table)
    points = reading.read_input(options).geometry
    return gpd.GeoDataFrame(table.loc[points.index], geometry=points)


def _refuse_rounded(table: pd.DataFrame) -> None:
    """A spreadsheet saves numbers as it shows them, often with two decimals."""
    if not all(is_numeric_dtype(table.get(name)) for name in ("lon", "lat", "x", "y")):
        return
    degrees = table[["lon", "lat"]].dropna()
    is_projected = table[["x", "y"]].abs().max(axis=None) > 360
    if is_projected and np.allclose(degrees, degrees.round(_COARSE_DECIMALS), rtol=0, atol=1e-9):
        raise ValueError(
            f"lon and lat have been rounded to {_COARSE_DECIMALS} decimals or fewer, so the points "
            "may have moved to other cells. Use the map's own coordinates: give --x x --y y, and "
            "the CRS of the sampled map with --crs."
        )


def read_stratum_areas(path: Path, strata: Hashable, arguments: Namespace) -> pd.Series:
    """The areas in a table that has a row for each stratum."""
    keys = list(dict.fromkeys([str(strata or "stratum"), "stratum", "class"]))
    table = read_attributes(
        path, [*keys, "area"], labels=keys, decimal=arguments.decimal, encoding=arguments.encoding
    )
    named = [name for key in keys for name in matching_columns(table, [key])]
    table = table.set_index(named[0] if named else table.columns[0])
    numeric = [name for name in table if is_numeric_dtype(table[name])]
    candidates = list(matching_columns(table, ["area"])) or numeric
    if len(candidates) != 1:
        raise ValueError(
            f"--areas: {path} needs a column of strata, and one column of numbers or one named "
            f"'area'. It has {listing([table.index.name, *table], 20)}."
        )
    return table[candidates[0]]
