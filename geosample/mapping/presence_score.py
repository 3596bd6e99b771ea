"""The score of a presence-background model, whose map error would count background as absence."""

from copy import copy
from typing import TypedDict

import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.fitting import FoldJob, FoldResult
from geosample.evaluation.importance.permutation import HeldOutImportance
from geosample.evaluation.intervals import shown_interval
from geosample.evaluation.run import EvaluationRun
from geosample.folds.folds import Folds, folds_in_prose, rule_of
from geosample.metrics.catalogue import choose_metrics
from geosample.models.learner import Learner
from geosample.schemes.vfold import RANDOM

METRIC = "matched_auc"
_MAX_FOLDS = 50  # Up to this number, the feature weights need the same fits.


class PresenceScore(TypedDict):
    """The pooled matched AUC, the ends of any interval, and the folds in words."""

    estimate: float
    interval: list[float] | None
    folds: str


def score_presences(
    learner: Learner,
    data: pd.DataFrame,
    folds: Folds,
    importance: HeldOutImportance | None,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[PresenceScore | None, dict[int, Array | FoldError]]:
    """The headline score of `evaluate` on these folds, and their importances from the same fits.

    There is no score on random folds, which reward a model for being near known presences.
    """
    if folds.scheme == RANDOM or folds.n_repeats > 1 or len(folds) > _MAX_FOLDS:
        return None, {}
    learner = copy(learner)
    learner.threshold = learner.default_threshold = None  # The AUC does not need these fits.
    job = FoldJob(learner, rule_of(folds), None, keep_models=True, has_background=True)
    jobs = run_jobs(_fit, (job, importance), range(len(folds)), n_jobs=n_jobs, progress=progress)
    try:
        results, measured = zip(*jobs, strict=True)
    except FoldError:  # For example, if one fold tests all the presences.
        return None, {}
    importances = {} if importance is None else dict(enumerate(measured))
    held_out = job.combine(list(results))
    metrics = choose_metrics(None, held_out.outcomes, has_background=True)
    run = EvaluationRun(folds, learner, data, held_out, metrics, has_background=True)
    if np.isnan(estimate := float(run.pooled_scores.get(METRIC, np.nan))):
        return None, importances
    ends = np.array(shown_interval(run, METRIC))
    interval = ends.tolist() if np.isfinite(ends).all() else None
    score = PresenceScore(estimate=estimate, interval=interval, folds=folds_in_prose(folds))
    return score, importances


def _fit(
    shared: tuple[FoldJob, HeldOutImportance | None], fold: int
) -> tuple[FoldResult, Array | FoldError | None]:
    job, importance = shared
    result = job.fit(fold)
    fitted, result.fitted = result.fitted, None
    return result, None if importance is None else importance.in_fold(fold, fitted)
