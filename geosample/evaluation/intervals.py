"""Block bootstrap intervals for pooled scores, and for differences between two models."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.diagnostics.bootstrap import undefined_warning
from geosample.diagnostics.resampling import Statistic, resample, resample_runs
from geosample.evaluation.run import EvaluationRun
from geosample.metrics.block_scores import (
    block_scores,
    has_shortcut,
    natural_range,
    score_of_chance,
)
from geosample.metrics.catalogue import AT_A_THRESHOLD
from geosample.space.units import Distance

LEVEL = 0.9
# The most predictions for which a repr computes an interval, with and without block totals.
_MAX_WITH_SHORTCUT, _MAX_WITHOUT_SHORTCUT = 300_000, 30_000
# About ten standard errors of independent rows, which allows for rows that are near duplicates.
_MAX_CHANCE_DEVIATION = 8


class BootstrapOptions(NamedTuple):
    """The options of `block_bootstrap`, with the defaults for printed intervals."""

    level: float = LEVEL
    cellsize: Distance | None = None
    n_resamples: int = 999
    seed: int = 0


def score_intervals(runs: list[EvaluationRun], options: BootstrapOptions) -> pd.DataFrame:
    """The `estimate`, `low` and `high` by metric, of one run or of the first minus the second.

    Two runs are scored on the same resamples, of the test rows and metrics that they share.
    """
    table, messages = _table(runs, options)
    for message in filter(None, messages):
        warn(message)
    return table


def shown_interval(run: EvaluationRun, name: str) -> tuple[float, float]:
    """The default interval of a metric; NaN if it cannot be computed, or would be slow."""
    if name not in run.shown_intervals:
        ends = np.nan, np.nan
        is_fast = all(map(has_shortcut, run.metrics.values()))
        if len(run.outcomes) <= (_MAX_WITH_SHORTCUT if is_fast else _MAX_WITHOUT_SHORTCUT):
            with suppress(ValueError):  # Random folds accept any CRS, and rows at a single point.
                table, _ = _table([run], BootstrapOptions(), only=name)
                ends = table.loc[name, "low"], table.loc[name, "high"]
        run.shown_intervals[name] = ends
    return run.shown_intervals[name]


class _BlockScorer:
    """The pooled scores of resampled blocks. All predictions of a row stay in the row's block."""

    def __init__(self, run: EvaluationRun, rows: Array, names: list[str]) -> None:
        entries = np.isin(run.held_out.rows, rows).nonzero()[0]
        self._row_of = rows.searchsorted(run.held_out.rows[entries])
        self._outcomes = run.held_out.pooled(entries)
        self._metrics = [run.metrics[name] for name in names]
        scores = dict(zip(run.metrics, run.score(self._outcomes), strict=True))
        self.estimates = np.array([scores[name] for name in names])

    def __call__(self, wanted: Array, block_of: Array, counts: Array) -> Array:
        scores = np.full((len(counts), len(self._metrics)), np.nan)
        defined = (np.isfinite(self.estimates) & wanted).nonzero()[0]
        metrics = [self._metrics[column] for column in defined]
        scores[:, defined] = block_scores(metrics, self._outcomes, block_of[self._row_of], counts)
        return scores


def _table(
    runs: list[EvaluationRun], bootstrap: BootstrapOptions, only: str | None = None
) -> tuple[pd.DataFrame, list[str | None]]:
    """The result of `score_intervals`, and its warnings.

    With `only`, just that metric is resampled. The block size stays the same.
    """
    level, cellsize, n_resamples, seed = bootstrap
    names = [name for name in runs[0].metrics if name in runs[-1].metrics]
    rows = np.intersect1d(runs[0].held_out.rows, runs[-1].held_out.rows)
    if not names or not len(rows):
        raise ValueError(
            f"The two models share no {'test rows' if names else 'metric'}, so they cannot be "
            "compared. Evaluate both with the same folds and metrics."
        )
    scorers = [_BlockScorer(run, rows, names) for run in runs]

    def scores(wanted: Array, block_of: Array, counts: Array) -> Array:
        return np.subtract.reduce([scorer(wanted, block_of, counts) for scorer in scorers])

    statistic = partial(scores, np.array([only in (None, name) for name in names]))
    options: dict[str, Any] = {"n_resamples": n_resamples, "level": level, "seed": seed}
    options["sized_by"] = partial(scores, _sizing_metrics(runs[0], names))
    resamples = resample(runs[0].rule.sites, rows, statistic, cellsize=cellsize, **options)
    estimates = np.subtract.reduce([scorer.estimates for scorer in scorers])
    messages = [
        undefined_warning(f"The metric {name!r}", share)
        for name, estimate, share in zip(names, estimates, resamples.undefined, strict=True)
        if np.isfinite(estimate)
    ]
    least, most = np.transpose([natural_range(runs[0].metrics[name]) for name in names])
    if len(runs) > 1:
        least, most = least - most, most - least
    ends = resamples.spread().T[1:]
    if (timeline := runs[0].rule.timeline) is not None and np.ptp(timeline.steps[rows]):
        ends = _with_time(ends, estimates, timeline.steps[rows], statistic, options)
    elif timeline is not None:
        messages.append("All test rows are from one period, so the intervals apply only to it.")
    if runs[0].rule.per_repeat > 1:
        ends = _widen_near_chance(ends, estimates, runs, names)
    low, high = ends.clip(least, most)
    table = pd.DataFrame(
        {"estimate": estimates, "low": low, "high": high}, pd.Index(names, name="metric")
    )
    table.attrs = {
        "cellsize": resamples.cellsize,
        "n_blocks": len(resamples.block_sizes),
        "level": level,
        "random_state": seed,
    }
    return table, messages


def _sizing_metrics(run: EvaluationRun, names: list[str]) -> Array:
    """The metrics that choose the block size. For presences, the threshold must not affect it."""
    ranks_only = ~np.isin(names, run.names_of(AT_A_THRESHOLD))
    is_enough = run.is_presence_background and ranks_only.any()
    return ranks_only if is_enough else np.ones(len(names), dtype=bool)


def _widen_near_chance(
    ends: Array, estimates: Array, runs: list[EvaluationRun], names: list[str]
) -> Array:
    """Double the variance of an interval, if it then contains the chance level.

    A model without skill fits noise. Two rows in different folds then each help to predict the
    other, so their random agreement counts twice. Resampling the predictions misses this.
    """
    run = runs[0]
    if run.outcomes.classes is None:
        return ends
    chance = np.array([score_of_chance(run.metrics[name], run.outcomes) for name in names])
    # Regional differences can also give a wide interval, around a score far above chance.
    reach = (
        _MAX_CHANCE_DEVIATION * (1 - chance) / np.sqrt(np.bincount(run.learner.classes[0]).min())
    )
    reach[np.isin(names, run.names_of(["boyce"]))] = np.inf  # More rows do not reduce its noise.
    chance *= len(runs) == 1  # The chance level of a difference is zero.
    wide = estimates + np.sqrt(2) * (ends - estimates)
    is_near = (wide[0] <= chance) & (chance <= wide[1]) & (np.abs(estimates - chance) <= reach)
    return np.where(is_near, wide, ends)


def _with_time(
    ends: Array, estimates: Array, steps: Array, statistic: Statistic, options: dict[str, Any]
) -> Array:
    """Widen the intervals from spatial blocks by the error that the rows of a period share."""
    shuffled = np.random.default_rng(options["seed"]).permutation(len(steps))
    in_time, by_chance = (
        (resample_runs(order, statistic, **options).spread().T[1:] - estimates) ** 2
        for order in (steps, shuffled)
    )
    # Both kinds of block include the noise of single rows, which should count only once.
    added = np.where(np.isnan(in_time), np.nan, np.fmax(in_time - by_chance, 0))
    return estimates + [[-1], [1]] * np.sqrt(np.maximum((ends - estimates) ** 2 + added, in_time))
