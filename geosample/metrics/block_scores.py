"""Scores of block bootstrap resamples. Common metrics are computed from totals per block."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from geosample.core.arrays import Array, members
from geosample.diagnostics.resampling import repeated
from geosample.metrics.catalogue import AUCS, BOYCE_INDICES, METRICS, RATES_OF_A_CLASS, Metric
from geosample.metrics.presence_metrics import matched_rows
from geosample.models.outcomes import Outcomes

_LOSSES = ("mse", "mae", "brier", "log_loss", "deviance")
_OF_CONFUSION = (*RATES_OF_A_CLASS, "balanced_accuracy", "tss", "kappa")
_RANGES = {
    **dict.fromkeys([*_OF_CONFUSION, *AUCS, "accuracy", "omission_10"], (0.0, 1.0)),
    **dict.fromkeys([*_LOSSES, "rmse"], (0.0, np.inf)),
    **dict.fromkeys(["tss", "kappa", *BOYCE_INDICES], (-1.0, 1.0)),
    "r2": (-np.inf, 1.0),
}
_CHANCE = {"roc_auc": 0.5, "matched_auc": 0.5, "boyce": 0.0, "tss": 0.0, "kappa": 0.0}
# With more blocks, totals per block or pair of blocks cost more than scoring each resample.
_MAX_BLOCKS = 400


def natural_range(metric: Metric) -> tuple[float, float]:
    return _RANGES.get(_name(metric), (-np.inf, np.inf))


def score_of_chance(metric: Metric, o: Outcomes) -> float:
    """The expected score of a model without skill; NaN if it depends on the model."""
    if _name(metric) == "balanced_accuracy":
        return 1 / len(np.unique(o.observed))
    return _CHANCE.get(_name(metric), np.nan)


def has_shortcut(metric: Metric) -> bool:
    return _name(metric) in _SHORTCUTS


def block_scores(metrics: list[Metric], o: Outcomes, block_of: Array, counts: Array) -> Array:
    """The scores by resample and metric. `counts` says how often each block is drawn."""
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
    """Score one entry per cell of the confusion matrix, weighted by its total in the resample."""
    cells = o.observed.astype(np.int64) * (int(o.predicted.max()) + 1) + o.predicted
    _, first, cell_of = np.unique(cells, return_index=True, return_inverse=True)
    by_block, table = np.zeros((counts.shape[1], len(first))), o[first]
    np.add.at(by_block, (block_of, cell_of), o.row_weights)
    tables = [replace(table, weights=n @ by_block) for n in counts]
    if o.chance_rates is not None:  # Only their mean within each observed class matters.
        rates = np.zeros((counts.shape[1], *[o.chance_rates.shape[1]] * 2))
        np.add.at(rates, (block_of, o.observed), o.row_weights[:, None] * o.chance_rates)
        sums = (np.tensordot(n, rates, 1)[table.observed] for n in counts)
        means = (np.nan_to_num(each / each.sum(axis=1, keepdims=True)) for each in sums)
        tables = [replace(t, chance_rates=mean) for t, mean in zip(tables, means, strict=True)]
    return np.array([METRICS[name].score(each) for each in tables])


def _auc(o: Outcomes, block_of: Array, counts: Array) -> Array:
    """The AUC, from how often the positives of a block outrank the negatives of each block."""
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


def _matched_auc(o: Outcomes, block_of: Array, counts: Array) -> Array:
    """The rows are paired once. Pairing each resample would match copies with copies."""
    weights, rows = np.zeros(len(o)), matched_rows(o)
    weights[rows] = o.row_weights[rows]
    return _auc(replace(o, weights=weights), block_of, counts)


_SHORTCUTS: dict[str, Callable[[Outcomes, Array, Array], Array]] = {
    **{name: partial(_mean, name) for name in (*_LOSSES, "accuracy")},
    **{name: partial(_of_confusion, name) for name in _OF_CONFUSION},
    "rmse": lambda *draws: _mean("mse", *draws) ** 0.5,
    "r2": _r2,
    "roc_auc": _auc,
    "matched_auc": _matched_auc,
}
