"""The built-in metrics, computed from stored predictions. An undefined score is NaN."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from geosample.core.arrays import Array, one_hot
from geosample.core.errors import argument
from geosample.diagnostics.auc import roc_auc
from geosample.metrics import custom_metrics
from geosample.metrics.beyond_chance import beyond_chance
from geosample.metrics.presence_metrics import auc_diff, boyce, matched_auc, null_auc, omission_10
from geosample.models.outcomes import Outcomes, Predictions


@dataclass(frozen=True)
class Metric:
    """A scoring function and its requirements.

    `needs` is "numbers", "classes", "scores", "probabilities", "decision", "presences" or None.
    `on_model` scores an estimator on a table, for a scorer that needs more than predictions.
    `reads` names the optional field of `Outcomes` that the metric needs, and `corrected_by` names
    the field that corrects its pooled score for prior shift.
    """

    label: str
    score: Callable[[Outcomes], float]
    needs: str | None = None
    on_model: Callable[[Any, Any, Outcomes], float] | None = None
    reads: str | None = None
    higher_is_better: bool | None = None
    corrected_by: str | None = None

    def rewards_more(self, outcomes: Outcomes) -> bool:
        """Whether higher is better, found by scoring perfect and reversed predictions."""
        if self.higher_is_better is not None:
            return self.higher_is_better
        if self.on_model is not None:
            return True  # This is scikit-learn's convention for scorers.
        observed = outcomes.observed
        scores = None if outcomes.scores is None else one_hot(observed, outcomes.scores.shape[1])
        perfect = replace(outcomes.as_predicted, predicted=observed, scores=scores, decision=scores)
        reversed_ranks = np.sort(observed)[::-1][np.argsort(np.argsort(observed))]
        return not self.score(perfect) < self.score(replace(perfect, observed=reversed_ranks))

    def goal(self, outcomes: Outcomes) -> float:
        """The best score: an infinity or, for a bias, the score of perfect predictions."""
        if self.on_model is None and self.needs is None:
            ordered = np.sort(outcomes.observed)
            perfect = replace(outcomes, observed=ordered, predicted=ordered, weights=None)
            too_high = 2 * ordered - ordered[0] if outcomes.classes is None else ordered.clip(1)
            ideal, reversed_, shifted = (
                self.score(replace(perfect, predicted=predicted))
                for predicted in (ordered, ordered[::-1], too_high)
            )
            # A bias changes when the predictions are shifted, but not when they are reordered.
            if np.isfinite(ideal) and abs(reversed_ - ideal) < 1e-9 * abs(shifted - ideal):
                return ideal
        return np.inf if self.rewards_more(outcomes) else -np.inf

    def unmet_need(self, outcomes: Predictions) -> str | None:
        is_classifier = outcomes.classes is not None
        available = {
            "numbers": (not is_classifier, "a regressor"),
            "classes": (is_classifier, "a classifier"),
            "scores": (outcomes.scores is not None, "a classifier with probabilities or scores"),
            "probabilities": (outcomes.has_probabilities, "a classifier with predict_proba"),
            "presences": (
                outcomes.scores is not None and outcomes.positive is not None,
                "a classifier with probabilities or scores, and two classes or a pos_label",
            ),
            "decision": (
                outcomes.decision_values is not None,
                "a classifier with decision_function",
            ),
        }
        return None if self.needs is None or available[self.needs][0] else available[self.needs][1]


def merit(score: float, goal: float) -> float:
    """A number that is higher for a score closer to `goal`, and lowest for an undefined one."""
    if np.isnan(score):
        return -np.inf
    return score * np.sign(goal) if np.isinf(goal) else -abs(score - goal)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _mse(o: Outcomes) -> float:
    return o.mean(o.residuals**2)


def _rmse(o: Outcomes) -> float:
    return _mse(o) ** 0.5


def _mae(o: Outcomes) -> float:
    return o.mean(np.abs(o.residuals))


def _accuracy(o: Outcomes) -> float:
    return o.mean(o.observed == o.predicted)


def _r2(o: Outcomes) -> float:
    if np.ptp(o.observed) == 0:
        return np.nan
    return 1 - _ratio(_mse(o), o.mean((o.observed - o.mean(o.observed)) ** 2))


def _auc(o: Outcomes) -> float:
    scores = o.ranking
    assert scores is not None
    classes = [o.positive] if o.positive is not None else np.unique(o.observed)
    return float(np.mean([roc_auc(o.observed == c, scores[:, c], o.weights) for c in classes]))


def _brier(o: Outcomes) -> float:
    assert o.scores is not None
    errors = o.scores - one_hot(o.observed, o.scores.shape[1])
    return o.mean((errors**2).sum(axis=1)) / (2 if errors.shape[1] == 2 else 1)


def _log_loss(o: Outcomes) -> float:
    assert o.scores is not None
    tiny = np.finfo(float).eps
    return o.mean(-np.log(o.scores[np.arange(len(o)), o.observed].clip(tiny, 1 - tiny)))


def _deviance(o: Outcomes) -> float:
    return 2 * _log_loss(o)


def rates(hit: Any, missed: Any, false_alarm: Any, rejected: Any) -> dict[str, Any]:
    """The usual rates from the four cells of a confusion matrix; NaN where one is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        sensitivity, specificity = hit / (hit + missed), rejected / (rejected + false_alarm)
        return {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "tss": sensitivity + specificity - 1,
            "precision": hit / (hit + false_alarm),
            "f1": 2 * hit / (2 * hit + missed + false_alarm),
        }


def _margins(o: Outcomes) -> tuple[Array, Array, Array]:
    """The total weight, by class, of correctly predicted, observed and predicted rows."""
    weights, size = o.row_weights, 0 if o.classes is None else len(o.classes)
    hit = np.bincount(o.observed, weights * (o.observed == o.predicted), size)
    return hit, np.bincount(o.observed, weights, size), np.bincount(o.predicted, weights, size)


def _rate(name: str, o: Outcomes) -> float:
    """A rate for the positive class or, if there is none, the mean over classes."""
    values = class_rates(*_margins(o))[name]
    if o.positive is not None:
        return float(values[o.positive])
    return _ratio(np.nansum(values), np.isfinite(values).sum())


def class_rates(hit: Array, observed: Array, predicted: Array) -> dict[str, Array]:
    """The rates of each class against the rest, from the margins of a confusion matrix."""
    rejected = observed.sum() - observed - predicted + hit
    return rates(hit, observed - hit, predicted - hit, np.where(rejected > 1e-12, rejected, 0))


def _balanced_accuracy(o: Outcomes) -> float:
    return _rate("sensitivity", replace(o, positive=None))


def _kappa(o: Outcomes) -> float:
    hit, observed, predicted = _margins(o)
    expected = observed @ predicted
    return _ratio(hit.sum() * observed.sum() - expected, observed.sum() ** 2 - expected)


def _chance_corrected(label: str, score: Callable[[Outcomes], float]) -> Metric:
    return Metric(label, partial(beyond_chance, score), "classes", corrected_by="chance_rates")


_of_presences = partial(Metric, needs="presences", higher_is_better=True)
_of_overfitting = partial(Metric, needs="presences", higher_is_better=False)

METRICS = {
    "roc_auc": Metric("ROC AUC", _auc, "scores", corrected_by="comparable"),
    "accuracy": Metric("Accuracy", _accuracy, "classes"),
    "brier": Metric("Brier score", _brier, "probabilities"),
    "log_loss": Metric("Log loss", _log_loss, "probabilities"),
    "deviance": Metric("Mean deviance", _deviance, "probabilities"),
    "tss": _chance_corrected("TSS", partial(_rate, "tss")),
    "sensitivity": Metric("Sensitivity", partial(_rate, "sensitivity"), "classes"),
    "recall": Metric("Recall", partial(_rate, "sensitivity"), "classes"),
    "specificity": Metric("Specificity", partial(_rate, "specificity"), "classes"),
    "precision": Metric("Precision", partial(_rate, "precision"), "classes"),
    "f1": Metric("F1", partial(_rate, "f1"), "classes"),
    "balanced_accuracy": _chance_corrected("Balanced accuracy", _balanced_accuracy),
    "kappa": _chance_corrected("Cohen's kappa", _kappa),
    "null_auc": _of_presences("Null AUC", null_auc, reads="to_presence"),
    "matched_auc": _of_presences(
        "Matched AUC", matched_auc, reads="to_presence", corrected_by="comparable"
    ),
    "omission_10": _of_overfitting(
        "Omission rate (10th percentile)", omission_10, reads="training_p10"
    ),
    "auc_diff": _of_overfitting("Training minus test AUC", auc_diff, reads="training_auc"),
    "boyce": _of_presences(
        "Boyce index", partial(boyce, equal_area=True), corrected_by="comparable"
    ),
    "boyce_equal_width": _of_presences(
        "Boyce index (equal-width windows)",
        partial(boyce, equal_area=False),
        corrected_by="comparable",
    ),
    "r2": Metric("R²", _r2, "numbers"),
    "rmse": Metric("RMSE", _rmse, "numbers"),
    "mse": Metric("MSE", _mse, "numbers"),
    "mae": Metric("MAE", _mae, "numbers"),
}
RATES_OF_A_CLASS = ("sensitivity", "recall", "specificity", "precision", "f1")
AT_A_THRESHOLD = (*RATES_OF_A_CLASS, "accuracy", "tss", "balanced_accuracy", "kappa")
AUCS = ("roc_auc", "null_auc", "matched_auc")
PRESENCE_DEFAULTS = ["roc_auc", "matched_auc", "boyce", "tss"]
BOYCE_INDICES = ("boyce", "boyce_equal_width")
NEED_PRESENCES = ("matched_auc", *BOYCE_INDICES)
_DEFAULTS = ("roc_auc", "accuracy", "brier", "r2", "rmse", "mae")
_RESERVED = ("fold", "repeat", "name", "geometry", "n", "n_train", "n_test", "threshold")


def name_metrics(metrics: Any) -> dict[str, Any] | None:
    """Check the user's metrics before any fit, and return them by name."""
    if metrics is None:
        return None
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        metrics = {custom_metrics.name_of(metric): metric for metric in listed}
        if len(metrics) < len(listed):
            raise ValueError("Two metrics have the same name. Pass a dict of names to metrics.")
    if not metrics or not set(_RESERVED).isdisjoint(metrics):
        raise ValueError(
            f"{argument('metrics')} must not be empty, or use any of the names {_RESERVED}."
        )
    for metric in metrics.values():
        custom_metrics.check(metric, known=list(METRICS))
    return dict(metrics)


def uses_threshold(named: dict[str, Any]) -> bool:
    """Whether a threshold may change any of the scores. For a custom metric, it may."""
    return any(metric in AT_A_THRESHOLD or metric not in list(METRICS) for metric in named.values())


def choose_metrics(
    named: dict[str, Any] | None, outcomes: Outcomes, *, has_background: bool = False
) -> dict[str, Metric]:
    """The requested metrics, or the default metrics for this kind of outcomes."""
    if named is None:
        of_presences = has_background and not METRICS["boyce"].unmet_need(outcomes)
        defaults = PRESENCE_DEFAULTS if of_presences else _DEFAULTS
        return {name: METRICS[name] for name in defaults if not METRICS[name].unmet_need(outcomes)}
    chosen = {name: _build(name, metric, outcomes) for name, metric in named.items()}
    for name, metric in chosen.items():
        if needed := metric.unmet_need(outcomes):
            raise ValueError(f"The metric {name!r} needs {needed}. Use another metric or model.")
    return chosen


def _build(name: str, metric: Any, outcomes: Outcomes) -> Metric:
    if isinstance(metric, str) and metric in METRICS:
        return METRICS[metric]
    return Metric(str(name), **custom_metrics.adapt(name, metric, outcomes))
