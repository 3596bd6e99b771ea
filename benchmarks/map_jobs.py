"""Maps of the rasters in raster_jobs.py, beside what users would otherwise run."""

import tempfile
from functools import partial

import elapid
import numpy as np
import rasterio
import shapely
from jobs import OURS
from quantile_forest import RandomForestQuantileRegressor
from raster_jobs import LAYOUTS, NAMES, scattered_points, write_rasters
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import geosample as gs


def study(layout, side, clustered=False):
    paths, points = write_rasters(layout, side), scattered_points(2_000, side)
    if clustered:  # Each is drawn nine tenths of the way to one of the first 40.
        xy = points.get_coordinates().to_numpy()
        points = points.set_geometry(shapely.points(0.1 * xy + 0.9 * np.tile(xy[:40], (50, 1))))
    plots = gs.extract(points, paths)
    noise = np.random.default_rng(0).normal(0, 0.5, len(plots))
    plots["y"] = plots[NAMES[0]] * plots[NAMES[1]] + np.sin(2 * plots[NAMES[2]]) + noise
    return paths, plots


def all_cells(paths):
    with rasterio.open(paths[0]) as file:
        return file.read().reshape(len(NAMES), -1).T


def mapping(model, plots, paths, **options):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            gs.predict_map(model, plots, paths, target="y", out=f"{folder}/m.tif", **options)

    return run


def linear_map(layout, side=4_000):
    paths, plots = study(layout, side)

    def with_elapid():
        model = LinearRegression().fit(plots[NAMES].to_numpy(), plots["y"])
        with tempfile.TemporaryDirectory() as folder:
            elapid.apply_model_to_rasters(
                model, list(map(str, paths)), f"{folder}/m.tif", quiet=True
            )

    ours = {OURS: mapping(LinearRegression(), plots, paths, layers=["prediction"])}
    return ours | ({"elapid": with_elapid} if side <= 4_000 else {})


def nearest(plots, cells):
    known = plots[NAMES].to_numpy()
    return KDTree(known / known.std(axis=0)).query(cells / known.std(axis=0), workers=-1)


def applicability():
    paths, plots = study("tiled", 4_000)
    folds = gs.spatial_block_cv(plots, random_state=0)
    return {
        OURS: lambda: gs.area_of_applicability(plots, paths, folds, features=NAMES),
        "KD-tree on all cores": lambda: nearest(plots, all_cells(paths)),
    }


def all_layers(clustered=False):
    paths, plots = study("tiled", 2_000, clustered)
    X, y = plots[NAMES].to_numpy(), plots["y"]

    def by_hand():
        cells = all_cells(paths)
        forest = RandomForestRegressor(n_jobs=-1, random_state=0).fit(X, y)
        quantiles = RandomForestQuantileRegressor(n_jobs=-1, random_state=0).fit(X, y)
        for part in np.array_split(cells, 64):  # The fastest of 16, 64 and 200 parts.
            forest.predict(part)
            quantiles.predict(part, quantiles=[0.05, 0.95])
        nearest(plots, cells)

    ours = mapping(RandomForestRegressor(n_jobs=-1, random_state=0), plots, paths, random_state=0)
    return {OURS: ours, "forest, quantile-forest and KD-tree": by_hand}


_PREPARE = {
    **{
        f"map: linear model, 16M cells, {layout}": partial(linear_map, layout) for layout in LAYOUTS
    },
    "map: linear model, 100M cells": partial(linear_map, "tiled", 10_000),
    "map: applicability, 16M cells": applicability,
    "map: all layers, forest, 4M cells": all_layers,
    "map: all layers, forest, 4M cells, clustered plots": partial(all_layers, clustered=True),
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
