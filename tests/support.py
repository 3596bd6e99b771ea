"""Inputs and brute-force oracles that the tests share."""

import json
import os
import tracemalloc
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.model_selection import TimeSeriesSplit

import geosample as gs

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
INPUTS = ROOT / "tests" / "inputs"
EXPECTED = json.loads((REFERENCE / "expected.json").read_text())
UTM, CORNER = 32633, np.array([450_000.0, 5_000_000.0])
FEATURES = ["elevation", "rainfall", "temperature", "slope", "noise"]
DATA = Path(os.environ.get("GEOSAMPLE_DATA", "absent")).resolve()


def reference(name):
    return gs.from_xy(pd.read_csv(REFERENCE / f"{name}.csv"), crs=5070)


def real_data(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in the folder named by GEOSAMPLE_DATA")
    return DATA / name


@cache
def landscape():
    return gs.datasets.make_landscape(resolution=80)


def points(xy, **columns):
    """Points at offsets in metres from a corner well inside a UTM zone."""
    shapes = shapely.points(np.asarray(xy, dtype=float) + CORNER)
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=UTM)


def lattice(side, step=1):
    return points([(x * step, y * step) for y in range(side) for x in range(side)])


def scattered(n=150, kind="point", seed=0):
    """Rows over 100 km, with a class, a group, a year and two numbers."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100_000, (n, 2))
    data = points(
        xy,
        kind=rng.choice(["a", "b"], n),
        group=(xy[:, 0] // 25_000 + 4 * (xy[:, 1] // 50_000)).astype(int),
        year=rng.integers(2020, 2024, n),
        u=rng.normal(size=n),
        v=rng.normal(size=n),
    )
    if kind == "point":
        return data
    start = xy + CORNER
    end = start + rng.uniform(500, 4_000, (n, 2))
    shapes = {
        "line": shapely.linestrings(np.stack([start, end], 1)),
        "polygon": shapely.box(*start.T, *end.T),
    }
    shapes["mixed"] = np.choose(np.arange(n) % 3, [data.geometry.to_numpy(), *shapes.values()])
    return data.set_geometry(gpd.GeoSeries(shapes[kind], crs=UTM))


def study_area():
    return gpd.GeoSeries([shapely.box(*(CORNER - 20_000), *(CORNER + 120_000))], crs=UTM)


def distance_table(data):
    return np.array([data.distance(shape) for shape in data.geometry])


def haversine_table(lon, lat):
    lon, lat = np.radians(lon), np.radians(lat)
    across = np.cos(lat[:, None]) * np.cos(lat) * np.sin((lon[:, None] - lon) / 2) ** 2
    return 2 * 6_371_008.8 * np.arcsin(np.sqrt(np.sin((lat[:, None] - lat) / 2) ** 2 + across))


def splits(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds.split()]


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def _block(**options):
    return lambda data, **more: gs.spatial_block_cv(data, **{"n_splits": 4, **options, **more})


def _cluster(**options):
    return lambda data, **more: gs.spatial_clustering_cv(data, n_splits=4, **options, **more)


def _location(**options):
    return lambda data, **more: gs.spatial_leave_location_out_cv(data, "group", **options, **more)


def _buffered(**options):
    return lambda data, buffer=None, **more: gs.spatial_buffer_vfold_cv(
        data, buffer=buffer, **options, **more
    )


def _forecast(data, random_state):
    places = gs.spatial_block_cv(data, n_splits=3, buffer="2 km", random_state=random_state)
    return gs.forecast_cv(data, "year", n_splits=2, places=places)


# Each takes the data, random_state, radius and buffer.
SCHEMES_WITH_MARGINS = {
    "squares": _block(),
    "hexagons": _block(shape="hexagon", cellsize="25 km"),
    "own blocks": _block(blocks=lattice(4, 34_000).buffer(17_000, cap_style="square")),
    "balanced": _block(method="balanced"),
    "continuous": _block(method="continuous"),
    "snake": _block(method="snake"),
    "checkerboard": _block(method="checkerboard", grid=(3, 3), n_splits=2),
    "each block": _block(grid=(3, 3), n_splits=None),
    "stratified repeats": _block(stratify="kind", n_repeats=2),
    "holdout": lambda data, **more: gs.spatial_holdout(data, **more),
    "kmeans": _cluster(),
    "ward": _cluster(method="ward"),
    "stratified clusters": _cluster(stratify="kind"),
    "feature clusters": _cluster(features=["u", "v"]),
    "blended clusters": _cluster(features=["u", "v"], spatial_weight=0.5),
    "buffered": _buffered(n_splits=10),
    "leave-one-out": _buffered(n_splits=None),
    "locations": _location(),
    "dealt locations": _location(n_splits=3),
}
# Each takes the data and random_state.
SCHEMES = {
    **SCHEMES_WITH_MARGINS,
    "random": lambda data, **more: gs.vfold_cv(data, n_splits=4, **more),
    "time pairs": _location(time="year"),
    "time folds": _location(time="year", n_splits=3),
    "time buffer": _location(time="year", time_buffer=1, n_splits=4),
    "periods": lambda data, **more: gs.spatial_leave_location_out_cv(
        data, None, time="year", period=2, **more
    ),
    "forecast": lambda data, random_state: gs.forecast_cv(data, "year", n_splits=2, gap=1),
    "forecast at new places": _forecast,
    "given splits": lambda data, random_state: gs.Folds.from_splits(data, TimeSeriesSplit(3)),
    "random groups": lambda data, **more: gs.vfold_cv(data, n_splits=4, group="group", **more),
    "grouped blocks": _block(group="group"),
    "grouped clusters": _cluster(group="group"),
    "presences": lambda data, **more: gs.spatial_buffer_vfold_cv(
        data, buffer="3 km", where=data["kind"] == "a", **more
    ),
    "nndm": lambda data, random_state: gs.spatial_nndm_cv(data, study_area(), n_points=200),
    "knndm": lambda data, **more: gs.spatial_knndm_cv(
        data, study_area(), n_splits=4, n_points=200, **more
    ),
}
TESTS_SOME_ROWS = {"holdout", "time folds", "presences", "time buffer", "given splits"}
TESTS_SOME_ROWS |= {"forecast", "forecast at new places"}
