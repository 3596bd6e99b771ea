"""Scoring sets of features over the folds, in the same way as `evaluate`."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from geosample.core.errors import FoldError, listing
from geosample.core.parallel import run_jobs
from geosample.evaluation.fitting import FoldJob
from geosample.evaluation.out_of_fold import OutOfFold
from geosample.evaluation.run import EvaluationRun, has_fold_means
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds
from geosample.metrics.catalogue import METRICS, NEED_PRESENCES, Metric, choose_metrics, merit
from geosample.models.outcomes import Outcomes

Subset = tuple[Hashable, ...]

# R² is not a default, since a fold whose target hardly varies would outweigh all the others.
_DEFAULT_METRICS = ("rmse", "roc_auc", "accuracy")


@dataclass(frozen=True)
class Trial:
    """A set of features with its row of `Evaluation.summary`."""

    features: Subset
    pooled: float
    mean: float
    std_err: float
    n: int


class SubsetRanking:
    """Scores and ranks sets of features.

    The first sets determine the `column` of `Trial` to rank by, "mean" or "pooled", and the `goal`,
    which is the best possible score. `first` is the evaluation of the first set.
    """

    first: EvaluationRun
    goal: float

    def __init__(
        self, job: FoldJob, folds: Folds, data: pd.DataFrame, n_jobs: int | None, bar: tqdm
    ) -> None:
        self._job, self._folds, self._data, self._n_jobs, self._bar = job, folds, data, n_jobs, bar
        self.trials: list[Trial] = []
        self.column = ""

    def best(self, subsets: list[Subset]) -> Trial:
        """Score the sets, and return the best one."""
        job, start = replace(self._job, is_pooled=self.column != "mean"), len(self.trials)
        self._bar.total += len(subsets)
        results = run_jobs(_cross_validate, job, subsets, n_jobs=self._n_jobs, progress=False)
        for subset, held_out in zip(subsets, results, strict=True):
            if not self.trials:
                metrics = _one_metric(job.metrics, held_out.outcomes)
                has_background = has_presences(self._folds)
                self.first = EvaluationRun(
                    self._folds, job.learner, self._data, held_out, metrics, has_background
                )
                self.goal = next(iter(metrics.values())).goal(held_out.pooled())
            (scores,) = replace(self.first, held_out=held_out).summary().itertuples(index=False)
            self.trials.append(Trial(subset, *scores))
            self._bar.update()
        self.column = self.column or self._choose_column(self.trials)
        return self.leader(self.trials[start:])

    def leader(self, trials: list[Trial]) -> Trial:
        """The best trial. In a tie, the first one wins."""
        leader = trials[0]
        for trial in trials:
            leader = trial if self.beats(trial, leader) else leader
        return leader

    def beats(self, trial: Trial, other: Trial) -> bool:
        """Whether `trial` is better, beyond rounding. A mean over fewer folds always loses."""
        if self.column == "mean" and trial.n != other.n:
            return trial.n > other.n
        ours, theirs = (merit(getattr(each, self.column), self.goal) for each in (trial, other))
        return bool(ours > theirs and not np.isclose(ours, theirs, rtol=1e-11, atol=0))

    def _choose_column(self, trials: list[Trial]) -> str:
        # Metrics that need several presences may be defined in only one or two folds.
        prefers_mean = has_fold_means(self.first) and not self.first.names_of(NEED_PRESENCES)
        for column in ("mean", "pooled") if prefers_mean else ("pooled", "mean"):
            if not all(np.isnan(getattr(trial, column)) for trial in trials):
                return column
        raise FoldError(
            f"The metric {listing(self.first.metrics)} is undefined in every fold and on all test "
            "rows together, for all features. Choose another metric or other folds."
        )


def _cross_validate(job: FoldJob, subset: Subset) -> OutOfFold:
    from geosample.evaluation.selection.narrowing import narrowed

    learner, features = copy(job.learner), list(subset)
    learner.model = narrowed(learner.model, learner.features, features)
    learner.features, learner.X = features, learner.X[features]
    job = replace(job, learner=learner)
    try:
        return job.combine([job.fit(fold) for fold in range(len(job.rule))])
    except FoldError as error:
        hint = " If it needs more features, set min_features." * ("n_components" in str(error))
        raise FoldError(f"With the features {listing(subset, 20)}: {error}{hint}") from error


def _one_metric(named: dict[str, Any] | None, outcomes: Outcomes) -> dict[str, Metric]:
    default = next(name for name in _DEFAULT_METRICS if not METRICS[name].unmet_need(outcomes))
    return choose_metrics(named or {default: default}, outcomes)
