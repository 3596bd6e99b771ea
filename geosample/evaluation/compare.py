"""Cross-validation of several models under several schemes."""

from collections.abc import Hashable, Mapping
from typing import Any

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, Metrics, Model, Progress
from geosample.core.columns import snapshot
from geosample.core.errors import listing
from geosample.core.parallel import run_jobs
from geosample.evaluation.comparison import Comparison
from geosample.evaluation.fitting import FoldJob, FoldResult, make_learner
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.folds.design import has_presences
from geosample.folds.fold_warnings import warn_together
from geosample.folds.folds import Folds, rule_of
from geosample.metrics import catalogue
from geosample.models.default_features import warn_of_left_out
from geosample.models.early_stopping import Validation
from geosample.models.thresholds import Threshold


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
    """Evaluate every model under every scheme, to compare models or to measure optimism.

    Parameters
    ----------
    models : dict
        Models by name, each as in `evaluate`.
    data : GeoDataFrame
        The rows that all the schemes were built on.
    schemes : dict
        `Folds` by name.
    features : list of column names, or dict, optional
        One list for all models, or a dict with a list for each model name.
    target, metrics, pos_label, sample_weight, threshold, validation, keep_models, n_jobs, progress
        As in `evaluate`, for every model.

    Returns
    -------
    Comparison

    See Also
    --------
    evaluate : Evaluate one model under one scheme.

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
            raise TypeError(f"{name} must be a dict with at least one named entry.")
    by_model = features if isinstance(features, Mapping) else dict.fromkeys(models, features)
    if set(by_model) != set(models):
        raise ValueError(
            f"features must have one list per model, {listing(models)}; got {listing(by_model)}."
        )
    named, all_folds = catalogue.name_metrics(metrics), list(schemes.values())
    options: dict[str, Any] = {
        "target": target,
        "pos_label": pos_label,
        "sample_weight": sample_weight,
        "threshold": threshold,
        "validation": validation,
    }
    learners = {
        name: make_learner(model, data, all_folds, named, features=by_model[name], **options)
        for name, model in models.items()
    }
    warn_of_left_out({k: v for learner in learners.values() for k, v in learner.left_out.items()})
    has_background = any(map(has_presences, all_folds))
    jobs = {
        (model, scheme): FoldJob(learner, rule_of(folds), named, keep_models, has_background)
        for model, learner in learners.items()
        for scheme, folds in schemes.items()
    }
    items = [(key, fold) for key, job in jobs.items() for fold in range(len(job.rule))]
    results = list(run_jobs(_fit_item, jobs, items, n_jobs=n_jobs, progress=progress))
    runs, table = {}, snapshot(data)
    for key, job in jobs.items():
        own, results = results[: len(job.rule)], results[len(job.rule) :]
        held_out = job.combine(own)
        fitted = [result.fitted for result in own if result.fitted] or None
        chosen = catalogue.choose_metrics(named, held_out.outcomes, has_background=has_background)
        runs[key] = EvaluationRun(
            schemes[key[1]], job.learner, table, held_out, chosen, has_background, fitted
        )
    known = {text for folds in all_folds for text in folds.cautions}
    found = dict.fromkeys(text for run in runs.values() for text in run.warnings)
    warn_together(*(text for text in found if text not in known))
    return Comparison(runs)


def _fit_item(jobs: dict[RunKey, FoldJob], item: tuple[RunKey, int]) -> FoldResult:
    key, fold = item
    return jobs[key].fit(fold)
