"""Fitting and predicting every fold of some studies, in one parallel run."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import snapshot
from geosample.core.parallel import run_jobs
from geosample.evaluation import prior_shift
from geosample.evaluation.default_features import warn_of_left_out
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import METRICS, choose_metrics, name_metrics
from geosample.evaluation.outcomes import HeldOut, Outcomes
from geosample.evaluation.presence_metrics import training_facts
from geosample.evaluation.run import Run
from geosample.folds.alignment import check_same_rows
from geosample.folds.cautions import announce
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule


def evaluate_all(
    studies: list[tuple[Learner, Folds]],
    data: Any,
    metrics: Any,
    keep_models: bool,
    n_jobs: int | None,
    progress: bool | str,
) -> list[Run]:
    """Every fold of every study in one run, so that workers get the data once."""
    named = name_metrics(metrics)
    for _, folds in studies:
        check_same_rows(rule_of(folds).sites, data, "data")
    warn_of_left_out({k: v for learner, _ in studies for k, v in learner.left_out.items()})
    plans = [FoldJob(learner, rule_of(folds), named, keep_models) for learner, folds in studies]
    items = [(study, fold) for study, plan in enumerate(plans) for fold in range(len(plan.rule))]
    results = list(run_jobs(fit_fold, plans, items, n_jobs=n_jobs, progress=progress))
    runs, table = [], snapshot(data)
    for learner, folds in studies:
        own, results = results[: len(folds)], results[len(folds) :]
        held_out = gather(own)
        models = [result.fitted for result in own if result.fitted] or None
        chosen = choose_metrics(named, held_out.outcomes)
        runs.append(Run(folds, learner, table, held_out, chosen, models))
    known = {caution for _, folds in studies for caution in folds.cautions}
    announce(*dict.fromkeys(c for each in runs for c in each.cautions if c not in known))
    return runs


@dataclass
class FoldJob:
    learner: Learner
    rule: Rule
    metrics: dict[str, Any] | None
    keep_models: bool

    @cached_property
    def reads(self) -> set[str | None]:
        """What the metrics need to know of the training rows."""
        named = (self.metrics or {}).values()
        return {metric.reads for name, metric in METRICS.items() if name in named} - {None}

    @cached_property
    def probes(self) -> pd.DataFrame | None:
        """For a classifier whose scores can only be ranked across folds."""
        codes, rule = self.learner.classes[0], self.rule
        is_apart = rule.radius is None and prior_shift.tests_classes_apart(rule.labels[0], codes)
        return prior_shift.probe_rows(self.learner.X) if is_apart else None


@dataclass
class FoldResult:
    test: Array
    outcomes: Outcomes
    n_train: int
    fitted: Fitted | None
    on_model: dict[str, float] = field(default_factory=dict)
    shares: Array | None = None
    level: Array | None = None
    threshold: float | None = None


def fit_fold(plans: list[FoldJob], item: tuple[int, int]) -> FoldResult:
    plan, fold = plans[item[0]], item[1]
    learner, (train, test) = plan.learner, plan.rule.split(fold)
    fitted = learner.fit(train, f"fold {fold}")
    has_own = any(map(callable, (plan.metrics or {}).values()))
    outcomes = learner.test(fitted, test, f"fold {fold}", decision=has_own)
    chosen = choose_metrics(plan.metrics, outcomes) if has_own or not fold else {}
    if outcomes.scores is not None and plan.reads:
        facts = training_facts(plan.reads, learner, fitted, (train, test), plan.rule.sites)
        outcomes = replace(outcomes, **facts)
    kept = fitted if plan.keep_models else None
    result = FoldResult(test, outcomes, len(train), kept, threshold=fitted.threshold)
    for name, metric in chosen.items():
        if metric.on_model is not None:
            result.on_model[name] = metric.on_model(fitted, learner.table(test), outcomes)
        elif fold == 0:
            metric.score(outcomes)  # A metric that can't apply stops the run now, not at its end.
    if fitted.classes is not None:
        weights = None if learner.weights is None else learner.weights[train]
        totals = np.bincount(learner.classes[0][train], weights, len(fitted.classes))
        result.shares = totals / totals.sum()
        if outcomes.scores is not None and plan.probes is not None:
            with learner.blamed(f"to predict fold {fold}"):
                result.level = prior_shift.log_odds(fitted.predict(plan.probes.copy())).mean(axis=0)
    return result


def gather(results: list[FoldResult]) -> HeldOut:
    held = HeldOut(
        [result.test for result in results],
        Outcomes.join([result.outcomes for result in results]),
        np.array([result.n_train for result in results]),
        pd.DataFrame([result.on_model for result in results]),
    )
    if results[0].shares is not None:
        held.unlearned_folds = (np.array([result.shares for result in results]) == 0).sum(axis=0)
    if results[0].threshold is not None:
        held.thresholds = np.array([result.threshold for result in results])
    if held.outcomes.scores is not None and results[0].level is not None:
        levels, shares = np.array([(r.level, r.shares) for r in results]).transpose(1, 0, 2)
        comparable = prior_shift.comparable_scores(held.outcomes, held.fold, levels, shares)
        held.outcomes = replace(held.outcomes, comparable=comparable)
    return held
