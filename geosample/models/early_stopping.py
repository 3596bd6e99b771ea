"""Early stopping of boosted models on validation rows, for each supported library."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import geopandas as gpd
import numpy as np

from geosample.core.arrays import Array
from geosample.folds.alignment import check_same_rows
from geosample.folds.folds import Folds, rule_of

Validation: TypeAlias = Callable[[gpd.GeoDataFrame], Folds]

_PATIENCE = 10
_LIGHTGBM_PATIENCE = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)


class FitData(NamedTuple):
    X: Any
    y: Array
    weights: Array | None


def check_validation(validation: Any) -> None:
    if validation is not None and not callable(validation):
        raise TypeError(
            "validation must be a function from a fold's training rows to one split, such as "
            f"lambda train: gs.spatial_holdout(train); got {type(validation).__name__}."
        )


def split(validation: Validation, rows: gpd.GeoDataFrame) -> tuple[Array, Array]:
    """The positions among `rows` of the training rows and of the validation rows."""
    folds = validation(rows.copy())
    if not isinstance(folds, Folds) or len(folds) != 1:
        got = f"{len(folds)} splits" if isinstance(folds, Folds) else type(folds).__name__
        raise ValueError(
            f"validation must return Folds of one split, as gs.spatial_holdout does; got {got}."
        )
    check_same_rows(rule_of(folds).sites, rows, "the table that validation was given")
    return rule_of(folds).split(0)


def check_stoppable(model: Any) -> None:
    *_, final = _steps(model)
    if _library(final) is None:
        raise ValueError(
            f"validation cannot be used with {type(final).__name__}. It supports XGBoost, LightGBM "
            "and scikit-learn's gradient boosting, alone or as the last step of a pipeline."
        )
    if _library(final) is _histogram and final.early_stopping is False:
        raise ValueError("validation cannot be used with early_stopping=False. Remove one of them.")


def fit(model: Any, train: FitData, holdout: FitData) -> None:
    """Fit with early stopping. The earlier steps of a pipeline are fitted on `train` only."""
    *steps, final = _steps(model)
    for step in steps:
        if hasattr(step, "fit_resample"):
            X, y = step.fit_resample(train.X, train.y)
            train = FitData(X, y, train.weights)
            continue
        if hasattr(step, "fit_transform"):  # A target encoder only cross-fits in this method.
            train = train._replace(X=step.fit_transform(train.X, train.y))
        else:
            train = train._replace(X=step.fit(train.X, train.y).transform(train.X))
        holdout = holdout._replace(X=step.transform(holdout.X))
    options = _library(final)(final, holdout)
    with warnings.catch_warnings():
        # LightGBM 4.7 encodes the classes of eval_set, but not those of its successor, eval_y.
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        final.fit(train.X, train.y, sample_weight=train.weights, **options)


def _steps(model: Any) -> Iterator[Any]:
    if hasattr(model, "steps"):
        for _, step in model.steps:
            yield from _steps(step)
    elif model is not None and not isinstance(model, str):
        yield model


def _library(model: Any) -> Any:
    """The function that turns on early stopping in `model` and returns the options for `fit`."""
    known = {
        "XGBModel": _xgboost,
        "LGBMModel": _lightgbm,
        "HistGradientBoostingClassifier": _histogram,
        "HistGradientBoostingRegressor": _histogram,
        "GradientBoostingClassifier": _staged,
        "GradientBoostingRegressor": _staged,
    }
    return next((known[k.__name__] for k in type(model).__mro__ if k.__name__ in known), None)


def _xgboost(model: Any, holdout: FitData) -> dict[str, Any]:
    from xgboost.callback import EarlyStopping

    has_callback = any(isinstance(each, EarlyStopping) for each in model.callbacks or ())
    if not (model.early_stopping_rounds or has_callback):
        model.set_params(early_stopping_rounds=_PATIENCE)
    weights = None if holdout.weights is None else [holdout.weights]
    return {"eval_set": [holdout[:2]], "sample_weight_eval_set": weights, "verbose": False}


def _lightgbm(model: Any, holdout: FitData) -> dict[str, Any]:
    if not any(map(model.get_params().get, _LIGHTGBM_PATIENCE)):
        model.set_params(early_stopping_round=_PATIENCE)
    weights = holdout.weights
    if hasattr(model, "predict_proba") and model.class_weight is not None:
        from sklearn.utils.class_weight import compute_sample_weight

        by_class = compute_sample_weight(model.class_weight, holdout.y)
        weights = by_class if weights is None else by_class * weights
    return {"eval_set": [holdout[:2]], "eval_sample_weight": None if weights is None else [weights]}


def _histogram(model: Any, holdout: FitData) -> dict[str, Any]:
    model.set_params(early_stopping=True)
    return {"X_val": holdout.X, "y_val": holdout.y, "sample_weight_val": holdout.weights}


def _staged(model: Any, holdout: FitData) -> dict[str, Any]:
    """GradientBoosting takes no validation rows, but a monitor function can stop it."""
    patience = model.n_iter_no_change or _PATIENCE
    model.set_params(n_iter_no_change=None)  # Otherwise it would also hold out random rows.
    losses, best, best_stage = _staged_losses(model, holdout), np.inf, 0

    def monitor(stage: int, *_: Any) -> bool:
        nonlocal best, best_stage
        if (loss := np.average(next(losses), weights=holdout.weights)) < best - model.tol:
            best, best_stage = loss, stage
        return stage - best_stage >= patience

    return {"monitor": monitor}


def _staged_losses(model: Any, holdout: FitData) -> Iterator[Array]:
    """The loss of each validation row after each tree."""
    if hasattr(model, "staged_predict_proba"):
        own = np.arange(len(holdout.y)), np.searchsorted(model.classes_, holdout.y)
        yield from (-np.log(p[own].clip(1e-15)) for p in model.staged_predict_proba(holdout.X))
        return
    quantile = model.alpha if model.loss == "quantile" else 0.5
    for predicted in model.staged_predict(holdout.X):
        error = holdout.y - predicted
        yield error**2 if model.loss == "squared_error" else error * (quantile - (error < 0))
