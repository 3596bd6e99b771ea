"""What a user's metric needs of a classifier, found by trying it on a small example."""

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from geosample.models.outcomes import Outcomes

Score = Callable[[Outcomes], float]

_ROWS_PER_CLASS = 50


def function_input(name: str, function: Any, of_scores: Score, like: Outcomes) -> str | None:
    """What to give it: "scores", "probabilities", "decision", or None for predicted classes.

    `of_scores` calls the function on scores. The name of an argument only decides between an
    answer and an error where the function would give another number for classes than for scores.
    """
    declared = _declared_input(function)
    if like.classes is None or like.scores is None:
        return declared
    example = _example(like)
    first, second = tried(of_scores, example), tried(of_scores, _example(like, seed=1))
    if np.isfinite([first, second]).all() and first != second:
        if only_ranks(of_scores, like):
            return "scores"
        if declared:
            return declared
    elif not declared:
        return None
    else:
        right = replace(example, scores=np.eye(len(like.classes))[example.observed])
        compares_classes = first == second and tried(of_scores, right) != first
        if not compares_classes:
            return declared
    raise ValueError(
        f"It is not clear whether the metric {name!r} takes predicted classes or probabilities, "
        "and its score depends on that. Pass sklearn.metrics.make_scorer(function) for classes, "
        'or make_scorer(function, response_method="predict_proba") for probabilities.'
    )


def only_ranks(score: Score, like: Outcomes) -> bool:
    """Whether a metric depends on the order of the scores but not on their size, as AUC does."""
    example = _example(like)
    assert example.scores is not None
    squeezed = 0.3 * example.scores + 0.7 * np.eye(example.scores.shape[1])[0]
    first, same = tried(score, example), tried(score, _with_scores(example, squeezed))
    return bool(np.isclose(first, same) and first != tried(score, _example(like, seed=1)))


def _declared_input(function: Any) -> str | None:
    """By scikit-learn's names for the second argument, such as y_proba and y_score."""
    argument = "".join(list(inspect.signature(function).parameters)[1:2])
    name = getattr(getattr(function, "func", function), "__name__", "")
    if name in ("log_loss", "d2_log_loss_score"):  # Some versions call their argument y_pred.
        return "probabilities"
    words = {"probabilities": "prob", "decision": "decision", "scores": "score"}
    return next((kind for kind, word in words.items() if re.search(word, argument)), None)


def _example(like: Outcomes, seed: int = 0) -> Outcomes:
    """The same observed and predicted classes for any seed, with other probabilities."""
    assert like.classes is not None
    size, rng = len(like.classes), np.random.default_rng(seed)
    observed = np.arange(size * _ROWS_PER_CLASS) % size
    logits = rng.normal(0, 3, (len(observed), size)) + 3 * seed * np.eye(size)[observed]
    example = Outcomes(
        observed=observed, predicted=np.sort(observed), classes=like.classes, positive=like.positive
    )
    return _with_scores(example, scipy.special.softmax(logits, axis=1))


def _with_scores(example: Outcomes, scores: Any) -> Outcomes:
    return replace(example, scores=scores, decision=scores, has_probabilities=True)


def tried(score: Score, example: Outcomes) -> float:
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(score(example))
        except Exception:  # As scikit-learn's metrics of classes do, when given probabilities.
            return np.nan
