"""Fitting and predicting every fold of some studies, in one parallel run."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import snapshot
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.run import Run
from geosample.folds.alignment import check_same_rows
from geosample.folds.cautions import announce
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.metrics import prior_shift
from geosample.metrics.catalogue import METRICS, PRESENCE_DEFAULTS, choose_metrics, name_metrics
from geosample.metrics.own_metrics import needs_model
from geosample.metrics.presence_metrics import training_facts
from geosample.models.default_features import warn_of_left_out
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Outcomes, OutOfFold, Predictions
from geosample.models.selected_rows import refuse_selected
from geosample.models.thresholds import at_mean_score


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
    has_background = any(has_presences(folds) for _, folds in studies)
    plans = [
        FoldJob(learner, rule_of(folds), named, keep_models, has_background)
        for learner, folds in studies
    ]
    items = [(study, fold) for study, plan in enumerate(plans) for fold in range(len(plan.rule))]
    results = list(run_jobs(fit_fold, plans, items, n_jobs=n_jobs, progress=progress))
    runs, table = [], snapshot(data)
    for learner, folds in studies:
        own, results = results[: len(folds)], results[len(folds) :]
        held_out = gather(own)
        models = [result.fitted for result in own if result.fitted] or None
        chosen = choose_metrics(named, held_out.outcomes, has_background=has_background)
        runs.append(Run(folds, learner, table, held_out, chosen, models))
    known = {caution for _, folds in studies for caution in folds.cautions}
    announce(*dict.fromkeys(c for each in runs for c in each.cautions if c not in known))
    return runs


@dataclass
class FoldJob:
    """`has_background` asks for the default threshold of presences, and their default metrics."""

    learner: Learner
    rule: Rule
    metrics: dict[str, Any] | None
    keep_models: bool
    has_background: bool = False
    is_pooled: bool = True
    is_selecting: bool = False

    @cached_property
    def reads(self) -> set[str | None]:
        """What the metrics need to know of the training rows."""
        defaults = PRESENCE_DEFAULTS if self.has_background else []
        named = self.metrics.values() if self.metrics else defaults
        return {metric.reads for name, metric in METRICS.items() if name in named} - {None}

    @cached_property
    def probes(self) -> pd.DataFrame:
        return prior_shift.probe_rows(self.learner.X, len(self.rule))


@dataclass
class FoldResult:
    test: Array
    outcomes: Outcomes
    n_train: int
    fitted: Fitted | None
    on_model: dict[str, float] = field(default_factory=dict)
    shares: Array | None = None
    probes: Predictions | FoldError | None = None
    threshold: float | None = None


def fit_fold(plans: list[FoldJob], item: tuple[int, int]) -> FoldResult:
    plan, fold = plans[item[0]], item[1]
    learner, (train, test) = plan.learner, plan.rule.split(fold)
    fitted = learner.fit(train, f"fold {fold}")
    if plan.has_background and fitted.threshold is None:
        fitted = at_mean_score(learner, fitted, train)
    if not plan.is_selecting:
        refuse_selected(fitted.estimator, learner, plan.rule.sites.xy, train, test)
    has_own = any(map(callable, (plan.metrics or {}).values()))
    outcomes = learner.test(fitted, test, f"fold {fold}", decision=has_own)
    has_scorer = any(map(needs_model, (plan.metrics or {}).values()))
    chosen = choose_metrics(plan.metrics, outcomes) if has_scorer or not fold else {}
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
        if plan.is_pooled and len(plan.rule) > 1:
            try:
                with learner.naming_failure(
                    f"on new combinations of feature values in fold {fold}"
                ):
                    result.probes = fitted.predict(learner.as_input(plan.probes))
            except FoldError as error:
                result.probes = error
    return result


def gather(results: list[FoldResult]) -> OutOfFold:
    held = OutOfFold(
        [result.test for result in results],
        Outcomes.join([result.outcomes for result in results]),
        np.array([result.n_train for result in results]),
        pd.DataFrame([result.on_model for result in results]),
    )
    if results[0].shares is not None:
        held.unlearned_folds = (np.array([result.shares for result in results]) == 0).sum(axis=0)
    if results[0].threshold is not None:
        held.thresholds = np.array([result.threshold for result in results])
    probes = [result.probes for result in results if isinstance(result.probes, Predictions)]
    if len(probes) == len(results):
        held.outcomes = prior_shift.without_shift(held, probes)
    errors = (str(result.probes) for result in results if isinstance(result.probes, FoldError))
    held.probe_error = next(errors, None)
    return held
