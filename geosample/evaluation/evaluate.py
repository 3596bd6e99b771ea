"""Fitting once per fold."""

from typing import Any

from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.fitting import evaluate_all
from geosample.evaluation.learner import Learner
from geosample.folds.folds import Folds, design_columns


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
    learner = Learner(model, data, features=features, design=design_columns(folds), **options)
    (run,) = evaluate_all([(learner, folds)], data, metrics, keep_models, n_jobs, progress)
    return Evaluation(run)
