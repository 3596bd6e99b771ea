"""The cross-validation schemes and their options."""

import inspect
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd

import geosample as gs
from geosample.cli.reading import read_areas
from geosample.cli.training_data import TrainingData
from geosample.core.arguments import refuse_unused
from geosample.files.tables.names import find_column, label_column
from geosample.folds.training_polygons import SOURCE
from geosample.raster.raster_files import holds_rasters
from geosample.schemes.block import METHODS

_FEATURES = {"cluster_on": "cluster", "match_on": "knndm"}  # The `features` of that scheme.
FEW_FOLDS = 5

SCHEMES: dict[str, Callable[..., gs.Folds]] = {
    "block": gs.spatial_block_cv,
    "cluster": gs.spatial_clustering_cv,
    "buffer": gs.spatial_buffer_vfold_cv,
    "location": gs.spatial_leave_location_out_cv,
    "holdout": gs.spatial_holdout,
    "nndm": gs.spatial_nndm_cv,
    "knndm": gs.spatial_knndm_cv,
    "forecast": gs.forecast_cv,
    "random": gs.vfold_cv,
}


def number_or_each(text: str) -> int | None:
    return None if text.lower() in ("each", "none") else int(text)


def _option(metavar: Any, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


# Each key is an argument of the schemes' functions, except for those in _FEATURES.
SCHEME_OPTIONS = {
    "n_splits": _option("N", "number of folds, or 'each' for leave-one-out", type=number_or_each),
    "n_repeats": _option("N", "number of repeats", type=int),
    "buffer": _option("DISTANCE", "exclude training rows this close to a test row, such as 10km"),
    "radius": _option("DISTANCE", "also test the rows this close to a held-out row"),
    "group": _option("COLUMN", "keep the rows of each group, such as a station, in one fold"),
    "stratify": _option("COLUMN", "balance the classes of this column across the folds"),
    "method": _option("NAME", f"block: {', '.join(METHODS)}; cluster: kmeans, ward"),
    "cellsize": _option("DISTANCE", "block, holdout: the block size, such as 50km"),
    "grid": _option(("NX", "NY"), "block, holdout: columns and rows (10 10)", type=int, nargs=2),
    "blocks": _option("FILE", "block, holdout: polygons to use as blocks", type=Path),
    "shape": _option("NAME", "block, holdout: square or hexagon"),
    "origin": _option(
        ("X", "Y"), "block, holdout: a grid corner, in the projected CRS", type=float, nargs=2
    ),
    "test_size": _option("SHARE", "holdout, knndm: the share of rows to test (0.2)", type=float),
    "n_clusters": _option("N", "cluster: make more clusters than folds", type=int),
    "cluster_on": _option("COLUMN", "cluster: use these columns instead of location", nargs="+"),
    "spatial_weight": _option(
        "SHARE", "cluster: the weight of location with --cluster-on", type=float
    ),
    "where": _option("COLUMN", "buffer: hold out only the rows where this column is 1"),
    "time": _option("COLUMN", "location, forecast: each row's date, year or period"),
    "period": _option("DURATION", "location: the length of a period, such as 1month"),
    "time_buffer": _option("DURATION", "location: exclude training rows this close in time"),
    "horizon": _option("DURATION", "forecast: the length of a test period, such as 30days"),
    "gap": _option("DURATION", "forecast: the time between training and test periods"),
    "window": _option("DURATION", "forecast: the length of the training period (all the past)"),
    "domain": _option("FILE", "nndm, knndm: the points, polygons or rasters to predict"),
    "match_on": _option("COLUMN", "knndm: match on these columns instead of location", nargs="+"),
    "n_points": _option("N", "nndm, knndm: points sampled from the domain (1000)", type=int),
    "min_train": _option("SHARE", "nndm: the minimum share of training rows (0.5)", type=float),
    "max_distance": _option("DISTANCE", "nndm: match distances only up to this limit"),
    "max_fold": _option("SHARE", "knndm: the maximum share of rows in a fold (0.5)", type=float),
}


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def add_arguments(parser: ArgumentParser, default: str = "block", omit: str | None = None) -> None:
    units = "A distance is a number in the unit of the projected CRS, or has a unit: m, km, ft, mi."
    add = parser.add_argument_group("scheme", units).add_argument
    add("--scheme", choices=SCHEMES, default=default, help=f"how to make the folds ({default})")
    add("--seed", type=int, metavar="N", help="the random seed (drawn and printed)")
    for name, options in SCHEME_OPTIONS.items():
        if name != omit:
            add(flag(name), default=SUPPRESS, **options)
    if omit != "domain":
        add("--raster-crs", metavar="CRS", help="the CRS of --domain rasters that have none")


def domain_rasters(arguments: Namespace) -> gs.Rasters | None:
    """Open --domain if it names rasters."""
    if "domain" in arguments and holds_rasters(arguments.domain):
        return gs.Rasters(arguments.domain, crs=arguments.raster_crs)
    refuse_unused("without rasters", raster_crs=arguments.raster_crs)
    return None


@dataclass(frozen=True)
class Scheme:
    """A scheme with its arguments, which can split any subset of the data."""

    name: str
    options: dict[str, Any]
    seed: int

    def split(self, data: gpd.GeoDataFrame) -> gs.Folds:
        options = dict(self.options)
        if "random_state" in _parameters(self.name):
            options["random_state"] = self.seed
        if self.name == "forecast" and (group := options.pop("group", None)) is not None:
            n_splits = min(FEW_FOLDS, data[group].nunique())
            places = Scheme("location", {"group": group, "n_splits": n_splits}, self.seed)
            options["places"] = places.split(data)
        return SCHEMES[self.name](data, **options)

    def inner_folds(self, train: gpd.GeoDataFrame) -> gs.Folds:
        """Up to five folds of the same kind within the training rows of one fold."""
        name = {"nndm": "knndm", "holdout": "block"}.get(self.name, self.name)
        kept = {*_parameters(name), "group"} - {"n_repeats", "test_size", "horizon", "max_fold"}
        options = {key: value for key, value in self.options.items() if key in kept}
        if options.get("method") == "checkerboard":  # Training rows are all of one colour.
            del options["method"]

        def folds(n_splits: int) -> gs.Folds:
            return replace(self, name=name, options=options | {"n_splits": n_splits}).split(train)

        for n_splits in range(FEW_FOLDS, 2, -1):
            with suppress(gs.FoldError):
                return folds(n_splits)
        return folds(2)


def choose_scheme(
    training: TrainingData, arguments: Namespace, rasters: gs.Rasters | None
) -> Scheme:
    """The scheme that the options describe. `rasters`, if given, are its domain."""
    scheme, accepted, group = arguments.scheme, _parameters(arguments.scheme), training.group
    implied = {"presence": training.presence, "domain": rasters}
    options = {k: value for k, value in implied.items() if k in accepted and value is not None}
    if group is not None and (scheme, group) != ("nndm", SOURCE):  # NNDM finds that column itself.
        if not _takes(scheme, "group"):
            raise ValueError(f"--scheme {scheme} cannot keep polygons whole. Use --scheme knndm.")
        options["group"] = group
    if scheme == "location" and "time" in arguments:
        options.setdefault("group", None)
    for name in filter(vars(arguments).__contains__, SCHEME_OPTIONS):
        if not _takes(scheme, name):
            others = ", ".join(other for other in SCHEMES if _takes(other, name))
            raise ValueError(f"{flag(name)} does not apply to --scheme {scheme}, only to {others}.")
        if name != "domain" or rasters is None:
            value = _value(training.data, arguments, name)
            options["features" if name in _FEATURES else name] = value
    for name, parameter in list(accepted.items())[1:]:
        if parameter.default is parameter.empty and name not in options:
            raise ValueError(f"--scheme {scheme} needs {flag(name)}.")
    return Scheme(scheme, options, arguments.seed)


def _takes(scheme: str, option: str) -> bool:
    if option in _FEATURES:
        return _FEATURES[option] == scheme
    return option in _parameters(scheme) or (option, scheme) == ("group", "forecast")


def _parameters(scheme: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(SCHEMES[scheme]).parameters)


def _value(data: gpd.GeoDataFrame, arguments: Namespace, name: str) -> Any:
    typed = getattr(arguments, name)
    if name in ("domain", "blocks"):
        return read_areas(Path(typed), arguments)
    if name in _FEATURES:
        return [find_column(data, column, flag(name)) for column in typed]
    if SCHEME_OPTIONS[name]["metavar"] == "COLUMN":
        return label_column(data, typed, flag(name))
    return typed
