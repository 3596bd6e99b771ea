"""The notes printed with the scores: baselines, the threshold and warnings."""

from collections.abc import Hashable, Mapping

import numpy as np

from geosample.core.errors import CRSError, count, in_prose, listing
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.metrics.catalogue import AT_A_THRESHOLD, NEED_PRESENCES
from geosample.metrics.presence_metrics import MIN_PRESENCES, MIN_PRESENCES_PER_SCORE
from geosample.models.default_features import describe_left_out

WEIGHTED = "In the scores, each row counts by its sample weight"
_MAX_NAMED = 4
_RARE = 0.5  # A class is rare below this fraction of an equal share.


def of_runs(runs: Mapping[RunKey, EvaluationRun]) -> list[str]:
    """The notes for runs by model and scheme. A note that differs between runs names its run."""
    every = list(runs.values())
    # The classifiers under one scheme share their baselines. A regressor has none.
    by_scheme = {s: run for (_, s), run in runs.items() if run.outcomes.classes is not None}
    lines = [
        *filter(None, map(positive_class, every)),
        *(WEIGHTED for run in every if run.learner.weights is not None),
        *_null_auc(by_scheme),
        *_attributed({key: _rare_class(run) for key, run in runs.items()}),
        *_thresholds(runs),
        *_attributed({key: _too_few_presences(run) for key, run in runs.items()}),
        *filter(None, [shift_note(*every)]),
        *(describe_left_out(run.learner.left_out) for run in every if run.learner.left_out),
        *(f"Warning: {text}" for run in every for text in run.warnings),
    ]
    return list(dict.fromkeys(lines))


def positive_class(run: EvaluationRun) -> str | None:
    if not run.is_presence_background:
        label = run.outcomes.pos_label
        return None if label is None else f"Positive class: {label}"
    codes, classes, positive = run.learner.classes
    n_presences = int((codes == positive).sum())
    return (
        f"The data has {count(n_presences, 'presence')} (class {classes[positive]}) and "
        f"{count(len(codes) - n_presences, 'background point')}, which are not absences"
    )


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


def _attributed(lines: Mapping[RunKey, str | None]) -> list[str]:
    """Each distinct line once, with the models or schemes that it applies to, unless it is all."""
    notes = []
    for line in dict.fromkeys(filter(None, lines.values())):
        keys = [key for key, own in lines.items() if own == line]
        models, schemes = ({key[part] for key in keys} for part in (0, 1))
        if len(keys) == len(lines):
            notes.append(line)
        elif len(keys) == sum(scheme in schemes for _, scheme in lines):
            notes.append(f"{line} ({in_prose(dict.fromkeys(s for _, s in keys), _MAX_NAMED)})")
        elif len(keys) == sum(model in models for model, _ in lines):
            notes.append(f"{line} ({in_prose(dict.fromkeys(m for m, _ in keys), _MAX_NAMED)})")
        else:
            notes.append(f"{line} ({in_prose((f'{m} under {s}' for m, s in keys), _MAX_NAMED)})")
    return notes


def _too_few_presences(run: EvaluationRun) -> str | None:
    if run.unsupported:
        return (
            f"{listing(run.unsupported)}: undefined with fewer than {MIN_PRESENCES} presences, "
            f"and the folds test {count(run.n_presences, 'presence')}"
        )
    if names := [n for n in run.names_of(NEED_PRESENCES) if run.fold_scores[n].isna().any()]:
        return (
            f"{listing(names)}: undefined in folds with fewer than {MIN_PRESENCES_PER_SCORE} "
            "usable presences, or with constant predictions"
        )
    return None


def _null_auc(by_scheme: Mapping[Hashable, EvaluationRun]) -> list[str]:
    scores = []
    for scheme, run in by_scheme.items():
        if run.outcomes.classes is None or len(run.outcomes.classes) != 2:
            return []
        try:
            shown = ", ".join(f"{auc:.3f} {kind}" for kind, auc in run.null_auc.dropna().items())
        except CRSError:  # Random and grouped folds accept coordinates that cannot be measured.
            return ["The AUC of distance alone is unknown: the coordinates do not match their CRS"]
        if shown:
            scores.append(shown + (f" ({scheme})" if len(by_scheme) > 1 else ""))
    if not scores:
        return []
    row = "presence" if run.is_presence_background else f"row of class {run.outcomes.pos_label}"
    return [f"Distance alone, to the nearest training {row}, gives AUC {'; '.join(scores)}"]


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


def _thresholds(runs: Mapping[RunKey, EvaluationRun]) -> list[str]:
    """The threshold of each run. Learned thresholds are summarised by their range over all runs."""
    learned = [run.held_out.thresholds for run in runs.values()]
    values = np.concatenate([[], *(each for each in learned if each is not None)])

    def line(run: EvaluationRun) -> str | None:
        names, is_applied = run.names_of(AT_A_THRESHOLD), run.held_out.thresholds is not None
        if run.threshold_name is None or not (is_applied or names):
            return None
        subject = f"Threshold for {listing(names, 12)}" if names else "Threshold"
        if not is_applied or isinstance(run.learner.threshold, float):
            return f"{subject}: {run.threshold_name}"
        span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (values.min(), values.max())))
        return f"{subject}: {span}, by {run.threshold_name} on each fold's training rows"

    return _attributed({key: line(run) for key, run in runs.items()})
