"""The maps and charts of an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from geosample import plotting
from geosample.core.arrays import Array, members
from geosample.evaluation.run import EvaluationRun
from geosample.evaluation.views import groups, response
from geosample.folds.folds import layout_of
from geosample.metrics.catalogue import AUCS
from geosample.models.outcomes import Outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 100


def score_map(
    run: EvaluationRun, metric: str | None, by: Any, repeat: int, ax: Axes | None
) -> Axes:
    held = run.held_out
    name = run.drawn_metric(metric)
    label = run.metric_label(name)
    if by is None and run.rule.timeline is not None and not run.rule.apart:
        # Every fold tests the same area, so the scores are plotted against time.
        return run.folds.plot(run.fold_scores[name].rename(label), repeat=repeat, ax=ax)
    if by is None:
        folds = run.folds.in_repeat(repeat)
        areas = layout_of(run.folds).regions(folds)
        scores = run.fold_scores[name].to_numpy()[folds]
        codes, rows = held.fold - folds[0], held.rows
        is_voronoi = layout_of(run.folds).blocks is None
        title = f"{label} by fold\nEach fold's overall score, not the local one"
        title += f" (repeat {repeat})" if run.folds.n_repeats > 1 else ""
    elif repeat:
        raise ValueError("repeat cannot be used with by, which pools all repeats. Remove repeat.")
    else:
        found, rows = groups.find_groups(run, by), np.unique(held.rows)
        areas, scores = found.areas, groups.scores_by(run, found)[name].to_numpy()
        codes, title = found.codes[rows], f"{label} by {found.name}"
        is_voronoi = found.is_voronoi
    is_auc = name in run.names_of(AUCS)
    counts = _rarest_class_counts(run, rows, members(codes, len(areas))) if is_auc else None
    title += f"\n{run.folds.title}"
    return plotting.scores.score_map(
        run.rule.sites,
        areas,
        scores,
        label=label,
        title=title,
        is_auc=is_auc,
        counts=counts,
        clip=is_voronoi,
        ax=ax,
    )


def _rarest_class_counts(run: EvaluationRun, rows: Array, groups: list[Array]) -> Array:
    """The size of the smallest class in each group of `rows`, which limits an AUC's precision."""
    codes, _, positive = run.learner.classes
    codes = codes if positive is None else codes == positive
    is_used = np.isin(rows, run.learner.weighted_rows)
    sizes = (np.unique(codes[rows[at[is_used[at]]]], return_counts=True)[1] for at in groups)
    return np.array([min(each, default=0) for each in sizes])


def prediction_map(run: EvaluationRun, ax: Axes | None) -> Axes:
    outcomes, n_rows = run.outcomes, len(run.rule.sites)
    title = f"Out-of-fold predictions of {run.learner.target}\n{run.folds.title}"
    if outcomes.classes is None:
        values, label = outcomes.predicted, f"Predicted {run.learner.target}"
    elif outcomes.has_probabilities and outcomes.positive is not None:
        _, values, positive = outcomes.against_rest(None, probabilities=True)
        label = (
            "Relative suitability" if run.is_presence_background else f"Probability of {positive}"
        )
    else:
        votes = np.zeros((n_rows, len(outcomes.classes)), dtype=np.int32)
        np.add.at(votes, (run.held_out.rows, outcomes.predicted), 1)
        codes = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
        names = [str(name) for name in outcomes.classes]
        return plotting.maps.class_map(
            run.rule.sites, codes, names, "Predicted", title=title, ax=ax
        )
    values = run.held_out.row_means(values, n_rows)
    return plotting.maps.value_map(run.rule.sites, values, label=label, title=title, ax=ax)


def residual_map(run: EvaluationRun, ax: Axes | None) -> Axes:
    outcomes, label = run.outcomes, "Observed minus predicted"
    look: dict[str, Any] = {"centred": True}
    if outcomes.positive is not None:
        label += f" probability of {outcomes.pos_label}"
    elif outcomes.classes is not None:  # Multiclass residuals have no sign.
        label, look = "Probability given to wrong classes", {"limits": (0, 1)}
    return plotting.maps.value_map(
        run.rule.sites,
        run.held_out.row_means(outcomes.residuals, len(run.rule.sites)),
        label=label,
        title=f"Out-of-fold residuals of {run.learner.target}\n{run.folds.title}",
        ax=ax,
        **look,
    )


def response_curves(
    run: EvaluationRun, feature: Hashable, label: Hashable, ax: Axes | None
) -> Axes:
    table, what = response.partial_dependence(run, feature, label), str(run.learner.target)
    if run.outcomes.classes is not None:
        kind = "probability of" if run.outcomes.has_probabilities else "score for"
        what = f"{kind} {run.detected(label)}"
        if run.is_presence_background and run.detected(label) == run.outcomes.pos_label:
            what = "relative suitability"
    values, n_shown = run.learner.X[feature], len(table.columns)
    is_ordered = response.is_ordered(values)
    return plotting.models.response(
        table,
        values.quantile(np.arange(1, 10) / 10).to_numpy() if is_ordered else None,
        what=f"Mean predicted {what}",
        each="Each fold" if n_shown == len(run.folds) else f"Each of {n_shown} folds",
        title=f"Response to {feature}\n{run.folds.title}",
        ax=ax,
    )


def fold_curves(run: EvaluationRun, curve: Callable[[Outcomes], Any]) -> tuple[list[Any], Any]:
    """The curve of each fold, unless there are too many to draw, and the pooled curve."""
    shown = range(len(run.folds) if len(run.folds) <= _MAX_CURVES else 0)
    return [curve(run.held_out.in_fold(fold)) for fold in shown], curve(run.held_out.pooled())
