"""Thinning and matched folds, beside what users would write by hand."""

from functools import partial

import numpy as np
from jobs import AREA, OURS, centres, drain, make_rows
from scipy.spatial import KDTree

import geosample as gs


def thinning(layout, n_rows, distance):
    data = make_rows(layout, n_rows, 0)

    def greedy():
        xy = centres(data)
        tree, is_open, kept = KDTree(xy), np.ones(n_rows, dtype=bool), []
        for row in np.random.default_rng(0).permutation(n_rows).tolist():
            if is_open[row]:
                kept.append(row)
                is_open[tree.query_ball_point(xy[row], distance)] = False
        return data.iloc[np.sort(kept)]

    return {OURS: lambda: gs.thin(data, distance, random_state=0), "greedy on a KD-tree": greedy}


def presence_folds(scheme, n_presences, n_background):
    data = make_rows("uniform", n_presences + n_background, 0)
    clustered = make_rows("clustered", n_presences, 0).geometry
    data.loc[clustered.index, "geometry"] = clustered
    present = np.arange(len(data)) < n_presences
    return {OURS: lambda: drain(scheme(data, AREA, presence=present).split(data))}


_PREPARE = {
    "thin: 1,000,000 even rows at 500 m": partial(thinning, "uniform", 1_000_000, 500),
    "thin: 1,000,000 clustered rows at 1 km": partial(thinning, "clustered", 1_000_000, 1_000),
    "thin: 100,000 clustered rows at 5 km": partial(thinning, "clustered", 100_000, 5_000),
    "kNNDM: 2,000 presences, 50,000 background": partial(
        presence_folds, gs.spatial_knndm_cv, 2_000, 50_000
    ),
    "NNDM: 500 presences, 10,000 background": partial(
        presence_folds, gs.spatial_nndm_cv, 500, 10_000
    ),
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
