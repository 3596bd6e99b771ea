"""Fitting with sample weights, also through pipelines inside searches and other wrappers.

This module loads scikit-learn, so import it inside functions.
"""

from collections.abc import Iterator
from typing import Any, Self

from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.pipeline import Pipeline

from geosample.core.arrays import Array
from geosample.models.estimators import is_classifier, parts


def fit_weighted(model: Any, X: Any, y: Array, weights: Array | None) -> None:
    """Fit so that `weights` reach the final estimator and the scores of any search."""
    if weights is None:
        model.fit(X, y)
        return
    if get_config()["enable_metadata_routing"]:  # The user has set where the weights go.
        model.fit(X, y, sample_weight=weights)
        return
    pipelines = [part for part in parts(model) if isinstance(part, Pipeline)]
    if any(hasattr(step, "fit_resample") for each in pipelines for _, step in each.steps):
        raise TypeError("sample_weight cannot be combined with a resampler. Use only one of them")
    final, prefix = model, ""
    while hasattr(final, "steps"):
        name, final = final.steps[-1]
        prefix += f"{name}__"
    for part in parts(final):
        if type(part).__name__ == "Pipeline":  # A user's subclass must keep its own methods.
            part.__class__ = _WeightedPipeline
    model.fit(X, y, **{f"{prefix}sample_weight": weights})
    for pipeline in _weighted_pipelines(model):  # Fitted models contain only standard classes.
        pipeline.__class__ = Pipeline


class _WeightedPipeline(Pipeline):
    """A pipeline inside a wrapper, which passes `sample_weight` to its last step.

    Metadata routing could do this, but AdaBoost and CatBoost do not support it.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Array | None = None, **params: Any) -> Self:
        name, last = self.steps[-1]
        if sample_weight is not None and hasattr(last, "predict"):
            params[f"{name}__sample_weight"] = sample_weight
        return super().fit(X, y, **params)

    def score(self, X: Any, y: Any = None, sample_weight: Array | None = None) -> float:
        kind = ClassifierMixin if is_classifier(self.steps[-1][1]) else RegressorMixin
        return kind.score(self, X, y, sample_weight)  # CatBoost's own method takes no weights.


def _weighted_pipelines(value: Any) -> Iterator[Pipeline]:
    """Those in a fitted model, including the clones that wrappers have made."""
    inner = value if isinstance(value, list | tuple) else []
    if isinstance(value, dict):
        inner = list(value.values())
    elif not isinstance(value, type) and any(hasattr(value, n) for n in ("fit", "predict_proba")):
        inner = list(getattr(value, "__dict__", {}).values())
    for each in inner:
        yield from _weighted_pipelines(each)
    if isinstance(value, _WeightedPipeline):
        yield value
