"""The scores of several models under several schemes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arguments import Seed, one_of, resolve_seed
from geosample.core.arrays import members
from geosample.core.errors import listing
from geosample.core.result import Narrative, Result, level_text
from geosample.evaluation import ranking
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.headline import SCORE_TABLE, headline_metric
from geosample.evaluation.intervals import LEVEL, BootstrapOptions, score_intervals, shown_interval
from geosample.evaluation.run import EvaluationRun, RunKey, has_fold_means
from geosample.evaluation.views import narrative, notes
from geosample.metrics import curves
from geosample.metrics.meanings import label_with_unit
from geosample.space.units import Distance

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Result):
    """The result of `compare`. ``comparison[model, scheme]`` is an `Evaluation`.

    Attributes
    ----------
    table : DataFrame
        The same as `summary()`.
    main_score : "pooled"
        The column of `table` to compare by.

    See Also
    --------
    compare : Creates a `Comparison`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> sizes = {size: gs.spatial_block_cv(plots, cellsize=size) for size in ["30 km", "60 km"]}
    >>> both = gs.compare({"ridge": Ridge()}, plots, sizes, target="biomass", features="rainfall")
    >>> ax = both.plot("rmse")
    """

    _table_options = SCORE_TABLE

    def __init__(self, runs: dict[RunKey, EvaluationRun]) -> None:
        self._runs = runs

    def __getitem__(self, key: tuple[Hashable, Hashable]) -> Evaluation:
        if key not in self._runs:
            raise KeyError(f"The key must be (model, scheme), one of {listing(self._runs, 12)}.")
        return Evaluation(self._runs[key])

    @property
    def table(self) -> pd.DataFrame:
        """The same as `summary()`."""
        return self.summary()

    @property
    def title(self) -> str:
        return f"Comparison of models of {next(iter(self._runs.values())).learner.target}"

    @property
    def notes(self) -> list[str]:
        return [*ranking.headlines(self._runs), *notes.of_runs(self._runs)]

    def _printed_table(self) -> pd.DataFrame:
        """The pooled scores, with a row per model and scheme, and the best model first."""
        metric = ranking.default_metric(self._runs)
        runs = ranking.ranked(self._runs, metric)
        index = pd.MultiIndex.from_arrays(
            [list(map(str, names)) for names in zip(*runs, strict=True)], names=["model", "scheme"]
        )
        table = pd.DataFrame([run.pooled_scores for run in runs.values()]).set_axis(index)
        columns = sorted(table, key=lambda name: name != metric)
        return table[columns].rename_axis(columns="pooled")

    def _narrative(self) -> Narrative:
        return narrative.of_runs(self._runs)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Pooled scores": self._printed_table().rename(columns=label_with_unit)}

    @property
    def main_score(self) -> Literal["pooled"]:
        """The column of `summary()` to compare by."""
        return "pooled"

    def summary(self) -> pd.DataFrame:
        """The `Evaluation.summary` tables, indexed by model, scheme and metric.

        Returns
        -------
        DataFrame
        """
        return _stack({key: result.summary() for key, result in self._runs.items()})

    def gaps(self, baseline: Hashable) -> pd.DataFrame:
        """How much higher each model scores under the scheme `baseline` than under the others.

        `gap` is the mean score under the baseline minus that under the other scheme. Not all of it
        is leakage: a compact test region is more uniform, so its rows are harder to rank.
        `paired_gap` removes that effect, by scoring the baseline's predictions on the test sets of
        the other scheme.

        With leave-one-out folds, both gaps use pooled scores instead of means.

        Parameters
        ----------
        baseline
            The name of a scheme, usually the random one.

        Returns
        -------
        DataFrame
            `gap` and `paired_gap` by model, scheme and metric.
        """
        self._check_baseline(baseline, "scheme")
        return _stack(
            {
                (model, scheme): _gaps(self._runs[model, baseline], result)
                for (model, scheme), result in self._runs.items()
                if scheme != baseline
            }
        )

    def differences(
        self,
        baseline: Hashable,
        level: float = 0.9,
        *,
        cellsize: Distance | None = None,
        n_resamples: int = 999,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """Each model's pooled scores minus a baseline model's, with paired intervals.

        Parameters
        ----------
        baseline
            The name of a model.
        level : float
            The confidence level of the intervals.
        cellsize, n_resamples, random_state
            As in `block_bootstrap`, but with a fixed seed by default.

        Returns
        -------
        DataFrame
            `estimate`, `low` and `high` by model, scheme and metric. If an interval contains 0,
            the data does not show which model is better.
        """
        self._check_baseline(baseline, "model")
        options = BootstrapOptions(level, cellsize, n_resamples, resolve_seed(random_state))
        return _stack(
            {
                (model, scheme): score_intervals([run, self._runs[baseline, scheme]], options)
                for (model, scheme), run in self._runs.items()
                if model != baseline
            }
        )

    def plot(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the pooled scores as dots with 90% intervals, with the best model at the top.

        Parameters
        ----------
        metric : str, optional
            By default, the first metric that all models have.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        name, label = self._metric(metric, headline_metric)
        scores = {
            key: pd.Series([run.pooled_scores[name], *shown_interval(run, name)])
            for key, run in ranking.ranked(self._runs, name).items()
        }
        title = f"Pooled {label}, with its {level_text(LEVEL)} interval"
        return plotting.comparison.dots(scores, label, title, ax)

    def plot_folds(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the scores of the folds, as a box plot for each model and scheme.

        Parameters
        ----------
        metric : str, optional
            By default, the first metric that all models have.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        name, label = self._metric(metric, lambda run: run.drawn_metric(None))
        runs = ranking.ranked(self._runs, name)
        scores = {key: run.fold_scores[name].dropna() for key, run in runs.items()}
        return plotting.comparison.boxes(scores, label, ax)

    def plot_roc(self, label: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Plot the pooled out-of-fold ROC curve of each model and scheme.

        Parameters
        ----------
        label : optional
            The class to compare with the rest; by default the positive class.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        pooled = {key: curves.roc(r.held_out.pooled(), label) for key, r in self._runs.items()}
        first = next(iter(self._runs.values()))
        title = f"Out-of-fold ROC curves for {first.detected_name(label)}"
        return plotting.curves.roc(pooled, [], title=title, ax=ax)

    def _check_baseline(self, baseline: Hashable, kind: Literal["model", "scheme"]) -> None:
        names = list(dict.fromkeys(key[kind == "scheme"] for key in self._runs))
        one_of("baseline", baseline, names)
        if len(names) < 2:
            what = "gap" if kind == "scheme" else "difference"
            raise ValueError(f"A {what} needs two {kind}s, but only one was compared.")

    def _metric(
        self, metric: str | None, default_of: Callable[[EvaluationRun], str]
    ) -> tuple[str, str]:
        results = list(self._runs.values())
        name = ranking.default_metric(self._runs, default_of) if metric is None else metric
        one_of("metric", name, ranking.shared_metrics(self._runs))
        labels = {result.metric_label(str(name)) for result in results}
        bare = results[0].metric_label(str(name), with_threshold=False)
        return str(name), labels.pop() if len(labels) == 1 else f"{bare} at each model's threshold"


def _stack(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate in the given order. The index codes are sorted, so lookups do not warn."""
    keys = [(*key, metric) for key, table in tables.items() for metric in table.index]
    parts = [pd.Index(part, tupleize_cols=False).factorize() for part in zip(*keys, strict=True)]
    codes, levels = zip(*parts, strict=True)
    index = pd.MultiIndex(levels, codes, names=["model", "scheme", "metric"])
    return pd.concat(tables.values()).set_axis(index)


def _gaps(baseline: EvaluationRun, result: EvaluationRun) -> pd.DataFrame:
    base, own = baseline.held_out, result.held_out
    column = "mean" if has_fold_means(baseline, result) else "pooled"
    test_sets = (
        [np.arange(len(own.rows))] if column == "pooled" else members(own.fold, len(result.folds))
    )
    paired = []
    for entries in test_sets:
        theirs = np.isin(base.rows, own.rows[entries], kind="table").nonzero()[0]
        ours = entries[np.isin(own.rows[entries], base.rows[theirs], kind="table")]
        if len(ours):
            paired.append(
                np.subtract(result.score(base.pooled(theirs)), result.score(own.pooled(ours)))
            )
    gap = baseline.summary()[column] - result.summary()[column]
    paired_gap = pd.DataFrame(paired, columns=list(result.metrics), dtype=float).mean()
    return pd.DataFrame({"gap": gap, "paired_gap": paired_gap})
