"""Block bootstrap intervals for pooled scores, and for the differences between two models.

`Evaluation.intervals` is `intervals` of its run. `Comparison.differences` stacks `differences` of
each model's run and the baseline model's, scheme by scheme. Both pass their options on.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arguments import Seed, resolve_seed
from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.diagnostics.bootstrap import undefined_caution
from geosample.diagnostics.resampling import Statistic, resample, resample_runs
from geosample.evaluation.run import Run
from geosample.metrics.block_scores import (
    block_scores,
    has_shortcut,
    natural_range,
    score_of_chance,
)
from geosample.space.units import Distance

LEVEL, _N_RESAMPLES = 0.9, 999
# The most predictions for which a repr waits, if scores come from block totals and if they don't.
_MOST_QUICK, _MOST_SLOW = 300_000, 30_000
_MOST_LUCK = 8  # About ten standard errors of independent rows, which leaves room for near copies.


def intervals(
    run: Run,
    *,
    level: float = LEVEL,
    cellsize: Distance | None = None,
    n_resamples: int = _N_RESAMPLES,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """By metric, the pooled `estimate` and its `low` and `high` ends.

    The options are those of `block_bootstrap`. `attrs` has the `cellsize`, `n_blocks`, `level`
    and `random_state` used. A metric that has no pooled score is NaN.
    """
    return _announced(*_table([run], level, cellsize, n_resamples, random_state))


def shown_interval(run: Run, name: str) -> tuple[float, float]:
    """A metric's ends as `intervals` gives them by default; NaN if it raises, or would be slow."""
    if name not in run.shown_intervals:
        ends = np.nan, np.nan
        most = _MOST_QUICK if all(map(has_shortcut, run.metrics.values())) else _MOST_SLOW
        if len(run.outcomes) <= most:
            with suppress(ValueError):  # Random folds take any CRS, and rows at one place.
                table, _ = _table([run], LEVEL, None, _N_RESAMPLES, 0, only=name)
                ends = table.loc[name, "low"], table.loc[name, "high"]
        run.shown_intervals[name] = ends
    return run.shown_intervals[name]


def differences(
    run: Run,
    baseline_run: Run,
    *,
    level: float = LEVEL,
    cellsize: Distance | None = None,
    n_resamples: int = _N_RESAMPLES,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """As `intervals`, for the run's scores minus the baseline's, both on the same resamples.

    The runs are on the same data. Only the metrics and the tested rows that they share count.
    """
    return _announced(*_table([run, baseline_run], level, cellsize, n_resamples, random_state))


def _announced(table: pd.DataFrame, cautions: list[str | None]) -> pd.DataFrame:
    for caution in filter(None, cautions):
        warn(caution)
    return table


class _Scorer:
    """A run's pooled scores on some rows, where all predictions of a row move with its block."""

    def __init__(self, run: Run, rows: Array, names: list[str]) -> None:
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
    runs: list[Run],
    level: float,
    cellsize: Distance | None,
    n_resamples: int,
    random_state: Seed,
    only: str | None = None,
) -> tuple[pd.DataFrame, list[str | None]]:
    """The intervals of one run's scores, or of the first's minus the second's, and any cautions.

    With `only`, just that metric is resampled, on the blocks that all the metrics choose.
    """
    names = [name for name in runs[0].metrics if name in runs[-1].metrics]
    rows = np.intersect1d(runs[0].held_out.rows, runs[-1].held_out.rows)
    if not names or not len(rows):
        raise ValueError(
            f"The two models share no {'test rows' if names else 'metric'}, so they can't be "
            "compared. Evaluate both with the same folds and metrics."
        )
    scorers, seed = [_Scorer(run, rows, names) for run in runs], resolve_seed(random_state)

    def scores(wanted: Array, block_of: Array, counts: Array) -> Array:
        return np.subtract.reduce([scorer(wanted, block_of, counts) for scorer in scorers])

    statistic = partial(scores, np.array([only in (None, name) for name in names]))
    options: dict[str, Any] = {"n_resamples": n_resamples, "level": level, "seed": seed}
    options["sized_by"] = partial(scores, np.ones(len(names), dtype=bool))
    resamples = resample(runs[0].rule.sites, rows, statistic, cellsize=cellsize, **options)
    estimates = np.subtract.reduce([scorer.estimates for scorer in scorers])
    cautions = [
        undefined_caution(f"The metric {name!r}", share)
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
        cautions.append("All test rows are of one time, so the intervals hold for that time alone.")
    if runs[0].rule.per_repeat > 1:
        ends = _near_chance(ends, estimates, runs, names)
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
    return table, cautions


def _near_chance(ends: Array, estimates: Array, runs: list[Run], names: list[str]) -> Array:
    """The ends with twice the variance, for scores that may then be those of chance.

    A model without skill fits noise. Two rows in different folds then each help to predict the
    other, so their luck counts twice, which resampling the predictions can't show.
    """
    run = runs[0]
    if run.outcomes.classes is None:
        return ends
    chance = np.array([score_of_chance(run.metrics[name], run.outcomes) for name in names])
    # An interval can also be wide because regions differ, around a score that luck can't reach.
    luck = _MOST_LUCK * (1 - chance) / np.sqrt(np.bincount(run.learner.classes[0]).min())
    luck[np.isin(names, run.names_of(["boyce"]))] = np.inf  # Its noise does not shrink with rows.
    chance *= len(runs) == 1  # Of a difference, it is zero.
    wide = estimates + np.sqrt(2) * (ends - estimates)
    is_near = (wide[0] <= chance) & (chance <= wide[1]) & (np.abs(estimates - chance) <= luck)
    return np.where(is_near, wide, ends)


def _with_time(
    ends: Array, estimates: Array, steps: Array, statistic: Statistic, options: dict[str, Any]
) -> Array:
    """The ends from blocks of places, widened by the error that a period's rows share."""
    jumbled = np.random.default_rng(options["seed"]).permutation(len(steps))
    in_time, by_chance = (
        (resample_runs(order, statistic, **options).spread().T[1:] - estimates) ** 2
        for order in (steps, jumbled)
    )
    # Places and periods both carry the rows' own noise, which should count once.
    added = np.where(np.isnan(in_time), np.nan, np.fmax(in_time - by_chance, 0))
    return estimates + [[-1], [1]] * np.sqrt(np.maximum((ends - estimates) ** 2 + added, in_time))
