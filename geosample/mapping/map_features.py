"""Which features a map is made from, and those that the domain does not supply."""

from collections.abc import Hashable, Mapping
from numbers import Number
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from geosample.core.columns import column, feature_table, numbers, per_row
from geosample.core.errors import listing
from geosample.domain.base import Domain
from geosample.domain.cells import RasterDomain
from geosample.folds.design import design_columns
from geosample.folds.folds import Folds
from geosample.models.default_features import choose_features, warn_of_left_out
from geosample.models.estimators import kept_features
from geosample.raster.raster_files import maps_among
from geosample.raster.rasters import Rasters, bands_of
from geosample.space.crs import crs_name
from geosample.space.sites import Sites


def check_constants(
    constants: Mapping[Hashable, object] | None, data: pd.DataFrame
) -> dict[Hashable, object]:
    if not isinstance(constants, Mapping | None) or any(
        map(is_list_like, (constants or {}).values())
    ):
        raise TypeError("constants must be a dict of one value by feature, such as {'year': 2030}.")
    for name, value in (constants or {}).items():
        is_number = isinstance(value, Number | np.bool_)
        if is_numeric_dtype(column(data, name, "constants")) and not is_number:
            raise ValueError(f"constants: {name!r} is a number in data; got {value!r}.")
    return dict(constants or {})


def with_coordinates(data: gpd.GeoDataFrame, coordinates: Any) -> gpd.GeoDataFrame:
    """The data with its x and y in the two columns that `coordinates` names, if any."""
    if not isinstance(data, gpd.GeoDataFrame):
        raise TypeError(f"data must be a GeoDataFrame; got {type(data).__name__}.")
    if coordinates is None:
        return data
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
                f"coordinates: the column {name!r} does not hold the rows' coordinates in "
                f"{crs_name(data.crs)}. Name x and then y, or two new columns."
            )
    return data


def choose_map_features(
    model: Any,
    data: gpd.GeoDataFrame,
    domain: Any,
    named: Any,
    added: list[Hashable],
    folds: Folds | None,
    group: Any,
    *,
    target: Any,
    sample_weight: Any,
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The features, and why others were left out. `added` are the constants and coordinates."""
    is_raster = isinstance(domain, Rasters)
    target = per_row(target, "target", data, data.index)
    kept = kept_features(model)
    named = kept if named is None else named
    left_out: dict[Hashable, str] = {}
    if named is None and is_raster:
        refuse_maps(domain, "features=")
        named = [*(name for name in domain.names if name not in [target.name, *added]), *added]
    elif named is None:
        weight = getattr(sample_weight, "name", sample_weight)
        roles = [name for name in (weight, group) if not is_list_like(name)]
        shared = getattr(domain, "columns", [])
        skip = [name for name in data if name not in shared or name in [*added, *roles]]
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
        raise ValueError(
            f"constants and coordinates name {listing(unused)}, but features does not."
        )
    if kept is not None and set(kept) <= set(listed):  # The model uses no others.
        return kept, left_out
    return list(dict.fromkeys(listed)), left_out


def categorical_bands(domain: Any, features: list[Hashable]) -> list[Hashable]:
    """The features that the rasters declare categorical, whatever their type in the data."""
    declared = domain.categorical if isinstance(domain, Rasters) else []
    return [name for name in features if name in declared]


def declared_table(data: pd.DataFrame, features: list[Hashable], domain: Domain) -> pd.DataFrame:
    """The features of `data`, as categories where the domain's bands are categorical."""
    rasters = domain.rasters if isinstance(domain, RasterDomain) else None
    dtypes = dict.fromkeys(categorical_bands(rasters, features), "category")
    return feature_table(data, features).astype(dtypes)


def refuse_maps(rasters: Rasters, option: str) -> None:
    """An earlier map is not a default feature. `option` is how the user names features."""
    if maps := maps_among(bands_of(rasters)):
        raise ValueError(
            f"The rasters include {listing(maps)}, a map that geosample made. If it came from "
            f"these rows, it leaks their target. Leave it out, or name the bands with {option}."
        )
