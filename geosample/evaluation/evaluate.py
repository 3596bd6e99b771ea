"""Fitting once per fold."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, Metrics, Model, Progress
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.fitting import evaluate_all
from geosample.folds.folds import Folds
from geosample.models.early_stopping import Validation
from geosample.models.learner import Learner
from geosample.models.thresholds import Threshold


def evaluate(
    model: Model,
    data: gpd.GeoDataFrame,
    folds: Folds,
    *,
    target: ColumnOrValues,
    features: Columns = None,
    metrics: Metrics | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Evaluation:
    """Fit a model once per fold, and keep its out-of-fold predictions for scores and maps.

    Parameters
    ----------
    model
        A scikit-learn classifier or regressor. For nested tuning, a function from a fold's
        training GeoDataFrame to one.
    data : GeoDataFrame
        The rows that `folds` was built on.
    folds : Folds
        From any scheme.
    target : column name or values
        What to predict.
    features : list of column names, optional
        By default all columns but the target, the weights and those that would leak: identifiers,
        coordinates, copies of the target, and the folds' own groups. A warning names them.
    metrics : list or dict, optional
        By default roc_auc, accuracy and brier for classifiers, and r2, rmse and mae for
        regressors. On folds made with `presence`, they are roc_auc, matched_auc, boyce and tss,
        whose threshold is then the training rows' mean score. Also log_loss, deviance,
        sensitivity, specificity, precision, recall, f1, balanced_accuracy, kappa, mse, null_auc,
        omission_10 and auc_diff; any scikit-learn scorer or its name; and functions of the
        observed and predicted values. The first is the headline score.
    pos_label : optional
        The positive class. Of two, by default the one whose name says presence, or that the other
        negates; else the last in sorted order.
    sample_weight : column name or values, optional
        Weighs the rows both in fitting and in the metrics.
    threshold : float, "max_tss", "prevalence" or "omission_10", optional
        Of two classes, predict the positive one from this probability up; by default the model's
        own `predict` decides. A rule is applied to each fold's training rows: "prevalence" is
        their share of positives; "max_tss" maximises TSS, and "omission_10" misses a tenth of the
        positives, on five inner spatial folds, which takes five more fits.
    validation : function, optional
        From a fold's training GeoDataFrame to `Folds` of one split, whose test rows XGBoost,
        LightGBM or scikit-learn's gradient boosting stops early on.
    keep_models : bool
        Keep the fitted models, which saves refitting them for importances.
    n_jobs : int, optional
        Fit this many folds at once, through joblib; -1 for all cores.
    progress : "auto", True or False
        "auto" shows a bar once a run has taken a few seconds.

    Returns
    -------
    Evaluation

    See Also
    --------
    compare : Several models under several schemes.
    permutation_importance : Which features the held-out scores rest on.

    References
    ----------
    Hijmans (2012), doi:10.1890/11-0826.1, for null_auc and matched_auc. Hirzel et al. (2006) for
    the continuous Boyce index.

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
    options: dict[str, Any] = {
        "target": target,
        "pos_label": pos_label,
        "sample_weight": sample_weight,
        "threshold": threshold,
        "validation": validation,
        "schemes": [folds],
    }
    learner = Learner(model, data, features=features, **options)
    (run,) = evaluate_all([(learner, folds)], data, metrics, keep_models, n_jobs, progress)
    return Evaluation(run)
