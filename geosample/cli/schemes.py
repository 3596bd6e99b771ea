"""The schemes by name, their options, and the folds that the user's choices make."""

import inspect
from argparse import Namespace
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd

from geosample.cli.rasters import domain_rasters
from geosample.core.errors import FoldError
from geosample.files.tables import inputs
from geosample.folds.folds import Folds
from geosample.folds.training_polygons import SOURCE
from geosample.raster.rasters import Rasters
from geosample.schemes.block import METHODS, spatial_block_cv
from geosample.schemes.clustering import spatial_clustering_cv
from geosample.schemes.forecast import forecast_cv
from geosample.schemes.holdout import spatial_holdout
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.schemes.location import spatial_leave_location_out_cv
from geosample.schemes.nndm import spatial_nndm_cv
from geosample.schemes.vfold import spatial_buffer_vfold_cv, vfold_cv

_FEATURES = {"cluster_on": "cluster", "match_on": "knndm"}  # That scheme's `features`.
_FEW_FOLDS = 5

SCHEMES: dict[str, Callable[..., Folds]] = {
    "block": spatial_block_cv,
    "cluster": spatial_clustering_cv,
    "buffer": spatial_buffer_vfold_cv,
    "location": spatial_leave_location_out_cv,
    "holdout": spatial_holdout,
    "nndm": spatial_nndm_cv,
    "knndm": spatial_knndm_cv,
    "forecast": forecast_cv,
    "random": vfold_cv,
}


def number_or_each(text: str) -> int | None:
    return None if text.lower() in ("each", "none") else int(text)


def _option(metavar: Any, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


# By the keyword that the scheme's function takes, except for those in _FEATURES.
SCHEME_OPTIONS = {
    "n_splits": _option(
        "N",
        "number of folds (10; 5 for a forecast or a map's knndm), or 'each' for one per block, "
        "group or row",
        type=number_or_each,
    ),
    "n_repeats": _option("N", "draw the folds this many times", type=int),
    "buffer": _option("DISTANCE", "don't train on rows this near a test row, as in 10km"),
    "radius": _option("DISTANCE", "also test the rows this near a held-out row"),
    "group": _option("COLUMN", "keep the rows of each county, station or the like together"),
    "stratify": _option("COLUMN", "even out this column's classes over the folds"),
    "method": _option("NAME", f"block: {', '.join(METHODS)}; cluster: kmeans, ward"),
    "cellsize": _option("DISTANCE", "block, holdout: the size of a block, as in 50km"),
    "grid": _option(
        ("NX", "NY"), "block, holdout: columns and rows instead (10 10)", type=int, nargs=2
    ),
    "blocks": _option("FILE", "block, holdout: your own polygons instead", type=Path),
    "shape": _option("NAME", "block, holdout: square or hexagon"),
    "origin": _option(
        ("X", "Y"), "block, holdout: a grid corner, in the projected CRS", type=float, nargs=2
    ),
    "test_size": _option("SHARE", "holdout, knndm: the share of rows to test (0.2)", type=float),
    "n_clusters": _option("N", "cluster: make more clusters than folds", type=int),
    "cluster_on": _option("COLUMN", "cluster: use these columns instead of location", nargs="+"),
    "spatial_weight": _option(
        "SHARE", "cluster: how much location counts beside --cluster-on", type=float
    ),
    "where": _option(
        "COLUMN", "buffer: hold out the rows where this is 1, and those within --radius"
    ),
    "time": _option("COLUMN", "location, forecast: each row's date, year or period"),
    "period": _option("DURATION", "location: cut --time into periods this long, as in 1month"),
    "time_buffer": _option("DURATION", "location: don't train on rows this near a test period"),
    "horizon": _option("DURATION", "forecast: how long a fold tests, as in 30days"),
    "gap": _option("DURATION", "forecast: don't train on this long before a fold's test rows"),
    "window": _option("DURATION", "forecast: train on this much of the past (all)"),
    "domain": _option("FILE", "nndm, knndm: the points, polygons or rasters to predict"),
    "match_on": _option("COLUMN", "knndm: match on these columns instead of location", nargs="+"),
    "n_points": _option("N", "nndm, knndm: points to stand for the domain (1000)", type=int),
    "min_train": _option("SHARE", "nndm: the least share of rows to train on (0.5)", type=float),
    "max_distance": _option("DISTANCE", "nndm: match distances only up to here"),
    "max_fold": _option("SHARE", "knndm: the largest share of rows in a fold (0.5)", type=float),
}


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


@dataclass(frozen=True)
class Scheme:
    """A scheme's name and keywords, which can split any part of the data."""

    name: str
    options: dict[str, Any]
    seed: int

    def __call__(self, data: gpd.GeoDataFrame) -> Folds:
        options = dict(self.options)
        if "random_state" in _keywords(self.name):
            options["random_state"] = self.seed
        if self.name == "forecast" and (group := options.pop("group", None)) is not None:
            n_splits = min(_FEW_FOLDS, data[group].nunique())
            places = Scheme("location", {"group": group, "n_splits": n_splits}, self.seed)
            options["places"] = places(data)
        return SCHEMES[self.name](data, **options)

    def inner(self, train: gpd.GeoDataFrame) -> Folds:
        """A few folds of the same kind within some training rows, as many as they allow."""
        name = {"nndm": "knndm", "holdout": "block"}.get(self.name, self.name)
        kept = {*_keywords(name), "group"} - {"n_repeats", "test_size", "horizon", "max_fold"}
        options = {key: value for key, value in self.options.items() if key in kept}
        if options.get("method") == "checkerboard":  # Training rows are all of one colour.
            del options["method"]

        def folds(n_splits: int) -> Folds:
            return replace(self, name=name, options=options | {"n_splits": n_splits})(train)

        for n_splits in range(_FEW_FOLDS, 2, -1):
            with suppress(FoldError):
                return folds(n_splits)
        return folds(2)


def choose_scheme(
    data: gpd.GeoDataFrame,
    arguments: Namespace,
    presence: Hashable | None = None,
    *,
    rasters: Rasters | None = None,
    group: Hashable | None = None,
) -> Scheme:
    """The scheme as typed. A map's `rasters` are its domain, and its polygons a `group`."""
    scheme, accepted = arguments.scheme, _keywords(arguments.scheme)
    implied = {"presence": presence, "domain": rasters}
    options = {k: value for k, value in implied.items() if k in accepted and value is not None}
    if group is not None and (scheme, group) != ("nndm", SOURCE):  # NNDM finds that column itself.
        if not _takes(scheme, "group"):
            raise ValueError(f"--scheme {scheme} can't keep polygons whole. Use --scheme knndm.")
        options["group"] = group
    if rasters is not None and scheme == "knndm" and "test_size" not in arguments:
        options["n_splits"] = _FEW_FOLDS
    if scheme == "location" and "time" in arguments:
        options.setdefault("group", None)
    for name in filter(vars(arguments).__contains__, SCHEME_OPTIONS):
        if not _takes(scheme, name):
            fitting = ", ".join(other for other in SCHEMES if _takes(other, name))
            raise ValueError(f"{flag(name)} can't apply to --scheme {scheme}, only to {fitting}.")
        options["features" if name in _FEATURES else name] = _value(data, arguments, name)
    for name, parameter in list(accepted.items())[1:]:
        if parameter.default is parameter.empty and name not in options:
            raise ValueError(f"--scheme {scheme} needs {flag(name)}.")
    return Scheme(scheme, options, arguments.seed)


def _takes(scheme: str, option: str) -> bool:
    if option in _FEATURES:
        return _FEATURES[option] == scheme
    return option in _keywords(scheme) or (option, scheme) == ("group", "forecast")


def _keywords(scheme: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(SCHEMES[scheme]).parameters)


def _value(data: gpd.GeoDataFrame, arguments: Namespace, name: str) -> Any:
    typed = getattr(arguments, name)
    if name == "domain" and (rasters := domain_rasters(arguments)):
        return rasters
    if name in ("domain", "blocks"):
        return inputs.read_areas(Path(typed), vars(arguments))
    if name in _FEATURES:
        return [inputs.find_column(data, column, flag(name)) for column in typed]
    if SCHEME_OPTIONS[name]["metavar"] == "COLUMN":
        return inputs.label_column(data, typed, flag(name))
    return typed
