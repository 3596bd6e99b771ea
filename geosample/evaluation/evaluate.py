"""Cross-validation of one model."""

from collections.abc import Hashable

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, Metrics, Model, Progress
from geosample.evaluation.compare import compare
from geosample.evaluation.evaluation import Evaluation
from geosample.folds.folds import Folds
from geosample.models.early_stopping import Validation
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
    """Cross-validate a model, and keep its out-of-fold predictions for scores and maps.

    Parameters
    ----------
    model : estimator or function
        A scikit-learn classifier or regressor. For nested tuning, pass a function that takes the
        training GeoDataFrame of a fold and returns an estimator.
    data : GeoDataFrame
        The rows that `folds` was built on.
    folds : Folds
        The folds, from any scheme.
    target : column name or values
        The variable to predict.
    features : list of column names, optional
        By default, all columns except the target, the weights and columns that would leak:
        identifiers, coordinates, copies of the target, and the groups of the folds. A warning
        lists the columns that were left out.
    metrics : list or dict, optional
        The default is roc_auc, accuracy and brier for classifiers, and r2, rmse and mae for
        regressors. On folds made with `presence`, it is roc_auc, matched_auc, boyce and tss. You
        can also use log_loss, deviance, sensitivity, specificity, precision, recall, f1,
        balanced_accuracy, kappa, mse, null_auc, omission_10, auc_diff and boyce_equal_width, any
        scikit-learn scorer or its name, or a function of the observed and predicted values. The
        first metric that you name is the headline score, but with `presence`, matched_auc takes
        the place of roc_auc.
    pos_label : optional
        The positive class. With two classes, the default is the class whose name means presence,
        such as "yes", or "forest" beside "non-forest". Otherwise it is the last in sorted order.
    sample_weight : column name or values, optional
        Weights of the rows, used in both the fit and the metrics.
    threshold : float, "max_tss", "prevalence" or "omission_10", optional
        For a binary classifier, the probability from which the positive class is predicted. A
        rule is applied to the training rows of each fold. "prevalence" is their share of
        positives. "max_tss" maximises the true skill statistic, and "omission_10" misses a tenth
        of the positives; both use five inner spatial folds, so they take five more fits per fold.
        By default, the model's own `predict` decides. On folds made with `presence`, the default
        is "max_tss" if any metric depends on the threshold.
    validation : function, optional
        For early stopping in XGBoost, LightGBM or scikit-learn's gradient boosting. It takes the
        training GeoDataFrame of a fold and returns `Folds` with one split, whose test rows are the
        validation set.
    keep_models : bool
        Keep the fitted models, so that importances and response curves need no refit.
    n_jobs : int, optional
        The number of folds to fit in parallel with joblib; -1 uses all cores.
    progress : "auto", True or False
        Whether to show a progress bar. With "auto", it appears after a few seconds.

    Returns
    -------
    Evaluation

    See Also
    --------
    compare : Evaluate several models under several schemes.
    permutation_importance : How much the scores depend on each feature.

    Notes
    -----
    "boyce" uses windows that each cover a tenth of the background, so a model without skill scores
    about 0. "boyce_equal_width" uses windows of a tenth of the range of the predictions, as ecospat
    does. It can average 0.2 or more for a model without skill.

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
    return compare(
        {None: model},
        data,
        {None: folds},
        target=target,
        features={None: features},
        metrics=metrics,
        pos_label=pos_label,
        sample_weight=sample_weight,
        threshold=threshold,
        validation=validation,
        keep_models=keep_models,
        n_jobs=n_jobs,
        progress=progress,
    )[None, None]
