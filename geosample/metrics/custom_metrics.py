"""Custom functions and scikit-learn scorers as metrics."""

import inspect
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, in_proportion
from geosample.core.errors import listing
from geosample.metrics.beyond_chance import beyond_chance, has_fixed_chance
from geosample.metrics.metric_inputs import ScoreFunction, function_input, only_ranks
from geosample.models.outcomes import Outcomes


def name_of(metric: Any) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "score").strip("<>")


def check(metric: Any, known: list[str]) -> None:
    from sklearn.metrics import get_scorer_names

    if not callable(metric) and metric not in [*known, *get_scorer_names()]:
        raise ValueError(
            f"Unknown metric {metric!r}. Use one of {listing(known, 30)}, or the name of a "
            "scikit-learn scorer."
        )


def needs_model(metric: Any) -> bool:
    """Whether the metric is a function of the estimator, X and y."""
    if not callable(metric) or _is_plain_scorer(metric):
        return False
    parameters = inspect.signature(metric).parameters
    required = [name for name, p in parameters.items() if p.default is p.empty and p.kind < 2]
    takes_three = len(required) == 3 and "sample_weight" not in required
    return takes_three or list(parameters)[:1] == ["estimator"]


def _is_plain_scorer(metric: Any) -> bool:
    """Whether it comes from `make_scorer`, and so uses only predictions."""
    from sklearn.metrics import get_scorer

    return isinstance(metric, type(get_scorer("accuracy")))


def adapt(name: str, metric: Any, like: Outcomes) -> dict[str, Any]:
    """The fields of a `Metric`, except its label, for outcomes of the same kind as `like`."""
    from sklearn.metrics import get_scorer

    fields: dict[str, Any] = {}
    if isinstance(metric, str):
        score = partial(_by_name, get_scorer(metric))
    elif _is_plain_scorer(metric):
        score = partial(_by_scorer, metric)
    elif needs_model(metric):
        score, fields["on_model"] = partial(_without_model, metric), partial(_on_model, metric)
    else:
        arguments = list(inspect.signature(metric).parameters)
        of_scores = partial(_by_function, metric, "scores", arguments)
        fields["needs"] = function_input(name, metric, of_scores, like)
        score = partial(_by_function, metric, fields["needs"], arguments)
    if like.comparable is not None and only_ranks(score, like):
        score, fields["corrected_by"] = partial(_on_one_scale, score), "comparable"
    elif (
        like.chance_rates is not None and not fields.get("needs") and has_fixed_chance(score, like)
    ):
        score, fields["corrected_by"] = partial(beyond_chance, score), "chance_rates"
    return fields | {"score": partial(_defined_score, score)}


def _on_one_scale(score: ScoreFunction, o: Outcomes) -> float:
    """Give a rank-based metric the same corrected scores as the AUC."""
    if (scores := o.comparable) is None:
        return score(o)
    if o.has_probabilities and scores.shape[1] > 2:  # scikit-learn checks that they add up to 1.
        scores = scores.clip(1e-300) / scores.clip(1e-300).sum(axis=1, keepdims=True)
    return score(replace(o, scores=scores, decision=scores))


def _defined_score(score: ScoreFunction, outcomes: Outcomes) -> float:
    """The score, or NaN if scikit-learn reports it as undefined or a class is missing."""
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


def _by_function(function: Any, wants: str | None, arguments: list[str], o: Outcomes) -> float:
    observed, predicted = o.labels(o.observed), o.labels(o.predicted)
    if wants and (table := o.decision_values if wants == "decision" else o.scores) is not None:
        predicted = table
        if o.positive is not None:
            observed, predicted = (o.observed == o.positive).astype(int), table[:, o.positive]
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
    # If the function takes no weights, repeat the rows in proportion to their weights.
    rows = in_proportion(o.weights, max(10 * len(o), 10_000))
    return function(observed[rows], predicted[rows])


def _weights(o: Outcomes) -> dict[str, Array]:
    return {} if o.weights is None else {"sample_weight": o.weights}


def _on_model(scorer: Any, estimator: Any, X: pd.DataFrame, outcomes: Outcomes) -> float:
    y = pd.Series(outcomes.labels(outcomes.observed), X.index)
    return _defined_score(lambda o: scorer(estimator, X, y, **_weights(o)), outcomes)


def _by_scorer(scorer: Any, o: Outcomes) -> float:
    model = _StoredPredictions(o)
    return scorer(model, model.X, o.labels(o.observed), **_weights(o))


def _without_model(scorer: Any, o: Outcomes) -> float:
    """Score pooled predictions. They have no single model, so a scorer that needs one is NaN."""
    try:
        return _defined_score(partial(_by_scorer, scorer), o)
    except (AttributeError, IndexError, TypeError, ValueError):
        return np.nan


def _by_name(scorer: Any, o: Outcomes) -> float:
    """Named scorers use class 1 as the positive class, so binary classes are recoded to 0 and 1."""
    if o.classes is not None and len(o.classes) == 2:
        order = np.array([0, 1] if o.positive == 1 else [1, 0])
        o = Outcomes(
            observed=order[o.observed],
            predicted=order[o.predicted],
            weights=o.weights,
            classes=pd.Index([0, 1]),
            scores=None if o.scores is None else o.scores[:, order],
            has_probabilities=o.has_probabilities,
        )
    return _by_scorer(scorer, replace(o, decision=None))


class _StoredPredictions:
    """Acts as a fitted model that returns stored predictions for the placeholder `X`."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes, self.X = outcomes, object()
        self._add_method("predict", outcomes.labels(outcomes.predicted))
        if outcomes.classes is not None:
            self.classes_ = outcomes.classes.to_numpy()
        if outcomes.has_probabilities:
            self._add_method("predict_proba", outcomes.scores)
        if (values := outcomes.decision_values) is not None:
            self._add_method("decision_function", values[:, 1] if values.shape[1] == 2 else values)

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        kind = DummyRegressor if self._outcomes.classes is None else DummyClassifier
        return kind().__sklearn_tags__()

    def _add_method(self, name: str, values: Array | None) -> None:
        def method(X: Any) -> Array | None:
            if X is not self.X:
                raise TypeError("Only the test rows' predictions are stored.")
            return values

        method.__name__ = name  # Scorers recognise the kind of output by this name.
        setattr(self, name, method)
