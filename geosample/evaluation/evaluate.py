"""Fitting once per fold."""

from typing import Any

import numpy as np

from geosample.arrays import Array
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.jobs import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import choose_metrics, name_metrics
from geosample.evaluation.outcomes import HeldOut, Outcomes
from geosample.folds.alignment import check_same_rows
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
        By default every column but the target, the weights and geometry.
    metrics : list or dict, optional
        By default roc_auc, accuracy and brier for classifiers, and r2, rmse and mae for
        regressors. Also log_loss, deviance, tss, sensitivity, specificity, precision, recall, f1,
        balanced_accuracy, kappa and mse; any scikit-learn scorer or its name; and functions of
        the observed and predicted values.
    pos_label : optional
        The positive class. Of two, by default the last in sorted order.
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
    learner = Learner(
        model,
        data,
        target=target,
        features=features,
        pos_label=pos_label,
        sample_weight=sample_weight,
    )
    return evaluate_all([(learner, folds)], data, metrics, keep_models, n_jobs, progress)[0]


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
        check_same_rows(check_is_folds(folds).rule.sites, data, "data")
    shared = [(learner, folds.rule) for learner, folds in studies], named, keep_models
    items = [
        (study, fold) for study, (_, folds) in enumerate(studies) for fold in range(len(folds))
    ]
    results = list(run_jobs(_fit_fold, shared, items, n_jobs=n_jobs, progress=progress))
    evaluations, table = [], snapshot(data)
    for learner, folds in studies:
        own, results = results[: len(folds)], results[len(folds) :]
        tests, parts, n_train, models = map(list, zip(*own, strict=True))
        outcomes = Outcomes.join(parts)
        evaluations.append(
            Evaluation(
                folds,
                learner,
                table,
                HeldOut(tests, outcomes, np.array(n_train)),
                choose_metrics(named, outcomes),
                models if keep_models else None,
            )
        )
    return evaluations


def _fit_fold(
    shared: tuple[list[tuple[Learner, Rule]], Any, bool], item: tuple[int, int]
) -> tuple[Array, Outcomes, int, Any]:
    (studies, named, keep_models), (study, fold) = shared, item
    learner, rule = studies[study]
    train, test = rule.split(fold)
    model = learner.fit(train, fold)
    outcomes = learner.predict(model, test, fold)
    if fold == 0:
        for metric in choose_metrics(named, outcomes).values():
            metric.score(outcomes)  # A metric that can't apply stops the run now, not at its end.
    return test, outcomes, len(train), model if keep_models else None
