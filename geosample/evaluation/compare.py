"""Several models under several schemes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import ColumnOrValues, Columns, Metrics, Model, Progress
from geosample.core.arguments import one_of
from geosample.core.arrays import members
from geosample.core.errors import listing
from geosample.core.result import Result
from geosample.evaluation import curves
from geosample.evaluation.early_stopping import Validation
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.fitting import evaluate_all
from geosample.evaluation.learner import Learner
from geosample.evaluation.run import Run, main_score
from geosample.evaluation.thresholds import Threshold
from geosample.folds.folds import Folds, design_columns, rule_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Result):
    """What `compare` returns. ``comparison[model, scheme]`` is an `Evaluation`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> sizes = {size: gs.spatial_block_cv(plots, cellsize=size) for size in ["30 km", "60 km"]}
    >>> both = gs.compare({"ridge": Ridge()}, plots, sizes, target="biomass", features="rainfall")
    >>> ax = both.plot("rmse")
    """

    def __init__(self, runs: dict[tuple[Hashable, Hashable], Run]) -> None:
        self._runs = runs

    def __getitem__(self, key: tuple[Hashable, Hashable]) -> Evaluation:
        if key not in self._runs:
            raise KeyError(f"Ask for [model, scheme], one of {listing(self._runs, 12)}.")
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
        return list(dict.fromkeys(note for key in self._runs for note in self[key].notes[1:]))

    @property
    def main_score(self) -> Literal["mean", "pooled"]:
        """The column of `summary()` to compare by: "pooled" if a scheme is leave-one-out."""
        return main_score(*self._runs.values())

    def summary(self) -> pd.DataFrame:
        """Every `Evaluation.summary`, indexed by model, scheme and metric."""
        return _stack({key: result.summary() for key, result in self._runs.items()})

    def gaps(self, baseline: Hashable) -> pd.DataFrame:
        """How much higher each model scores under the scheme `baseline` than under each other.

        `gap` is the baseline's mean minus the scheme's. Part of it is no leakage: a compact test
        region is more uniform, and harder to sort. `paired_gap` removes that part, by scoring the
        baseline's predictions on the scheme's own test sets.

        A fold of one row has no score worth averaging, so with leave-one-out both are pooled.
        """
        schemes = list(dict.fromkeys(scheme for _, scheme in self._runs))
        one_of("baseline", baseline, schemes)
        if len(schemes) < 2:
            raise ValueError("A gap takes two schemes, but only one was compared.")
        return _stack(
            {
                (model, scheme): _gaps(self._runs[model, baseline], result)
                for (model, scheme), result in self._runs.items()
                if scheme != baseline
            }
        )

    def plot(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Bars of the mean score and its standard error; with leave-one-out, the pooled score."""
        name, label = self._metric(metric)
        rows = {key: result.summary().loc[name] for key, result in self._runs.items()}
        if self.main_score == "pooled":
            heights = {key: pd.Series([row["pooled"], 0]) for key, row in rows.items()}
            return plotting.comparison.bars(heights, label, f"Pooled {label}", ax)
        heights = {key: row[["mean", "std_err"]] for key, row in rows.items()}
        title = f"Mean {label} over folds, with its standard error"
        return plotting.comparison.bars(heights, label, title, ax)

    def plot_folds(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Each fold's score as a point, in a box per model and scheme."""
        name, label = self._metric(metric)
        scores = {key: result.fold_scores[name].dropna() for key, result in self._runs.items()}
        return plotting.comparison.boxes(scores, label, ax)

    def plot_roc(self, label: Any = None, *, ax: Axes | None = None) -> Axes:
        """The pooled out-of-fold ROC curve of each model and scheme."""
        pooled = {key: curves.roc(r.held_out.pooled(), label) for key, r in self._runs.items()}
        title = f"Out-of-fold ROC curves for {next(iter(self._runs.values())).detected(label)}"
        return plotting.curves.roc(pooled, [], title=title, ax=ax)

    def _metric(self, metric: str | None) -> tuple[str, str]:
        results = list(self._runs.values())
        shared = [name for name in results[0].metrics if all(name in r.metrics for r in results)]
        name = next(iter(shared), None) if metric is None else metric
        one_of("metric", name, shared)
        return str(name), results[0].metric_label(str(name))


def compare(
    models: Mapping[Hashable, Model],
    data: gpd.GeoDataFrame,
    schemes: Mapping[Hashable, Folds],
    *,
    target: ColumnOrValues,
    features: Columns | Mapping[Hashable, Columns] = None,
    metrics: Metrics | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Comparison:
    """Evaluate every model under every scheme, to see how much random folds flatter each.

    Parameters
    ----------
    models : dict
        Models by name, each as in `evaluate`.
    data : GeoDataFrame
        The rows that all the schemes were built on.
    schemes : dict
        `Folds` by name.
    features : list of column names, or dict, optional
        One list for all models, or a list for each by name.
    target, metrics, pos_label, sample_weight, threshold, validation, keep_models, n_jobs, progress
        As in `evaluate`, for every model.

    Returns
    -------
    Comparison

    See Also
    --------
    evaluate : One model under one scheme.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> plots = plots.assign(x=plots.geometry.x, y=plots.geometry.y)
    >>> schemes = {
    ...     "random": gs.vfold_cv(plots, random_state=0),
    ...     "clusters": gs.spatial_clustering_cv(plots, random_state=0),
    ... }
    >>> models = {"location": KNeighborsRegressor()}
    >>> comparison = gs.compare(models, plots, schemes, target="biomass", features=["x", "y"])
    >>> bool(comparison.gaps("random").loc[("location", "clusters", "rmse"), "paired_gap"] < -5)
    True
    """
    for name, given in (("models", models), ("schemes", schemes)):
        if not isinstance(given, Mapping) or not given:
            raise TypeError(f"{name} must be a dict by name with at least one entry.")
    by_model = features if isinstance(features, Mapping) else dict.fromkeys(models, features)
    if set(by_model) != set(models):
        raise ValueError(
            f"features must have one list per model, {listing(models)}; got {listing(by_model)}."
        )
    options: dict[str, Any] = {
        "target": target,
        "pos_label": pos_label,
        "sample_weight": sample_weight,
        "threshold": threshold,
        "validation": validation,
        "design": design_columns(*schemes.values()),
        "sites": rule_of(next(iter(schemes.values()))).sites,
    }
    learners = {
        name: Learner(m, data, features=by_model[name], **options) for name, m in models.items()
    }
    studies = {(m, s): (learners[m], schemes[s]) for m in models for s in schemes}
    results = evaluate_all(list(studies.values()), data, metrics, keep_models, n_jobs, progress)
    return Comparison(dict(zip(studies, results, strict=True)))


def _stack(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """One table in the order given, with codes in that order too so that look-ups never warn."""
    keys = [(*key, metric) for key, table in tables.items() for metric in table.index]
    parts = [pd.Index(part, tupleize_cols=False).factorize() for part in zip(*keys, strict=True)]
    codes, levels = zip(*parts, strict=True)
    index = pd.MultiIndex(levels, codes, names=["model", "scheme", "metric"])
    return pd.concat(tables.values()).set_axis(index)


def _gaps(baseline: Run, result: Run) -> pd.DataFrame:
    base, own = baseline.held_out, result.held_out
    column = main_score(baseline, result)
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
