"""Inspecting an estimator and the estimators inside it."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, compact

# These libraries need the classes as 0, 1, 2... In elapid, 1 means presence.
_LIBRARIES_THAT_NEED_CODES = ("xgboost", "elapid")
_ORDERING_TREES, _MANY_TREES, _MANY_ROWS = 3, 20, 10_000


def parts(model: Any) -> Iterator[Any]:
    """The estimator and all estimators inside it, including the candidates of a search."""
    inner: Any = model if isinstance(model, list | tuple) else ()
    if isinstance(model, Mapping):
        inner = model.values()
    elif hasattr(model, "get_params") and not isinstance(model, type):
        yield model
        inner = model.get_params(deep=False).values()
    for value in inner:
        yield from parts(value)


def is_classifier(model: Any) -> bool:
    from sklearn import base

    if hasattr(model, "__sklearn_tags__") and (kind := base.get_tags(model).estimator_type):
        return bool(kind == "classifier")
    return hasattr(model, "classes_") or hasattr(model, "predict_proba")


def needs_codes(model: Any) -> bool:
    kinds = (kind for part in parts(model) for kind in type(part).__mro__)
    return any(kind.__module__.partition(".")[0] in _LIBRARIES_THAT_NEED_CODES for kind in kinds)


def has_pairwise_decisions(model: Any) -> bool:
    """Whether `decision_function` has a column per pair of classes, and not per class."""
    from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

    return not isinstance(model, OneVsOneClassifier | OneVsRestClassifier) and any(
        getattr(part, "decision_function_shape", None) == "ovo" for part in parts(model)
    )


def leaf_order(model: Any, X: Any) -> Array | None:
    """For a forest and a large table, an order in which consecutive rows reach similar leaves.

    The processor then predicts most branches, which nearly halves the time on satellite images.
    """
    if not isinstance(X, np.ndarray | pd.DataFrame) or len(X) < _MANY_ROWS:
        return None
    from sklearn import ensemble

    regressors = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
    classifiers = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier
    if type(model) not in regressors + classifiers or len(model.estimators_) < _MANY_TREES:
        return None
    few = copy(model)
    few.estimators_, few.n_jobs = model.estimators_[:_ORDERING_TREES], 1
    return np.lexsort(compact(few.apply(X)).T)


def refuse_frozen(model: Any) -> None:
    from sklearn.base import get_tags
    from sklearn.frozen import FrozenEstimator

    for part in parts(model):
        if isinstance(part, FrozenEstimator) and (
            hasattr(part, "predict") or get_tags(part).target_tags.required
        ):
            raise ValueError(
                f"The model contains a frozen {type(part.estimator).__name__}, which is not "
                "refitted in each fold and may have been trained on the test rows. Pass it "
                "without FrozenEstimator. To apply one fitted model to other years or places, use "
                "gs.fit_map and MapModel.predict."
            )


def kept_features(model: Any) -> list[Any] | None:
    """The columns that a model from `select_features` uses; None for any other model."""
    return getattr(
        model.steps[0][1] if getattr(model, "steps", None) else model, "kept_features", None
    )


def final_step(model: Any) -> Any:
    return final_step(model.steps[-1][1]) if hasattr(model, "steps") else model
