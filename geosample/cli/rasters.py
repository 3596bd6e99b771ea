"""The rasters that a command predicts on."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Hashable
from typing import Any

import geosample as gs
from geosample.core.errors import listing
from geosample.domain.cells import RasterDomain
from geosample.files.tables.names import matching_columns
from geosample.mapping.map_features import refuse_maps
from geosample.raster.rasters import bands_of, may_resample
from geosample.space.coordinates import matching_names


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("rasters").add_argument
    add("--rasters", nargs="+", required=True, metavar="FILE", help="files, folders or *.tif")
    add("--raster-crs", metavar="CRS", help="the CRS of rasters that have none")
    add("--names", nargs="+", metavar="NAME", help="new names for the bands, in order")
    add("--nodata", type=float, metavar="VALUE", help="a value that marks missing cells")
    add("--resample", action="store_true", help="read all rasters on the grid of the first")


def open_rasters(arguments: Namespace) -> gs.Rasters:
    return gs.Rasters(
        arguments.rasters,
        crs=arguments.raster_crs,
        names=arguments.names,
        nodata=arguments.nodata,
        resample=arguments.resample,
    )


def feature_bands(rasters: gs.Rasters, arguments: Namespace) -> gs.Rasters:
    """The bands to predict from, according to --features, --exclude and --categorical."""

    def find_bands(names: list[str], option: str) -> list[str]:
        spelled = [(matching_names(rasters.names, name) or [name])[0] for name in names]
        return [band.name for band in bands_of(rasters, spelled, option)]

    target = matching_columns(rasters.names, [arguments.target] if arguments.target else [])
    named = find_bands(arguments.features or [], "--features")
    if target.intersection(named):
        raise ValueError(f"--features includes the target, {arguments.target!r}. Remove it.")
    wanted = set(named or rasters.names) - target.union(find_bands(arguments.exclude, "--exclude"))
    if not (used := [name for name in rasters.names if name in wanted]):
        raise ValueError(f"All bands are excluded: {listing(rasters.names, 30)}.")
    classes = [str(name) for name in matching_columns(used, arguments.categorical)]
    features = _subset(rasters, used, classes)
    if not named:
        refuse_maps(features, "--features")
    return features


def model_bands(
    rasters: gs.Rasters, model: gs.MapModel, constants: Collection[Hashable]
) -> gs.Rasters:
    """The bands that a saved model predicts from. Those that were categorical are so again."""
    schema = model._state.schema
    optional = [*constants, *schema.constants, *schema.coordinates]
    bands_of(rasters, [name for name in model.features if name not in optional], "--rasters")
    if not (used := [name for name in rasters.names if name in model.features]):
        raise ValueError(
            f"--rasters: no band is one of the features {listing(model.features, 30)}."
        )
    return _subset(rasters, used, [name for name in used if name in schema.levels])


def _subset(rasters: gs.Rasters, names: list[str], categorical: list[str]) -> gs.Rasters:
    bands: Any = bands_of(rasters, names)
    subset = gs.Rasters(bands, categorical=categorical, resample=may_resample(rasters))
    RasterDomain(subset, subset.crs, name="--rasters")  # Checks that the bands share a grid.
    return subset
