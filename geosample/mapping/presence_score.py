"""The score of a presence-background model, whose map error would count background as absence."""

from copy import copy
from typing import TypedDict

import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.fitting import FoldJob
from geosample.evaluation.intervals import shown_interval
from geosample.evaluation.run import EvaluationRun
from geosample.folds.folds import Folds, folds_in_prose, rule_of
from geosample.metrics.catalogue import choose_metrics
from geosample.models.learner import Learner
from geosample.schemes.vfold import RANDOM

METRIC = "matched_auc"
_MAX_FOLDS = 50  # Leaving out each presence would take far longer than the map.


class PresenceScore(TypedDict):
    """The pooled matched AUC, the ends of any interval, and the folds in words."""

    estimate: float
    interval: list[float] | None
    folds: str


def score_presences(
    learner: Learner, data: pd.DataFrame, folds: Folds, n_jobs: int | None, progress: Progress
) -> PresenceScore | None:
    """The headline score of `evaluate` on these folds.

    There is no score on random folds, which reward a model for being near known presences.
    """
    if folds.scheme == RANDOM or folds.n_repeats > 1 or len(folds) > _MAX_FOLDS:
        return None
    learner = copy(learner)
    learner.threshold = learner.default_threshold = None  # The AUC does not need these fits.
    job = FoldJob(learner, rule_of(folds), None, has_background=True)
    jobs = run_jobs(FoldJob.fit, job, range(len(folds)), n_jobs=n_jobs, progress=progress)
    try:
        held_out = job.combine(list(jobs))
    except FoldError:  # For example, if one fold tests all the presences.
        return None
    metrics = choose_metrics(None, held_out.outcomes, has_background=True)
    run = EvaluationRun(folds, learner, data, held_out, metrics, has_background=True)
    if np.isnan(estimate := float(run.pooled_scores.get(METRIC, np.nan))):
        return None
    ends = np.array(shown_interval(run, METRIC))
    interval = ends.tolist() if np.isfinite(ends).all() else None
    return PresenceScore(estimate=estimate, interval=interval, folds=folds_in_prose(folds))
