"""Users' functions and scikit-learn's scorers, run on stored predictions."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geosample.arrays import Array, in_proportion
from geosample.errors import listing
from geosample.evaluation.outcomes import Outcomes

_SCORE_ARGUMENTS = {"y_score", "y_proba", "y_prob"}


def name_of(metric: Any) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "score").strip("<>")


def adapt(metric: Any, known: list[str]) -> tuple[Callable[[Outcomes], float], str | None]:
    """A function of outcomes, and what it needs of them."""
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(metric, str) and metric in get_scorer_names():
        return partial(_guarded, partial(_with_positive_as_one, get_scorer(metric))), None
    if not callable(metric):
        raise ValueError(
            f"Unknown metric {metric!r}. Use one of {listing(known, 30)}, or the name of a "
            "scikit-learn scorer."
        )
    arguments = list(inspect.signature(metric).parameters)
    if arguments[:1] == ["estimator"]:
        return partial(_guarded, partial(_by_scorer, metric)), None
    wants_scores = not _SCORE_ARGUMENTS.isdisjoint(arguments[1:2])
    score = partial(_by_function, metric, wants_scores, arguments)
    return partial(_guarded, score), "scores" if wants_scores else None


def _guarded(score: Callable[[Outcomes], float], outcomes: Outcomes) -> float:
    """NaN where scikit-learn would warn and make up a number, or fails for want of a class."""
    from sklearn.exceptions import UndefinedMetricWarning

    with warnings.catch_warnings():
        warnings.simplefilter("error", UndefinedMetricWarning)
        warnings.filterwarnings("error", "No positive class found")
        try:
            return float(score(outcomes))
        except UserWarning:
            return np.nan
        except ValueError:
            classes = outcomes.classes
            if classes is not None and len(np.unique(outcomes.observed)) < len(classes):
                return np.nan
            raise


def _by_function(function: Any, wants_scores: bool, arguments: list[str], o: Outcomes) -> float:
    observed, predicted = o.labels(o.observed), o.labels(o.predicted)
    if wants_scores and o.scores is not None:
        predicted = o.scores
        if o.positive is not None:
            observed, predicted = (o.observed == o.positive).astype(int), o.scores[:, o.positive]
    elif (
        "pos_label" in set(arguments) - set(getattr(function, "keywords", ()))
        and o.classes is not None
        and o.positive is not None
    ):
        function = partial(function, pos_label=o.classes[o.positive])
    if o.weights is None:
        return function(observed, predicted)
    if "sample_weight" in arguments:
        return function(observed, predicted, sample_weight=o.weights)
    # A function that takes no weights gets the rows in proportion to them.
    rows = in_proportion(o.weights, max(10 * len(o), 10_000))
    return function(observed[rows], predicted[rows])


def _by_scorer(scorer: Any, o: Outcomes) -> float:
    options = {} if o.weights is None else {"sample_weight": o.weights}
    return scorer(_Replay(o), np.zeros((len(o), 1)), o.labels(o.observed), **options)


def _with_positive_as_one(scorer: Any, o: Outcomes) -> float:
    """Scorers known by name take the class 1 as positive, so two classes are renamed for them."""
    if o.classes is not None and len(o.classes) == 2:
        order = np.array([0, 1] if o.positive == 1 else [1, 0])
        scores = None if o.scores is None else o.scores[:, order]
        renamed: dict[str, Any] = {"observed": order[o.observed], "predicted": order[o.predicted]}
        o = replace(o, **renamed, classes=pd.Index([0, 1]), positive=1, scores=scores)
    return _by_scorer(scorer, o)


class _Replay:
    """Stands in for the fitted model, giving a scorer the stored predictions."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        scores = outcomes.scores
        if outcomes.classes is not None:
            self.classes_ = outcomes.classes.to_numpy()
        if scores is not None and outcomes.has_probabilities:
            self.predict_proba = _constant("predict_proba", scores)
        elif scores is not None:
            values = scores[:, 1] if scores.shape[1] == 2 else scores
            self.decision_function = _constant("decision_function", values)

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        kind = DummyRegressor if self._outcomes.classes is None else DummyClassifier
        return kind().__sklearn_tags__()

    def predict(self, X: Any) -> Array:
        return self._outcomes.labels(self._outcomes.predicted)


def _constant(name: str, values: Array) -> Callable[[Any], Array]:
    def method(X: Any) -> Array:
        return values

    method.__name__ = name  # Scorers tell probabilities from decision values by the name.
    return method
