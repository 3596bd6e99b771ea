"""Which features a map is made from, and those that the domain doesn't carry."""

from collections.abc import Hashable, Mapping
from numbers import Number
from typing import Any

import geopandas as gpd
import numpy as np
from pandas.api.types import is_list_like, is_numeric_dtype

from geosample.core.columns import column, numbers, per_row
from geosample.core.errors import listing
from geosample.folds.design import design_columns
from geosample.folds.folds import Folds
from geosample.models.default_features import choose_features, warn_of_left_out
from geosample.raster.raster_files import maps_among
from geosample.raster.rasters import Rasters, bands_of
from geosample.space.crs import crs_name
from geosample.space.sites import Sites


def with_added_features(
    data: gpd.GeoDataFrame, constants: Mapping[Hashable, object] | None, coordinates: Any
) -> tuple[gpd.GeoDataFrame, list[Hashable]]:
    """The data with its coordinates, and the names of the features that the domain lacks."""
    if not isinstance(data, gpd.GeoDataFrame):
        raise TypeError(f"data must be a GeoDataFrame; got {type(data).__name__}.")
    if not isinstance(constants, Mapping | None) or any(
        map(is_list_like, (constants or {}).values())
    ):
        raise TypeError("constants must be a dict of one value by feature, such as {'year': 2030}.")
    for name, value in (constants or {}).items():
        if is_numeric_dtype(column(data, name, "constants")) and not isinstance(
            value, Number | np.bool_
        ):
            raise ValueError(f"constants: {name!r} is a number in data; got {value!r}.")
    if coordinates is None:
        return data, list(constants or {})
    if isinstance(coordinates, str) or len(set(coordinates)) != 2:
        raise ValueError(f"coordinates must be two names, such as ('x', 'y'); got {coordinates!r}.")
    data, xy = data.copy(), Sites(data).xy
    for name, axis in zip(coordinates, xy.T, strict=True):
        if name not in data:
            data[name] = axis
        elif (
            not np.abs(numbers(data, name, "coordinates") - axis).max()
            <= 0.01 * np.ptp(xy, axis=0).max()
        ):
            raise ValueError(
                f"coordinates: the column {name!r} is not the rows' place in {crs_name(data.crs)}, "
                "as it would be on the map. Name x and then y, or two new columns."
            )
    return data, [*(constants or {}), *coordinates]


def map_features(
    data: gpd.GeoDataFrame,
    domain: Any,
    named: Any,
    added: list[Hashable],
    folds: Folds | None,
    options: dict[str, Any],
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The features, and why others were left out."""
    is_raster = isinstance(domain, Rasters)
    if is_raster and (twice := [name for name in added if name in domain.names]):
        raise ValueError(
            f"{listing(twice)} is a band, so it is neither a constant nor a coordinate."
        )
    target = per_row(options["target"], "target", data, data.index)
    left_out: dict[Hashable, str] = {}
    if named is None and is_raster:
        refuse_maps(domain, "features=")
        named = [*(name for name in domain.names if name != target.name), *added]
    elif named is None:
        weight = getattr(options["sample_weight"], "name", options["sample_weight"])
        shared = getattr(domain, "columns", [])
        skip = [
            n
            for n in data
            if n not in shared or n in added or (not is_list_like(weight) and n == weight)
        ]
        design = () if folds is None else design_columns(folds)
        chosen, left_out = choose_features(data, target, design, skip)
        if not (named := chosen + added):
            raise ValueError("domain must be rasters, or points that have features of the data.")
        warn_of_left_out(left_out)
    listed = list(named) if is_list_like(named) else [named]
    if is_raster and (
        lacking := [name for name in listed if name in domain.names and name not in data]
    ):
        raise ValueError(
            f"The data lacks the bands {listing(lacking)}. Add them with gs.extract, "
            "or name those to use with features=."
        )
    if unused := [name for name in added if name not in listed]:
        raise ValueError(f"constants and coordinates name {listing(unused)}, but features doesn't.")
    return listed, left_out


def refuse_maps(rasters: Rasters, option: str) -> None:
    """An earlier map is no default feature. `option` is how the user names features."""
    if maps := maps_among(bands_of(rasters)):
        raise ValueError(
            f"The rasters include {listing(maps)}, a map that geosample made. If it came from "
            f"these rows, it leaks their target. Leave it out, or name the bands with {option}."
        )
