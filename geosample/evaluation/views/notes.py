"""What a reader must see beside the scores: baselines, the threshold and cautions."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.errors import CRSError, count, in_prose, listing
from geosample.diagnostics.auc import roc_auc
from geosample.evaluation.run import Run
from geosample.metrics.catalogue import AT_A_THRESHOLD, METRICS, NEED_PRESENCES
from geosample.metrics.presence_metrics import FEWEST_IN_A_SCORE, FEWEST_IN_ALL
from geosample.models.default_features import describe_left_out

_EXACT_ROWS, _SAMPLED_ROWS = 50_000, 10_000
_RARE = 0.5  # Of an even share.


def of_runs(runs: Mapping[tuple[Hashable, Hashable], Run]) -> list[str]:
    """The notes on runs by model and scheme. One that differs between them says whose it is."""
    every = list(runs.values())
    # Models share their scheme's baselines, but a regressor among them has none.
    by_scheme = {s: run for (_, s), run in runs.items() if run.outcomes.classes is not None}
    labels = (run.outcomes.pos_label for run in every)
    lines = [
        *(f"Positive class: {label}" for label in labels if label is not None),
        *_attributed({str(name): _null_auc(run) for name, run in by_scheme.items()}),
        *_attributed({str(name): _rare_class(run) for name, run in by_scheme.items()}),
        *_attributed({f"{m}, {s}": _threshold(run) for (m, s), run in runs.items()}),
        *_attributed({f"{m}, {s}": _too_few(run) for (m, s), run in runs.items()}),
        *filter(None, [shift_note(*every)]),
        *(describe_left_out(run.learner.left_out) for run in every if run.learner.left_out),
        *(f"Caution: {caution}" for run in every for caution in run.cautions),
    ]
    return list(dict.fromkeys(lines))


def baselines(run: Run) -> list[str]:
    """What takes no model to score, and what can't be scored."""
    return [line for line in (_null_auc(run), _rare_class(run), _too_few(run)) if line]


def shift_note(*runs: Run) -> str | None:
    """Why the pooled scores differ from those that the predictions would give."""
    labels = [
        metric.label
        for run in runs
        for metric in run.metrics.values()
        if metric.corrected_by and getattr(run.outcomes, metric.corrected_by) is not None
    ]
    if not labels:
        return None
    listed = in_prose(dict.fromkeys(labels))
    return f"Pooled scores of {listed} are corrected for the shift between the folds' models"


def _too_few(run: Run) -> str | None:
    """Why the metrics that need several presences are undefined."""
    if run.unsupported:
        return (
            f"{listing(run.unsupported)}: undefined with fewer than {FEWEST_IN_ALL} presences, "
            f"and the folds test {count(run.n_presences, 'presence')}"
        )
    if names := [n for n in run.names_of(NEED_PRESENCES) if run.fold_scores[n].isna().any()]:
        return (
            f"{listing(names)}: undefined where a fold has fewer than {FEWEST_IN_A_SCORE} "
            "presences to compare with background, or where all scores are equal"
        )
    return None


def _attributed(lines: dict[str, str | None]) -> list[str]:
    is_shared = len(set(lines.values())) == 1
    return [line if is_shared else f"{line} ({whose})" for whose, line in lines.items() if line]


def _null_auc(run: Run) -> str | None:
    """The AUC of distance alone, as the metric `null_auc` gives it; on large data, of a sample."""
    classes, is_sampled = run.outcomes.classes, False
    if classes is None or len(classes) != 2:
        return None
    if names := run.names_of(["null_auc"]):
        pooled = METRICS["null_auc"].score(run.held_out.pooled())
        scores = {"mean": run.fold_scores[names[0]].mean(), "pooled": pooled}
    else:
        is_sampled = len(run.outcomes) > _EXACT_ROWS
        try:
            scores = run.null_aucs = run.null_aucs or _null_aucs(run, is_sampled)
        except CRSError:  # Random and grouped folds take coordinates that can't be measured.
            return "The AUC of distance alone is unknown: the coordinates don't fit their CRS"
    shown = [f"{value:.{2 if is_sampled else 3}f} {k}" for k, value in scores.items() if value >= 0]
    if not shown:
        return None
    return (
        f"Distance alone, to a training row of class {run.outcomes.pos_label}, reaches AUC "
        f"{'about ' if is_sampled else ''}{', '.join(shown)}"
    )


def _null_aucs(run: Run, is_sampled: bool) -> dict[str, float]:
    held, neighbours = run.held_out, run.rule.sites.neighbours
    present = run.learner.classes[0] == run.outcomes.positive
    presences, place = neighbours[present.nonzero()[0]], present.cumsum() - 1
    entries, weights = np.arange(len(held.rows)), held.outcomes.row_weights
    if is_sampled:
        rng, parts = np.random.default_rng(0), []
        for of_class in (entries[present[held.rows]], entries[~present[held.rows]]):
            parts.append(of_class[subsample(len(of_class), _SAMPLED_ROWS, rng)])
        entries = np.sort(np.concatenate(parts))
    rows, folds, weights = held.rows[entries], held.fold[entries], weights[entries]
    distances, by_fold = np.full(len(rows), np.nan), []
    for fold, own in pd.Series(folds).groupby(folds).indices.items():
        out = np.concatenate(run.rule.held_out(fold))
        if len(out := place[out[present[out]]]) < len(presences):
            distances[own] = presences.nearest_outside(neighbours[rows[own]], out)[0]
            by_fold.append(roc_auc(present[rows[own]], -distances[own], weights[own]))
    known: Array = ~np.isnan(distances)
    if not known.any():
        return {}
    weights = weights / np.bincount(held.rows)[rows]
    pooled = roc_auc(present[rows][known], -distances[known], weights[known])
    return {"mean": pd.Series(by_fold).mean(), "pooled": pooled}


def _rare_class(run: Run) -> str | None:
    """The share of a rare class, and the accuracy of ignoring it."""
    classes = run.outcomes.classes
    if classes is None or not run.names_of(["accuracy"]):
        return None
    totals = np.bincount(run.outcomes.observed, run.held_out.row_weights, len(classes))
    if not totals.any():
        return None
    shares = totals / totals.sum()
    if shares.min() >= _RARE / len(classes):
        return None
    share = np.format_float_positional(100 * shares.min(), 2, fractional=False, trim="-")
    return (
        f"Class {classes[shares.argmin()]} is {share}% of the test rows"
        f"{'' if run.learner.weights is None else ' by weight'}; always predicting "
        f"{classes[shares.argmax()]} has accuracy {shares.max():.3f}"
    )


def _threshold(run: Run) -> str | None:
    names, cuts = run.names_of(AT_A_THRESHOLD), run.held_out.thresholds
    if run.threshold_name is None or (cuts is None and not names):
        return None
    subject = f"Threshold for {listing(names, 12)}" if names else "Threshold"
    if cuts is None or isinstance(run.learner.threshold, float):
        return f"{subject}: {run.threshold_name}"
    span = " to ".join(dict.fromkeys(f"{cut:.3g}" for cut in (cuts.min(), cuts.max())))
    return f"{subject}: {span}, by {run.threshold_name} on each fold's training rows"
