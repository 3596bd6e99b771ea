"""The block bootstrap, beside loops over blocks of a size that they are told."""

import numpy as np
from jobs import CORNER, OURS, centres, make_rows
from scipy import stats
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import geosample as gs


def by_scipy(data, of_positions):
    cells = (centres(data) - CORNER) // 100_000 @ [1, 100]
    blocks = [(cells == cell).nonzero()[0] for cell in np.unique(cells)]

    def statistic(drawn):
        return of_positions(np.concatenate([blocks[block] for block in drawn]))

    options = {"n_resamples": 999, "method": "percentile", "vectorized": False}
    return lambda: stats.bootstrap([np.arange(len(blocks))], statistic, **options)


def any_statistic():
    data = make_rows("uniform", 5_000, 0)

    def median(rows):
        return rows["y"].median()

    return {
        OURS: lambda: gs.block_bootstrap(data, median, random_state=0),
        "scipy.stats.bootstrap": by_scipy(data, lambda rows: median(data.iloc[rows])),
    }


def score_intervals():
    data = make_rows("uniform", 10_000, 0)
    folds = gs.spatial_block_cv(data, n_splits=5, random_state=0)
    study = {"target": "present", "features": ["a", "b"], "metrics": "roc_auc"}
    result = gs.evaluate(GaussianNB(), data, folds, **study)
    found, score = (
        data["present"].to_numpy(),
        result.predictions["prob_True"].sort_index().to_numpy(),
    )
    peer = by_scipy(data, lambda rows: metrics.roc_auc_score(found[rows], score[rows]))
    return {OURS: lambda: result.intervals(), "scipy.stats.bootstrap": peer}


JOBS = {
    "block bootstrap of a median, 5,000 rows": (any_statistic, {}),
    "interval for AUC, 10,000 rows": (score_intervals, {}),
}
