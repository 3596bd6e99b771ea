"""Hold-outs at several scales, on which expected losses are calibrated."""

from dataclasses import dataclass

import numpy as np

from geosample.core.arrays import Array, compact
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.outcomes import Outcomes
from geosample.mapping.error.kriging import Points
from geosample.schemes import clusterers

_FOLDS = 9
_RANDOM_LAYOUTS = 2
_SMALL_CLUSTERS = 4 * _FOLDS


@dataclass(frozen=True)
class Holdout:
    """One fold of a layout: `labels` has each row's fold, and `test` the held rows to predict."""

    labels: Array
    fold: int
    test: Array
    is_random: bool

    @property
    def is_training(self) -> Array:
        return self.labels != self.fold


def plan_holdouts(points: Points, tested: Array, rng: np.random.Generator) -> list[Holdout]:
    """Random rows, small and large clusters on the map, and clusters in feature space."""
    layouts = [rng.permutation(len(points)) for _ in range(_RANDOM_LAYOUTS)]
    for coords, wanted in [
        (points.location, _SMALL_CLUSTERS),
        (points.location, _FOLDS),
        (points.features, _FOLDS),
    ]:
        # Rounded, since k-means can't part rows that differ only in their last digits.
        coords = (coords - coords.mean(axis=0)).round(5)
        n_clusters = min(wanted, clusterers.distinct_rows(coords, wanted))
        layouts.append(clusterers.kmeans(coords, n_clusters, rng, n_starts=1))
    holdouts = []
    for number, groups in enumerate(layouts):
        labels = compact(groups % _FOLDS)
        holdouts += [
            Holdout(labels, fold, tested[labels[tested] == fold], number < _RANDOM_LAYOUTS)
            for fold in np.unique(labels[tested])
            if (labels == fold).mean() <= 0.5
        ]
    return holdouts


def fit_holdouts(
    learner: Learner, holdouts: list[Holdout], n_jobs: int | None, progress: bool | str
) -> list[tuple[Holdout, Outcomes]]:
    """Each hold-out that the model could predict."""
    shared, items = (learner, holdouts), range(len(holdouts))
    results = list(run_jobs(_fit, shared, items, n_jobs=n_jobs, progress=progress))
    done = [(h, r) for h, r in zip(holdouts, results, strict=True) if isinstance(r, Outcomes)]
    if len(done) < len(holdouts) / 2 or not any(holdout.is_random for holdout, _ in done):
        raise FoldError(
            f"Only {len(done)} of {len(holdouts)} hold-outs could be scored. "
            + next(result for result in results if isinstance(result, str))
        )
    return done


def _fit(shared: tuple[Learner, list[Holdout]], number: int) -> Outcomes | str:
    learner, holdout = shared[0], shared[1][number]
    try:
        fitted = learner.fit(holdout.is_training.nonzero()[0], f"hold-out {number}")
        return learner.test(fitted, holdout.test, f"hold-out {number}")
    except FoldError as error:
        # A cluster can take a whole class or category with it, and the user can't change these
        # folds as they could their own.
        return str(error)
