"""The headline score of an evaluation, which is the same wherever it is shown."""

import numpy as np

from geosample.core.result import number
from geosample.evaluation import intervals
from geosample.evaluation.run import EvaluationRun
from geosample.folds.folds import folds_in_prose
from geosample.metrics.catalogue import PRESENCE_DEFAULTS


def headline_metric(run: EvaluationRun) -> str:
    """The first metric with a pooled score. Matched AUC agrees best with independent surveys."""
    names = list(run.metrics)
    if names == PRESENCE_DEFAULTS:
        names.insert(0, "matched_auc")
    return next((name for name in names if not np.isnan(run.pooled_scores[name])), names[0])


def headline(run: EvaluationRun) -> str:
    """Such as "R² 0.210 (90% interval 0.051 to 0.352), pooled over 5 block folds"."""
    name, folds = headline_metric(run), folds_in_prose(run.folds)
    label, score = run.metric_label(name), run.pooled_scores[name]
    label += ":" * (" at " in label)  # Separate the threshold from the score.
    if np.isnan(score) and np.isfinite(mean := run.fold_scores[name].mean()):
        return f"{label} {number(mean, 3)}, the mean of {folds}"  # A scorer that needs the model.
    if np.isnan(score):
        return f"{label.removesuffix(':')} is undefined on {folds}"
    low, high = intervals.shown_interval(run, name)
    interval = f" ({intervals.LEVEL:.0%} interval {number(low, 3)} to {number(high, 3)})"
    return f"{label} {number(score, 3)}{interval * bool(np.isfinite(low))}, pooled over {folds}"
