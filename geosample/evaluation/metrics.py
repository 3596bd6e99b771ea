"""Metrics computed from stored predictions. An undefined one is NaN, never a stand-in number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from geosample.core.arrays import Array, one_hot
from geosample.diagnostics.auc import roc_auc
from geosample.evaluation import own_metrics, presence_metrics
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.outcomes import Outcomes, Predictions


@dataclass(frozen=True)
class Metric:
    """`needs` is "numbers", "classes", "scores", "probabilities", "decision", "presences" or None.

    `on_model` scores a fitted model on a table, for a scorer that needs more than predictions.
    `reads` names the field of `Outcomes` that `training_facts` must fill in for it.
    """

    label: str
    score: Callable[[Outcomes], float]
    needs: str | None = None
    on_model: Callable[[Fitted, Any, Outcomes], float] | None = None
    reads: str | None = None
    higher_is_better: bool | None = None

    def rewards_more(self, outcomes: Outcomes) -> bool:
        """Whether higher is better: found by scoring right answers, and the same in a muddle."""
        if self.higher_is_better is not None:
            return self.higher_is_better
        if self.on_model is not None:
            return True  # As with every scorer.
        observed = outcomes.observed
        scores = None if outcomes.scores is None else one_hot(observed, outcomes.scores.shape[1])
        perfect = replace(
            outcomes, predicted=observed, scores=scores, decision=scores, comparable=None
        )
        reversed_ranks = np.sort(observed)[::-1][np.argsort(np.argsort(observed))]
        return not self.score(perfect) < self.score(replace(perfect, observed=reversed_ranks))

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


def _scores(o: Outcomes) -> Array:
    assert o.scores is not None
    return o.scores


def _auc(o: Outcomes) -> float:
    scores = _scores(o) if o.comparable is None else o.comparable
    classes = [o.positive] if o.positive is not None else np.unique(o.observed)
    return float(np.mean([roc_auc(o.observed == c, scores[:, c], o.weights) for c in classes]))


def _brier(o: Outcomes) -> float:
    errors = _scores(o).copy()
    errors[np.arange(len(o)), o.observed] -= 1
    return o.mean((errors**2).sum(axis=1)) / (2 if errors.shape[1] == 2 else 1)


def _log_loss(o: Outcomes) -> float:
    tiny = np.finfo(float).eps
    return o.mean(-np.log(_scores(o)[np.arange(len(o)), o.observed].clip(tiny, 1 - tiny)))


def _deviance(o: Outcomes) -> float:
    return 2 * _log_loss(o)


def rates(hit: Any, missed: Any, false_alarm: Any, rejected: Any) -> dict[str, Any]:
    """The usual rates from the four cells of a confusion table; NaN where one is undefined."""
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
    """By class, the weight of the rows rightly predicted, observed, and predicted."""
    weights = o.row_weights
    size = 0 if o.classes is None else len(o.classes)
    right = np.bincount(o.observed, weights * (o.observed == o.predicted), size)
    return right, np.bincount(o.observed, weights, size), np.bincount(o.predicted, weights, size)


def _rate(name: str, o: Outcomes, *, every_class: bool = False) -> float:
    """A rate for the positive class or, without one, its mean over the classes that define it."""
    hit, observed, predicted = _margins(o)
    rejected = observed.sum() - observed - predicted + hit
    values = rates(hit, observed - hit, predicted - hit, np.where(rejected > 1e-12, rejected, 0))[
        name
    ]
    if o.positive is not None and not every_class:
        return float(values[o.positive])
    return _ratio(np.nansum(values), np.isfinite(values).sum())


def _kappa(o: Outcomes) -> float:
    hit, observed, predicted = _margins(o)
    expected = observed @ predicted
    return _ratio(hit.sum() * observed.sum() - expected, observed.sum() ** 2 - expected)


def _of_presences(label: str, score: Any, reads: str | None, *, higher: bool) -> Metric:
    return Metric(label, score, "presences", reads=reads, higher_is_better=higher)


METRICS = {
    "roc_auc": Metric("ROC AUC", _auc, "scores"),
    "accuracy": Metric("Accuracy", _accuracy, "classes"),
    "brier": Metric("Brier score", _brier, "probabilities"),
    "log_loss": Metric("Log loss", _log_loss, "probabilities"),
    "deviance": Metric("Mean deviance", _deviance, "probabilities"),
    "tss": Metric("TSS", partial(_rate, "tss"), "classes"),
    "sensitivity": Metric("Sensitivity", partial(_rate, "sensitivity"), "classes"),
    "recall": Metric("Recall", partial(_rate, "sensitivity"), "classes"),
    "specificity": Metric("Specificity", partial(_rate, "specificity"), "classes"),
    "precision": Metric("Precision", partial(_rate, "precision"), "classes"),
    "f1": Metric("F1", partial(_rate, "f1"), "classes"),
    "balanced_accuracy": Metric(
        "Balanced accuracy", partial(_rate, "sensitivity", every_class=True), "classes"
    ),
    "kappa": Metric("Cohen's kappa", _kappa, "classes"),
    "null_auc": _of_presences("Null AUC", presence_metrics.null_auc, "to_presence", higher=True),
    "matched_auc": _of_presences(
        "Matched AUC", presence_metrics.matched_auc, "to_presence", higher=True
    ),
    "omission_10": _of_presences(
        "Omission rate (10th percentile)",
        presence_metrics.omission_10,
        "training_p10",
        higher=False,
    ),
    "auc_diff": _of_presences(
        "Training minus test AUC", presence_metrics.auc_diff, "training_auc", higher=False
    ),
    "boyce": _of_presences("Boyce index", presence_metrics.boyce, None, higher=True),
    "r2": Metric("R²", _r2, "numbers"),
    "rmse": Metric("RMSE", _rmse, "numbers"),
    "mse": Metric("MSE", _mse, "numbers"),
    "mae": Metric("MAE", _mae, "numbers"),
}
RATES_OF_A_CLASS = ("sensitivity", "recall", "specificity", "precision", "f1")
AT_A_THRESHOLD = (*RATES_OF_A_CLASS, "tss", "accuracy", "balanced_accuracy", "kappa")
AUCS = ("roc_auc", "null_auc", "matched_auc")
_DEFAULTS = ("roc_auc", "accuracy", "brier", "r2", "rmse", "mae")
_RESERVED = ("fold", "repeat", "name", "geometry", "n", "n_train", "n_test", "threshold")


def name_metrics(metrics: Any) -> dict[str, Any] | None:
    """The user's metrics by name, checked before anything is fitted."""
    if metrics is None:
        return None
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        metrics = {own_metrics.name_of(metric): metric for metric in listed}
        if len(metrics) < len(listed):
            raise ValueError("Two metrics have the same name. Pass a dict of names to metrics.")
    if not metrics or not set(_RESERVED).isdisjoint(metrics):
        raise ValueError(f"metrics must hold at least one metric, named none of {_RESERVED}.")
    for name, metric in metrics.items():
        _build(name, metric)
    return dict(metrics)


def choose_metrics(named: dict[str, Any] | None, outcomes: Outcomes) -> dict[str, Metric]:
    """The metrics asked for, or the default ones that suit the outcomes."""
    if named is None:
        return {name: METRICS[name] for name in _DEFAULTS if not METRICS[name].unmet_need(outcomes)}
    chosen = {name: _build(name, metric) for name, metric in named.items()}
    for name, metric in chosen.items():
        if needed := metric.unmet_need(outcomes):
            raise ValueError(f"The metric {name!r} needs {needed}, which this model is not.")
    return chosen


def _build(name: str, metric: Any) -> Metric:
    if isinstance(metric, str) and metric in METRICS:
        return METRICS[metric]
    return Metric(str(name), **own_metrics.adapt(metric, known=list(METRICS)))
