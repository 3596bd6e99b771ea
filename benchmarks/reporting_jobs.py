"""Saved models, zones, change and validation samples, on the maps of map_jobs.py."""

import tempfile
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from exactextract import exact_extract
from jobs import OURS
from map_jobs import study
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import geosample as gs

_FOLDER = tempfile.TemporaryDirectory()
_SIDES = {"1M": 1_000, "16M": 4_000, "100M": 10_000}


def saved_map(side, **options):
    paths, plots = study("tiled", side)
    fitted = gs.fit_map(
        LinearRegression(), plots[:500], paths, target="y", random_state=0, **options
    )
    path = Path(_FOLDER.name, "map.tif")
    # One thread, since a forked process could not use the threads that GDAL would start here.
    mapped = fitted.predict(paths, layers="prediction", out=path, overwrite=True, n_jobs=1)
    return mapped, path, plots


def zones_around(plots, n_zones):
    extent = shapely.box(*plots.total_bounds)
    cells = shapely.voronoi_polygons(plots[:n_zones].union_all(), extend_to=extent)
    polygons = shapely.intersection(shapely.get_parts(cells), extent)
    return gpd.GeoDataFrame(geometry=polygons, crs=plots.crs)


def zones(side, with_estimates):
    mapped, path, plots = saved_map(side, layers=None if with_estimates else "prediction")
    polygons = zones_around(plots, 1_000)
    return {
        OURS: lambda: mapped.aggregate(polygons),
        "exactextract, mean only": lambda: exact_extract(path, polygons, "mean"),
    }


def change(side):
    path = saved_map(side, layers="prediction")[1]
    out = Path(_FOLDER.name, "change.tif")
    return {OURS: lambda: gs.map_change(path, path, out=out, overwrite=True)}


def sample(side):
    path = saved_map(side, layers="prediction")[1]
    return {OURS: lambda: gs.design_sample(path, 500, random_state=0)}


def assessment():
    points = gs.design_sample(saved_map(1_000, layers="prediction")[1], 2_000, random_state=0)
    points["seen"] = points["mapped"] + np.random.default_rng(0).normal(size=len(points))
    return {OURS: lambda: gs.assess_map(points, observed="seen").summary()}


def of_whole_map(job, side):
    paths, plots = study("tiled", side)
    options = {"out": Path(_FOLDER.name, "map.tif"), "overwrite": True, "n_jobs": 1}
    mapped = gs.predict_map(LinearRegression(), plots[:500], paths, target="y", **options)
    return {OURS: lambda: job(mapped)}


def suggestions(mapped):
    gs.suggest_plots(mapped, 30, random_state=0)


def page(mapped):
    gs.report(mapped, Path(_FOLDER.name, "report.html"), overwrite=True)


def model_file():
    paths, plots = study("tiled", 1_000)
    fitted = gs.fit_map(RandomForestRegressor(n_jobs=-1), plots, paths, target="y")
    path = Path(_FOLDER.name, "forest.gsmodel")
    return {OURS: lambda: (fitted.to_file(path, overwrite=True), gs.read_map_model(path))}


_PREPARE = {
    "report: assess 2,000 points": assessment,
    "report: save and open a forest": model_file,
}
for name, side in {"90,000": 300, "4M": 2_000}.items():
    _PREPARE |= {
        f"report: suggest 30 plots, {name} cells": partial(of_whole_map, suggestions, side),
        f"report: the page of a map, {name} cells": partial(of_whole_map, page, side),
    }
for name, side in _SIDES.items():
    _PREPARE |= {
        f"report: 1,000 zones, {name} cells, with estimates": partial(zones, side, True),
        f"report: 1,000 zones, {name} cells, mapped only": partial(zones, side, False),
        f"report: change, {name} cells": partial(change, side),
        f"report: sample of 500, {name} cells": partial(sample, side),
    }
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
