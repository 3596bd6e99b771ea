"""What is timed: each feature as users call it, and its peers doing the same work.

A job is prepared outside the clock and returns what to time, by contender. Splitters are timed
from the GeoDataFrame until every split has been produced.
"""

import io
import pickle
import subprocess
import sys
import tempfile
from collections import deque

import elapid
import esda
import geopandas as gpd
import libpysal
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
import verde
from scipy.spatial import KDTree
from sklearn import model_selection
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from spatialkfold.blocks import spatial_blocks
from spatialkfold.clusters import spatial_kfold_clusters

import geosample as gs

OURS = "geosample"
CORNER, SIDE, CRS = np.array([250_000, 4_800_000]), 500_000, 32633
FEATURES = ["a", "b", "c"]
AREA = gpd.GeoSeries([shapely.box(*CORNER, *(CORNER + SIDE))], crs=CRS)


def make_rows(layout, n, seed):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, SIDE, (n, 2))
    if layout == "clustered":
        xy = rng.uniform(0.1 * SIDE, 0.9 * SIDE, (40, 2))[rng.integers(40, size=n)]
        xy += rng.normal(0, SIDE / 50, (n, 2))
    a, b, c = rng.normal(size=(3, n)) + np.sin(xy.T[[0, 1, 0]] / [[4e4], [6e4], [1e4]])
    y = a + b + rng.normal(size=n)
    columns = {"a": a, "b": b, "c": c, "y": y, "present": y > 0, "group": xy[:, 0] // 25_000}
    xy += CORNER
    shapes = (
        shapely.box(*xy.T, *(xy + 0.3 * SIDE / n**0.5).T)
        if layout == "polygons"
        else shapely.points(xy)
    )
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS)


def drain(splits):
    deque(splits, maxlen=0)


def is_points(data):
    return data.geometry.iloc[0].geom_type == "Point"


def centres(data):
    points = data.geometry if is_points(data) else data.centroid
    return np.column_stack([points.x, points.y])


def by_label(labels):
    labels = np.asarray(labels)
    drain(((labels != k).nonzero()[0], (labels == k).nonzero()[0]) for k in np.unique(labels))


def splitting(scheme, *arguments, **options):
    return lambda data: {OURS: lambda: drain(scheme(data, *arguments, **options).split(data))}


def blocks(data):
    def spatial_kfold():
        cells = spatial_blocks(data, 50_000, 50_000, 10, random_state=0)
        by_label(gpd.sjoin(data[["geometry"]], cells)["folds"])

    splitter = verde.BlockKFold(spacing=50_000, n_splits=10, shuffle=True, random_state=0)
    return {
        **splitting(gs.spatial_block_cv, cellsize="50 km", random_state=0)(data),
        "verde": lambda: drain(splitter.split(centres(data))),
        "spatial-kfold": spatial_kfold,
    }


def buffered_blocks(data):
    options = {"cellsize": "50 km", "random_state": 0}
    labels = gs.spatial_block_cv(data, **options).labels().to_numpy()

    def tree_per_fold():
        xy = centres(data)
        for fold in range(10):
            far = KDTree(xy[labels == fold]).query(xy, distance_upper_bound=10_000)[0] > 10_000
            far.nonzero()

    def shape_tree_per_fold():
        shapes = data.geometry.to_numpy()
        for fold in range(10):
            shapely.STRtree(shapes[labels == fold]).query_nearest(shapes, 10_000, all_matches=False)

    peer = (
        {"KD-tree per fold": tree_per_fold}
        if is_points(data)
        else {"STRtree per fold": shape_tree_per_fold}
    )
    return {**splitting(gs.spatial_block_cv, buffer="10 km", **options)(data), **peer}


def clusters(data):
    def points():
        return data if is_points(data) else data.set_geometry(data.centroid)

    def spatial_kfold():
        named = points()[["geometry"]].assign(id=np.arange(len(data)))
        by_label(spatial_kfold_clusters(named, "id", 10, random_state=0)["folds"])

    return {
        **splitting(gs.spatial_clustering_cv, random_state=0)(data),
        "elapid": lambda: drain(elapid.GeographicKFold(10, random_state=0).split(points())),
        "spatial-kfold": spatial_kfold,
    }


def inertia_ratio(data):
    xy = pd.DataFrame(centres(data))
    labels = gs.spatial_clustering_cv(data, random_state=0).labels()
    ours = ((xy - xy.groupby(labels).transform("mean")) ** 2).to_numpy().sum()
    return ours / KMeans(10, random_state=0).fit(xy).inertia_


def stratified_blocks(data):
    def scikit_learn():
        cells = (centres(data) - CORNER) // 50_000 @ [1, 100]
        drain(model_selection.StratifiedGroupKFold(10).split(data, data["present"], cells))

    ours = splitting(gs.spatial_block_cv, cellsize="50 km", stratify="present", random_state=0)
    return {**ours(data), "StratifiedGroupKFold": scikit_learn}


def random_folds(data):
    splitter = model_selection.KFold(10, shuffle=True, random_state=0)
    return {
        **splitting(gs.vfold_cv, random_state=0)(data),
        "KFold": lambda: drain(splitter.split(data)),
    }


def locations(data):
    splitter = model_selection.LeaveOneGroupOut()
    return {
        **splitting(gs.spatial_leave_location_out_cv, "group")(data),
        "LeaveOneGroupOut": lambda: drain(splitter.split(data, groups=data["group"])),
    }


def leave_one_out(data):
    ours = splitting(gs.spatial_buffer_vfold_cv, buffer="10 km", n_splits=None)(data)
    if len(data) > 2_000 or not is_points(data):
        return ours
    return {**ours, "elapid": lambda: drain(elapid.BufferedLeaveOneOut(10_000).split(data))}


def leave_one_out_summary(data):
    def run():
        folds = gs.spatial_buffer_vfold_cv(data, buffer="10 km", n_splits=None)
        return repr(folds), folds.summary(), pickle.dumps(folds), saved(folds.plot())

    return {OURS: run}


def moran(data):
    def with_esda():
        weights = libpysal.weights.KNN.from_array(centres(data), k=8, silence_warnings=True)
        return esda.Moran(data["y"].to_numpy(), weights, permutations=0)

    return {
        OURS: lambda: gs.morans_i(data, "y"),
        **({"esda": with_esda} if len(data) <= 100_000 else {}),
    }


def saved(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    plt.close(ax.figure)


def fold_map(data):
    folds = gs.spatial_block_cv(data, random_state=0)
    labelled = data.assign(fold=folds.labels())
    ours = {OURS: lambda: saved(folds.plot())}
    if len(data) > 100_000 and not is_points(data):
        return ours
    return {**ours, "GeoDataFrame.plot": lambda: saved(labelled.plot("fold", markersize=1))}


def as_cv(data):
    def score(cv, X):
        return model_selection.cross_val_score(Ridge(), X, data["y"], cv=cv)

    def with_verde():
        splitter = verde.BlockKFold(spacing=50_000, n_splits=10, shuffle=True, random_state=0)
        return score(splitter.split(centres(data)), data[FEATURES])

    return {
        OURS: lambda: score(
            gs.spatial_block_cv(data, cellsize="50 km", random_state=0), data[FEATURES]
        ),
        "verde": with_verde,
    }


def on_blocks(action):
    """A job that starts from block folds."""

    def prepare(data):
        folds = gs.spatial_block_cv(data, random_state=0)
        return {OURS: lambda: action(data, folds)}

    return prepare


def evaluated(data, folds):
    return gs.evaluate(Ridge(), data, folds, target="y", features=FEATURES, progress=False)


def round_trip(data, folds):
    with tempfile.TemporaryDirectory() as folder:
        folds.to_file(f"{folder}/folds.gpkg")
        gs.read_folds(f"{folder}/folds.gpkg")


def write_geopackage(data):
    folder, folds = tempfile.TemporaryDirectory(), gs.spatial_block_cv(data, random_state=0)

    def timed(write, **options):
        def run():
            with tempfile.TemporaryDirectory(dir=folder.name) as out:
                write(f"{out}/rows.gpkg", **options)

        return run

    rows = data.assign(position=data.index, fold=folds.labels(), block=folds.labels())
    return {
        OURS: timed(folds.to_file, data=data),
        "GeoDataFrame.to_file": timed(rows.to_file),
        "with Arrow": timed(rows.to_file, use_arrow=True),
    }


def read_csv(data):
    folder = tempfile.TemporaryDirectory()
    lon_lat_table(data).join(data[FEATURES]).to_csv(f"{folder.name}/in.csv", index_label="id")

    def with_pandas():
        table = pd.read_csv(f"{folder.name}/in.csv")
        gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table["lon"], table["lat"], crs=4326))

    return {OURS: lambda: gs.read_points(f"{folder.name}/in.csv", crs=4326), "pandas": with_pandas}


def lon_lat_table(data):
    lon_lat = gpd.GeoSeries.from_xy(*centres(data).T, crs=CRS).to_crs(4326)
    return pd.DataFrame({"lon": lon_lat.x, "lat": lon_lat.y, "y": data["y"]})


def from_table(data):
    table = lon_lat_table(data)
    return {OURS: lambda: gs.project(gs.from_xy(table, crs=4326))}


def command_line(data):
    folder = tempfile.TemporaryDirectory()
    lon_lat_table(data).to_csv(f"{folder.name}/in.csv", index=False)
    command = "-m geosample folds ../in.csv --crs 4326 -o folds.gpkg --map folds.png"

    def run():
        with tempfile.TemporaryDirectory(dir=folder.name) as out:
            subprocess.run(
                [sys.executable, *command.split()], cwd=out, check=True, capture_output=True
            )

    return {OURS: run}


def alone(action):
    return lambda data: {OURS: lambda: action(data)}


# Jobs on generated rows, with the fewest and the most rows each is run on.
ANY = (7_000, 1_000_000)
GENERATED = {
    "block folds": (blocks, ANY),
    "block folds, 10 km buffer": (buffered_blocks, (7_000, 10_000_000)),
    "stratified block folds": (stratified_blocks, ANY),
    "hexagon folds": (splitting(gs.spatial_block_cv, shape="hexagon"), ANY),
    "block hold-out": (splitting(gs.spatial_holdout), ANY),
    "cluster folds": (clusters, ANY),
    "random folds": (random_folds, ANY),
    "leave-location-out": (locations, ANY),
    "buffered leave-one-out": (leave_one_out, (2_000, 7_000)),
    "the same shown, summarised, pickled": (leave_one_out_summary, (7_000, 100_000)),
    "NNDM": (splitting(gs.spatial_nndm_cv, AREA), (7_000, 7_000)),
    "kNNDM": (splitting(gs.spatial_knndm_cv, AREA, random_state=0), ANY),
    "block folds as cv=": (as_cv, ANY),
    "evaluate": (on_blocks(lambda data, folds: evaluated(data, folds).summary()), ANY),
    "evaluate, score map": (
        on_blocks(lambda data, folds: saved(evaluated(data, folds).plot_scores())),
        ANY,
    ),
    "compare, gaps": (
        on_blocks(
            lambda data, folds: gs.compare(
                {"ridge": Ridge()},
                data,
                {"random": gs.vfold_cv(data), "blocks": folds},
                target="y",
                features=FEATURES,
                progress=False,
            ).gaps("random")
        ),
        ANY,
    ),
    "evaluate, permutation importance": (
        on_blocks(
            lambda data, folds: gs.permutation_importance(evaluated(data, folds), progress=False)
        ),
        ANY,
    ),
    "evaluate, model importance": (
        on_blocks(lambda data, folds: gs.model_importance(evaluated(data, folds), progress=False)),
        ANY,
    ),
    "map error": (
        alone(
            lambda data: gs.estimate_map_error(
                Ridge(),
                data[::2],
                data[1::2].set_geometry(data[1::2].centroid),
                target="y",
                features=FEATURES,
                progress=False,
            )
        ),
        (7_000, 100_000),
    ),
    "fold summary": (on_blocks(lambda data, folds: folds.summary()), ANY),
    "fold distances": (on_blocks(lambda data, folds: gs.fold_distances(folds, AREA)), ANY),
    "fold sorting bias": (
        on_blocks(lambda data, folds: gs.fold_sorting_bias(folds, "present")),
        ANY,
    ),
    "match absences": (
        alone(lambda data: gs.match_absences(data[::10], data[1::2], data[2::10])),
        ANY,
    ),
    "regions of cluster folds": (
        alone(lambda data: gs.spatial_clustering_cv(data, random_state=0).regions),
        ANY,
    ),
    "regions of random folds": (alone(lambda data: gs.vfold_cv(data, random_state=0).regions), ANY),
    "Moran's I, 8 neighbours": (moran, ANY),
    "variogram": (alone(lambda data: gs.variogram(data, "y")), ANY),
    "correlogram": (alone(lambda data: gs.correlogram(data, "y")), ANY),
    "applicability": (
        on_blocks(
            lambda data, folds: gs.area_of_applicability(data, data[::-2], folds, features=FEATURES)
        ),
        ANY,
    ),
    "fold map as PNG": (fold_map, ANY),
    "GeoPackage round trip": (on_blocks(round_trip), ANY),
    "write a GeoPackage": (write_geopackage, ANY),
    "read a CSV": (read_csv, ANY),
    "from_xy, project": (from_table, ANY),
    "command line, CSV to folds and map": (command_line, ANY),
}
