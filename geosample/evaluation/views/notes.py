"""The notes printed with the scores: baselines, the threshold and warnings."""

from collections.abc import Mapping

import numpy as np

from geosample.core.errors import CRSError, count, in_prose, listing
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.metrics.catalogue import AT_A_THRESHOLD, NEED_PRESENCES
from geosample.metrics.presence_metrics import MIN_PRESENCES, MIN_PRESENCES_PER_SCORE
from geosample.models.default_features import describe_left_out

_RARE = 0.5  # A class is rare below this fraction of an equal share.


def of_runs(runs: Mapping[RunKey, EvaluationRun]) -> list[str]:
    """The notes for runs by model and scheme. A note that differs between runs names its run."""
    every = list(runs.values())
    # The classifiers under one scheme share their baselines. A regressor has none.
    by_scheme = {s: run for (_, s), run in runs.items() if run.outcomes.classes is not None}
    labels = (run.outcomes.pos_label for run in every)
    lines = [
        *(f"Positive class: {label}" for label in labels if label is not None),
        *_attributed({str(name): _null_auc(run) for name, run in by_scheme.items()}),
        *_attributed({str(name): _rare_class(run) for name, run in by_scheme.items()}),
        *_attributed({f"{m}, {s}": _threshold(run) for (m, s), run in runs.items()}),
        *_attributed({f"{m}, {s}": _too_few_presences(run) for (m, s), run in runs.items()}),
        *filter(None, [shift_note(*every)]),
        *(describe_left_out(run.learner.left_out) for run in every if run.learner.left_out),
        *(f"Warning: {caution}" for run in every for caution in run.cautions),
    ]
    return list(dict.fromkeys(lines))


def baselines(run: EvaluationRun) -> list[str]:
    """The scores that are reached without a model, and why any metric is undefined."""
    return [line for line in (_null_auc(run), _rare_class(run), _too_few_presences(run)) if line]


def shift_note(*runs: EvaluationRun) -> str | None:
    """Why the pooled scores differ from scores computed directly from the predictions."""
    labels = [
        metric.label
        for run in runs
        for metric in run.metrics.values()
        if metric.corrected_by and getattr(run.outcomes, metric.corrected_by) is not None
    ]
    if not labels:
        return None
    listed = in_prose(dict.fromkeys(labels))
    return f"Pooled scores of {listed} are corrected for the shift in class shares between folds"


def _attributed(lines: dict[str, str | None]) -> list[str]:
    is_shared = len(set(lines.values())) == 1
    return [line if is_shared else f"{line} ({name})" for name, line in lines.items() if line]


def _too_few_presences(run: EvaluationRun) -> str | None:
    if run.unsupported:
        return (
            f"{listing(run.unsupported)}: undefined with fewer than {MIN_PRESENCES} presences, "
            f"and the folds test {count(run.n_presences, 'presence')}"
        )
    if names := [n for n in run.names_of(NEED_PRESENCES) if run.fold_scores[n].isna().any()]:
        return (
            f"{listing(names)}: undefined in folds with fewer than {MIN_PRESENCES_PER_SCORE} "
            "presences to compare with background, or with constant predictions"
        )
    return None


def _null_auc(run: EvaluationRun) -> str | None:
    if run.outcomes.classes is None or len(run.outcomes.classes) != 2:
        return None
    try:
        shown = [f"{score:.3f} {kind}" for kind, score in run.null_auc.dropna().items()]
    except CRSError:  # Random and grouped folds accept coordinates that cannot be measured.
        return "The AUC of distance alone is unknown, since the coordinates do not match their CRS"
    if not shown:
        return None
    return (
        f"Distance alone (to the nearest training row of class {run.outcomes.pos_label}) gives "
        f"AUC {', '.join(shown)}"
    )


def _rare_class(run: EvaluationRun) -> str | None:
    """The share of a rare class, and the accuracy of always predicting the most common class."""
    classes = run.outcomes.classes
    if classes is None or not run.names_of(["accuracy"]):
        return None
    totals = np.bincount(run.outcomes.observed, run.held_out.row_weights, len(classes))
    if totals.min() >= _RARE * totals.mean():
        return None
    shares = totals / totals.sum()
    share = np.format_float_positional(100 * shares.min(), 2, fractional=False, trim="-")
    return (
        f"Class {classes[shares.argmin()]} is {share}% of the test rows"
        f"{'' if run.learner.weights is None else ' by weight'}; always predicting "
        f"{classes[shares.argmax()]} has accuracy {shares.max():.3f}"
    )


def _threshold(run: EvaluationRun) -> str | None:
    names, values = run.names_of(AT_A_THRESHOLD), run.held_out.thresholds
    if run.threshold_name is None or (values is None and not names):
        return None
    subject = f"Threshold for {listing(names, 12)}" if names else "Threshold"
    if values is None or isinstance(run.learner.threshold, float):
        return f"{subject}: {run.threshold_name}"
    span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values.min(), values.max())))
    return f"{subject}: {span}, by {run.threshold_name} on each fold's training rows"
