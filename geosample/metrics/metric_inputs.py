"""Finding which classifier output a custom metric needs, by calling it on a small example."""

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from geosample.models.outcomes import Outcomes

ScoreFunction = Callable[[Outcomes], float]

_ROWS_PER_CLASS = 50


def function_input(
    name: str, function: Any, of_scores: ScoreFunction, like: Outcomes
) -> str | None:
    """The input of a function: "scores", "probabilities", "decision", or None for classes.

    `of_scores` calls the function on scores. If the function accepts both classes and scores, the
    name of its argument must declare the input. A name never silently changes a score.
    """
    declared = _declared_input(function)
    if like.classes is None or like.scores is None:
        return declared
    example = _example(like)
    first, second = (score_or_nan(of_scores, each) for each in (example, _example(like, seed=1)))
    if np.isfinite([first, second]).all() and first != second:
        if only_ranks(of_scores, like):
            return "scores"
        if declared:
            return declared
    elif not declared:
        return None
    else:
        perfect = replace(example, scores=np.eye(len(like.classes))[example.observed])
        compares_classes = first == second and score_or_nan(of_scores, perfect) != first
        if not compares_classes:
            return declared
    raise ValueError(
        f"It is not clear whether the metric {name!r} takes predicted classes or probabilities, "
        "and its score depends on that. Pass sklearn.metrics.make_scorer(function) for classes, "
        'or make_scorer(function, response_method="predict_proba") for probabilities.'
    )


def only_ranks(score: ScoreFunction, like: Outcomes) -> bool:
    """Whether a metric depends on the order of the scores but not on their size, as AUC does."""
    example = _example(like)
    assert example.scores is not None
    squeezed = 0.3 * example.scores + 0.7 * np.eye(example.scores.shape[1])[0]
    first, same = score_or_nan(score, example), score_or_nan(score, _with_scores(example, squeezed))
    return bool(np.isclose(first, same) and first != score_or_nan(score, _example(like, seed=1)))


def _declared_input(function: Any) -> str | None:
    """The input according to the name of the second argument, such as y_proba or y_score."""
    argument = "".join(list(inspect.signature(function).parameters)[1:2])
    name = getattr(getattr(function, "func", function), "__name__", "")
    if name in ("log_loss", "d2_log_loss_score"):  # Some versions call their argument y_pred.
        return "probabilities"
    words = {"probabilities": "prob", "decision": "decision", "scores": "score"}
    return next((kind for kind, word in words.items() if re.search(word, argument)), None)


def _example(like: Outcomes, seed: int = 0) -> Outcomes:
    """Example outcomes. The seed changes the probabilities, but not the classes."""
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


def score_or_nan(score: ScoreFunction, example: Outcomes) -> float:
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(score(example))
        except Exception:  # For example, a metric of classes that is given probabilities.
            return np.nan
