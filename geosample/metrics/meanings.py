"""What the scores mean, for a reader who is not a statistician."""

from collections.abc import Hashable

from geosample.core.result import percent
from geosample.metrics.catalogue import METRICS

_AGREEMENT = "It is 1 if all classes are right, and 0 if they are no better than chance."
_MEANINGS = {
    "rmse": "This is the typical error of a prediction, in the unit of {target}.",
    "mae": "This is the average error of a prediction, in the unit of {target}.",
    "r2": "This is the share of the variation in {target} that the model explains: 1 is perfect, "
    "and 0 is no better than the mean.",
    "accuracy": "The class is right for {share} of {scored}.",
    "roc_auc": "This is how well the model separates the classes: 1 is perfect, and 0.5 is chance.",
    "matched_auc": "This is how often a presence is rated above a background point that is equally "
    "far from the training presences: 1 is always, and 0.5 is chance.",
    "boyce": "It is near 1 if presences are more frequent where suitability is higher, and 0 for a "
    "model without skill.",
    "brier": "This is the mean squared error of the predicted probabilities: 0 is perfect.",
    "kappa": _AGREEMENT,
    "tss": _AGREEMENT,
}
_IN_TARGET_UNIT = ("rmse", "mae")


def meaning(metric: str, score: float, target: Hashable, scored: str) -> str:
    """`scored` is such as "the area". The text is empty for a metric that has no explanation."""
    return _MEANINGS.get(metric, "").format(target=target, share=percent(score), scored=scored)


def label_with_unit(metric: Hashable) -> str:
    """The label of a built-in metric; any other name is kept."""
    label = METRICS[metric].label if metric in METRICS else str(metric)
    return f"{label} (unit of the target)" if metric in _IN_TARGET_UNIT else label
