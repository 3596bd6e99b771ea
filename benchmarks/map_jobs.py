"""Maps of the rasters in raster_jobs.py, beside what users would otherwise run."""

import tempfile
from functools import partial

import elapid
import numpy as np
import rasterio
import shapely
from jobs import OURS
from quantile_forest import RandomForestQuantileRegressor
from raster_jobs import LAYOUTS, NAMES, PATTERNS, scattered_points, write_rasters
from scipy.spatial import KDTree
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

import geosample as gs

MODELS = {
    "linear model": LinearRegression(),
    "forest": RandomForestRegressor(n_jobs=-1, random_state=0),
    "forest of classes": RandomForestClassifier(n_jobs=-1, random_state=0),
    "XGBoost": XGBRegressor(),
    "histogram boosting": HistGradientBoostingRegressor(),
}


def study(layout, side, clustered=False, pattern="waves"):
    paths, points = write_rasters(layout, side, pattern), scattered_points(2_000, side)
    if clustered:  # Each is drawn nine tenths of the way to one of the first 40.
        xy = points.get_coordinates().to_numpy()
        points = points.set_geometry(shapely.points(0.1 * xy + 0.9 * np.tile(xy[:40], (50, 1))))
    plots = gs.extract(points, paths)
    noise = np.random.default_rng(0).normal(0, 0.5, len(plots))
    plots["y"] = plots[NAMES[0]] * plots[NAMES[1]] + np.sin(2 * plots[NAMES[2]]) + noise
    return paths, plots


def all_cells(paths):
    bands = []
    for path in paths:
        with rasterio.open(path, num_threads="all_cpus") as file:
            bands.append(file.read().reshape(file.count, -1))
    return np.vstack(bands).T


def write_layers(paths, layers):
    with rasterio.open(paths[0]) as file:
        profile, shape = file.profile | {"count": len(layers)}, file.shape
    with (
        tempfile.TemporaryDirectory() as folder,
        rasterio.open(f"{folder}/m.tif", "w", num_threads="all_cpus", **profile) as file,
    ):
        file.write(np.array(layers, "float32").reshape(-1, *shape))


def mapping(model, plots, paths, **options):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            gs.predict_map(model, plots, paths, target="y", out=f"{folder}/m.tif", **options)

    return run


def prediction(model, layout="tiled", side=2_000, pattern="waves"):
    paths, plots = study(layout, side, pattern=pattern)
    if is_classifier(model):
        plots["y"] = np.digitize(plots["y"], plots["y"].quantile([0.2, 0.4, 0.6, 0.8]))

    def fitted():
        return clone(model).fit(plots[NAMES].to_numpy(), plots["y"])

    def with_elapid():
        with tempfile.TemporaryDirectory() as folder:
            elapid.apply_model_to_rasters(
                fitted(), list(map(str, paths)), f"{folder}/m.tif", quiet=True
            )

    def by_hand():
        write_layers(paths, [fitted().predict(all_cells(paths))])

    peers = {"elapid": with_elapid, "rasterio, all in memory": by_hand} if side <= 4_000 else {}
    return {OURS: mapping(model, plots, paths, layers=["prediction"]), **peers}


def nearest(plots, cells):
    known = plots[NAMES].to_numpy()
    return KDTree(known / known.std(axis=0)).query(cells / known.std(axis=0), workers=-1)[0]


def applicability(side=2_000, pattern="waves"):
    paths, plots = study("tiled", side, pattern=pattern)
    folds = gs.spatial_block_cv(plots, random_state=0)
    return {
        OURS: lambda: gs.area_of_applicability(plots, paths, folds, features=NAMES),
        "KD-tree on all cores": lambda: nearest(plots, all_cells(paths)),
    }


def all_layers(side=2_000, pattern="waves", clustered=False):
    paths, plots = study("tiled", side, clustered, pattern)
    X, y = plots[NAMES].to_numpy(), plots["y"]

    def by_hand():
        cells = all_cells(paths)
        forest = clone(MODELS["forest"]).fit(X, y)
        quantiles = RandomForestQuantileRegressor(n_jobs=-1, random_state=0).fit(X, y)
        parts = np.array_split(cells, len(cells) // 62_500)  # The fastest of three sizes.
        predicted = np.concatenate([forest.predict(part) for part in parts])
        ends = np.vstack([quantiles.predict(part, quantiles=[0.05, 0.95]) for part in parts])
        write_layers(paths, [predicted, *ends.T, nearest(plots, cells)])

    ours = mapping(MODELS["forest"], plots, paths, random_state=0)
    return {OURS: ours, "forest, quantile-forest and KD-tree": by_hand}


_LINEAR = MODELS["linear model"]
_PREPARE = {
    **{
        f"map: linear model, 16M cells, {layout}": partial(prediction, _LINEAR, layout, 4_000)
        for layout in LAYOUTS
    },
    "map: linear model, 100M cells": partial(prediction, _LINEAR, side=10_000),
    **{
        f"map: {job}, 4M cells, {pattern}": partial(prepare, pattern=pattern)
        for job, prepare in [
            *((name, partial(prediction, model)) for name, model in MODELS.items()),
            ("applicability", applicability),
            ("all layers, forest", all_layers),
        ]
        for pattern in PATTERNS
    },
    "map: all layers, forest, 4M cells, clustered plots": partial(all_layers, clustered=True),
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
