"""Jobs whose cost lies in something other than rows: vertices, repeats, classes and features."""

from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from jobs import CORNER, CRS, OURS, centres, drain, make_rows, splitting
from scipy.spatial import KDTree
from sklearn import inspection, metrics, model_selection
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

import geosample as gs
from geosample.space.feature_index import FeatureIndex


def buffered_polygons(side, n_vertices, n_dates=1):
    rng, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, n_vertices, endpoint=False)
    waves = np.sin(7 * turn + rng.uniform(0, 7, (side**2, 1)))
    radii = 4_000 + 400 * waves + rng.uniform(0, 40, waves.shape)
    middles = CORNER + 10_000 * np.mgrid[:side, :side].reshape(2, -1).T
    rings = middles[:, None] + radii[..., None] * np.column_stack([np.cos(turn), np.sin(turn)])
    shapes = shapely.polygons(np.tile(rings, (n_dates, 1, 1)))
    data, options = gpd.GeoSeries(shapes, crs=CRS), {"n_splits": 5, "random_state": 0}
    labels = gs.spatial_block_cv(data, **options).labels().to_numpy()

    def within_distance():
        tree = shapely.STRtree(shapes)
        drain(tree.query(shapes[labels == fold], "dwithin", distance=5_000) for fold in range(5))

    ours = splitting(gs.spatial_block_cv, buffer="5 km", **options)(data)
    return {**ours, "STRtree dwithin": within_distance}


def unequal_polygons(n_rows):
    middles = make_rows("uniform", n_rows, 0).geometry
    data = middles.buffer(np.random.default_rng(0).lognormal(4, 1.3, n_rows), 4)
    folds, shapes = gs.spatial_block_cv(data, random_state=0), data.to_numpy()

    def tree_per_fold():
        for train, test in folds.split():
            shapely.STRtree(shapes[train]).query_nearest(shapes[test], all_matches=False)

    return {OURS: folds.summary, "STRtree per fold": tree_per_fold}


def many_classes(n_classes, n_rows):
    data = make_rows("uniform", n_rows, 0)
    species = np.random.default_rng(0).integers(n_classes, size=n_rows).astype(str)
    cells = (centres(data) - CORNER) // 50_000 @ [1, 100]
    splitter = model_selection.StratifiedGroupKFold(10)
    ours = splitting(gs.spatial_block_cv, cellsize="50 km", stratify=species, random_state=0)
    return {
        **ours(data),
        "StratifiedGroupKFold": lambda: drain(splitter.split(data, species, cells)),
    }


def wide_table(n_rows, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 500))).add_prefix("band_")
    data = make_rows("uniform", n_rows, seed).join(X)
    return data, X, gs.spatial_block_cv(data, n_splits=5, random_state=0)


def wide_importance():
    data, X, folds = wide_table(1_000)
    options = {"target": "y", "features": list(X), "keep_models": True, "progress": False}
    result = gs.evaluate(Ridge(), data, folds, **options)

    def per_fold():
        for model, fold in zip(result.models, folds, strict=True):
            inspection.permutation_importance(model, X.iloc[fold.test], data["y"].iloc[fold.test])

    return {
        OURS: lambda: gs.permutation_importance(result, progress=False),
        "scikit-learn": per_fold,
    }


def wide_applicability():
    (data, X, folds), (new, new_X, _) = wide_table(10_000), wide_table(10_000, seed=1)

    def brute_force():
        known, asked = (((rows - X.mean()) / X.std()).to_numpy() for rows in (X, new_X))
        sum(table.sum() for table in metrics.pairwise_distances_chunked(known))
        search = NearestNeighbors(n_neighbors=1, algorithm="brute")
        for train, test in folds.split():
            search.fit(known[train]).kneighbors(known[test])
        search.fit(known).kneighbors(asked)

    return {
        OURS: lambda: gs.area_of_applicability(data, new, folds, features=list(X)),
        "scikit-learn brute force": brute_force,
    }


def feature_search():
    known, asked = np.split(np.random.default_rng(0).normal(size=(1_002_000, 8)), [2_000])
    return {
        OURS: lambda: FeatureIndex(known).distances(asked),
        "KD-tree on all cores": lambda: KDTree(known).query(asked, workers=-1),
    }


_PREPARE = {
    "hard: 100 polygons of 3,000 vertices": partial(buffered_polygons, 10, 3_000),
    "hard: 49 polygons on 10 dates": partial(buffered_polygons, 7, 200, 10),
    "hard: 49 polygons on 100 dates": partial(buffered_polygons, 7, 200, 100),
    "hard: fold summary, 50,000 polygons of unequal size": partial(unequal_polygons, 50_000),
    "hard: 200 classes, 3,000 rows": partial(many_classes, 200, 3_000),
    "hard: 75 classes, 1,000 rows": partial(many_classes, 75, 1_000),
    "hard: permutation importance, 500 features": wide_importance,
    "hard: applicability, 500 features": wide_applicability,
    "hard: feature search, 8 features": feature_search,
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
