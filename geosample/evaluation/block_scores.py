"""Scores of resampled blocks. The common metrics come from block totals, with no pass over rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from geosample.core.arrays import Array, members
from geosample.diagnostics.resampling import repeated
from geosample.evaluation.metrics import METRICS, RATES_OF_A_CLASS, Metric
from geosample.evaluation.outcomes import Outcomes

_LOSSES = ("mse", "mae", "brier", "log_loss", "deviance")
_OF_CONFUSION = (*RATES_OF_A_CLASS, "balanced_accuracy", "tss", "kappa")
_RANGES = {
    **dict.fromkeys([*_OF_CONFUSION, "roc_auc", "accuracy"], (0.0, 1.0)),
    **dict.fromkeys([*_LOSSES, "rmse"], (0.0, np.inf)),
    **dict.fromkeys(["tss", "kappa"], (-1.0, 1.0)),
    "r2": (-np.inf, 1.0),
}
# Past this, work by block, or by pair of blocks, costs more than scoring each resample.
_MAX_BLOCKS = 400


def natural_range(metric: Metric) -> tuple[float, float]:
    return _RANGES.get(_name(metric), (-np.inf, np.inf))


def block_scores(metrics: list[Metric], o: Outcomes, block_of: Array, counts: Array) -> Array:
    """By resample and metric, the score with each entry taken as often as its block is drawn."""
    scores, others = np.empty((len(counts), len(metrics))), []
    for column, metric in enumerate(metrics):
        shortcut = _SHORTCUTS.get(_name(metric)) if counts.shape[1] <= _MAX_BLOCKS else None
        if shortcut is None:
            others.append(column)
        else:
            with np.errstate(invalid="ignore", divide="ignore"):
                scores[:, column] = shortcut(o, block_of, counts.astype(float))
    for row, entries in enumerate(repeated(block_of, counts) if others else ()):
        drawn = o[entries]
        scores[row, others] = [metrics[column].score(drawn) for column in others]
    return scores


def _name(metric: Metric) -> str:
    return next((name for name, known in METRICS.items() if metric == known), "")


def _mean(name: str, o: Outcomes, block_of: Array, counts: Array) -> Array:
    """A metric that is a mean over rows is a mean over blocks too."""
    totals = np.bincount(block_of, o.row_weights)
    scores = np.array([METRICS[name].score(o[at]) for at in members(block_of, len(totals))])
    return counts @ np.where(totals > 0, totals * scores, 0) / (counts @ totals)


def _r2(o: Outcomes, block_of: Array, counts: Array) -> Array:
    centred = o.observed - o.mean(o.observed)
    total, first, second = (
        counts @ np.bincount(block_of, o.row_weights * centred**power) for power in range(3)
    )
    squares = second - first**2 / total
    variance = np.where(squares > 1e-12 * second, squares / total, np.nan)
    return 1 - _mean("mse", o, block_of, counts) / variance


def _of_confusion(name: str, o: Outcomes, block_of: Array, counts: Array) -> Array:
    """One entry stands for each cell of the confusion table, weighted by the resample's total."""
    cells = o.observed.astype(np.int64) * (int(o.predicted.max()) + 1) + o.predicted
    _, first, cell_of = np.unique(cells, return_index=True, return_inverse=True)
    by_block, table = np.zeros((counts.shape[1], len(first))), o[first]
    np.add.at(by_block, (block_of, cell_of), o.row_weights)
    return np.array([METRICS[name].score(replace(table, weights=n @ by_block)) for n in counts])


def _auc(o: Outcomes, block_of: Array, counts: Array) -> Array:
    """From how often the positives of each block outscore the negatives of each block."""
    assert o.ranking is not None
    n_blocks, areas, present = counts.shape[1], [], []
    for label in [o.positive] if o.positive is not None else np.unique(o.observed):
        order = np.argsort(o.ranking[:, label])
        score, block, weight = o.ranking[order, label], block_of[order], o.row_weights[order]
        hit = o.observed[order] == label
        rank = np.append(0, (score[1:] != score[:-1]).cumsum())
        hit_rank, hit_block, hit_weight = rank[hit], block[hit], weight[hit]
        wins = np.empty((n_blocks, n_blocks))
        for other, at in enumerate(members(np.where(hit, -1, block), n_blocks)):
            tied = np.bincount(rank[at], weight[at], rank[-1] + 1)
            beaten = (tied.cumsum() - tied / 2)[hit_rank]
            wins[:, other] = np.bincount(hit_block, hit_weight * beaten, n_blocks)
        true, false = (counts @ np.bincount(block, weight * rows) for rows in (hit, ~hit))
        areas.append(((counts @ wins) * counts).sum(axis=1) / (true * false))
        present.append(counts @ np.bincount(block, hit) > 0)
    return np.where(present, areas, 0).sum(axis=0) / np.sum(present, axis=0)


_SHORTCUTS: dict[str, Callable[[Outcomes, Array, Array], Array]] = {
    **{name: partial(_mean, name) for name in (*_LOSSES, "accuracy")},
    **{name: partial(_of_confusion, name) for name in _OF_CONFUSION},
    "rmse": lambda *draws: _mean("mse", *draws) ** 0.5,
    "r2": _r2,
    "roc_auc": _auc,
}
