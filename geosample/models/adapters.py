"""Changes that let models from other libraries be copied, weighted and trained on codes.

This module loads scikit-learn, so import it inside functions.
"""

import inspect
from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from geosample.core.arrays import Array
from geosample.models.estimators import is_classifier, parts
from geosample.models.fitted import Decoded

_BY_CLASS = ("sampling_strategy", "class_weight")


class _SharedList(list):
    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _SharedDict(dict):
    def __deepcopy__(self, memo: Any) -> Self:
        return self


def unfitted_copy(model: Any) -> Any:
    """As `clone`, which refuses CatBoost because that copies its own lists and dicts."""
    try:
        return clone(model)
    except RuntimeError:
        model = deepcopy(model)
    for part in list(parts(model)):
        if not hasattr(part, "__sklearn_clone__"):
            options = part.get_params(deep=False)
            shared = {list: _SharedList, np.ndarray: _SharedList, dict: _SharedDict}
            options |= {k: shared[type(v)](v) for k, v in options.items() if type(v) in shared}
            vars(part).clear()  # A fitted CatBoost refuses set_params.
            part.__init__(**options)
    return clone(model)


class WeightedPipeline(Pipeline):
    """Passes `sample_weight` to a last step that metadata routing can't reach."""

    def fit(self, X: Any, y: Any = None, sample_weight: Array | None = None, **params: Any) -> Self:
        name, last = self.steps[-1]
        if sample_weight is not None and hasattr(last, "predict"):
            params[f"{name}__sample_weight"] = sample_weight
        return super().fit(X, y, **params)

    def score(self, X: Any, y: Any = None, sample_weight: Array | None = None) -> float:
        kind = ClassifierMixin if is_classifier(self.steps[-1][1]) else RegressorMixin
        return kind.score(self, X, y, sample_weight)  # CatBoost's own takes no weights.


def translate_to_codes(model: Any, labels: Array) -> None:
    """Make the options that name classes suit a target given as positions in `labels`."""
    codes = {label: code for code, label in enumerate(labels.tolist())}

    def translated(option: str, value: Any) -> Any:
        option = option.rpartition("__")[2]
        if option in _BY_CLASS and callable(value):
            return _OnLabels(value, labels, codes)
        if option in _BY_CLASS and isinstance(value, Mapping):
            if not set(value) <= set(codes) and set(value) <= set(codes.values()):
                return value  # Its keys can only be codes.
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
            if isinstance(part, TunedThresholdClassifierCV) and hasattr(value, "_kwargs"):
                # It takes its scorer apart, and calls the metric on the codes.
                part.set_params(**{option: (scorer := copy(value))})
                scorer._kwargs = {k: translated(k, v) for k, v in value._kwargs.items()}
            elif (new := translated(option, value)) is not value:
                part.set_params(**{option: new})


class _OnLabels:
    """A function from the target to a value for each class, such as a sampling strategy."""

    def __init__(self, function: Any, labels: Array, codes: dict[Any, int]) -> None:
        self._function, self._labels, self._codes = function, labels, codes

    def __call__(self, y: Any) -> dict[int, Any]:
        by_label = self._function(self._labels[np.asarray(y)])
        return {self._codes[label]: value for label, value in by_label.items()}


class _ScorerOnLabels:
    """A search's scorer, which sees the user's labels while the model sees codes."""

    def __init__(self, scorer: Any, labels: Array) -> None:
        self._scorer, self._labels = scorer, labels
        self.__signature__ = inspect.signature(scorer)  # It tells a search to pass weights or not.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(super().__getattribute__("_scorer"), name)  # Its routing of weights.

    def __call__(self, estimator: Any, X: Any, y: Any, **options: Any) -> Any:
        decoded = Decoded(estimator, self._labels)
        try:
            return self._scorer(decoded, X, self._labels[np.asarray(y)], **options)
        except ValueError:  # It takes 1 for the positive class, as scikit-learn's do by default.
            return self._scorer(estimator, X, y, **options)
