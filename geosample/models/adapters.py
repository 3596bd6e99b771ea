"""Adapters that let models from other libraries be cloned, and be trained on class codes.

This module loads scikit-learn, so import it inside functions.
"""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from geosample.core.arrays import Array
from geosample.models.estimators import parts
from geosample.models.fitted import LabelledClassifier

_OPTIONS_BY_CLASS = ("sampling_strategy", "class_weight")


class UnsupervisedPipeline(Pipeline):
    """For elapid's feature transformer, which would take `y` for its argument `categorical`."""

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        return super().fit_transform(X, **params)


class _SharedList(list):
    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _SharedDict(dict):
    def __deepcopy__(self, memo: Any) -> Self:
        return self


def unfitted_copy(model: Any) -> Any:
    """Like `clone`, but it also accepts CatBoost, which copies its list and dict parameters."""
    try:
        return clone(model)
    except RuntimeError:
        model = deepcopy(model)
    for part in list(parts(model)):
        if not hasattr(part, "__sklearn_clone__"):
            options = part.get_params(deep=False)
            shared = {list: _SharedList, np.ndarray: _SharedList, dict: _SharedDict}
            options |= {k: shared[type(v)](v) for k, v in options.items() if type(v) in shared}
            vars(part).clear()  # A fitted CatBoost model does not allow set_params.
            part.__init__(**options)
    return clone(model)


def translate_to_codes(model: Any, labels: Array) -> None:
    """Adapt the parameters that name classes to a target given as positions in `labels`."""
    codes = {label: code for code, label in enumerate(labels.tolist())}

    def translated(option: str, value: Any) -> Any:
        option = option.rpartition("__")[2]
        if option in _OPTIONS_BY_CLASS and callable(value):
            return partial(_values_by_code, value, labels, codes)
        if option in _OPTIONS_BY_CLASS and isinstance(value, Mapping):
            if not set(value) <= set(codes) and set(value) <= set(codes.values()):
                return value  # Its keys are already codes.
            return {codes[label]: each for label, each in value.items() if label in codes}
        if option == "pos_label":
            return codes.get(value, value)
        if option == "scoring" and isinstance(value, Mapping):
            return {name: translated(option, each) for name, each in value.items()}
        if option == "scoring" and callable(value):
            return _ScorerOnLabels(value, labels)
        if option in ("param_grid", "param_distributions"):
            return [
                {
                    name: [translated(name, v) for v in each] if isinstance(each, list) else each
                    for name, each in grid.items()
                }
                for grid in ([value] if isinstance(value, Mapping) else value)
            ]
        return value

    for part in list(parts(model)):
        for option, value in part.get_params(deep=False).items():
            if (new := translated(option, value)) is value:
                continue
            if isinstance(part, TunedThresholdClassifierCV):  # It only accepts make_scorer's type.
                new = make_scorer(new.score_predictions)
            part.set_params(**{option: new})


def _values_by_code(function: Any, labels: Array, codes: dict[Any, int], y: Any) -> dict[int, Any]:
    """Call a function that maps the target to a value per class, such as a sampling strategy."""
    return {codes[label]: value for label, value in function(labels[np.asarray(y)]).items()}


class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """Returns its input, so that a scorer can be applied to existing predictions."""

    classes_ = np.arange(2)

    def predict(self, X: Array) -> Array:
        return X


class _ScorerOnLabels:
    """The scorer of a search. It receives the user's labels while the model receives codes."""

    def __init__(self, scorer: Any, labels: Array) -> None:
        self._scorer, self._labels = scorer, labels
        self.__signature__ = inspect.signature(scorer)  # Tells a search whether to pass weights.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(super().__getattribute__("_scorer"), name)

    def __call__(self, estimator: Any, X: Any, y: Any, **options: Any) -> Any:
        labelled = LabelledClassifier(estimator, self._labels)
        try:
            return self._scorer(labelled, X, self._labels[np.asarray(y)], **options)
        except ValueError:  # The scorer expects 1 as the positive class, scikit-learn's default.
            return self._scorer(estimator, X, y, **options)

    def score_predictions(self, y: Array, predicted: Array, **options: Any) -> Any:
        return self(_IdentityClassifier(), predicted, y, **options)
