"""Scoring sets of features over the folds, exactly as `evaluate` would."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from tqdm import tqdm

from geosample.core.errors import FoldError, listing
from geosample.core.parallel import run_jobs
from geosample.evaluation.fitting import gather
from geosample.evaluation.run import Run, has_fold_means
from geosample.evaluation.selection.subsets import Study, Subset, fit_folds
from geosample.folds.folds import Folds
from geosample.metrics.catalogue import METRICS, NEED_PRESENCES, Metric, choose_metrics
from geosample.models.outcomes import Outcomes, OutOfFold

# Not R²: a fold whose target hardly varies would outweigh all the others.
_DEFAULT_METRICS = ("rmse", "roc_auc", "accuracy")
_JOBS_PER_WORKER = 4


@dataclass(frozen=True)
class Trial:
    """A set of features, its mean and pooled scores, and the `n` folds that define the metric."""

    features: Subset
    mean: float
    std_err: float
    n: int
    pooled: float


class Ranking:
    """Scores sets of features, and ranks them. The first ones settle what they are ranked by.

    That is the `column` of a `Trial`, "mean" or "pooled", and the `goal` that it should get near.
    """

    first: Run
    goal: float

    def __init__(
        self, study: Study, folds: Folds, data: pd.DataFrame, n_jobs: int | None, bar: tqdm
    ) -> None:
        self._study, self._plan, self._folds, self._data = study, study.plan, folds, data
        self._n_jobs, self._bar = n_jobs, bar
        self.trials: list[Trial] = []
        self.column = ""

    def best(self, subsets: list[Subset]) -> Trial:
        """Try them all, and give the leader."""
        trials = [self._trial(subset, held_out) for subset, held_out in self._predict(subsets)]
        self.column = self.column or self._defined_column(trials)
        self.trials += trials
        return self.leader(trials)

    def leader(self, trials: list[Trial]) -> Trial:
        """Of equals, the first wins."""
        leader = trials[0]
        for trial in trials:
            leader = trial if self.beats(trial, leader) else leader
        return leader

    def beats(self, trial: Trial, other: Trial) -> bool:
        """Whether it is better by more than rounding. Dodging a hard fold is no way to win."""
        ours, theirs = (self._merit(getattr(each, self.column)) for each in (trial, other))
        if self.column == "mean" and trial.n != other.n:
            return trial.n > other.n
        return bool(ours > theirs and not np.isclose(ours, theirs, rtol=1e-11, atol=0))

    def _merit(self, score: float) -> float:
        if np.isnan(score):
            return -np.inf
        return score * np.sign(self.goal) if np.isinf(self.goal) else -abs(score - self.goal)

    def _predict(self, subsets: list[Subset]) -> Iterator[tuple[Subset, OutOfFold]]:
        n_folds, n_workers = len(self._folds), effective_n_jobs(self._n_jobs)
        # A set's folds go out together, unless there are too few sets to keep the workers busy.
        n_jobs = 1 if n_workers == 1 else -(-_JOBS_PER_WORKER * n_workers // len(subsets))
        spans = [span.tolist() for span in np.array_split(range(n_folds), min(n_jobs, n_folds))]
        jobs = [(subset, span, self.column != "mean") for subset in subsets for span in spans]
        answers = run_jobs(fit_folds, self._study, jobs, n_jobs=self._n_jobs, progress=False)
        self._bar.total += len(jobs)
        results = []
        for job, answer in enumerate(answers):
            self._bar.update()
            results += answer
            if len(results) == n_folds:
                yield subsets[job // len(spans)], gather(results)
                results = []

    def _settle_metric(self, held_out: OutOfFold) -> None:
        metrics = _one_metric(self._plan.metrics, held_out.outcomes)
        self.first = Run(self._folds, self._plan.learner, self._data, held_out, metrics, None)
        self.goal = _goal(next(iter(metrics.values())), held_out.pooled())

    def _trial(self, subset: Subset, held_out: OutOfFold) -> Trial:
        if not hasattr(self, "first"):
            self._settle_metric(held_out)
        run = replace(self.first, held_out=held_out)
        pooled = np.nan
        if (self.column or self._preferred_column) == "pooled":
            (pooled,) = run.pooled_scores
            if self.column or not np.isnan(pooled):
                return Trial(subset, np.nan, np.nan, len(run.folds), pooled)
        scores = run.fold_scores.to_numpy(dtype=float).ravel()
        scores = scores[~np.isnan(scores)]
        if not len(scores):
            return Trial(subset, np.nan, np.nan, 0, *run.pooled_scores)
        independent = max(len(scores) / run.folds.n_repeats, 1)
        has_spread = len(scores) > 1 and np.isfinite(scores).all()
        std_err = scores.std(ddof=1) / independent**0.5 if has_spread else np.nan
        return Trial(subset, scores.mean(), std_err, len(scores), pooled)

    @property
    def _preferred_column(self) -> str:
        """Metrics that need several presences may be defined in only one or two folds."""
        is_sparse = self.first.names_of(NEED_PRESENCES)
        return "mean" if has_fold_means(self.first) and not is_sparse else "pooled"

    def _defined_column(self, trials: list[Trial]) -> str:
        for column in (self._preferred_column, "mean", "pooled"):
            if not all(np.isnan(getattr(trial, column)) for trial in trials):
                return column
        raise FoldError(
            f"The metric {listing(self.first.metrics)} is undefined in every fold and over all "
            "test rows, whatever the features. Choose another metric, or other folds."
        )


def _one_metric(named: dict[str, Any] | None, outcomes: Outcomes) -> dict[str, Metric]:
    suitable = (name for name in _DEFAULT_METRICS if not METRICS[name].unmet_need(outcomes))
    return choose_metrics(named or {name: name for name in islice(suitable, 1)}, outcomes)


def _goal(metric: Metric, outcomes: Outcomes) -> float:
    """The score to get near: an infinity or, for a measure of bias, that of right answers."""
    if metric.on_model is None and metric.needs is None:
        ordered = np.sort(outcomes.observed)
        right = replace(outcomes, observed=ordered, predicted=ordered, weights=None)
        is_regressor = outcomes.classes is None
        too_high = 2 * ordered - ordered[0] if is_regressor else ordered.clip(1)
        ideal, muddled, shifted = (
            metric.score(replace(right, predicted=predicted))
            for predicted in (ordered, ordered[::-1], too_high)
        )
        # Such a measure ignores which row got which answer, so a muddle tells it no direction.
        if np.isfinite(ideal) and abs(muddled - ideal) < 1e-9 * abs(shifted - ideal):
            return ideal
    return np.inf if metric.rewards_more(outcomes) else -np.inf
