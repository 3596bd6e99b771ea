"""Fitting once per fold."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.arrays import Array
from geosample.evaluation import prior_shift
from geosample.evaluation.default_features import warn_of_left_out
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.jobs import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import choose_metrics, name_metrics
from geosample.evaluation.outcomes import HeldOut, Outcomes
from geosample.folds.alignment import check_same_rows
from geosample.folds.cautions import announce
from geosample.folds.folds import Folds, check_is_folds
from geosample.folds.rule import Rule
from geosample.space.columns import snapshot


def evaluate(
    model: Any,
    data: Any,
    folds: Folds,
    *,
    target: Any,
    features: Any = None,
    metrics: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Evaluation:
    """Fit a model once per fold, and keep its out-of-fold predictions for scores and maps.

    Parameters
    ----------
    model
        A scikit-learn classifier or regressor. For nested tuning, a function from a fold's
        training GeoDataFrame to one.
    data : GeoDataFrame
        The rows that `folds` was built on.
    target : column name or values
    features : list of column names, optional
        By default all columns but the target, the weights and those that would leak: identifiers,
        coordinates, copies of the target, and the folds' own groups. A warning names them.
    metrics : list or dict, optional
        By default roc_auc, accuracy and brier for classifiers, and r2, rmse and mae for
        regressors. Also log_loss, deviance, tss, sensitivity, specificity, precision, recall, f1,
        balanced_accuracy, kappa and mse; any scikit-learn scorer or its name; and functions of
        the observed and predicted values.
    pos_label : optional
        The positive class. Of two, by default the one whose name says presence, or that the other
        negates; else the last in sorted order.
    sample_weight : column name or values, optional
        Weighs the rows both in fitting and in the metrics.
    keep_models : bool
        Keep the fitted models, which saves refitting them for importances.
    n_jobs : int, optional
        Fit this many folds at once, through joblib; -1 for all cores.
    progress : "auto", True or False
        "auto" shows a bar once a run has taken a few seconds.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300)
    >>> folds = gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    >>> result = gs.evaluate(
    ...     LinearRegression(), plots, folds, target="biomass", features=land.features
    ... )
    >>> result.summary()["n"].to_dict()
    {'r2': 5, 'rmse': 5, 'mae': 5}
    """
    options = {"target": target, "pos_label": pos_label, "sample_weight": sample_weight}
    learner = Learner(model, data, features=features, design=design_columns([folds]), **options)
    return evaluate_all([(learner, folds)], data, metrics, keep_models, n_jobs, progress)[0]


def design_columns(schemes: Iterable[Folds]) -> set[str]:
    return {name for folds in schemes for name in check_is_folds(folds).provenance.design_columns}


def evaluate_all(
    studies: list[tuple[Learner, Folds]],
    data: Any,
    metrics: Any,
    keep_models: bool,
    n_jobs: int | None,
    progress: bool | str,
) -> list[Evaluation]:
    """Every fold of every study in one run, so that workers get the data once."""
    named = name_metrics(metrics)
    for _, folds in studies:
        check_same_rows(folds.rule.sites, data, "data")
    warn_of_left_out({k: v for learner, _ in studies for k, v in learner.left_out.items()})
    plans = [_Plan(learner, folds.rule, named, keep_models) for learner, folds in studies]
    items = [(study, fold) for study, plan in enumerate(plans) for fold in range(len(plan.rule))]
    results = list(run_jobs(_fit_fold, plans, items, n_jobs=n_jobs, progress=progress))
    evaluations, table = [], snapshot(data)
    for learner, folds in studies:
        own, results = results[: len(folds)], results[len(folds) :]
        held_out = _gather(own)
        models = [result.fitted for result in own if result.fitted] or None
        chosen = choose_metrics(named, held_out.outcomes)
        evaluations.append(Evaluation(folds, learner, table, held_out, chosen, models))
    known = {caution for _, folds in studies for caution in folds.provenance.cautions}
    announce(*dict.fromkeys(c for each in evaluations for c in each.cautions if c not in known))
    return evaluations


@dataclass
class _Plan:
    learner: Learner
    rule: Rule
    metrics: dict[str, Any] | None
    keep_models: bool

    @cached_property
    def probes(self) -> pd.DataFrame | None:
        """For a classifier whose scores can only be ranked across folds."""
        codes, rule = self.learner.classes[0], self.rule
        is_apart = rule.radius is None and prior_shift.tests_classes_apart(rule.labels[0], codes)
        return prior_shift.probe_rows(self.learner.X) if is_apart else None


@dataclass
class _FoldResult:
    test: Array
    outcomes: Outcomes
    n_train: int
    fitted: Fitted | None
    on_model: dict[str, float] = field(default_factory=dict)
    shares: Array | None = None
    level: Array | None = None


def _fit_fold(plans: list[_Plan], item: tuple[int, int]) -> _FoldResult:
    plan, fold = plans[item[0]], item[1]
    learner, (train, test) = plan.learner, plan.rule.split(fold)
    fitted = learner.fit(train, f"fold {fold}")
    has_own = any(map(callable, (plan.metrics or {}).values()))
    outcomes = learner.test(fitted, test, f"fold {fold}", decision=has_own)
    result = _FoldResult(test, outcomes, len(train), fitted if plan.keep_models else None)
    for name, metric in (
        choose_metrics(plan.metrics, outcomes).items() if has_own or not fold else ()
    ):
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


def _gather(results: list[_FoldResult]) -> HeldOut:
    held = HeldOut(
        [result.test for result in results],
        Outcomes.join([result.outcomes for result in results]),
        np.array([result.n_train for result in results]),
        pd.DataFrame([result.on_model for result in results]),
    )
    if held.outcomes.scores is not None and results[0].level is not None:
        levels, shares = np.array([(r.level, r.shares) for r in results]).transpose(1, 0, 2)
        comparable = prior_shift.comparable_scores(held.outcomes, held.fold, levels, shares)
        held.outcomes = replace(held.outcomes, comparable=comparable)
    return held
