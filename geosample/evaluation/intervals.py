"""Block bootstrap intervals for pooled scores, and for the differences between two models.

`Evaluation.intervals` is `intervals` of its run. `Comparison.differences` stacks `differences` of
each model's run and the baseline model's, scheme by scheme. Both pass their options on.
"""

from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arguments import Seed, resolve_seed
from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.diagnostics.bootstrap import warn_of_undefined
from geosample.diagnostics.resampling import Statistic, resample, resample_runs
from geosample.evaluation.block_scores import block_scores, natural_range
from geosample.evaluation.run import Run
from geosample.space.units import Distance


def intervals(
    run: Run,
    *,
    level: float = 0.9,
    cellsize: Distance | None = None,
    n_resamples: int = 999,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """By metric, the pooled `estimate` and its `low` and `high` ends.

    The options are those of `block_bootstrap`. `attrs` has the `cellsize`, `n_blocks`, `level`
    and `random_state` used. A metric that has no pooled score is NaN.
    """
    return _table([run], level, cellsize, n_resamples, random_state)


def differences(
    run: Run,
    baseline_run: Run,
    *,
    level: float = 0.9,
    cellsize: Distance | None = None,
    n_resamples: int = 999,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """As `intervals`, for the run's scores minus the baseline's, both on the same resamples.

    The runs are on the same data. Only the metrics and the tested rows that they share count.
    """
    return _table([run, baseline_run], level, cellsize, n_resamples, random_state)


class _Scorer:
    """A run's pooled scores on some rows, where all predictions of a row move with its block."""

    def __init__(self, run: Run, rows: Array, names: list[str]) -> None:
        entries = np.isin(run.held_out.rows, rows).nonzero()[0]
        self._row_of = rows.searchsorted(run.held_out.rows[entries])
        self._outcomes = run.held_out.pooled(entries)
        self._metrics = [run.metrics[name] for name in names]
        self.estimates = np.array([metric.score(self._outcomes) for metric in self._metrics])

    def __call__(self, block_of: Array, counts: Array) -> Array:
        scores = np.full((len(counts), len(self._metrics)), np.nan)
        defined = np.isfinite(self.estimates).nonzero()[0]
        metrics = [self._metrics[column] for column in defined]
        scores[:, defined] = block_scores(metrics, self._outcomes, block_of[self._row_of], counts)
        return scores


def _table(
    runs: list[Run], level: float, cellsize: Distance | None, n_resamples: int, random_state: Seed
) -> pd.DataFrame:
    """The intervals of one run's scores, or of the first run's minus the second's."""
    names = [name for name in runs[0].metrics if name in runs[-1].metrics]
    rows = np.intersect1d(runs[0].held_out.rows, runs[-1].held_out.rows)
    if not names or not len(rows):
        raise ValueError(
            f"The two models share no {'test rows' if names else 'metric'}, so they can't be "
            "compared. Evaluate both with the same folds and metrics."
        )
    scorers, seed = [_Scorer(run, rows, names) for run in runs], resolve_seed(random_state)

    def statistic(block_of: Array, counts: Array) -> Array:
        return np.subtract.reduce([scorer(block_of, counts) for scorer in scorers])

    options: dict[str, Any] = {"n_resamples": n_resamples, "level": level, "seed": seed}
    resamples = resample(runs[0].rule.sites, rows, statistic, cellsize=cellsize, **options)
    estimates = np.subtract.reduce([scorer.estimates for scorer in scorers])
    for name, estimate, share in zip(names, estimates, resamples.undefined, strict=True):
        if np.isfinite(estimate):
            warn_of_undefined(f"The metric {name!r}", share)
    least, most = np.transpose([natural_range(runs[0].metrics[name]) for name in names])
    if len(runs) > 1:
        least, most = least - most, most - least
    ends = resamples.spread().T[1:]
    if (timeline := runs[0].rule.timeline) is not None:
        ends = _with_time(ends, estimates, timeline.steps[rows], statistic, options)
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
    return table


def _with_time(
    ends: Array, estimates: Array, steps: Array, statistic: Statistic, options: dict[str, Any]
) -> Array:
    """The ends from blocks of places, widened by the error that a period's rows share."""
    if not np.ptp(steps):
        warn("All test rows are of one time, so the intervals hold for that time alone.")
        return ends
    jumbled = np.random.default_rng(options["seed"]).permutation(len(steps))
    in_time, by_chance = (
        (resample_runs(order, statistic, **options).spread().T[1:] - estimates) ** 2
        for order in (steps, jumbled)
    )
    # Places and periods both carry the rows' own noise, which should count once.
    added = np.where(np.isnan(in_time), np.nan, np.fmax(in_time - by_chance, 0))
    return estimates + [[-1], [1]] * np.sqrt(np.maximum((ends - estimates) ** 2 + added, in_time))
