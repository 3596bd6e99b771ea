"""The headline score of an evaluation, which is the same wherever it is shown."""

from functools import partial

import numpy as np

from geosample.core.result import interval_text, number
from geosample.evaluation import intervals
from geosample.evaluation.run import EvaluationRun
from geosample.folds.folds import folds_in_prose

# How tables of scores are printed.
SCORE_TABLE = {"max_rows": 30, "float_format": partial(number, digits=3)}


def headline_metric(run: EvaluationRun) -> str:
    """The first metric that has a pooled score.

    With background points, matched AUC replaces ROC AUC, since it agrees better with surveys.
    """
    names = list(run.metrics)
    if run.is_presence_background and names[0] in run.names_of(["roc_auc"]):
        names = run.names_of(["matched_auc"]) + names
    return next((name for name in names if not np.isnan(run.pooled_scores[name])), names[0])


def score_label(run: EvaluationRun, name: str) -> str:
    """The text before a score. A colon separates any threshold from the score."""
    label = run.metric_label(name)
    return f"{label}:" if " at " in label else label


def headline(run: EvaluationRun, metric: str | None = None) -> str:
    """Such as "R² 0.210 (90% interval 0.051 to 0.352), pooled over 5 block folds"."""
    name, folds = metric or headline_metric(run), folds_in_prose(run.folds)
    label, score = score_label(run, name), run.pooled_scores[name]
    if np.isnan(score) and np.isfinite(mean := run.fold_scores[name].mean()):
        return f"{label} {number(mean, 3)}, the mean of {folds}"  # A scorer that needs the model.
    if np.isnan(score):
        return f"{label.removesuffix(':')} is undefined on {folds}"
    low, high = intervals.shown_interval(run, name)
    interval = f" ({interval_text(low, high, intervals.LEVEL)})"
    return f"{label} {number(score, 3)}{interval * bool(np.isfinite(low))}, pooled over {folds}"
