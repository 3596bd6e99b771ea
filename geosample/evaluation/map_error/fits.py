"""The model fits behind a map error: one on every row, and hold-outs at several scales."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosample.arrays import Array, batches, compact
from geosample.errors import FoldError, listing
from geosample.evaluation.jobs import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.map_error.losses import LOSSES
from geosample.evaluation.map_error.surrogate import Points
from geosample.evaluation.metrics import METRICS
from geosample.evaluation.outcomes import Outcomes
from geosample.schemes import clusterers

_FOLDS = 9
_RANDOM_LAYOUTS = 2
_SMALL_CLUSTERS = 4 * _FOLDS
_ROWS_AT_ONCE = 100_000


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


@dataclass(frozen=True)
class _Plan:
    learner: Learner
    holdouts: list[Holdout]
    domain: pd.DataFrame
    metric: str


def fit_all(
    learner: Learner,
    holdouts: list[Holdout],
    domain: pd.DataFrame,
    metric: str,
    n_jobs: int | None,
    progress: bool | str,
) -> tuple[Outcomes, list[tuple[Holdout, Outcomes]]]:
    """The map, whose `observed` means nothing, and each hold-out that the model could predict."""
    plan, items = _Plan(learner, holdouts, domain, metric), [None, *range(len(holdouts))]
    mapped, *results = run_jobs(_fit, plan, items, n_jobs=n_jobs, progress=progress)
    assert isinstance(mapped, Outcomes)
    done = [(h, r) for h, r in zip(holdouts, results, strict=True) if isinstance(r, Outcomes)]
    if len(done) < len(holdouts) / 2 or not any(holdout.is_random for holdout, _ in done):
        raise FoldError(
            f"Only {len(done)} of {len(holdouts)} hold-outs could be scored. "
            + next(result for result in results if isinstance(result, str))
        )
    return mapped, done


def _fit(plan: _Plan, number: int | None) -> Outcomes | str:
    if number is None:
        return _map(plan)
    holdout = plan.holdouts[number]
    try:
        fitted = plan.learner.fit(holdout.is_training.nonzero()[0], f"hold-out {number}")
        return plan.learner.test(fitted, holdout.test, f"hold-out {number}")
    except FoldError as error:
        # A cluster can take a whole class or category with it, and the user can't change these
        # folds as they could their own.
        return str(error)


def _map(plan: _Plan) -> Outcomes:
    learner, parts = plan.learner, []
    fitted = learner.fit(np.arange(len(learner.y)), "the data")
    for rows in batches(len(plan.domain), _ROWS_AT_ONCE):
        with learner.blamed("to predict the domain"):
            predictions = fitted.predict(plan.domain.iloc[rows].copy())
        parts.append(learner.observe(predictions, np.zeros(len(predictions), dtype=np.intp)))
        _check_metric(plan.metric, parts[-1])
    return Outcomes.join(parts)


def _check_metric(metric: str, outcomes: Outcomes) -> None:
    if needed := METRICS[metric].objection(outcomes):
        fitting = [name for name in LOSSES if not METRICS[name].objection(outcomes)]
        raise ValueError(
            f"The metric {metric!r} needs {needed}, which this model is not. Set metric to one "
            f"that fits it: {listing(fitting)}."
        )
