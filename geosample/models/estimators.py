"""What an estimator is made of, and what it takes to fit one honestly."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array

# These read their target as 0, 1, 2... whatever it holds; elapid takes 1 for the presences.
_CODES_ONLY = ("xgboost", "elapid")
_MANY_ROWS, _ORDERING_TREES = 10_000, 4


def parts(model: Any) -> Iterator[Any]:
    """The estimator and all those inside it, the candidates of a search included."""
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
    return any(kind.__module__.partition(".")[0] in _CODES_ONLY for kind in kinds)


def scores_pairs(model: Any) -> bool:
    """Whether its decision values belong to pairs of classes, and not to classes."""
    return not type(model).__module__.endswith("sklearn.multiclass") and any(
        getattr(part, "decision_function_shape", None) == "ovo" for part in parts(model)
    )


def leaf_order(model: Any, X: Any) -> Array | None:
    """For a forest and many rows, an order in which each row takes much the same path as the last.

    The processor then foresees the trees' branches, which on real rasters halves their time.
    """
    is_forest = type(model).__module__ == "sklearn.ensemble._forest"
    if not is_forest or not isinstance(X, np.ndarray | pd.DataFrame) or len(X) < _MANY_ROWS:
        return None
    if not (trees := model.estimators_[: min(len(model.estimators_) // 10, _ORDERING_TREES)]):
        return None
    try:
        values = np.ascontiguousarray(X, dtype=np.float32)
    except (TypeError, ValueError):  # As for pd.NA. The forest may know what to do with it.
        return None
    leaves = [tree.apply(values, check_input=False) for tree in trees]
    return np.lexsort([leaf.astype(np.min_scalar_type(leaf.max())) for leaf in leaves])


def refuse_frozen(model: Any) -> None:
    from sklearn.base import get_tags
    from sklearn.frozen import FrozenEstimator

    for part in parts(model):
        if isinstance(part, FrozenEstimator) and (
            hasattr(part, "predict") or get_tags(part).target_tags.required
        ):
            raise ValueError(
                f"The model holds a frozen {type(part.estimator).__name__}, which is not fitted "
                "again on each fold and may have seen the test rows. Pass it unfrozen."
            )


def fit(model: Any, X: Any, y: Array, weights: Array | None) -> None:
    """Fit, with `weights` reaching the final estimator and the scores of any search."""
    from sklearn import config_context, get_config

    final, prefix = model, ""
    while hasattr(final, "steps"):
        name, final = final.steps[-1]
        prefix += f"{name}__"
    if weights is None:
        model.fit(X, y)
    elif get_config()["enable_metadata_routing"]:
        model.fit(X, y, sample_weight=weights)
    elif any(hasattr(s, "fit_resample") for p in parts(model) for _, s in getattr(p, "steps", ())):
        raise TypeError("sample_weight can't follow the rows through a resampler. Use one of them")
    elif not any(hasattr(part, "steps") for part in parts(final)):
        model.fit(X, y, **{f"{prefix}sample_weight": weights})
    elif not all(map(_routes_weights, parts(model))):
        _fit_without_routing(model, X, y, weights)
    else:
        # Only routing can pass weights through a wrapper to both its pipeline and its scorer.
        with config_context(enable_metadata_routing=True):
            for part in parts(model):
                _request_weights(part)
            model.fit(X, y, sample_weight=weights)


def _routes_weights(part: Any) -> bool:
    """False for AdaBoost and CatBoost, which take weights but not through metadata routing."""
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(part, "get_metadata_routing"):
        return not (hasattr(part, "fit") and has_fit_parameter(part, "sample_weight"))
    try:
        part.get_metadata_routing()
    except NotImplementedError:
        return False
    return True


def _fit_without_routing(model: Any, X: Any, y: Array, weights: Array) -> None:
    from geosample.models.adapters import WeightedPipeline

    for part in parts(model):
        if type(part).__name__ == "Pipeline":
            part.__class__ = WeightedPipeline
    model.fit(X, y, sample_weight=weights)


def _request_weights(part: Any) -> None:
    predicts = hasattr(part, "predict")
    for method in ("fit", "score"):
        request = getattr(part, f"set_{method}_request", None)
        if request and "sample_weight" in inspect.signature(request).parameters:
            request(sample_weight=predicts)
        elif method == "fit" and predicts and len(list(parts(part))) == 1:
            raise TypeError(f"{type(part).__name__} takes no sample_weight")
    if scoring := part.get_params(deep=False).get("scoring"):
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        if isinstance(scoring, Mapping):
            part.set_params(scoring={name: _weighted(each) for name, each in scoring.items()})
        elif hasattr(part, "estimator"):
            part.set_params(scoring=_weighted(scoring))


def _weighted(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer

    scorer = get_scorer(scoring)
    if not hasattr(scorer, "set_score_request"):
        raise TypeError("the search's scoring takes no sample_weight; build it with make_scorer")
    scorer.set_score_request(sample_weight=True)
    return scorer


def kept_features(model: Any) -> list[Any] | None:
    """The only columns that a model from `select_features` reads; None for any other."""
    return getattr(
        model.steps[0][1] if getattr(model, "steps", None) else model, "kept_features", None
    )


def final_step(model: Any) -> Any:
    return final_step(model.steps[-1][1]) if hasattr(model, "steps") else model
